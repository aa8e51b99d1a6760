"""Read numbers as people write them: decimal commas, thousands marks, currency, percent signs and bounds."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables.arrow import is_text, matches, to_arrow, to_numpy
from nearkin.tables.columns.cells import replaced
from nearkin.tables.table import Table

OTHER_MARK = {".": ",", ",": "."}
_SPACE = r"[\s\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]"
_CURRENCY_CODES = (
    "USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|NZD|CNY|RMB|HKD|SGD|KRW|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|AED"
)
_CURRENCY = rf"(?:(?:US|AU|CA|[ACRS]|NZ|HK)?\p{{Sc}}|{_CURRENCY_CODES}|(?i:kr|Rs|Rp)\.?|zł|Kč)"
_BOUND = r"(?:[<>]=?|=[<>]|[≤≥≦≧~≈])"
_BOUNDED = rf"^{_SPACE}*{_BOUND}|\d\+{_SPACE}*$"
# Applied in order, they leave a sign, digits and marks.
_TIDYING = (
    (rf"^{_SPACE}*{_BOUND}|(\d)\+{_SPACE}*$", r"\1"),
    (rf"^{_SPACE}*([-+\x{{2212}}(]?){_CURRENCY}{_SPACE}*", r"\1"),
    (rf"{_SPACE}*(?:%|{_CURRENCY})(\)?){_SPACE}*$", r"\1"),
    (rf"^{_SPACE}+|{_SPACE}+$", ""),
    (r"^[\x{2212}\x{2013}]", "-"),
    (r"^\(([\d.,]+)\)$|^([\d.,]*\d)-$", r"-\1\2"),
    (rf"(?:{_SPACE}|['\x{{2019}}])(\d{{3}})\b", r"\1"),
)
_WORTH_TIDYING = r"^\D{0,12}\d[^a-df-zA-DF-Z:/]*(?:[a-zA-Z]\D{0,8})?$"
_BARE = r"^[-+]?[\d.,]+(?:[eE][-+]?\d+)?$"
_SHOWS_A_DOT = r"\.(\d{1,2}|\d{4,})$|^-?0\."
_SAMPLE = 1000


def _pattern(decimal: str) -> str:
    group = OTHER_MARK[decimal]
    indian = r"|[1-9]\d?(,\d\d)+,\d{3}" if group == "," else ""
    grouped = rf"([1-9]\d{{0,2}}([{group}]\d{{3}})+{indian})([{decimal}]\d*)?"
    return rf"^[-+]?({grouped}|(\d+([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?)$"


class Readings(NamedTuple):
    """What each text is under either decimal mark. Each is read by itself."""

    under: dict[str, np.ndarray]  # NaN where it is no number under that mark.
    percent: np.ndarray
    bounded: np.ndarray

    @property
    def ambiguous(self) -> np.ndarray:
        return np.abs(self.under["."] - self.under[","]) > 0

    def values(self, decimal: str, strictly: bool) -> np.ndarray:
        """A cell typed with the other mark, such as "3,5" among "2.5", has only one reading."""
        own = self.under[decimal]
        return own.copy() if strictly else np.where(np.isnan(own), self.under[OTHER_MARK[decimal]], own)

    @property
    def _witnesses(self) -> tuple[int, int]:
        dot, comma = (~np.isnan(self.under[mark]) for mark in ".,")
        return int(np.count_nonzero(dot & ~comma)), int(np.count_nonzero(comma & ~dot))

    @property
    def evident_mark(self) -> str | None:
        dots, commas = self._witnesses
        return None if dots == commas == 0 else "," if commas > dots else "."

    @property
    def clear_mark(self) -> str | None:
        """The mark that several texts show, and none gainsays."""
        return self.evident_mark if min(self._witnesses) == 0 and max(self._witnesses) > 1 else None


def plain_numbers(texts: pa.Array, decimal: str = ".") -> np.ndarray | None:
    """The quick way: the values, if each text is a number as programs spell them, with that mark."""
    if decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    try:
        if len(texts) > 256:  # A failed cast is slow, so a few cells go first.
            texts[:32].cast(pa.float64())
        return to_numpy(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def shows_a_dot(texts: pa.Array) -> bool:
    """Whether some of the first plain numbers have a dot that cannot mark thousands."""
    return bool(matches(texts[:_SAMPLE], _SHOWS_A_DOT).any())


def readings(texts: pa.Array) -> Readings:
    percent, bounded = np.zeros((2, len(texts)), bool)
    if (untidy := ~matches(texts, _BARE)).any() and (untidy := untidy & matches(texts, _WORTH_TIDYING)).any():
        some = texts.filter(to_arrow(untidy))
        percent[untidy], bounded[untidy] = matches(some, "%"), matches(some, _BOUNDED)
        for pattern, replacement in _TIDYING:
            some = pc.replace_substring_regex(some, pattern, replacement)
        texts = replaced(texts, untidy, some)
    return Readings({mark: _values(texts, mark) for mark in OTHER_MARK}, percent, bounded)


def _values(tidy: pa.Array, decimal: str) -> np.ndarray:
    values = np.full(len(tidy), np.nan)
    if (fits := matches(tidy, _pattern(decimal))).any():
        plain = pc.replace_substring(tidy.filter(to_arrow(fits)), OTHER_MARK[decimal], "")
        values[fits] = to_numpy(pc.replace_substring(plain, decimal, ".").cast(pa.float64()))
    return np.where(np.isinf(values), np.nan, values)


def _file_mark(table: Table) -> str | None:
    """The decimal mark that the table's number columns show, or else the one that its reader expects."""
    samples = (table[name][:_SAMPLE].drop_null() for name in table.names if is_text(table[name]))
    columns = (readings(sample) for sample in samples if len(sample))
    marks = {each.evident_mark for each in columns if np.isnan(each.values(".", False)).mean() < 0.5} - {None}
    return marks.pop() if len(marks) == 1 else table.spelling.decimal


def mark_shown(texts: pa.Array, read: Readings, table: Table) -> tuple[str | None, bool]:
    """The decimal mark of a training column, and whether that is safe. None if its numbers have no mark.

    In "1,234" it is settled by the other texts, or else by the other columns of `table`.
    """
    if (evident := read.evident_mark) or not (marked := read.ambiguous).any():
        return evident, True
    decimal = (expected := table.once(_file_mark)) or "."
    own, other = np.abs(read.under[decimal]), np.abs(read.under[OTHER_MARK[decimal]])
    if (own < other).any():
        # As decimals, the marked numbers should not all be smaller than the bare ones.
        larger = np.count_nonzero(own[~marked] > own[marked].max())
        return decimal, bool(min(marked.sum(), larger) < 5)
    # Beside bare whole numbers or a dollar sign, commas mark thousands.
    return decimal, bool(expected or (own == other).any() or matches(texts, "[$£¥₹]").any())
