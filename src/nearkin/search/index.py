"""The public search index."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from nearkin.kernels.collector import Answers
from nearkin.search.arrays import FINITE, Matrix, checked_dense, checked_sparse, is_sparse, stack, to_dense
from nearkin.search.choice import Plan
from nearkin.search.memory import require_memory
from nearkin.search.metrics import LEARNING, PRECOMPUTED, Metric, fit_metric
from nearkin.search.progress import progress_bar
from nearkin.search.radius import checked_radii, search_within
from nearkin.search.request import NO_IDS, NO_RADII, Request, blank_answers
from nearkin.search.segments import Segments, find, with_rows, without_rows
from nearkin.search.threads import thread_count

METHODS = ("auto", "scan", "tree")


def _checked_ids(ids: Any) -> np.ndarray:
    array = np.asarray(list(ids) if isinstance(ids, set | frozenset) else ids).ravel()
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"ids must be whole numbers, not {array.dtype}")
    return array.astype(np.int64)


def check_k(k: Any, available: int) -> None:
    if not isinstance(k, (int, np.integer)) or isinstance(k, bool) or k < 1:
        raise ValueError(f"k must be a whole number of at least 1, not {k!r}")
    if k > available:
        raise ValueError(f"k is {k}, but there are only {available} rows to choose from")


class Index:
    """Exact nearest-neighbour search over the rows of a matrix.

    Results are ordered by distance and then by id. Ids count up from 0 and are never reused. The index
    copies `X`, unless that is a read-only memory map. Any number of threads may search, add and remove.

    Parameters
    ----------
    X : array-like or SciPy sparse matrix, rows x columns
    metric : a metric's name, "precomputed", or a callable that takes two rows
    p : the exponent for "minkowski"
    method : "auto", "scan" or "tree". It changes the speed, never the answer.
    n_jobs : the number of threads. None uses every core that the process may use.
    metric_params : `w` (column weights), `V` (variances), `VI` (inverse covariance), or a callable's keywords
    """

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., float] = "euclidean",
        p: float = 2,
        method: str = "auto",
        n_jobs: int | None = None,
        *,
        metric_params: Mapping[str, Any] | None = None,
    ) -> None:
        matrix = X if is_sparse(X) else to_dense(X, "X")
        if matrix.ndim != 2 or 0 in matrix.shape:
            cause = (
                "is empty" if 0 in matrix.shape else "must have 2 dimensions (reshape one column to (-1, 1))"
            )
            raise ValueError(f"X {cause}: its shape is {matrix.shape}")
        if metric == PRECOMPUTED and matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but its shape is {matrix.shape}")
        if isinstance(metric, str) and metric.lower() in LEARNING and not is_sparse(matrix):
            checked_dense(matrix, "X", FINITE, 1, own=False)
        self._start(
            fit_metric(metric, p, metric_params, matrix, is_sparse=is_sparse(matrix)),
            method,
            n_jobs,
            is_sparse(matrix),
        )
        self._append(self._checked(matrix, "X", own=True))

    def _start(self, metric: Metric, method: str, n_jobs: int | None, holds_sparse: bool) -> None:
        if method not in METHODS:
            raise ValueError(f"unknown method {method!r}: choose one of {', '.join(METHODS)}")
        self._metric, self._method, self._holds_sparse = metric, method, holds_sparse
        self._n_jobs, self._threads = n_jobs, thread_count(n_jobs)
        self._segments: Segments = ()
        self._next_id = 0
        self._changing = threading.Lock()

    @property
    def metric(self) -> str | Callable[..., float]:
        return self._metric.name

    @property
    def metric_params(self) -> dict[str, Any]:
        """The metric's parameters, with those learned from the first rows."""
        return dict(self._metric.params)

    @property
    def method(self) -> str:
        return self._method

    @property
    def n_jobs(self) -> int | None:
        return self._n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int | None) -> None:
        self._threads, self._n_jobs = thread_count(n_jobs), n_jobs

    @property
    def n_features(self) -> int:
        return self._metric.width

    @property
    def ids(self) -> np.ndarray:
        """The ids of the stored rows, ascending."""
        return np.concatenate([NO_IDS, *(segment.live_ids() for segment in self._segments)])

    def __len__(self) -> int:
        return sum(segment.live_count for segment in self._segments)

    def __repr__(self) -> str:
        return f"<nearkin.Index of {len(self):,} x {self.n_features:,}, metric={self.metric!r}>"

    def rows(self, ids: Any = None) -> Matrix:
        """The stored rows with these ids, or all of them in the order of `self.ids`."""
        segments = self._segments
        if ids is None or not segments:
            find(segments, _checked_ids([] if ids is None else ids))
            matrix = self._live_rows(segments)
            return (
                matrix.copy()
                if is_sparse(matrix)
                else np.lib.stride_tricks.as_strided(matrix, writeable=False)
            )
        found = find(segments, _checked_ids(ids))
        matrix = stack([segment.matrix[rows] for segment, (_, rows) in zip(segments, found, strict=True)])
        return (
            matrix
            if len(segments) == 1
            else matrix[np.argsort(np.concatenate([which for which, _ in found]))]
        )

    def search(self, Q: Any, k: int, *, progress: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The distances and ids of each query's k nearest rows, as two arrays of queries x k.

        A 1-D `Q` is one query. With `Q=None`, each stored row is a query and is left out of its own answer.
        """
        segments = self._segments
        total = sum([segment.live_count for segment in segments])
        check_k(k, max(0, total - (Q is None)))
        queries, own_ids = self._queries(Q, segments)
        count = queries.shape[0]
        if count * k > 1 << 20:
            require_memory(
                16 * count * int(k), f"{count:,} queries ask for {k:,} rows each", "ask for fewer at a time"
            )
        answers = blank_answers(count, k, NO_RADII, own_ids)
        if progress:
            with progress_bar(count * sum(len(segment.members.ids) for segment in segments)) as advance:
                self._ask(segments, Request(queries, answers, self._threads, advance))
        else:
            self._ask(segments, Request(queries, answers, self._threads))
        return answers.distances, answers.ids

    def within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distances and ids of all rows no further than `radius`, which may differ by query.

        Query i owns `[offsets[i]:offsets[i + 1]]` of both arrays. `Q` is as for `search`.
        """
        segments = self._segments
        queries, own_ids = self._queries(Q, segments)
        radii = checked_radii(radius, queries.shape[0])

        def ask(which: Any, room: int) -> Answers:
            answers = blank_answers(
                len(radii[which]), room, radii[which], own_ids[which] if Q is None else NO_IDS
            )
            self._ask(segments, Request(queries[which], answers, self._threads))
            return answers

        return search_within(ask, queries.shape[0])

    def plan(self, Q: Any, k: int) -> Plan:
        """The method that `search(Q, k)` would use on the largest segment of rows, and the reason."""
        segments = self._segments
        check_k(k, max(0, len(self) - (Q is None)))
        return max(segments, key=lambda segment: segment.live_count).searcher.plan(
            self._queries(Q, segments)[0], k
        )

    def add(self, rows: Any) -> np.ndarray:
        """Store more rows, and return their ids. A 1-D input is one row."""
        if self.metric == PRECOMPUTED:
            raise ValueError("an index of precomputed distances cannot grow: build a new one")
        return self._append(self._checked(rows, "rows", own=True)).copy()

    def remove(self, ids: Any) -> None:
        """Forget the rows with these ids. If one of them is unknown, nothing is removed."""
        with self._changing:
            self._segments = without_rows(self._segments, self._metric, self._method, _checked_ids(ids))

    def export_state(self) -> dict[str, Any]:
        """All that defines the index, as arrays and plain values. Codes and trees are rebuilt on demand."""
        with self._changing:
            segments, next_id = self._segments, self._next_id
        parts = []
        for segment in segments:
            matrix = segment.live_rows()
            rows = (
                {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
                if self._holds_sparse
                else matrix
            )
            parts.append({"ids": segment.live_ids(), "rows": rows})
        return {
            "metric": self.metric, "metric_params": self.metric_params, "n_features": self.n_features,
            "method": self._method, "n_jobs": self._n_jobs, "sparse": self._holds_sparse,
            "next_id": next_id, "segments": parts,
        }  # fmt: skip

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        index = cls.__new__(cls)
        index.__setstate__(state)
        return index

    def __getstate__(self) -> dict[str, Any]:
        return self.export_state()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        # Checked like any input, since kernels trust shapes and a state may come from a file.
        width = int(state["n_features"])
        metric = fit_metric(
            state["metric"], 2, state["metric_params"], np.empty((0, width)), is_sparse=state["sparse"]
        )
        self._start(metric, state["method"], state["n_jobs"], bool(state["sparse"]))
        for part in state["segments"]:
            ids, rows = _checked_ids(part["ids"]), part["rows"]
            if self._holds_sparse:
                from scipy.sparse import csr_array

                rows = csr_array((rows["values"], rows["columns"], rows["starts"]), shape=(len(ids), width))
            matrix = self._checked(rows, "the stored rows", own=True)
            if not 0 < len(ids) == matrix.shape[0] or (np.diff(ids, prepend=self._next_id - 1) <= 0).any():
                raise ValueError("the stored ids do not match the stored rows")
            self._segments += with_rows((), metric, self._method, matrix, ids)
            self._next_id = int(ids[-1]) + 1
        self._next_id = max(self._next_id, int(state["next_id"]))

    def _checked(self, values: Any, name: str, *, own: bool) -> Matrix:
        metric = self._metric
        matrix = values if self._holds_sparse and is_sparse(values) else to_dense(values, name)
        if matrix.ndim == 1:
            matrix = matrix.reshape(1, -1) if matrix.shape[0] else np.empty((0, metric.width))
        if matrix.ndim != 2:
            raise ValueError(f"{name} must be one row or a matrix of rows, but its shape is {matrix.shape}")
        if matrix.shape[1] != metric.width:
            raise ValueError(f"{name} has {matrix.shape[1]} columns, but the index has {metric.width}")
        if self._holds_sparse:
            return checked_sparse(matrix, name, metric.domain)
        return checked_dense(matrix, name, metric.domain, self._threads, own=own)

    def _append(self, matrix: Matrix) -> np.ndarray:
        with self._changing:
            ids = np.arange(self._next_id, self._next_id + matrix.shape[0])
            if ids.size:
                self._segments = with_rows(self._segments, self._metric, self._method, matrix, ids)
                self._next_id += ids.size
        return ids

    def _live_rows(self, segments: Segments) -> Matrix:
        return stack([segment.live_rows() for segment in segments] or [self._checked([], "rows", own=False)])

    def _queries(self, Q: Any, segments: Segments) -> tuple[Matrix, np.ndarray]:
        if Q is not None:
            return self._checked(Q, "Q", own=False), NO_IDS
        return self._live_rows(segments), np.concatenate(
            [NO_IDS, *(segment.live_ids() for segment in segments)]
        )

    @staticmethod
    def _ask(segments: Segments, request: Request) -> None:
        if request.queries.shape[0]:
            for segment in segments:
                segment.searcher.search(request, segment.members)
