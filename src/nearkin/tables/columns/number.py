"""A column of numbers."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow
from nearkin.tables.columns.boolean import read_truths
from nearkin.tables.columns.cells import Cells, Quantities
from nearkin.tables.columns.column import Lesson, Typed, Variable
from nearkin.tables.columns.date_spellings import durations, typed_seconds
from nearkin.tables.columns.markers import gap_codes, markers_spared, screened, with_markers
from nearkin.tables.columns.measure import Measure
from nearkin.tables.columns.names import CODE_NAME, ID_NAME
from nearkin.tables.columns.number_spellings import Readings, mark_shown, plain_numbers, readings, shows_a_dot
from nearkin.tables.columns.units import DURATIONS, MAGNITUDES, likely_unit, without_unit
from nearkin.tables.table import CellError, Finding

_UNIT_SAMPLE = 2000
_FEW_LEVELS = 10
_EITHER_MARK = "a decimal or thousands mark: set decimal (--decimal)"


class Studied(NamedTuple):
    """Training cells as numbers, and the column that reads later cells in the same way."""

    column: Number
    read: Quantities


def study_numbers(cells: Cells, unit: str | None = None, spared: Sequence[float] | None = None) -> Studied:
    """Let the cells show how they are spelled, and which markers are `spared` if that is not known."""
    cells, given, decimal, percent = with_markers(cells), _given_mark(cells), None, False
    if (values := _typed_numbers(cells.cells)) is not None:
        read, unit = Quantities(values), DURATIONS[0] if pa.types.is_duration(cells.cells.type) else unit
    elif plain := given != "," and _study_plain(cells):
        read, decimal = plain
    else:
        texts, each = _readings(cells, unit)
        decimal, is_sure = (given, True) if given else mark_shown(texts, each, cells.whole)
        values = each.values(decimal or ".", strictly=given is not None)
        if _are_fractions(values, each.percent):
            values[each.percent] /= 100
        else:
            percent = bool((each.percent & ~np.isnan(values)).any())
        doubt = None if is_sure else cells.doubt(each.ambiguous, _EITHER_MARK)
        read = Quantities(*cells.spread(values), doubt, _are_bands(values, each.bounded))
    spared = markers_spared(cells, read.values) if spared is None else list(spared)
    column = Number(
        cells.name,
        decimal=decimal,
        file_decimal=cells.table.spelling.decimal,
        percent=percent,
        unit=unit,
        spared=spared,
    )
    return Studied(column, screened(cells, read, spared))


def read_numbers(cells: Cells) -> Quantities:
    """Training cells as numbers without a unit."""
    return cells.once(study_numbers).read


def study_measures(cells: Cells, fewest: int = 3) -> Studied:
    """As `study_numbers`, with the unit that at least `fewest` different cells share, if that reads more."""
    bare = cells.once(study_numbers)
    if not arrow.is_text(cells.cells) or len(bare.read.strays) == 0:
        return bare
    cells = with_markers(cells)
    codes = np.unique(cells.distinct[0][bare.read.strays])
    codes = codes[codes >= 0]
    unread = cells.plain_texts.take(arrow.to_arrow(codes[:: 1 + len(codes) // _UNIT_SAMPLE]))
    if np.count_nonzero(arrow.matches(unread, r"\d")) < fewest:
        return bare
    if (unit := likely_unit(unread, len(bare.read.filled) > 0)) is None:
        return bare
    measured = study_numbers(cells, unit)
    gained = measured.read.values[np.isnan(bare.read.values) & ~np.isnan(measured.read.values)]
    if len(np.unique(gained)) < fewest:
        return bare
    # Bare numbers of quite another size, as 500 beside 1.5 kg, are in another unit.
    sizes = [np.median(np.abs(each[each != 0])) for each in (gained, bare.read.filled) if each.any()]
    return measured if unit == MAGNITUDES or not sizes or max(sizes) <= 30 * min(sizes) else bare


def _typed_numbers(cells: pa.Array) -> np.ndarray | None:
    if arrow.is_text(cells):
        return None
    if arrow.is_number(cells) or pa.types.is_boolean(cells.type):
        return arrow.to_numpy(cells)
    return typed_seconds(cells) if pa.types.is_duration(cells.type) else None


def _given_mark(cells: Cells) -> str | None:
    return cells.table.spelling.given_decimal or cells.settings.decimal


def _plain(cells: Cells, decimal: str = ".") -> Quantities | None:
    """The quick way, for numbers as programs spell them. Gaps may stand among them."""
    if arrow.is_text(cells.cells) and (values := plain_numbers(cells.cells, decimal)) is not None:
        return Quantities(values)
    values = plain_numbers(cells.distinct[1], decimal)
    return None if values is None else Quantities(np.append(values, np.nan)[cells.distinct[0]])


def _study_plain(cells: Cells) -> tuple[Quantities, str | None] | None:
    """The quick way and the decimal mark, unless dots might mark thousands."""
    if not arrow.is_text(cells.cells) or (read := _plain(cells)) is None:
        return None
    if shows_a_dot(cells.cells):
        return read, "."
    return None if arrow.matches(cells.cells, r"\.").any() else (read, None)


def _readings(cells: Cells, unit: str | None) -> tuple[pa.Array, Readings]:
    texts = cells.plain_texts
    if unit is None:
        return texts, readings(texts)
    if unit in DURATIONS:
        each, seconds = readings(texts), durations(texts, unit)
        return texts, each._replace(under={mark: np.fmax(own, seconds) for mark, own in each.under.items()})
    texts, factors = without_unit(texts, unit)
    each, scaled = readings(texts), factors > 1
    for values in each.under.values():
        values[scaled] = np.round(values[scaled] * factors[scaled], 4)
    return texts, each


def _are_fractions(values: np.ndarray, percent: np.ndarray) -> bool:
    """Whether a column mixes 12% with 0.12, as a spreadsheet does where some cells were typed as text."""
    bare, signed = (np.abs(values[mask & ~np.isnan(values)]) for mask in (~percent, percent))
    return len(bare) > 2 and len(signed) > 0 and bare.max() <= 1 < np.median(signed) and signed.max() <= 100


def _are_bands(values: np.ndarray, bounded: np.ndarray) -> bool:
    """Whether bounds name ranges, and are not just the ends of a scale of measurements."""
    bounds, exact = (values[mask & ~np.isnan(values)] for mask in (bounded, ~bounded))
    if len(bounds) == 0 or len(exact := np.unique(exact)) > _FEW_LEVELS:
        return False
    return len(np.unique(bounds)) > len(exact) or bool(np.isin(bounds, exact).any())


def held_numbers(cells: Cells) -> np.ndarray | None:
    """The numbers other than gaps, if that is what the column holds."""
    return _held(cells, read_numbers)


def _held(cells: Cells, reader: Callable[[Cells], Quantities]) -> np.ndarray | None:
    own = cells.cells
    may_hold = arrow.is_text(own) or arrow.is_number(own) or pa.types.is_duration(own.type)
    return read.filled if may_hold and with_markers(cells).hold(read := reader(cells)) else None


def are_whole(values: np.ndarray) -> bool:
    return len(values) > 0 and np.array_equal(values, np.rint(values))


def has_leading_zeros(cells: Cells) -> bool:
    """Whether a column of whole numbers spells some of them as 007."""
    return arrow.is_text(cells.cells) and bool(arrow.matches(cells.cells, r"^\s*0\d+(?:\s*$|[a-zA-Z])").any())


@dataclass(frozen=True, eq=False)
class Number(Measure):
    kind = "number"

    decimal: str | None = None
    file_decimal: str | None = None
    percent: bool = False
    unit: str | None = None
    spared: list[float] = field(default_factory=list)

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        if (values := _held(cells, lambda cells: cells.once(study_measures).read)) is None:
            return None
        words = cells.name_words
        named_code = (ID_NAME.search(words) and re.search(r"id$|^id", words)) or CODE_NAME.search(words)
        return None if are_whole(values) and (named_code or has_leading_zeros(cells)) else cls(cells.name)

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        return cls(cells.name, unit=study_measures(cells, fewest=1).column.unit)

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        column, read = study_numbers(cells, self.unit) if self.unit else cells.once(study_measures)
        if not np.isnan(self.low):  # The stored cells are typed, and no longer show how they were spelled.
            column = replace(self, spared=column.spared)
        cells.require_some(read, "a number")
        return Typed(column.spanning(read.values), read.values, cells.accept(read, "a number"))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        values = _typed_numbers(cells.cells)
        read = self._from_text(with_markers(cells)) if values is None else Quantities(values)
        read = screened(cells, read, self.spared)
        return read.values, cells.accept(read, f"a number in {self.unit}" if self.unit else "a number")

    def _from_text(self, cells: Cells) -> Quantities:
        given = _given_mark(cells)
        marks = {given} if given else self._expected_marks(cells.table.spelling.decimal)
        if len(marks) == 1 and (read := _plain(cells, *marks)) is not None:
            return read
        each = _readings(cells, self.unit)[1]
        values = each.values("," if marks == {","} else ".", strictly=given is not None)
        doubt = None if given or not each.ambiguous.any() else self._settle(cells, each, marks, values)
        if not self.percent and -1 <= self.low < self.high <= 1:  # Spreadsheets store 12% as 0.12.
            values[each.percent] /= 100
        values, strays = cells.spread(values)
        if len(strays):  # Ones and zeros may come as yes and no. True is 1 in any column, as when typed.
            truths = read_truths(cells).values[strays]
            if (self.low, self.high) != (0, 1):
                are_truths = arrow.matches(cells.distinct[1], r"(?i)^\s*(true|false)\s*$")
                truths[~are_truths[cells.distinct[0][strays]]] = np.nan
            values[strays], strays = truths, strays[np.isnan(truths)]
        return Quantities(values, strays, doubt)

    def _expected_marks(self, file: str | None) -> set[str]:
        """The decimal mark of training, and that of a file whose format differs from training's."""
        if self.decimal is None:
            return {file or "."}
        return {self.decimal} if file is None or file == self.file_decimal else {self.decimal, file}

    def _settle(self, cells: Cells, each: Readings, marks: set[str], values: np.ndarray) -> CellError | None:
        """Set the values of texts such as "1,234". The one expected mark is decimal, else the range tells."""
        ambiguous = each.ambiguous
        dot, comma = (each.under[mark][ambiguous] for mark in ".,")
        has_dot = np.abs(dot) < np.abs(comma)
        small, large = np.where(has_dot, dot, comma), np.where(has_dot, comma, dot)
        is_expected = np.where(has_dot, "." in marks, "," in marks)
        least = 0 if self.low < 0 < self.high else min(abs(self.low), abs(self.high))
        most = max(abs(self.low), abs(self.high), 1)
        small_off, large_off = (np.abs(np.log(abs(x) / np.clip(abs(x), least, most))) for x in (small, large))
        is_small = np.where(is_expected, (small_off <= large_off) | (len(marks) == 1), small_off < large_off)
        is_small &= is_expected | ~np.isin(large, gap_codes(cells, self.spared))
        # Typed fractions showed no mark. What their range leaves open is refused, unless the table is clear.
        is_open = ~has_dot & (small_off == large_off) & (self.low % 1 > 0 or self.high % 1 > 0)
        is_open &= self.decimal is None and cells.table.spelling.decimal is None
        values[ambiguous] = np.where(is_small | (is_open & (each.clear_mark == ",")), small, large)
        ambiguous[ambiguous] = is_open & (each.clear_mark is None)
        return cells.doubt(ambiguous, _EITHER_MARK)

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
