"""Bound distances straight from the stored rows, where too few queries come to repay making codes.

A glance sums in the rows' own precision and in any order, and allows for the rounding.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numba import float32, float64, int32, int64, types

from nearkin.kernels.metrics.distances import LANES
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import Plugin
from nearkin.kernels.runtime.pointers import Bytes, Floats, at, caller, pointing_to

_Ints = types.CPointer(int32)
# stored rows, width, rows to read, their number, query, room for it, limit, lows, highs, rows that passed
_GLANCE = int64(Bytes, int64, _Ints, int64, Floats, Floats, float64, Floats, Floats, _Ints)
call_glance = caller(_GLANCE)
GLANCE_ROWS = 4  # at a time, so a list of rows is padded to a multiple of it
# Between these, float32 neither overflows nor loses a sum to underflow.
_LOW, _HIGH = 1e-28, 1e28


class Glance(NamedTuple):
    name: str
    term: Callable[..., tuple[Lanes, Lanes]]  # the two factors to sum the products of
    # From that sum, the row's squared length, the query's length and rounding error, and the sum's relative
    # error: the filter's distance and how far off it may be.
    estimate: Callable[..., tuple[Lanes, Lanes]]


def _squares(
    total: Lanes, _square: Lanes, _length: float, error: float, margin: float
) -> tuple[Lanes, Lanes]:
    # (a ± e)² is within a² / 10,000 + 10,001 e² of a².
    doubt = total * (margin + (1.1e-4 if error > 0 else 0.0)) + (10_001 * error * error + _LOW)
    return total, vec.where(total < _HIGH, doubt, math.inf)


def _product(total: Lanes, square: Lanes, length: float, error: float, margin: float) -> tuple[Lanes, Lanes]:
    share = (length * margin + error) * (1 + margin) + _LOW if length * length < _HIGH else math.inf
    return total * -1.0, vec.where(square < _HIGH, vec.square_root(square + _LOW) * share + _LOW, math.inf)


def _chord(total: Lanes, square: Lanes, _length: float, error: float, margin: float) -> tuple[Lanes, Lanes]:
    doubt = vec.where(
        (square > _LOW) & (square < _HIGH), vec.zeros_like(total) + 4 * (margin + error), math.inf
    )
    return total / vec.square_root(square) * -2.0 + 2.0, doubt


SQUARES = Glance("squares", inline(lambda x, q: (x - q, x - q)), inline(_squares))
PRODUCT = Glance("product", inline(lambda x, q: (x, q)), inline(_product))
CHORD = Glance("chord", PRODUCT.term, inline(_chord))  # The squared distance between unit vectors.


@cache
def glance_at(glance: Glance, dtype: np.dtype) -> Plugin:
    _, term, estimate = glance
    element = numba.uint8 if dtype.kind == "b" else numba.from_dtype(dtype)
    real, lanes, epsilon = (float32, 16, 2.0**-23) if dtype == np.float32 else (float64, 8, 2.0**-52)

    @inline
    def add(sums: tuple[Lanes, Lanes], values: Lanes, q: Lanes) -> tuple[Lanes, Lanes]:
        x = vec.convert(values, real)
        (total, square), (left, right) = sums, term(x, q)
        return vec.multiply_add(left, right, total), vec.multiply_add(x, x, square)

    @inline
    def round_query(query: Pointer, width: int, out: Pointer) -> tuple[float, float]:
        squares = errors = vec.splat(0.0, LANES)
        for j in range(0, width, LANES):
            value = vec.load(query, j, LANES)
            vec.store(out, j, vec.convert(value, real))
            error = value - vec.convert(vec.convert(value, real), float64)
            squares, errors = vec.multiply_add(value, value, squares), vec.multiply_add(error, error, errors)
        return math.sqrt(vec.lane_sum(squares)), math.sqrt(vec.lane_sum(errors))

    def glance_rows(
        data: Pointer, width: int, listed: Pointer, count: int, query: Pointer, room: Pointer, limit: float,
        lows: Pointer, highs: Pointer, rows: Pointer,
    ) -> int:  # fmt: skip
        values, q, added = pointing_to(data, element), pointing_to(room, real), 0
        length, error = round_query(query, width, q)
        last, margin = (width - 1) // lanes * lanes, (width / 4 + 32) * epsilon
        is_left = vec.first_lanes(width - last, lanes)
        for i in range(0, count, GLANCE_ROWS):
            r, s = at(values, listed[i] * width), at(values, listed[i + 1] * width)
            t, u = at(values, listed[i + 2] * width), at(values, listed[i + 3] * width)
            y = vec.load_where(q, last, is_left)
            zeros = vec.zeros_like(y), vec.zeros_like(y)
            a, b = (
                add(zeros, vec.load_where(r, last, is_left), y),
                add(zeros, vec.load_where(s, last, is_left), y),
            )
            c, d = (
                add(zeros, vec.load_where(t, last, is_left), y),
                add(zeros, vec.load_where(u, last, is_left), y),
            )
            for j in range(0, last, lanes):
                y = vec.load(q, j, lanes)
                a, b = add(a, vec.load(r, j, lanes), y), add(b, vec.load(s, j, lanes), y)
                c, d = add(c, vec.load(t, j, lanes), y), add(d, vec.load(u, j, lanes), y)
            (total_a, square_a), (total_b, square_b), (total_c, square_c), (total_d, square_d) = a, b, c, d
            totals = vec.convert(vec.four_sums(total_a, total_b, total_c, total_d), float64)
            squares = vec.convert(vec.four_sums(square_a, square_b, square_c, square_d), float64)
            middles, doubts = estimate(totals, squares, length, error, margin)
            # Overflow gives NaN, which must pass.
            hits = ~vec.mask_bits(middles - doubts > limit) & ((1 << min(count - i, GLANCE_ROWS)) - 1)
            if hits:
                vec.store(lows, added, vec.maximum(middles - doubts, -math.inf))
                vec.store(highs, added, vec.minimum(middles + doubts, math.inf))
                first = added
                for j in range(GLANCE_ROWS):
                    lows[added], highs[added], rows[added] = lows[first + j], highs[first + j], listed[i + j]
                    added += (hits >> j) & 1
        return added

    return Plugin(_GLANCE, glance_rows, f"glance_{glance.name}_{dtype.name}")
