"""Ways to split rows into those that a model learns from and those that it is scored on."""

import numpy as np

from nearkin.tables.learning.sample import Split


def shuffled_splits(units: np.ndarray, strata: np.ndarray, count: int, seed: int) -> list[Split]:
    """Deal whole units (rows with one number) into folds, each with its share of every stratum."""
    _, first, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    count = min(count, len(first))
    # Shuffling by first row makes the folds independent of how units are numbered.
    luck = np.random.default_rng(seed).random(len(units))[first]
    fold_of_unit = np.empty(len(first), dtype=np.int64)
    fold_of_unit[np.lexsort((luck, strata[first]))] = np.arange(len(first)) % count
    folds = fold_of_unit[unit_of_row]
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(count)]


def forward_splits(times: np.ndarray, count: int) -> list[Split]:
    """Score each later stretch of time on all that came strictly before it, the latest stretch first."""
    ordered = np.sort(times)
    edges = np.unique(ordered[len(ordered) * np.arange(1, count + 1) // (count + 1)])
    edges = np.append(edges[edges > ordered[0]], np.inf)
    if len(edges) == 1 and ordered[-1] > ordered[0]:
        edges = np.array([ordered[ordered > ordered[0]][0], np.inf])
    return [
        (np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < end)))
        for start, end in zip(edges[-2::-1], edges[:0:-1], strict=True)
    ]
