"""Sorting and selection without unpredictable branches, which would cost more than the comparisons.

Buffers need SPARE more places at their end, because whole vectors are read and written.
"""

import math

from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.pointers import at

_LANES = 16
SPARE = _RUN = 32


@inline
def _kth_of_run(run: Lanes, values: Pointer, count: int, k: int, ceiling: float) -> float:
    """`run` holds the same values as `values`, and NaN in its other lanes."""
    ranks = vec.zeros_like(run)
    for i in range(count):
        ranks = vec.where(values[i] <= run, ranks + 1.0, ranks)
    return vec.lane_min(vec.where((ranks > k - 0.5) & (run < ceiling), run, ceiling))


@inline
def quick_kth_bound(values: Pointer, count: int, k: int) -> float:
    """A looser `kth_bound`, for a multiple of 32 values."""
    if k > _RUN // 2:
        return kth_bound(values, count, k, math.inf)
    # The smallest values mostly fall into different lanes.
    smallest = vec.minimum(vec.load(values, 0, _RUN), math.inf)
    for i in range(_RUN, count, _RUN):
        smallest = vec.minimum(vec.load(values, i, _RUN), smallest)
    vec.store(values, count, smallest)
    return _kth_of_run(smallest, at(values, count), _RUN, k, math.inf)


@lean
def kth_bound(values: Pointer, count: int, k: int, ceiling: float) -> float:
    """The k-th smallest value or one slightly above it; `ceiling` if fewer than k lie below that."""
    if count <= _RUN:
        run = vec.where(vec.first_lanes(count, _RUN), vec.load(values, 0, _RUN), math.nan)
        return _kth_of_run(run, values, count, k, ceiling)
    vec.store(values, count, vec.load(values, 0, _LANES) * math.nan)
    lows = highs = vec.load(values, 0, _LANES)
    lows, highs = vec.where(lows < ceiling, lows, ceiling), vec.where(highs < ceiling, highs, -math.inf)
    above = 0
    for i in range(0, count, _LANES):
        value = vec.load(values, i, _LANES)
        above += vec.count_bits(vec.mask_bits(value < ceiling))
        lows, highs = (
            vec.minimum(value, lows),
            vec.maximum(vec.where(value < ceiling, value, -math.inf), highs),
        )
    if above < k:
        return ceiling
    low, high, below = float(vec.lane_min(lows)), float(vec.lane_max(highs)), 0
    enough = k + 1 + k // 8
    for _ in range(24):
        if above <= enough or not -math.inf < low < high:
            break
        share = min(max((k + 1 + k // 16 - below) / (above - below), 0.1), 0.9)
        # Through memory, so that the pivot is rounded to the values' own type.
        values[count + _LANES - 1] = low + (high - low) * share
        pivot, values[count + _LANES - 1] = float(values[count + _LANES - 1]), math.nan
        found = 0
        for i in range(0, count, _LANES):
            found += vec.count_bits(vec.mask_bits(vec.load(values, i, _LANES) <= pivot))
        is_enough = found >= k
        low, high = low if is_enough else pivot, pivot if is_enough else high
        below, above = below if is_enough else found, found if is_enough else above
    return high


@inline
def _earlier_bits(distances: Lanes, ids: Lanes, distance: float, row_id: int) -> int:
    return vec.mask_bits((distances < distance) ^ ((distances == distance) & (ids < row_id)))


@lean
def _place_by_rank(
    distances: Pointer, ids: Pointer, count: int, to_distances: Pointer, to_ids: Pointer
) -> None:
    """Sort up to _RUN pairs."""
    first_distances, first_ids = vec.load(distances, 0, _LANES), vec.load(ids, 0, _LANES)
    for i in range(count):
        earlier = _earlier_bits(first_distances, first_ids, distances[i], ids[i])
        if count > _LANES:
            later_distances, later_ids = vec.load(distances, _LANES, _LANES), vec.load(ids, _LANES, _LANES)
            earlier |= _earlier_bits(later_distances, later_ids, distances[i], ids[i]) << _LANES
        rank = vec.count_bits(earlier & ((1 << count) - 1))
        to_distances[rank], to_ids[rank] = distances[i], ids[i]


@lean
def sort_pairs(
    distances: Pointer, ids: Pointer, count: int, spare_distances: Pointer, spare_ids: Pointer
) -> tuple[Pointer, Pointer]:
    """Sort by distance, then id. Returns the pair of buffers that holds the result."""
    for start in range(0, count, _RUN):
        to_distances, to_ids = at(spare_distances, start), at(spare_ids, start)
        _place_by_rank(at(distances, start), at(ids, start), min(_RUN, count - start), to_distances, to_ids)
    run = _RUN
    while run < count:
        distances, ids, spare_distances, spare_ids = spare_distances, spare_ids, distances, ids
        for start in range(0, count, 2 * run):
            middle, stop = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for out in range(start, stop):
                a, b = distances[left], distances[right]
                is_nearer = (b < a) | ((b == a) & (ids[right] < ids[left]))
                takes_right = (left == middle) | ((right < stop) & is_nearer)
                source = left + (right - left) * takes_right
                spare_distances[out], spare_ids[out] = distances[source], ids[source]
                left, right = left + 1 - takes_right, right + takes_right
        run *= 2
    return spare_distances, spare_ids


@lean
def sort_spread_pairs(
    distances: Pointer, ids: Pointer, count: int, spare_distances: Pointer, spare_ids: Pointer, ends: Pointer
) -> tuple[Pointer, Pointer]:
    """Like `sort_pairs`, but in linear time where the distances are spread out. `ends` is a third buffer."""
    low, high = math.inf, -math.inf
    for i in range(count if count > _RUN else 0):
        low, high = min(low, distances[i]), max(high, distances[i])
    if not 1e-290 < high - low < math.inf:
        return sort_pairs(distances, ids, count, spare_distances, spare_ids)
    buckets = count // 2
    per_distance = (buckets - 1) / (high - low)
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for i in range(count):
        ends[int((distances[i] - low) * per_distance) + 1] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for i in range(count):
        bucket = int((distances[i] - low) * per_distance)
        spare_distances[ends[bucket]], spare_ids[ends[bucket]] = distances[i], ids[i]
        ends[bucket] += 1
    start = 0
    for bucket in range(buckets):
        stop = ends[bucket]
        if bucket + 1 == buckets or ends[bucket + 1] - start > _LANES:
            to_distances, to_ids = at(distances, start), at(ids, start)
            sorted_distances, sorted_ids = sort_pairs(
                at(spare_distances, start), at(spare_ids, start), stop - start, to_distances, to_ids
            )
            for i in range(stop - start if stop - start > _RUN else 0):
                to_distances[i], to_ids[i] = sorted_distances[i], sorted_ids[i]
            start = stop
    return distances, ids
