"""Sorting and selection without unpredictable branches, which would cost more than the comparisons.

Buffers need SPARE more places at their end, because whole vectors are read and written.
"""

import math
from typing import Any

from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.pointers import at
from nearkin.kernels.runtime.vectors import (
    count_bits,
    first_lanes,
    lane_max,
    lane_min,
    load,
    mask_bits,
    maximum,
    minimum,
    store,
    where,
    zeros_like,
)

_LANES = 16
SPARE = _RUN = 32


@inline
def _kth_of_run(run: Any, values: Any, count: int, k: int, ceiling: float) -> float:
    """`run` holds the same values as `values`, and NaN in its other lanes."""
    ranks = zeros_like(run)
    for i in range(count):
        ranks = where(values[i] <= run, ranks + 1.0, ranks)
    return lane_min(where((ranks > k - 0.5) & (run < ceiling), run, ceiling))


@inline
def quick_kth_bound(values: Any, count: int, k: int) -> float:
    """A looser `kth_bound`, for a multiple of 32 values."""
    if k > _RUN // 2:
        return kth_bound(values, count, k, math.inf)
    # The smallest values mostly fall into different lanes.
    smallest = minimum(load(values, 0, _RUN), math.inf)
    for i in range(_RUN, count, _RUN):
        smallest = minimum(load(values, i, _RUN), smallest)
    store(values, count, smallest)
    return _kth_of_run(smallest, at(values, count), _RUN, k, math.inf)


@lean
def kth_bound(values: Any, count: int, k: int, ceiling: float) -> float:
    """The k-th smallest value or one slightly above it; `ceiling` if fewer than k lie below that."""
    if count <= _RUN:
        return _kth_of_run(
            where(first_lanes(count, _RUN), load(values, 0, _RUN), math.nan), values, count, k, ceiling
        )
    store(values, count, load(values, 0, _LANES) * math.nan)
    lows = highs = load(values, 0, _LANES)
    lows, highs = where(lows < ceiling, lows, ceiling), where(highs < ceiling, highs, -math.inf)
    above = 0
    for i in range(0, count, _LANES):
        value = load(values, i, _LANES)
        above += count_bits(mask_bits(value < ceiling))
        lows, highs = minimum(value, lows), maximum(where(value < ceiling, value, -math.inf), highs)
    if above < k:
        return ceiling
    low, high, below = float(lane_min(lows)), float(lane_max(highs)), 0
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
            found += count_bits(mask_bits(load(values, i, _LANES) <= pivot))
        is_enough = found >= k
        low, high = low if is_enough else pivot, pivot if is_enough else high
        below, above = below if is_enough else found, found if is_enough else above
    return high


@inline
def _earlier_bits(distances: Any, ids: Any, distance: float, row_id: int) -> int:
    return mask_bits((distances < distance) ^ ((distances == distance) & (ids < row_id)))


@lean
def _place_by_rank(distances: Any, ids: Any, count: int, to_distances: Any, to_ids: Any) -> None:
    """Sort up to _RUN pairs."""
    first_distances, first_ids, valid = load(distances, 0, _LANES), load(ids, 0, _LANES), (1 << count) - 1
    for i in range(count):
        earlier = _earlier_bits(first_distances, first_ids, distances[i], ids[i])
        if count > _LANES:
            earlier |= (
                _earlier_bits(
                    load(distances, _LANES, _LANES), load(ids, _LANES, _LANES), distances[i], ids[i]
                )
                << _LANES
            )
        rank = count_bits(earlier & valid)
        to_distances[rank], to_ids[rank] = distances[i], ids[i]


@lean
def sort_pairs(distances: Any, ids: Any, count: int, spare_distances: Any, spare_ids: Any) -> tuple[Any, Any]:
    """Sort by distance, then id. Returns the pair of buffers that holds the result."""
    for start in range(0, count, _RUN):
        _place_by_rank(
            at(distances, start),
            at(ids, start),
            min(_RUN, count - start),
            at(spare_distances, start),
            at(spare_ids, start),
        )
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
    distances: Any, ids: Any, count: int, spare_distances: Any, spare_ids: Any, ends: Any
) -> tuple[Any, Any]:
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
