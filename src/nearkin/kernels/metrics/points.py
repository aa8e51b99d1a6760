"""From stored rows to float64 vectors: read, prepare for the exact formula, embed for the filter."""

import math
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numba import boolean, float64, int64, void

from nearkin.kernels.metrics import distances
from nearkin.kernels.metrics.distances import LANES, SAFE_HIGH, SAFE_LOW, TABLES
from nearkin.kernels.metrics.sines import write_sines_and_cosines
from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Pointer
from nearkin.kernels.runtime.jit import Plugin, lean_kernel, plugin
from nearkin.kernels.runtime.pointers import Bytes, Floats, at, caller, pointing_to, prefetch
from nearkin.kernels.runtime.vectors import (
    convert,
    first_lanes,
    lane_sum,
    load,
    load_where,
    splat,
    square_root,
    store,
)

EPSILON = 2.0**-52

READ = void(Bytes, int64, Floats)
# Works in place. Returns False for a row whose point would understate its distances.
PREPARE = boolean(Floats, int64)
# Writes the point, and returns a bound on its rounding error.
EMBED = float64(Floats, int64, Floats, Floats)
call_read, call_prepare, call_embed = map(caller, (READ, PREPARE, EMBED))


class Rows(NamedTuple):
    """A matrix of any dtype."""

    data: np.ndarray  # uint8, one row of raw bytes per row
    read: int


class MetricSpace(NamedTuple):
    """A metric, as kernels see it. An address of 0 means that the stage is not needed."""

    width: int
    point_width: int
    prepare: int
    embed: int
    distance: int
    settings: np.ndarray


@cache
def reader(dtype: np.dtype) -> Plugin:
    element = numba.uint8 if dtype.kind == "b" else numba.from_dtype(dtype)

    def read(raw: Pointer, width: int, out: Pointer) -> None:
        values = pointing_to(raw, element)
        last = (width - 1) // LANES * LANES
        for j in range(0, last, LANES):
            store(out, j, convert(load(values, j, LANES), float64))
        store(out, last, convert(load_where(values, last, first_lanes(width - last, LANES)), float64))

    return Plugin(READ, read, f"read_{dtype.name}")


@inline
def fetch(rows: Rows, row: int) -> None:
    """Start loading a row that is needed soon. The hardware follows on after the first lines."""
    start, size = at(rows.data, row), rows.data.shape[1]
    for offset in range(0, min(size, 4096), 64):
        prefetch(at(start, offset))
    prefetch(at(start, max(size, 64) - 1))  # A masked load waits for its whole width.


@inline
def rows_ahead(rows: Rows) -> int:
    """How far ahead to `fetch` when reading rows one after another."""
    return 2 + 2048 // (rows.data.shape[1] + 64)


@inline
def read_vector(space: MetricSpace, rows: Rows, row: int, out: Pointer) -> bool:
    call_read(rows.read, at(rows.data, row), space.width, out)
    return space.prepare == 0 or call_prepare(space.prepare, out, space.width)


@inline
def embed_vector(space: MetricSpace, vector: Pointer, out: Pointer) -> tuple[Pointer, float]:
    """The point that stands for a vector in the filter, and its rounding error."""
    if space.embed == 0:
        return vector, 0.0
    return out, call_embed(space.embed, vector, space.width, at(space.settings), out)


@lean_kernel
def write_points(space: MetricSpace, rows: Rows, picks: np.ndarray, points: np.ndarray) -> None:
    """`points` has one row more than there are picks, to work in."""
    for i in range(picks.size):
        vector = at(points, picks.size if space.embed else i)
        read_vector(space, rows, picks[i], vector)
        embed_vector(space, vector, at(points, i))


@inline
def _normalise(x: Pointer, width: int) -> bool:
    total = distances.dot(x, x, width)
    if not SAFE_LOW < total < SAFE_HIGH:
        scale = distances.largest_magnitude(x, x, width)
        if scale == 0:
            return False
        distances.divide(x, scale, width)
        total = distances.dot(x, x, width)
    distances.divide(x, math.sqrt(total), width)
    return True


@plugin(PREPARE)
def unit_length(x: Pointer, width: int) -> bool:
    return _normalise(x, width)


@plugin(PREPARE)
def centred_unit_length(x: Pointer, width: int) -> bool:
    if distances.largest_magnitude(x, x, width) > SAFE_HIGH:
        distances.divide(x, 2.0**64, width)
    # Moving to the first value first makes a constant row exactly zero.
    first = x[0]
    for j in range(width):
        x[j] -= first
    total = splat(0.0, LANES)
    for j in range(0, width, LANES):
        total += load(x, j, LANES)
    mean = lane_sum(total) / width
    for j in range(width):
        x[j] -= mean
    return _normalise(x, width)


@plugin(PREPARE)
def unit_sum(x: Pointer, width: int) -> bool:
    if distances.largest_magnitude(x, x, width) > SAFE_HIGH / width:
        distances.divide(x, 2.0**64, width)
    total = distances.summed_magnitudes(x, x, width)
    distances.divide(x, total if total > 0 else 1.0, width)
    return total > 0


@plugin(EMBED)
def square_roots(x: Pointer, width: int, settings: Pointer, out: Pointer) -> float:
    for j in range(0, width, LANES):
        store(out, j, square_root(load(x, j, LANES)))
    return 1e-12  # Also covers the rounding of the divergence between close distributions.


@plugin(EMBED)
def scaled_columns(x: Pointer, width: int, settings: Pointer, out: Pointer) -> float:
    scales = at(settings, TABLES + (width + LANES - 1) // LANES * LANES)
    for j in range(0, width, LANES):
        store(out, j, load(x, j, LANES) * load(scales, j, LANES))
    return EPSILON * width * distances.largest_magnitude(out, out, width)


@plugin(EMBED)
def multiplied(x: Pointer, width: int, settings: Pointer, out: Pointer) -> float:
    stride = (width + LANES - 1) // LANES * LANES
    for row in range(width):
        out[row] = distances.dot(at(settings, TABLES + row * stride), x, width)
    # After the matrix come its columns' absolute sums. The bound also covers the exact formula's rounding.
    column_sums = at(settings, TABLES + width * stride)
    magnitude = 0.0
    for j in range(width):
        magnitude += abs(x[j]) * column_sums[j]
    return EPSILON * (width + 8) * magnitude


@plugin(EMBED)
def on_sphere(x: Pointer, width: int, settings: Pointer, out: Pointer) -> float:
    write_sines_and_cosines(x[0], x[1], x[0], x[1], out)
    ring = out[2]
    out[1], out[2], out[3] = ring * out[1], ring * out[3], 0.0
    # Past the poles the exact formula cancels, and is only good to about the root of the precision.
    return 32 * EPSILON if ring >= 0 else 1e-7
