"""A column whose cells are sets of tags: typed lists, or text such as `a|b|c` or `['a', 'b']`."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.kernels.models.grams import BUCKETS
from nearkin.tables import arrow
from nearkin.tables.columns.cells import Cells, category_key
from nearkin.tables.columns.grams import Sets
from nearkin.tables.columns.sets import SetColumn
from nearkin.tables.columns.summary import are_welcome
from nearkin.tables.settings import Settings

_BETWEEN = "\x1f"  # Stands between the tags of a cell, whatever its form was.
_WRITTEN_LIST = r"""(?s)^\s*\[\s*((['"].*['"])|[\d\s,]*)\s*\]\s*$"""
_LOOKED_AT = 20_000


def holds_lists(cells: pa.Array) -> bool:
    return isinstance(
        cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray
    ) and not pa.types.is_nested(cells.type.value_type)


def _joined(lists: pa.Array) -> pa.Array:
    tags = pc.fill_null(arrow.as_text(lists.flatten()), _text(""))
    starts = np.append(0, arrow.to_numpy(pc.list_value_length(lists), np.int64, 0).cumsum())
    return pc.binary_join(pa.LargeListArray.from_arrays(arrow.to_arrow(starts), tags), _text(_BETWEEN))


def _text(text: str) -> pa.Scalar:
    return arrow.to_arrow([text])[0]


def _split(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """For each tag, the position of its text and its own among the keys; and those keys."""
    lists = pc.split_pattern(texts, _BETWEEN)
    codes, tags = arrow.distinct(lists.flatten())
    keys = [category_key(tag) for tag in tags.to_pylist()]
    filled = np.array([key != "" for key in keys], bool)[codes]
    return arrow.to_numpy(pc.list_parent_indices(lists), np.int64)[filled], codes[filled], keys


@dataclass(frozen=True, eq=False)
class Tags(SetColumn):
    kind, takes_lists = "tags", True

    separator: str = "|"

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        if not are_welcome(cells.settings) or pa.types.is_nested(cells.cells.type):
            return cls(cells.name) if are_welcome(cells.settings) and holds_lists(cells.cells) else None
        texts = cells.distinct[1][:_LOOKED_AT]
        if len(texts) and arrow.matches(texts, _WRITTEN_LIST).mean() > 0.9:
            return cls(cells.name)
        if not len(texts) or arrow.matches(texts, r"\|").mean() < 0.1:
            return None
        # Titles and sentences have bars too, but between long parts that seldom come again.
        _, codes, keys = _split(pc.replace_substring(texts, "|", _BETWEEN))
        counts, words = np.bincount(codes, minlength=len(keys)), np.array([len(key.split()) for key in keys])
        return (
            cls(cells.name)
            if counts @ (words * (counts == 1)) <= max(2, 12 / len(texts)) * len(codes) / 1.5
            else None
        )

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        texts = arrow.as_text(cells.cells) if not holds_lists(cells.cells) else arrow.to_arrow([])
        return cls(
            cells.name,
            separator=next((mark for mark in "|;," if arrow.matches(texts, f"[{mark}]").any()), "|"),
        )

    def texts(self, cells: Cells) -> tuple[np.ndarray, pa.Array]:
        if holds_lists(cells.cells):
            return cells.changed_to(_joined(cells.cells)).distinct
        texts = arrow.as_text(cells.cells)
        written = pc.replace_substring_regex(texts, r"""^\s*\[\s*['"]?|['"]?\s*\]\s*$""", "")
        written = pc.replace_substring_regex(written, r"""['"]\s*,?\s*['"]""", _BETWEEN)
        numbers = pc.replace_substring_regex(written, r"[\s,]+", _BETWEEN)
        written = pc.if_else(pc.match_substring_regex(texts, "['\"]"), written, numbers)
        plain = pc.replace_substring(texts, self.separator, _BETWEEN)
        return cells.changed_to(
            pc.if_else(pc.match_substring_regex(texts, _WRITTEN_LIST), written, plain)
        ).distinct

    def sets(self, texts: pa.Array) -> Sets:
        owners, codes, keys = _split(texts)
        grams = np.array([zlib.crc32(key.encode()) % BUCKETS | 1 for key in keys], np.int64)
        owners, grams = np.divmod(np.unique(owners * BUCKETS + grams[codes]), BUCKETS)
        return Sets(np.searchsorted(owners, np.arange(len(texts) + 1)), grams.astype(np.int32))

    def members(self, texts: pa.Array) -> list[list[str]]:
        return [
            [key for tag in text.split(_BETWEEN) if (key := category_key(tag))] for text in texts.to_pylist()
        ]

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        return f"sets of {len(self.vocabulary.grams):,} tags"
