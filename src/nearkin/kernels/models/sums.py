"""Sums of a smoothing kernel over rows, and counts within radii, by whole leaves and in float64.

A sum is held as `total * exp(-shift)`, where the shift is the nearest row's exponent, so it never underflows.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float64, int64
from numpy import ndarray as Array

from nearkin.kernels.metrics.distances import call_distance
from nearkin.kernels.metrics.points import MetricSpace, Rows, fetch, read_vector
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import at, by_reference

GAUSSIAN, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR, COSINE = range(6)
BLOCK, GROUP, BATCH = 32, 8, 32  # Rows measured together, boxes tested together, queries that share leaves.
_EXP_TERMS = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_SINE_TERMS = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))
# ln 2 in two parts, the first so short that its small multiples are exact.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
MARGIN = 1e-12  # Relative. Far more than a distance here can differ from the metric's own formula.
SUM = np.dtype([(name, "f8") for name in ("width", "total", "shift", "reach")] + [("home", "i8")])


class Leaves(NamedTuple):
    blocks: Array  # block x (column, and then the weight) x BLOCK. Padding repeats a row, with weight 0.
    ids: Array  # block x BLOCK
    starts: Array  # by leaf, its first block
    boxes: Array  # group x column x (lowest, highest) x GROUP
    weights: Array  # by leaf
    norm: float  # 1, 2 or infinity
    is_sphere: bool  # whether distances are arcs between unit vectors
    margin: float  # as MARGIN, but absolute


class Profile(NamedTuple):
    kind: int
    # Rows may be left out while their kernel's value is below `exp(log_floor)`, or `share` of the sum.
    log_floor: float
    share: float


@inline
def _polynomial(terms: tuple[float, ...], x: Lanes) -> Lanes:
    result = vec.zeros_like(x)
    for term in terms:
        result = vec.multiply_add(result, x, term)
    return result


@inline
def _exp(x: Lanes) -> Lanes:
    """For x up to 0. What lies below -600, or is NaN, counts as -600, which keeps clear of denormals."""
    x = vec.maximum(x, -600.0)
    twos = vec.nearest_whole(x * (1 / math.log(2)))
    rest = vec.multiply_add(twos, -_LN2_LOW, vec.multiply_add(twos, -_LN2_HIGH, x))
    scale = vec.reinterpret(vec.reinterpret(twos + (2.0**52 + 1023), int64) * 2**52, float64)
    return _polynomial(_EXP_TERMS, rest) * scale


@inline
def _add(kind: int, state: np.record, partial: Lanes, distances: Lanes, weights: Lanes) -> Lanes:
    """Add a block of rows to the lanes of `partial`, which will join the state's total."""
    ratios = distances * (1 / state.width)
    if kind <= EXPONENTIAL:
        exponents = ratios * ratios * 0.5 if kind == GAUSSIAN else ratios
        if vec.mask_bits(exponents < state.shift):
            shift = vec.lane_min(exponents)
            scale = math.exp(shift - state.shift)
            partial, state.total, state.shift = partial * scale, state.total * scale, shift
        return vec.multiply_add(_exp(state.shift - exponents), weights, partial)
    if kind != TOPHAT:
        rest = (state.width - distances) * (1 / state.width)
        if kind == COSINE:
            angles = rest * (math.pi / 2)
            rest = angles * _polynomial(_SINE_TERMS, angles * angles)
        weights = weights * (rest * (ratios + 1.0) if kind == EPANECHNIKOV else rest)
    return partial + vec.where(distances < state.width, weights, 0.0)


@inline
def _join(norm: float, total: Lanes, gap: Lanes) -> Lanes:
    if norm == 2:
        return vec.multiply_add(gap, gap, total)
    return total + vec.absolute(gap) if norm == 1 else vec.maximum(vec.absolute(gap), total)


@inline
def _box_distances(leaves: Leaves, group: int, query: Pointer, farthest: bool) -> Lanes:
    """Squared, like the next, if the norm is 2."""
    total = vec.splat(0.0, GROUP)
    for j in range(leaves.boxes.shape[1]):
        sides = at(leaves.boxes, group, j)
        below, above = vec.load(sides, 0, GROUP) - query[j], query[j] - vec.load(sides, GROUP, GROUP)
        gap = vec.minimum(below, above) if farthest else vec.maximum(vec.maximum(below, above), 0.0)
        total = _join(leaves.norm, total, gap)
    return total


@inline
def _block_distances(leaves: Leaves, block: int, query: Pointer) -> Lanes:
    total = vec.splat(0.0, BLOCK)
    for j in range(leaves.boxes.shape[1]):
        total = _join(leaves.norm, total, vec.load(at(leaves.blocks, block), j * BLOCK, BLOCK) - query[j])
    return total


@inline
def _block_weights(leaves: Leaves, block: int) -> Lanes:
    return vec.load(at(leaves.blocks, block, leaves.boxes.shape[1]), 0, BLOCK)


@lean
def _add_leaf(leaves: Leaves, kind: int, state: np.record, leaf: int, query: Pointer, arcs: Pointer) -> None:
    partial = vec.splat(0.0, BLOCK)
    for block in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
        distances = _block_distances(leaves, block, query)
        distances = vec.square_root(distances) if leaves.norm == 2 else distances
        if leaves.is_sphere:
            vec.store(arcs, 0, vec.minimum(distances * 0.5, 1.0))
            for i in range(BLOCK):
                arcs[i] = 2 * math.asin(arcs[i])
            distances = vec.load(arcs, 0, BLOCK)
        if kind == TOPHAT and vec.mask_bits(
            vec.absolute(distances - state.width) <= state.reach - state.width
        ):
            state.total = math.nan
        partial = _add(kind, state, partial, distances, _block_weights(leaves, block))
    state.total += vec.lane_sum(partial)


@inline
def _narrow_reach(profile: Profile, state: np.record) -> None:
    exponent = max(min(state.shift - math.log(profile.share * state.total), -profile.log_floor), 0.0)
    state.reach = state.width * (math.sqrt(2 * exponent) if profile.kind == GAUSSIAN else exponent)


@inline
def _nearest_leaf(leaves: Leaves, query: Pointer) -> int:
    least, home = math.inf, 0
    for group in range(leaves.boxes.shape[0]):
        gaps = _box_distances(leaves, group, query, False)
        if vec.mask_bits(gaps < least):
            least = vec.lane_min(gaps)
            home = group * GROUP + vec.lowest_bit(vec.mask_bits(gaps == least))
    return home


@lean_kernel
def sum_leaves(leaves: Leaves, profile: Profile, queries: Array, sums: Array, arcs: Array) -> None:
    """Sum over the leaves within reach.

    A top hat's total is NaN if a row lies so near its edge that only the metric's own formula can decide.
    """
    leaves, kind = by_reference(leaves), profile.kind
    for first in range(0, sums.size, BATCH):
        last = min(first + BATCH, sums.size)
        for i in range(first, last):
            state = sums[i]
            state.reach, state.home = state.width * (1 + MARGIN) + leaves.margin, -1
            if kind <= EXPONENTIAL:
                state.home = _nearest_leaf(leaves, at(queries, i))
                _add_leaf(leaves, kind, state, state.home, at(queries, i), at(arcs))
                _narrow_reach(profile, state)
        for group in range(leaves.boxes.shape[0]):
            for i in range(first, last):
                state, query = sums[i], at(queries, i)
                limit = state.reach * state.reach if leaves.norm == 2 else state.reach
                reached = vec.mask_bits(_box_distances(leaves, group, query, False) <= limit)
                while reached:
                    leaf, reached = group * GROUP + vec.lowest_bit(reached), reached & (reached - 1)
                    if leaf != state.home:
                        _add_leaf(leaves, kind, state, leaf, query, at(arcs))
                    if kind <= EXPONENTIAL and not reached:
                        _narrow_reach(profile, state)


@lean_kernel
def count_leaves(
    leaves: Leaves, queries: Array, lows: Array, highs: Array, counts: Array, spans: Array
) -> None:
    """Count the rows within each of some ascending radii, or give -1 if one lies between its low and high.

    Those are queries x radii, or one row for all, and in the units of `_box_distances`.
    `counts` is zeroed, queries x 3 x (radii + 1), and receives the answer in its first row.
    """
    leaves, radii = by_reference(leaves), lows.shape[1]
    for first in range(0, len(queries), BATCH):
        for group in range(leaves.boxes.shape[0]):
            for i in range(first, min(first + BATCH, len(queries))):
                query, own = at(queries, i), min(i, len(lows) - 1)
                nearest, low, high = (
                    _box_distances(leaves, group, query, False),
                    at(lows, own),
                    at(highs, own),
                )
                reached = vec.mask_bits(nearest <= high[radii - 1])
                if reached:
                    vec.store(at(spans), 0, nearest)
                    vec.store(at(spans), GROUP, _box_distances(leaves, group, query, True))
                while reached:
                    bit, reached = vec.lowest_bit(reached), reached & (reached - 1)
                    leaf, start, stop = group * GROUP + bit, 0, 0
                    for r in range(radii):  # The leaf lies outside those before start, and inside from stop.
                        start, stop = start + (high[r] < spans[bit]), stop + (low[r] <= spans[GROUP + bit])
                    counts[i, 2, stop] += int64(leaves.weights[leaf])
                    for block in range(leaves.starts[leaf], leaves.starts[leaf + (start < stop)]):
                        distances = _block_distances(leaves, block, query)
                        real = vec.mask_bits(_block_weights(leaves, block) > 0.0)
                        for r in range(start, stop):
                            within = vec.mask_bits(distances < low[r])
                            counts[i, 0, r] += vec.count_bits(within & real)
                            counts[i, 1, r] |= within ^ vec.mask_bits(distances <= high[r])
    for i in range(len(queries)):
        for r in range(radii):
            counts[i, 2, r + 1] += counts[i, 2, r]
            counts[i, 0, r] = -1 if counts[i, 1, r] else counts[i, 0, r] + counts[i, 2, r]


@lean_kernel
def list_leaves(leaves: Leaves, queries: Array, highs: Array, offsets: Array, ids: Array) -> None:
    """Write the ids of the rows that `count_leaves` counted, for the queries that have room for them."""
    leaves = by_reference(leaves)
    for i in range(len(queries)):
        query, high, place = at(queries, i), highs[min(i, len(highs) - 1), 0], offsets[i]
        for group in range(leaves.boxes.shape[0] if place < offsets[i + 1] else 0):
            reached = vec.mask_bits(_box_distances(leaves, group, query, False) <= high)
            while reached:
                leaf, reached = group * GROUP + vec.lowest_bit(reached), reached & (reached - 1)
                for block in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
                    is_within = _block_distances(leaves, block, query) <= high
                    hits = vec.mask_bits(is_within & (_block_weights(leaves, block) > 0.0))
                    while hits and place < offsets[i + 1]:
                        ids[place] = leaves.ids[block, vec.lowest_bit(hits)]
                        place, hits = place + 1, hits & (hits - 1)


@lean_kernel
def measure(
    space: MetricSpace,
    rows: Rows,
    queries: Rows,
    offsets: Array,
    ids: Array,
    distances: Array,
    vectors: Array,
) -> None:
    """Give the listed rows their distance by the metric's own formula."""
    space, rows, queries = by_reference(space), by_reference(rows), by_reference(queries)
    query, row = at(vectors, 0), at(vectors, 1)
    for i in range(offsets.size - 1):
        read_vector(space, queries, i, query)
        for entry in range(offsets[i], offsets[i + 1]):
            fetch(rows, ids[min(entry + 16, offsets[i + 1] - 1)])
            read_vector(space, rows, ids[entry], row)
            distances[entry] = call_distance(space.distance, row, query, space.width, at(space.settings))


@lean_kernel
def sum_found(kind: int, distances: Array, weights: Array, offsets: Array, sums: Array) -> None:
    """Sum over the rows that a search found. Query i owns the entries offsets[i]:offsets[i + 1]."""
    for i in range(sums.size):
        state, partial = sums[i], vec.splat(0.0, BLOCK)
        for start in range(offsets[i], offsets[i + 1], BLOCK):
            lanes = vec.first_lanes(min(offsets[i + 1] - start, BLOCK), BLOCK)
            near = vec.where(lanes, vec.load_where(at(distances), start, lanes), math.inf)
            partial = _add(kind, state, partial, near, vec.load_where(at(weights), start, lanes))
        state.total += vec.lane_sum(partial)


@lean_kernel
def fill_leaves(
    points: Array,
    weights: Array,
    order: Array,
    is_padding: Array,
    starts: Array,
    blocks: Array,
    boxes: Array,
    totals: Array,
) -> None:
    """Copy the points into their blocks, and measure each leaf. `boxes` is leaf x column x 2 here."""
    columns = points.shape[1]
    for leaf in range(totals.size):
        for block in range(starts[leaf], starts[leaf + 1]):
            for i in range(BLOCK):
                for j in range(columns):
                    blocks[block, j, i] = points[order[block, i], j]
                blocks[block, columns, i] = 0.0 if is_padding[block, i] else weights[order[block, i]]
            totals[leaf] += vec.lane_sum(vec.load(at(blocks, block, columns), 0, BLOCK))
            for j in range(columns):
                values, is_first = vec.load(at(blocks, block, j), 0, BLOCK), block == starts[leaf]
                boxes[leaf, j, 0] = min(boxes[leaf, j, 0], vec.lane_min(values))
                boxes[leaf, j, 1] = max(-math.inf if is_first else boxes[leaf, j, 1], vec.lane_max(values))
