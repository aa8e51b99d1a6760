"""Run the tile over one leaf, and offer its hits to the collector."""

import math

from numba import float32, int64

from nearkin.kernels.filters import codes, tiles
from nearkin.kernels.filters.subsets import call_select
from nearkin.kernels.filters.tiles import TILE_QUERIES, WORD_ROWS, WORDS
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Pointer
from nearkin.kernels.runtime.pointers import at, is_set, pointing_to
from nearkin.kernels.traversal.collector import (
    depth,
    free_places,
    limit_from,
    lower_limit,
    offer,
    wants_upper_bounds,
)
from nearkin.kernels.traversal.job import Job
from nearkin.kernels.traversal.ordering import quick_kth_bound


@inline
def _set_threshold(gauge: Pointer, limit: float) -> float:
    threshold = max(limit * gauge[codes.PER_UNIT] - gauge[codes.OFFSET], -codes.HUGE)
    # With a margin, so that float32 cannot round it down.
    single = pointing_to(gauge, float32)[codes.THRESHOLD] = float32(threshold + abs(threshold) * 2e-7 + 1e-30)
    return single


@inline
def _offer_hits(
    job: Job,
    slot: int,
    frame: Pointer,
    gauge: Pointer,
    scores: Pointer,
    strip: tuple[Pointer, ...],
    count: int,
) -> None:
    """Offer the rows of one strip whose scores are within the query's threshold."""
    state, k, words = job.pending.slots[slot], depth(job), tiles.hit_words(scores)
    _, firsts, seconds, places = strip
    has_upper_bounds = job.layout.is_monotone & job.batch.is_regular[slot] & (frame[codes.IS_IRREGULAR] == 0)
    offset, unit = gauge[codes.OFFSET], gauge[codes.UNIT]
    per_first, per_second = gauge[codes.PER_FIRST], gauge[codes.PER_SECOND]
    spread = gauge[codes.SPREAD] if has_upper_bounds else math.inf
    hits = vec.lane_sum(
        vec.where(vec.first_lanes(count >> 6, WORDS), vec.bit_counts(vec.load(words, 0, WORDS)), 0)
    )
    may_be_removed = (job.members.is_live.size > 0) & (job.members.select == 0)
    if hits > 2 * k + 8 and has_upper_bounds and wants_upper_bounds(job) and not may_be_removed:
        # So many hits set a better limit among themselves, which is cheaper than offering them all.
        score = quick_kth_bound(scores, count, k)
        if score < codes.HUGE:
            high = score + offset + per_first * frame[codes.FIRST] + per_second * frame[codes.SECOND]
            lower_limit(state, (high + spread) * unit)
        threshold, hits = _set_threshold(gauge, limit_from(job, slot, places[0])), 0
        for word in range(count >> 6):
            words[word] = vec.mask_bits(vec.load(scores, word * WORD_ROWS, WORD_ROWS) <= threshold)
            hits += vec.count_bits(words[word])
    lows, highs, rows = free_places(job, slot)
    remaining = tiles.words_with_hits(scores, count)
    for hit in range(hits):  # One flat loop, so that only its end is mispredicted.
        word = vec.lowest_bit(remaining)
        i, rest = word * WORD_ROWS + vec.lowest_bit(words[word]), words[word] & (words[word] - 1)
        words[word], remaining = rest, remaining & (remaining - (rest == 0))
        low = scores[i] + offset
        high = low + per_first * firsts[i] + per_second * seconds[i] + spread
        lows[hit], rows[hit] = low * unit, places[i]
        highs[hit] = high * unit if abs(scores[i]) < codes.HUGE else math.inf
    for hit in range(hits if may_be_removed else 0):
        highs[hit] = highs[hit] if job.members.is_live[rows[hit]] else math.inf
    offer(job, slot, hits, has_upper_bounds)
    _set_threshold(gauge, limit_from(job, slot, places[0]))


@inline
def _encode_visitors(job: Job, frame: Pointer, visitor_count: int, first_row: int) -> None:
    batch, encode, width = job.batch, job.layout.coder.encode_query, job.layout.space.point_width
    for i in range(visitor_count):
        slot, gauge = int64(batch.visitors[i]), at(batch.gauges, i)
        codes.call_encode(encode, at(batch.points, slot), width, frame, at(batch.codes, i), gauge)
        _set_threshold(gauge, limit_from(job, slot, first_row))


@inline
def _strip(job: Job, start: int, last: int, visitor_count: int) -> tuple[tuple[Pointer, ...], int, int]:
    """The codes, two terms and rows from `start` on; their padded number; and where the next strip starts."""
    leaves, members, out = job.layout.leaves, job.members, job.batch.selected
    row_codes, firsts = at(leaves.codes, start), at(leaves.terms, 0, start)
    seconds, rows = at(leaves.terms, 1, start), at(leaves.rows, start)
    count = min(out.rows.size, (last - start + WORD_ROWS - 1) & -WORD_ROWS)
    following = start + count
    if members.select:
        lane_bytes, firsts = job.layout.coder.lane_bytes, at(out.terms, 0)
        following, count, is_packed = call_select(
            members.select, leaves, members, out, start, last, lane_bytes, visitor_count
        )
        if is_packed:
            row_codes, seconds, rows = at(out.codes), at(out.terms, 1), at(out.rows)
    return (row_codes, firsts, seconds, rows), count, following


@lean
def visit(job: Job, leaf: int, visitor_count: int) -> None:
    """Filter one leaf's live rows for the first slots in `batch.visitors`."""
    leaves, coder, batch = job.layout.leaves, job.layout.coder, job.batch
    visitors, frame, start = at(batch.visitors), at(leaves.frames, leaf), leaves.starts[leaf]
    last, lanes, is_encoded = start + leaves.counts[leaf], leaves.codes.shape[1] // coder.lane_bytes, False
    while start < last and not is_set(at(job.stop)):
        strip, count, start = _strip(job, start, last, visitor_count)
        row_codes, firsts, seconds, rows = strip
        if count and not is_encoded:
            _encode_visitors(job, frame, visitor_count, rows[0])
            is_encoded = True
        for group in range(0, visitor_count if count else 0, TILE_QUERIES):
            size = min(TILE_QUERIES, visitor_count - group)
            found = ((1 << size) - 1) & tiles.call_tile(
                coder.tile if size > 2 else coder.pair_tile, row_codes, lanes, count, firsts, seconds,
                at(batch.codes, group), batch.codes.shape[1], at(batch.gauges, group), at(batch.scores),
            )  # fmt: skip
            while found and not is_set(at(job.stop)):
                i = vec.lowest_bit(found)
                found &= found - 1
                gauge, scores = at(batch.gauges, group + i), at(batch.scores, i)
                # Each other type of integer would compile all the helpers below once more.
                _offer_hits(job, int64(visitors[group + i]), frame, gauge, scores, strip, count)
