"""Notice what would mislead someone who trusts a model's score."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from nearkin.tables.columns import Column
from nearkin.tables.sample import Sample
from nearkin.tables.table import Finding

_ROWS_LOOKED_AT = 20_000


def missing_code(name: str, values: np.ndarray) -> Iterator[Finding]:
    """A whole number at one end of a column that repeats, and stands apart from the real values."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 6:
        return
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        code, others = levels[end], levels[rest]
        if counts[end] < 2 or code != round(code):
            continue
        apart, shares = abs(code - others[end]), np.cumsum(counts[rest]) / counts[rest].sum()
        bulk = np.ptp(others[np.searchsorted(shares, [0.25, 0.75])])
        lone_negative = code < 0 <= others[0] and len(levels) > 12
        nines = re.fullmatch(r"-?9{2,}[0-9]?|-9", f"{code:.0f}") and apart > max(bulk, np.ptp(others) / 4)
        false_zero = (
            code == 0 and end == 0 and len(levels) > 30 and apart > bulk and counts[end] < counts.sum() / 2
        )
        if lone_negative or nines or false_zero or (counts[end] > 2 and apart > 2 * np.ptp(others)):
            message = (
                f"Column {name!r} has {code:.0f} in {counts[end]:,} rows, apart from its other values. "
                f"If that stands for a gap, add it to missing_values (--missing-value={code:.0f})."
            )
            yield Finding("missing_code", name, message, int(counts[end]))


def leaks(columns: Sequence[Column], sample: Sample, target: str) -> Iterator[Finding]:
    """Columns from which the target follows: rows next to each other in the column agree on it."""
    # Copies lie side by side in a sample, and would agree whatever the column.
    head = sample.values[:_ROWS_LOOKED_AT]
    differs = ((head[1:] < head[:-1]) | (head[1:] > head[:-1])).any(axis=1)
    sample = sample.take(np.flatnonzero(np.append(True, differs)))
    if sample.size < 12 or len(columns) < 2:
        return
    # By ranks, so that a few extreme targets do not decide.
    y = sample.y if sample.n_classes else np.searchsorted(np.sort(sample.y), sample.y)
    chance = 1 - np.sum(np.square(np.bincount(y) / len(y))) if sample.n_classes else 2 * y.var()
    for column, values in zip(columns, sample.values.T, strict=True):
        if column.kind == "date" and not sample.n_classes:
            continue  # A quantity that drifts with time is no leak.
        order = np.argsort(values, kind="stable")
        ordered = np.nan_to_num(values[order], nan=np.finfo(float).max)
        same, steps = ordered[1:] == ordered[:-1], np.diff(y[order])
        misses = (steps != 0).astype(float) if sample.n_classes else np.square(steps)
        if column.kind == "category":
            misses = misses[same]
        elif sample.n_classes:  # Each class may begin once, where the value changes.
            misses[np.flatnonzero((steps != 0) & ~same)[: sample.n_classes - 1]] = 0
        if len(misses) > max(len(y) / 2, 3 * sample.n_classes) and misses.mean() < 0.01 * chance:
            message = (
                f"Column {column.name!r} alone gives {target!r} away. If it is not known beforehand, "
                "the score is too high: leave it out with ignore (--ignore)."
            )
            yield Finding("leak", column.name, message)


def date_order(column: Column, values: np.ndarray) -> Iterator[Finding]:
    steps = np.diff(values[~np.isnan(values)])
    if (
        column.kind == "date"
        and np.count_nonzero(steps) >= 9
        and min((steps < 0).sum(), (steps > 0).sum()) <= len(steps) / 1000
    ):
        message = (
            f"The rows are in order of {column.name!r}. To predict later rows, score forward in time "
            "(--time, or a time splitter as cv): shuffled rows score too high."
        )
        yield Finding("date_order", column.name, message)


def left_out(columns: Sequence[Column]) -> Iterator[Finding]:
    for column in columns:
        if column.kind in ("identifier", "text", "constant"):
            yield Finding("left_out", column.name, f"Column {column.name!r} is left out: {column.note}.")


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


def out_of_range(column: Column, values: np.ndarray, outside: np.ndarray) -> Iterator[Finding]:
    if outside.any():
        shown = [values[outside][0], column.low, column.high]
        texts = [
            str(np.datetime64(int(each), "s"))[:10] if column.kind == "date" else f"{each:g}"
            for each in shown
        ]
        message = (
            f"Column {column.name!r} has values such as {texts[0]}, far outside the range it had in training "
            f"({texts[1]} to {texts[2]}).{' Is it in other units?' * (column.kind == 'number')}"
        )
        yield Finding("out_of_range", column.name, message, int(outside.sum()))
