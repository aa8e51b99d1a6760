"""What numbers and dates share: a range of familiar values, and stray words that count as gaps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Typed
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding

_SCALINGS = {
    "auto": "scaled between its ranks and its values",
    "standard": "scaled by its standard deviation",
    "minmax": "scaled by its range",
    "robust": "scaled by its interquartile range",
    "none": "not scaled",
}
_GAPS = {"auto": "marked", "impute": "filled with the usual value", "neighbors": "filled from neighbours"}


@dataclass(frozen=True, eq=False)
class Measure(Column):
    low: float = np.nan
    high: float = np.nan

    def spanning(self, values: np.ndarray, low: float = np.nan, high: float = np.nan) -> Self:
        low, high = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
        return replace(self, low=float(low), high=float(high))

    def grown(self, cells: Cells) -> Typed:
        values, findings = self.read(cells)
        return Typed(self.spanning(values, self.low, self.high), values, findings)

    def describe(self, stored: pa.Array, settings: Settings, extra: str = "") -> str:
        gaps = stored.null_count
        how = settings.missing if settings.learns_weights or settings.missing != "auto" else "impute"
        counted = f"; {gaps:,} gap{'s' * (gaps > 1)} {_GAPS.get(how, 'kept')}" * (gaps > 0)
        return _SCALINGS[settings.fixed_scaling] + extra + counted

    def _beyond(self, values: np.ndarray, ranges: float) -> np.ndarray:
        margin = (self.high - self.low) * ranges
        return (values < self.low - margin) | (values > self.high + margin)

    def _show(self, value: float) -> str:
        return f"{value:g}"

    def _name_far(self, far: np.ndarray, hint: str = "") -> list[Finding]:
        if len(far) == 0:
            return []
        message = (
            f"Column {self.name!r} has values such as {self._show(far[0])}, far outside the range it had in "
            f"training ({self._show(self.low)} to {self._show(self.high)}).{hint}"
        )
        return [Finding("out_of_range", self.name, message, len(far))]
