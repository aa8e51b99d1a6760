"""Ordinary kriging on each query's neighbours: a small Cholesky solve, for one query in each SIMD lane.

Lanes never mix, so a query's weights do not depend on its batch. Neighbours at one distance are pooled
into a site. That bounds the solve by k however many rows tie, and makes it blind to their order.
"""

import numpy as np
from numpy import ndarray as Array

from nearkin.kernels.runtime.jit import helper, kernel
from nearkin.kernels.runtime.pointers import at
from nearkin.kernels.runtime.vectors import absolute, load, maximum, minimum, splat, square_root, store, where

LANES = 16
LEAST_VARIANCE = 1e-4  # Of a site's noise. Less would drown in float32's rounding.
# What is known of each site, in the rows of `sites`.
PRESENT, REACH, ASIDE, MASS, COUNT, LIKENESS = range(6)


@kernel
def krige(
    steps: Array,
    distances: Array,
    offsets: Array,
    counts: Array,
    masses: Array,
    noises: Array,
    shared: float,
    weights: Array,
) -> None:
    """Fill weights[i] with each entry's weight under noises[i]. A query's weights sum to 1.

    An entry lies `steps` from its query, and stands for `counts` rows whose sample weights sum to `masses`.
    `shared` is the part of the noise that copies have in common.
    """
    portions = np.empty(len(distances))  # Each entry's part of its site.
    width, site_of = 1, np.zeros(len(distances), np.int64)
    for query in range(len(offsets) - 1):
        for entry in range(offsets[query] + 1, offsets[query + 1]):
            site_of[entry] = site_of[entry - 1] + (distances[entry] != distances[entry - 1])
            width = max(width, site_of[entry] + 1)
    points = np.empty((width, steps.shape[1], LANES), np.float32)
    sites, solved = np.empty((6, width, LANES), np.float32), np.empty((2, width, LANES), np.float32)
    alike, factor = (
        np.empty((width, width, LANES), np.float32),
        np.empty((width + 2, width, LANES), np.float32),
    )
    centre = np.empty(steps.shape[1])
    for first in range(0, len(offsets) - 1, LANES):
        lanes = min(LANES, len(offsets) - 1 - first)
        points.fill(0)
        sites.fill(0)
        for lane in range(lanes):
            start, stop = offsets[first + lane], offsets[first + lane + 1]
            _pool(
                steps, distances, counts, masses, site_of, start, stop, lane, centre, points, sites, portions
            )
        _relate(points, sites, alike)
        for trial in range(len(noises)):
            _solve(alike, sites, np.float32(noises[trial]), np.float32(shared), factor, solved)
            for lane in range(lanes):
                simple, ones = 0.0, 0.0
                for site in range(width):
                    simple, ones = simple + solved[0, site, lane], ones + solved[1, site, lane]
                # What simple kriging would leave to a known mean goes to the neighbours' own mean.
                left = (1 - simple) / max(ones, 1e-300)
                for entry in range(offsets[first + lane], offsets[first + lane + 1]):
                    site = site_of[entry]
                    weight = solved[0, site, lane] + left * solved[1, site, lane]
                    weights[trial, entry] = portions[entry] * weight


@helper
def _pool(
    steps: Array, distances: Array, counts: Array, masses: Array, site_of: Array,
    start: int, stop: int, lane: int, centre: Array, points: Array, sites: Array, portions: Array,
) -> None:  # fmt: skip
    """Describe one query's sites. Each lies at its rows' centre, and aside on an axis of its own."""
    all_mass, all_count = 0.0, 0.0
    for entry in range(start, stop):
        all_mass, all_count = all_mass + masses[entry], all_count + counts[entry]
    while start < stop:
        first, site, mass, count, reach = start, site_of[start], 0.0, 0.0, distances[start]
        centre.fill(0)
        while start < stop and site_of[start] == site:
            mass, count = mass + masses[start], count + counts[start]
            for axis in range(len(centre)):
                centre[axis] += masses[start] * steps[start, axis]
            start += 1
        scale, length = 1 / max(mass, 1e-300), 0.0
        for entry in range(first, start):
            portions[entry] = masses[entry] * scale
        for axis in range(len(centre)):
            points[site, axis, lane] = centre[axis] * scale
            length += abs(centre[axis] * scale)
        sites[PRESENT, site, lane], sites[REACH, site, lane] = mass > 0, reach
        sites[ASIDE, site, lane] = reach - length if length < 0.999 * reach else 0.0
        sites[COUNT, site, lane] = count
        sites[MASS, site, lane] = mass * all_count / max(all_mass, 1e-300)


@helper
def _likeness(distance: Array) -> Array:
    """(1 + distance / 16) ** -16: close to exp(-distance), as valid a covariance, and the same on any CPU."""
    root = splat(np.float32(1), LANES) / (distance * 0.0625 + 1)
    for _ in range(4):
        root = root * root
    return root


@helper
def _relate(points: Array, sites: Array, alike: Array) -> None:
    for i in range(len(points)):
        present, aside = load(at(sites, PRESENT, i), 0, LANES), load(at(sites, ASIDE, i), 0, LANES)
        store(at(sites, LIKENESS, i), 0, present * _likeness(load(at(sites, REACH, i), 0, LANES)))
        for j in range(i):
            distance, these, those = aside + load(at(sites, ASIDE, j), 0, LANES), at(points, i), at(points, j)
            for axis in range(0, points.shape[1] * LANES, LANES):
                distance = distance + absolute(load(these, axis, LANES) - load(those, axis, LANES))
            both = present * load(at(sites, PRESENT, j), 0, LANES)
            store(at(alike, i, j), 0, both * _likeness(distance))


@helper
def _solve(alike: Array, sites: Array, noise: float, shared: float, factor: Array, solved: Array) -> None:
    """Solve for the sites' likeness to the query, and for ones. Both ride along as last rows of `factor`."""
    width, one = len(alike), splat(np.float32(1), LANES)
    for j in range(width):
        count, row = load(at(sites, COUNT, j), 0, LANES), at(factor, j)
        mass = maximum(load(at(sites, MASS, j), 0, LANES), 1e-20)
        pivot = maximum((count * shared + (1 - shared)) * noise / mass, LEAST_VARIANCE) + 1
        for p in range(0, j * LANES, LANES):
            pivot = pivot - load(row, p, LANES) * load(row, p, LANES)
        inverse = one / square_root(maximum(pivot, LEAST_VARIANCE / 2))
        store(row, j * LANES, inverse)
        for i in range(j + 1, width + 2):
            source = at(alike, i, j) if i < width else at(sites, LIKENESS if i == width else PRESENT, j)
            rest, other = load(source, 0, LANES), at(factor, i)
            if i == width and j == 0:
                # A copy of the query shares its noise, which is less for a heavy row.
                common = minimum(count / mass, 1) * (noise * shared) * load(at(sites, PRESENT, 0), 0, LANES)
                rest = rest + where(load(at(sites, REACH, 0), 0, LANES) == 0, common, 0)
            for p in range(0, j * LANES, LANES):
                rest = rest - load(other, p, LANES) * load(row, p, LANES)
            store(other, j * LANES, rest * inverse)
    for side in range(2):
        for j in range(width - 1, -1, -1):
            rest = load(at(factor, width + side, j), 0, LANES)
            for i in range(j + 1, width):
                rest = rest - load(at(factor, i, j), 0, LANES) * load(at(solved, side, i), 0, LANES)
            store(at(solved, side, j), 0, rest * load(at(factor, j, j), 0, LANES))
