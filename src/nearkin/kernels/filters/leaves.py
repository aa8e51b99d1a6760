"""Code a segment's rows, leaf by leaf, into the panels that tiles read."""

import math
from typing import NamedTuple

import numpy as np
from numba import int32

from nearkin.kernels.filters import codes
from nearkin.kernels.filters.codes import CENTRE, FIRST, IS_IRREGULAR, LEVELS, PER_REACH, REACH, SECOND, TERMS
from nearkin.kernels.filters.tiles import WORD_ROWS
from nearkin.kernels.metrics.distances import LANES
from nearkin.kernels.metrics.points import MetricSpace, Rows, embed_vector, fetch, read_vector, rows_ahead
from nearkin.kernels.runtime import cpu
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import at, by_reference, pointing_to
from nearkin.kernels.runtime.vectors import absolute, lane_max, load, maximum, minimum, splat, store, where
from nearkin.kernels.traversal.ordering import kth_bound

FRAME_SAMPLE = 27


class Leaves(NamedTuple):
    """Rows in leaf order. Each leaf starts at a multiple of WORD_ROWS."""

    starts: np.ndarray
    counts: np.ndarray
    rows: np.ndarray  # the row at each place
    frames: np.ndarray
    codes: np.ndarray  # places x bytes, but laid out in panels
    terms: np.ndarray  # (first, second) x places


_NO_PLACES, _NO_CODES = np.empty(0, np.int64), (np.empty((0, 0), np.uint8), np.empty((2, 0), np.float32))
NO_LEAVES = Leaves(_NO_PLACES, _NO_PLACES, np.empty(0, np.int32), np.empty((0, 0)), *_NO_CODES)


class Coder(NamedTuple):
    """A step, as kernels see it. With a `tile` of 0, nothing is filtered."""

    lane_bytes: int
    levels: int
    encode_row: int
    encode_query: int
    tile: int
    pair_tile: int


@inline
def code_column(panels: np.ndarray, place: int, lane_bytes: int) -> Pointer:
    """Where the first 32-bit word of a row's code lies."""
    column = place & (cpu.TILE_BYTES // (4 if lane_bytes == 4 else 8) - 1)
    return at(pointing_to(at(panels, place - column), int32), column * (lane_bytes >> 2))


@inline
def code_word(word: int, lane_bytes: int) -> int:
    """How far behind that first word another lies."""
    shift = lane_bytes >> 3
    return (word >> shift) * (cpu.TILE_BYTES // 4) + (word & shift)


@inline
def _median_of_three(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@lean
def _fit_frame(frame: Pointer, samples: np.ndarray, width: int) -> None:
    """Centre and reach come from medians, so that a few outliers do not coarsen the codes of the rest."""
    medians, reaches = at(samples, FRAME_SAMPLE), at(samples, FRAME_SAMPLE + 1)
    for j in range(0, width, LANES):
        for i in range(FRAME_SAMPLE):
            store(medians, i * LANES, load(at(samples, i), j, LANES))
        for i in range(FRAME_SAMPLE // 2):  # A tournament of threes: 27 to 9 to 3 to 1.
            three = at(medians, 3 * i * LANES)
            a, b, c = load(three, 0, LANES), load(three, LANES, LANES), load(three, 2 * LANES, LANES)
            a = where(a == a, a, where(b == b, b, c))
            median = _median_of_three(a, where(b == b, b, a), where(c == c, c, a))
            store(medians, (FRAME_SAMPLE + i) * LANES, median)
        centre = load(medians, (FRAME_SAMPLE + FRAME_SAMPLE // 2 - 1) * LANES, LANES)
        store(frame, CENTRE + j, where(absolute(centre) < math.inf, centre, 0.0))
    for i in range(FRAME_SAMPLE):
        peaks = splat(0.0, LANES)
        for j in range(0, width, LANES):
            peaks = maximum(absolute(load(at(samples, i), j, LANES) - load(frame, CENTRE + j, LANES)), peaks)
        reaches[i] = lane_max(peaks)
    typical = kth_bound(reaches, FRAME_SAMPLE, FRAME_SAMPLE // 2 + 1, math.inf)
    largest = kth_bound(reaches, FRAME_SAMPLE, FRAME_SAMPLE, math.inf)
    reach = min(1.1 * largest, 2 * typical) if typical > 0 else largest
    # Outside this range its square is unsafe. Any reach gives true bounds, if poor ones.
    frame[REACH] = reach if 1e-140 < reach < 1e140 else 1.0
    frame[PER_REACH] = 1 / frame[REACH]


@lean_kernel
def encode_leaves(
    space: MetricSpace,
    rows: Rows,
    coder: Coder,
    leaves: Leaves,
    first: int,
    last: int,
    samples: np.ndarray,
    code: np.ndarray,
) -> float:
    """Fill in the frames, codes and terms of some leaves. Returns the largest rounding error of a point."""
    space, rows, leaves = by_reference(space), by_reference(rows), by_reference(leaves)
    vector, point_buffer, terms = at(samples, 0), at(samples, 1), at(samples, FRAME_SAMPLE + 2)
    width, lane_bytes = space.point_width, coder.lane_bytes
    code_words, worst_error = pointing_to(at(code), int32), 0.0
    ahead = rows_ahead(rows)
    for leaf in range(first, last):
        start, count, frame = leaves.starts[leaf], leaves.counts[leaf], at(leaves.frames, leaf)
        if count == 0:
            continue
        sampled = 0 if frame[REACH] else FRAME_SAMPLE  # A frame that the caller has set is kept.
        for i in range(sampled):
            fetch(rows, leaves.rows[start + i * count // FRAME_SAMPLE])
        for i in range(min(ahead, count)):
            fetch(rows, leaves.rows[start + i])
        for i in range(sampled):
            sample = at(samples, FRAME_SAMPLE + 3 if space.embed else i)
            read_vector(space, rows, leaves.rows[start + i * count // FRAME_SAMPLE], sample)
            embed_vector(space, sample, at(samples, i))
        if sampled:
            _fit_frame(frame, samples, width)
        frame[LEVELS], frame[IS_IRREGULAR] = coder.levels, 0.0
        largest = splat(0.0, TERMS)
        for place in range(start, start + count):
            fetch(rows, leaves.rows[min(place + ahead, start + count - 1)])
            if not read_vector(space, rows, leaves.rows[place], vector):
                frame[IS_IRREGULAR] = 1.0
            point, error = embed_vector(space, vector, point_buffer)
            worst_error = max(worst_error, error) if error == error else math.inf
            codes.call_encode(coder.encode_row, point, width, frame, at(code), terms)
            leaves.terms[0, place], leaves.terms[1, place] = terms[FIRST], terms[SECOND]
            largest = maximum(load(terms, 0, TERMS), largest)
            target = code_column(leaves.codes, place, lane_bytes)
            for word in range(leaves.codes.shape[1] // 4):
                target[code_word(word, lane_bytes)] = code_words[word]
        store(frame, 0, largest)
        for place in range(start + count, start + (count + WORD_ROWS - 1) // WORD_ROWS * WORD_ROWS):
            leaves.terms[0, place], leaves.terms[1, place] = math.nan, 0.0
    return worst_error
