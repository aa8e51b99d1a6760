"""Code the rows cluster by cluster, and run the kernel that reads those lists."""

import math
import threading

import numpy as np

from nearkin.kernels.filters import tiles
from nearkin.kernels.filters.tiles import TILE_QUERIES, WORD_ROWS
from nearkin.kernels.traversal import lists as kernels
from nearkin.kernels.traversal.collector import Answers, Members, Pending
from nearkin.kernels.traversal.job import Batch, Job
from nearkin.kernels.traversal.lists import LEAST_EVIDENCE, Lists, Outlet, Routes
from nearkin.search.dense.layout import as_rows, code_leaves, coded_layout
from nearkin.search.dense.searcher import workspace
from nearkin.search.dense.tree import NO_TREE, sort_by_leaf
from nearkin.search.lists.clusters import Clusters
from nearkin.search.metrics.fitted import Metric
from nearkin.search.request import NO_IDS, NO_RADII, Request, blank_answers
from nearkin.search.threads import NEVER_STOP

_FEW_QUERIES = 8
_BATCH_BYTES = 12 << 20
_recent = threading.local()


def _centre_step(step: tiles.Step, clusters: Clusters) -> tiles.Step:
    """All centres share one frame, in which 8 bits cannot tell apart those of a tight, remote clump."""
    with np.errstate(all="ignore"):
        is_clumped = clusters.centres.var(axis=0).sum() > 30 * np.median(clusters.spreads)
    return tiles.SHORT_DOT if is_clumped and step.norm == 2 else step


def _own_rows(members: Members, own_ids: np.ndarray) -> np.ndarray:
    rows = np.minimum(np.searchsorted(members.ids, own_ids), len(members.ids) - 1)
    return np.where(members.ids[rows] == own_ids, rows, -1)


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
        assert metric.formula is not None
        assert metric.formula.step is not None
        step, count, (picks, self.next_copy) = metric.formula.step, len(clusters.centres), copies
        homes = clusters.homes[picks]
        sizes = np.bincount(homes, minlength=count)
        starts, order = sort_by_leaf(picks, homes, sizes, WORD_ROWS)
        no_tree = NO_TREE._replace(norm=float(step.norm))
        self.layout = code_leaves(metric, matrix, step, no_tree, (starts, sizes, order), threads)
        every_centre = np.arange(count, dtype=np.int32)
        centres = coded_layout(metric, clusters.centres, every_centre, _centre_step(step, clusters), 0, 1)
        bars = np.full(len(centres.leaves.codes), math.inf, np.float32)
        is_product = step is tiles.PRODUCT
        # The largest product in a list exceeds its centre's by a share of the list's radius.
        allowances = np.zeros_like(bars)
        allowances[:count] = 0.35 * is_product * np.sqrt(np.minimum(clusters.spreads, 1e70))
        self._lists = Lists(
            centres.coder, centres.leaves, clusters.spreads, allowances, clusters.homes, bars, is_product
        )
        # Workspaces take their sizes from this, so that they hold a query's code for the centres too.
        self._widest = max(self.layout, centres, key=lambda layout: layout.leaves.codes.shape[1])
        self._scale, self._values = metric.scale, matrix.size
        self._last_view: tuple[Members, Members, Lists] | None = None

    def _view(self, members: Members) -> tuple[Members, Members, Lists]:
        """The members with row numbers for ids, and the lists barred where none of them is live."""
        view = self._last_view
        if view is None or view[0] is not members:
            by_row = Members(
                members.ids, 0, members.is_live, self.next_copy, members.live_count, members.select
            )
            bars = self._lists.bars.copy()
            kernels.bar_empty_lists(self.layout.leaves, by_row, bars)
            view = self._last_view = members, by_row, self._lists._replace(bars=bars)
        return view

    def _workspace(self, kept: threading.local, slots: int, k: int) -> tuple[Answers, Pending, Batch, Routes]:
        pending, batch = workspace(kept, self._widest, slots, k)
        if getattr(kept, "routes_key", None) != (key := (slots, k, len(self._lists.bars))):
            kept.answers, kept.routes = (
                blank_answers(slots, k, NO_RADII, NO_IDS),
                kernels.allocate_routes(slots, key[2]),
            )
            kept.routes_key = key
        return kept.answers, pending, batch, kept.routes

    def _slot_count(self, queries: int, threads: int, k: int) -> int:
        """Large batches, since queries share a list's codes only if they read it in the same round."""
        slot_bytes = 8 * self.layout.space.width + 5 * len(self._lists.bars) + 100 * k + 1000
        most = max(TILE_QUERIES, _BATCH_BYTES // slot_bytes)
        return -(-queries // (-(-queries // (most * threads)) * threads))

    def search(self, request: Request, members: Members, most_doubt: float) -> int:
        """Merge what the queries find into the request's answers. Returns how many lists they read in all."""
        answers, queries, (_, by_row, lists) = request.answers, as_rows(request.queries), self._view(members)
        count, k = len(answers.ids), max(answers.ids.shape[1], LEAST_EVIDENCE)
        own_rows = _own_rows(members, answers.own_ids) if answers.own_ids.size else NO_IDS
        is_small = count <= _FEW_QUERIES and k <= 1000 and not request.advance
        slots = count if is_small else self._slot_count(count, request.threads, k)
        kept, lists_read = _recent if is_small else threading.local(), []

        def work(first: int, last: int, stop: np.ndarray) -> None:
            found, pending, batch, routes = self._workspace(kept, slots, k)
            if own_rows.size:
                found = found._replace(own_ids=own_rows[first:last])
            job = Job(self.layout, by_row, self._scale, found, pending, batch, stop)
            outlet = Outlet(answers, pending)
            lists_read.append(kernels.search(job, lists, routes, outlet, queries, first, last, most_doubt))

        if is_small:  # Threads would take longer than the search.
            work(0, count, NEVER_STOP)
        else:
            request.run(work, slots, len(members.ids), self._values)
        return sum(lists_read)
