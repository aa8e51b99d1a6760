"""The tile, which scores a strip of rows against six queries, and the step that each filter puts in it.

Rows are stored in panels. A panel holds one lane (4 or 8 bytes of code) of each of its rows, then
their next lane, and so on. One vector load so serves many rows, against a query's lane broadcast.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir
from numba import float32, int16, int32, int64, types, uint8, uint16

from nearkin.kernels.filters import codes
from nearkin.kernels.filters.codes import EXTRA, GAIN, GAP_CODE, GAUGE_SIZE, START, THRESHOLD
from nearkin.kernels.runtime import cpu
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import Description, inline, instruction
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import Plugin
from nearkin.kernels.runtime.pointers import Bytes, Floats, Singles, at, caller, pointing_to
from nearkin.kernels.runtime.vectors import Vector
from nearkin.kernels.traversal.collector import MOST_OFFERS
from nearkin.kernels.traversal.ordering import SPARE

TILE_QUERIES = 6
# Up to here no accumulator overflows, and float32 counts exactly.
MOST_COLUMNS = 1_000_000
STRIP_ROWS = MOST_OFFERS
# Leaves are padded to this many rows, which is a whole number of panels and one word of hits.
WORD_ROWS = 64
WORDS = STRIP_ROWS // WORD_ROWS
# A query's scores are followed by a bit for each that is within its threshold.
SCORE_STRIDE = STRIP_ROWS + SPARE + 2 * WORDS

# row codes, lanes a row, rows, first terms, second terms, query codes, bytes a query, gauges, scores
TILE = int64(Bytes, int64, int64, Singles, Singles, Bytes, int64, Floats, Singles)
call_tile = caller(TILE)


def strip_rows(code_bytes: int) -> int:
    """Few enough to stay in the cache while all queries of a batch pass over them."""
    return STRIP_ROWS if code_bytes <= 1024 else WORD_ROWS


@inline
def hit_words(scores: Pointer) -> Pointer:
    return pointing_to(at(scores, STRIP_ROWS + SPARE), int64)


@inline
def words_with_hits(scores: Pointer, count: int) -> int:
    return vec.mask_bits(vec.load(hit_words(scores), 0, WORDS) != 0) & ((1 << (count >> 6)) - 1)


def _cut(builder: ir.IRBuilder, value: ir.Value, count: int) -> list[ir.Value]:
    size = value.type.count // count
    return [vec.shuffle(builder, value, value, range(i * size, (i + 1) * size)) for i in range(count)]


def _by_register(name: str, result: Vector) -> Description:
    """Apply a CPU's own instruction to each register's worth of wider vectors."""

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        count = cpu.TILE_BYTES // cpu.REGISTER_BYTES
        part_type = ir.VectorType(ir.IntType(result.dtype.bitwidth), result.lanes // count)
        pieces = zip(*(_cut(builder, value, count) for value in values), strict=True)
        parts = [vec.call_llvm(builder, name, part_type, *operands) for operands in pieces]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [vec.shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return result, emit


@instruction
def _add_byte_products(total: Vector, _rows: Vector, _query: Vector) -> Description:
    x86 = f"llvm.x86.avx512.vpdpbusd.{8 * cpu.REGISTER_BYTES}"
    return _by_register("llvm.aarch64.neon.sdot.v4i32.v16i8" if cpu.HAS_ARM_DOT else x86, total)


@instruction
def _x86_byte_gap_sums(left: types.Type, right: types.Type) -> Description:
    name = "llvm.x86.avx512.psad.bw.512" if cpu.REGISTER_BYTES == 64 else "llvm.x86.avx2.psad.bw"
    return _by_register(name, Vector(int64, left.lanes // 8))


@inline
def _portable_byte_gap_sums(left: Lanes, right: Lanes) -> Lanes:
    pairs = vec.pair_sums(vec.convert(vec.maximum(left, right) - vec.minimum(left, right), uint16))
    return vec.pair_sums(vec.convert(vec.pair_sums(vec.convert(pairs, int32)), int64))


_byte_gap_sums = _x86_byte_gap_sums if cpu.has("avx2") else _portable_byte_gap_sums


def _add_products(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return _add_byte_products(total, vec.reinterpret(rows, uint8), vec.reinterpret(query, uint8))


def _add_short_products(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return total + vec.pair_sums(
        vec.convert(vec.reinterpret(rows, int16), int32) * vec.convert(vec.reinterpret(query, int16), int32)
    )


def add_gaps(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    return total + _byte_gap_sums(vec.reinterpret(rows, uint8), vec.reinterpret(query, uint8))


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
    return total + _byte_gap_sums(unequal, vec.zeros_like(unequal))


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
    is_full = queries == TILE_QUERIES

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

    def tile(
        row_codes: Pointer,
        lanes: int,
        count: int,
        firsts: Pointer,
        seconds: Pointer,
        query_codes: Pointer,
        query_bytes: int,
        gauges: Pointer,
        scores: Pointer,
    ) -> int:
        q, stride, found = pointing_to(query_codes, lane), query_bytes // lane_bytes, 0
        for row in range(0, count, panel):
            rows = at(pointing_to(row_codes, lane), row * lanes)
            # Separate variables, so that all of them stay in registers.
            a, b, c = start(gauges, 0), start(gauges, 1), start(gauges, 2)
            d, e, f = start(gauges, 3), start(gauges, 4), start(gauges, 5)
            for j in range(lanes):
                x = vec.load(rows, j * panel, panel)
                a = accumulate(a, x, vec.splat(q[j], panel))
                b = accumulate(b, x, vec.splat(q[j + stride], panel))
                if is_full:
                    c = accumulate(c, x, vec.splat(q[j + 2 * stride], panel))
                    d = accumulate(d, x, vec.splat(q[j + 3 * stride], panel))
                    e = accumulate(e, x, vec.splat(q[j + 4 * stride], panel))
                    f = accumulate(f, x, vec.splat(q[j + 5 * stride], panel))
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
    accumulate, score = inline(accumulate), inline(score)
    tile, pair_tile = (_tile(name, lane_bytes, accumulate, score, queries) for queries in (TILE_QUERIES, 2))
    return Step(name, norm, value_bits, lane_bytes, levels, *encoders, tile, pair_tile)


SHORT_DOT = make_step(
    "short_dot", 2, 16, 4, codes.SHORT_DOT, _add_short_products, _dot_score,
    lambda width: min(32767, math.isqrt(2**30 // width)),
)  # fmt: skip
BYTE_DOT = make_step(
    "byte_dot", 2, 8, 4, codes.BYTE_DOT, _add_products, _dot_score,
    lambda width: min(127, math.isqrt(2**30 // width)),
)  # fmt: skip
DOT = BYTE_DOT if cpu.HAS_BYTE_DOT else SHORT_DOT
_row, _query = codes.BYTE_PRODUCT if cpu.HAS_BYTE_DOT else codes.SHORT_PRODUCT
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
