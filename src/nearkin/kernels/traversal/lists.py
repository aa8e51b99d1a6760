"""The search at a stated recall: each query reads clusters of rows, nearest first, until its doubt is small.

A batch works in rounds. Each query names the lists that it reads next, each list is read once for all
that named it, and the answers are settled. A query decides from its own exact answers alone, so the
rest of the batch cannot change them.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64, uint8

from nearkin.kernels.filters import codes, tiles
from nearkin.kernels.filters.leaves import Coder, Leaves
from nearkin.kernels.filters.tiles import STRIP_ROWS, TILE_QUERIES, WORD_ROWS
from nearkin.kernels.metrics.distances import LANES, dot
from nearkin.kernels.metrics.points import MetricSpace, Rows, fetch, read_vector, rows_ahead
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Pointer
from nearkin.kernels.runtime.jit import lean_kernel, with_fixed_types
from nearkin.kernels.runtime.pointers import at, by_reference, is_set, pointing_to, prefetch
from nearkin.kernels.traversal import collector
from nearkin.kernels.traversal.collector import Answers, Members, Pending
from nearkin.kernels.traversal.job import Job
from nearkin.kernels.traversal.ordering import SPARE, kth_bound, quick_kth_bound, sort_spread_pairs
from nearkin.kernels.traversal.visit import visit

# Fewer neighbours say too little about where the others lie, so a smaller k is searched as this one.
LEAST_EVIDENCE = 10
_MOST_GROWTH, _OVERSHOOT, _WIDE = 4, 0.4, 16
# A query that is coded once has this in place of its point: its gauge, its code's size, and its code.
CODE_BYTES, CODE = codes.GAUGE_SIZE, codes.GAUGE_SIZE + 1


class Lists(NamedTuple):
    """A segment's clusters. Each is one leaf of its layout."""

    coder: Coder
    centres: Leaves  # one leaf, with a row for each list
    spreads: np.ndarray  # the mean squared distance from a list's rows to its centre
    allowances: np.ndarray  # how much nearer a wide list ranks, for a query of length 1; else 0
    homes: np.ndarray  # the list of each row
    bars: np.ndarray  # infinite for a list with no row to offer, and for the padding; else 0
    is_product: bool
    frame: np.ndarray  # if all lists share one, so that a query is coded only once; else empty
    encode_query: int  # for that frame


class Effort(NamedTuple):
    first_round: int  # lists
    most_doubt: float


class Routes(NamedTuple):
    """Working memory. Unless noted, the first axis is the slot."""

    keys: np.ndarray  # the filter's distance to each centre; infinite once that list is ranked
    ranked: np.ndarray  # lists, nearest first
    ranked_keys: np.ndarray
    progress: np.ndarray
    named: np.ndarray  # the lists of this round
    readers: np.ndarray  # the slots that read them, list after list
    ends: np.ndarray  # for each list, where its readers end; 0 between rounds
    active: np.ndarray  # the slots still searching
    spare_keys: np.ndarray  # to sort in
    spare_lists: np.ndarray


_PROGRESS = np.dtype(
    [
        ("ranked", "i8"),
        ("read", "i8"),
        ("wanted", "i8"),
        ("spread_sum", "f8"),
        ("unit", "f8"),
        ("length", "f8"),
    ]
)


class Outlet(NamedTuple):
    """Where a finished slot's rows go. The job's own answers hold row numbers, and are indexed by slot."""

    answers: Answers
    pending: Pending


def allocate_routes(slots: int, places: int) -> Routes:
    shape = (slots, places + SPARE + _WIDE)
    return Routes(
        np.empty(shape, np.float32),
        np.empty(shape, np.uint16),
        np.empty(shape, np.float32),
        np.empty(slots, _PROGRESS),
        np.empty(places + 1, np.int32),
        np.empty(slots * places, np.uint16),
        np.zeros(places, np.int32),
        np.empty(slots, np.int32),
        np.empty((2, shape[1])),
        np.empty((3, shape[1]), np.int64),
    )


@codes.encoder
def coded_already(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
    vec.store(gauge, 0, vec.load(point, 0, CODE_BYTES))
    for j in range(0, int(point[CODE_BYTES]), 32):
        vec.store(code, j, vec.load(pointing_to(at(point, CODE), uint8), j, 32))


@lean
def _measure_centres(job: Job, lists: Lists, routes: Routes, first: int, size: int) -> None:
    """Give one tile's worth of slots their keys: the middle of the filter's bounds."""
    batch, coder, centres, bars = job.batch, lists.coder, lists.centres, at(lists.bars)
    stride, width = batch.codes.shape[1], job.layout.space.point_width
    for i in range(size):
        point, code, gauge = at(batch.vectors, first + i), at(batch.codes, i), at(batch.gauges, i)
        codes.call_encode(coder.encode_query, point, width, at(centres.frames), code, gauge)
    for start in range(0, lists.bars.size, STRIP_ROWS):
        count = min(STRIP_ROWS, lists.bars.size - start)
        firsts, seconds = at(centres.terms, 0, start), at(centres.terms, 1, start)
        allowances = at(lists.allowances, start)
        tiles.call_tile(
            coder.tile if size > 2 else coder.pair_tile, at(centres.codes, start),
            centres.codes.shape[1] // coder.lane_bytes, count, firsts, seconds,
            at(batch.codes), stride, at(batch.gauges), at(batch.scores),
        )  # fmt: skip
        for i in range(size):
            gauge, keys = at(batch.gauges, i), at(routes.keys, first + i, start)
            offset = gauge[codes.OFFSET] + gauge[codes.SPREAD] / 2
            per_first, per_second = gauge[codes.PER_FIRST] / 2, gauge[codes.PER_SECOND] / 2
            # A query that the filter cannot place gets equal keys, and so reads every list.
            is_placed = batch.is_regular[first + i] and abs(offset) < codes.HUGE
            per_allowance = -routes.progress[first + i].length * gauge[codes.PER_UNIT]
            for j in range(0, count, _WIDE):
                key = vec.multiply_add(vec.load(firsts, j, _WIDE), per_first, offset)
                key += vec.multiply_add(
                    vec.load(seconds, j, _WIDE), per_second, vec.load(at(batch.scores, i), j, _WIDE)
                )
                key = vec.multiply_add(vec.load(allowances, j, _WIDE), per_allowance, key)
                key = vec.minimum(key, codes.HUGE) if is_placed else vec.splat(float32(codes.HUGE), _WIDE)
                vec.store(keys, j, key + vec.load(bars, start + j, _WIDE))
    for i in range(size):
        routes.progress[first + i].unit = batch.gauges[i, codes.UNIT]


@lean
def _rank_more(routes: Routes, slot: int, wanted: int) -> None:
    """Rank the nearest lists that are not ranked yet: at least `wanted`, or all that are left."""
    keys, places, progress = at(routes.keys, slot), routes.ends.size, routes.progress[slot]
    bound = (
        quick_kth_bound(keys, places, wanted) if wanted < _WIDE else kth_bound(keys, places, wanted, math.inf)
    )
    bound, found = min(bound, 2 * codes.HUGE), 0
    found_keys, found_lists = at(routes.spare_keys, 0), at(routes.spare_lists, 0)
    for start in range(0, places, WORD_ROWS):
        bits = vec.mask_bits(vec.load(keys, start, WORD_ROWS) <= bound)
        while bits:
            i, bits = start + vec.lowest_bit(bits), bits & (bits - 1)
            found_keys[found], found_lists[found], keys[i] = keys[i], i, math.inf
            found += 1
    found_keys, found_lists = sort_spread_pairs(
        found_keys, found_lists, found,
        at(routes.spare_keys, 1), at(routes.spare_lists, 1), at(routes.spare_lists, 2),
    )  # fmt: skip
    ranked, ranked_keys = (
        at(routes.ranked, slot, progress.ranked),
        at(routes.ranked_keys, slot, progress.ranked),
    )
    for i in range(found):
        ranked[i], ranked_keys[i] = found_lists[i], found_keys[i]
    progress.ranked += found


@inline
def _rank_up_to(routes: Routes, slot: int, count: int) -> int:
    """Returns `count`, or the number of lists if that is smaller."""
    progress = routes.progress[slot]
    if progress.ranked < count:
        _rank_more(routes, slot, max(count - progress.ranked, progress.ranked, 10))
    return min(count, progress.ranked)


@inline
def _mean_rank(job: Job, lists: Lists, routes: Routes, slot: int) -> float:
    """How late in the query's order of lists its neighbours were found."""
    rows, ranked, k = at(job.answers.ids, slot), at(routes.ranked, slot), job.answers.ids.shape[1]
    total = 0
    for i in range(k):
        home = lists.homes[rows[i]]
        for start in range(0, routes.progress[slot].read, _WIDE):
            bits = vec.mask_bits(vec.load(ranked, start, _WIDE) == home)
            if bits:
                total += start + vec.lowest_bit(bits)
                break
    return total / k + 0.5


@lean
def _lists_to_read(job: Job, lists: Lists, routes: Routes, slot: int, effort: Effort) -> int:
    """How many lists the slot should have read after the next round. It stops if it has read that many.

    Doubt stands for the logarithm of the share of neighbours still missing, but for a constant that
    calibration finds. The weights were fitted once, on images, embeddings and generated rows.
    """
    progress, keys, k = routes.progress[slot], at(routes.ranked_keys, slot), job.answers.ids.shape[1]
    read = progress.read
    if job.answers.counts[slot] < k:
        return _rank_up_to(routes, slot, 2 * read)
    if effort.most_doubt == -math.inf:
        return _rank_up_to(routes, slot, routes.ends.size)
    kth = job.answers.distances[slot, k - 1] * job.scale.factor
    kth, spread = kth * kth if job.scale.power == 2 else kth, progress.spread_sum / read
    # How far the query lies from the nearest centre, squared, where a typical row has 1.
    remoteness = 1.0 if lists.is_product else max(keys[0] * progress.unit / spread, 0.25)
    # The most by which a typical row's key can differ from its centre's.
    scale = progress.length * math.sqrt(spread) if lists.is_product else 2 * spread * math.sqrt(remoteness)
    known = math.log(_mean_rank(job, lists, routes, slot)) + 1.6 * math.log(max(remoteness, 1.0))
    count = read
    while count < _MOST_GROWTH * read and _rank_up_to(routes, slot, count + 1) > count:
        # How far the next centre lies beyond the nearest centre, and beyond the k-th neighbour.
        gap = min((float64(keys[count]) - keys[0]) * progress.unit / scale, 2.0)
        lead = min(max((keys[count] * progress.unit - kth) / scale, -1.0), 2.0)
        doubt = known - 1.45 * math.log(count) - 0.5 * math.log(gap + 1e-3) - 4.5 * lead
        # One that goes on aims lower, since a short further round would share its lists with few others.
        if doubt <= effort.most_doubt - _OVERSHOOT * (count > read) and gap > 0 and scale > 0:
            break
        count += 1 + count // 8
    return _rank_up_to(routes, slot, count)


@lean
def _read_lists(job: Job, lists: Lists, routes: Routes, size: int, most: int) -> None:
    """Let the active slots read the lists that they want, but for those ranked beyond `most`."""
    active, named, ends, readers = at(routes.active), at(routes.named), at(routes.ends), at(routes.readers)
    count = 0
    for i in range(size):
        progress, ranked = routes.progress[active[i]], at(routes.ranked, active[i])
        for rank in range(progress.read, min(progress.wanted, most)):
            which = named[count] = int64(ranked[rank])
            count, ends[which] = count + (ends[which] == 0), ends[which] + 1
    start = 0
    for i in range(count):
        start, ends[named[i]] = start + ends[named[i]], start
    for i in range(size):
        progress, ranked = routes.progress[active[i]], at(routes.ranked, active[i])
        for rank in range(progress.read, min(progress.wanted, most)):
            which = int64(ranked[rank])
            readers[ends[which]], ends[which] = active[i], ends[which] + 1
            progress.spread_sum += lists.spreads[which]
        progress.read = min(progress.wanted, most)
    start, visitors, points = 0, at(job.batch.visitors), job.batch.points
    for i in range(count):
        end, ends[named[i]] = ends[named[i]], 0
        for j in range(end - start):
            slot = visitors[j] = readers[start + j]
            for line in range(0, points.shape[1] if lists.frame.size and size > _WIDE else 0, 8):
                prefetch(at(points, slot, line))
        if not is_set(at(job.stop)):
            visit(job, named[i], end - start)
        start = end


@inline
def _deliver(job: Job, outlet: Outlet, slot: int, query: int) -> None:
    answers, pending = job.answers, job.pending
    found = min(answers.counts[slot], outlet.answers.ids.shape[1])
    for i in range(found):
        pending.found_distances[0, i] = answers.distances[slot, i]
        pending.found_ids[0, i] = job.members.ids[answers.ids[slot, i]]
    collector.merge_found(outlet, query, found)


@inline
def _start(job: Job, lists: Lists, routes: Routes, queries: Rows, order: np.ndarray) -> None:
    size, width = order.size, job.layout.space.width
    for group in range(0, size, TILE_QUERIES):
        for slot in range(group, min(group + TILE_QUERIES, size)):
            fetch(queries, order[min(slot + 2, size - 1)])
            job.answers.counts[slot], routes.active[slot] = 0, slot
            vector = at(job.batch.vectors, slot)
            job.batch.is_regular[slot] = read_vector(job.layout.space, queries, order[slot], vector)
            collector.begin(job, slot, slot, 0.0)
            if lists.frame.size:
                coded = at(job.batch.points, slot)
                code = pointing_to(at(coded, CODE), uint8)
                codes.call_encode(lists.encode_query, vector, width, at(lists.frame), code, coded)
                coded[CODE_BYTES] = job.batch.codes.shape[1] - 32
            progress = routes.progress[slot]
            progress.ranked, progress.read, progress.spread_sum = 0, 0, 0.0
            progress.length = math.sqrt(dot(vector, vector, width)) if lists.is_product else 0.0
        _measure_centres(job, lists, routes, group, min(TILE_QUERIES, size - group))


@with_fixed_types
@lean_kernel
def search(
    job: Job,
    lists: Lists,
    routes: Routes,
    outlet: Outlet,
    queries: Rows,
    order: np.ndarray,
    effort: Effort,
) -> int:
    """Answer the queries listed in `order`, as one batch. Returns the number of lists that they read."""
    job, lists, routes = by_reference(job), by_reference(lists), by_reference(routes)
    outlet, queries = by_reference(outlet), by_reference(queries)
    active, size, total = at(routes.active), order.size, 0
    _start(job, lists, routes, queries, order)
    for slot in range(size):
        routes.progress[slot].wanted = _rank_up_to(routes, slot, effort.first_round)
    _read_lists(job, lists, routes, size, 1)  # The nearest list sets a limit that spares most later offers.
    while size and not is_set(at(job.stop)):
        _read_lists(job, lists, routes, size, routes.ends.size)
        kept = 0
        # A slot ahead, so that its rows arrive while the last one settles.
        for i in range(size + 1):
            if i < size:
                collector.prepare_to_settle(job, active[i])
            if i >= 1:
                slot = int64(active[i - 1])
                collector.settle(job, slot)
                progress = routes.progress[slot]
                progress.wanted = _lists_to_read(job, lists, routes, slot, effort)
                if progress.wanted > progress.read:
                    active[kept], kept = slot, kept + 1
                else:
                    _deliver(job, outlet, slot, order[slot])
                    total += progress.read
        size = kept
    return total


@lean_kernel
def bar_empty_lists(leaves: Leaves, members: Members, bars: np.ndarray) -> None:
    """`bars` arrives infinite, and gets a 0 for each list with a live row."""
    for which in range(leaves.starts.size):
        place, end = leaves.starts[which], leaves.starts[which] + leaves.counts[which]
        while place < end and bars[which]:
            row, place = leaves.rows[place], place + 1
            while row >= 0 and members.is_live.size and not members.is_live[row]:
                row = members.next_copy[row] if members.next_copy.size else -1
            bars[which] = 0.0 if row >= 0 else math.inf


@lean_kernel
def add_to_homes(space: MetricSpace, rows: Rows, homes: np.ndarray, sums: np.ndarray) -> None:
    """Add each row, as the metric prepares it, to its home's sum. `sums` has one row more, to work in."""
    vector, ahead = at(sums, sums.shape[0] - 1), rows_ahead(rows)
    for row in range(homes.size):
        fetch(rows, min(row + ahead, homes.size - 1))
        read_vector(space, rows, row, vector)
        total = at(sums, homes[row])
        for j in range(0, space.width, LANES):
            vec.store(total, j, vec.load(total, j, LANES) + vec.load(vector, j, LANES))
