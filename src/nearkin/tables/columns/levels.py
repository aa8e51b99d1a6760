"""What a training column or target shows: which gap words are levels, and where case counts."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa
lazy from scipy.special import chdtrc

from nearkin.tables.columns.cells import GAPS, QUANTITY_GAPS, Cells, category_key
from nearkin.tables.columns.column import Lesson

_MOST_SPELLINGS = 5000  # More are names or sentences, and no set of codes.
_LONGEST_CODE = 4
_ANSWERS = {"yes", "no", "y", "n", "t", "f", "on", "off", "ok", "true"}
_REGIONS = {"emea", "apac", "latam", "eu", "europe", "asia", "asia pacific", "oceania"}
# What the other levels look like where a gap word is one more of them.
_COMPANY = {"NA": r"[A-Z]{2,5}\d?", "Na": r"[A-Z][a-z]?", "na": r"[a-z]{2}"}


def spelling_counts(codes: np.ndarray, texts: pa.Array) -> Counter[str]:
    """How many rows have each text, but for its spacing. Empty if there are too many for codes."""
    counts: Counter[str] = Counter()
    if len(texts) <= _MOST_SPELLINGS:
        for text, count in zip(texts.to_pylist(), np.bincount(codes + 1)[1:].tolist(), strict=True):
            counts[category_key(text, len(text))] += count
    return counts


def two_sides[Value](counts: Mapping[Value, int], markers: Collection[Value]) -> list[Value]:
    """The markers that are a side of a two-valued column, which without them would hold one value or none."""
    present = sorted((value for value in counts if value in markers), key=lambda each: (-counts[each], each))
    return present[: max(0, 2 - (len(counts) - len(present)))] if len(counts) > 1 else []


def gaps_that_are_levels(cells: Cells) -> set[str]:
    """The keys that would be gaps elsewhere, and that this column shows to be values."""
    spellings, counts = spelling_counts(*cells.written), Counter[str]()
    for text, count in spellings.items():
        counts[text.casefold()] += count
    own = set(map(category_key, cells.own_markers))
    general = set(map(category_key, cells.general_markers))
    filled = {key: count for key, count in counts.items() if key not in GAPS and key not in own}
    # Dashes beside two values, and notes among ones and zeros, are no third value.
    plain = {key: count for key, count in filled.items() if key not in QUANTITY_GAPS}
    numbers = {key: count for key, count in plain.items() if re.search(r"\d", key)}
    sides = numbers if {"0", "1"} <= numbers.keys() else plain if len(plain) > 1 else filled
    levels = set(two_sides(sides, general))
    others = {text: count for text, count in spellings.items() if text.casefold() not in cells.gap_keys}
    if "na" not in general and any(_is_a_code(word, spellings[word], others) for word in _COMPANY):
        levels.add("na")
    return levels


def _is_a_code(word: str, count: int, others: Mapping[str, int]) -> bool:
    """Whether NA is North America or Namibia, or Na is sodium: it looks like the others, and is no rarer."""
    keys = {text.casefold() for text in others}
    if not others or count < min(others.values()) / 4 or keys & {"yes", "on", "north america"}:
        return False
    if word == "NA" and keys & _REGIONS:
        return True
    alike = [text for text in others if re.fullmatch(_COMPANY[word], text)]
    has_pairs = any(len(text) == 2 and text.casefold() not in _ANSWERS for text in alike)
    return has_pairs and sum(map(others.__getitem__, alike)) >= 0.8 * sum(others.values())


def typed_gap_levels(cells: Cells) -> set[str]:
    """The gap words that a categorical lists as levels, unless the user calls them gaps."""
    if not pa.types.is_dictionary(cells.cells.type):
        return set()
    return set(GAPS) - set(map(category_key, cells.general_markers))


def dashes_without_meaning(counts: Mapping[str, int]) -> set[str]:
    """Of a target's labels, the dashes and dots that stand for no answer."""
    dashes = {text for text in counts if text.casefold() in map(category_key, QUANTITY_GAPS)}
    others = {text.casefold() for text in counts} - dashes
    # Beside "+" a dash is a sign, and among letters a common one is a letter too, as in H, E and -.
    signs = any(not re.search(r"\w", text) for text in others)
    letters = all(len(text) == 1 and text.isalpha() and text not in _ANSWERS for text in others)
    common = sum(map(counts.__getitem__, dashes)) > sum(counts.values()) / 4
    return set() if len(others) < 2 or signs or (letters and common) else dashes


def cased_length(levels: Iterable[str]) -> int:
    """The length up to which case counts, in a column whose keys are these."""
    return max((len(level) for level in levels if level != level.casefold()), default=0)


def twins(counts: Mapping[str, int]) -> list[list[str]]:
    """The groups of spellings that differ only in case, and that are too common for slips."""
    groups = defaultdict[str, list[str]](list)
    for text in sorted(counts, key=lambda text: -counts[text]):
        group = groups[text.casefold()]
        if not group or 8 * counts[text] >= counts[group[0]]:
            group.append(text)
    return [group for group in groups.values() if len(group) > 1]


def listed_case(texts: Iterable[str]) -> int:
    """The length up to which case counts, among levels that are known to differ."""
    groups = twins({category_key(text, len(text)): 1 for text in texts})
    return max((len(group[0]) for group in groups), default=0)


def shown_case(counts: Mapping[str, int], letters: int) -> int:
    """The length up to which the spellings show that case counts. That many `letters` are an alphabet."""
    groups = twins(counts)
    codes = [group for group in groups if len(group[0]) <= _LONGEST_CODE]
    odd = [group for group in codes if any(map(_is_odd, group))]
    # Where whole words come in any case, iOS and ios are only more of the same.
    if len(codes) < len(groups) or (len(odd) < 2 and len(set(map(len, counts))) > 1):
        odd = [group for group in odd if len(group[0]) == 2 and len(group) > 2]
    alphabet = sum(len(group[0]) == 1 for group in codes) >= letters
    return max((len(group[0]) for group in odd), default=int(alphabet))


def _is_odd(text: str) -> bool:
    """Whether no habit of typing explains the case. Aa is a pair of alleles."""
    is_pair = len(text) == 2 and text[0] != text[1] == text[0].swapcase()
    return is_pair or text not in (text.lower(), text.upper(), text.title(), text.capitalize())


def case_in_column(cells: Cells, lesson: Lesson | None) -> int:
    """The length up to which case counts: by the spellings, or since codes differ in their targets."""
    codes, texts = cells.distinct
    if len(texts) == len(cells.keys[1]):
        return 0
    counts = spelling_counts(codes, texts)
    cased = shown_case(counts, letters=10)
    if lesson is None or not (groups := twins(counts)):
        return cased
    codes, keys = cells.cased_keys(max(map(len, counts)))
    for group in groups:
        is_code = len(group[0]) < _LONGEST_CODE or any(map(_is_odd, group))
        if is_code and len(group[0]) > cased and group[0].casefold() not in _ANSWERS - {"f", "t"}:
            rows = np.isin(codes, [keys.index(text) for text in group])
            cased = len(group[0]) if _targets_differ(codes[rows], lesson.y[rows], lesson.n_classes) else cased
    return cased


def _targets_differ(spellings: np.ndarray, y: np.ndarray, n_classes: int) -> bool:
    """Whether the spelling tells much of the target, far beyond chance."""
    y = y if n_classes else np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (spellings, y))
    np.add.at(table := np.zeros((rows.max() + 1, columns.max() + 1)), (rows, columns), 1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(y)
    statistic, freedom = np.sum((table - expected) ** 2 / expected), rows.max() * columns.max()
    return bool(statistic > len(y) / 4 and chdtrc(freedom, statistic) < 1e-5)
