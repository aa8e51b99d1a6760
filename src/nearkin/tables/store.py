"""The rows that a table model holds, by id."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearkin.tables.arrow import TEXT, as_text
from nearkin.tables.table import Table, as_column, stack
from nearkin.voting.growing import Growing

_BY_ID = ("origins", "answers", "learned")


def group_table(groups: Any, size: int) -> Table:
    table = Table(["group"], [pa.nulls(size, TEXT) if groups is None else as_text(as_column(groups))])
    if len(table) != size:
        raise ValueError(f"there are {len(table)} groups for {size} rows")
    return table


@dataclass(frozen=True, eq=False)
class Store:
    """Adding rows takes time for those rows alone. Their cells are joined only when somebody asks for them."""

    parts: tuple[tuple[Table, Table], ...]  # Cells and groups, as they were added.
    origins: Growing  # The position among all rows given so far, counting those left out.
    answers: Growing  # The position among the labels, or the quantity beside its rough prediction.
    learned: Growing  # The values of the variables that were learned from the target.
    rows_at_fit: int  # Of the rows given, how many the first table had.
    rows_given: int
    added_since_tuning: int = 0

    def __len__(self) -> int:
        return len(self.origins.array)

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
            origins=self.origins.extended(self.rows_given + more.origins.array),
            answers=self.answers.extended(more.answers.array),
            learned=self.learned.extended(more.learned.array),
            rows_given=self.rows_given + more.rows_given,
            added_since_tuning=self.added_since_tuning + len(more),
        )

    def places(self, ids: np.ndarray) -> list[str]:
        """Where the user finds stored rows. An added row has its line in the file that it came in."""
        lines, origins = self.cells.lines, self.origins.array[ids]
        if lines is None:
            return [f"row {origin + 1}" for origin in origins]
        pairs = zip(origins >= self.rows_at_fit, lines[ids], strict=True)
        return [f"{'added ' if is_added else ''}line {line}" for is_added, line in pairs]

    def export_state(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("rows_at_fit", "rows_given", "added_since_tuning")}
        by_id = {name: getattr(self, name).array for name in _BY_ID}
        return {"cells": self.cells, "groups": self._joined[1], **by_id, **counts}

    @classmethod
    def from_state(cls, fields: Mapping[str, Any]) -> Self:
        if len({len(fields[name]) for name in ("cells", "groups", *_BY_ID)}) > 1:
            raise ValueError("its rows and labels do not match")
        own = {**fields, **{name: Growing(fields[name]) for name in _BY_ID}}
        return cls(((own.pop("cells"), own.pop("groups")),), **own)
