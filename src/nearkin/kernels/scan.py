"""The dense search: a batch of queries visits leaves, with or without a tree, and feeds the collector."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64, uint8, uint32

from nearkin.kernels.codes import (
    FIRST,
    HUGE,
    IS_IRREGULAR,
    OFFSET,
    PER_FIRST,
    PER_SECOND,
    PER_UNIT,
    SECOND,
    SPREAD,
    THRESHOLD,
    UNIT,
    call_encode,
)
from nearkin.kernels.collector import (
    RELATIVE_MARGIN,
    Answers,
    Members,
    Pending,
    Scale,
    begin,
    depth,
    free_places,
    lower_limit,
    offer,
    prepare_to_settle,
    settle,
    wants_upper_bounds,
)
from nearkin.kernels.compiler import inline, lean
from nearkin.kernels.distances import LANES, call_distance
from nearkin.kernels.jit import lean_kernel, with_fixed_types
from nearkin.kernels.leaves import Coder, Leaves
from nearkin.kernels.ordering import quick_kth_bound
from nearkin.kernels.pointers import at, by_reference, is_set, pointing_to, prefetch
from nearkin.kernels.points import Rows, Space, embed_vector, fetch, read_vector
from nearkin.kernels.tiles import (
    STRIP_ROWS,
    TILE_QUERIES,
    WORD_ROWS,
    WORDS,
    call_tile,
    hit_words,
    words_with_hits,
)
from nearkin.kernels.tree import MOST_KEYS, Tree, box_gaps, home_leaf, write_keys
from nearkin.kernels.vectors import (
    bit_counts,
    count_bits,
    first_lanes,
    lane_sum,
    load,
    lowest_bit,
    mask_bits,
    splat,
    store,
    where,
)

MOST_SLOTS = 256
_GROUPS = MOST_SLOTS // LANES


class Batch(NamedTuple):
    """Working memory. Unless noted, the first axis is the slot."""

    vectors: np.ndarray  # one more than there are slots, for the row being verified
    points: np.ndarray  # the same memory as `vectors` if the metric has no embedding
    keys: np.ndarray  # key x slot, and a row to work in
    key_errors: np.ndarray
    limits: np.ndarray  # side by side, for the tree
    homes: np.ndarray
    is_regular: np.ndarray
    visitors: np.ndarray  # the slots that visit the current leaf
    reach: np.ndarray  # for each tree level, a bit for each slot that gets that far
    stack: np.ndarray  # (node, level) still to do
    codes: np.ndarray  # by position among a leaf's visitors, like `gauges`
    gauges: np.ndarray
    scores: np.ndarray  # TILE_QUERIES x SCORE_STRIDE


class Layout(NamedTuple):
    """A segment, ready to search."""

    space: Space
    rows: Rows
    coder: Coder
    leaves: Leaves
    tree: Tree
    point_error: float
    is_monotone: bool  # whether the filter's order is the metric's, so that upper bounds carry over


class Job(NamedTuple):
    layout: Layout
    members: Members
    scale: Scale
    answers: Answers
    pending: Pending
    batch: Batch
    stop: np.ndarray

    def fetch(self: Any, row: int) -> None:
        fetch(self.layout.rows, row)

    def exact_distance(self: Any, slot: int, row: int) -> float:
        space, vectors = self.layout.space, self.batch.vectors
        vector = at(vectors, vectors.shape[0] - 1)
        read_vector(space, self.layout.rows, row, vector)
        return call_distance(space.distance, vector, at(vectors, slot), space.width, at(space.settings))


@inline
def _set_threshold(gauge: Any, limit: float) -> float:
    threshold = limit * gauge[PER_UNIT] - gauge[OFFSET]
    # With a margin, so that float32 cannot round it down.
    single = pointing_to(gauge, float32)[THRESHOLD] = float32(threshold + abs(threshold) * 2e-7 + 1e-30)
    return single


@inline
def _offer_hits(job: Any, slot: int, frame: Any, gauge: Any, scores: Any, start: int, count: int) -> None:
    """Offer the rows of one strip whose scores are within the query's threshold."""
    leaves, state, k, words = job.layout.leaves, job.pending.slots[slot], depth(job), hit_words(scores)
    has_upper_bounds = job.layout.is_monotone & job.batch.is_regular[slot] & (frame[IS_IRREGULAR] == 0)
    offset, unit, per_first, per_second = gauge[OFFSET], gauge[UNIT], gauge[PER_FIRST], gauge[PER_SECOND]
    spread = gauge[SPREAD] if has_upper_bounds else math.inf
    hits = lane_sum(where(first_lanes(count >> 6, WORDS), bit_counts(load(words, 0, WORDS)), 0))
    if hits > 2 * k + 8 and has_upper_bounds and wants_upper_bounds(job) and job.members.is_live.size == 0:
        # So many hits set a better limit among themselves, which is cheaper than offering them all.
        score = quick_kth_bound(scores, count, k)
        if score < HUGE:
            lower_limit(
                state,
                (score + offset + per_first * frame[FIRST] + per_second * frame[SECOND] + spread) * unit,
            )
        threshold, hits = _set_threshold(gauge, state.limit), 0
        for word in range(count >> 6):
            words[word] = mask_bits(load(scores, word * WORD_ROWS, WORD_ROWS) <= threshold)
            hits += count_bits(words[word])
    firsts, seconds, places = at(leaves.terms, 0, start), at(leaves.terms, 1, start), at(leaves.rows, start)
    lows, highs, rows = free_places(job, slot)
    remaining = words_with_hits(scores, count)
    for hit in range(hits):  # One flat loop, so that only its end is mispredicted.
        word = lowest_bit(remaining)
        i, rest = word * WORD_ROWS + lowest_bit(words[word]), words[word] & (words[word] - 1)
        words[word], remaining = rest, remaining & (remaining - (rest == 0))
        low = scores[i] + offset
        high = low + per_first * firsts[i] + per_second * seconds[i] + spread
        lows[hit], highs[hit], rows[hit] = (
            low * unit,
            high * unit if scores[i] < HUGE else math.inf,
            places[i],
        )
    offer(job, slot, hits, has_upper_bounds)
    _set_threshold(gauge, state.limit)


@lean
def _visit(job: Any, leaf: int, visitor_count: int) -> None:
    """Filter one leaf's rows for the first slots in `batch.visitors`."""
    leaves, coder, batch = job.layout.leaves, job.layout.coder, job.batch
    visitors, frame, first = at(batch.visitors), at(leaves.frames, leaf), leaves.starts[leaf]
    last, lanes = first + leaves.counts[leaf], leaves.codes.shape[1] // coder.lane_bytes
    for i in range(visitor_count if last > first else 0):
        gauge, point = at(batch.gauges, i), at(batch.points, visitors[i])
        call_encode(coder.encode_query, point, job.layout.space.point_width, frame, at(batch.codes, i), gauge)
        _set_threshold(gauge, job.pending.slots[visitors[i]].limit)
    strip = STRIP_ROWS if leaves.codes.shape[1] <= 1024 else WORD_ROWS
    for start in range(first, last, strip):
        count = min(strip, (last - start + WORD_ROWS - 1) // WORD_ROWS * WORD_ROWS)
        for group in range(0, visitor_count, TILE_QUERIES):
            size = min(TILE_QUERIES, visitor_count - group)
            found = ((1 << size) - 1) & call_tile(
                coder.tile if size > 2 else coder.pair_tile, at(leaves.codes, start), lanes, count,
                at(leaves.terms, 0, start), at(leaves.terms, 1, start),
                at(batch.codes, group), batch.codes.shape[1], at(batch.gauges, group), at(batch.scores),
            )  # fmt: skip
            while found and not is_set(at(job.stop)):
                i = lowest_bit(found)
                found &= found - 1
                _offer_hits(
                    job,
                    visitors[group + i],
                    frame,
                    at(batch.gauges, group + i),
                    at(batch.scores, i),
                    start,
                    count,
                )
        if is_set(at(job.stop)):
            return


@inline
def _visit_and_note_limits(job: Any, leaf: int, visitor_count: int) -> None:
    visitors, limits = at(job.batch.visitors), at(job.batch.limits)
    _visit(job, leaf, visitor_count)
    for i in range(visitor_count):
        limits[visitors[i]] = job.pending.slots[uint32(visitors[i])].limit


@inline
def _narrow(job: Any, node: int, arriving: Any, reaching: Any) -> int:
    """Of the slots whose bits are set in `arriving`, set those that can reach the node in `reaching`.

    Returns a bit for each byte of `reaching` that is not zero.
    """
    batch, groups, result = job.batch, mask_bits(load(arriving, 0, _GROUPS) != 0), 0
    store(reaching, 0, splat(uint8(0), _GROUPS))
    while groups:
        group, groups = lowest_bit(groups), groups & (groups - 1)
        slot = group * LANES
        errors = load(at(batch.key_errors), slot, LANES)
        gaps = box_gaps(job.layout.tree, node, at(at(batch.keys), slot), batch.keys.shape[1], errors)
        is_reached = (gaps <= load(at(batch.limits), slot, LANES)) & (
            load(at(batch.homes), slot, LANES) != node
        )
        bits = reaching[group] = arriving[group] & mask_bits(is_reached)
        result |= int64(bits != 0) << group
    return result


@inline
def _descend(job: Any, size: int) -> None:
    """Visit each query's home leaf, for a good limit, and then every other leaf within that limit."""
    nodes, batch, count = job.layout.tree.nodes, job.batch, 0
    visitors, stack, homes, reach = at(batch.visitors), batch.stack, at(batch.homes), batch.reach
    for slot in range(size):
        visitors[count], count = slot, count + 1
        if slot + 1 == size or homes[slot + 1] != homes[slot]:
            _visit_and_note_limits(job, homes[slot], count)
            count = 0
    for group in range(_GROUPS):
        reach[0, group] = (1 << min(max(size - group * LANES, 0), LANES)) - 1
    stack[0, 0], stack[0, 1], top = 0, 0, 1
    while top:
        top -= 1
        node, level = stack[top, 0], stack[top, 1]
        reaching, left = at(reach, level + 1), nodes[node].left
        groups = _narrow(job, node, at(reach, level), reaching)
        if groups and left == node:
            count = 0
            for word in range(_GROUPS // 8):
                bits = pointing_to(reaching, int64)[word]
                while bits:
                    visitors[count], count, bits = 64 * word + lowest_bit(bits), count + 1, bits & (bits - 1)
            _visit_and_note_limits(job, node, count)
        elif groups:
            slot = lowest_bit(groups) * LANES + lowest_bit(int64(reaching[lowest_bit(groups)]))
            goes_right = batch.keys[nodes[node].key, slot] > nodes[node].split
            stack[top, 0], stack[top, 1] = left + 1 - goes_right, level + 1
            stack[top + 1, 0], stack[top + 1, 1] = left + goes_right, level + 1
            top += 2


@inline
def _verify_every_row(job: Any, size: int) -> None:
    total = job.members.ids.size
    for start in range(0, total, STRIP_ROWS):
        count = min(STRIP_ROWS, total - start)
        for slot in range(0 if is_set(at(job.stop)) else size):
            lows, highs, rows = free_places(job, slot)
            for i in range(count):
                lows[i], highs[i], rows[i] = 0.0, math.inf, start + i
            offer(job, slot, count, False)


@inline
def _load_query(job: Any, queries: Any, slot: int, query: int) -> None:
    layout, batch = job.layout, job.batch
    batch.is_regular[slot] = read_vector(layout.space, queries, query, at(batch.vectors, slot))
    point, error = embed_vector(layout.space, at(batch.vectors, slot), at(batch.points, slot))
    if layout.tree.nodes.size:
        keys = at(batch.keys, MOST_KEYS)
        batch.key_errors[slot] = write_keys(layout.tree, point, keys)
        for j in range(layout.tree.key_count):
            at(batch.keys, j)[slot] = keys[j]
    # (a + e)² <= a² (1 + margin) + e² (1 + 1 / margin), and an upper bound carries the error twice.
    error = 2 * (error + layout.point_error) if error == error else math.inf
    begin(job, slot, query, 4 * error * error / RELATIVE_MARGIN if layout.tree.norm == 2 else error)
    batch.visitors[slot] = slot


@with_fixed_types
@lean_kernel
def search(job: Any, queries: Any, order: Any, homes: Any) -> None:
    """Answer the queries listed in `order`. Many queries for a tree come sorted by their leaves, `homes`."""
    job, queries = by_reference(job), by_reference(queries)
    layout, batch = job.layout, job.batch
    for first in range(0, order.size, batch.visitors.size):
        size = 0 if is_set(at(job.stop)) else min(batch.visitors.size, order.size - first)
        for slot in range(size):
            upcoming = order[min(first + slot + 12, order.size - 1)]
            fetch(queries, upcoming)
            prefetch(at(job.answers.counts, upcoming))
            _load_query(job, queries, slot, order[first + slot])
            if layout.tree.nodes.size:
                keys = at(batch.keys, MOST_KEYS)
                batch.homes[slot] = homes[first + slot] if homes.size else home_leaf(layout.tree.nodes, keys)
        if layout.coder.tile == 0:
            _verify_every_row(job, size)
        elif layout.tree.nodes.size:
            _descend(job, size)
        else:
            for leaf in range(layout.leaves.starts.size):
                _visit(job, leaf, size)
        # A few slots ahead, so that rows arrive while earlier queries settle.
        for slot in range(size + 2):
            if slot < size:
                prepare_to_settle(job, slot)
            if slot >= 2:
                settle(job, slot - 2)
