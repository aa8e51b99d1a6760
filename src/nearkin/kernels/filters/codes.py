"""Points as small integers, with what is needed to bound a true distance from them.

Each leaf has a frame: a centre and a reach. Rows and queries are coded relative to it. A tile turns
codes into a float32 score, and the query's gauge turns a score into bounds on the filter's distance:

    low = (score + OFFSET) * UNIT
    high = low + (PER_FIRST * first + PER_SECOND * second + SPREAD) * UNIT

where `first` and `second` are the row's two terms. Scores of HUGE and more give no upper bound.
"""

import math
from collections.abc import Callable
from typing import Any

from numba import float32, int8, int16, int32, int64, types, uint8, uint64, void

from nearkin.kernels.metrics.distances import LANES, dot, largest_magnitude, summed_products
from nearkin.kernels.runtime import cpu
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import Plugin, plugin
from nearkin.kernels.runtime.pointers import Bytes, Floats, at, caller, pointing_to

# A row's terms. A frame starts with the largest of each over its rows.
FIRST, SECOND, ERROR, LENGTH = range(4)
TERMS = 4
PER_REACH, REACH, LEVELS, IS_IRREGULAR, CENTRE = range(4, 9)
# A gauge starts with four 32-bit values for the tile, and goes on in float64.
START, GAIN, EXTRA, THRESHOLD = range(4)
OFFSET, UNIT, PER_FIRST, PER_SECOND, SPREAD, PER_UNIT = range(2, 8)
GAUGE_SIZE = 8
HUGE = 1e29
# Covers the few float32 roundings in a score, each of 6e-8 at most.
SINGLE_MARGIN = 1e-6

ENCODE = void(Floats, int64, Floats, Bytes, Floats)  # point, width, frame, code, terms or gauge
call_encode = caller(ENCODE)
encoder = plugin(ENCODE)

GAP_CODE = -32768

# x86 multiplies unsigned by signed bytes, so rows are stored shifted there. Where it sums pairs of products
# in 16 bits, 2 * 180 * 90 is as much as fits.
BYTE_LEVELS = 90 if cpu.SUMS_BYTE_PAIRS else 127
_BYTE_SHIFT = 0 if cpu.HAS_ARM_DOT else BYTE_LEVELS if cpu.SUMS_BYTE_PAIRS else 128
# Those 16-bit sums run over a block of columns: one over its even pairs, and one over its odd pairs. Codes
# of at most this length in each, plus 2.9 for rounding, keep every sum below 2 ** 15.
BLOCK_COLUMNS, _BLOCK_LENGTH = 64, 178


@inline
def set_gauge(gauge: Pointer, gain: float, offset: float, unit: float, spread: float) -> None:
    pointing_to(gauge, int32)[START], pointing_to(gauge, float32)[GAIN] = 0, gain
    gauge[OFFSET], gauge[UNIT], gauge[SPREAD] = offset, unit, spread
    gauge[PER_FIRST] = gauge[PER_SECOND] = 0.0
    gauge[PER_UNIT] = 1 / unit


@inline
def _residual(point: Pointer, frame: Pointer, j: int) -> Lanes:
    return vec.load(point, j, LANES) - vec.load(frame, CENTRE + j, LANES)


@inline
def _uncentred(point: Pointer, _frame: Pointer, j: int) -> Lanes:
    return vec.load(point, j, LANES)


@inline
def _sums_by_pair(values: Lanes) -> tuple[float, float]:
    is_even = (vec.lane_numbers(LANES) & 2) == 0
    return vec.lane_sum(vec.where(is_even, values, 0)), vec.lane_sum(vec.where(is_even, 0, values))


def _write_block_starts(code: Pointer, width: int, _total: float) -> float:
    """After a query's code come the values that its blocks' sums start from, to undo the rows' shift."""
    starts = pointing_to(at(code, (width + LANES - 1) & -LANES), int16)
    for block in range(0, width, BLOCK_COLUMNS):
        sums = vec.splat(int32(0), LANES)
        for j in range(block, min(block + BLOCK_COLUMNS, width), LANES):
            sums += vec.convert(vec.load(pointing_to(code, int8), j, LANES), int32)
        even, odd = _sums_by_pair(sums)
        place = 2 * (block // BLOCK_COLUMNS)
        starts[place], starts[place + 1] = -_BYTE_SHIFT * even, -_BYTE_SHIFT * odd  # may wrap
    return 0.0


def _has_blocks(code_type: types.Type) -> bool:
    return cpu.SUMS_BYTE_PAIRS and code_type == uint8


def _unshifter(code_type: types.Type, row_shift: int) -> Callable[..., float]:
    """Make the function that says, from a query's code and its sum, what the rows' shift adds to a total."""
    return inline(
        _write_block_starts if _has_blocks(code_type) else lambda code, width, total: row_shift * total
    )


def _own_scale_rounder(code_type: types.Type, offsets: Callable[..., Lanes]) -> Callable[..., Any]:
    def peak_for_blocks(point: Pointer, width: int, frame: Pointer, per_unit: float) -> float:
        """The peak at whose scale no block's code is too long."""
        longest = 0.0
        for block in range(0, width, BLOCK_COLUMNS):
            squares = vec.splat(0.0, LANES)
            for j in range(block, min(block + BLOCK_COLUMNS, width), LANES):
                value = offsets(point, frame, j) * per_unit
                squares = vec.multiply_add(value, value, squares)
            even, odd = _sums_by_pair(squares)
            longest = max(longest, even, odd)
        return math.sqrt(longest) * frame[LEVELS] / _BLOCK_LENGTH

    least_peak = inline(
        peak_for_blocks if _has_blocks(code_type) else lambda point, width, frame, per_unit: 0.0
    )

    @inline
    def round_at_own_scale(
        point: Pointer, width: int, frame: Pointer, per_unit: float, code: Pointer, shift: int
    ) -> tuple[float, ...]:
        """Give the largest value the highest level. Returns the squared length and the step, in units,
        then the rounding error's length and the sum of the levels, in steps."""
        peaks = squares = errors = sums = vec.splat(0.0, LANES)
        for j in range(0, width, LANES):
            value = offsets(point, frame, j) * per_unit
            peaks = vec.maximum(vec.absolute(value), peaks)
            squares = vec.multiply_add(value, value, squares)
        square, peak = vec.lane_sum(squares), max(vec.lane_max(peaks), 1e-30)
        if not square < 10 * HUGE:
            return math.inf, 0.0, 0.0, 0.0
        peak = max(peak, least_peak(point, width, frame, per_unit))
        per_step = frame[LEVELS] / peak * per_unit
        for j in range(0, width, LANES):
            value = offsets(point, frame, j) * per_step
            level = vec.nearest_whole(value)
            errors = vec.multiply_add(value - level, value - level, errors)
            sums += level
            levels = vec.convert(vec.convert(level, int32) + shift, code_type)
            vec.store(pointing_to(code, code_type), j, levels)
        return square, peak / frame[LEVELS], math.sqrt(vec.lane_sum(errors)), vec.lane_sum(sums)

    return round_at_own_scale


@inline
def _doubt(frame: Pointer, length: float, error: float) -> float:
    """The codes give x·q to within e_x |q| + |x̂| e_q, here in steps."""
    doubt = (frame[ERROR] + SINGLE_MARGIN * frame[LENGTH]) * length + frame[LENGTH] * error * 1.001
    return float(int(doubt) + 2)


def _dot_encoders(name: str, code_type: types.Type, row_shift: int) -> tuple[Plugin, Plugin]:
    """For |x - q|² = |x|² + |q|² - 2 x·q."""
    round_at_own_scale, unshift = _own_scale_rounder(code_type, _residual), _unshifter(code_type, row_shift)

    def row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
        square, step, error, _ = round_at_own_scale(point, width, frame, frame[PER_REACH], code, row_shift)
        # A row too long for float32 is still at least this far from any query that the filter takes.
        terms[FIRST] = square * (1 - SINGLE_MARGIN) if step > 0 else 5 * HUGE
        terms[SECOND], terms[ERROR] = step, error
        terms[LENGTH] = math.sqrt(square) / step + error if step > 0 else 0.0

    def query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
        square, step, error, total = round_at_own_scale(point, width, frame, frame[PER_REACH], code, 0)
        if not square < HUGE / 10:
            set_gauge(gauge, 0.0, -math.inf, 1.0, math.inf)
            return
        doubt, margin = _doubt(frame, math.sqrt(square) / step, error), 1e-10 * square + 1e-20
        set_gauge(gauge, -2 * step, square - margin, frame[REACH] * frame[REACH], 2 * margin)
        pointing_to(gauge, int32)[START] = int(doubt - unshift(code, width, total))  # may wrap, and wrap back
        gauge[PER_FIRST], gauge[PER_SECOND] = 3 * SINGLE_MARGIN, 4.001 * step * doubt

    return Plugin(ENCODE, row, f"{name}_row"), Plugin(ENCODE, query, f"{name}_query")


def _product_encoders(name: str, code_type: types.Type, row_shift: int) -> tuple[Plugin, Plugin]:
    """For -x·q = -c·q - (x - c)·q, with the centre c. A query is not centred, so its length is no matter."""
    round_row, round_query = (_own_scale_rounder(code_type, offsets) for offsets in (_residual, _uncentred))
    unshift = _unshifter(code_type, row_shift)

    def row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
        square, step, error, _ = round_row(point, width, frame, frame[PER_REACH], code, row_shift)
        terms[FIRST], terms[SECOND], terms[ERROR] = 0.0, step, error
        terms[LENGTH] = math.sqrt(square) / step + error if step > 0 else 0.0
        if step == 0:  # Too long for float32, so nothing is known of it.
            terms[FIRST], frame[IS_IRREGULAR] = -math.inf, 1.0

    def query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
        peak, centre = largest_magnitude(point, point, width), at(frame, CENTRE)
        size, unit = summed_products(centre, point, width), frame[REACH] * peak
        if not (1e-140 < peak < 1e100 and size < 1e290 and size / unit < 1e200):
            set_gauge(gauge, 0.0, -math.inf, 1.0, math.inf)
            return
        square, step, error, total = round_query(point, width, frame, 1 / peak, code, 0)
        doubt, margin = _doubt(frame, math.sqrt(square) / step, error), 1e-10 * size / unit + 1e-20
        set_gauge(gauge, -step, -dot(centre, point, width) / unit - margin, unit, 2 * margin)
        pointing_to(gauge, int32)[START] = int(doubt - unshift(code, width, total))
        gauge[PER_SECOND] = 2.001 * step * doubt

    return Plugin(ENCODE, row, f"{name}_row"), Plugin(ENCODE, query, f"{name}_query")


BYTE_DOT = _dot_encoders("byte_dot", uint8, _BYTE_SHIFT)
SHORT_DOT = _dot_encoders("short_dot", int16, 0)
BYTE_PRODUCT = _product_encoders("byte_product", uint8, _BYTE_SHIFT)
SHORT_PRODUCT = _product_encoders("short_product", int16, 0)


@inline
def clip_and_round(point: Pointer, frame: Pointer, j: int) -> tuple[Lanes, Lanes, Lanes]:
    value = _residual(point, frame, j) * (frame[LEVELS] * frame[PER_REACH])
    clipped = vec.minimum(vec.maximum(value, -frame[LEVELS]), frame[LEVELS])
    return value, clipped, vec.nearest_whole(clipped)


def _byte_encoders(name: str, *, largest: bool) -> tuple[Plugin, Plugin]:
    """For sums or maxima of absolute differences, which need one scale for rows and queries.

    Values past the reach are clipped. In each column, |x - q| is the gap between the clipped values
    plus the gap between what was cut off, so the lengths of the cut-off parts bound the rest.
    """

    @inline
    def encode(point: Pointer, width: int, frame: Pointer, code: Pointer) -> tuple[float, float]:
        errors = excesses = vec.splat(0.0, LANES)
        for j in range(0, width, LANES):
            value, clipped, level = clip_and_round(point, frame, j)
            error, excess = (
                vec.absolute(clipped - level),
                vec.minimum(vec.absolute(value - clipped), 10 * HUGE),
            )
            errors = vec.maximum(errors, error) if largest else errors + error
            excesses = vec.maximum(excesses, excess) if largest else excesses + excess
            vec.store(code, j, vec.convert(vec.convert(level, int32) + 128, uint8))
        cut_off = min(vec.lane_max(excesses) if largest else vec.lane_sum(excesses), 10 * HUGE)
        margin = SINGLE_MARGIN * (cut_off + 128 * (1 if largest else width))
        return (vec.lane_max(errors) if largest else vec.lane_sum(errors)) + margin, cut_off

    def row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
        terms[FIRST], terms[SECOND] = encode(point, width, frame, code)

    def query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
        error, cut_off = encode(point, width, frame, code)
        if cut_off > HUGE / 10:
            set_gauge(gauge, 0.0, -math.inf, 1.0, math.inf)
            return
        set_gauge(
            gauge, cut_off, -error, frame[REACH] / frame[LEVELS], 2 * error + (cut_off if largest else 0)
        )
        gauge[PER_FIRST] = 2.0
        gauge[PER_SECOND] = 1.0 if largest else 2.0 if cut_off > 0 else 0.0

    return Plugin(ENCODE, row, f"{name}_row"), Plugin(ENCODE, query, f"{name}_query")


SUM = _byte_encoders("sum", largest=False)
MAX = _byte_encoders("max", largest=True)


@inline
def _round_with_gaps(point: Pointer, width: int, frame: Pointer, code: Pointer) -> tuple[float, float]:
    errors, present = vec.splat(0.0, LANES), width
    for j in range(0, width, LANES):
        value, clipped, level = clip_and_round(point, frame, j)
        errors = vec.multiply_add(clipped - level, clipped - level, errors)
        present -= vec.count_bits(vec.mask_bits(value != value))
        level = vec.where(value == value, level, GAP_CODE)
        vec.store(pointing_to(code, int16), j, vec.convert(vec.convert(level, int32), int16))
    return math.sqrt(vec.lane_sum(errors)) + 0.05, float(max(present, 1))


@encoder
def gaps_row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
    terms[FIRST], terms[SECOND] = _round_with_gaps(point, width, frame, code)


@encoder
def gaps_query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
    error, present = _round_with_gaps(point, width, frame, code)
    step = frame[REACH] / frame[LEVELS]
    set_gauge(gauge, error, 0.0, step * step * width * (1 - SINGLE_MARGIN), math.inf)
    pointing_to(gauge, float32)[EXTRA] = present


@inline
def _pack_bits(point: Pointer, width: int, code: Pointer) -> tuple[float, float]:
    """Returns the number of values other than 0, and of those other than 0 and 1."""
    present = others = 0
    for j in range(0, width, LANES):
        value = vec.load(point, j, LANES)
        bits = vec.mask_bits(value != 0.0)
        code[j >> 3] = bits
        present += vec.count_bits(bits)
        others += vec.count_bits(bits & vec.mask_bits(value != 1.0))
    return float(present), float(others)


@encoder
def bits_row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
    terms[FIRST], terms[SECOND] = _pack_bits(point, width, code)


@encoder
def bits_query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
    present, others = _pack_bits(point, width, code)
    set_gauge(gauge, 0.0, present, 1.0, others)
    gauge[PER_SECOND] = 1.0


@encoder
def set_query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
    set_gauge(gauge, _pack_bits(point, width, code)[0], -SINGLE_MARGIN, 1.0, 2 * SINGLE_MARGIN)
    pointing_to(gauge, float32)[EXTRA] = width


@inline
def _hash_to_bytes(point: Pointer, width: int, code: Pointer) -> float:
    """Equal values get equal bytes. Returns the number of values that are not their own byte."""
    hashed = 0
    for j in range(0, width, LANES):
        value = vec.load(point, j, LANES)
        byte = vec.nearest_whole(vec.minimum(vec.maximum(value, 0.0), 255.0))
        bits = vec.reinterpret(value, uint64)
        digest = vec.convert(((bits ^ (bits >> 32)) * 0x1E3779B97F4A7C15) >> 56, uint8)
        vec.store(code, j, vec.where(byte == value, vec.convert(vec.convert(byte, int32), uint8), digest))
        hashed += vec.count_bits(vec.mask_bits(byte != value))
    return float(hashed)


@encoder
def category_row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
    terms[FIRST], terms[SECOND] = 0.0, _hash_to_bytes(point, width, code)


@encoder
def category_query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
    set_gauge(gauge, 0.0, 0.0, 1.0, _hash_to_bytes(point, width, code))
    gauge[PER_SECOND] = 1.0
