"""The sparse search: an inverted index bounds every distance, and the dense formulas verify."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64

from nearkin.kernels.collector import (
    Answers,
    Members,
    Pending,
    Scale,
    begin,
    depth,
    free_places,
    offer,
    prepare_to_settle,
    settle,
    wants_upper_bounds,
)
from nearkin.kernels.compiler import lean
from nearkin.kernels.distances import LANES, call_distance
from nearkin.kernels.jit import lean_kernel
from nearkin.kernels.pointers import at, by_reference, is_set, prefetch
from nearkin.kernels.points import Space, call_prepare
from nearkin.kernels.vectors import (
    count_bits,
    load,
    lowest_bit,
    mask_bits,
    maximum,
    reinterpret,
    splat,
    store,
)

# How a distance follows from two rows' sizes and a sum over the columns that they share.
UNFILTERED, COSINE, SQUARES, ABSOLUTES, UNEQUAL, JACCARD, DICE = range(7)
BLOCK = 32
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
    space: Space
    rule: int
    rows: Side
    queries: Side
    members: Members
    scale: Scale
    answers: Answers
    pending: Pending
    sums: np.ndarray  # -0.0 marks a row that shares no column with the query
    vectors: np.ndarray  # two rows of zeros, and one for bounds
    filled: np.ndarray  # one count for each lane
    stop: np.ndarray

    def fetch(self: Any, row: int) -> None:
        rows = self.rows.exact
        prefetch(at(at(rows.positions), rows.starts[row]))
        prefetch(at(at(rows.values), rows.starts[row]))

    def exact_distance(self: Any, slot: int, row: int) -> float:
        """Squeeze out the columns that are zero in both. The others keep their lane and their order, so the
        dense formula gives the same bits as on the dense rows."""
        rows, queries, space, filled = self.rows.exact, self.queries.exact, self.space, self.filled
        query = self.pending.slots[slot].query
        i, j, row_end, query_end = (
            rows.starts[row],
            queries.starts[query],
            rows.starts[row + 1],
            queries.starts[query + 1],
        )
        x, q, width = at(self.vectors, 0), at(self.vectors, 1), LANES
        store(at(filled), 0, splat(0, LANES))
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


@lean
def _add_shared_columns(job: Any, query: int) -> None:
    terms, postings, sums = job.queries.terms, job.rows.terms, at(job.sums)
    for entry in range(terms.starts[query], terms.starts[query + 1]):
        column, q = terms.positions[entry], terms.values[entry]
        start, count = postings.starts[column], postings.starts[column + 1] - postings.starts[column]
        rows, values = at(at(postings.positions), start), at(at(postings.values), start)
        if job.rule == ABSOLUTES:
            for i in range(count):
                sums[uint32(rows[i])] += (abs(values[i]) + abs(q) - abs(values[i] - q)) * 0.5
        elif job.rule == UNEQUAL:
            for i in range(count):
                sums[uint32(rows[i])] += 1.0 if values[i] == q else 0.5
        else:
            for i in range(count):
                sums[uint32(rows[i])] += values[i] * q


@lean
def _offer_rows(job: Any, slot: int, query: int) -> None:
    rule, state, total = job.rule, job.pending.slots[slot], job.members.ids.size
    sums, sizes, bounds = at(job.sums), at(job.rows.sizes), at(job.vectors, 2)
    # Under these metrics all rows that share nothing tie at 1, and only the first few can be wanted.
    is_capped = (rule in (COSINE, JACCARD, DICE)) and wants_upper_bounds(job)
    strangers_wanted = depth(job) if is_capped and (rule == COSINE or job.queries.sizes[query] > 0) else total
    for start in range(0, total, BLOCK):
        shared, size = load(sums, start, BLOCK), load(sizes, start, BLOCK) + job.queries.sizes[query]
        store(sums, start, splat(-0.0, BLOCK))
        distance, doubt = size - shared * 2.0, size * 1e-9
        if rule in (JACCARD, DICE):
            distance, doubt = (
                distance / maximum(size - shared if rule == JACCARD else size, 1.0),
                splat(0.0, BLOCK),
            )
        # Overflow gives NaN, which must pass.
        hits = ~mask_bits(distance - doubt > state.limit) & ((1 << min(BLOCK, total - start)) - 1)
        strangers = mask_bits(reinterpret(shared, uint64) == uint64(_NEGATIVE_ZERO))
        hits &= ~strangers if strangers_wanted <= 0 else -1
        if hits:
            store(bounds, 0, maximum(distance - doubt, 0.0))
            store(bounds, BLOCK, distance + doubt)
            (lows, highs, rows), added = free_places(job, slot), count_bits(hits)
            for hit in range(added):
                i, hits = lowest_bit(hits), hits & (hits - 1)
                lows[hit], highs[hit], rows[hit] = bounds[i], bounds[BLOCK + i], start + i
                is_live = job.members.is_live.size == 0 or job.members.is_live[start + i]
                strangers_wanted -= (strangers >> i) & is_live
            offer(job, slot, added, rule != UNFILTERED)
            if is_set(at(job.stop)):
                return


@lean_kernel
def search_sparse(job: Any, slot: int, first: int, last: int) -> None:
    job = by_reference(job)
    for query in range(first, last):
        if is_set(at(job.stop)):
            return
        begin(job, slot, query, 0.0)
        if job.rule != UNFILTERED:
            _add_shared_columns(job, query)
        _offer_rows(job, slot, query)
        prepare_to_settle(job, slot)
        settle(job, slot)
