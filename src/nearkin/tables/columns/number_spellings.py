"""Read numbers as people write them: decimal commas, thousands marks, currency and percent signs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables.arrow import is_text, matches, to_arrow, to_numpy
from nearkin.tables.table import Table

_SPACE = r"[\s\p{Zs}]"
_CURRENCY = r"(?:(?:US|[ACR]|NZ|HK)?\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|kr\.?|zł|Kč)"
# Applied in order, they leave a sign, digits and marks.
_TIDYING = (
    (rf"^{_SPACE}*([-+\x{{2212}}(]?){_CURRENCY}{_SPACE}*", r"\1"),
    (rf"{_SPACE}*(?:%|{_CURRENCY})(\)?){_SPACE}*$", r"\1"),
    (rf"^{_SPACE}+|{_SPACE}+$", ""),
    (r"^[\x{2212}\x{2013}]", "-"),
    (r"^\(([\d.,]+)\)$|^([\d.,]*[.,]\d+)-$", r"-\1\2"),
    (r"[\p{Zs}'\x{2019}](\d{3})\b", r"\1"),
)
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE = 1000


def _pattern(decimal: str) -> str:
    group = _OTHER_MARK[decimal]
    indian = r"|[1-9]\d?(,\d\d)+,\d{3}" if group == "," else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+{indian})"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a text is no number.
    decimal: str | None = None  # The decimal mark, if the texts used any mark.
    percent: bool = False
    doubtful: int | None = None  # A text that is a different number under the other mark, if nothing decides.


def plain_numbers(texts: pa.Array) -> np.ndarray | None:
    """The quick way: the values, if each text is a number as programs spell them, with decimal dots."""
    try:
        # A failed cast is slow, so a few cells go first.
        texts[:32].cast(pa.float64())
        values = to_numpy(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    if matches(texts[:_SAMPLE], r"\.(\d{1,2}|\d{4,})$|^-?0\.").any() or not matches(texts, r"\.").any():
        return values
    return None


def _tidy(texts: pa.Array) -> pa.Array:
    if matches(texts, r"[^\d.,-]|.-").any():
        for pattern, replacement in _TIDYING:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _evident_mark(fits: dict[str, np.ndarray]) -> str | None:
    only = {mark: np.count_nonzero(fits[mark] & ~fits[other]) for mark, other in _OTHER_MARK.items()}
    return None if not any(only.values()) else "," if only[","] > only["."] else "."


def _fits(tidy: pa.Array) -> dict[str, np.ndarray]:
    return {mark: matches(tidy, _pattern(mark)) for mark in _OTHER_MARK}


def _file_mark(table: Table) -> str | None:
    """The decimal mark that the table's number columns show, or else the one that its reader expects."""
    samples = (table[name][:_SAMPLE].drop_null() for name in table.names if is_text(table[name]))
    columns = (_fits(_tidy(sample)) for sample in samples if len(sample))
    marks = {_evident_mark(fits) for fits in columns if (fits["."] | fits[","]).mean() > 0.5} - {None}
    return marks.pop() if len(marks) == 1 else table.spelling.decimal


def _values(tidy: pa.Array, fits: np.ndarray, decimal: str) -> np.ndarray:
    plain = pc.replace_substring(tidy.filter(to_arrow(fits)), _OTHER_MARK[decimal], "")
    values = np.full(len(tidy), np.nan)
    values[fits] = to_numpy(pc.replace_substring(plain, decimal, ".").cast(pa.float64()))
    return values


def _settle(
    texts: pa.Array, tidy: pa.Array, marked: np.ndarray, bare: np.ndarray, expected: str | None
) -> tuple[str, bool]:
    """The decimal mark of a column whose marks all stand before three digits, and whether that is safe."""
    decimal = expected or "."
    if matches(tidy.filter(to_arrow(marked)), f"[{decimal}]").any():
        # As decimals, the marked numbers should not all be smaller than the bare ones.
        largest = np.nanmax(np.abs(_values(tidy, marked, decimal)))
        larger = np.count_nonzero(np.abs(_values(tidy, bare, decimal)) > largest)
        return decimal, bool(min(marked.sum(), larger) < 5)
    # Beside bare whole numbers or a dollar sign, commas mark thousands.
    return decimal, bool(expected or bare.any() or matches(texts, "[$£¥₹]").any())


def parse_numbers(texts: pa.Array, table: Table, given: str | None, usual: str | None) -> Numbers:
    """Read distinct texts from `table`.

    In "1,234" the mark is settled by the first of these that tells: the `given` mark, the other texts, the
    other columns, and the `usual` mark, which the column had in training.
    """
    tidy, percent = _tidy(texts), bool(matches(texts, r"\d\s*%").any())
    fits = _fits(tidy)
    either = fits["."] & fits[","]
    marked = either & matches(tidy, "[.,]")
    decimal, doubtful = given or _evident_mark(fits), None
    if decimal is None and marked.any():
        decimal, sure = _settle(texts, tidy, marked, either & ~marked, table.once(_file_mark) or usual)
        doubtful = None if sure else int(marked.argmax())
    values = _values(tidy, fits[decimal or "."], decimal or ".")
    # A cell typed with the other mark, such as "3,5" among "2.5", has only one reading.
    other = _OTHER_MARK[decimal or "."]
    odd = np.isnan(values) & fits[other] & (given is None)
    if odd.any():
        values[odd] = _values(tidy, odd, other)[odd]
    return Numbers(values, decimal, percent, doubtful)
