"""A column of dates or times, as seconds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow
from nearkin.tables.columns.cells import Cells, Quantities
from nearkin.tables.columns.column import Lesson, Typed, Variable
from nearkin.tables.columns.date_spellings import DAY, Parts, durations, in_zone, take_apart, typed_seconds
from nearkin.tables.columns.date_styles import Style, clear_order, first_year, style_shown
from nearkin.tables.columns.measure import Measure
from nearkin.tables.columns.names import BIRTH_NAME, TIME_NAME
from nearkin.tables.columns.number import are_whole, held_numbers, read_numbers
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table

YEAR = 365.2425 * DAY
# What is drawn from a date besides the date itself, with the span of dates that makes it worth having.
_CYCLES = {"day sine": 0.0, "day cosine": 0.0, "weekday": 14 * DAY, "year sine": YEAR, "year cosine": YEAR}
_FAR = 25 * YEAR
_MOST_FAR = 5  # More different dates at one end are a tail of real ones.


def cycle_of(seconds: np.ndarray, cycle: str) -> np.ndarray:
    if cycle == "weekday":
        return (seconds // DAY + 3) % 7
    period = DAY if cycle.startswith("day") else YEAR
    wave = np.sin if cycle.endswith(" sine") else np.cos
    return np.round(wave(seconds % period * (2 * np.pi / period)), 9)


def _parts(cells: Cells) -> Parts:
    return take_apart(cells.plain_texts)


def _given_order(cells: Cells) -> bool | None:
    return cells.settings.day_first if (own := cells.table.spelling.day_first) is None else own


def date_style(cells: Cells) -> Style:
    """How the training cells are spelled."""
    own = cells.cells
    if pa.types.is_temporal(own.type):
        years = 1970 + (seconds := typed_seconds(own))[~np.isnan(seconds)] // YEAR
        return Style(
            _given_order(cells), first_year=first_year(years[:0], years), zone=getattr(own.type, "tz", None)
        )
    are_births = bool(BIRTH_NAME.search(cells.name_words))
    return style_shown(cells.once(_parts), cells.whole, _given_order(cells), are_births)


def _read(cells: Cells, style: Style, are_times: bool = False) -> Quantities:
    if pa.types.is_temporal(cells.cells.type):
        return Quantities(typed_seconds(in_zone(cells.cells, style.zone)))
    seconds, doubtful = style.seconds(cells.once(_parts))
    if are_times and np.isnan(seconds).any():  # They may be lengths of time, which can pass a day.
        seconds = np.where(np.isnan(seconds), durations(cells.plain_texts), seconds)
    advice = "the day or the month first: set day_first (--day-first or --month-first)"
    return Quantities(*cells.spread(seconds), cells.doubt(doubtful, advice))


def read_dates(cells: Cells) -> Quantities:
    """Training cells as seconds."""
    return _read(cells, cells.once(date_style))


def _may_be_dates(cells: Cells) -> bool:
    if len(texts := cells.plain_texts) <= 1000:
        return True
    some = take_apart(texts[:200])
    return bool(np.mean(np.isnan(some.year) & np.isnan(some.short_year)) < 0.5)


def _far_ends(values: np.ndarray) -> list[tuple[float, float]]:
    """For each end at which a few dates lie far from the rest: where those begin, and what stands in."""
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 2 or levels[-1] - levels[0] < _FAR:
        return []
    near = levels[np.abs(levels) < 230 * YEAR]
    core = near if len(near) else levels
    low, high = core[[len(core) // 10, -1 - len(core) // 10]]
    reach = max(_FAR, 3 * (high - low))
    ordinary = np.concatenate(
        [levels[(levels >= low - reach) & (levels <= high + reach)], levels[_MOST_FAR:-_MOST_FAR]]
    )
    low, high = float(ordinary.min()), float(ordinary.max())
    step = np.ceil((high - low) / 4 / DAY + 1) * DAY
    earlier, later = levels[levels < low][-1:], levels[levels > high][:1]
    ends = [((far + low) / 2, low - step) for far in earlier] + [
        ((far + high) / 2, high + step) for far in later
    ]
    # Only a date beyond its stand-in is drawn in.
    return [
        (float(start), float(stand_in)) for start, stand_in in ends if abs(start - low) > abs(stand_in - low)
    ]


@dataclass(frozen=True, eq=False)
class Date(Measure):
    kind = "date"

    style: Style = field(default_factory=Style)
    # A date such as 9999-12-31 counts as just beyond the others, so that those keep their spread.
    far: list[tuple[float, float]] = field(default_factory=list)

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        own = cells.cells
        if (numbers := cells.once(held_numbers)) is not None:
            name = cells.name_words
            likely = len(numbers) and numbers.min() > 1e7
            likely = likely and (
                TIME_NAME.search(name) or ("date" in name and are_whole(numbers) and numbers.max() < 1e8)
            )
            holds = likely and len(cells.once(read_dates).strays) == len(cells.once(read_numbers).strays)
        elif arrow.is_text(own):  # Few texts decide whether the slower reading of dates is worth a try.
            likely = arrow.matches(cells.distinct[1][:200], r"\p{Nd}{2}|\d ?[aApP][mM]").mean() > 0.4
            holds = likely and _may_be_dates(cells) and cells.hold(read := cells.once(read_dates))
            # Times of which some are negative or pass a day are lengths of time.
            holds = holds and not (len(read.strays) and np.isfinite(durations(cells.plain_texts)).all())
        else:
            holds = pa.types.is_temporal(own.type)
        return cls(cells.name) if holds else None

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        if np.isnan(self.low):
            style, read = cells.once(date_style), cells.once(read_dates)
        else:  # The stored cells are typed, and no longer show how they were spelled.
            style, read = self.style, _read(cells, self.style)
        cells.require_some(read, "a date")
        column = replace(self, style=style, far=_far_ends(read.values))
        values = column._drawn_in(read.values)
        return Typed(column.spanning(values), values, cells.accept(read, "a date"))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        given = _given_order(cells) if self.style.day_first is None else cells.table.spelling.day_first
        style = self.style if given is None else self.style._replace(day_first=given)
        read, what = _read(cells, style, self._are_times), "a date or time"
        # Training showed no order. Such dates are refused, unless the table leaves no doubt.
        if read.doubt and (order := clear_order(cells.once(_parts))) is not None:
            read = _read(cells, style._replace(day_first=order), self._are_times)
        if len(read.strays) and style.day_first is not None:
            turned = _read(cells, style._replace(day_first=not style.day_first))
            if not np.isnan(turned.values[read.strays[0]]):
                what = (
                    f"a date with the {'day' if style.day_first else 'month'} first, as this column has them"
                )
        return self._drawn_in(read.values), cells.accept(read, what)

    @property
    def _are_times(self) -> bool:
        return self.low >= 0 and self.high < DAY

    def _drawn_in(self, seconds: np.ndarray) -> np.ndarray:
        for start, stand_in in self.far:
            seconds = np.where(seconds > start if start > stand_in else seconds < start, stand_in, seconds)
        return seconds

    @property
    def variables(self) -> list[Variable]:
        cycles = tuple(cycle for cycle, span in _CYCLES.items() if self.high - self.low > span)
        return [Variable(self.name, cycles=cycles, is_measure=True, is_time=True)]

    def stored(self, cells: pa.Array, values: np.ndarray) -> pa.Array:
        if pa.types.is_temporal(cells.type):
            return in_zone(cells, self.style.zone)
        seconds = values[:, 0].copy()
        if (far := np.isin(seconds, [stand_in for _, stand_in in self.far])).any():
            written = Table([self.name], [cells.filter(arrow.to_arrow(far))])
            own = _read(Cells(written, self.name, Settings()), self.style).values
            seconds[far] = np.where(self._drawn_in(own) == seconds[far], own, seconds[far])
        whole = np.floor(np.nan_to_num(seconds))
        ticks = whole.astype(np.int64) * 10**6 + np.rint((np.nan_to_num(seconds) - whole) * 1e6).astype(
            np.int64
        )
        return arrow.with_gaps(
            ticks, np.isnan(seconds), pa.time64("us") if self._are_times else pa.timestamp("us")
        )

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
