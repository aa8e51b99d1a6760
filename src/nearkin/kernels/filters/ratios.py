"""Steps for the metrics that are ratios. Their tiles score the distance itself, or a lower bound on it."""

import math
from collections.abc import Callable

from numba import float32, int32, uint8

from nearkin.kernels.filters import codes
from nearkin.kernels.filters.codes import EXTRA, FIRST, LEVELS, PER_REACH, SECOND, SINGLE_MARGIN, encoder
from nearkin.kernels.filters.tiles import Step, add_common_bits, add_gaps, make_step, single
from nearkin.kernels.metrics.distances import LANES, summed_magnitudes
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.pointers import pointing_to


def _set_step(name: str, fraction: Callable[..., tuple[Lanes, Lanes]]) -> Step:
    """`fraction` takes the counts of columns in both, in the row only, in the query only and in neither."""
    fraction = inline(fraction)

    def score(total: Lanes, size: Lanes, _second: Lanes, query_size: float, width: float) -> Lanes:
        both = single(total)
        x_only, q_only = size - both, query_size - both
        top, bottom = fraction(both, x_only, q_only, width - query_size - x_only)
        return top / vec.maximum(bottom, 1.0)

    return make_step(name, 0, 1, 4, (codes.bits_row, codes.set_query), add_common_bits, score)


JACCARD = _set_step("jaccard", lambda both, x, q, neither: (x + q, x + q + both))
DICE = _set_step("dice", lambda both, x, q, neither: (x + q, x + q + both + both))
SOKAL_SNEATH = _set_step("sokal_sneath", lambda both, x, q, neither: (x + q, x + q + both * 0.5))
ROGERS_TANIMOTO = _set_step("rogers", lambda both, x, q, neither: (x + q, x + q + (both + neither) * 0.5))
RUSSELL_RAO = _set_step("russell_rao", lambda both, x, q, neither: (x + q + neither, x + q + neither + both))
YULE = _set_step("yule", lambda both, x, q, neither: (x * q * 2.0, both * neither + x * q))


@inline
def _round_with_size(point: Pointer, width: int, frame: Pointer, code: Pointer) -> tuple[float, float]:
    """The rounding error and the sum of the magnitudes, in levels. Clipping only shortens a gap."""
    errors = vec.splat(0.0, LANES)
    for j in range(0, width, LANES):
        _, clipped, level = codes.clip_and_round(point, frame, j)
        errors += vec.absolute(clipped - level)
        vec.store(code, j, vec.convert(vec.convert(level, int32) + 128, uint8))
    size = summed_magnitudes(point, point, width) * frame[LEVELS] * frame[PER_REACH]
    return vec.lane_sum(errors) + SINGLE_MARGIN * 128 * width, size + 1e-20


@encoder
def sized_row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
    terms[FIRST], terms[SECOND] = _round_with_size(point, width, frame, code)


@encoder
def sized_query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
    error, size = _round_with_size(point, width, frame, code)
    codes.set_gauge(gauge, error, -1e-30, 1 - SINGLE_MARGIN, math.inf)
    pointing_to(gauge, float32)[EXTRA] = size


def _bray_curtis(total: Lanes, error: Lanes, size: Lanes, query_error: float, query_size: float) -> Lanes:
    return vec.maximum(0.0, single(total) - error - query_error) / (size + query_size)


def _weighted_jaccard(
    total: Lanes, error: Lanes, size: Lanes, query_error: float, query_size: float
) -> Lanes:
    gaps = vec.maximum(0.0, single(total) - error - query_error)
    return (gaps + gaps) / (size + query_size + gaps)


BRAY_CURTIS = make_step("bray_curtis", 0, 8, 8, (sized_row, sized_query), add_gaps, _bray_curtis)
WEIGHTED_JACCARD = make_step(
    "weighted_jaccard", 0, 8, 8, (sized_row, sized_query), add_gaps, _weighted_jaccard
)


@inline
def _write_singles(point: Pointer, width: int, code: Pointer) -> None:
    """Canberra weighs each gap by the values' own size, so its codes are floats. Clipping only shortens."""
    for j in range(0, width, LANES):
        value = vec.load(point, j, LANES)
        size = vec.minimum(vec.maximum(vec.absolute(value), 1e-15), 1e15)
        value = vec.where(value == 0.0, value, vec.where(value < 0.0, size * -1.0, size))
        vec.store(pointing_to(code, float32), j, vec.convert(value, float32))


@encoder
def singles_row(point: Pointer, width: int, frame: Pointer, code: Pointer, terms: Pointer) -> None:
    _write_singles(point, width, code)
    terms[FIRST] = terms[SECOND] = 0.0


@encoder
def singles_query(point: Pointer, width: int, frame: Pointer, code: Pointer, gauge: Pointer) -> None:
    _write_singles(point, width, code)
    codes.set_gauge(gauge, 0.0, -SINGLE_MARGIN * width, 1 - 1e-7 * width, math.inf)


def _add_relative_gaps(total: Lanes, rows: Lanes, query: Lanes) -> Lanes:
    x, q = vec.reinterpret(rows, float32), vec.reinterpret(query, float32)
    gaps = vec.absolute(x - q) / (vec.absolute(x) + (vec.absolute(q) + 1e-30))
    return vec.reinterpret(vec.reinterpret(total, float32) + gaps, int32)


def _canberra(total: Lanes, zero: Lanes, _second: Lanes, _gain: float, _extra: float) -> Lanes:
    return vec.reinterpret(total, float32) + zero


CANBERRA = make_step("canberra", 0, 32, 4, (singles_row, singles_query), _add_relative_gaps, _canberra)
