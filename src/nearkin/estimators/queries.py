"""The methods that ask for neighbours, or for their vote. Each estimator takes those that it offers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn import get_config

from nearkin.estimators.inputs import checked_k, is_dask
from nearkin.estimators.parameters import Mode, Rows, check_flags, check_weights
from nearkin.estimators.stored import Stored
from nearkin.voting.neighbourhood import Neighbourhood, split
from nearkin.voting.polling import Reduce, map_nearest, map_within
from nearkin.voting.vote import Question
lazy from nearkin.estimators import on_dask

type Model = Any  # An IndexedEstimator, with the parameters that the method needs.


def kneighbors(
    self: Model, X: Rows | None = None, n_neighbors: int | None = None, return_distance: bool = True
) -> Any:
    """Distances and ids of the rows nearest to each of X, or to each stored row, itself left out."""
    check_flags(return_distance=return_distance)
    state, k = self._fitted, self.n_neighbors if n_neighbors is None else n_neighbors
    found = (on_dask.nearest if self._takes_dask and is_dask(X) else _nearest)(self, state, X, k)
    return found if return_distance else found[1]


def kneighbors_graph(
    self: Model, X: Rows | None = None, n_neighbors: int | None = None, mode: Mode = "connectivity"
) -> Any:
    """What `kneighbors` finds, as a CSR matrix of ones or of distances, with a column for each id."""
    _check_mode(mode)
    state, k = self._fitted, self.n_neighbors if n_neighbors is None else n_neighbors
    return _graph(Neighbourhood.of(*_nearest(self, state, X, k)), mode, state.next_id)


def radius_neighbors(
    self: Model,
    X: Rows | None = None,
    radius: ArrayLike | None = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    """Object arrays of the distances and ids within the radius of each query: by id, or nearest first."""
    check_flags(return_distance=return_distance, sort_results=sort_results)
    if sort_results and not return_distance:
        raise ValueError("return_distance must be True to sort results")
    found = _within(self, self._fitted, X, radius, sort_results)
    ids = split(found.ids, found.offsets)
    return (split(found.distances, found.offsets), ids) if return_distance else ids


def radius_neighbors_graph(
    self: Model,
    X: Rows | None = None,
    radius: ArrayLike | None = None,
    mode: Mode = "connectivity",
    sort_results: bool = False,
) -> Any:
    """What `radius_neighbors` finds, as a CSR matrix of ones or of distances, with a column for each id."""
    _check_mode(mode)
    check_flags(sort_results=sort_results)
    return _graph(_within(self, state := self._fitted, X, radius, sort_results), mode, state.next_id)


def poll(model: Model, X: Any, ask: Callable[[Any, Any], Question], pool: bool = True) -> Any:
    """Put the question `ask(model, targets)` to the neighbours of each row of X, or of each stored row."""
    state, weights = model._fitted, model.weights
    check_weights(weights, state.metric)
    if model._takes_dask and (state.is_distributed if X is None else is_dask(X)):
        return on_dask.poll(model, state, X, ask, partial(poll, pool=pool))
    tally, finish = ask(model, state.learnt)
    return finish(map_neighbours(model, state, X, lambda found: tally(found, weights), pool))


def map_neighbours(model: Model, state: Stored, X: Any, reduce: Reduce, pool: bool = True) -> np.ndarray:
    index, queries = model._queries(state, X)
    if not hasattr(model, "kneighbors"):
        return state.ask(queries, lambda Q: map_within(index, Q, model.radius, reduce))
    k, ties = model.n_neighbors, model.include_ties
    pool = (
        pool and ties and not state.is_distributed
    )  # Pooling identical rows would bring all rows to the client.
    return state.ask(
        queries, lambda Q: map_nearest(index, Q, checked_k(index, Q, k), reduce, include_ties=ties, pool=pool)
    )


def _nearest(model: Model, state: Stored, X: Any, k: Any) -> tuple[np.ndarray, np.ndarray]:
    index, Q = model._queries(state, X)
    k = checked_k(index, Q, k)
    if Q is not None:
        return index.search(Q, k)
    found = state.ask(None, lambda Q: Neighbourhood.of(*index.search(Q, k)))
    return found.distances.reshape(-1, k), found.ids.reshape(-1, k)


def _within(model: Model, state: Stored, X: Any, radius: Any, nearest_first: bool) -> Neighbourhood:
    (index, Q), radius = model._queries(state, X), model.radius if radius is None else radius
    found = state.ask(Q, lambda Q: Neighbourhood(*index.within(Q, radius)))
    if nearest_first:
        return found
    graph = scipy.sparse.csr_array(found[:3], shape=(found.n_queries, state.next_id))
    graph.sort_indices()
    return found._replace(distances=graph.data, ids=graph.indices.astype(np.int64, copy=False))


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )


def _graph(found: Neighbourhood, mode: Mode, n_columns: int) -> Any:
    values = found.distances if mode == "distance" else np.ones(len(found.ids))
    as_array = get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
    return kind((values, found.ids, found.offsets), shape=(found.n_queries, n_columns))
