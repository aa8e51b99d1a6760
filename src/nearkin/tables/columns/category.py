"""Columns of levels, in no order or in one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow
from nearkin.tables.columns.cells import Cells, category_key
from nearkin.tables.columns.column import Column, Lesson, Typed, Variable
from nearkin.tables.columns.levels import (
    case_in_column,
    cased_length,
    gaps_that_are_levels,
    listed_case,
    typed_gap_levels,
)
from nearkin.tables.columns.number import held_numbers, read_numbers
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding

UNSEEN = -1.0


@dataclass(frozen=True, eq=False)
class _Levels(Column):
    levels: list[str] = field(default_factory=list)

    @cached_property
    def _lookups(self) -> tuple[dict[str, float], dict[str, float], set[str], int]:
        """The levels are all that is remembered: a gap word among them is a value, and a capital counts."""
        positions = {level: float(position) for position, level in enumerate(self.levels)}
        # Spreadsheets and typed columns lose leading zeros, in training as well as later.
        bare = {level.lstrip("0"): at for level, at in positions.items() if level.isdecimal()}
        return positions, bare, set(map(str.casefold, self.levels)), cased_length(self.levels)

    def _positions(self, keys: list[str]) -> list[float]:
        positions, bare, _, _ = self._lookups
        return [
            positions.get(key, bare.get(key.lstrip("0"), UNSEEN) if key.isdecimal() else UNSEEN)
            for key in keys
        ]

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        _, _, folded, cased = self._lookups
        codes, keys = cells.sparing(cells.gap_keys & folded).cased_keys(cased)
        values = np.array([*self._positions(keys), np.nan])[codes]
        if len(unseen := np.flatnonzero(values == UNSEEN)) == 0:
            return values, []
        message = f"{cells.quote(unseen[0])}, a category that the model has not seen."
        return values, [Finding("unseen_category", self.name, message, len(unseen))]


class Category(_Levels):
    kind = "category"

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        _, _, folded, cased = self._lookups  # Those of an earlier fit, whose cells may have been typed.
        spared = {*folded, *gaps_that_are_levels(cells), *typed_gap_levels(cells)}
        if cells.is_declared and "na" not in map(category_key, cells.general_markers):
            spared.add("na")
        cells = cells.sparing(spared)
        column = replace(self, levels=cells.cased_keys(cased or case_in_column(cells, lesson))[1])
        return Typed(column, *column.read(cells))

    def grown(self, cells: Cells) -> Typed:
        _, _, folded, cased = self._lookups
        keys = cells.sparing(folded).cased_keys(cased)[1]
        new = [key for key, at in zip(keys, self._positions(keys), strict=True) if at == UNSEEN]
        column = replace(self, levels=self.levels + new)
        return Typed(column, *column.read(cells))

    @property
    def variables(self) -> list[Variable]:
        return [Variable(self.name, len(self.levels))]

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        return f"{len(self.levels):,} categories"

    def doubts(self, cells: Cells) -> Iterator[Finding]:
        if arrow.is_text(cells.cells) and cells.once(held_numbers) is None:
            read = cells.once(read_numbers)
            if len(read.filled) >= len(read.strays) > 0 and not read.are_bands:
                advice = "so it is read as categories: kinds (--kind) can make it numbers"
                message = f"{cells.quote(read.strays[0])} and more words among its numbers, {advice}."
                yield Finding("stray_word", self.name, message, len(read.strays))


class Ordered(_Levels):
    kind = "ordered"

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        if not getattr(cells.cells.type, "ordered", False):
            return None
        gaps = cells.sparing(gaps_that_are_levels(cells) | typed_gap_levels(cells)).gap_keys
        texts = arrow.as_text(cells.cells.dictionary).drop_null().to_pylist()
        return cls.listed(cells.name, (text for text in texts if category_key(text) not in gaps))

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        levels = cells.sparing(gaps_that_are_levels(cells) | typed_gap_levels(cells)).keys[1]
        with suppress(ValueError):
            return cls(cells.name, levels=sorted(levels, key=float))
        return cls(cells.name, levels=levels)

    @classmethod
    def listed(cls, name: str, levels: Iterable[object]) -> Self:
        cased = listed_case(texts := list(map(str, levels)))
        return cls(name, levels=list(dict.fromkeys(category_key(text, cased) for text in texts)))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        values, findings = super().read(cells)
        return np.where(values == UNSEEN, np.nan, values), findings

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        return "in the order " + " < ".join(self.levels[:12]) + " < ..." * (len(self.levels) > 12)
