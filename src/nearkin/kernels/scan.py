"""The dense search: a batch of queries visits leaves, with or without a tree, and feeds the collector."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, uint32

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
from nearkin.kernels.distances import call_distance
from nearkin.kernels.jit import lean_kernel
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
from nearkin.kernels.tree import MOST_KEYS, Tree, box_gap, write_keys
from nearkin.kernels.vectors import (
    bit_counts,
    count_bits,
    first_lanes,
    lane_sum,
    load,
    lowest_bit,
    mask_bits,
    where,
)


class Batch(NamedTuple):
    """Working memory. Unless noted, the first axis is the slot."""

    vectors: np.ndarray  # one more than there are slots, for the row being verified
    points: np.ndarray  # the same memory as `vectors` if the metric has no embedding
    keys: np.ndarray
    key_errors: np.ndarray
    homes: np.ndarray
    is_regular: np.ndarray
    visitors: np.ndarray  # for each tree level, the slots that reach it
    stack: np.ndarray  # (node, level, visitor count) still to do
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
def _visit(job: Any, leaf: int, visitors: Any, visitor_count: int) -> None:
    """Filter one leaf's rows for the given slots."""
    leaves, coder, batch = job.layout.leaves, job.layout.coder, job.batch
    frame, first = at(leaves.frames, leaf), leaves.starts[leaf]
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
def _descend(job: Any, size: int) -> None:
    """Visit each query's home leaf, for a good limit, and then every other leaf within that limit."""
    tree, batch, slots = job.layout.tree, job.batch, job.pending.slots
    visitors, stack, homes, first = batch.visitors, batch.stack, batch.homes, 0
    for slot in range(1, size + 1):
        if slot == size or homes[slot] != homes[first]:
            _visit(job, homes[first], at(visitors, 0, first), slot - first)
            first = slot
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, size
    keys, key_errors = at(batch.keys), at(batch.key_errors)
    top, key_count, norm = 1, tree.boxes.shape[2], tree.norm
    while top:
        top -= 1
        node, level, count = stack[top, 0], stack[top, 1], 0
        arrivals, kept, box = at(visitors, level), at(visitors, level + 1), at(tree.boxes, node)
        for i in range(stack[top, 2]):
            slot = kept[count] = uint32(arrivals[i])
            gap = box_gap(box, key_count, norm, at(keys, slot * MOST_KEYS), key_errors[slot])
            count += (gap <= slots[slot].limit) & (homes[slot] != node)
        left = tree.nodes[node].left
        if count and left == node:
            _visit(job, node, kept, count)
        elif count:
            goes_right = batch.keys[kept[count // 2], tree.nodes[node].key] > tree.nodes[node].split
            stack[top, 0], stack[top, 1], stack[top, 2] = left + 1 - goes_right, level + 1, count
            stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = left + goes_right, level + 1, count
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
        batch.key_errors[slot] = write_keys(layout.tree, point, at(batch.keys, slot))
    # (a + e)² <= a² (1 + margin) + e² (1 + 1 / margin), and an upper bound carries the error twice.
    error = 2 * (error + layout.point_error) if error == error else math.inf
    begin(job, slot, query, 4 * error * error / RELATIVE_MARGIN if layout.tree.norm == 2 else error)
    batch.visitors[0, slot] = slot


@lean_kernel
def search(job: Any, queries: Any, order: Any, homes: Any) -> None:
    """Answer the queries listed in `order`. With a tree, they come sorted by their leaves, `homes`."""
    job, queries = by_reference(job), by_reference(queries)
    layout, batch = job.layout, job.batch
    for first in range(0, order.size, batch.homes.size):
        size = 0 if is_set(at(job.stop)) else min(batch.homes.size, order.size - first)
        for slot in range(size):
            upcoming = order[min(first + slot + 12, order.size - 1)]
            fetch(queries, upcoming)
            prefetch(at(job.answers.counts, upcoming))
            _load_query(job, queries, slot, order[first + slot])
            batch.homes[slot] = homes[first + slot] if homes.size else 0
        if layout.coder.tile == 0:
            _verify_every_row(job, size)
        elif layout.tree.nodes.size:
            _descend(job, size)
        else:
            for leaf in range(layout.leaves.starts.size):
                _visit(job, leaf, at(batch.visitors, 0), size)
        # A few slots ahead, so that rows arrive while earlier queries settle.
        for slot in range(size + 2):
            if slot < size:
                prepare_to_settle(job, slot)
            if slot >= 2:
                settle(job, slot - 2)
