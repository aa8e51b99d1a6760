"""The pieces of an encoding. Each turns one variable into a few coordinates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.kernels.models.encoding import follow_curve
from nearkin.tables.columns.date import cycle_of


class Curve(NamedTuple):
    """Straight lines through table[i] at knots[i], level beyond the ends.

    With a single knot it is one endless line, which is zero at the knot and has the slopes table[0].
    """

    variable: int
    cycle: str  # Empty for the variable itself.
    knots: np.ndarray
    table: np.ndarray
    gap: np.ndarray

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        x = values[:, self.variable]
        x = cycle_of(x, self.cycle) if self.cycle else x
        if len(self.knots) == 1:
            return np.where(np.isnan(x)[:, None], self.gap, (x - self.knots[0])[:, None] * self.table[0])
        points = np.empty((len(x), self.width))
        # Copies have one layout and are writable, so the kernel compiles once.
        follow_curve(x.copy(), self.knots.copy(), self.table.copy(), self.gap.copy(), points)
        return points

    @classmethod
    def from_state(cls, fields: Mapping[str, Any]) -> Curve:
        curve = cls(**fields)
        # The kernel that follows a curve checks no bounds.
        if not (len(curve.knots) and curve.table.shape == curve.knots.shape + curve.gap.shape):
            raise ValueError("a column's scale is malformed")
        return curve

    def extended(self) -> Curve:
        """Go on rising beyond the ends, ever more slowly, so that rows added out there still differ."""
        if len(self.knots) == 1:
            return self
        steps = np.arange(5)
        out = 1.5 * 10.0**steps * (self.knots[-1] - self.knots[0])
        up = np.outer(steps + 1, self.table[-1] - self.table[0]) / 2
        knots = np.concatenate([self.knots[0] - out[::-1], self.knots, self.knots[-1] + out])
        return self._replace(
            knots=knots, table=np.vstack([self.table[0] - up[::-1], self.table, self.table[-1] + up])
        )

    def times(self, matrix: np.ndarray) -> Curve:
        return self._replace(table=self.table @ matrix, gap=self.gap @ matrix)


class Lookup(NamedTuple):
    """A row of `table` for each level, then one for a gap and one for any other category."""

    variable: int
    table: np.ndarray

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.table[level_rows(values[:, self.variable], len(self.table) - 2)]

    def times(self, matrix: np.ndarray) -> Lookup:
        return self._replace(table=self.table @ matrix)


class OneHot(NamedTuple):
    """An axis for each level, then one for a gap and one for any other category. Its output is sparse."""

    variable: int
    levels: int
    height: float
    gap: int | None  # The level that stands in for a gap.

    @property
    def width(self) -> int:
        return self.levels + 2

    def __call__(self, values: np.ndarray) -> csr_array:
        axes = level_rows(values[:, self.variable], self.levels)
        if self.gap is not None:
            axes[axes == self.levels] = self.gap
        size = len(axes)
        return csr_array((np.full(size, self.height), axes, np.arange(size + 1)), shape=(size, self.width))


def level_rows(codes: np.ndarray, levels: int) -> np.ndarray:
    known = (codes >= 0) & (codes < levels)
    return np.where(known, codes, np.where(np.isnan(codes), levels, levels + 1)).astype(np.int64)


type Block = Curve | Lookup | OneHot
