"""The public search index."""

from collections.abc import Mapping
from typing import Any, Self, get_args

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array

from nearkin.kernels.traversal.collector import Answers
from nearkin.search.arrays import FINITE, Matrix, MatrixLike, checked_dense, is_sparse, stack
from nearkin.search.dense.choice import Method
from nearkin.search.intake import Intake, check_k, checked_ids, first_matrix
from nearkin.search.memory import require_room_for_answers
from nearkin.search.metrics.fitted import Metric, fit_metric
from nearkin.search.metrics.traits import DEFAULT_METRIC, MetricLike, canonical_name, traits_of
from nearkin.search.progress import progress_bar
from nearkin.search.protocols import Plan
from nearkin.search.queries import Queries, given_queries, stored_queries
from nearkin.search.radius import checked_radii, search_within
from nearkin.search.request import NO_IDS, NO_RADII, Request, blank_answers
from nearkin.search.segments import Recipe, Segments, live_ids, search_all, take_rows, with_rows, without_rows
from nearkin.search.threads import ProcessLock, thread_count

METHODS = get_args(Method.__value__)


class Index:
    """Exact nearest-neighbour search over the rows of a matrix.

    Results are ordered by distance and then by id. Ids count up from 0 and are never reused. The index
    copies `X`, unless that is a read-only memory map. Any number of threads may search, add and remove.

    Parameters
    ----------
    X : array-like or SciPy sparse matrix, rows x columns
    metric : a metric's name, "precomputed", or a callable that takes two rows
    p : the exponent for "minkowski", which it selects if no metric is given
    method : "auto", "scan" or "tree". It changes the speed, never the answer.
    n_jobs : the number of threads. None uses every core that the process may use, and -2 all but one.
    metric_params : `w` (column weights), `V` (variances), `VI` (inverse covariance), or a callable's keywords

    Attributes
    ----------
    ids : the ids of the stored rows, ascending
    n_features : the number of columns
    metric, metric_params, method, n_jobs : the settings in effect. Only `n_jobs` can be changed.
    """

    def __init__(
        self,
        X: MatrixLike,
        metric: MetricLike = DEFAULT_METRIC,
        p: float = 2,
        method: Method = "auto",
        n_jobs: int | None = None,
        *,
        metric_params: Mapping[str, Any] | None = None,
    ) -> None:
        matrix, name, holds_sparse = first_matrix(X), canonical_name(metric, p), is_sparse(X)
        if traits_of(name).is_precomputed and matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but its shape is {matrix.shape}")
        if traits_of(name).learns_from_rows and not holds_sparse:
            checked_dense(matrix, "X", FINITE, 1, own=False)
        fitted = fit_metric(name, p, metric_params, matrix, is_sparse=holds_sparse)
        self._start(fitted, method, n_jobs, holds_sparse)
        self._append(self._intake.stored(matrix, "X", self._threads))

    def _start(self, metric: Metric, method: Method, n_jobs: int | None, holds_sparse: bool) -> None:
        if method not in METHODS:
            raise ValueError(f"unknown method {method!r}: choose one of {', '.join(METHODS)}")
        self._metric, self._recipe, self._intake = (
            metric,
            Recipe(metric, method),
            Intake(metric, holds_sparse),
        )
        self._n_jobs, self._threads = n_jobs, thread_count(n_jobs)
        self._segments: Segments = ()
        self._next_id = 0
        self._changing = ProcessLock()

    @property
    def metric(self) -> MetricLike:
        return self._metric.name

    @property
    def metric_params(self) -> dict[str, Any]:
        """The metric's parameters, with those learned from the first rows."""
        return {
            name: np.copy(value) if isinstance(value, np.ndarray) else value
            for name, value in self._metric.params.items()
        }

    @property
    def method(self) -> Method:
        return self._recipe.method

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
        return live_ids(self._segments)

    def __len__(self) -> int:
        return sum(segment.live_count for segment in self._segments)

    def __repr__(self) -> str:
        return f"<nearkin.Index of {len(self):,} x {self.n_features:,}, metric={self.metric!r}>"

    def rows(self, ids: ArrayLike | None = None) -> Matrix:
        """The stored rows with these ids, or all of them in the order of `self.ids`."""
        segments = self._segments
        if ids is not None and (wanted := checked_ids(ids)).size:
            return take_rows(segments, wanted)
        if ids is not None or not segments:
            return self._intake.stored([], "rows", 1)
        matrix = stack([segment.live_rows() for segment in segments])
        return matrix.copy() if is_sparse(matrix) else as_strided(matrix, writeable=False)

    def search(
        self, Q: MatrixLike | None, k: int, *, progress: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and ids of each query's k nearest rows, as two arrays of queries x k.

        A 1-D `Q` is one query. With `Q=None`, each stored row is a query and is left out of its own answer.
        `progress` shows a bar on standard error.
        """
        segments = self._segments
        check_k(k, sum([segment.live_count for segment in segments]) - (Q is None))
        count, block, take = self._queries(Q, segments)
        require_room_for_answers(count, int(k))
        if count <= block and not progress:
            queries, own_ids = take(slice(None))
            answers = blank_answers(count, int(k), NO_RADII, own_ids)
            search_all(segments, Request(queries, answers, self._threads))
            return answers.distances, answers.ids
        distances, ids, counts, *_ = blank_answers(count, int(k), NO_RADII, NO_IDS)
        pairs = count * sum(len(segment.members.ids) for segment in segments)
        with progress_bar(pairs, is_shown=progress) as advance:
            for start in range(0, count, block):
                part = slice(start, start + block)
                queries, own_ids = take(part)
                answers = Answers(distances[part], ids[part], counts[part], NO_RADII, own_ids)
                later = max(count - part.stop, 0)
                search_all(segments, Request(queries, answers, self._threads, later, advance))
        return distances, ids

    def within(self, Q: MatrixLike | None, radius: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distances and ids of all rows no further than `radius`, which may differ by query.

        Query i owns `[offsets[i]:offsets[i + 1]]` of both arrays. `Q` is as for `search`.
        """
        segments = self._segments
        count, block, take = self._queries(Q, segments)
        radii = checked_radii(radius, count)

        def ask(which: slice | np.ndarray, room: int, later_queries: int) -> Answers:
            queries, own_ids = take(which)
            answers = blank_answers(queries.shape[0], room, radii[which], own_ids)
            search_all(segments, Request(queries, answers, self._threads, later_queries))
            return answers

        return search_within(ask, count, block)

    def plan(self, Q: MatrixLike | None, k: int) -> Plan:
        """The method that `search(Q, k)` would use on the largest segment of rows, and the reason."""
        segments = self._segments
        check_k(k, len(self) - (Q is None))
        _, block, take = self._queries(Q, segments)
        return max(segments, key=lambda segment: segment.live_count).searcher.plan(take(slice(block))[0], k)

    def add(self, rows: MatrixLike) -> np.ndarray:
        """Store more rows, and return their ids. A 1-D input is one row."""
        if self._metric.traits.is_precomputed:
            raise ValueError("an index of precomputed distances cannot grow: build a new one")
        return self._append(self._intake.stored(rows, "rows", self._threads)).copy()

    def remove(self, ids: ArrayLike) -> None:
        """Forget the rows with these ids. If one of them is unknown, nothing is removed."""
        with self._changing:
            self._segments = without_rows(self._segments, self._recipe, checked_ids(ids))

    def export_state(self) -> dict[str, Any]:
        """All that defines the index, as arrays and plain values. Codes and trees are rebuilt on demand."""
        with self._changing:
            segments, next_id = self._segments, self._next_id
        parts = []
        for segment in segments:
            matrix = segment.live_rows()
            if is_sparse(matrix):
                rows = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
            parts.append({"ids": segment.live_ids(), "rows": rows if is_sparse(matrix) else matrix})
        return {
            "metric": self.metric, "metric_params": self.metric_params, "n_features": self.n_features,
            "method": self._recipe.method, "n_jobs": self._n_jobs, "sparse": self._intake.holds_sparse,
            "next_id": next_id, "segments": parts,
        }  # fmt: skip

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        index = cls.__new__(cls)
        index.__setstate__(state)
        return index

    def __copy__(self) -> Self:
        """An index that changes on its own. It shares the segments, which never change."""
        twin = object.__new__(type(self))
        with self._changing:
            vars(twin).update(vars(self), _changing=ProcessLock())
        return twin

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
            ids, rows = checked_ids(part["ids"]), part["rows"]
            if self._intake.holds_sparse:
                rows = csr_array((rows["values"], rows["columns"], rows["starts"]), shape=(len(ids), width))
            matrix = self._intake.stored(rows, "the stored rows", self._threads)
            if not 0 < len(ids) == matrix.shape[0] or (np.diff(ids, prepend=self._next_id - 1) <= 0).any():
                raise ValueError("the stored ids do not match the stored rows")
            self._segments += with_rows((), self._recipe, matrix, ids)
            self._next_id = int(ids[-1]) + 1
        self._next_id = max(self._next_id, int(state["next_id"]))

    def _append(self, matrix: Matrix) -> np.ndarray:
        with self._changing:
            ids = np.arange(self._next_id, self._next_id + matrix.shape[0])
            if ids.size:
                self._segments = with_rows(self._segments, self._recipe, matrix, ids)
                self._next_id += ids.size
        return ids

    def _queries(self, Q: MatrixLike | None, segments: Segments) -> Queries:
        if Q is None:
            return stored_queries(self._intake, segments)
        return given_queries(self._intake, Q, self._threads)
