"""Logarithms of a whole vector. libm takes one value at a time, and its last bit depends on the machine."""

import math

from numba import float64, int64

from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Lanes

_LOG_TWO = math.log(2)
# log(x) = 2 atanh(s), where s = (x - 1) / (x + 1). From 2/3 to 3/2, the term after s ** 21 is below 1e-17.
_TERMS = tuple(2 / n for n in range(21, 1, -2))


@inline
def log_of_ratio(top: Lanes, bottom: Lanes) -> Lanes:
    """For values from 1e-300 to 2. It keeps its relative precision where they are close."""
    difference = vec.reinterpret(top, int64) - vec.reinterpret(bottom, int64)
    # The bits of a float are nearly its logarithm, so this power of two leaves a ratio from 2/3 to 3/2.
    shifted = (difference + (1 << 51)) & -(1 << 52)
    top = vec.reinterpret(vec.reinterpret(top, int64) - shifted, float64)
    s = (top - bottom) / (top + bottom)
    t, square = _TERMS, s * s
    series = vec.zeros_like(s)
    for i in range(len(t)):
        series = (series + t[i]) * square
    return vec.convert(shifted, float64) * (_LOG_TWO / (1 << 52)) + s * (2.0 + series)
