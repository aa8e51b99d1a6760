"""Search dense rows with the compiled kernels."""

import math
import threading
from functools import cached_property

import numpy as np

from nearkin.kernels.filters.codes import GAUGE_SIZE
from nearkin.kernels.filters.leaves import NO_LEAVES
from nearkin.kernels.filters.subsets import Selected
from nearkin.kernels.filters.tiles import SCORE_STRIDE, SHORT_DOT, TILE_QUERIES, query_bytes, strip_rows
from nearkin.kernels.traversal.collector import Members, Pending, Scale, allocate_pending
from nearkin.kernels.traversal.job import MOST_SLOTS, Batch, Job, RowLayout
from nearkin.kernels.traversal.scan import search
from nearkin.kernels.traversal.tree import MOST_KEYS, MOST_LEVELS
from nearkin.search.arrays import aligned_empty, aligned_zeros
from nearkin.search.dense.choice import Method, choose, improves_on, is_small_subset, loop_plan
from nearkin.search.dense.layout import (
    are_whole,
    as_rows,
    choose_step,
    coded_layout,
    distinct_rows,
    uncoded_layout,
    unfiltered_layout,
)
from nearkin.search.dense.tree import NO_PICKS, order_queries
from nearkin.search.metrics.fitted import Metric
from nearkin.search.metrics.formulas import padded
from nearkin.search.protocols import Plan, SegmentSearcher
from nearkin.search.request import LONG_WORK_VALUES, Request
from nearkin.search.threads import NEVER_STOP, ProcessLock

type _Built = tuple[Plan, RowLayout, np.ndarray]  # with each row's next copy
_FEW = np.arange(24, dtype=np.int32)
_STEADY_QUERIES, _USUAL_K = 10_000_000, 10
_KEPT_WORKSPACES = 4  # The segments of one index may each need another.
_recent = threading.local()


def _allocate_batch(slots: int, width: int, is_embedded: bool, code_bytes: int) -> Batch:
    strip = strip_rows(code_bytes)
    panels, terms = aligned_empty((strip, code_bytes), np.uint8), aligned_empty((2, strip), np.float32)
    vectors = aligned_zeros((slots + 1, width), np.float64)
    return Batch(
        vectors=vectors,
        points=aligned_zeros(vectors.shape, np.float64) if is_embedded else vectors,
        keys=aligned_zeros((MOST_KEYS + 1, MOST_SLOTS + 8), np.float64),
        key_errors=aligned_zeros((MOST_SLOTS,), np.float64),
        limits=aligned_zeros((MOST_SLOTS,), np.float64),
        homes=np.empty(MOST_SLOTS, np.int32),
        is_regular=np.empty(slots, np.bool_),
        visitors=np.empty(slots, np.int32),
        reach=np.empty((MOST_LEVELS + 1, MOST_SLOTS // 8), np.uint8),
        stack=np.empty((MOST_LEVELS + 2, 2), np.int64),
        # A tile reads six queries even where fewer are left.
        codes=np.zeros((slots + TILE_QUERIES, query_bytes(code_bytes)), np.uint8),
        gauges=np.zeros((slots + TILE_QUERIES, GAUGE_SIZE)),
        scores=aligned_empty((TILE_QUERIES, SCORE_STRIDE), np.float32),
        selected=Selected(np.empty(strip, np.int32), panels, terms),
    )


def workspace(kept: threading.local, layout: RowLayout, slots: int, k: int) -> tuple[Pending, Batch]:
    """Each thread keeps its last workspaces, since allocating one takes longer than a small search."""
    space = layout.space
    key = (slots, k, space.width, space.embed, layout.coder.encode_query)
    recent = vars(kept).setdefault("workspaces", {})
    if (found := recent.get(key)) is None:
        if len(recent) >= _KEPT_WORKSPACES:
            del recent[next(iter(recent))]
        batch = _allocate_batch(
            slots, padded(space.point_width), space.embed != 0, layout.leaves.codes.shape[1]
        )
        found = recent[key] = allocate_pending(slots, k), batch
    return found


def _slot_count(queries: int, threads: int, k: int, width: int) -> int:
    """As many queries in a batch as share the work evenly and keep their state near the cache."""
    most = max(TILE_QUERIES, min(MOST_SLOTS - TILE_QUERIES, 40_000 // k, 200_000 // width))
    batches = -(-queries // (most * threads)) * threads
    return min(queries, -(-queries // (batches * TILE_QUERIES)) * TILE_QUERIES)


class DenseSearcher(SegmentSearcher):
    """Builds codes and trees when the queries seen so far have made them worth their cost."""

    def __init__(self, metric: Metric, matrix: np.ndarray, method: Method) -> None:
        self._metric, self._matrix, self._method = metric, matrix, method
        self._built: _Built | None = None
        self._queries_seen, self._reconsider_at = 0, 0.0
        self._building = ProcessLock()
        self._last_listing: tuple[np.ndarray, tuple[int, int], _Built] | None = None

    def adopt(self, layout: RowLayout, next_copy: np.ndarray) -> None:
        """From now on, scan these leaves, which hold every row or its first copy."""
        seconds = (2000 + len(self._matrix) * (0.05 + 0.0025 * layout.leaves.codes.shape[1])) / 1e9
        with self._building:
            self._built = Plan("scan", "the rows are coded already", seconds), layout, next_copy
            self._reconsider_at, self._granule = math.inf, 0.0  # Its rows need not ascend within a leaf.

    def build(self, threads: int) -> None:
        self._prepare(self._matrix[:0], min(_USUAL_K, len(self._matrix)), _STEADY_QUERIES, threads)

    def plan(self, queries: np.ndarray, k: int, later_queries: int = 0) -> Plan:
        seen = self._queries_seen + len(queries) + later_queries
        if self._built and seen < self._reconsider_at:
            return self._built[0]
        plan = choose(self._metric, self._matrix, queries, seen, k, self._method)
        return plan if self._built is None or improves_on(plan, self._built[0]) else self._built[0]

    def _build(self, plan: Plan, threads: int) -> tuple[RowLayout, np.ndarray]:
        metric, matrix = self._metric, self._matrix
        step = choose_step(metric, matrix)
        if plan.glances and plan.method == "loop":
            return uncoded_layout(metric, matrix, 0, threads), NO_PICKS
        if step is None or plan.method == "loop":
            return unfiltered_layout(metric, matrix), NO_PICKS
        step = SHORT_DOT if plan.has_fine_codes and step.norm == 2 else step
        picks, next_copy = distinct_rows(matrix)
        if plan.glances and not next_copy.size:
            return uncoded_layout(metric, matrix, plan.leaf_rows, threads), NO_PICKS
        return coded_layout(metric, matrix, picks, step, plan.leaf_rows, threads), next_copy

    def _prepare(self, queries: np.ndarray, k: int, later_queries: int, threads: int) -> _Built:
        with self._building:
            plan = self.plan(queries, k, later_queries)
            if self._built is None or plan is not self._built[0]:
                self._built = plan, *self._build(plan, threads)
            seen = self._queries_seen + len(queries) + later_queries
            self._reconsider_at = max(self._reconsider_at, 2 * seen)
            return self._built

    def _listing(self, members: Members, query_count: int, k: int) -> _Built:
        """Read the live rows, and no others. A subset that is searched again is not listed again."""
        if (last := self._last_listing) and last[0] is members.is_live and last[1] == (query_count, k):
            return last[2]
        metric, matrix = self._metric, self._matrix
        plan = loop_plan(metric, matrix, members.live_count, query_count, k, "few rows are allowed")
        layout = uncoded_layout(metric, matrix, 0, 1) if plan.glances else unfiltered_layout(metric, matrix)
        listed = NO_LEAVES._replace(rows=members.is_live.nonzero()[0].astype(np.int32))
        built = plan, layout._replace(leaves=listed), NO_PICKS
        self._last_listing = members.is_live, (query_count, k), built
        return built

    def _ready(self, request: Request, members: Members) -> _Built:
        (count, k), built, later = request.answers.ids.shape, self._built, request.later_queries
        plan = built[0] if built else None
        if members.select and is_small_subset(
            plan, self._metric, self._matrix, members.live_count, count + later, k
        ):
            return self._listing(members, count, k)
        if built is None or self._queries_seen + count + later >= self._reconsider_at:
            built = self._prepare(request.queries, k, later, request.threads)
        # A glance waits for memory, so it takes as long for one query as for several.
        self._queries_seen += max(count, 6) if built[0].glances else count
        return self._listing(members, count, k) if members.select and built[0].method == "loop" else built

    @cached_property
    def _granule(self) -> float:
        formula = self._metric.formula
        if not (formula and formula.step and formula.granule):
            return 0.0
        # Sums over many columns seldom tie, so it would not pay to check their values.
        may_tie = formula.step.norm == math.inf or self._matrix.shape[1] <= 64
        is_on_grid = not formula.step.norm or (may_tie and are_whole(self._matrix))
        return float(formula.granule) if is_on_grid else 0.0

    def search(self, request: Request, members: Members) -> None:
        (count, k), (plan, layout, next_copy) = request.answers.ids.shape, self._ready(request, members)
        if next_copy.size:
            members = members._replace(next_copy=next_copy)
        if (
            members.select
            and plan.leaf_rows
            and count < TILE_QUERIES
            and 4 * members.live_count > 3 * len(members.ids)
        ):
            members = members._replace(select=0)  # Looking up a leaf's scattered rows would double the time.
        queries, matrix, scale = as_rows(request.queries), self._matrix, self._metric.scale
        if (
            layout.coder.tile
            and self._granule
            and not request.answers.radii.size
            and (not layout.tree.norm or are_whole(request.queries))
        ):
            scale = Scale(scale.factor, scale.power, self._granule)
        # Only a small workspace outlives the search.
        kept = _recent if count * (k + matrix.shape[1] + 200) < 8000 else threading.local()
        if count <= len(_FEW) and count * matrix.size < LONG_WORK_VALUES and not request.advance:
            # Sorting, chunks and threads would take longer than the search.
            job = Job(layout, members, scale, request.answers, *workspace(kept, layout, count, k), NEVER_STOP)
            search(job, queries, _FEW[:count], NO_PICKS)
            return
        if plan.leaf_rows and count > len(_FEW):
            order, homes = order_queries(layout.space, queries, layout.tree, request.threads)
        else:
            order, homes = np.arange(count, dtype=np.int32), NO_PICKS
        # A thread takes tens of microseconds to wake.
        threads = request.threads if count * plan.query_seconds > 2e-4 else 1
        slots = _slot_count(count, threads, k, layout.space.width)
        batches = max(1, min(int(2e-3 / (slots * plan.query_seconds)), count // (8 * slots * threads)))

        def work(first: int, last: int, stop: np.ndarray) -> None:
            job = Job(layout, members, scale, request.answers, *workspace(kept, layout, slots, k), stop)
            search(job, queries, order[first:last], homes[first:last])

        # A tree usually reads a few leaves, but may have to read them all.
        request._replace(threads=threads).run(work, slots * batches, len(matrix), matrix.size)
