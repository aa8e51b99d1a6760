"""The sparse search: an inverted index bounds every distance, and the dense formulas verify."""

import math
from typing import NamedTuple

import numpy as np
from numba import uint8, uint64

from nearkin.kernels.metrics.distances import LANES, call_distance
from nearkin.kernels.metrics.points import MetricSpace, call_prepare
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Lanes
from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import at, by_reference, is_set, pointing_to, prefetch
from nearkin.kernels.traversal import collector
from nearkin.kernels.traversal.collector import Answers, Members, Pending, Scale

# How a distance follows from two rows' sizes and a sum over the columns that they share.
UNFILTERED, COSINE, PRODUCT, SQUARES, ABSOLUTES, UNEQUAL, JACCARD, DICE = range(8)
BLOCK = 32
STRIP = 2048
_NEGATIVE_ZERO = 1 << 63


class Compressed(NamedTuple):
    """A sparse matrix by rows, or by columns, with sorted positions."""

    starts: np.ndarray
    positions: np.ndarray
    values: np.ndarray


class Side(NamedTuple):
    """Stored rows or queries."""

    exact: Compressed
    terms: Compressed  # what the sums are made of: by column for stored rows, by row for queries
    sizes: np.ndarray  # padded to a whole BLOCK


class SparseJob(NamedTuple):
    space: MetricSpace
    rule: int
    rows: Side
    queries: Side
    # Columns that many rows use, written out in full, because vectors then beat a list.
    common_places: np.ndarray  # for each column, its place among them, or -1
    common_columns: np.ndarray  # block x place x row
    cursors: np.ndarray  # for each entry of the queries
    members: Members
    scale: Scale
    answers: Answers
    pending: Pending
    sums: np.ndarray  # -0.0 marks a row that shares no column with the query
    vectors: np.ndarray  # two rows of zeros, and one for bounds
    strangers_seen: np.ndarray  # for each slot
    filled: np.ndarray  # one count for each lane
    asked_places: np.ndarray  # the common columns that one query uses...
    asked_values: np.ndarray  # ...and its terms in them
    stop: np.ndarray

    def fetch(self, row: int) -> None:
        rows = self.rows.exact
        prefetch(at(at(rows.positions), rows.starts[row]))
        prefetch(at(at(rows.values), rows.starts[row]))

    def exact_distance(self, slot: int, row: int) -> float:
        """Squeeze out the columns that are zero in both. The others keep their lane and their order, so the
        dense formula gives the same bits as on the dense rows."""
        rows, queries, space, filled = self.rows.exact, self.queries.exact, self.space, self.filled
        query = self.pending.slots[slot].query
        i, row_end = rows.starts[row], rows.starts[row + 1]
        j, query_end = queries.starts[query], queries.starts[query + 1]
        x, q, width = at(self.vectors, 0), at(self.vectors, 1), LANES
        vec.store(at(filled), 0, vec.splat(0, LANES))
        while i < row_end or j < query_end:
            ours = rows.positions[i] if i < row_end else space.width
            theirs = queries.positions[j] if j < query_end else space.width
            lane = min(ours, theirs) & (LANES - 1)
            place = filled[lane] + lane
            x[place] = rows.values[i] if ours <= theirs else 0.0
            q[place] = queries.values[j] if theirs <= ours else 0.0
            filled[lane] += LANES
            i, j, width = i + (ours <= theirs), j + (theirs <= ours), max(width, filled[lane])
        if space.prepare:
            call_prepare(space.prepare, x, width)
            call_prepare(space.prepare, q, width)
        distance = call_distance(space.distance, x, q, width, at(space.settings))
        for place in range(width):
            x[place] = q[place] = 0.0
        return distance


@inline
def _term(rule: int, x: Lanes, q: float) -> Lanes:
    if rule == ABSOLUTES:
        return (vec.absolute(x) + abs(q) - vec.absolute(x - q)) * 0.5
    return vec.where(x == q, vec.zeros_like(x) + 1.0, 0.5) if rule == UNEQUAL else x * q


@inline
def _add_shared_columns(job: SparseJob, rule: int, query: int, start: int) -> None:
    """Sum over the strip of rows from `start` on. Each cursor stays where the next strip begins."""
    terms, postings, sums, common = job.queries.terms, job.rows.terms, at(job.sums), 0
    rows, values, stop = at(postings.positions), at(postings.values), start + STRIP
    places, factors = at(job.asked_places), at(job.asked_values)
    for entry in range(terms.starts[query], terms.starts[query + 1]):
        column, q = terms.positions[entry], terms.values[entry]
        upcoming = job.cursors[min(entry + 3, job.cursors.size - 1)]
        prefetch(at(rows, upcoming))
        prefetch(at(values, upcoming))
        if job.common_places[column] >= 0:
            places[common], factors[common], common = job.common_places[column], q, common + 1
        else:
            i, end = job.cursors[entry], postings.starts[column + 1]
            while i < end and rows[i] < stop:
                sums[rows[i] - start] += vec.lane_sum(_term(rule, vec.load(values, i, 1), q))
                i += 1
            job.cursors[entry] = i
    for row in range(0, min(STRIP, job.members.ids.size - start) if common else 0, BLOCK):
        total = vec.load(sums, row, BLOCK)
        for i in range(common):
            x = vec.load(at(job.common_columns, (start + row) // BLOCK, places[i]), 0, BLOCK)
            total = vec.where(x != 0.0, total + _term(rule, x, factors[i]), total)
        vec.store(sums, row, total)


@lean
def _offer_rows(job: SparseJob, slot: int, query: int, start: int) -> None:
    rule, state, members = job.rule, job.pending.slots[slot], job.members
    sums, sizes, bounds = at(job.sums), at(job.rows.sizes, start), at(job.vectors, 2)
    count, query_size = min(STRIP, members.ids.size - start), job.queries.sizes[query]
    # Under these metrics all rows that share nothing tie, and only the first few can be wanted.
    is_capped = collector.wants_upper_bounds(job) and (
        COSINE <= rule <= PRODUCT or (rule >= JACCARD and query_size > 0)
    )
    for row in range(0, count, BLOCK):
        shared, size = vec.load(sums, row, BLOCK), vec.load(sizes, row, BLOCK) + query_size
        vec.store(sums, row, vec.splat(-0.0, BLOCK))
        distance, doubt = size - shared * 2.0, size * 1e-9
        if rule == UNFILTERED:
            doubt = doubt + math.inf
        elif rule == PRODUCT:
            distance, doubt = shared * -1.0, (vec.load(sizes, row, BLOCK) * query_size) * 1e-9
        elif rule >= JACCARD:
            distance = distance / vec.maximum(size - shared if rule == JACCARD else size, 1.0)
            doubt = vec.zeros_like(size)
        # Overflow gives NaN, which must pass.
        hits = ~vec.mask_bits(distance - doubt > state.limit) & ((1 << min(BLOCK, count - row)) - 1)
        strangers = vec.mask_bits(vec.reinterpret(shared, uint64) == uint64(_NEGATIVE_ZERO))
        hits &= ~strangers if is_capped and job.strangers_seen[slot] >= collector.depth(job) else -1
        if hits and members.is_live.size:
            is_live = pointing_to(at(members.is_live), uint8)
            hits &= vec.mask_bits(
                vec.load_where(is_live, start + row, vec.first_lanes(count - row, BLOCK)) != 0
            )
        if hits:
            vec.store(bounds, 0, vec.maximum(distance - doubt, -math.inf))
            vec.store(bounds, BLOCK, distance + doubt)
            (lows, highs, rows), added = collector.free_places(job, slot), vec.count_bits(hits)
            for hit in range(added):
                i, hits = vec.lowest_bit(hits), hits & (hits - 1)
                lows[hit], highs[hit], rows[hit] = bounds[i], bounds[BLOCK + i], start + row + i
                job.strangers_seen[slot] += (strangers >> i) & 1
            collector.offer(job, slot, added, rule != UNFILTERED)


@lean_kernel
def search_sparse(job: SparseJob, first: int, last: int) -> None:
    """All queries take each strip of rows in turn, so that its columns and sums stay in the cache."""
    job = by_reference(job)
    for slot in range(last - first):
        collector.begin(job, slot, first + slot, 0.0)
        job.strangers_seen[slot] = 0
    for start in range(0, job.members.ids.size, STRIP):
        for slot in range(last - first):
            if is_set(at(job.stop)):
                return
            if (job.rule == ABSOLUTES) | (job.rule == UNEQUAL):
                _add_shared_columns(job, job.rule, first + slot, start)
            elif job.rule != UNFILTERED:  # With a constant rule, the loops over products have no branch.
                _add_shared_columns(job, SQUARES, first + slot, start)
            _offer_rows(job, slot, first + slot, start)
    for slot in range(last - first):
        collector.prepare_to_settle(job, slot)
        collector.settle(job, slot)
