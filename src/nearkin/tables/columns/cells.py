"""One column's cells, as every kind starts from them. Each distinct text is read once."""

import re
import unicodedata
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.settings import Settings
from nearkin.tables.table import CellError, Finding, Remembering, Table

# "None" and "-" can be real categories, so they are gaps only among numbers and dates, or not at all.
GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "nat", "\\n")
QUANTITY_GAPS = ("-", "--", "\u2013", "\u2014", ".", "..", "n.a.")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?")


def category_key(text: str) -> str:
    """What is left of a category once case, spacing, a full stop and a number's spelling are set aside."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    key = key.removesuffix(".") or key
    whole = _WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


class Quantities(NamedTuple):
    """A column read as numbers or as dates."""

    values: np.ndarray
    strays: np.ndarray = np.empty(0, np.int64)  # The rows that hold something else, and now are gaps.
    spelling: Any = None  # The decimal mark, or whether the day comes first.
    percent: bool = False
    doubt: CellError | None = None  # Why the values cannot be trusted.

    @property
    def filled(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]


class Cells(Remembering):
    """One column of a table. If that is a part of `whole`, all of `whole` tells how it is spelled."""

    def __init__(self, table: Table, name: str, settings: Settings, whole: Table | None = None) -> None:
        self.table, self.name, self.settings, self.cells = table, name, settings, table[name]
        self.whole = table if whole is None else whole
        self.gap_keys = {*GAPS, *map(category_key, settings.missing_values)}

    def changed_to(self, cells: pa.Array) -> Cells:
        """Other cells in the same place. Messages still quote the original ones."""
        changed = Cells(self.table, self.name, self.settings, self.whole)
        changed.cells = cells
        return changed

    @property
    def name_words(self) -> str:
        """The name in lower case, with `storeId` as `store_id`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name.strip()).casefold()

    @cached_property
    def distinct(self) -> tuple[np.ndarray, pa.Array]:
        """Each row's position among the distinct texts (-1 for a gap), and those texts."""
        codes, texts = arrow.distinct(self.cells)
        filled = ~_among(texts, {*self.gap_keys, *self.settings.missing_values})
        return np.append(np.where(filled, np.cumsum(filled) - 1, -1), -1)[codes], texts.filter(
            arrow.to_arrow(filled)
        )

    @cached_property
    def keys(self) -> tuple[np.ndarray, list[str]]:
        """Each row's position among the sorted category keys (-1 for a gap), and those keys."""
        codes, texts = self.distinct
        keys = [category_key(text) for text in texts.to_pylist()]
        positions = {key: position for position, key in enumerate(sorted({*keys} - self.gap_keys))}
        return np.array([*(positions.get(key, -1) for key in keys), -1])[codes], list(positions)

    def spread(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a quantity for each distinct text: one for each row, and the rows that hold stray words."""
        codes, texts = self.distinct
        unread = np.isnan(values)
        unread[unread] = ~_among(texts.filter(arrow.to_arrow(unread)), set(QUANTITY_GAPS))
        return np.append(values, np.nan)[codes], np.flatnonzero(np.append(unread, False)[codes])

    def doubt(self, text: int | None, advice: str) -> CellError | None:
        """The error for a distinct text that has two readings."""
        if text is None:
            return None
        return self.error(int((self.distinct[0] == text).argmax()), f"which could have {advice}")

    def quote(self, row: int) -> str:
        """The start of a message about one cell."""
        text = str(self.table.take([row]).texts(self.name)[0])
        shown = text if len(text) <= 40 else text[:37] + "..."
        return f"Column {self.name!r} has {shown!r} in {self.table.place(row)}"

    def error(self, row: int, problem: str) -> CellError:
        return CellError(f"{self.quote(row)}, {problem}", self.name, self.table.origin(row))

    def hold(self, read: Quantities) -> bool:
        """Whether the cells that could not be read are slips or notes, and no sign of codes or categories."""
        strays, good = len(read.strays), read.filled
        if strays == 0 or not arrow.is_text(self.cells):
            return strays == 0 or arrow.is_number(self.cells)
        if strays <= max(len(good) > 1, len(good) / 20):
            return True
        words = len(np.unique(self.distinct[0][read.strays]))
        return words <= 4 and strays <= 4 * len(good) and len(np.unique(good)) > 10

    def accept(self, read: Quantities, what: str) -> list[Finding]:
        """Refuse an ambiguous reading, and name stray words."""
        if read.doubt:
            raise read.doubt
        if len(read.strays) == 0:
            return []
        if np.isnan(read.values).all() and len(self.distinct[1]) > 4:
            raise self.error(read.strays[0], f"which is not {what}, and nor is any other cell of that column")
        message = f"{self.quote(read.strays[0])}, which is not {what}. Such cells count as gaps."
        return [Finding("stray_word", self.name, message, len(read.strays))]


def _among(texts: pa.Array, words: set[str]) -> np.ndarray:
    tidy = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return arrow.to_numpy(pc.is_in(tidy, value_set=arrow.to_arrow(list(words))), bool)
