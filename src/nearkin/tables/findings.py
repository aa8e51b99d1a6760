"""Notice what would mislead someone who trusts a model's score."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearkin.tables.columns.column import Variable
from nearkin.tables.learning.sample import Sample
from nearkin.tables.table import Finding

_ROWS_LOOKED_AT = 20_000


def leaks(variables: Sequence[Variable], sample: Sample, target: str) -> Iterator[Finding]:
    """Columns from which the target follows: rows next to each other in the column agree on it."""
    # Copies lie side by side in a sample, and would agree whatever the column.
    head = sample.values[:_ROWS_LOOKED_AT]
    differs = ((head[1:] < head[:-1]) | (head[1:] > head[:-1])).any(axis=1)
    sample = sample.take(np.flatnonzero(np.append(True, differs)))
    if sample.size < 12 or len({each.column for each in variables}) < 2:
        return
    # By ranks, so that a few extreme targets do not decide.
    y = sample.y if sample.n_classes else np.searchsorted(np.sort(sample.y), sample.y)
    chance = 1 - np.sum(np.square(np.bincount(y) / len(y))) if sample.n_classes else 2 * y.var()
    for variable, values in zip(variables, sample.values.T, strict=True):
        if variable.is_learned or (variable.is_time and not sample.n_classes):
            continue  # A quantity that drifts with time is no leak.
        order = np.argsort(values, kind="stable")
        ordered = np.nan_to_num(values[order], nan=np.finfo(float).max)
        same, steps = ordered[1:] == ordered[:-1], np.diff(y[order])
        misses = (steps != 0).astype(float) if sample.n_classes else np.square(steps)
        # Equal values agree, as a category's or a code's do; or near ones do, as a quantity's.
        readings = [misses[same], *[misses] * (variable.levels is None)]
        if sample.n_classes:  # Each class may begin once, where the value changes.
            misses[np.flatnonzero((steps != 0) & ~same)[: sample.n_classes - 1]] = 0
        enough = max(len(y) / 2, 3 * sample.n_classes)
        if any(len(each) > enough and each.mean() < 0.01 * chance for each in readings):
            message = (
                f"Column {variable.column!r} alone gives {target!r} away. If it is not known beforehand, "
                "the score is too high: leave it out with ignore (--ignore)."
            )
            yield Finding("leak", variable.column, message)


def copies(count: int) -> Iterator[Finding]:
    if count:
        subject = "1 row is a copy" if count == 1 else f"{count:,} rows are copies"
        message = f"{subject} of another in every column used."
        yield Finding("copies", None, message, count)


def ties(distances: np.ndarray, metric: str) -> Iterator[Finding]:
    """`distances` go from some rows to all the others of a sample, nearest first."""
    if distances.shape[1] > 3 and np.mean(distances[:, 0] >= distances[:, -1] * (1 - 1e-9)) > 0.5:
        message = f"Under the metric {metric!r} all rows are equally near, so neighbours say nothing."
        yield Finding("ties", None, message)
