"""One column's cells, as every kind starts from them. Each distinct text is read once.

Nothing here looks from one cell to another, so a fitted column reads a cell alike in any company.
"""

import copy
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.settings import Settings
from nearkin.tables.table import CellError, Finding, Remembering, Table, name_key

# "None" and "-" can be real categories, so they are gaps only among numbers and dates, or not at all.
GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "nat", "\\n")
QUANTITY_GAPS = ("-", "--", "---", "\u2013", "\u2014", "\u2212", "\uff0d", ".", "..", "n.a.")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?")
_FOREIGN = re.compile(r"[\uff01-\uff5e]|[^\D0-9]")
_ARABIC_MARKS = str.maketrans("\u066b\u066c\u066a", ".,%")


def category_key(text: str, cased: int = 0) -> str:
    """What is left of a category once case, spacing, a full stop and a number's spelling are set aside.

    A code of up to `cased` characters keeps its case.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).split())
    key = key.removesuffix(".") or key
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1]
    return key if len(key) <= cased else key.casefold()


class Quantities(NamedTuple):
    """A column read as numbers or as dates."""

    values: np.ndarray
    strays: np.ndarray = np.empty(0, np.int64)  # The rows that hold something else, and now are gaps.
    doubt: CellError | None = None  # Why the values cannot be trusted.
    are_bands: bool = False  # Such as "<5" and ">=5", which are categories.

    @property
    def filled(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]


class Cells(Remembering):
    """One column of a table. If that is a part of `whole`, all of `whole` tells how it is spelled."""

    def __init__(self, table: Table, name: str, settings: Settings, whole: Table | None = None) -> None:
        self.table, self.name, self.settings, self.cells = table, name, settings, table[name]
        self.whole = table if whole is None else whole
        self.general_markers, self.own_markers = settings.gaps_in(name)
        self.gap_keys = _keys_of((*GAPS, *self.general_markers, *self.own_markers))

    def changed_to(self, cells: pa.Array) -> Cells:
        """Other cells in the same place. Messages still quote the original ones."""
        changed = Cells(self.table, self.name, self.settings, self.whole)
        changed.cells, changed.gap_keys = cells, self.gap_keys
        return changed

    def sparing(self, keys: Iterable[str]) -> Cells:
        """The same cells, among which these keys are values, unless the user named them for this column."""
        spared = self.gap_keys.intersection(keys) - _keys_of(("", *self.own_markers))
        if not spared:
            return self
        changed = copy.copy(self)
        for remembered in ("distinct", "keys", "plain_texts", "_answers"):
            vars(changed).pop(remembered, None)
        changed.gap_keys = self.gap_keys - spared
        return changed

    @property
    def name_words(self) -> str:
        """The name in lower case, with `storeId` as `store_id`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name.strip()).casefold()

    @property
    def is_declared(self) -> bool:
        """Whether the user gave this column's kind."""
        return name_key(self.name) in _name_keys(tuple(self.settings.kinds or ()))

    @cached_property
    def written(self) -> tuple[np.ndarray, pa.Array]:
        """Each row's position among the distinct texts (-1 for a null), and those texts."""
        return arrow.distinct(self.cells)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, pa.Array]:
        """As `written`, with -1 for any gap."""
        codes, texts = self.written
        markers = (*self.general_markers, *self.own_markers)
        spellings = {each.strip().lower() for each in markers if category_key(each) in self.gap_keys}
        filled = ~_among(texts, self.gap_keys | spellings)
        if filled.all():
            return codes, texts
        positions = np.append(np.where(filled, np.cumsum(filled) - 1, -1), -1)
        return positions[codes], texts.filter(arrow.to_arrow(filled))

    @cached_property
    def plain_texts(self) -> pa.Array:
        """The distinct texts, with full-width forms and the digits of other scripts in ASCII."""
        texts = self.distinct[1]
        if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
            return texts
        return replaced(
            texts,
            foreign := arrow.matches(texts, r"[\x{ff01}-\x{ff5e}]|[^\P{Nd}0-9]"),
            arrow.to_arrow(list(map(_in_ascii, texts.filter(arrow.to_arrow(foreign)).to_pylist()))),
        )

    @cached_property
    def keys(self) -> tuple[np.ndarray, list[str]]:
        """Each row's position among the sorted category keys (-1 for a gap), and those keys."""
        return self._keyed(0)

    def cased_keys(self, cased: int) -> tuple[np.ndarray, list[str]]:
        """As `keys`, where codes of up to `cased` characters keep their case."""
        return self._keyed(cased) if cased else self.keys

    def _keyed(self, cased: int) -> tuple[np.ndarray, list[str]]:
        codes, texts = self.distinct
        keys = [category_key(text, cased) for text in texts.to_pylist()]
        filled = sorted(key for key in {*keys} if key.casefold() not in self.gap_keys)
        positions = {key: position for position, key in enumerate(filled)}
        return np.array([*(positions.get(key, -1) for key in keys), -1])[codes], filled

    def spread(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a quantity for each distinct text: one for each row, and the rows that hold stray words."""
        codes, texts = self.distinct
        if (unread := np.isnan(values)).any():
            unread[unread] = ~_among(texts.filter(arrow.to_arrow(unread)), frozenset(QUANTITY_GAPS))
        return np.append(values, np.nan)[codes], np.flatnonzero(np.append(unread, False)[codes])

    def doubt(self, texts: np.ndarray, advice: str) -> CellError | None:
        """The error for the first of the distinct texts under a mask, which have two readings."""
        if not texts.any():
            return None
        return self.error(
            int(np.append(texts, False)[self.distinct[0]].argmax()), f"which could have {advice}"
        )

    def quote(self, row: int) -> str:
        """The start of a message about one cell."""
        text = str(Table(["cell"], [self.table[self.name][row : row + 1]]).texts("cell")[0])
        shown = text if len(text) <= 40 else text[:37] + "..."
        return f"Column {self.name!r} has {shown!r} in {self.table.place(row)}"

    def error(self, row: int, problem: str) -> CellError:
        return CellError(f"{self.quote(row)}, {problem}", self.name, self.table.origin(row))

    def hold(self, read: Quantities) -> bool:
        """Whether the cells that could not be read are slips or notes, and no sign of codes or categories."""
        strays, good = len(read.strays), read.filled
        if read.are_bands:
            return False
        if strays == 0 or not arrow.is_text(self.cells):
            return strays == 0 or arrow.is_number(self.cells)
        if strays <= max(len(good) > 1, len(good) / 20):
            return True
        words = len(np.unique(self.distinct[0][read.strays]))
        return words <= 4 and strays <= 4 * len(good) and len(np.unique(good)) > 10

    def require_some(self, read: Quantities, what: str) -> None:
        """Refuse to learn from a column of which nothing could be read."""
        if len(read.strays) and np.isnan(read.values).all() and len(self.distinct[1]) > 4:
            raise self.error(read.strays[0], f"which is not {what}, and nor is any other cell of that column")

    def accept(self, read: Quantities, what: str) -> list[Finding]:
        """Refuse an ambiguous reading, and name stray words."""
        if read.doubt:
            raise read.doubt
        if len(read.strays) == 0:
            return []
        message = f"{self.quote(read.strays[0])}, which is not {what}. Such cells count as gaps."
        return [Finding("stray_word", self.name, message, len(read.strays))]


def replaced(texts: pa.Array, mask: np.ndarray, others: pa.Array) -> pa.Array:
    """`texts`, with `others` in the places under the mask."""
    return pc.replace_with_mask(texts, arrow.to_arrow(mask), others) if len(others) else texts


def _in_ascii(text: str) -> str:
    def plain(found: re.Match[str]) -> str:
        return str(unicodedata.decimal(found[0], unicodedata.normalize("NFKC", found[0])))

    return _FOREIGN.sub(plain, text).translate(_ARABIC_MARKS)


@lru_cache(256)
def _keys_of(texts: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(category_key, texts))


@lru_cache(4)
def _name_keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name_key(str(name)) for name in names)


@lru_cache(256)
def _word_list(words: frozenset[str]) -> pa.Array:
    return arrow.to_arrow(list(words))


def _among(texts: pa.Array, words: frozenset[str]) -> np.ndarray:
    tidy = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return arrow.to_numpy(pc.is_in(tidy, value_set=_word_list(words)), bool)
