"""Search over a sparse matrix of precomputed distances, in which only the stored entries are neighbours."""

from typing import Any

import numpy as np
import scipy.sparse

from nearkin.search.metrics.traits import traits_of
from nearkin.voting.neighbourhood import Neighbourhood


def check_graph_format(graph: Any) -> None:
    if scipy.sparse.issparse(graph) and graph.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"the sparse {graph.format} format is not supported due to its handling of explicit zeros, "
            "which are neighbours at distance 0: pass CSR"
        )


def _entries(graph: Any) -> Neighbourhood:
    return Neighbourhood(graph.data, graph.indices.astype(np.int64), graph.indptr.astype(np.int64))


def sorted_graph(matrix: Any, ids: np.ndarray) -> Any:
    """Copy the columns `ids` of a dense or CSR matrix into a graph whose rows go by distance, then id."""
    if scipy.sparse.issparse(matrix):
        found = _entries(matrix)
    else:
        found = Neighbourhood.of(np.asarray(matrix), np.indices(matrix.shape)[1])
    found = found._replace(distances=found.distances.astype(np.float64))
    if not np.isfinite(found.distances).all():
        raise ValueError("the precomputed distances contain NaN or infinity")
    if found.distances.min(initial=0) < 0:
        raise ValueError(traits_of(GraphIndex.metric).domain.hint)
    if len(ids) < matrix.shape[1]:
        found = found.keep(np.isin(found.ids, ids))
    rows, steps = found.spread(np.arange(found.n_queries)), np.diff(found.distances)
    if (((steps < 0) | ((steps == 0) & (np.diff(found.ids) < 0))) & (np.diff(rows) == 0)).any():
        order = np.lexsort((found.ids, found.distances, rows))
        found = found._replace(distances=found.distances[order], ids=found.ids[order])
    return scipy.sparse.csr_array(found[:3], matrix.shape)


class GraphIndex:
    """Stands in for Index. Its queries come from `sorted_graph`, and short rows are padded with infinity."""

    metric = "precomputed"

    def __init__(self, graph: Any, ids: np.ndarray) -> None:
        self.graph, self.ids, self.n_features = graph, ids, graph.shape[1]

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, ids: np.ndarray | None = None) -> Any:
        return self.graph[self.ids if ids is None else ids]

    def _found(self, Q: Any) -> Neighbourhood:
        if Q is not None:
            return _entries(Q)
        found = _entries(self.rows())
        return found.keep(found.ids != found.spread(self.ids))

    def require(self, Q: Any, k: int) -> None:
        fewest = self._found(Q).sizes.min()
        if fewest < k:
            raise ValueError(
                f"{k} neighbors per sample are required, but a row of the sparse graph has only {fewest}"
            )

    def search(self, Q: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        found = self._found(Q).first(k)
        filled = np.arange(k) < found.sizes[:, None]
        distances, ids = np.full(filled.shape, np.inf), np.full(filled.shape, self.ids[0])
        distances[filled], ids[filled] = found.distances, found.ids
        return distances, ids

    def within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = self._found(Q)
        return found.keep(found.distances <= found.spread(np.broadcast_to(radius, found.n_queries)))[:3]

    def remove(self, ids: np.ndarray) -> None:
        if not (known := np.isin(ids, self.ids)).all():
            raise ValueError(f"no row has the id {ids[~known][0]}")
        self.ids = np.setdiff1d(self.ids, ids)
        found = _entries(self.graph)
        found = found.keep(
            np.isin(found.ids, self.ids) & found.spread(np.isin(np.arange(self.n_features), self.ids))
        )
        self.graph = scipy.sparse.csr_array(found[:3], self.graph.shape)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> GraphIndex:
        index = cls(sorted_graph(state["graph"], state["ids"]), state["ids"])
        index.remove(state["ids"][:0])  # Format 1 kept the rows of removed ids.
        return index
