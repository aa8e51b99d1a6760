"""Columns in which most rows have a value of their own."""

from typing import Self

import numpy as np

from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.names import ID_NAME, LABEL_NAME, YEAR_NAME
from nearkin.tables.columns.number import are_whole, held_numbers
from nearkin.tables.table import Finding

# With fewer rows, values that all differ or count up are no sign of an identifier.
ENOUGH_ROWS = 20
COUNTS_UP = "its numbers count the rows"


def all_differ(values: np.ndarray) -> bool:
    """Whether these are whole numbers, none of them twice."""
    if len(values) < 3 or np.ptp(values) < len(values) - 1:
        return False
    return are_whole(values) and len(np.unique(values)) == len(values)


def seldom_repeats(cells: Cells, share: float) -> bool:
    """Whether the column has more levels than that share of its filled cells."""
    codes, texts = cells.distinct
    filled, named = (
        np.count_nonzero(codes >= 0),
        ID_NAME.search(cells.name_words) or LABEL_NAME.search(cells.name_words),
    )
    # Counting keys is slow where there are very many, and spelling then changes little.
    levels = len(texts) if len(texts) > 50_000 else len(cells.keys[1])
    return bool((filled >= ENOUGH_ROWS or (named and len(texts) == filled > 2)) and levels > filled * share)


class Identifier(Column):
    kind, used, identifies = "identifier", False, True

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        return cls(cells.name, "as asked")

    @classmethod
    def recognise_numbers(cls, cells: Cells) -> Self | None:
        if (values := cells.once(held_numbers)) is None:
            return None
        # pandas and R write their row labels as a first column without a name.
        row_labels = cells.name == "column 1" and "column 2" not in cells.table.names
        named, many = ID_NAME.search(cells.name_words), len(values) >= ENOUGH_ROWS
        # A sample of a numbered table still takes up much of its range, with no number twice.
        dense = many and len(values) > 0.7 * (np.ptp(values) + 1) and not YEAR_NAME.search(cells.name_words)
        if (named or row_labels or dense) and all_differ(values):
            return cls(cells.name, "every row has its own value" if named else COUNTS_UP)
        return None

    @classmethod
    def recognise(cls, cells: Cells) -> Column | None:
        if not seldom_repeats(cells, 0.6):
            return None
        return Presence.or_else(cls(cells.name, "most rows have their own value"), cells)


class Presence(Column):
    """Only whether a cell is filled counts."""

    kind = "presence"

    @classmethod
    def or_else(cls, column: Column, cells: Cells) -> Column:
        """A column that would be left out still tells something if it is often blank."""
        if cells.settings.textbook or np.mean(cells.distinct[0] >= 0) >= 0.95:
            return column
        return cls(cells.name, f"{column.note}, so only whether it is filled is used")

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        return cls(cells.name, "only whether it is filled is used")

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        return (cells.distinct[0] >= 0).astype(float), []
