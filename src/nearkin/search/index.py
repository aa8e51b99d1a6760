"""Exact nearest-neighbour search, one block of queries at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

_SCIPY_NAMES = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}


def _dense(rows: Any) -> np.ndarray:
    return np.atleast_2d(np.array(rows.toarray() if scipy.sparse.issparse(rows) else rows, dtype=float))


class Index:
    def __init__(
        self,
        X: Any,
        metric: Any = "euclidean",
        p: float = 2,
        method: str = "auto",
        n_jobs: int | None = None,
        *,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self._rows = _dense(X)
        self.ids = np.arange(len(self._rows))
        self._next_id = len(self._rows)
        self.metric, self.p, self.method, self.n_jobs = metric, p, method, n_jobs
        self.metric_params = metric_params or {}
        self.n_features = self._rows.shape[1]

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, ids: Any = None) -> np.ndarray:
        return self._rows if ids is None else self._rows[np.searchsorted(self.ids, ids)]

    def _blocks(self, Q: Any) -> Iterator[np.ndarray]:
        from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

        queries = self._rows if Q is None else _dense(Q)
        for start in range(0, len(queries), 256):
            block = queries[start : start + 256]
            if self.metric == "precomputed":
                distances = block[:, self.ids]
            elif self.metric == "nan_euclidean":
                distances = np.nan_to_num(nan_euclidean_distances(block, self._rows), nan=np.inf)
            elif self.metric == "haversine":
                distances = haversine_distances(block, self._rows)
            else:
                params = {"p": self.p} if self.metric == "minkowski" else {}
                name = _SCIPY_NAMES.get(self.metric, self.metric)
                distances = cdist(block, self._rows, name, **params | self.metric_params)
            if Q is None:
                distances[np.arange(len(block)), start + np.arange(len(block))] = np.nan
            yield distances

    def search(self, Q: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        if not 1 <= k <= len(self) - (Q is None):
            raise ValueError(f"k is {k}, but there are {len(self) - (Q is None)} rows to choose from")
        found = []
        for block in self._blocks(Q):
            for row, limit in zip(block, np.partition(block, k - 1)[:, k - 1], strict=True):
                near = np.flatnonzero(row <= limit)
                near = near[np.argsort(row[near], kind="stable")[:k]]
                found.append((row[near], self.ids[near]))
        return np.array([d for d, _ in found]), np.array([i for _, i in found])

    def within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = []
        for query, row in enumerate(row for block in self._blocks(Q) for row in block):
            near = np.flatnonzero(row <= (radius[query] if np.ndim(radius) else radius))
            near = near[np.argsort(row[near], kind="stable")]
            found.append((row[near], self.ids[near]))
        distances, ids = zip(*found, strict=True)
        return np.concatenate(distances), np.concatenate(ids), np.cumsum([0, *map(len, ids)])

    def add(self, rows: Any) -> np.ndarray:
        rows = _dense(rows)
        new_ids = self._next_id + np.arange(len(rows))
        self._rows, self.ids = np.vstack([self._rows, rows]), np.concatenate([self.ids, new_ids])
        self._next_id += len(rows)
        return new_ids

    def remove(self, ids: Any) -> None:
        keep = ~np.isin(self.ids, ids)
        self._rows, self.ids = self._rows[keep], self.ids[keep]

    def export_state(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "p": self.p,
            "method": self.method,
            "n_jobs": self.n_jobs,
            "metric_params": self.metric_params,
            "rows": self._rows,
            "ids": self.ids,
            "next_id": self._next_id,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Index":
        settings = {name: state[name] for name in ("metric", "p", "method", "n_jobs", "metric_params")}
        index = cls(state["rows"], **settings)
        index.ids, index._next_id = state["ids"], state["next_id"]
        return index
