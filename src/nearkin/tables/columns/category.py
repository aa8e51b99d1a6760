"""Columns of levels, in no order or in one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow
from nearkin.tables.columns.cells import Cells, category_key
from nearkin.tables.columns.column import Column, Lesson, Typed, Variable
from nearkin.tables.columns.number import held_numbers, read_numbers
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding

UNSEEN = -1.0


@dataclass(frozen=True, eq=False)
class _Levels(Column):
    levels: list[str] = field(default_factory=list)

    def _positions(self, keys: list[str]) -> list[float]:
        positions = {level: float(position) for position, level in enumerate(self.levels)}
        # Spreadsheets and typed columns lose leading zeros, in training as well as later.
        bare = {level.lstrip("0"): at for level, at in positions.items() if level.isdecimal()}
        return [
            positions.get(key, bare.get(key.lstrip("0"), UNSEEN) if key.isdecimal() else UNSEEN)
            for key in keys
        ]

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        codes, keys = cells.keys
        values = np.array([*self._positions(keys), np.nan])[codes]
        if len(unseen := np.flatnonzero(values == UNSEEN)) == 0:
            return values, []
        message = f"{cells.quote(unseen[0])}, a category that the model has not seen."
        return values, [Finding("unseen_category", self.name, message, len(unseen))]


class Category(_Levels):
    kind = "category"

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        return replace(self, levels=[]).grown(cells)

    def grown(self, cells: Cells) -> Typed:
        keys = cells.keys[1]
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
            if len(read.filled) >= len(read.strays):
                advice = "so it is read as categories: kinds (--kind) can make it numbers"
                message = f"{cells.quote(read.strays[0])} and more words among its numbers, {advice}."
                yield Finding("stray_word", self.name, message, len(read.strays))


class Ordered(_Levels):
    kind = "ordered"

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        if not getattr(cells.cells.type, "ordered", False):
            return None
        return cls.listed(cells.name, arrow.as_text(cells.cells.dictionary).drop_null().to_pylist())

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        with suppress(ValueError):
            return cls(cells.name, levels=sorted(cells.keys[1], key=float))
        return cls(cells.name, levels=cells.keys[1])

    @classmethod
    def listed(cls, name: str, levels: Iterable[object]) -> Self:
        return cls(name, levels=list(dict.fromkeys(category_key(str(level)) for level in levels)))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        values, findings = super().read(cells)
        return np.where(values == UNSEEN, np.nan, values), findings

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        return "in the order " + " < ".join(self.levels[:12]) + " < ..." * (len(self.levels) > 12)
