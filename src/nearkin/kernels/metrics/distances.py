"""The one exact float64 formula of each metric.

Rows arrive as float64, padded with zeros to a multiple of LANES. Column j is added to running sum
j % LANES, in column order, and the sums are then folded by halves. Nothing is fused, so every CPU
gives the same bits. A formula may overwrite `x`, but not `q`.
"""

import math
from collections.abc import Callable
from typing import Any

from numba import float64, int64

from nearkin.kernels.metrics.logarithms import log_of_ratio
from nearkin.kernels.metrics.sines import write_sines_and_cosines
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import plugin
from nearkin.kernels.runtime.pointers import Floats, at, caller

LANES = 8
# A metric's settings: the exponent, the column count, and from TABLES on, vectors padded like a row.
EXPONENT, COLUMNS, TABLES = 0, 1, 8
# A sum outside this range has overflowed, or may have lost terms to underflow.
SAFE_LOW, SAFE_HIGH = 1e-280, 1e300
_SHRINK = 2.0**-64

DISTANCE = float64(Floats, Floats, int64, Floats)
call_distance = caller(DISTANCE)
distance = plugin(DISTANCE)


def _fold(term: Callable[..., Lanes], *, largest: bool = False) -> Any:
    """Make `f(x, q, width)`: the sum, or the largest, of `term(x[j], q[j])`."""
    term = inline(term)

    def fold(x: Pointer, q: Pointer, width: int) -> float:
        total = vec.splat(0.0, LANES)
        for j in range(0, width, LANES):
            value = term(vec.load(x, j, LANES), vec.load(q, j, LANES))
            total = vec.maximum(value, total) if largest else total + value
        return vec.lane_max(total) if largest else vec.lane_sum(total)

    return inline(fold)


dot = _fold(lambda x, q: x * q)
squared_gaps = _fold(lambda x, q: (x - q) * (x - q))
summed_products = _fold(lambda x, q: vec.absolute(x * q))
_summed_gaps = _fold(lambda x, q: vec.absolute(x - q))
_largest_gap = _fold(lambda x, q: vec.absolute(x - q), largest=True)
_unequal = _fold(lambda x, q: vec.convert(x != q, float64))
_in_one = _fold(lambda x, q: vec.convert((x != 0.0) ^ (q != 0.0), float64))
_in_both = _fold(lambda x, q: vec.convert((x != 0.0) & (q != 0.0), float64))
_present = _fold(lambda x, q: vec.convert(x != 0.0, float64))
summed_magnitudes = _fold(lambda x, q: vec.absolute(x))
_summed_sums = _fold(lambda x, q: vec.absolute(x + q))
_shrunk_gaps = _fold(lambda x, q: vec.absolute(x * _SHRINK - q * _SHRINK))
_shrunk_sums = _fold(lambda x, q: vec.absolute(x * _SHRINK + q * _SHRINK))
_summed_maxima = _fold(lambda x, q: vec.maximum(x, q))
largest_magnitude = _fold(lambda x, q: vec.absolute(x), largest=True)


@inline
def _subtract(x: Pointer, q: Pointer, width: int) -> None:
    for j in range(0, width, LANES):
        vec.store(x, j, vec.load(x, j, LANES) - vec.load(q, j, LANES))


@inline
def divide(x: Pointer, divisor: float, width: int) -> None:
    for j in range(0, width, LANES):
        vec.store(x, j, vec.load(x, j, LANES) / divisor)


@lean
def _rescaled_length(x: Pointer, width: int) -> float:
    scale = largest_magnitude(x, x, width)
    if scale == 0 or scale == math.inf:
        return scale
    divide(x, scale, width)
    return scale * math.sqrt(dot(x, x, width))


@inline
def _length(x: Pointer, width: int) -> float:
    total = dot(x, x, width)
    return math.sqrt(total) if SAFE_LOW < total < SAFE_HIGH else _rescaled_length(x, width)


@distance
def euclidean(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    total = squared_gaps(x, q, width)
    if SAFE_LOW < total < SAFE_HIGH:
        return math.sqrt(total)
    _subtract(x, q, width)
    return _rescaled_length(x, width)


@distance
def squared_euclidean(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return squared_gaps(x, q, width)


@distance
def manhattan(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return _summed_gaps(x, q, width)


@distance
def chebyshev(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return _largest_gap(x, q, width)


@lean
def _power_sum(gaps: Pointer, width: int, p: float, weights: Pointer, weighted: bool) -> float:
    total = vec.splat(0.0, LANES)
    # pow is far slower than the products and the root that these exponents need.
    is_simple, is_whole = p <= 16 and 2 * p == int(2 * p), p == int(p)
    for j in range(0, width, LANES):
        gap = term = vec.load(gaps, j, LANES)
        if is_simple:
            term = gap if is_whole else vec.square_root(gap)
            for _ in range(int(p) - is_whole):
                term *= gap
        else:
            term = vec.power(gap, p)
        total += term * vec.load(weights, j, LANES) if weighted else term
    return vec.lane_sum(total)


@lean
def _minkowski(x: Pointer, q: Pointer, width: int, settings: Pointer, weighted: bool) -> float:
    p, weights = settings[EXPONENT], at(settings, TABLES)
    for j in range(0, width, LANES):
        gap = vec.absolute(vec.load(x, j, LANES) - vec.load(q, j, LANES))
        vec.store(x, j, vec.where(vec.load(weights, j, LANES) > 0.0, gap, 0.0) if weighted else gap)
    scale = 1.0
    total = 0.0 if p == math.inf else _power_sum(x, width, p, weights, weighted)
    if not SAFE_LOW < total < SAFE_HIGH:
        scale = largest_magnitude(x, x, width)
        if scale == 0 or scale == math.inf or p == math.inf:
            return scale
        divide(x, scale, width)
        total = _power_sum(x, width, p, weights, weighted)
    return scale * (total if p == 1 else math.sqrt(total) if p == 2 else total ** (1 / p))


@distance
def minkowski(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return _minkowski(x, q, width, settings, False)


@distance
def weighted_minkowski(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return _minkowski(x, q, width, settings, True)


@distance
def mahalanobis(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    """The length of the difference, after multiplying it by the matrix in `settings`."""
    _subtract(x, q, width)
    stride = (width + LANES - 1) // LANES * LANES
    length = 0.0
    for row in range(width):
        length = math.hypot(length, dot(at(settings, TABLES + row * stride), x, width))
    return length if length == length else math.inf


@distance
def cosine(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    """Takes unit vectors. The difference keeps small angles; the product gives right angles exactly 1."""
    similarity = dot(x, q, width)
    return min(1.0 - similarity, 2.0) if similarity < 0.25 else 0.5 * squared_gaps(x, q, width)


@distance
def inner_product(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return 0.0 - dot(x, q, width)  # Never -0.0.


@distance
def hamming(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return _unequal(x, q, width) / settings[COLUMNS]


@distance
def jaccard(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    in_one = _in_one(x, q, width)
    return in_one / max(in_one + _in_both(x, q, width), 1.0)


@distance
def dice(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    in_one = _in_one(x, q, width)
    return in_one / max(in_one + 2 * _in_both(x, q, width), 1.0)


@distance
def rogers_tanimoto(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    in_one = _in_one(x, q, width)
    return 2 * in_one / (settings[COLUMNS] + in_one)


@distance
def russell_rao(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return (settings[COLUMNS] - _in_both(x, q, width)) / settings[COLUMNS]


@distance
def sokal_sneath(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    in_one = _in_one(x, q, width)
    return 2 * in_one / max(2 * in_one + _in_both(x, q, width), 1.0)


@distance
def yule(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    both = _in_both(x, q, width)
    x_only, q_only = _present(x, x, width) - both, _present(q, q, width) - both
    neither = settings[COLUMNS] - both - x_only - q_only
    return 2 * x_only * q_only / max(both * neither + x_only * q_only, 1.0)


@distance
def bray_curtis(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    gaps, sums = _summed_gaps(x, q, width), _summed_sums(x, q, width)
    if not gaps + sums < SAFE_HIGH:
        gaps, sums = _shrunk_gaps(x, q, width), _shrunk_sums(x, q, width)
    return gaps / sums if gaps > 0 else 0.0


def _relative_gap(x: Lanes, q: Lanes) -> Lanes:
    shrink = vec.where(vec.absolute(x) + vec.absolute(q) < SAFE_HIGH, vec.splat(1.0, LANES), _SHRINK)
    x, q = x * shrink, q * shrink
    return vec.absolute(x - q) / vec.where(x == q, 1.0, vec.absolute(x) + vec.absolute(q))


def _divergence(x: Lanes, q: Lanes) -> Lanes:
    middle = vec.maximum((x + q) * 0.5, 1e-300)
    return x * log_of_ratio(vec.maximum(x, 1e-300), middle) + q * log_of_ratio(vec.maximum(q, 1e-300), middle)


_relative_gaps, _divergences = _fold(_relative_gap), _fold(_divergence)


@distance
def canberra(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    return _relative_gaps(x, q, width)


@distance
def jensen_shannon(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    """Takes rows that sum to 1. A row of zeros is no distribution, and is infinitely far from all."""
    if largest_magnitude(x, x, width) == 0 or largest_magnitude(q, q, width) == 0:
        return math.inf
    return math.sqrt(max(_divergences(x, q, width), 0.0) / 2)


@distance
def weighted_jaccard(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    union = _summed_maxima(x, q, width)
    return _summed_gaps(x, q, width) / union if union > 0 else 0.0


@distance
def haversine(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    write_sines_and_cosines((x[0] - q[0]) / 2, (x[1] - q[1]) / 2, x[0], q[0], x)
    north, east, rings = x[0], x[1], x[2] * x[3]
    half_chord_squared = north * north + rings * east * east
    return 2 * math.asin(math.sqrt(min(max(half_chord_squared, 0.0), 1.0)))


@distance
def nan_euclidean(x: Pointer, q: Pointer, width: int, settings: Pointer) -> float:
    missing = vec.splat(0.0, LANES)
    for j in range(0, width, LANES):
        gap = vec.load(x, j, LANES) - vec.load(q, j, LANES)
        missing += vec.convert(gap != gap, float64)
        vec.store(x, j, vec.where(gap == gap, gap, 0.0))
    shared = width - vec.lane_sum(missing)
    return _length(x, width) * math.sqrt(width / shared) if shared > 0 else math.inf
