"""The tile, which scores a strip of rows against six queries, and the step that each filter puts in it.

Rows are stored in panels. A panel holds one lane (4 or 8 bytes of code) of each of its rows, then
their next lane, and so on. One vector load so serves many rows, against a query's lane broadcast.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import float32, int16, int32, int64, uint8, uint16

from nearkin.kernels.filters import codes
from nearkin.kernels.filters.codes import EXTRA, GAIN, GAP_CODE, GAUGE_SIZE, START, THRESHOLD
from nearkin.kernels.runtime import cpu
from nearkin.kernels.runtime.compiler import inline, instruction
from nearkin.kernels.runtime.jit import Plugin
from nearkin.kernels.runtime.pointers import Bytes, Floats, Singles, at, caller, pointing_to
from nearkin.kernels.runtime.vectors import (
    Vector,
    absolute,
    bit_counts,
    call_llvm,
    convert,
    load,
    mask_bits,
    maximum,
    minimum,
    multiply_add,
    pair_sums,
    reinterpret,
    shuffle,
    splat,
    square_root,
    store,
    store_bits,
    where,
    zeros_like,
)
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


@inline
def hit_words(scores: Any) -> Any:
    return pointing_to(at(scores, STRIP_ROWS + SPARE), int64)


@inline
def words_with_hits(scores: Any, count: int) -> int:
    return mask_bits(load(hit_words(scores), 0, WORDS) != 0) & ((1 << (count >> 6)) - 1)


def _by_register(name: str, result: Any, *operands: Any) -> Any:
    """Apply an x86 instruction to each register's worth of wider vectors."""

    def emit(builder: Any, *values: Any) -> Any:
        count = cpu.TILE_BYTES // cpu.REGISTER_BYTES
        part_type = ir.VectorType(ir.IntType(result.dtype.bitwidth), result.lanes // count)
        sizes = [operand.lanes // count for operand in operands]
        parts = [
            call_llvm(
                builder,
                name,
                part_type,
                *(
                    shuffle(builder, v, v, range(i * n, (i + 1) * n))
                    for v, n in zip(values, sizes, strict=True)
                ),
            )
            for i in range(count)
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return result, emit


@instruction
def _add_byte_products(total: Any, unsigned: Any, signed: Any) -> Any:
    return _by_register(f"llvm.x86.avx512.vpdpbusd.{8 * cpu.REGISTER_BYTES}", total, total, unsigned, signed)


@instruction
def _x86_byte_gap_sums(left: Any, right: Any) -> Any:
    name = "llvm.x86.avx512.psad.bw.512" if cpu.REGISTER_BYTES == 64 else "llvm.x86.avx2.psad.bw"
    return _by_register(name, Vector(int64, left.lanes // 8), left, right)


@inline
def _portable_byte_gap_sums(left: Any, right: Any) -> Any:
    pairs = pair_sums(convert(maximum(left, right) - minimum(left, right), uint16))
    return pair_sums(convert(pair_sums(convert(pairs, int32)), int64))


_byte_gap_sums = _x86_byte_gap_sums if cpu.has("avx2") else _portable_byte_gap_sums


def _add_products(total: Any, rows: Any, query: Any) -> Any:
    return _add_byte_products(total, rows, query)


def _add_short_products(total: Any, rows: Any, query: Any) -> Any:
    return total + pair_sums(
        convert(reinterpret(rows, int16), int32) * convert(reinterpret(query, int16), int32)
    )


def _add_gaps(total: Any, rows: Any, query: Any) -> Any:
    return total + _byte_gap_sums(reinterpret(rows, uint8), reinterpret(query, uint8))


def _keep_largest_gap(total: Any, rows: Any, query: Any) -> Any:
    x, q = reinterpret(rows, uint8), reinterpret(query, uint8)
    return reinterpret(maximum(reinterpret(total, uint8), maximum(x, q) - minimum(x, q)), int32)


def _add_shared_squares(total: Any, rows: Any, query: Any) -> Any:
    x, q = reinterpret(rows, int16), reinterpret(query, int16)
    gap = convert(where((x != GAP_CODE) & (q != GAP_CODE), x - q, 0), int32)
    return total + pair_sums(gap * gap)


def _add_common_bits(total: Any, rows: Any, query: Any) -> Any:
    return total + bit_counts(rows & query)


def _add_unequal_bytes(total: Any, rows: Any, query: Any) -> Any:
    unequal = minimum(reinterpret(rows ^ query, uint8), 1)
    return total + _byte_gap_sums(unequal, zeros_like(unequal))


@inline
def _single(total: Any) -> Any:
    return convert(convert(total, int32), float32)


def _dot_score(total: Any, square: Any, step: Any, gain: float, _: float) -> Any:
    return multiply_add(_single(total) * step, gain, square)


def _sum_score(total: Any, error: Any, cut_off: Any, query_cut_off: float, _: float) -> Any:
    return _single(total) + absolute(cut_off - query_cut_off) - error


def _max_score(total: Any, error: Any, cut_off: Any, query_cut_off: float, _: float) -> Any:
    halves = maximum(reinterpret(total, uint8), reinterpret(total >> 16, uint8))
    largest = reinterpret(maximum(halves, reinterpret(reinterpret(halves, int32) >> 8, uint8)), int32) & 255
    return maximum(_single(largest), absolute(cut_off - query_cut_off)) - error


def _gaps_score(total: Any, error: Any, present: Any, query_error: float, query_present: float) -> Any:
    length = maximum(0.0, square_root(_single(total)) - error - query_error)
    return length * length / minimum(present, query_present)


def _bits_score(total: Any, size: Any, _second: Any, _gain: float, _extra: float) -> Any:
    return multiply_add(_single(total), -2.0, size)


def _jaccard_score(total: Any, size: Any, _second: Any, query_size: float, _extra: float) -> Any:
    union = size + query_size - _single(total)
    return (union - _single(total)) / maximum(union, 1.0)


def _dice_score(total: Any, size: Any, _second: Any, query_size: float, _extra: float) -> Any:
    return multiply_add(_single(total), -2.0, size + query_size) / maximum(size + query_size, 1.0)


def _category_score(total: Any, zero: Any, _second: Any, _gain: float, _extra: float) -> Any:
    return _single(total) + zero


def _tile(name: str, lane_bytes: int, accumulate: Any, score: Any, queries: int) -> Plugin:
    """Make the tile for the first 2 or all 6 queries. It writes every score, and returns a bit for each
    query that has one within its threshold. Padding rows score NaN, because their first term is NaN."""
    lane = int32 if lane_bytes == 4 else int64
    panel = cpu.TILE_BYTES // lane_bytes
    is_full = queries == TILE_QUERIES

    @inline
    def start(gauges: Any, query: int) -> Any:
        return splat(lane(pointing_to(at(gauges, query * GAUGE_SIZE), int32)[START]), panel)

    @inline
    def finish(total: Any, firsts: Any, seconds: Any, row: int, gauges: Any, query: int, scores: Any) -> None:
        gauge, scores = pointing_to(at(gauges, query * GAUGE_SIZE), float32), at(scores, query * SCORE_STRIDE)
        value = score(total, load(firsts, row, panel), load(seconds, row, panel), gauge[GAIN], gauge[EXTRA])
        store(scores, row, value)
        store_bits(pointing_to(hit_words(scores), uint8), row, value <= gauge[THRESHOLD])

    def tile(
        row_codes: Any,
        lanes: int,
        count: int,
        firsts: Any,
        seconds: Any,
        query_codes: Any,
        query_bytes: int,
        gauges: Any,
        scores: Any,
    ) -> int:
        q, stride, found = pointing_to(query_codes, lane), query_bytes // lane_bytes, 0
        for row in range(0, count, panel):
            rows = at(pointing_to(row_codes, lane), row * lanes)
            # Separate variables, so that all of them stay in registers.
            a, b, c = start(gauges, 0), start(gauges, 1), start(gauges, 2)
            d, e, f = start(gauges, 3), start(gauges, 4), start(gauges, 5)
            for j in range(lanes):
                x = load(rows, j * panel, panel)
                a = accumulate(a, x, splat(q[j], panel))
                b = accumulate(b, x, splat(q[j + stride], panel))
                if is_full:
                    c = accumulate(c, x, splat(q[j + 2 * stride], panel))
                    d = accumulate(d, x, splat(q[j + 3 * stride], panel))
                    e = accumulate(e, x, splat(q[j + 4 * stride], panel))
                    f = accumulate(f, x, splat(q[j + 5 * stride], panel))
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


def _step(
    name: str,
    norm: float,
    value_bits: int,
    lane_bytes: int,
    encoders: tuple[Plugin, Plugin],
    accumulate: Any,
    score: Any,
    levels: Callable[[int], int] = lambda width: 127,
) -> Step:
    accumulate, score = inline(accumulate), inline(score)
    tile, pair_tile = (_tile(name, lane_bytes, accumulate, score, queries) for queries in (TILE_QUERIES, 2))
    return Step(name, norm, value_bits, lane_bytes, levels, *encoders, tile, pair_tile)


SHORT_DOT = _step(
    "short_dot", 2, 16, 4, codes.SHORT_DOT, _add_short_products, _dot_score,
    lambda width: min(32767, math.isqrt(2**30 // width)),
)  # fmt: skip
BYTE_DOT = _step(
    "byte_dot", 2, 8, 4, codes.BYTE_DOT, _add_products, _dot_score,
    lambda width: min(127, math.isqrt(2**30 // width)),
)  # fmt: skip
DOT = BYTE_DOT if cpu.HAS_BYTE_DOT else SHORT_DOT
SUM = _step("sum", 1, 8, 8, codes.SUM, _add_gaps, _sum_score)
MAX = _step("max", math.inf, 8, 4, codes.MAX, _keep_largest_gap, _max_score)
GAPS = _step(
    "gaps", 0, 16, 4, (codes.gaps_row, codes.gaps_query), _add_shared_squares, _gaps_score,
    lambda width: min(16383, math.isqrt(2**28 // width)),
)  # fmt: skip
BITS = _step("bits", 0, 1, 4, (codes.bits_row, codes.bits_query), _add_common_bits, _bits_score)
JACCARD = _step("jaccard", 0, 1, 4, (codes.bits_row, codes.set_query), _add_common_bits, _jaccard_score)
DICE = _step("dice", 0, 1, 4, (codes.bits_row, codes.set_query), _add_common_bits, _dice_score)
CATEGORIES = _step(
    "categories", 0, 8, 8, (codes.category_row, codes.category_query), _add_unequal_bytes, _category_score
)
