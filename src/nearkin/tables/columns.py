"""What a column means, and how any table's cells become that column's values.

Values are floats with NaN for a gap: numbers, seconds, 0 and 1, or positions among a category's levels.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.tables.arrow import as_text, is_number, with_gaps
from nearkin.tables.cells import Cells
from nearkin.tables.dates import in_zone
from nearkin.tables.table import Finding

UNSEEN = -1.0
LEFT_OUT = ("identifier", "text", "constant", "ignored")


@dataclass
class Column:
    name: str
    kind: str
    note: str = ""
    levels: list[str] = field(default_factory=list)
    spelling: Any = None
    percent: bool = False
    low: float = 0.0
    high: float = 0.0
    unit: str | None = None  # What followed each number, as in "61 kg".
    zone: str | None = None  # The time zone of typed times, on whose clock all later ones are read.

    @property
    def used(self) -> bool:
        return self.kind not in LEFT_OUT

    @property
    def as_given(self) -> str | list[str]:
        """The kind, as a user would fix it."""
        return self.levels if self.kind == "ordered" else self.kind if self.used else "ignore"

    def carried_to(self, new: Column) -> Column:
        """`new` was decided from stored rows, which no longer show how their files were spelled."""
        if "constant" in (self.kind, new.kind):
            return new
        return (
            replace(
                new,
                note=self.note,
                spelling=self.spelling,
                percent=self.percent,
                unit=self.unit,
                zone=self.zone,
            )
            if self.used
            else self
        )

    def read(self, cells: Cells, grow: bool = False) -> tuple[np.ndarray, list[Finding]]:
        """The values of `cells`. With `grow`, unseen categories become new levels."""
        cells = cells.without(self.unit)
        if self.kind == "presence":
            return (cells.distinct[0] >= 0).astype(float), []
        if self.kind in ("category", "ordered"):
            return self._positions(cells, grow and self.kind == "category")
        if self.kind == "boolean":
            read, what = cells.truths(), "yes or no"
        elif self.kind == "date":
            read, what = cells.dates(self.spelling, self.zone), "a date or time"
        else:
            read, what = cells.numbers(self.spelling), "a number"
            if len(read.strays) and (self.low, self.high) == (0, 1):  # Ones and zeros may come as yes and no.
                read = min(read, cells.truths(), key=lambda each: len(each.strays))
        # Spreadsheets store 12% as 0.12, and people type it as 12.
        fractions = (
            read.percent and not self.percent and max(-self.low, self.high) <= 1 and self.low < self.high
        )
        return read.values / 100 if fractions else read.values, cells.accept(read, what)

    def _positions(self, cells: Cells, grow: bool) -> tuple[np.ndarray, list[Finding]]:
        codes, keys = cells.keys
        positions = {level: float(position) for position, level in enumerate(self.levels)}
        # Spreadsheets and typed columns lose leading zeros, in training as well as later.
        bare = {level.lstrip("0"): at for level, at in positions.items() if level.isdecimal()}
        for key in keys if bare else ():
            if key.isdecimal() and key not in positions and key.lstrip("0") in bare:
                positions[key] = bare[key.lstrip("0")]
        if grow:
            new = [key for key in keys if key not in positions]
            positions |= {key: float(position) for position, key in enumerate(new, len(self.levels))}
            self.levels = self.levels + new
        values = np.array([*(positions.get(key, UNSEEN) for key in keys), np.nan])[codes]
        unseen = np.flatnonzero(values == UNSEEN)
        if len(unseen) == 0:
            return values, []
        if self.kind == "ordered":
            values[unseen] = np.nan
        message = f"{cells.quote(int(unseen[0]))}, a category that the model has not seen."
        return values, [Finding("unseen_category", self.name, message, len(unseen))]

    def widen(self, values: np.ndarray) -> None:
        """Make the range of familiar values hold `values`."""
        self.low = float(np.fmin.reduce(values, initial=self.low))
        self.high = float(np.fmax.reduce(values, initial=self.high))

    def out_of_range(self, values: np.ndarray) -> np.ndarray:
        """Which values lie far from all stored ones, by their difference or by their ratio."""
        if self.kind not in ("number", "date"):
            return np.zeros(len(values), bool)
        margin = (self.high - self.low) * (0.5 if self.kind == "number" else 3)
        outside = (values < self.low - margin) | (values > self.high + margin)
        if self.kind == "number" and self.low > self.high / 1000:
            outside |= (values > 0) & (values < self.low / 20) & (self.low > 1)
        return outside

    def stored(self, cells: pa.Array, values: np.ndarray) -> pa.Array:
        """The cells to keep. Numbers and dates are kept typed, so that all spellings can be joined."""
        gaps = np.isnan(values)
        if self.kind == "number" and not (is_number(cells) and cells.null_count == gaps.sum()):
            return with_gaps(values, gaps, pa.float64())
        if self.kind == "date" and not pa.types.is_temporal(cells.type):
            ticks = np.rint(np.where(gaps, 0, values) * 1e6).astype(np.int64)
            clock = self.low >= 0 and self.high < 86400
            return with_gaps(ticks, gaps, pa.time64("us") if clock else pa.timestamp("us"))
        return as_text(cells) if pa.types.is_dictionary(cells.type) else in_zone(cells, self.zone)
