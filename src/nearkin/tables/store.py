"""The rows that a table model holds, by id."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearkin.tables.arrow import TEXT, as_text
from nearkin.tables.table import Table, as_column, stack
from nearkin.voting.growing import appended


def group_table(groups: Any, size: int) -> Table:
    table = Table(["group"], [pa.nulls(size, TEXT) if groups is None else as_text(as_column(groups))])
    if len(table) != size:
        raise ValueError(f"there are {len(table)} groups for {size} rows")
    return table


@dataclass(frozen=True, eq=False)
class Store:
    """Adding rows takes time for those rows alone. Their cells are joined only when asked for."""

    parts: tuple[tuple[Table, Table], ...]  # Cells and groups, as they were added.
    origins: np.ndarray  # The position among all rows given so far, counting those left out.
    answers: np.ndarray  # The position among the labels, or the quantity beside its rough prediction.
    learned: np.ndarray  # The values of the variables that were learned from the target.
    rows_at_fit: int  # Of the rows given, how many the first table had.
    rows_given: int
    added_since_tuning: int = 0

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def _joined(self) -> tuple[Table, Table]:
        cells, groups = zip(*self.parts, strict=True)
        return self.parts[0] if len(cells) == 1 else (stack(cells), stack(groups))

    @property
    def names(self) -> list[str]:
        return self.parts[0][0].names

    @property
    def cells(self) -> Table:
        return self._joined[0]

    @property
    def groups(self) -> pa.Array:
        return self._joined[1]["group"]

    def followed_by(self, more: Store) -> Self:
        """With the rows of `more`, whose origins count from its own first row."""
        return replace(
            self,
            parts=((self._joined,) if "_joined" in vars(self) else self.parts) + more.parts,
            origins=appended(self.origins, self.rows_given + more.origins),
            answers=appended(self.answers, more.answers),
            learned=appended(self.learned, more.learned),
            rows_given=self.rows_given + more.rows_given,
            added_since_tuning=self.added_since_tuning + len(more),
        )

    def places(self, ids: np.ndarray) -> list[str]:
        """Where the user finds stored rows. An added row has its line in the file that it came in."""
        lines, origins = self.cells.lines, self.origins[ids]
        if lines is None:
            return [f"row {origin + 1}" for origin in origins]
        pairs = zip(origins >= self.rows_at_fit, lines[ids], strict=True)
        return [f"{'added ' if is_added else ''}line {line}" for is_added, line in pairs]

    def export_state(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "parts"}
        return {"cells": self.cells, "groups": self._joined[1], **own}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        if len({len(state[name]) for name in ("cells", "groups", "origins", "answers", "learned")}) > 1:
            raise ValueError("its rows and labels do not match")
        own = dict(state)
        return cls(((own.pop("cells"), own.pop("groups")),), **own)
