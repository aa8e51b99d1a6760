"""What the texts of dates leave open. A training column settles it once, for every later cell."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow
from nearkin.tables.columns.date_spellings import DAY, Parts, days_since_1970, take_apart, typed_seconds
from nearkin.tables.table import Table

type Dotted = Literal["day", "month", "time"]
_EITHER_ORDER = r"^\s*([A-Za-z]+\.?,? )?\d\d?[-/]\d\d?[-/]"


class Style(NamedTuple):
    day_first: bool | None = None  # In 03/04/2021. None if nothing showed it.
    dotted: Dotted = "day"  # What comes first in 03.04.21, or that it is a time.
    year_first: bool = False  # In 21-03-04.
    first_year: int = 1969  # Of the hundred years that two digits can mean.
    zone: str | None = None  # On whose clock times with an offset are read. None leaves them on their own.

    def seconds(self, parts: Parts) -> tuple[np.ndarray, np.ndarray]:
        """Each text's moment (NaN if it is none), and which could have the day or the month first."""
        first, other, short = parts.first, parts.other, parts.short_year
        is_dotted, is_open = parts.dotted == 1, ~np.isnan(first)
        is_turned = is_open & ~np.isnan(short) & self.year_first
        is_time = is_dotted & ~np.isnan(short) & np.isnan(parts.seconds) & (self.dotted == "time")
        day_leads = np.where(
            is_dotted, self.dotted != "month", first > 12 if self.day_first is None else self.day_first
        )
        day = np.select([is_turned, is_open & day_leads, is_open], [short, first, other], parts.day)
        month = np.select([is_turned | (is_open & day_leads), is_open], [other, first], parts.month)
        year = self.first_year + (np.where(is_turned, first, short) - self.first_year) % 100
        seconds = days_since_1970(np.fmax(parts.year, year), month, day) * DAY
        seconds += np.where(np.isnan(parts.seconds), 0, parts.seconds)
        seconds[is_time] = _as_times(parts)[is_time]
        seconds[np.isinf(seconds)] = np.nan
        if self.zone and (has_offset := ~np.isnan(seconds + parts.offset)).any():
            is_alone = (seconds >= 0) & (seconds < DAY)
            seconds[has_offset] += self._shift(seconds[has_offset], parts.offset[has_offset])
            seconds[is_alone] %= DAY
        is_doubtful = is_open & ~is_dotted & ~is_turned & (first != other) & (np.fmax(first, other) <= 12)
        return seconds, is_doubtful & ~np.isnan(seconds) & (self.day_first is None)

    def _shift(self, seconds: np.ndarray, offset: np.ndarray) -> np.ndarray:
        utc = np.floor(seconds - offset)
        moments = arrow.with_gaps(utc.astype(np.int64), np.isnan(utc), pa.timestamp("s", self.zone))
        return typed_seconds(moments) - utc - offset


def style_shown(parts: Parts, table: Table, day_first: bool | None, are_births: bool) -> Style:
    """The style of a training column. Where it does not show the order, `day_first` or the `table` may."""
    is_short = ~np.isnan(parts.first + parts.short_year)
    year_first = _year_leads(parts.first[is_short], parts.other[is_short], parts.short_year[is_short])
    is_open = ~np.isnan(parts.first) & ~(is_short & year_first)
    slashed, dotted = (
        _order(parts, is_open & ((parts.dotted == 1) == has_dots)) for has_dots in (False, True)
    )
    if slashed is None:
        is_needed = day_first is None and (is_open & (parts.dotted != 1)).any()
        slashed = table.once(_file_order) if is_needed else day_first
    years = np.where(is_short & year_first, parts.first, parts.short_year)
    style = Style(
        slashed,
        "month" if dotted is False else "day",
        year_first,
        first_year(years[~np.isnan(years)], parts.year[~np.isnan(parts.year)], are_births),
        _zone(parts.offset[~np.isnan(parts.offset) & np.isfinite(parts.seconds)]),
    )
    # 18.00.00 shows that a column holds times, where 18.10.04 alone would be a date.
    if (could_be := is_short & (parts.dotted == 1) & np.isnan(parts.seconds)).sum() > len(could_be) / 2:
        as_times, as_dates = (
            np.isfinite(each[could_be]).sum() for each in (_as_times(parts), style.seconds(parts)[0])
        )
        if as_times > 1.1 * as_dates:
            return Style(slashed, "time")
    return style


def _as_times(parts: Parts) -> np.ndarray:
    hour, minute, second = parts.first, parts.other, parts.short_year
    return np.where((hour <= 24) & (minute < 60) & (second < 61), hour * 3600 + minute * 60 + second, np.nan)


def _witnesses(parts: Parts, among: np.ndarray) -> list[int]:
    """How many different dates can only have the day first, and how many the month."""
    first, other = parts.first[among], parts.other[among]
    dates = np.fmax(parts.year, parts.short_year)[among] * 10**4 + first * 100 + other
    return [
        len(np.unique(dates[(day > 12) & (month <= 12)])) for day, month in ((first, other), (other, first))
    ]


def _order(parts: Parts, among: np.ndarray) -> bool | None:
    days, months = _witnesses(parts, among)
    return None if days == months else days > months


def clear_order(parts: Parts) -> bool | None:
    """Whether the day comes first, if several dates show the order and none gainsays it."""
    days, months = _witnesses(parts, parts.dotted != 1)
    return days > 0 if min(days, months) == 0 and max(days, months) > 1 else None


def _file_order(table: Table) -> bool | None:
    """Dates that settle the order of day and month do so for the whole file."""
    texts = (table[name] for name in reversed(table.names) if arrow.is_text(table[name]))
    dates = (
        take_apart(arrow.distinct(each)[1]) for each in texts if arrow.matches(each[:20], _EITHER_ORDER).any()
    )
    return next((order for each in dates if (order := _order(each, each.dotted != 1)) is not None), None)


def _year_leads(first: np.ndarray, middle: np.ndarray, last: np.ndarray) -> bool:
    """Whether three pairs of digits are year, month and day: only the last run through a month."""
    if len(first) == 0 or np.mean((middle >= 1) & (middle <= 12) & (last >= 1) & (last <= 31)) < 0.95:
        return False
    if np.mean((first > 31) | (first == 0)) > 0.05:
        return True
    firsts, lasts = np.unique(first), np.unique(last)
    # Monthly dates on the first or last days, over many years, look much the same.
    return bool(len(lasts) >= 24 and last.max() >= 30 and np.ptp(firsts) < 20 and 1 < firsts[-1] < 28)


def first_year(short: np.ndarray, full: np.ndarray, are_births: bool = False) -> int:
    """The century is cut amid the longest run of years that the column lacks, from 28 to 69."""
    if len(short) == 0:
        near = full[(full > 1700) & (full < 2200)]
        return int(min(np.median(near) - 50, 1969)) if len(near) else 1969
    earliest = 0 if are_births else 27
    edges = np.unique([earliest, *short[(short > earliest) & (short < 69)], 69])
    widest = int(np.diff(edges).argmax())
    return 1930 if np.diff(edges)[widest] < 5 else 1901 + int(edges[widest] + edges[widest + 1]) // 2


def _zone(offsets: np.ndarray) -> str | None:
    """The column's own clock if it has one, summer time aside. Otherwise UTC."""
    if len(offsets) == 0:
        return None
    minutes = int(offsets.min() // 60) if np.ptp(offsets) <= 3600 else 0
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
