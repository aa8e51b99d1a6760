"""Find totals and subtotals: rows whose numbers are the sums or means of a block of other rows."""

from itertools import islice

import numpy as np
import pyarrow.compute as pc

from nearkin.files.source import Source
from nearkin.tables.arrow import is_number, is_text, matches, to_arrow, to_numpy
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.number import read_numbers
from nearkin.tables.settings import Settings
from nearkin.tables.table import Table

_SUMS = (
    r"(?:sub|sous)?tota(?:l[se]?|al|ux)|sum(?:s|me|ma)?|somme|[a-z]*(?:summe|gesamt)|gesamt[a-z]*|overall|all"
    "|итого|всего"
)
_MEANS = r"average|avg|mean|mittelwert|durchschnitt|moyenne|media|promedio|среднее|平均"
TOTAL = rf"(?i)(?:^|[ (*_/-])(?P<word>{_SUMS}|{_MEANS}|[合小总總][计計])(?:$|[ ():*_/.,-])"
_LABEL_BYTES = 80
_EXAMINED, _SUMMED = 60, 12  # Columns: enough evidence, however wide the table is.
_LONG = 20_000  # Rows.
_LEVELS = 4  # Totals that can stand one below the other.


class _Numbers:
    """The table's numbers, with the precision that each was written to."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def steps(self, rows: np.ndarray) -> np.ndarray:
        values, steps = self.values[rows], np.full(self.values[rows].shape, 1e-7)
        for step in 10.0 ** np.arange(-6, 1):
            steps[np.abs(values / step - np.rint(values / step)) < 1e-6] = step
        return steps

    def running(self, left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum and the count of each column's numbers above each row, and then of all."""
        counted = ~np.isnan(self.values) & ~left_out[:, None]
        above = ((1, 0), (0, 0))
        return np.pad(np.where(counted, self.values, 0).cumsum(0), above), np.pad(counted.cumsum(0), above)

    def digits(self, rows: np.ndarray, sums: np.ndarray, counts: np.ndarray, labelled: bool) -> np.ndarray:
        """How many of each row's digits a block's sums or means explain, if they do in most columns."""
        values, steps = self.values[rows], self.steps(rows)
        # Rounded parts need not add up to the rounded whole.
        slack = np.clip(np.abs(values) * (1e-3 if labelled else 1e-9), steps / 2, None) * (1 + 1e-9)
        # Zeros, and cells that repeat a neighbour as a year or a code would, show nothing either way.
        copied = (values == self.values[rows - 1]) | (values == self.values[(rows + 1) % len(self.values)])
        is_sum = (np.abs(values - sums) <= slack) & (counts >= (1 if labelled else 3))
        explained = is_sum.copy()
        if labelled:
            is_mean = np.abs(values - sums / np.maximum(counts, 1)) <= slack
            explained |= (counts >= 2) & ~copied & (is_mean | (values == counts))
        telling = ~np.isnan(values) & (values != 0) & (is_sum | ~copied)
        explained &= telling
        digits = np.where(explained, np.log10(np.abs(np.where(explained, values, 1)) / slack), 0).sum(1)
        return np.where(2 * explained.sum(1) >= telling.sum(1), digits, 0)


def _labelled(numbers: _Numbers, candidates: np.ndarray) -> np.ndarray:
    """The evidence for each candidate: from a block above it, a block below it, or all rows."""
    rows, size = np.flatnonzero(candidates), len(candidates)
    sums, counts = numbers.running(candidates)
    first = np.maximum.accumulate(np.where(np.diff(rows, prepend=-2) > 1, rows, 0))
    last = np.minimum.accumulate(np.where(np.diff(rows, append=size + 1) > 1, rows, size)[::-1])[::-1]
    blocks = [(np.zeros_like(rows), end) for end in (rows, np.full_like(rows, size))]
    blocks.append((rows, np.full_like(rows, size)))
    # In a stack of totals, each further one covers more: all since the last stack that was as high.
    for level in range(_LEVELS):
        edges = np.concatenate([[0], rows[last - first >= level], [size]])
        blocks.append((edges[np.maximum(np.searchsorted(edges, first) - 1, 0)], rows))
        blocks.append((rows, edges[np.searchsorted(edges, last, side="right")]))
    return np.max(
        [numbers.digits(rows, sums[end] - sums[top], counts[end] - counts[top], True) for top, end in blocks],
        0,
    )


def _with_labels(numbers: _Numbers, words: np.ndarray) -> np.ndarray:
    """The totals among the rows with a word for one. Such a word may also be a grade, a town or a brand."""
    candidates = words != ""
    while candidates.any():
        rows, digits = np.flatnonzero(candidates), _labelled(numbers, candidates)
        kinds = np.unique(words[rows], return_inverse=True)[1]
        shares = (np.bincount(kinds, digits > 0) / np.bincount(kinds))[kinds]
        if shares.min() >= 0.7:
            candidates[rows[digits == 0]] = False
            break
        # These are data, so they count in the sums that the other words are judged by.
        candidates[rows[shares == shares.min()]] = False
    return candidates


def _without_labels(numbers: _Numbers, found: np.ndarray) -> np.ndarray:
    """Add the rows that are sums to so many digits that they need no label that we know."""
    found, size = found.copy(), len(found)
    sums, counts = numbers.running(found)
    own, filled = np.nan_to_num(numbers.values), ~np.isnan(numbers.values)
    # Where each row's block starts, and what the totals found since have added to the running sums.
    starts = np.maximum.accumulate(np.where(found, np.arange(size), 0))
    added, start, row, window = np.zeros(own.shape[1]), 0, 0, 64
    while row < size:
        rows = np.arange(row, min(size, row + window))
        tops, digits = np.maximum(starts[rows], start), np.zeros(len(rows))
        for block, count in (
            (sums[rows] - sums[tops], counts[rows] - counts[tops]),
            (sums[rows] - added, counts[rows]),
            (sums[-1] - added - own[rows], counts[-1] - filled[rows]),
        ):
            near = np.flatnonzero(((np.abs(own[rows] - block) <= 0.5) & (np.abs(block) > 0)).any(1))
            digits[near] = np.maximum(
                digits[near], numbers.digits(rows[near], block[near], count[near], False)
            )
        if (hits := rows[(digits >= 5) & ~found[rows]]).size:
            found[hits[0]], added, start, row, window = (
                True,
                added + own[hits[0]],
                hits[0] + 1,
                hits[0] + 1,
                64,
            )
        else:
            row, window = row + window, min(2 * window, 1 << 15)
    return found


def _numbers(table: Table, name: str) -> np.ndarray | None:
    cells = table[name]
    if not (is_number(cells) or (is_text(cells) and matches(cells[:100], r"^\W*\d[\d\W]*$").mean() > 0.3)):
        return None
    values = read_numbers(Cells(table, name, Settings())).values
    return None if np.isnan(values).all() else np.where(np.abs(values) < 1e15, values, np.nan)


def _words(table: Table, numbers: dict[str, np.ndarray]) -> np.ndarray:
    """Each row's word for a total, or ""."""
    words = np.full(len(table), "", object)
    for name in table.names[:_EXAMINED]:
        if not is_text(cells := table[name]):
            continue
        short = to_numpy(pc.binary_length(cells), np.int64, 0) <= _LABEL_BYTES
        rows = np.flatnonzero(short & np.isnan(numbers.get(name, np.nan)))
        labels = cells if len(rows) == len(cells) else cells.take(to_arrow(rows))
        if len(rows) and matches(pc.unique(labels), TOTAL).any():
            marked = matches(labels, TOTAL) & (words[rows] == "")
            found = pc.extract_regex(labels.filter(to_arrow(marked)), TOTAL).field("word")
            words[rows[marked]] = pc.utf8_lower(found).to_pylist()
    return words


def _may_have_sums(values: np.ndarray) -> bool:
    """A long table is searched only if there is a sum among its first rows, or one of all rows at an end."""
    if len(values) <= _LONG or (np.abs(np.nansum(values, 0) - 2 * values[[0, -1]]) <= 0.5).any():
        return True
    return bool(_without_labels(_Numbers(values[:_LONG]), np.zeros(_LONG, bool)).any())


def without_totals(table: Table, source: Source) -> Table:
    read = ((name, _numbers(table, name)) for name in table.names[:_EXAMINED])
    columns = dict(islice(((name, values) for name, values in read if values is not None), _SUMMED))
    if not columns or len(table) < 3:
        return table
    numbers, words = _Numbers(np.array(list(columns.values())).T), _words(table, columns)
    found = _with_labels(numbers, words)
    if (words != "").any() or _may_have_sums(numbers.values):
        found = _without_labels(numbers, found)
    if not found.any():
        return table
    place, more = table.place(int(found.argmax())), int(found.sum()) - 1
    others = f", and {more:,} more like it" * (more > 0)
    source.notes.append(f"Skipped {place}, which holds the totals or means of other rows{others}.")
    return table.take(~found)
