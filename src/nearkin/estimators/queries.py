"""The neighbour queries that estimators offer: the k nearest, and all within a radius."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import get_config

from nearkin.estimators.base import IndexedEstimator
from nearkin.estimators.graph import GraphIndex
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import Reduce, map_nearest, map_within


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )


def _graph(found: Neighbourhood, mode: str, n_columns: int) -> Any:
    values = found.distances if mode == "distance" else np.ones(len(found.ids))
    as_array = get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
    return kind((values, found.ids, found.offsets), shape=(found.n_queries, n_columns))


def _split(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    parts = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(parts, object, len(offsets) - 1)


class NearestQueries(IndexedEstimator):
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Distances and ids of the rows nearest to each of X, or to each stored row, itself left out."""
        found = self._nearest(X, n_neighbors)
        ids = found.ids.reshape(found.n_queries, -1)
        return (found.distances.reshape(ids.shape), ids) if return_distance else ids

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The same as a CSR matrix of ones or of distances, with a column for each id."""
        _check_mode(mode)
        return _graph(self._nearest(X, n_neighbors), mode, self._next_id)

    def _nearest(self, X: Any, n_neighbors: int | None) -> Neighbourhood:
        index, Q = self._queries(X)
        k = self._checked_k(index, Q, self.n_neighbors if n_neighbors is None else n_neighbors)
        return self._guard.read(lambda _: self._ask(Q, lambda Q: Neighbourhood.of(*index.search(Q, k))))

    def _checked_k(self, index: Any, Q: Any, k: Any) -> int:
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors must be a whole number, not {k!r}")
        k, stored = int(k), len(index)
        if k < 1:
            raise ValueError(f"n_neighbors must be at least 1, not {k}")
        if k > stored - (Q is None):
            sign, queries = ("<", stored) if Q is None else ("<=", Q.shape[0])
            raise ValueError(
                f"too few stored rows. Expected n_neighbors {sign} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {stored}, n_samples = {queries}"
            )
        if isinstance(index, GraphIndex):
            index.require(Q, k)
        return k

    def _map(self, index: Any, Q: Any, reduce: Reduce) -> np.ndarray:
        k = self._checked_k(index, Q, self.n_neighbors)
        return map_nearest(index, Q, k, reduce, include_ties=self.include_ties)


class RadiusQueries(IndexedEstimator):
    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Object arrays of the distances and ids within the radius of each query: by id, or nearest first."""
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True to sort results")
        found = self._within(X, radius, sort_results)
        ids = _split(found.ids, found.offsets)
        return (_split(found.distances, found.offsets), ids) if return_distance else ids

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The same as a CSR matrix of ones or of distances, with a column for each id."""
        _check_mode(mode)
        return _graph(self._within(X, radius, sort_results), mode, self._next_id)

    def _within(self, X: Any, radius: Any, nearest_first: bool) -> Neighbourhood:
        index, Q = self._queries(X)
        radius = self.radius if radius is None else radius
        found = self._guard.read(lambda _: self._ask(Q, lambda Q: Neighbourhood(*index.within(Q, radius))))
        if nearest_first:
            return found
        graph = scipy.sparse.csr_array(found[:3], shape=(found.n_queries, self._next_id))
        graph.sort_indices()
        return found._replace(distances=graph.data, ids=graph.indices.astype(np.int64, copy=False))

    def _map(self, index: Any, Q: Any, reduce: Reduce) -> np.ndarray:
        return map_within(index, Q, self.radius, reduce)
