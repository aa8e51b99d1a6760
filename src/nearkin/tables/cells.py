"""Turn a column's cells into numbers, dates or category keys. Each distinct text is read once."""

import re
import unicodedata
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.dates import DAY, SPREADSHEET_1970, in_zone, parse_dates, typed_seconds
from nearkin.tables.numbers import parse_numbers, plain_numbers
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table

# "None" and "-" can be real categories, so they are gaps only among numbers and dates, or not at all.
GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "nat", "\\n")
QUANTITY_GAPS = ("-", "--", "\u2013", "\u2014", ".", "..", "n.a.")
TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}
LARGEST = 1e150  # Squares of anything larger would overflow.
# Only known units count, since "12 B" and "4th" are as likely to be codes.
_UNITS = (
    "[kmµ]?g|[kcm]?m|[km]m?²|m2|m?l|lbs?|oz|ft|in|mi|miles|sq ?ft|mph|km/h|°[cf]?|k?wh?|hp|cc|bpm|mmhg|kcal"
    "|(?:[mµ]?g|mmol)/d?l|[kmg]b|ms|secs?|mins?|h|hrs?|hours|days|weeks|months|years|yrs?"
)
_MEASURE = rf"(?i)^\s*[-+]?\d(?:[\d.,]*\d)? ?(?P<unit>{_UNITS})\s*$"
_UNIT_SAMPLE = 1000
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
    strays: np.ndarray  # The rows that hold something else, and now are gaps.
    spelling: Any = None  # The decimal mark, or whether the day comes first.
    percent: bool = False
    doubt: str | None = None  # Why the values cannot be trusted.


class Cells:
    """One column of a table."""

    def __init__(self, table: Table, name: str, settings: Settings) -> None:
        self.table, self.name, self.settings, self.cells = table, name, settings, table[name]
        self.gap_keys = {*GAPS, *map(category_key, settings.missing_values)}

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

    def unit(self) -> str | None:
        """The unit that follows every number of the column, as in "61 kg"."""
        if not arrow.is_text(self.cells) or not arrow.matches(self.cells[:_UNIT_SAMPLE], _MEASURE).any():
            return None
        texts = self.distinct[1].filter(arrow.to_arrow(arrow.matches(self.distinct[1], r"\d")))
        if len(texts) < max(3, len(self.distinct[1]) - 4) or not arrow.matches(texts, _MEASURE).all():
            return None
        units = pc.unique(pc.utf8_lower(pc.extract_regex(texts, _MEASURE).field("unit"))).to_pylist()
        return units[0] if len(units) == 1 else None

    def without(self, unit: str | None) -> Cells:
        """These cells, less that unit after each number."""
        if unit is None or not arrow.is_text(self.cells):
            return self
        bare = Cells(self.table, self.name, self.settings)
        bare.cells = pc.replace_substring_regex(self.cells, rf"(?i)(\d)\s*{unit}\s*$", r"\1")
        return bare

    def text(self, row: int) -> str:
        return str(self.table.take([row]).texts(self.name)[0])

    def numbers(self, usual: str | None = None) -> Quantities:
        """Read numbers. `usual` is the decimal mark that the column had in training."""
        read = self._numbers(usual)
        values, huge = read.values, np.abs(read.values) > LARGEST
        for marker in self.settings.missing_values:
            if re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", marker.strip()):
                code = float(marker.replace(",", "."))
                huge &= values != code
                values[values == code] = np.nan
        huge[read.strays] = True
        values[huge] = np.nan
        values += 0.0  # Minus zero becomes zero.
        return read._replace(strays=np.flatnonzero(huge))

    def _numbers(self, usual: str | None) -> Quantities:
        none = np.empty(0, np.int64)
        if arrow.is_number(self.cells) or pa.types.is_boolean(self.cells.type):
            return Quantities(arrow.to_numpy(self.cells), none)
        if pa.types.is_duration(self.cells.type):
            return Quantities(typed_seconds(self.cells), none)
        quick = arrow.is_text(self.cells) and self.settings.decimal != ","
        if quick and (values := plain_numbers(self.cells)) is not None:
            return Quantities(values, none, None if (np.rint(values) == values).all() else ".")
        read = parse_numbers(self.distinct[1], self.table, self.settings.decimal, usual)
        doubt = self._doubt(read.doubtful, "a decimal or thousands mark: set decimal (--decimal)")
        return Quantities(*self._spread(read.values), read.decimal, read.percent, doubt)

    def dates(self, usual: bool | None = None, zone: str | None = None) -> Quantities:
        """Read dates or times. `usual` is whether the day came first in training, and `zone` was its zone."""
        if pa.types.is_temporal(self.cells.type):
            return Quantities(typed_seconds(in_zone(self.cells, zone)), np.empty(0, np.int64))
        orders = (self.settings.day_first, self.table.habits.get("day_first"), usual)
        order = next((each for each in orders if each is not None), None)
        if arrow.matches(self.distinct[1], r"^\s*\d{5}([.,]\d+)?\s*$").all():
            serials = self.numbers()
            return Quantities(np.round((serials.values - SPREADSHEET_1970) * DAY), serials.strays)
        read = parse_dates(self.distinct[1], order)
        if read.day_first is not None:
            order = self.table.habits["day_first"] = read.day_first
        advice = "the day or the month first: set day_first (--day-first or --month-first)"
        return Quantities(*self._spread(read.values), order, doubt=self._doubt(read.doubtful, advice))

    def truths(self) -> Quantities:
        codes, keys = self.keys
        known = TRUTHS | {"1": 1.0, "0": 0.0}
        values = np.array([*(known.get(key, np.nan) for key in keys), np.nan])[codes]
        return Quantities(values, np.flatnonzero(np.isnan(values) & (codes >= 0)))

    def _spread(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes, texts = self.distinct
        unread = np.isnan(values)
        unread[unread] = ~_among(texts.filter(arrow.to_arrow(unread)), set(QUANTITY_GAPS))
        return np.append(values, np.nan)[codes], np.flatnonzero(np.append(unread, False)[codes])

    def _doubt(self, text: int | None, advice: str) -> str | None:
        if text is None:
            return None
        return f"{self.quote(int((self.distinct[0] == text).argmax()))}, which could have {advice}"

    def quote(self, row: int) -> str:
        """The start of a message about one cell."""
        text = self.text(row)
        shown = text if len(text) <= 40 else text[:37] + "..."
        return f"Column {self.name!r} has {shown!r} in {self.table.place(row)}"

    def accept(self, read: Quantities, what: str) -> list[Finding]:
        """Refuse an ambiguous reading, and name stray words."""
        if read.doubt:
            raise ValueError(read.doubt)
        if len(read.strays) == 0:
            return []
        message = f"{self.quote(int(read.strays[0]))}, which is not {what}"
        if np.isnan(read.values).all() and len(self.distinct[1]) > 4:
            raise ValueError(f"{message}, and nor is any other cell of that column")
        return [Finding("stray_word", self.name, f"{message}. Such cells count as gaps.", len(read.strays))]


def _among(texts: pa.Array, words: set[str]) -> np.ndarray:
    tidy = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return arrow.to_numpy(pc.is_in(tidy, value_set=arrow.to_arrow(list(words))), bool)
