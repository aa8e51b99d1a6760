"""A column of yes and no."""

from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.tables.columns.cells import Cells, Quantities
from nearkin.tables.columns.column import Column, Lesson, Typed
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding

_TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "1"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "f", "0"), 0.0
)


def read_truths(cells: Cells) -> Quantities:
    codes, keys = cells.sparing(_TRUTHS).keys
    values = np.array([*(_TRUTHS.get(key, np.nan) for key in keys), np.nan])[codes]
    return Quantities(values, np.flatnonzero(np.isnan(values) & (codes >= 0)))


class Boolean(Column):
    kind = "boolean"

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        keys = cells.sparing(_TRUTHS).keys[1]
        # Single letters could as well be codes, as in "f", "n" and "t", unless they make a pair.
        words = {"true", "false", "yes", "no"} & set(keys) or keys in (["n", "y"], ["f", "t"])
        return cls(cells.name) if words and set(keys) <= _TRUTHS.keys() else None

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        cells.require_some(read_truths(cells), "yes or no")
        return super().learn(cells, lesson)

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        read = read_truths(cells)
        return read.values, cells.accept(read, "yes or no")

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        return "yes or no"
