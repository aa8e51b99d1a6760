"""Take dates and times apart, in their usual spellings. What a text leaves open is for its column to say."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables.arrow import distinct, matches, to_arrow, to_numpy

DAY = 86400.0
SPREADSHEET_1970 = 25569  # A spreadsheet stores a date as a count of days.
_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTHS = {"mrz": 3, "mrt": 3} | {
    name[:size]: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for size in (3, 4, 5, 10)
    if name[:size] != "jui"
}
# Where two zones share a name, the one that mail headers mean, or else the one with most people.
_ZONES = {
    name: 3600.0 * hours
    for hours, names in {
        -10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt", -4: "edt ast",
        -3.5: "nst", -3: "adt brt art", -2.5: "ndt", 0: "z ut utc gmt wet", 1: "cet mez bst west wat",
        2: "cest mesz eet sast cat", 3: "eest msk eat", 4: "gst", 5: "pkt", 5.5: "ist", 7: "ict wib",
        8: "sgt hkt awst pht myt", 9: "jst kst", 9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt",
        12: "nzst", 13: "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip
_WORDS = {"": np.nan, "a": 0, "p": 12, "+": 1, "-": -1}

_LETTER = "[a-zà-ÿ]"
_WEEKDAYS = (
    "mon|tue|wed|thu|fri|sat|sun|die|mit|don|fre|sam|son|lun|mar|mer|jeu|ven|dim|mié|jue|vie|sáb|dom|gio|sab"
    "|seg|ter|qua|qui|sex|maa|din|woe|vri|zat|zon"
)
_WEEKDAY = rf"(?:(?:(?:{_WEEKDAYS})[-a-zà-ÿ]*|mo|di|mi|do|fr|sa|so)\.?,? )?"
_MONTH = rf"(?P<name>{_LETTER}{{3,10}})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|º|\.)?"
_YEAR, _LONG_YEAR = r"(?:(?P<year>\d{4})|'?(?P<short_year>\d\d))", r"(?P<year>\d{4})"
_NEAR_YEAR = r"(?P<year>[12]\d{3}|9999)"
_BETWEEN = "(?:[-/ ]| de | of )"
_DAYS = (
    rf"{_LONG_YEAR}[-/.:年년] ?(?P<month>\d\d?)[-/.:月월] ?(?P<day>\d\d?)(?:[.日일z]|\+\d\d:\d\d)?",
    rf"(?P<first>\d\d?)[-/](?P<other>\d\d?)[-/]{_YEAR}",
    rf"(?P<first>\d\d?)(?P<dotted>\.) ?(?P<other>\d\d?)\. ?{_YEAR}\.?",
    rf"{_DAY}{_BETWEEN}?{_MONTH},?{_BETWEEN}?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}(?:,|,?[-/ ]){_YEAR}",
    rf"{_LONG_YEAR}[-/ ]?{_MONTH}[-/ ]?{_DAY}",
    rf"{_NEAR_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
)
_DATES = (
    *(rf"^{_WEEKDAY}{day}$" for day in _DAYS),
    rf"^{_NEAR_YEAR}(?:[-/m](?P<month>\d\d)|[- ]?q(?P<quarter>[1-4]))$",
    rf"^{_NEAR_YEAR}(?:年|년 ?)(?P<month>\d\d?)[月월]$",
    rf"^(?:(?P<month>\d\d?)[-/]|q(?P<quarter>[1-4])[-/ ]?){_NEAR_YEAR}$",
    rf"^{_MONTH}(?:,?{_BETWEEN}?{_NEAR_YEAR}|(?:-| ?')(?P<short_year>\d\d))$",
    rf"^{_NEAR_YEAR}[-/ ]{_MONTH}$",
)
_YEARLESS = rf"^{_WEEKDAY}{_MONTH} {_DAY}$"  # As system logs write a date before a time.
_LEAP_YEAR = 2000
_SECOND = r"(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?"
_HALF = r"(?P<half>[ap])\.? ?m\b\.?"
_ZONE = (
    rf"(?: ?(?P<zone>{'|'.join(_ZONES)}|[a-z]{{1,3}}[sd]t))?"
    r"(?: ?(?P<sign>[-+])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)?"
    r"(?: [a-z]{1,4}t| utc| \(.*\)| ?\[?[a-z]+/[-a-z_/]+| uhr| hrs)?"
)
_BEFORE = r"(?:(?P<before>.+?)(?:,? at |,? um | à | - |,? |[-t_:,@]))??"
_AFTER = r"(?:,? (?P<after>[^:]*\d))?"
_CLOCKS = (
    rf"^(?P<before>[a-z]{{3}} .+) (?P<hour>\d\d?):(?P<minute>\d\d):{_SECOND} (?P<after>\d{{4}}){_ZONE}$",
    rf"^{_BEFORE}(?P<hour>\d\d?):(?P<minute>\d\d)(?::{_SECOND})?(?: ?{_HALF})?{_ZONE}{_AFTER}$",
    rf"^{_BEFORE}(?P<hour>\d\d?)[.h](?P<minute>\d\d)(?:[.m]{_SECOND})?(?: ?{_HALF})?{_ZONE}$",
    rf"^(?P<before>\d{{8}}|\d{{4}}-\d\d-\d\d)[-t_ ]?(?P<hour>\d\d)-?(?P<minute>\d\d)-?{_SECOND}{_ZONE}$",
    rf"^(?P<before>\d{{8}}|\d{{4}}-\d\d-\d\d)(?:t|[_ ]?)(?P<hour>\d\d)(?P<minute>\d\d){_ZONE}$",
    rf"^(?P<before>\d{{4}}-\d\d-\d\d)[t ](?P<hour>\d\d){_ZONE}$",
    rf"^{_BEFORE}(?P<hour>\d\d?) ?{_HALF}{_ZONE}$",
)
_ANY_DATE = "|".join(re.sub(r"\?P<\w+>", "?:", spelling) for spelling in _DATES)
# Days as a spreadsheet counts them, and Unix times in seconds or milliseconds.
_COUNTS = (
    (r"^(?:[1-6]\d{4}|2958465)(?:[.,]\d+)?$", DAY, SPREADSHEET_1970 * DAY, 0),
    (r"^1\d{9}(?:[.,]\d+)?$", 1.0, 0.0, 6),
    (r"^1\d{12}$", 1e-3, 0.0, 6),
)
_DURATION = (
    r"^(?:(?P<days>-?\d+) days?,? ?)?"
    r"(?P<sign>[-+]?)(?:(?P<hour>\d+):)?(?P<minute>\d{1,3}):(?P<second>[0-5]\d(?:\.\d+)?)$"
)


class Parts(NamedTuple):
    """For each text, NaN where it has no such part. A time alone is on the first day of 1970."""

    year: np.ndarray
    short_year: np.ndarray  # In place of the year, if that has two digits.
    month: np.ndarray
    day: np.ndarray
    first: np.ndarray  # In place of day and month, the two numbers that could be either.
    other: np.ndarray
    dotted: np.ndarray  # 1 where dots stand between those.
    seconds: np.ndarray  # Since the day began. Infinite for a time that no clock shows.
    offset: np.ndarray  # From UTC, in seconds.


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


def durations(texts: pa.Array, pairs: str = "h:m") -> np.ndarray:
    """The seconds in texts such as "36:15:00" and "2 days 01:30:00". `pairs` says what "28:54" is."""
    seconds, texts = np.full(len(texts), np.nan), pc.utf8_trim_whitespace(texts)
    rows, found = _found(texts, np.arange(len(texts)), _DURATION)
    if len(rows):
        days, sign, hour, minute, second = (_numbers(each) for each in found.values())
        pair = minute * 60 + second
        clock = np.where(np.isnan(hour), pair * (60 if pairs == "h:m" else 1), hour * 3600 + pair)
        seconds[rows] = np.nan_to_num(days) * DAY + np.nan_to_num(sign, nan=1) * clock
    return seconds


def take_apart(texts: pa.Array) -> Parts:
    """Each text is read by itself."""
    if (parts := _plain_iso(texts)) is not None:
        return parts
    texts = pc.utf8_trim(pc.utf8_lower(texts), " \t\r\n\xa0\u3000[]#")
    if matches(texts, untidy := r"[\t\x{a0}\x{2009}\x{202f}\x{3000}]|  ").any():
        texts = pc.replace_substring_regex(texts, rf"(?:{untidy}| )+", " ")
    parts = Parts(*np.full((len(Parts._fields), len(texts)), np.nan))
    is_date = matches(texts, _ANY_DATE)
    _fill_dates(parts, np.flatnonzero(is_date), texts.filter(to_arrow(is_date)), _DATES)
    waiting = np.flatnonzero(~is_date)
    for spelling, step, start, decimals in _COUNTS:
        if len(rows := _matching(texts, waiting, spelling)):
            counts = to_numpy(pc.replace_substring(texts.take(to_arrow(rows)), ",", ".").cast(pa.float64()))
            parts.year[rows], parts.month[rows], parts.day[rows] = 1970, 1, 1
            parts.seconds[rows] = np.round(counts * step - start, decimals)
            parts.offset[rows] = np.nan if start else 0
            waiting = np.setdiff1d(waiting, rows, assume_unique=True)
    for spelling in _CLOCKS:
        rows, found = _found(texts, waiting, spelling)
        if len(rows):
            _fill_times(parts, rows, found)
            waiting = np.setdiff1d(waiting, rows, assume_unique=True)
    return parts


def _plain_iso(texts: pa.Array) -> Parts | None:
    """The quick way, if all texts are as programs write them, with no offset."""
    try:
        texts[:32].cast(pa.timestamp("us"))  # A failed cast is slow, so a few go first.
        moments = texts.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None
    parts = Parts(*np.full((len(Parts._fields), len(texts)), np.nan))
    parts.year[:], parts.month[:], parts.day[:] = (
        to_numpy(part(moments)) for part in (pc.year, pc.month, pc.day)
    )
    seconds, ticks = np.divmod(to_numpy(moments.view(pa.int64()), np.int64, 0), 10**6)
    parts.seconds[:] = seconds % DAY + ticks / 1e6
    return parts


def _matching(texts: pa.Array, rows: np.ndarray, spelling: str) -> np.ndarray:
    return rows[matches(texts.take(to_arrow(rows)), spelling)] if len(rows) else rows


def _found(texts: pa.Array, rows: np.ndarray, spelling: str) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """Those of the rows that are spelled so, and the texts of their parts."""
    if len(rows := _matching(texts, rows, spelling)) == 0:
        return rows, {}
    found = pc.extract_regex(texts.take(to_arrow(rows)), spelling)
    return rows, {field.name: found.field(field.name) for field in found.type}


def _numbers(texts: pa.Array, words: dict[str, float] = _WORDS, form: str = "{}") -> np.ndarray:
    codes, names = distinct(texts)

    def number(name: str) -> float:
        return words.get(name, float(form.format(name)) if name[-1:].isdigit() else np.nan)

    return np.array([number(name) for name in names.to_pylist()], float)[codes]


def _fill_dates(parts: Parts, rows: np.ndarray, texts: pa.Array, spellings: tuple[str, ...]) -> None:
    """`texts` are the dates of those rows. Many times of day may share one."""
    codes, texts = distinct(texts)
    dates, waiting = np.full((len(Parts._fields) - 2, len(texts)), np.nan), np.arange(len(texts))
    for spelling in spellings:
        fitting, found = _found(texts, waiting, spelling)
        if len(fitting) == 0:
            continue
        own: dict[str, np.ndarray | int] = {
            name: _numbers(each, _MONTHS | {".": 1}) for name, each in found.items()
        }
        months = [own.get("month", np.nan), own.get("name", np.nan), 3 * own.get("quarter", np.nan) - 2]
        own = {"day": 1, "year": _LEAP_YEAR} | own | {"month": np.fmax.reduce(np.broadcast_arrays(*months))}
        for date, name in zip(dates, Parts._fields, strict=False):
            date[fitting] = own.get(name, np.nan)
        waiting = np.setdiff1d(waiting, fitting, assume_unique=True)
    for part, date in zip(parts, dates, strict=False):
        part[rows] = date[codes]


def _fill_times(parts: Parts, rows: np.ndarray, found: dict[str, pa.Array]) -> None:
    def part(
        name: str, absent: float = 0.0, words: dict[str, float] = _WORDS, form: str = "{}"
    ) -> np.ndarray:
        values = _numbers(found[name], words, form) if name in found else np.full(len(rows), np.nan)
        return np.where(np.isnan(values), absent, values)

    hour, minute, second, half = part("hour"), part("minute"), part("second", np.nan), part("half", np.nan)
    is_real = (hour <= np.where(np.isnan(half), 24, 12)) & (minute < 60) & ~(second >= 61)
    hour = np.where(np.isnan(half), hour, hour % 12 + half)
    seconds = hour * 3600 + minute * 60 + np.nan_to_num(second) + np.round(part("fraction", form=".{}"), 6)
    offset = part("sign", np.nan) * (part("zone_hour") * 3600 + part("zone_minute") * 60)
    offset = np.where(np.isnan(offset), part("zone", np.nan, _ZONES), offset)
    dates = found["before"]
    if "after" in found:  # As in "Mon Mar 6 14:05:09 2023".
        joined = pc.binary_join_element_wise(dates, found["after"], to_arrow([" "])[0])
        dates = pc.utf8_trim_whitespace(joined)
    _fill_dates(parts, rows, dates, (_YEARLESS, *_DATES))
    is_alone = to_numpy(pc.binary_length(dates)) == 0
    parts.year[rows[is_alone]], parts.month[rows[is_alone]], parts.day[rows[is_alone]] = 1970, 1, 1
    offset[is_alone & np.isnan(second) & (part("sign") < 0)] = np.nan  # "09:00-10:00" is a slot.
    parts.seconds[rows] = np.where(is_real & ~(np.abs(offset) > 15 * 3600), seconds, np.inf)
    parts.offset[rows] = offset


def days_since_1970(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """NaN where there is no such day."""
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    start, end = (each.astype("M8[D]").astype(np.int64) for each in (months, months + np.timedelta64(1, "M")))
    is_real = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(is_real, start + day - 1, np.nan)
