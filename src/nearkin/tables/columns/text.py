"""A column of free text, or of short strings such as names, and the rule that tells it from other columns."""

import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Lesson, Typed
from nearkin.tables.columns.grams import Sets, cut
from nearkin.tables.columns.identifier import ENOUGH_ROWS, Presence, seldom_repeats
from nearkin.tables.columns.names import ID_NAME
from nearkin.tables.columns.sets import SetColumn
from nearkin.tables.columns.summary import are_welcome
from nearkin.tables.settings import Settings

MOST_PLAIN_LEVELS = 30  # So few are categories, however they are worded.
_LOOKED_AT = 20_000
# Runs of letters catch slips and endings, but are many. So the more bytes of text, the fewer are taken.
_RUNS = ((3_000_000, (2, 4)), (12_000_000, (3, 3)))
_IDEOGRAPHS = "\u3040-\u9fff\U00020000-\U0003ffff"
_WORD = re.compile(rf"[{_IDEOGRAPHS}]|[^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f{_IDEOGRAPHS}]+")
_CODE = r"^\PL*$|^\s*[!-.0-?A-~]*\d[!-.0-?A-~]*\s*$"  # No letters, or one word with a digit and no / or @.


def _mean_words(cells: Cells) -> float:
    """Scripts without spaces count a word for every few characters."""
    word = rf"[{_IDEOGRAPHS}]{{1,2}}|[\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}]{{1,5}}|[^\s{_IDEOGRAPHS}]+"
    return float(arrow.to_numpy(pc.count_substring_regex(cells.distinct[1][:_LOOKED_AT], word)).mean())


def is_wordy(cells: Cells) -> bool:
    """Whether the cells are words, as opposed to codes or to a running number, as in "Customer 17"."""
    texts = cells.distinct[1][:_LOOKED_AT]
    if len(texts) < 2 or arrow.matches(texts, _CODE).mean() > 0.6:
        return False
    if cells.once(_mean_words) >= 6:
        return True
    patterns = len(pc.unique(pc.replace_substring_regex(texts, r"\d+", "")))
    return patterns > min(3, len(texts) / 2) and not ID_NAME.search(cells.name_words)


def _is_text(cells: Cells) -> bool:
    codes, texts = cells.distinct
    filled = int(np.count_nonzero(codes >= 0))
    if (len(texts) <= MOST_PLAIN_LEVELS and len(texts) <= 0.3 * filled) or not is_wordy(cells):
        return False
    words = cells.once(_mean_words)
    if filled < ENOUGH_ROWS:  # So few names can only label their rows.
        return words >= 4 and len(texts) > 0.6 * filled
    if len(texts) > _LOOKED_AT or seldom_repeats(cells, 0.3 if words >= 6 else 0.6):
        return True
    if pa.types.is_dictionary(cells.cells.type) or len(cells.keys[1]) <= MOST_PLAIN_LEVELS:
        return False
    # The levels have words in common, or many are met only once, as slips are.
    once = int(np.count_nonzero(np.bincount(cells.keys[0] + 1)[1:] == 1))
    return words >= 1.5 or once > max(len(cells.keys[1]) / 2, filled / 50)


@dataclass(frozen=True, eq=False)
class Text(SetColumn):
    kind = "text"

    identifies: bool = False
    runs: tuple[int, int] = (2, 4)  # The fewest and the most letters in a gram.

    @classmethod
    def recognise(cls, cells: Cells) -> Column | None:
        if pa.types.is_nested(cells.cells.type):
            return UnusedText(cells.name, "it holds lists or records")
        if are_welcome(cells.settings):
            if not _is_text(cells):
                return None
            return cls(cells.name, identifies=cells.once(_mean_words) < 6 and seldom_repeats(cells, 0.6))
        if len(cells.distinct[1]) and _mean_words(cells) >= 6 and seldom_repeats(cells, 0.3):
            return Presence.or_else(UnusedText(cells.name, "it is free text"), cells)
        return None

    def sets(self, texts: pa.Array) -> Sets:
        return cut(texts, *self.runs, phrases=True)

    def members(self, texts: pa.Array) -> list[list[str]]:
        return [_WORD.findall(unicodedata.normalize("NFKC", text).lower()) for text in texts.to_pylist()]

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        size = arrow.to_numpy(pc.binary_length(cells.distinct[1])).sum()
        runs = next((runs for most, runs in _RUNS if size <= most), (2, 0))
        return SetColumn.learn(replace(self, runs=runs), cells, lesson)

    def __post_init__(self) -> None:
        if not 2 <= self.runs[0] <= 4 >= self.runs[1]:  # The kernel has room for no more.
            raise ValueError("a column's grams are malformed")

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        return "by its words" + " and their spelling" * (self.runs[1] > 0)


class UnusedText(Column):
    """Records, and text under settings that take only numbers and categories."""

    kind, used = "text", False
