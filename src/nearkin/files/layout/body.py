"""What a file's columns hold, and so whether a row near the top is data."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from nearkin.files.layout.records import count_filled, is_gap, is_quantity

TOP = 60  # The header is among these rows.
_PLAIN = re.compile(r"[0-9]+(\.[0-9]+)?")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")

# What people put for a number that they do not have exactly.
_EXCUSE = re.compile(
    r"(?i)([<>≤≥~]=?|about|approx\.?|ca?\.|over|under) ?\d.*|unknown|missing|refused|not .*|tb[cd]"
)


class _Column(NamedTuple):
    counts: Counter[str]  # Of all the first rows, the header's too.
    values: set[str]  # Those of the later rows, less gaps.
    is_numeric: bool
    is_repeating: bool


class Body:
    """The columns, judged from the later half of the first rows."""

    def __init__(self, rows: list[list[str]]) -> None:
        body = rows[min((len(rows) + 1) // 2, len(rows) - 1, TOP) :]
        self.rows, self.width = len(rows), Counter(map(len, body)).most_common(1)[0][0]
        self.filled = max(map(count_filled, body))
        self._columns = []
        whole, later = ([row for row in part if len(row) >= self.width] for part in (rows, body))
        for cells, column in zip(zip(*whole, strict=False), zip(*later, strict=False), strict=False):
            counts, first = Counter(cells), [cell for cell in column[:20] if not is_gap(cell)]
            numeric = 2 * sum(map(is_quantity, first)) > len(first)
            repeating = len(column) >= 4 and all(counts[cell] > 1 for cell in column)
            self._columns.append(_Column(counts, set(filter(None, column)), numeric, repeating))

    def _cells(self, row: list[str]) -> Iterator[tuple[str, _Column]]:
        return (pair for pair in zip(row, self._columns, strict=False) if not is_gap(pair[0]))

    def header_votes(self, row: list[str]) -> int:
        """Cells that are unlike their columns, less the cells that are like them."""
        words, numbers = 0, []
        for cell, (counts, _, numeric, repeating) in self._cells(row):
            if not numeric:
                words += -1 if counts[cell] > 2 else repeating and counts[cell] < 2
            elif is_quantity(cell):
                numbers.append((cell, counts[cell]))
            else:
                words += 1
        named = words > 0 or (row[0] == "" and self._columns[0].is_numeric)
        return words + len(numbers) * (1 if self._is_axis(numbers, named) else -1)

    def _is_axis(self, numbers: list[tuple[str, int]], beside_a_name: bool) -> bool:
        """Whether numbers (with their counts in their columns) are headings, such as years or wavelengths."""
        if len(numbers) < 2 or self.rows < 10 or not all(_PLAIN.fullmatch(cell) for cell, _ in numbers):
            return False
        steps = {float(after[0]) - float(before[0]) for before, after in pairwise(numbers)}
        unseen = all(count == 1 for _, count in numbers)
        counting = len(steps) == 1 and len(numbers) > 2
        telling = (counting and (unseen or len(numbers) > 5)) or (beside_a_name and unseen and steps == {1})
        return min(steps) > 0 and (telling or (beside_a_name and len(numbers) > 5))

    def is_named_by(self, row: list[str]) -> bool:
        """Whether a row has a cell above each column that holds more than a note."""
        used = [i for i, column in enumerate(self._columns) if len(column.values) > 1 or column.is_numeric]
        return count_filled(row) > 1 and all(i < len(row) and row[i] for i in used)

    def _words_for_numbers(self, row: list[str]) -> list[str] | None:
        """A row's cells in the columns of numbers, unless one of them shows that the row is data."""
        words = [cell for cell, column in self._cells(row) if column.is_numeric]
        marker = len(set(words)) == 1 and words[0].isalpha() and len(words[0]) > 6  # Such as "missing".
        numeric = any(is_quantity(word) or _EXCUSE.fullmatch(word) for word in words)
        return None if numeric or (marker and count_filled(row) == len(words)) else words

    def is_units(self, row: list[str], header: list[str]) -> bool:
        """Whether a row has short words, found nowhere below, in place of all its numbers."""
        # A note in the margin says nothing about the row that it stands beside.
        named = [cell if name else "" for cell, name in zip(row, header, strict=False)]
        cells = [(cell, column) for cell, column in self._cells(named) if column.values]
        others = [cell for cell, column in cells if not column.is_numeric and not _BRACKETED.fullmatch(cell)]
        unseen = all(column.counts[cell] < 2 for cell, column in cells)
        return unseen and len(self._words_for_numbers(named) or ()) > 2 * len(others)

    def is_heading(self, row: list[str], header: list[str]) -> bool:
        """Whether a row below the header has more headings, such as questions or the names of options."""
        if (words := self._words_for_numbers(row)) is None:
            return False
        # The column of a tick box holds nothing but its own heading.
        ticks = sum(column.values == {cell} and column.counts[""] > 1 for cell, column in self._cells(row))
        others = [(cell, column) for cell, column in self._cells(row) if column.values - {cell}]
        if any(column.counts[cell] > 1 + (cell in header) for cell, column in others):
            return False
        strangers = [cell for cell, column in others if column.is_repeating and not column.is_numeric]
        if any(cell and not name for cell, name in zip(row[1:], header[1:], strict=False)):
            return len(words) + len(strangers) + ticks >= 2
        # Without headings that span columns, a row of rare values must not pass for one.
        worded = any(
            cell.endswith("?") or cell.count(" ") > 1 or cell in header for cell in words + strangers
        )
        enough = len(words) + len(strangers) >= 2 if worded else len(set(words)) >= 3
        return enough and count_filled(row) >= count_filled(header)
