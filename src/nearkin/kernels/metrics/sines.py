"""Sines and cosines of four angles at once. Haversine would spend most of its time on libm's."""

import math

from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Pointer
from nearkin.kernels.runtime.vectors import absolute, first_lanes, nearest_whole, splat, store, where

# π in two parts, the first so short that its small multiples are exact.
_PI_HIGH = math.ldexp(round(math.ldexp(math.pi, 48)), -48)
_PI_LOW = (math.pi - _PI_HIGH) + math.sin(math.pi)
# The Taylor series from x ** 23 down to x ** 3. Within ±π/2, the next term is below 1e-20.
_TERMS = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11, 0, -1))


@inline
def write_sines_and_cosines(
    sine_a: float, sine_b: float, cosine_a: float, cosine_b: float, out: Pointer
) -> None:
    """For angles of up to a few turns. Good to a few units in the last place."""
    is_sine = first_lanes(2, 4)
    sines = where(first_lanes(1, 4), splat(sine_a, 4), sine_b)
    angles = where(is_sine, sines, where(first_lanes(3, 4), splat(cosine_a, 4), cosine_b))
    phases = where(is_sine, splat(0.0, 4), 0.5)
    half_turns = nearest_whole(angles * (1 / math.pi) + phases)
    x = angles - (half_turns - phases) * _PI_HIGH - (half_turns - phases) * _PI_LOW
    t, square = _TERMS, x * x
    fourth = square * square
    # Odd and even terms apart, for a shorter chain of dependent steps.
    even = ((((t[0] * fourth + t[2]) * fourth + t[4]) * fourth + t[6]) * fourth + t[8]) * fourth + t[10]
    odd = (((t[1] * fourth + t[3]) * fourth + t[5]) * fourth + t[7]) * fourth + t[9]
    sign = 1.0 - 2.0 * absolute(half_turns - 2.0 * nearest_whole(half_turns * 0.5))
    store(out, 0, (x + x * square * (even + odd * square)) * sign)
