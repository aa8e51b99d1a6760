"""The training rows in an order and in folds that depend on their contents alone, not on names or places."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from nearkin.kernels.models.votes import scramble
from nearkin.tables.columns.column import Lesson, Variable

type Split = tuple[np.ndarray, np.ndarray]
MOST_SPLITS = 5


class Sample(NamedTuple):
    """Shuffled rows, so that any first part is a fair sample."""

    values: np.ndarray
    y: np.ndarray  # Quantities, or classes numbered from the commonest.
    n_classes: int  # 0 for regression.
    groups: np.ndarray  # Rows of one group never vouch for each other. Numbered at random.
    masses: np.ndarray  # Each row's sample weight, over the mean one.
    weights: np.ndarray  # Its weight in scores: that times its class's weight, over the mean again.
    positions: np.ndarray  # In the user's table.
    column_order: np.ndarray  # The order in which to learn from the columns.
    grouped: bool  # Whether the user gave the groups. If not, they are sets of copies.

    @property
    def size(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> Sample:
        # Values are read a column at a time, and plain indexing would lay them out by rows.
        values = self.values[rows] if isinstance(rows, slice) else self.values.T.take(rows, axis=1).T
        by_row = ("y", "groups", "masses", "weights", "positions")
        return self._replace(values=values, **{name: getattr(self, name)[rows] for name in by_row})

    def with_each_class_in(self, head: int) -> Sample:
        """The same rows, with enough of the rare classes among the first `head` to learn from."""
        if not self.n_classes or self.size <= head:
            return self
        counts, least = np.bincount(self.y), head // max(20, 2 * self.n_classes)
        if (np.bincount(self.y[:head], minlength=len(counts)) >= np.minimum(counts, least)).all():
            return self
        places = np.empty(self.size, np.int64)  # Among the rows of its class.
        places[np.argsort(self.y, kind="stable")] = np.arange(self.size) - (counts.cumsum() - counts).repeat(
            counts
        )
        order = np.argsort(places >= least, kind="stable")
        np.random.default_rng(0).shuffle(order[:head])
        return self.take(order)

    def folds(self, count: int) -> np.ndarray:
        """Each row's fold. Groups stay whole."""
        return _ranks(self.groups) % count


def _ranks(values: np.ndarray) -> np.ndarray:
    # NumPy's argsort is at its slowest on a few repeated values, such as counts that are mostly 0.
    if len(np.unique(values[:256])) <= 32:
        return np.searchsorted(np.unique(values), values)
    return np.unique(values, return_inverse=True)[1]


class Hashes(NamedTuple):
    rows: np.ndarray  # Neither the units nor the order of the columns alters them.
    column_order: np.ndarray  # Decided by the columns' contents alone.
    # Equal rows are no copies where the columns allow so few different rows that chance repeats each often.
    equal_rows_are_copies: bool


def hashes_of(values: np.ndarray, variables: Sequence[Variable], seed: int = 0) -> Hashes:
    # Copies of a row may differ in what was learned from the target.
    blank = np.zeros(len(values))
    plain = (blank if each.is_learned else column for each, column in zip(variables, values.T, strict=True))
    ranks = [_ranks(column).astype(np.uint32) + np.uint32(1) for column in plain]
    unordered = sum(scramble(column.astype(np.uint64)) for column in ranks)
    order = np.argsort([scramble(unordered + column).sum() for column in ranks], kind="stable")
    hashes, twins = np.full(len(values), seed % 2**64, np.uint64), float(len(values))
    for position in order:
        hashes = scramble(hashes * np.uint64(0x9E3779B97F4A7C15) + ranks[position])
    # The axes of a text all follow from one cell, so a column's chance of a match counts once.
    for _, pairs in groupby(zip(variables, ranks, strict=True), lambda pair: pair[0].column):
        joint, *more = (own for _, own in pairs)
        for own in more:
            joint = scramble(joint.astype(np.uint64)) + own
        twins *= np.sum(np.square(np.bincount(_ranks(joint) if more else joint) / len(values)))
    return Hashes(hashes, order, twins < 8)


def copy_groups(values: np.ndarray, variables: Sequence[Variable]) -> np.ndarray:
    """A number for each row, shared by its copies."""
    hashes, _, are_copies = hashes_of(values, variables)
    return _ranks(hashes) if are_copies else np.arange(len(values))


def _signatures(members: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """For each set, a hash of the rows in it."""
    sums = np.zeros(members.max() + 1, np.uint64)
    np.add.at(sums, members, scramble(hashes))
    return sums


def _merge(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Join groups that share a copy, unless that would leave too little outside the largest."""
    size = len(groups)
    links = coo_array((np.ones(size, bool), (groups, size + copies)), shape=(2 * size, 2 * size))
    merged = _ranks(connected_components(links, directed=False)[1][groups])
    return merged if np.bincount(merged).max() <= size / 2 else groups


def _over_mean(weights: np.ndarray) -> np.ndarray:
    """Rounded, so that neither the order of the rows nor the unit of the weights shows in the last bits."""
    weights = (
        (weights / (weights.max() or 1)).astype(np.float32).astype(float).clip(min=1e-30 * (weights > 0))
    )
    return weights / (np.sort(weights).mean() or 1)


def shuffle(
    values: np.ndarray, variables: Sequence[Variable], lesson: Lesson,
    masses: np.ndarray, seed: int, class_weights: np.ndarray | None = None,
) -> tuple[Sample, int]:  # fmt: skip
    """The rows as a sample, and how many of them are copies of another."""
    (y, n_classes, groups, _), (hashes, column_order, are_copies) = lesson, hashes_of(values, variables, seed)
    weights = masses = _over_mean(masses)
    if n_classes:
        codes = y.astype(np.int64)
        weights = masses if class_weights is None else _over_mean(masses * class_weights[codes])
        y = np.lexsort((_signatures(codes, hashes), -np.bincount(codes))).argsort()[codes]
    order = np.lexsort((masses, y, hashes))
    copies = _ranks(hashes)
    repeats = len(y) - int(copies.max()) - 1 if are_copies else 0
    if not are_copies:
        # Equal rows are spread through the sample, by their place among their equals.
        hashes[order] = scramble(hashes[order] + np.arange(len(y), dtype=np.uint64))
        order, copies = hashes.argsort(), _ranks(hashes)
    if groups is not None:
        groups = _merge(_ranks(groups), copies)
        copies = _ranks(_signatures(groups, hashes))[groups]
    sample = Sample(
        values, y, n_classes, copies, masses, weights, np.arange(len(y)), column_order, groups is not None
    )
    return sample.take(order), repeats


def groups_of_splits(splits: Sequence[Split], size: int) -> np.ndarray:
    """Rows that a splitter holds out together make a group."""
    groups = np.zeros(size, np.int64)
    for number, (_, test) in enumerate(splits, 1):
        groups[test] = number
    return groups


def held_out(sample: Sample, splits: Sequence[Split] | None, wanted: int) -> list[Split]:
    """Rows to learn from and rows to score, by their place in the sample. About `wanted` are scored."""
    if splits is None:
        count = int(np.clip(sample.size // wanted, 4, 50))
        folds, rounds = sample.folds(count), int(np.clip(round(wanted * count / sample.size), 1, count))
        masks = [(folds != fold, folds == fold) for fold in range(rounds)]
    else:
        masks = [
            (np.isin(sample.positions, train), np.isin(sample.positions, test)) for train, test in splits
        ]
        masks = [(train & ~np.isin(sample.groups, sample.groups[test]), test) for train, test in masks]
    usable = [(train, test) for train, test in masks if train.sum() > 1 and test.any()]
    share = wanted if splits is None else -(-wanted // max(1, len(usable)))
    # Of a row's copies only one is scored, since it would find the others among its neighbours.
    scored = np.ones(sample.size, bool) if sample.grouped else _one_of_each(sample.groups)
    return [(np.flatnonzero(train), np.flatnonzero(test & scored)[:share]) for train, test in usable]


def _one_of_each(groups: np.ndarray) -> np.ndarray:
    chosen, order = np.zeros(len(groups), bool), np.random.default_rng(0).permutation(len(groups))
    chosen[order[np.unique(groups[order], return_index=True)[1]]] = True
    return chosen
