"""The public search index."""

import math
from collections.abc import Mapping
from copy import copy
from operator import attrgetter
from typing import Any, Self, cast, get_args

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike

from nearkin.kernels.traversal.collector import Answers
from nearkin.search.arrays import FINITE, Matrix, MatrixLike, checked_dense, is_sparse, past_the_poles
from nearkin.search.dense.choice import Method
from nearkin.search.intake import Intake, check_k, checked_recall, first_matrix
from nearkin.search.keys import Key, KeysLike, check_one_each, checked_keys, require_distinct
from nearkin.search.lookup import checked_names, find, named, require_new, restricted, search_for
from nearkin.search.memory import require_room_for_answers
from nearkin.search.metrics.fitted import fit_metric
from nearkin.search.metrics.traits import DEFAULT_METRIC, MetricLike, canonical_name, traits_of
from nearkin.search.progress import progress_bar
from nearkin.search.protocols import Plan
from nearkin.search.queries import Queries, given_queries, stored_queries
from nearkin.search.radius import Ask, checked_radii, count_within, search_within
from nearkin.search.request import NO_IDS, NO_RADII, Request, blank_answers
from nearkin.search.segments import (
    Entries,
    Recipe,
    Segments,
    joined,
    live_count,
    live_ids,
    search_all,
    with_rows,
    without_rows,
)
from nearkin.search.state import exported, restored
from nearkin.search.threads import ProcessLock, thread_count

METHODS = get_args(Method.__value__)


class Index:
    """Nearest-neighbour search over the rows of a matrix: exact, unless it is given a `recall`.

    Results are ordered by distance and then by id. Ids count up from 0 and are never reused. The index
    copies `X`, unless that is a read-only memory map. Any number of threads may search and change it.

    Parameters
    ----------
    X : array-like, SciPy sparse matrix or column of equally long lists; rows x columns. It may have no rows.
    metric : a metric's name, "precomputed", or a callable that takes two rows
    p : the exponent for "minkowski", which it selects if no metric is given
    method : "auto", "scan" or "tree". It changes the speed, never the answer.
    n_jobs : the number of threads. None uses every core that the process may use, and -2 all but one.
    metric_params : `w` (column weights), `V` (variances), `VI` (inverse covariance), or a callable's keywords
    keys : a unique string or integer for each row. Keys then stand for ids in every argument and answer,
        and rows at equal distances come in the order in which they were added.
    recall : the share of the true neighbours that `search` must find on average, such as 0.95. It then skips
        most rows, for Euclidean, cosine and inner product on dense rows. None, the default, is exact.

    Attributes
    ----------
    ids : the ids or keys of the stored rows, in the order in which they were added
    n_features : the number of columns
    metric, metric_params, method, recall, n_jobs : the settings in effect. Only `n_jobs` can be changed.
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
        keys: KeysLike | None = None,
        recall: float | None = None,
    ) -> None:
        matrix, name, holds_sparse = first_matrix(X), canonical_name(metric, p), is_sparse(X)
        if traits_of(name).is_precomputed and matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but its shape is {matrix.shape}")
        if traits_of(name).learns_from_rows and not holds_sparse:
            checked_dense(matrix, "X", FINITE, 1, own=False)
        fitted = fit_metric(name, p, metric_params, matrix, is_sparse=holds_sparse)
        self._start(Recipe(fitted, method, checked_recall(recall)), n_jobs, holds_sparse)
        self._append(self._intake.stored(matrix, "X", self._threads), keys)

    def _start(self, recipe: Recipe, n_jobs: int | None, holds_sparse: bool) -> None:
        metric, method, _ = recipe
        if method not in METHODS:
            raise ValueError(f"unknown method {method!r}: choose one of {', '.join(METHODS)}")
        self._metric, self._recipe = metric, recipe
        self._intake = Intake(metric, holds_sparse, metric.traits.domain)
        self._n_jobs, self._threads = n_jobs, thread_count(n_jobs)
        self._segments: Segments = ()
        self._next_id, self._has_keys = 0, False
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
    def recall(self) -> float | None:
        return self._recipe.recall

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
        """The ids or keys of the stored rows, in the order in which they were added."""
        segments = self._segments
        return named(segments, live_ids(segments))

    def __len__(self) -> int:
        return live_count(self._segments)

    def __contains__(self, key: object) -> bool:
        if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
            return False
        names = checked_keys(cast(Key, key))
        is_possible = self._has_keys or names.dtype == np.int64
        return is_possible and search_for(self._segments, names, are_keys=self._has_keys).total > 0

    def __repr__(self) -> str:
        return f"<nearkin.Index of {len(self):,} x {self.n_features:,}, metric={self.metric!r}>"

    def rows(self, ids: KeysLike | None = None) -> Matrix:
        """The stored rows with these ids or keys, or all of them in the order of `self.ids`."""
        segments, has_keys = self._segments, self._has_keys
        if ids is not None and (names := checked_names(ids, are_keys=has_keys)).size:
            return find(segments, names, are_keys=has_keys).gather(segments, attrgetter("matrix"))
        if ids is not None or not segments:
            return self._intake.stored([], "rows", 1)
        matrix = joined([segment.live_entries() for segment in segments]).matrix
        return matrix.copy() if is_sparse(matrix) else as_strided(matrix, writeable=False)

    def search(
        self, Q: MatrixLike | None, k: int, *, among: KeysLike | None = None, progress: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and ids of each query's k nearest rows, as two arrays of queries x k.

        Parameters
        ----------
        Q : the queries. A 1-D input is one. With None, the stored rows, each left out of its own answer.
        k : how many rows to find for each
        among : ids, keys, or a boolean mask along `self.ids`. The answer is that of an index of those rows
            alone, with fewer than k columns if they are too few.
        progress : whether to show a bar on standard error
        """
        segments = self._allowed(among)
        available = live_count(segments) - (Q is None)
        check_k(k, available if among is None else math.inf)
        k = max(min(int(k), available), 0)
        count, block, take = self._queries(Q, segments)
        require_room_for_answers(count, k)
        if count <= block and not progress:
            queries, own_ids = take(slice(None))
            answers = blank_answers(count, k, NO_RADII, own_ids)
            search_all(segments, Request(queries, answers, self._threads))
            return answers.distances, named(segments, answers.ids)
        distances, ids, counts, *_ = blank_answers(count, k, NO_RADII, NO_IDS)
        pairs = count * sum(len(segment.members.ids) for segment in segments)
        with progress_bar(pairs, is_shown=progress) as advance:
            for start in range(0, count, block):
                part = slice(start, start + block)
                queries, own_ids = take(part)
                answers = Answers(distances[part], ids[part], counts[part], NO_RADII, own_ids)
                later = max(count - part.stop, 0)
                search_all(segments, Request(queries, answers, self._threads, later, advance))
        return distances, named(segments, ids)

    def within(
        self, Q: MatrixLike | None, radius: ArrayLike, *, among: KeysLike | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distances and ids of all rows no further than `radius`, which may differ by query.

        Query i owns `[offsets[i]:offsets[i + 1]]` of both arrays. `Q` and `among` are as for `search`.
        """
        segments = self._allowed(among)
        distances, ids, offsets = search_within(*self._radius_search(segments, Q, radius))
        return distances, named(segments, ids), offsets

    def count(self, Q: MatrixLike | None, radius: ArrayLike, *, among: KeysLike | None = None) -> np.ndarray:
        """How many rows `within` would find for each query, without the memory to list them."""
        return count_within(*self._radius_search(self._allowed(among), Q, radius))

    def plan(self, Q: MatrixLike | None, k: int) -> Plan:
        """The method that `search(Q, k)` would use on the largest segment of rows, and the reason."""
        segments = self._segments
        check_k(k, len(self) - (Q is None))
        _, block, take = self._queries(Q, segments)
        return max(segments, key=lambda segment: segment.members.live_count).searcher.plan(
            take(slice(block))[0], k
        )

    def subset(self, among: KeysLike) -> Self:
        """An index of the rows that `among` allows, as they are now, for a subset that many searches share.

        It shares this one's rows and codes. Each changes on its own.
        """
        with self._changing:
            twin = copy(self)
            twin._segments = self._allowed(among)
        return twin

    def build(self) -> Self:
        """Do now all that later searches would wait for: code the rows, grow trees and load the kernels."""
        for segment in self._segments:
            segment.searcher.build(self._threads)
            if not callable(self.metric):
                request = Request(segment.matrix[:1], blank_answers(1, 1, NO_RADII, NO_IDS), self._threads)
                segment.searcher.search(request, segment.members)
        return self

    def add(self, rows: MatrixLike, keys: KeysLike | None = None) -> np.ndarray:
        """Store more rows, and return their ids or keys. A 1-D input is one row.

        `keys` has a new key for each row. Either all rows of an index have one, or none has.
        """
        return self._append(self._new_rows(rows), keys).copy()

    def update(self, keys: KeysLike, rows: MatrixLike) -> None:
        """Replace the rows that have these keys or ids. They keep their ids and their places in `self.ids`.

        A search in another thread sees all the old rows or all the new ones.
        """
        matrix, names = self._new_rows(rows), checked_names(keys, are_keys=self._has_keys)
        check_one_each(names, matrix, "key" if self._has_keys else "id")
        with self._changing:
            segments = self._segments
            places = find(segments, names, are_keys=self._has_keys)
            if names.size:
                ids = places.gather(segments, attrgetter("members.ids"))
                entries = joined([Entries(matrix, ids, names if self._has_keys else None)])
                self._segments = with_rows(
                    without_rows(segments, self._recipe, places.rows), self._recipe, entries
                )

    def remove(self, ids: KeysLike) -> None:
        """Forget the rows with these ids or keys. If one of them is unknown, nothing is removed."""
        names = checked_names(ids, are_keys=self._has_keys)
        if self._has_keys:
            require_distinct(names, "key")
        with self._changing:
            places = find(self._segments, names, are_keys=self._has_keys)
            self._segments = without_rows(self._segments, self._recipe, places.rows)

    def export_state(self) -> dict[str, Any]:
        """All that defines the index, as arrays and plain values. Codes and trees are rebuilt on demand."""
        with self._changing:
            segments, next_id = self._segments, self._next_id
        return {
            "metric": self.metric, "metric_params": self.metric_params, "n_features": self.n_features,
            "method": self._recipe.method, "n_jobs": self._n_jobs, "sparse": self._intake.holds_sparse,
            "next_id": next_id, "has_keys": self._has_keys, "segments": exported(segments, self._metric),
            "recall": self.recall,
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
        width = int(state["n_features"])
        metric = fit_metric(
            state["metric"], 2, state["metric_params"], np.empty((0, width)), is_sparse=state["sparse"]
        )
        recipe = Recipe(metric, state["method"], checked_recall(state.get("recall")))
        self._start(recipe, state["n_jobs"], bool(state["sparse"]))
        self._has_keys = bool(state.get("has_keys"))
        lenient = self._intake._replace(domain=self._intake.domain._replace(has_latitudes=False))
        segments = restored(state["segments"], self._recipe, lenient, self._threads, has_keys=self._has_keys)
        # Files from before latitudes were checked may hold some past the poles, and go on answering as then.
        if self._intake.domain.has_latitudes and any(past_the_poles(part.matrix).any() for part in segments):
            self._intake = lenient
        self._segments = segments
        self._next_id = max([int(state["next_id"]), *(int(part.members.ids[-1]) + 1 for part in segments)])

    def _new_rows(self, rows: MatrixLike) -> Matrix:
        if self._metric.traits.is_precomputed:
            raise ValueError("an index of precomputed distances cannot grow or change: build a new one")
        return self._intake.stored(rows, "rows", self._threads)

    def _append(self, matrix: Matrix, keys: KeysLike | None) -> np.ndarray:
        names = None if keys is None else checked_keys(keys)
        with self._changing:
            ids = np.arange(self._next_id, self._next_id + matrix.shape[0])
            if self._has_keys and names is None and ids.size:
                raise ValueError("the rows of this index have keys, so new rows need them too: pass keys=")
            if names is not None:
                if self._next_id and not self._has_keys:
                    raise ValueError("the rows of this index have no keys, so new rows cannot have any")
                check_one_each(names, matrix, "key")
                require_new(self._segments, names)
                self._has_keys = True
            if ids.size:
                segments = with_rows(self._segments, self._recipe, Entries(matrix, ids, names))
                self._next_id += ids.size  # First, so that a search never sees an id beyond it.
                self._segments = segments
        return ids if names is None else names

    def _allowed(self, among: KeysLike | None) -> Segments:
        if among is None:
            return self._segments
        return restricted(self._segments, among, self._next_id, has_keys=self._has_keys)

    def _radius_search(
        self, segments: Segments, Q: MatrixLike | None, radius: ArrayLike
    ) -> tuple[Ask, int, int]:
        count, block, take = self._queries(Q, segments)
        radii = checked_radii(radius, count, self._metric.traits)

        def ask(which: slice | np.ndarray, room: int, later_queries: int) -> Answers:
            queries, own_ids = take(which)
            answers = blank_answers(queries.shape[0], room, radii[which], own_ids)
            search_all(segments, Request(queries, answers, self._threads, later_queries))
            return answers

        return ask, count, block

    def _queries(self, Q: MatrixLike | None, segments: Segments) -> Queries:
        if Q is None:
            return stored_queries(self._intake, segments)
        return given_queries(self._intake, Q, self._threads)
