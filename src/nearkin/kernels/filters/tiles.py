"""The tile, which scores a strip of rows against six queries, and the step that each filter puts in it.

Rows are stored in panels. A panel holds one lane (4 or 8 bytes of code) of each of its rows, then
their next lane, and so on. One vector load so serves many rows, against a query's lane broadcast.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from numba import float32, int16, int32, int64, uint8

from nearkin.kernels.filters import codes
from nearkin.kernels.filters.codes import EXTRA, GAIN, GAP_CODE, GAUGE_SIZE, START, THRESHOLD
from nearkin.kernels.filters.instructions import (
    add_byte_products,
    byte_gap_sums,
    byte_pair_products,
    short_pair_products,
)
from nearkin.kernels.runtime import cpu
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import Plugin
from nearkin.kernels.runtime.pointers import Bytes, Floats, Singles, at, caller, pointing_to
from nearkin.kernels.traversal.collector import MOST_OFFERS
from nearkin.kernels.traversal.ordering import SPARE

TILE_QUERIES = 6
type Sums = tuple[Lanes, ...]  # one vector for each of them
# Up to here no accumulator overflows, and float32 counts exactly.
MOST_COLUMNS = 1_000_000
STRIP_ROWS = MOST_OFFERS
# Leaves are padded to this many rows, which is a whole number of panels and one word of hits.
WORD_ROWS = 64
_BLOCK_LANES = codes.BLOCK_COLUMNS // 4
WORDS = STRIP_ROWS // WORD_ROWS
# A query's scores are followed by a bit for each that is within its threshold.
SCORE_STRIDE = STRIP_ROWS + SPARE + 2 * WORDS

# row codes, lanes a row, rows, first terms, second terms, query codes, bytes a query, gauges, scores
TILE = int64(Bytes, int64, int64, Singles, Singles, Bytes, int64, Floats, Singles)
call_tile = caller(TILE)


def query_bytes(code_bytes: int) -> int:
    """Room for a query's code, its blocks' starts, and the whole vectors that encoders write."""
    return code_bytes + 32 + cpu.SUMS_BYTE_PAIRS * 8 * (code_bytes // 128 + 2)


def strip_rows(code_bytes: int) -> int:
    """Few enough to stay in the cache while all queries of a batch pass over them."""
    return STRIP_ROWS if code_bytes <= 1024 else WORD_ROWS


@inline
def hit_words(scores: Pointer) -> Pointer:
    return pointing_to(at(scores, STRIP_ROWS + SPARE), int64)


@inline
def words_with_hits(scores: Pointer, count: int) -> int:
    return vec.mask_bits(vec.load(hit_words(scores), 0, WORDS) != 0) & ((1 << (count >> 6)) - 1)


def _add_products(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return add_byte_products(total, vec.reinterpret(rows, uint8), vec.reinterpret(query, uint8))


def _add_pair_products(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return total + byte_pair_products(vec.reinterpret(rows, uint8), vec.reinterpret(query, uint8))


@inline
def _widened(total: Lanes, sums: Lanes) -> Lanes:
    return total + short_pair_products(sums, vec.zeros_like(sums) + 1)


def _add_short_products(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return total + vec.pair_sums(
        vec.convert(vec.reinterpret(rows, int16), int32) * vec.convert(vec.reinterpret(query, int16), int32)
    )


def add_gaps(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return total + byte_gap_sums(vec.reinterpret(rows, uint8), vec.reinterpret(query, uint8))


def _keep_largest_gap(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    x, q = vec.reinterpret(rows, uint8), vec.reinterpret(query, uint8)
    return vec.reinterpret(
        vec.maximum(vec.reinterpret(total, uint8), vec.maximum(x, q) - vec.minimum(x, q)), int32
    )


def _add_shared_squares(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    x, q = vec.reinterpret(rows, int16), vec.reinterpret(query, int16)
    gap = vec.convert(vec.where((x != GAP_CODE) & (q != GAP_CODE), x - q, 0), int32)
    return total + vec.pair_sums(gap * gap)


def add_common_bits(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return total + vec.bit_counts(rows & query)


def _add_unequal_bytes(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    unequal = vec.minimum(vec.reinterpret(rows ^ query, uint8), 1)
    return total + byte_gap_sums(unequal, vec.zeros_like(unequal))


@inline
def single(total: Lanes) -> Lanes:
    return vec.convert(vec.convert(total, int32), float32)


def _dot_score(total: Lanes, square: Lanes, step: Lanes, gain: float, _: float) -> Lanes:
    return vec.multiply_add(single(total) * step, gain, square)


def _sum_score(total: Lanes, error: Lanes, cut_off: Lanes, query_cut_off: float, _: float) -> Lanes:
    return single(total) + vec.absolute(cut_off - query_cut_off) - error


def _max_score(total: Lanes, error: Lanes, cut_off: Lanes, query_cut_off: float, _: float) -> Lanes:
    halves = vec.maximum(vec.reinterpret(total, uint8), vec.reinterpret(total >> 16, uint8))
    shifted = vec.reinterpret(vec.reinterpret(halves, int32) >> 8, uint8)
    largest = vec.reinterpret(vec.maximum(halves, shifted), int32) & 255
    return vec.maximum(single(largest), vec.absolute(cut_off - query_cut_off)) - error


def _gaps_score(
    total: Lanes, error: Lanes, present: Lanes, query_error: float, query_present: float
) -> Lanes:
    length = vec.maximum(0.0, vec.square_root(single(total)) - error - query_error)
    return length * length / vec.minimum(present, query_present)


def _bits_score(total: Lanes, size: Lanes, _second: Lanes, _gain: float, _extra: float) -> Lanes:
    return vec.multiply_add(single(total), -2.0, size)


def _category_score(total: Lanes, zero: Lanes, _second: Lanes, _gain: float, _extra: float) -> Lanes:
    return single(total) + zero


def _tile(
    name: str, lane_bytes: int, accumulate: Callable[..., Lanes], score: Callable[..., Lanes], queries: int
) -> Plugin:
    """Make the tile for the first 2 or all 6 queries. It writes every score, and returns a bit for each
    query that has one within its threshold. Padding rows score NaN, because their first term is NaN."""
    lane = int32 if lane_bytes == 4 else int64
    panel = cpu.TILE_BYTES // lane_bytes
    is_full, has_blocks = queries == TILE_QUERIES, accumulate is _add_pair_products
    accumulate, score = inline(accumulate), inline(score)

    @inline
    def start(gauges: Pointer, query: int) -> Lanes:
        return vec.splat(lane(pointing_to(at(gauges, query * GAUGE_SIZE), int32)[START]), panel)

    @inline
    def finish(
        total: Lanes,
        firsts: Pointer,
        seconds: Pointer,
        row: int,
        gauges: Pointer,
        query: int,
        scores: Pointer,
    ) -> None:
        gauge, scores = pointing_to(at(gauges, query * GAUGE_SIZE), float32), at(scores, query * SCORE_STRIDE)
        value = score(
            total, vec.load(firsts, row, panel), vec.load(seconds, row, panel), gauge[GAIN], gauge[EXTRA]
        )
        vec.store(scores, row, value)
        vec.store_bits(pointing_to(hit_words(scores), uint8), row, value <= gauge[THRESHOLD])

    @inline
    def add_lanes(sums: Sums, rows: Pointer, q: Pointer, stride: int, first: int, last: int) -> Sums:
        a, b, c, d, e, f = sums  # Separate variables, so that all of them stay in registers.
        for j in range(first, last):
            x = vec.load(rows, j * panel, panel)
            a = accumulate(a, x, vec.splat(q[j], panel))
            b = accumulate(b, x, vec.splat(q[j + stride], panel))
            if is_full:
                c = accumulate(c, x, vec.splat(q[j + 2 * stride], panel))
                d = accumulate(d, x, vec.splat(q[j + 3 * stride], panel))
                e = accumulate(e, x, vec.splat(q[j + 4 * stride], panel))
                f = accumulate(f, x, vec.splat(q[j + 5 * stride], panel))
        return a, b, c, d, e, f

    @inline
    def block_start(starts: Pointer, offset: int) -> Lanes:
        return vec.reinterpret(vec.splat(starts[offset], panel), int16)

    @inline
    def add_block(sums: Sums, rows: Pointer, q: Pointer, stride: int, first: int, lanes: int) -> Sums:
        """Sum a block of columns in 16 bits, and only then widen."""
        first_sums = at(q, ((lanes + 1) & -2) + first // _BLOCK_LANES)
        a, b, c = (
            block_start(first_sums, 0),
            block_start(first_sums, stride),
            block_start(first_sums, 2 * stride),
        )
        d, e = block_start(first_sums, 3 * stride), block_start(first_sums, 4 * stride)
        block = a, b, c, d, e, block_start(first_sums, 5 * stride)
        a, b, c, d, e, f = add_lanes(block, rows, q, stride, first, min(first + _BLOCK_LANES, lanes))
        u, v, w, x, y, z = sums
        return _widened(u, a), _widened(v, b), _widened(w, c), _widened(x, d), _widened(y, e), _widened(z, f)

    @inline
    def starts(gauges: Pointer) -> Sums:
        a, b, c = start(gauges, 0), start(gauges, 1), start(gauges, 2)
        return a, b, c, start(gauges, 3), start(gauges, 4), start(gauges, 5)

    def sum_lanes(gauges: Pointer, rows: Pointer, q: Pointer, stride: int, lanes: int) -> Sums:
        return add_lanes(starts(gauges), rows, q, stride, 0, lanes)

    def sum_blocks(gauges: Pointer, rows: Pointer, q: Pointer, stride: int, lanes: int) -> Sums:
        # From zeros, so that with one block no wide sum needs a register until the narrow ones are done.
        zeros = vec.zeros_like(start(gauges, 0))
        sums = add_block((zeros, zeros, zeros, zeros, zeros, zeros), rows, q, stride, 0, lanes)
        for first in range(_BLOCK_LANES, lanes, _BLOCK_LANES):
            sums = add_block(sums, rows, q, stride, first, lanes)
        a, b, c, d, e, f = starts(gauges)
        u, v, w, x, y, z = sums
        return a + u, b + v, c + w, d + x, e + y, f + z

    sum_panel = inline(sum_blocks if has_blocks else sum_lanes)

    def tile(
        row_codes: Pointer,
        lanes: int,
        count: int,
        firsts: Pointer,
        seconds: Pointer,
        query_codes: Pointer,
        query_size: int,
        gauges: Pointer,
        scores: Pointer,
    ) -> int:
        q, stride, found = pointing_to(query_codes, lane), query_size // lane_bytes, 0
        for row in range(0, count, panel):
            rows = at(pointing_to(row_codes, lane), row * lanes)
            a, b, c, d, e, f = sum_panel(gauges, rows, q, stride, lanes)
            finish(a, firsts, seconds, row, gauges, 0, scores)
            finish(b, firsts, seconds, row, gauges, 1, scores)
            if is_full:
                finish(c, firsts, seconds, row, gauges, 2, scores)
                finish(d, firsts, seconds, row, gauges, 3, scores)
                finish(e, firsts, seconds, row, gauges, 4, scores)
                finish(f, firsts, seconds, row, gauges, 5, scores)
        for query in range(queries):
            found |= int64(words_with_hits(at(scores, query * SCORE_STRIDE), count) != 0) << query
        return found

    return Plugin(TILE, tile, f"{name}_tile_{queries}")


class Step(NamedTuple):
    """One kind of filter: how points become codes, and how codes become scores."""

    name: str
    norm: float  # the norm of the points that it bounds (squared if 2), or 0 if it is no norm
    value_bits: int
    lane_bytes: int
    levels: Callable[[int], int]  # the highest code that cannot overflow an accumulator at a width
    encode_row: Plugin
    encode_query: Plugin
    tile: Plugin
    pair_tile: Plugin


def make_step(
    name: str,
    norm: float,
    value_bits: int,
    lane_bytes: int,
    encoders: tuple[Plugin, Plugin],
    accumulate: Callable[..., Lanes],
    score: Callable[..., Lanes],
    levels: Callable[[int], int] = lambda width: 127,
) -> Step:
    tile, pair_tile = (_tile(name, lane_bytes, accumulate, score, queries) for queries in (TILE_QUERIES, 2))
    return Step(name, norm, value_bits, lane_bytes, levels, *encoders, tile, pair_tile)


SHORT_DOT = make_step(
    "short_dot", 2, 16, 4, codes.SHORT_DOT, _add_short_products, _dot_score,
    lambda width: min(32767, math.isqrt(2**30 // width)),
)  # fmt: skip
BYTE_DOT = make_step(
    "byte_dot", 2, 8, 4, codes.BYTE_DOT, _add_pair_products if cpu.SUMS_BYTE_PAIRS else _add_products,
    _dot_score, lambda width: min(codes.BYTE_LEVELS, math.isqrt(2**30 // width)),
)  # fmt: skip
DOT = BYTE_DOT if cpu.HAS_BYTE_DOT or cpu.SUMS_BYTE_PAIRS else SHORT_DOT
_row, _query = codes.BYTE_PRODUCT if DOT is BYTE_DOT else codes.SHORT_PRODUCT
PRODUCT = DOT._replace(name="product", norm=0, encode_row=_row, encode_query=_query)
SUM = make_step("sum", 1, 8, 8, codes.SUM, add_gaps, _sum_score)
MAX = make_step("max", math.inf, 8, 4, codes.MAX, _keep_largest_gap, _max_score)
GAPS = make_step(
    "gaps", 0, 16, 4, (codes.gaps_row, codes.gaps_query), _add_shared_squares, _gaps_score,
    lambda width: min(16383, math.isqrt(2**28 // width)),
)  # fmt: skip
BITS = make_step("bits", 0, 1, 4, (codes.bits_row, codes.bits_query), add_common_bits, _bits_score)
CATEGORIES = make_step(
    "categories", 0, 8, 8, (codes.category_row, codes.category_query), _add_unequal_bytes, _category_score
)
