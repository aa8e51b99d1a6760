"""A column of numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.columns.boolean import read_truths
from nearkin.tables.columns.cells import Cells, Quantities
from nearkin.tables.columns.column import Lesson, Typed, Variable
from nearkin.tables.columns.date_spellings import typed_seconds
from nearkin.tables.columns.measure import Measure
from nearkin.tables.columns.names import CODE_NAME, ID_NAME
from nearkin.tables.columns.number_spellings import parse_numbers, plain_numbers
from nearkin.tables.table import Finding

LARGEST = 1e150  # Squares of anything larger would overflow.
# Only known units count, since "12 B" and "4th" are as likely to be codes.
_UNITS = (
    "[kmµ]?g|[kcm]?m|[km]m?²|m2|m?l|lbs?|oz|ft|in|mi|miles|sq ?ft|mph|km/h|°[cf]?|k?wh?|hp|cc|bpm|mmhg|kcal"
    "|(?:[mµ]?g|mmol)/d?l|[kmg]b|ms|secs?|mins?|h|hrs?|hours|days|weeks|months|years|yrs?"
)
_MEASURE = rf"(?i)^\s*[-+]?\d(?:[\d.,]*\d)? ?(?P<unit>{_UNITS})\s*$"
_UNIT_SAMPLE = 1000


def read_numbers(cells: Cells, usual: str | None = None) -> Quantities:
    """`usual` is the decimal mark that the column had in training."""
    read = _parsed(cells, usual)
    values, huge = read.values, np.abs(read.values) > LARGEST
    for marker in cells.settings.missing_values:
        if re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", marker.strip()):
            code = float(marker.replace(",", "."))
            huge &= values != code
            values[values == code] = np.nan
    huge[read.strays] = True
    values[huge] = np.nan
    values += 0.0  # Minus zero becomes zero.
    return read._replace(strays=np.flatnonzero(huge))


def _parsed(cells: Cells, usual: str | None) -> Quantities:
    own, given = cells.cells, cells.table.spelling.given_decimal or cells.settings.decimal
    if arrow.is_number(own) or pa.types.is_boolean(own.type):
        return Quantities(arrow.to_numpy(own))
    if pa.types.is_duration(own.type):
        return Quantities(typed_seconds(own))
    if arrow.is_text(own) and given != "," and (values := plain_numbers(own)) is not None:
        return Quantities(values, spelling=None if (np.rint(values) == values).all() else ".")
    read = parse_numbers(cells.distinct[1], cells.whole, given, usual)
    doubt = cells.doubt(read.doubtful, "a decimal or thousands mark: set decimal (--decimal)")
    return Quantities(*cells.spread(read.values), read.decimal, read.percent, doubt)


def held_numbers(cells: Cells) -> np.ndarray | None:
    """The numbers other than gaps, if that is what the column holds."""
    own = cells.cells
    may_hold = arrow.is_text(own) or arrow.is_number(own) or pa.types.is_duration(own.type)
    return read.filled if may_hold and cells.hold(read := cells.once(read_numbers)) else None


def are_whole(values: np.ndarray) -> bool:
    return len(values) > 0 and np.array_equal(values, np.rint(values))


def has_leading_zeros(cells: Cells) -> bool:
    """Whether a column of whole numbers spells some of them as 007."""
    return arrow.is_text(cells.cells) and bool(arrow.matches(cells.cells, r"^\s*0\d+\s*$").any())


def _unit(cells: Cells) -> str | None:
    """The unit that follows every number of the column, as in "61 kg"."""
    if not arrow.is_text(cells.cells) or not arrow.matches(cells.cells[:_UNIT_SAMPLE], _MEASURE).any():
        return None
    texts = cells.distinct[1].filter(arrow.to_arrow(arrow.matches(cells.distinct[1], r"\d")))
    if len(texts) < max(3, len(cells.distinct[1]) - 4) or not arrow.matches(texts, _MEASURE).all():
        return None
    units = pc.unique(pc.utf8_lower(pc.extract_regex(texts, _MEASURE).field("unit"))).to_pylist()
    return units[0] if len(units) == 1 else None


@dataclass(frozen=True, eq=False)
class Number(Measure):
    kind = "number"

    decimal: str | None = None
    percent: bool = False
    unit: str | None = None

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        if unit := _unit(cells):
            return cls(cells.name, unit=unit)
        if (values := cells.once(held_numbers)) is None:
            return None
        words = cells.name_words
        named_code = (ID_NAME.search(words) and re.search(r"id$|^id", words)) or CODE_NAME.search(words)
        return None if are_whole(values) and (named_code or has_leading_zeros(cells)) else cls(cells.name)

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        return cls(cells.name, unit=_unit(cells))

    def _bare(self, cells: Cells) -> Cells:
        if self.unit is None or not arrow.is_text(cells.cells):
            return cells
        return cells.changed_to(
            pc.replace_substring_regex(cells.cells, rf"(?i)(\d)\s*{self.unit}\s*$", r"\1")
        )

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        read = (cells := self._bare(cells)).once(read_numbers)
        column = replace(self, decimal=self.decimal or read.spelling, percent=self.percent or read.percent)
        return Typed(column.spanning(read.values), read.values, cells.accept(read, "a number"))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        read = read_numbers(cells := self._bare(cells), self.decimal)
        if len(read.strays) and (self.low, self.high) == (0, 1):  # Ones and zeros may come as yes and no.
            read = min(read, read_truths(cells), key=lambda each: len(each.strays))
        # Spreadsheets store 12% as 0.12, and people type it as 12.
        fractions = read.percent and not self.percent and -1 <= self.low < self.high <= 1
        return read.values / 100 if fractions else read.values, cells.accept(read, "a number")

    @property
    def variables(self) -> list[Variable]:
        return [Variable(self.name, is_measure=True)]

    def stored(self, cells: pa.Array, values: np.ndarray) -> pa.Array:
        gaps = np.isnan(values[:, 0])
        is_typed = arrow.is_number(cells) and cells.null_count == gaps.sum()
        return cells if is_typed else arrow.with_gaps(values[:, 0], gaps, pa.float64())

    def traps(self, values: np.ndarray) -> Iterator[Finding]:
        return missing_code(self.name, values)

    def out_of_range(self, values: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
        outside = self._beyond(x := values[:, 0], 0.5)
        if self.low > max(1, self.high / 1000):  # Far by their ratio.
            outside |= (x > 0) & (x < self.low / 20)
        return outside, self._name_far(x[outside], " Is it in other units?")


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
