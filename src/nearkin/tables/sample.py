"""The training rows in an order, and in folds, that depend on neither their order nor the classes' names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.votes import scramble

Split = tuple[np.ndarray, np.ndarray]
MOST_SPLITS = 5


class Sample(NamedTuple):
    """Shuffled rows, so that any first part is a fair sample."""

    values: np.ndarray
    y: np.ndarray  # Quantities, or classes numbered from the commonest.
    n_classes: int  # 0 for regression.
    groups: np.ndarray  # Rows of one group never vouch for each other. Numbered at random.
    weights: np.ndarray  # Each row's class weight.
    positions: np.ndarray  # In the user's table.

    @property
    def size(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> "Sample":
        values, y, groups, weights, positions = (self[field][rows] for field in (0, 1, 3, 4, 5))  # type: ignore[index]
        return Sample(values, y, self.n_classes, groups, weights, positions)

    def folds(self, count: int) -> np.ndarray:
        """Each row's fold. Groups stay whole."""
        return _ranks(self.groups) % count


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def row_hashes(values: np.ndarray, seed: int = 0) -> tuple[np.ndarray, bool]:
    """A hash of each row that no change of units alters, and whether equal rows are copies.

    They are not where the columns allow so few different rows that chance alone repeats each many times.
    """
    hashes, twins = np.full(len(values), seed % 2**64, np.uint64), float(len(values))
    for column in values.T:
        ranks = _ranks(column)
        twins *= np.sum(np.square(np.bincount(ranks) / len(ranks)))
        hashes = scramble(hashes * np.uint64(0x9E3779B97F4A7C15) + ranks.astype(np.uint64) + np.uint64(1))
    return hashes, twins < 8


def copy_groups(values: np.ndarray) -> np.ndarray:
    """A number for each row, shared by its copies."""
    hashes, are_copies = row_hashes(values)
    return _ranks(hashes) if are_copies else np.arange(len(values))


def _signatures(members: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """For each set, a hash of the rows in it."""
    sums = np.zeros(members.max() + 1, np.uint64)
    np.add.at(sums, members, scramble(hashes))
    return sums


def _merge(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Join groups that share a copy, unless that would leave too little outside the largest."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = len(groups)
    links = coo_array((np.ones(size, bool), (groups, size + copies)), shape=(2 * size, 2 * size))
    merged = _ranks(connected_components(links, directed=False)[1][groups])
    return merged if np.bincount(merged).max() <= size / 2 else groups


def shuffle(
    values: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    weights: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
) -> tuple[Sample, int]:
    """The rows as a sample, and how many of them are copies of another."""
    hashes, are_copies = row_hashes(values, seed)
    if n_classes:
        codes = y.astype(np.int64)
        y = np.lexsort((_signatures(codes, hashes), -np.bincount(codes))).argsort()[codes]
    order = np.lexsort((y, hashes))
    copies = _ranks(hashes)
    repeats = len(y) - int(copies.max()) - 1 if are_copies else 0
    if not are_copies:
        # Equal rows are spread through the sample, by their place among their equals.
        hashes[order] = scramble(hashes[order] + np.arange(len(y), dtype=np.uint64))
        order, copies = hashes.argsort(), _ranks(hashes)
    if groups is not None:
        groups = _merge(_ranks(groups), copies)
        copies = _ranks(_signatures(groups, hashes))[groups]
    return Sample(values, y, n_classes, copies, weights, np.arange(len(y))).take(order), repeats


def groups_of_splits(splits: Sequence[Split], size: int) -> np.ndarray:
    """Rows that a splitter holds out together make a group."""
    groups = np.zeros(size, np.int64)
    for number, (_, test) in enumerate(splits, 1):
        groups[test] = number
    return groups


def held_out(sample: Sample, splits: Sequence[Split] | None, wanted: int, most_folds: int) -> list[Split]:
    """Rows to learn from and rows to score, by their place in the sample; about `wanted` are scored."""
    if splits is None:
        count = int(np.clip(sample.size // wanted, 4, 50))
        folds = sample.folds(count)
        rounds = min(most_folds, count, -(-wanted * count // sample.size)) if sample.size < 4 * wanted else 1
        masks = [(folds != fold, folds == fold) for fold in range(rounds)]
    else:
        masks = [
            (np.isin(sample.positions, train), np.isin(sample.positions, test)) for train, test in splits
        ]
        masks = [(train & ~np.isin(sample.groups, sample.groups[test]), test) for train, test in masks]
    usable = [(train, test) for train, test in masks if train.sum() > 1 and test.any()]
    share = wanted if splits is None else -(-wanted // max(1, len(usable)))
    return [(np.flatnonzero(train), np.flatnonzero(test)[:share]) for train, test in usable]
