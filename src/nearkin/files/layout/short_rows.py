"""Tell a row whose empty last cells were left off from one that lost a cell in the middle."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.layout.records import GAP, QUANTITY, blank, ragged
from nearkin.files.layout.totals import TOTAL
from nearkin.tables.arrow import matches, to_arrow, to_numpy
from nearkin.tables.table import Table

_PLAIN = r"^[-+]?\d+(\.\d+)?$"


class _Column:
    """A column's cells, and what those of the whole rows have in common."""

    def __init__(self, cells: pa.Array, whole: np.ndarray) -> None:
        self.cells = pc.utf8_trim_whitespace(cells)
        self.filled = ~blank(self.cells) & ~matches(self.cells, f"^{GAP}$")
        self.quantities = matches(self.cells, f"^{QUANTITY}$")
        # A file's few whole rows need not show what the column holds, as most of its rows do.
        self.is_numeric = 2 * self.quantities.sum() > self.filled.sum()
        codes = to_numpy(self.cells.dictionary_encode().indices, np.int64, -1) + 1
        # A value that is common in its column belongs there, even if no whole row has it.
        self.common = (np.bincount(codes)[codes] > 2) & (self.quantities == self.is_numeric)
        self.sure = self.cells.filter(to_arrow(whole & self.filled))
        self.is_free_text = not self.is_numeric and 2 * len(pc.unique(self.sure)) > len(self.sure) - 2

    def holds(self, other: _Column) -> np.ndarray:
        """How well each cell of `other` would fit here: 0 not at all, 1 in its kind, 2 in its value too."""
        kind = other.quantities == self.is_numeric
        if not self.is_numeric:
            seen = to_numpy(pc.is_in(other.cells, self.sure), bool)
            if self.is_free_text:
                return np.where(seen, 2, 1 + kind * matches(other.cells, r"\S \S+ \S")) * (kind | seen)
            return np.where(seen, 2, kind)
        known, values = _numbers(self.cells), _numbers(other.cells)
        if np.isnan(known).all():
            return kind.astype(int)
        bulk = np.append(np.nanquantile(known, [0.05, 0.95]), _numbers(self.sure))
        low, high = np.nanmin(bulk), np.nanmax(bulk)
        return kind * (1 + ((low - (high - low) <= values) & (values <= high + (high - low))))


def _numbers(texts: pa.Array) -> np.ndarray:
    values, plain = np.full(len(texts), np.nan), matches(texts, _PLAIN)
    values[plain] = to_numpy(texts.filter(to_arrow(plain)).cast(pa.float64()))
    return values


class ShortRows:
    """Checks a file's batches in turn, in which the cells that a row lacks are nulls."""

    def __init__(self, required: int, aligned: bool) -> None:
        self._required = self._least = required
        self._aligned = aligned  # Between spaces, an empty cell leaves no trace wherever it stands.

    def check(self, table: Table) -> None:
        """Refuse a short row, unless all signs say that only its last cells are missing."""
        names = table.names[: self._required]
        if len(names) == 1 or not table[names[-1]].null_count:
            return
        widths = np.sum([to_numpy(table[name].is_valid(), bool) for name in names], axis=0)
        short = (widths < len(names)) & (widths > 0) & ~matches(table[names[0]], TOTAL)
        if not short.any():
            return
        columns = [_Column(table[name], widths == len(names)) for name in names]
        first = self._least == len(names)
        while self._least > 1 and self._is_optional(columns, widths[short], len(table)):
            self._least -= 1
        wrong = short & (widths < self._least)
        if short.sum() == 1 and len(table) > 10 and columns[-1].filled[:-1].all() and first:
            wrong |= short & (np.arange(len(table)) == len(table) - 1)  # The file may have been cut off.
        # A lost cell moves all those after it, so the row's end would fit better a column to the right.
        gain, best = np.zeros(len(table), int), np.zeros(len(table), int)
        for own, after in reversed(list(pairwise(columns))):
            gain += own.filled * (after.holds(own) - np.maximum(own.holds(own), 2 * own.common))
            best = np.maximum(best, gain)
        wrong |= short & (best > 0)
        if wrong.any():
            row = int(wrong.argmax())
            raise ragged(table.place(row), int(widths[row]), len(names))

    def _is_optional(self, columns: list[_Column], widths: np.ndarray, rows: int) -> bool:
        """Whether the last column that has been needed so far is one that the file leaves off."""
        before, column = columns[self._least - 2 : self._least]
        count = int(np.count_nonzero(widths < self._least))
        if not (widths == self._least - 1).any() and (widths < self._least - 1).sum() < max(3, rows / 10):
            return False
        if not column.filled.any() or (column.is_free_text and not before.is_free_text):
            return True
        if before.is_numeric == column.is_numeric:
            return not self._aligned and count >= max(3, rows / 10)
        return count >= max(2, rows / 50)
