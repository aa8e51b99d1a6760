"""A column of dates or times, as seconds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow
from nearkin.tables.columns.cells import Cells, Quantities
from nearkin.tables.columns.column import Lesson, Typed, Variable
from nearkin.tables.columns.date_spellings import DAY, SPREADSHEET_1970, in_zone, parse_dates, typed_seconds
from nearkin.tables.columns.measure import Measure
from nearkin.tables.columns.number import are_whole, held_numbers, read_numbers
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table

YEAR = 365.2425 * DAY
# What is drawn from a date besides the date itself, with the span of dates that makes it worth having.
_CYCLES = {"day sine": 0.0, "day cosine": 0.0, "weekday": 14 * DAY, "year sine": YEAR, "year cosine": YEAR}
_EITHER_ORDER = r"^\s*([A-Za-z]+\.?,? )?\d\d?[-/]\d\d?[-/]"


def cycle_of(seconds: np.ndarray, cycle: str) -> np.ndarray:
    if cycle == "weekday":
        return (seconds // DAY + 3) % 7
    period = DAY if cycle.startswith("day") else YEAR
    wave = np.sin if cycle.endswith(" sine") else np.cos
    return np.round(wave(seconds % period * (2 * np.pi / period)), 9)


def _file_order(table: Table) -> bool | None:
    """Dates that settle the order of day and month do so for the whole file."""
    texts = (table[name] for name in reversed(table.names) if arrow.is_text(table[name]))
    dates = (arrow.distinct(each)[1] for each in texts if arrow.matches(each[:20], _EITHER_ORDER).any())
    return next((order for each in dates if (order := parse_dates(each, None).day_first) is not None), None)


def read_dates(cells: Cells, usual: bool | None = None, zone: str | None = None) -> Quantities:
    """`usual` is whether the day came first in training, and `zone` was its time zone."""
    if pa.types.is_temporal(cells.cells.type):
        return Quantities(typed_seconds(in_zone(cells.cells, zone)))
    texts = cells.distinct[1]
    if arrow.matches(texts, r"^\s*\d{5}([.,]\d+)?\s*$").all():
        serials = cells.once(read_numbers)
        return Quantities(np.round((serials.values - SPREADSHEET_1970) * DAY), serials.strays)
    orders = (cells.table.spelling.day_first, cells.settings.day_first, usual)
    order = next((each for each in orders if each is not None), None)
    if order is None and arrow.matches(texts, _EITHER_ORDER).any():
        order = cells.whole.once(_file_order)
    read = parse_dates(texts, order)
    doubt = cells.doubt(
        read.doubtful, "the day or the month first: set day_first (--day-first or --month-first)"
    )
    return Quantities(
        *cells.spread(read.values), order if read.day_first is None else read.day_first, doubt=doubt
    )


@dataclass(frozen=True, eq=False)
class Date(Measure):
    kind = "date"

    day_first: bool | None = None
    zone: str | None = None  # The time zone of typed times, on whose clock all later ones are read.

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        own = cells.cells
        if (numbers := cells.once(held_numbers)) is not None:
            likely = "date" in cells.name_words and are_whole(numbers) and numbers.min() > 1e7
            holds = likely and len(cells.once(read_dates).strays) == len(cells.once(read_numbers).strays)
        elif arrow.is_text(own):  # Few texts decide whether the slower reading of dates is worth a try.
            likely = arrow.matches(cells.distinct[1][:200], r"\d\d").mean() > 0.4
            holds = likely and cells.hold(cells.once(read_dates))
        else:
            holds = pa.types.is_temporal(own.type)
        return cls(cells.name) if holds else None

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        read, zone = cells.once(read_dates), self.zone or getattr(cells.cells.type, "tz", None)
        column = replace(
            self, day_first=self.day_first if read.spelling is None else read.spelling, zone=zone
        )
        return Typed(column.spanning(read.values), read.values, cells.accept(read, "a date"))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        read = read_dates(cells, self.day_first, self.zone)
        return read.values, cells.accept(read, "a date or time")

    @property
    def variables(self) -> list[Variable]:
        cycles = tuple(cycle for cycle, span in _CYCLES.items() if self.high - self.low > span)
        return [Variable(self.name, cycles=cycles, is_measure=True, is_time=True)]

    def stored(self, cells: pa.Array, values: np.ndarray) -> pa.Array:
        if pa.types.is_temporal(cells.type):
            return in_zone(cells, self.zone)
        ticks, clock = np.rint(np.nan_to_num(values[:, 0]) * 1e6), self.low >= 0 and self.high < DAY
        stored_as = pa.time64("us") if clock else pa.timestamp("us")
        return arrow.with_gaps(ticks.astype(np.int64), np.isnan(values[:, 0]), stored_as)

    def describe(self, stored: pa.Array, settings: Settings, extra: str = "") -> str:
        cycles = ", with its place in the day, week and year" * (settings.fixed_scaling == "auto")
        return super().describe(stored, settings, cycles)

    def traps(self, values: np.ndarray) -> Iterator[Finding]:
        steps = np.diff(values[~np.isnan(values)])
        if np.count_nonzero(steps) >= 9 and min((steps < 0).sum(), (steps > 0).sum()) <= len(steps) / 1000:
            message = (
                f"The rows are in order of {self.name!r}. To predict later rows, score forward in time "
                "(--time, or a time splitter as cv): shuffled rows score too high."
            )
            yield Finding("date_order", self.name, message)

    def out_of_range(self, values: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
        outside = self._beyond(values[:, 0], 3)
        return outside, self._name_far(values[outside, 0])

    def _show(self, value: float) -> str:
        return str(np.datetime64(int(value), "s"))[:10]
