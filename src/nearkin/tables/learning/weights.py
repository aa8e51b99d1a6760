"""Learn a weight for each stretch of each axis, by descending the leave-one-out error of kriging.

Each step takes a patch of rows around one of them. One inverse gives every row's error without itself.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.models.encoding import FOUR, add_distances, add_slopes, add_stretches, invert
from nearkin.tables.learning.sample import Sample

FEWEST_STEPS, MOST_STEPS, ROWS_PER_STEP = 64, 200, 22
PATCH_ROWS, PATCHES_AT_ONCE = 112, 8
AXIS_RATE, STRETCH_RATE, NOISE_RATE = 0.22, 0.13, 0.15
DRAFT_PACE = 1.5  # A space that only serves tuning takes half the steps, and longer ones.
FIRST_NOISE, LEAST_NOISE = 0.3, 2e-3
WEAR = 1.0  # An L1 penalty wears down any weight that does not earn its keep.
EVENNESS = 1.5  # Holds the stretches of an axis to one weight.
# The lightest axes are dropped: each up to the first part of the usual distance, and all up to the second.
LIGHT, NEGLIGIBLE = 0.004, 0.02
GOOD_ENOUGH = 1e-3  # A squared error, over the target's variance, that is not worth distorting the space for.
PULL = 1.0  # Holds the axes to their first proportions, where the error does not care.


class Learned(NamedTuple):
    weights: np.ndarray
    noise: float  # A row's own variance, where rows at distance d have a covariance of exp(-d).


def distances_between(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    distances = np.zeros((len(rows), columns.shape[1]), np.float32)
    add_distances(rows, columns, distances)
    return distances


def patch_slopes(
    points: np.ndarray, Y: np.ndarray, groups: np.ndarray, weights: np.ndarray, noise: float
) -> tuple[float, np.ndarray, float]:
    """The weighted squared error of predicting each group from the others, and half its slopes.

    Those are by each coordinate (axes x rows), and by the noise.
    """
    columns, same = np.ascontiguousarray(points.T), groups[:, None] == groups
    alike = np.exp(-np.minimum(distances_between(points, columns), 30))
    inverse = alike + np.float64(1)  # The constant stands for the patch's unknown mean.
    inverse.flat[:: len(points) + 1] += noise
    invert(inverse)
    invert(variances := inverse * same)
    # Products stay in float64. How BLAS rounds them depends on its threads, and must not steer the descent.
    loads = inverse @ (Y - Y.mean(axis=0))
    errors = variances @ loads
    weighted = weights[:, None] * errors
    scaled = variances @ weighted
    by_alike = inverse @ (same * (scaled @ errors.T)) @ inverse - (inverse @ scaled) @ loads.T
    slopes = np.zeros(columns.shape, np.float32)
    add_slopes(columns, -(by_alike + by_alike.T).astype(np.float32) * alike, slopes)
    error, by_noise = np.array([np.sum(weighted * errors), np.trace(by_alike)], np.float32).tolist()
    return error, slopes, by_noise


def _patch(distances: np.ndarray, groups: np.ndarray | None, size: int) -> np.ndarray:
    """The nearest rows. With `groups`, only the first few of each, since they never vouch for each other."""
    if groups is not None:
        order = np.lexsort((distances, groups))
        places = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        turns = places // max(2, size // int(np.count_nonzero(places == 0)))
        return order[np.lexsort((distances[order], turns))[:size]]
    return (
        np.argsort(distances, kind="stable")[:size] if len(distances) <= 4 * size else _least(distances, size)
    )


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """Unlike argpartition, this breaks ties the same way on any CPU."""
    near = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return near[np.argsort(values[near], kind="stable")[:count]]


def learn_weights(
    stretches: np.ndarray, axis_of: np.ndarray, start: np.ndarray, sample: Sample, is_draft: bool = False
) -> Learned:
    """Weights for a Manhattan distance, from `start` on. The weighted stretches of an axis add up to it."""
    rng, size, count = np.random.default_rng(0), sample.size, int(axis_of[-1]) + 1
    stretches = np.ascontiguousarray(stretches, np.float32)
    y = sample.y if sample.n_classes else (sample.y - sample.y.mean()) / (sample.y.std() or 1)
    row_weights = sample.weights.astype(np.float32)
    steps = int(np.clip(size // ROWS_PER_STEP, FEWEST_STEPS, MOST_STEPS))
    steps, pace = (steps // 2, DRAFT_PACE) if is_draft else (steps, 1)
    patch_rows = min(PATCH_ROWS, size - size % FOUR)
    evidence = min(size, steps * patch_rows)
    crowded = sample.groups if np.bincount(sample.groups).max() > patch_rows // 8 and sample.grouped else None
    spreads = np.abs(stretches[rng.permutation(size)[:2000]] - stretches[:2000]).mean(axis=0)
    start = start / (start @ spreads or 1)
    # A patch of one class teaches nothing, so more are drawn around the rare ones.
    odds = np.bincount(sample.y)[sample.y] ** -0.7 if sample.n_classes else np.ones(size)
    odds *= sample.masses
    anchors = rng.choice(size, steps + PATCHES_AT_ONCE, p=odds / odds.sum())

    def placed(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        points = np.zeros((len(rows), count + -count % FOUR), np.float32)
        add_stretches(rows, weights.astype(np.float32), axis_of, points)
        return points

    # The logarithms of each axis's weight, of each stretch's own factor, and of the noise.
    logs = np.append(np.zeros(count + len(start)), np.log(FIRST_NOISE))
    by_axis, by_stretch = logs[:count], logs[count:-1]
    rates = np.r_[np.full(count, AXIS_RATE), STRETCH_RATE * (np.bincount(axis_of) > 1)[axis_of], NOISE_RATE]
    (slope, momentum, energy), usual_error = np.zeros((3, len(logs))), 0.0
    for step in range(steps):
        weights, noise = start * np.exp(by_axis[axis_of] + by_stretch), float(np.exp(logs[-1]))
        if step % PATCHES_AT_ONCE == 0:
            everyone = placed(stretches, weights)
            around = distances_between(everyone[anchors[step:][:PATCHES_AT_ONCE]], everyone.T.copy())
        patch = _patch(around[step % PATCHES_AT_ONCE], crowded, patch_rows)
        rows, own_y = stretches[patch], y[patch, None]
        Y = (own_y == np.unique(own_y) if sample.n_classes else own_y).astype(np.float32)
        error, by_point, by_noise = patch_slopes(
            placed(rows, weights), Y, sample.groups[patch], row_weights[patch], noise + LEAST_NOISE
        )
        # The loss is the error's logarithm, but a quiet patch is not blown up to count as much as any.
        usual_error += (error - usual_error) * max(0.05, 1 / (step + 1))
        unit = 0.3 * error + 0.7 * usual_error + GOOD_ENOUGH * patch_rows
        own = weights * (np.einsum("ip,pi->p", rows, by_point[axis_of]) / unit + WEAR * spreads / evidence)
        slope[:count] = np.bincount(axis_of, own) + PULL * (by_axis - by_axis.sum() / count) / evidence
        slope[count:-1], slope[-1] = own + EVENNESS * by_stretch / evidence, noise * by_noise / unit
        # Adam, slowing to a halt over the second half.
        momentum += 0.2 * (slope - momentum)
        energy += 0.05 * (slope**2 - energy)
        move = momentum / (1 - 0.8 ** (step + 1)) / (np.sqrt(energy / (1 - 0.95 ** (step + 1))) + 1e-8)
        logs -= pace * rates * min(1, 2 - 2 * (step + 1) / steps) * move
    weights = start * np.exp(by_axis[axis_of] + by_stretch)
    kept = _weighty(np.bincount(axis_of, weights * spreads))
    return Learned(weights * kept[axis_of], float(np.exp(logs[-1])) + LEAST_NOISE)


def _weighty(parts: np.ndarray) -> np.ndarray:
    """Which axes to keep, from what each adds to the usual distance."""
    ordered = np.sort(parts)
    least = min(ordered[np.argmax(ordered.cumsum() > NEGLIGIBLE * ordered.sum())], LIGHT * ordered.sum())
    return (parts >= least) & (parts > 0)
