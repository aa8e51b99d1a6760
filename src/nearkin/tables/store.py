"""The rows that a table model holds, by id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearkin.tables.arrow import TEXT, as_text, distinct, with_gaps
from nearkin.tables.columns.column import Column
from nearkin.tables.table import Table, as_column, stack
from nearkin.voting.growing import appended


def group_table(groups: Any, table: Table, columns: Sequence[Column], start: int = 0) -> Table:
    """Each row's group, to store. Those that repeat an ignored column become numbers from `start` on."""
    names = pa.nulls(len(table), TEXT) if groups is None else as_text(as_column(groups))
    hidden = (table.lookup(column.name) for column in columns if not column.kept)
    if groups is not None and any(name and as_text(table[name]).equals(names) for name in hidden):
        codes = distinct(names)[0]
        names = as_text(with_gaps(codes + start, codes < 0, pa.int64()))
    return Table(["group"], [names])


def check_groups(groups: Any, size: int) -> None:
    if groups is not None and len(given := as_column(groups)) != size:
        raise ValueError(f"there are {len(given)} groups for {size} rows")


def checked_weights(given: Any, table: Table) -> np.ndarray | None:
    """The sample weights of a table's rows, as numbers."""
    if given is None:
        return None
    try:
        weights = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    weights = weights if weights.ndim else np.full(len(table), weights)
    if weights.shape != (len(table),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {len(table)} rows")
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights < 1e100)))):
        row = int(bad[0])
        place = f"row {row + 1}" if table.lines is None else f"line {table.lines[row]}"
        shown = "none" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise ValueError(f"sample weights must be finite numbers from 0 up, but {place} has {shown}")
    return weights


@dataclass(frozen=True, eq=False)
class Store:
    """Adding rows takes time for those rows alone. Their cells are joined only when asked for."""

    parts: tuple[tuple[Table, Table], ...]  # Cells and groups, as they were added.
    origins: np.ndarray  # The position among all rows given so far, counting those left out.
    answers: np.ndarray  # The position among the labels, or the quantity beside its rough prediction.
    learned: np.ndarray  # The values of the variables that were learned from the target.
    weights: np.ndarray | None  # The sample weights, or None while no row has come with one.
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
        weights = None
        if self.weights is not None or more.weights is not None:
            weights = appended(*(np.ones(len(x)) if x.weights is None else x.weights for x in (self, more)))
        return replace(
            self,
            parts=((self._joined,) if "_joined" in vars(self) else self.parts) + more.parts,
            origins=appended(self.origins, self.rows_given + more.origins),
            answers=appended(self.answers, more.answers),
            learned=appended(self.learned, more.learned),
            weights=weights,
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
        by_row = (state[name] for name in ("cells", "groups", "origins", "answers", "learned", "weights"))
        if len({len(each) for each in by_row if each is not None}) > 1:
            raise ValueError("its rows and labels do not match")
        own = dict(state)
        return cls(((own.pop("cells"), own.pop("groups")),), **own)
