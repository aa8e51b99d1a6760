"""What every kind of column can do.

A column's values are floats with NaN for a gap: numbers, seconds, 0 and 1, or positions among levels.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.tables.arrow import TEXT
from nearkin.tables.columns.cells import Cells
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding


class Variable(NamedTuple):
    """One of the values that a column gives each row. Encoding and learning know a column only by these."""

    column: str
    levels: int | None = None  # How many a category has. None for a quantity.
    cycles: tuple[str, ...] = ()  # Further quantities that follow from it: see `date.cycle_of`.
    is_measure: bool = False  # Whether the mean of two values is a value too.
    is_time: bool = False
    is_learned: bool = False  # From the target. A stored row keeps the value that `learn` gave it.
    share: float = 1.0  # Of its column's weight, where weights are not learned.


class Lesson(NamedTuple):
    """What the training rows should predict. Rows of one group must not vouch for each other."""

    y: np.ndarray  # Quantities, or classes numbered from 0.
    n_classes: int  # 0 for quantities.
    groups: np.ndarray | None
    weights: np.ndarray | None = None  # Sample weights, of mean 1.


class Typed(NamedTuple):
    column: Column
    values: np.ndarray  # One for each row, or rows x variables.
    findings: list[Finding]


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a training table. `kinds.py` lists the subclasses, and picks one for each column."""

    kind: ClassVar[str]
    used: ClassVar[bool] = True  # In the distance.
    kept: ClassVar[bool] = True  # In the stored rows.
    takes_lists: ClassVar[bool] = False
    identifies = False  # Whether people know a row by this cell.

    name: str
    note: str = ""  # Why it is of this kind, where users could wonder.

    @classmethod
    def declared(cls, cells: Cells) -> Self:
        """The column that a user says is of this kind."""
        return cls(cells.name)

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        """Read the training cells, and keep what reading later ones will take."""
        return Typed(self, *self.read(cells))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        """The values of any table's cells, and what was noticed in them."""
        return np.empty((len(cells.cells), 0)), []

    def grown(self, cells: Cells) -> Typed:
        """As `read`, for rows that will be stored. What is learned stays, but makes room for them."""
        return Typed(self, *self.read(cells))

    @property
    def variables(self) -> list[Variable]:
        return [Variable(self.name)] * self.used

    def stored(self, cells: pa.Array, values: np.ndarray) -> pa.Array:
        """The cells to keep, in a type that joins those of other files. `values` are rows x variables."""
        return cells if self.kept else pa.nulls(len(cells), TEXT)

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        """What is done with the column, in a few words."""
        return self.note

    def doubts(self, cells: Cells) -> Iterable[Finding]:
        """Why this kind, which was guessed, may be the wrong one."""
        return ()

    def traps(self, values: np.ndarray) -> Iterable[Finding]:
        """What in the training values could mislead."""
        return ()

    def out_of_range(self, values: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
        """Which rows of `values` (rows x variables) lie far from all stored ones."""
        return np.zeros(len(values), bool), []

    def shared(self, query: Cells, neighbours: Cells) -> list[list[str]] | None:
        """For each neighbour, the words or tags that it shares with the one query. None for other kinds."""
        return None
