"""Find the unit that follows the numbers of a column, and read numbers without it."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.columns.cells import replaced
from nearkin.tables.columns.date_spellings import durations

MAGNITUDES = "k, M or B"  # In place of a unit: what follows a number multiplies it.
DURATIONS = ("h:m", "m:s")  # Likewise: the cells are read as seconds, and this is what 28:54 means.
_FACTORS = (
    dict.fromkeys(("k", "thousand"), 1e3)
    | dict.fromkeys(("m", "mn", "mio", "million"), 1e6)
    | dict.fromkeys(("b", "bn", "billion"), 1e9)
    | {"万": 1e4, "lakh": 1e5, "lac": 1e5, "crore": 1e7, "cr": 1e7, "億": 1e8, "亿": 1e8}
)
_UNIT_START = r"""[a-zA-Z/"'$%(]|[^\x00-\xa0\x{2000}-\x{2015}\x{202f}\x{2212}\x{3000}]"""
_MEASURE = (
    r"^(?P<number>\D{0,8}\d(?:[\d.,' \x{a0}\x{202f}]*\d)?(?:[eE][-+]?\d+)?\+?)"
    rf"(?P<space>[\s\x{{a0}}\x{{2009}}\x{{202f}}\x{{3000}}]*)(?P<unit>(?:{_UNIT_START}).{{0,24}})$"
)
_LEADING = r"^\s*([a-zA-Z]{2,4})\.? ([-+]?\d[\d.,]*)\s*$"  # As in "pH 7.4" and "TZS 55,965".
# Right after a whole number, these make an ordinal or a code: 4th, 12B. The letters left out are units.
_CODE_ENDING = r"(?i)^(?:(?:st|nd|rd|th|er|ème)\b|[a-fijn-rtuyzºª]\s*$)"


def unit_key(unit: str) -> str:
    """What is left of a unit once case, spacing, full stops and a plural are set aside."""
    key = re.sub(r"[\s.]", "", unicodedata.normalize("NFKC", unit).casefold())
    return key.removesuffix("s") if len(key) > 2 and key[-2].isalpha() else key


def _split(texts: pa.Array) -> tuple[np.ndarray, pa.StructArray, np.ndarray]:
    """Which texts are a number and something more, their parts, and the key of what follows."""
    texts = pc.replace_substring_regex(texts, _LEADING, r"\2 \1")
    fits = arrow.matches(texts, _MEASURE)
    parts = pc.extract_regex(texts.filter(arrow.to_arrow(fits)), _MEASURE)
    codes, units = arrow.distinct(parts.field("unit"))
    return fits, parts, np.array([unit_key(unit) for unit in units.to_pylist()], object)[codes]


def likely_unit(texts: pa.Array, has_bare: bool) -> str | None:
    """What most of these texts, which are no bare numbers, have after a number, unless that makes a code."""
    if np.isfinite(durations(texts)).mean() > 0.5:
        pairs = arrow.matches(texts, r"^[^:]*:[^:]*$")
        are_laps = pairs.any() and arrow.matches(texts, r":.*[:.]").any()
        return DURATIONS[int(are_laps)]
    _, parts, keys = _split(texts)
    if len(keys) < len(texts) / 3 or not len(keys):
        return None
    counts = Counter(keys.tolist())
    are_whole = not arrow.matches(parts.field("number"), r"\d[.,]\d|\p{Sc}").any()
    factors = {
        _FACTORS.get(key) for key, count in counts.items() if key in _FACTORS or count > len(keys) / 50
    }
    if arrow.matches(texts, _LEADING).mean() > 0.5 and (are_whole or len(keys) <= 10):
        return None  # Such as "Town 4".
    mixed = len(factors) > 1 and None not in factors and (not are_whole or factors == {1e3, 1e6})
    if mixed or (has_bare and factors == {1e3}):
        return MAGNITUDES
    unit = min(counts, key=lambda key: (-counts[key], key))
    own = parts.filter(arrow.to_arrow(keys == unit))
    is_joined = not arrow.matches(own.field("space"), ".").any()
    is_code = are_whole and is_joined and arrow.matches(own.field("unit"), _CODE_ENDING).any()
    return None if is_code else unit


def without_unit(texts: pa.Array, unit: str) -> tuple[pa.Array, np.ndarray]:
    """The texts with that unit taken off, and what to multiply each number by. NaN where there was none."""
    fits, parts, keys = _split(texts)
    factors, known = np.full(len(texts), np.nan), _FACTORS if unit == MAGNITUDES else {unit: 1.0}
    factors[fits] = [known.get(key, np.nan) for key in keys.tolist()]
    has_it = ~np.isnan(factors)
    return replaced(texts, has_it, parts.field("number").filter(arrow.to_arrow(has_it[fits]))), factors
