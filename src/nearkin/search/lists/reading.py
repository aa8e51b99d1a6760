"""Code the rows cluster by cluster, and run the kernel that reads those lists."""

import math
import threading

import numpy as np

from nearkin.kernels.filters import tiles
from nearkin.kernels.filters.codes import CENTRE, LEVELS, TERMS
from nearkin.kernels.filters.tiles import TILE_QUERIES, WORD_ROWS
from nearkin.kernels.traversal import lists as kernels
from nearkin.kernels.traversal.collector import Answers, Members, Pending
from nearkin.kernels.traversal.job import Batch, Job, RowLayout
from nearkin.kernels.traversal.lists import LEAST_EVIDENCE, Effort, Lists, Outlet, Routes
from nearkin.search.dense.layout import as_rows, choose_step, code_leaves, coded_layout
from nearkin.search.dense.searcher import workspace
from nearkin.search.dense.tree import NO_TREE, grow_tree, order_queries, sort_by_leaf
from nearkin.search.lists.clusters import Clusters
from nearkin.search.metrics.fitted import Metric
from nearkin.search.request import NO_IDS, NO_RADII, Request, blank_answers
from nearkin.search.threads import NEVER_STOP

_FEW = np.arange(8, dtype=np.int32)
# The threads' workspaces together take this share of the memory of float32 rows.
_BATCH_SHARE, _LEAST_BATCH_BYTES, _MOST_SLOTS = 0.15, 8 << 20, 4096
# The centres' variance over a list's. Beyond the first, frames for each list repay coding a query for each.
# Beyond the second, 8 bits in one frame cannot tell apart the centres of a clump.
_OWN_FRAMES_CLUMPING, _FINE_CENTRES_CLUMPING = 4, 30
_recent = threading.local()


def _own_rows(members: Members, own_ids: np.ndarray) -> np.ndarray:
    rows = np.minimum(np.searchsorted(members.ids, own_ids), len(members.ids) - 1)
    return np.where(members.ids[rows] == own_ids, rows, -1)


def _coded(
    metric: Metric, matrix: np.ndarray, clusters: Clusters, picks: np.ndarray, threads: int
) -> tuple[RowLayout, RowLayout, np.ndarray | None]:
    """The picked rows with a leaf for each cluster; the centres; and the frame, if the leaves share one."""
    step = choose_step(metric, matrix)
    assert step is not None
    with np.errstate(all="ignore"):
        clumping = clusters.centres.var(axis=0).sum() / np.median(clusters.spreads)
    centre_step = tiles.SHORT_DOT if clumping > _FINE_CENTRES_CLUMPING and step.norm == 2 else step
    every_centre = np.arange(len(clusters.centres), dtype=np.int32)
    centres, frame = coded_layout(metric, clusters.centres, every_centre, centre_step, 0, 1), None
    if clumping < _OWN_FRAMES_CLUMPING:
        frame = centres.leaves.frames[0].copy()
        frame[CENTRE : CENTRE + metric.width] = clusters.centres.mean(axis=0)
    homes = clusters.homes[picks]
    sizes = np.bincount(homes, minlength=len(every_centre))
    starts, order = sort_by_leaf(picks, homes, sizes, WORD_ROWS)
    no_tree = NO_TREE._replace(norm=float(step.norm))
    layout = code_leaves(metric, matrix, step, no_tree, (starts, sizes, order), threads, frame)
    if frame is not None:
        frame[:TERMS], frame[LEVELS] = layout.leaves.frames[:, :TERMS].max(axis=0), layout.coder.levels
    return layout, centres, frame


class ListReader:
    """`copies` is what `distinct_rows` found."""

    def __init__(
        self,
        metric: Metric,
        matrix: np.ndarray,
        clusters: Clusters,
        copies: tuple[np.ndarray, ...],
        threads: int,
    ) -> None:
        (picks, self.next_copy), count = copies, len(clusters.centres)
        self.layout, centres, frame = _coded(metric, matrix, clusters, picks, threads)
        self._visited, coder = self.layout, self.layout.coder
        if frame is not None:
            self._visited = self.layout._replace(
                coder=coder._replace(encode_query=kernels.coded_already.address)
            )
        bars, is_product = np.full(len(centres.leaves.codes), math.inf, np.float32), not self.layout.tree.norm
        # The largest product in a list exceeds its centre's by a share of the list's radius.
        allowances = np.zeros_like(bars)
        allowances[:count] = 0.35 * is_product * np.sqrt(np.minimum(clusters.spreads, 1e70))
        self._lists = Lists(
            centres.coder, centres.leaves, clusters.spreads, allowances, clusters.homes, bars, is_product,
            np.empty(0) if frame is None else frame, coder.encode_query,
        )  # fmt: skip
        # A workspace must hold a query's code for the centres too.
        self._widest = max(self.layout, centres, key=lambda layout: layout.leaves.codes.shape[1])
        self._shape = (metric.width, len(bars), self._widest.leaves.codes.shape[1], frame is None)
        # Only to bring similar queries into one batch.
        self._tree = grow_tree(metric.space, centres.rows, centres.leaves.rows, 2, 8, 1)[0]
        self._scale, self._values = metric.scale, matrix.size
        self._last_view: tuple[Members, Members, Lists] | None = None

    def _view(self, members: Members) -> tuple[Members, Members, Lists]:
        """The members; the same with row numbers for ids; and the lists, barred where no row is live."""
        view = self._last_view
        if view is None or view[0] is not members:
            by_row = members._replace(first_id=0, next_copy=self.next_copy)
            bars = self._lists.bars.copy()
            kernels.bar_empty_lists(self.layout.leaves, by_row, bars)
            view = self._last_view = members, by_row, self._lists._replace(bars=bars)
        return view

    def _workspace(self, kept: threading.local, slots: int, k: int) -> tuple[Answers, Pending, Batch, Routes]:
        if getattr(kept, "key", None) != (k, self._shape) or kept.slots < slots:
            kept.key = kept.workspace = None  # Freed first, or both would count towards the peak.
            pending, batch = workspace(threading.local(), self._widest, slots, k)
            if self._lists.frame.size:
                batch = batch._replace(points=np.zeros((slots, kernels.CODE + batch.codes.shape[1] // 8 + 1)))
            routes = kernels.allocate_routes(slots, len(self._lists.bars))
            kept.workspace = blank_answers(slots, k, NO_RADII, NO_IDS), pending, batch, routes
            kept.key, kept.slots = (k, self._shape), slots
        return kept.workspace

    def _slot_count(self, queries: int, threads: int, k: int) -> int:
        """Large batches, since queries share a list's codes only if they read it in the same round."""
        slot_bytes = 10 * self.layout.space.width + 12 * len(self._lists.bars) + 100 * k + 15_000
        budget = max(_LEAST_BATCH_BYTES, _BATCH_SHARE * 4 * self._values / threads)
        most = max(TILE_QUERIES, min(int(budget / slot_bytes), _MOST_SLOTS))
        return -(-queries // (-(-queries // (most * threads)) * threads))

    def search(
        self, request: Request, members: Members, effort: Effort, kept: threading.local | None = None
    ) -> int:
        """Merge what the queries find into the request's answers. Returns how many lists they read in all.

        A caller with many batches passes `kept`, where each thread then keeps its workspace.
        """
        answers, queries, (_, by_row, lists) = request.answers, as_rows(request.queries), self._view(members)
        count, k = len(answers.ids), max(answers.ids.shape[1], LEAST_EVIDENCE)
        own_rows = _own_rows(members, answers.own_ids) if answers.own_ids.size else NO_IDS

        def search_batch(order: np.ndarray, kept: threading.local, slots: int, stop: np.ndarray) -> int:
            found, pending, batch, routes = self._workspace(kept, slots, k)
            if own_rows.size:
                found = found._replace(own_ids=own_rows[order])
            job = Job(self._visited, by_row, self._scale, found, pending, batch, stop)
            return kernels.search(job, lists, routes, Outlet(answers, pending), queries, order, effort)

        if count <= len(_FEW) and k <= 1000 and not request.advance:
            return search_batch(_FEW[:count], _recent, count, NEVER_STOP)  # Threads would take longer.
        slots, lists_read, workspaces = (
            self._slot_count(count, request.threads, k),
            [],
            kept or threading.local(),
        )
        if count > slots:
            order = order_queries(self.layout.space, queries, self._tree, request.threads)[0]
        else:
            order = np.arange(count, dtype=np.int32)

        def work(first: int, last: int, stop: np.ndarray) -> None:
            lists_read.append(search_batch(order[first:last], workspaces, slots, stop))

        request.run(work, slots, len(members.ids), self._values)
        return sum(lists_read)
