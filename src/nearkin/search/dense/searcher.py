"""Search dense rows with the compiled kernels."""

import threading

import numpy as np

from nearkin.kernels.filters.codes import GAUGE_SIZE
from nearkin.kernels.filters.tiles import SCORE_STRIDE, SHORT_DOT, TILE_QUERIES
from nearkin.kernels.traversal.collector import Members, Pending, allocate_pending
from nearkin.kernels.traversal.job import MOST_SLOTS, Batch, Job, RowLayout
from nearkin.kernels.traversal.scan import search
from nearkin.kernels.traversal.tree import MOST_KEYS, MOST_LEVELS
from nearkin.search.arrays import aligned_empty, aligned_zeros
from nearkin.search.dense.choice import Method, choose, improves_on
from nearkin.search.dense.layout import as_rows, choose_step, coded_layout, distinct_rows, unfiltered_layout
from nearkin.search.dense.tree import NO_PICKS, order_queries
from nearkin.search.metrics.fitted import Metric
from nearkin.search.metrics.formulas import padded
from nearkin.search.protocols import Plan
from nearkin.search.request import LONG_WORK_VALUES, Request
from nearkin.search.threads import NEVER_STOP, ProcessLock

_FEW = np.arange(24, dtype=np.int32)
_recent = threading.local()


def _allocate_batch(slots: int, width: int, is_embedded: bool, code_bytes: int) -> Batch:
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
        # Encoders write whole vectors, and a tile reads six queries even where fewer are left.
        codes=np.zeros((slots + TILE_QUERIES, code_bytes + 16), np.uint8),
        gauges=np.zeros((slots + TILE_QUERIES, GAUGE_SIZE)),
        scores=aligned_empty((TILE_QUERIES, SCORE_STRIDE), np.float32),
    )


def _workspace(kept: threading.local, layout: RowLayout, slots: int, k: int) -> tuple[Pending, Batch]:
    """Each thread keeps its last workspace, since allocating one takes longer than a small search."""
    space = layout.space
    key = (slots, k, space.width, space.embed, layout.coder.encode_query)
    if getattr(kept, "key", None) != key:
        batch = _allocate_batch(
            slots, padded(space.point_width), space.embed != 0, layout.leaves.codes.shape[1]
        )
        kept.workspace, kept.key = (allocate_pending(slots, k), batch), key
    return kept.workspace


def _slot_count(queries: int, threads: int, k: int, width: int) -> int:
    """As many queries in a batch as share the work evenly and keep their state near the cache."""
    most = max(TILE_QUERIES, min(MOST_SLOTS - TILE_QUERIES, 40_000 // k, 200_000 // width))
    batches = -(-queries // (most * threads)) * threads
    return min(queries, -(-queries // (batches * TILE_QUERIES)) * TILE_QUERIES)


class DenseSearcher:
    """Builds codes and trees when the queries seen so far have made them worth their cost."""

    def __init__(self, metric: Metric, matrix: np.ndarray, method: Method) -> None:
        self._metric, self._matrix, self._method = metric, matrix, method
        self._built: tuple[Plan, RowLayout, np.ndarray] | None = None
        self._queries_seen = self._reconsider_at = 0
        self._building = ProcessLock()

    def plan(self, queries: np.ndarray, k: int, later_queries: int = 0) -> Plan:
        seen = self._queries_seen + len(queries) + later_queries
        if self._built and seen < self._reconsider_at:
            return self._built[0]
        plan = choose(self._metric, self._matrix, queries, seen, k, self._method)
        return plan if self._built is None or improves_on(plan, self._built[0]) else self._built[0]

    def _build(self, plan: Plan, threads: int) -> tuple[RowLayout, np.ndarray]:
        metric, matrix = self._metric, self._matrix
        step = choose_step(metric, matrix)
        if step is None or plan.method == "loop":
            return unfiltered_layout(metric, matrix), NO_PICKS
        step = SHORT_DOT if plan.has_fine_codes and step.norm == 2 else step
        picks, next_copy = distinct_rows(matrix)
        return coded_layout(metric, matrix, picks, step, plan.leaf_rows, threads), next_copy

    def _prepare(self, request: Request) -> tuple[Plan, RowLayout, np.ndarray]:
        with self._building:
            plan = self.plan(request.queries, request.answers.ids.shape[1], request.later_queries)
            if self._built is None or plan is not self._built[0]:
                self._built = plan, *self._build(plan, request.threads)
            self._reconsider_at = 2 * (self._queries_seen + len(request.queries) + request.later_queries)
            return self._built

    def search(self, request: Request, members: Members) -> None:
        count, k = request.answers.ids.shape
        built = self._built
        if built is None or self._queries_seen + count + request.later_queries >= self._reconsider_at:
            built = self._prepare(request)
        self._queries_seen += count
        plan, layout, next_copy = built
        if next_copy.size:
            members = members._replace(next_copy=next_copy)
        queries, matrix, scale = as_rows(request.queries), self._matrix, self._metric.scale
        # Only a small workspace outlives the search.
        kept = _recent if count * (k + matrix.shape[1] + 200) < 8000 else threading.local()
        if count <= len(_FEW) and count * matrix.size < LONG_WORK_VALUES and not request.advance:
            # Sorting, chunks and threads would take longer than the search.
            job = Job(
                layout, members, scale, request.answers, *_workspace(kept, layout, count, k), NEVER_STOP
            )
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
            job = Job(layout, members, scale, request.answers, *_workspace(kept, layout, slots, k), stop)
            search(job, queries, order[first:last], homes[first:last])

        # A tree usually reads a few leaves, but may have to read them all.
        request._replace(threads=threads).run(work, slots * batches, len(matrix), matrix.size)
