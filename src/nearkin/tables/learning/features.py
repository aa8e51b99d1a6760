"""The candidate axes of a learned space, and the terms from which its directions are built."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.tables.columns.column import Variable
from nearkin.tables.encoding.blocks import Curve, Lookup, level_rows
from nearkin.tables.encoding.scaling import (
    commonest,
    filled,
    knots_of,
    quantities,
    ranked,
    scaled,
    soften,
    softened,
)
from nearkin.tables.learning.sample import Sample
from nearkin.tables.settings import Settings

MOST_ROWS = 20_000
MOST_CLASSES = 48  # Rarer classes are too thin to shape an axis, though they still shape the weights.
MOST_COLUMNS = 800
MOST_TERMS = 640
FOLDS = 5
LEVEL_AXES, LEVEL_TERMS = 10, 40  # How many of a category's commonest levels get one of their own.
BENDS = 4  # In the curve that a quantity adds to a direction.
MOST_PIECES, ROWS_PER_PIECE, PIECES_IN_ALL = 12, 25, 400


class Feature(NamedTuple):
    """A block, with the sample's coordinates as if each row were new: its own label has no part in them."""

    block: Curve | Lookup
    fresh: np.ndarray


def outcomes(sample: Sample) -> tuple[np.ndarray, np.ndarray, int]:
    """The target as a matrix with one entry per row: the entries' columns, their values, and its width."""
    if sample.n_classes:
        width = min(sample.n_classes, MOST_CLASSES)
        return np.minimum(sample.y, width - 1), np.ones(sample.size), width
    return np.zeros(sample.size, np.int64), soften(sample.y, np.sort(sample.y)), 1


def outcome_matrix(sample: Sample) -> np.ndarray:
    entry, value, width = outcomes(sample)
    Y = np.zeros((sample.size, width))
    Y[np.arange(sample.size), entry] = value
    return Y - Y.mean(axis=0)


def correlations(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """How much of the target each centred column explains by itself."""
    return np.square(X.T @ Y).sum(axis=1) / np.maximum(np.einsum("ij,ij->j", X, X), 1e-300)


def features(
    variables: Sequence[Variable], sample: Sample, settings: Settings, wanted: np.ndarray
) -> tuple[list[Feature], list[Feature]]:
    """The axes and the terms, over the first MOST_ROWS rows of the sample."""
    values, wanted = sample.values[:MOST_ROWS], _screened(variables, sample.take(slice(MOST_ROWS)), wanted)
    folds, target = sample.folds(FOLDS), outcomes(sample)
    count = int(np.count_nonzero(wanted))
    room = max(1, MOST_TERMS // count)
    pieces = int(np.clip(min(len(values) // ROWS_PER_PIECE, PIECES_IN_ALL // count), 1, MOST_PIECES))
    axes, terms = [], []
    pairs: list[tuple[Feature, ...]]
    for position in sample.column_order[wanted[sample.column_order]].tolist():
        variable = variables[position]
        if variable.levels is not None:
            pairs = [_category(position, variable.levels, sample, folds, target, room, settings)]
        else:
            drawn = quantities(variable, values[:, position])
            blocks = (_quantity(position, cycle, x, room, pieces, settings) for cycle, x in drawn)
            pairs = [tuple(Feature(each, each(values).astype(np.float32)) for each in two) for two in blocks]
        axes += [axis for axis, _ in pairs]
        terms += [term for _, term in pairs]
    return axes, terms


def _screened(variables: Sequence[Variable], sample: Sample, wanted: np.ndarray) -> np.ndarray:
    """Of very many quantities, only those that correlate best with the target stay wanted."""
    if np.count_nonzero(wanted) <= MOST_COLUMNS:
        return wanted
    Y, strengths = outcome_matrix(sample), []
    for start in range(0, len(variables), 256):
        X = np.nan_to_num(sample.values[:, start : start + 256])
        strengths.append(correlations(X - X.mean(axis=0), Y))
    strength = np.where([each.levels is not None for each in variables], np.inf, np.concatenate(strengths))
    return np.isin(np.arange(len(variables)), np.lexsort((-strength, ~wanted))[:MOST_COLUMNS])


def _quantity(
    position: int, cycle: str, x: np.ndarray, room: int, pieces: int, settings: Settings
) -> tuple[Curve, Curve]:
    ordered = filled(x)
    axis, knots = scaled(position, cycle, ordered, settings.scaling), knots_of(ordered)
    if pieces > 1 and len(axis.knots) > 2:
        axis = _in_pieces(axis, pieces)
    lines = [softened(knots, ordered)]
    if len(knots) > 2 and room > 1:
        ranks = ranked(knots, ordered)
        spread = np.interp(ordered, knots, ranks)
        count = min(BENDS, room - 2, len(knots) - 2)
        bends = np.unique(spread[np.arange(1, count + 1) * len(spread) // (count + 1)])
        lines += [0.3 * ranks, *(0.5 * np.abs(ranks - bend) for bend in bends)]
    gap = np.array([np.interp(np.median(ordered), knots, line) for line in lines])
    term = Curve(position, cycle, knots, np.array(lines).T, gap)
    if settings.missing == "auto" and np.isnan(x).any():
        return _with_gap_axis(axis, 1.0), _with_gap_axis(term, 2.0)
    return axis, term


def _in_pieces(curve: Curve, count: int) -> Curve:
    """Cut a rising scale into stretches that add up to it, so that each can earn a weight of its own."""
    line = curve.table[:, 0]
    cuts = line[
        np.unique(np.searchsorted(line, np.linspace(line[0], line[-1], count + 1)).clip(0, len(line) - 1))
    ]
    return curve._replace(
        table=np.clip(curve.table, cuts[:-1], cuts[1:]), gap=np.clip(curve.gap, cuts[:-1], cuts[1:])
    )


def _with_gap_axis(curve: Curve, height: float) -> Curve:
    return curve._replace(table=np.pad(curve.table, ((0, 0), (0, 1))), gap=np.append(curve.gap, height))


def _category(
    position: int,
    levels: int,
    sample: Sample,
    folds: np.ndarray,
    target: tuple[np.ndarray, np.ndarray, int],
    room: int,
    settings: Settings,
) -> tuple[Feature, Feature]:
    rows = level_rows(sample.values[:, position], levels)
    stand_in = levels if settings.missing == "auto" else commonest(sample.values[:, position])
    rows[rows == levels] = stand_in
    counts = np.bincount(rows, minlength=levels + 2)
    common = np.argsort(-counts, kind="stable")[: max(1, np.count_nonzero(counts))]
    means = fresh_means = np.zeros((0, 0))
    if len(common) > 3:
        means, fresh_means = _target_means(rows, levels + 2, folds, target, sample.masses)

    def feature(marked: np.ndarray, height: float, with_means: bool) -> Feature:
        table = np.zeros((levels + 2, len(marked)))
        table[marked, np.arange(len(marked))] = height
        table[counts == 0] = height * counts[marked] / len(rows)  # The unknown lies amid the known.
        fresh = table[rows[:MOST_ROWS]]
        if with_means:
            table, fresh = np.hstack([table, means]), np.hstack([fresh, fresh_means])
        table[levels] = table[stand_in]
        return Feature(Lookup(position, table), fresh.astype(np.float32))

    if len(common) <= 2:
        return feature(common[:1], 2.0, False), feature(common[:1], 2.0, False)
    most = min(LEVEL_TERMS, 3 * room)
    return feature(common[:LEVEL_AXES], 1.0, len(common) > 3), feature(
        common[:most], 1.5, len(common) > max(most, 3)
    )


def _target_means(
    rows: np.ndarray,
    levels: int,
    folds: np.ndarray,
    target: tuple[np.ndarray, np.ndarray, int],
    masses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Place each level by its mean target: from all rows, and for each row from the other folds alone."""
    (entry, value, width), masses = target, masses / masses.mean()

    def totals(among: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        sums = np.bincount(rows[among] * width + entry[among], (masses * value)[among], levels * width)
        return sums.reshape(levels, width), np.bincount(rows[among], masses[among], levels)[:, None]

    def means(sums: np.ndarray, counts: np.ndarray, prior: float) -> np.ndarray:
        return (sums - counts * sums.sum(axis=0) / max(1, counts.sum())) / (counts + prior)

    sums, counts = totals(slice(None))
    # Levels are drawn to the overall mean as far as their differences could be noise.
    noise = np.mean(masses * value**2) - np.sum((sums.sum(axis=0) / len(rows)) ** 2)
    between = np.sum(counts * means(sums, counts, 1e-9) ** 2) - np.count_nonzero(counts) * noise
    prior = float(np.clip(noise * len(rows) / max(between, 1e-300 + noise), 2, 50))
    table = means(sums, counts, prior)
    spreads, turns = np.linalg.eigh(table.T @ (table * counts) / len(rows))
    kept = slice(-min(3, max(1, width - 1)), None)
    turns = turns[:, kept] * 0.7 / (np.sqrt(max(spreads[-1], 0)) or 1)
    fresh = np.empty((min(len(rows), MOST_ROWS), turns.shape[1]))
    for fold in range(FOLDS):
        fold_sums, fold_counts = totals(folds == fold)
        mine = np.flatnonzero(folds[:MOST_ROWS] == fold)
        fresh[mine] = (means(sums - fold_sums, counts - fold_counts, prior) @ turns)[rows[mine]]
    return table @ turns, fresh
