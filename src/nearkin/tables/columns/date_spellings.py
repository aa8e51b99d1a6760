"""Read dates and times in their usual spellings, as seconds since 1970 (for a time alone, since midnight)."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables.arrow import distinct, matches, to_arrow, to_numpy

DAY = 86400.0
SPREADSHEET_1970 = 25569  # A spreadsheet stores a date as a count of days.
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR, _FULL_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>[12]\d{3})"
_TIME = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:[-+]\d\d(?::?\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATES = (
    rf"{_FULL_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}",
    rf"(?P<first>\d\d?)[-/](?P<other>\d\d?)[-/]{_YEAR}",
    rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
    rf"{_FULL_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}",
    rf"{_FULL_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
)
_SPELLINGS = (
    *(rf"^{_WEEKDAY}{date}(?:(?:t|,? +){_TIME})?$" for date in _DATES),
    rf"^{_FULL_YEAR}[-/](?P<month>\d\d)$",
    rf"^(?P<month>\d\d?)[-/]{_FULL_YEAR}$",
    rf"^{_MONTH},?[-/ ]{_FULL_YEAR}$",
    rf"^{_TIME}$",
)
_DOTTED_TIME = r"^\d\d\.\d\d\.\d\d$"


class Dates(NamedTuple):
    values: np.ndarray  # NaN where a text is no date.
    day_first: bool | None = None  # The order that the texts themselves show.
    doubtful: int | None = None  # A text that is another date in the other order, if nothing decides.


def in_zone(cells: pa.Array, zone: str | None) -> pa.Array:
    """The same moments on another clock, if they have a time zone."""
    has_zone = getattr(cells.type, "tz", None)
    return cells.cast(pa.timestamp(cells.type.unit, zone)) if zone and has_zone else cells


def typed_seconds(cells: pa.Array) -> np.ndarray:
    """A column of Arrow dates, times or durations, in seconds. Times keep their local clock reading."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    if getattr(cells.type, "tz", None):
        cells = pc.local_timestamp(cells)
    ticks = to_numpy(cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64()), np.int64, 0)
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[cells.type.unit]
    seconds = ticks // per_second + np.round(ticks % per_second / per_second, 6)
    return np.where(to_numpy(cells.is_null(), bool), np.nan, seconds)


def parse_dates(texts: pa.Array, day_first: bool | None) -> Dates:
    """Read distinct texts. `day_first` is for those, such as 03/04/2021, that the others do not settle."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    values, shown, doubtful = np.full(len(texts), np.nan), None, None
    # 18.00.00 shows that a column holds times, where 18.10.04 alone would be a date.
    dotted_times = matches(texts, r"^\d\d\.00\.\d\d$").any() and matches(texts, _DOTTED_TIME).mean() > 0.5
    for spelling in _SPELLINGS[-1:] if dotted_times else _SPELLINGS:
        waiting = np.flatnonzero(np.isnan(values))
        rows = waiting[matches(texts.take(to_arrow(waiting)), spelling)]
        if len(rows) == 0:
            continue
        found = pc.extract_regex(texts.take(to_arrow(rows)), spelling)
        parts = {field.name: _part(found.field(field.name)) for field in found.type}
        if "first" in parts:
            first, other = parts["first"], parts["other"]
            lead = np.count_nonzero(first > 12) - np.count_nonzero(other > 12)
            shown = bool(lead > 0) if lead else None
            order = day_first if shown is None else shown
            if order is None and (first != other).any():
                doubtful = int(rows[(first != other).argmax()])
            parts["day"], parts["month"] = (first, other) if order else (other, first)
        values[rows] = _days(parts) * DAY + _clock(parts)
    return Dates(values, shown, doubtful)


def _part(texts: pa.Array) -> np.ndarray:
    codes, names = distinct(texts)
    words = {"": 0, "am": 1, "pm": 2, **_MONTHS}
    return np.array([words[name] if name in words else float(name) for name in names.to_pylist()])[codes]


def _days(parts: dict[str, np.ndarray]) -> np.ndarray | float:
    if "year" not in parts:
        return 0.0
    year, month, day = parts["year"], parts["month"], parts.get("day", 1)
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    start, end = (each.astype("M8[D]").astype(np.int64) for each in (months, months + np.timedelta64(1, "M")))
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(real, start + day - 1, np.nan)


def _clock(parts: dict[str, np.ndarray]) -> np.ndarray | float:
    if "hour" not in parts:
        return 0.0
    hour, minute, second, half = (parts[name] for name in ("hour", "minute", "second", "half"))
    real = (hour <= np.where(half > 0, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(half > 0, hour % 12 + 12 * (half == 2), hour)
    return np.where(real, hour * 3600 + minute * 60 + second, np.nan)
