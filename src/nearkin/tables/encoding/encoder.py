"""The one way from a table's cells to vectors."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from nearkin.tables.arrow import TEXT
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Typed, Variable
from nearkin.tables.encoding.imputing import Imputer
from nearkin.tables.encoding.memory import Memory
from nearkin.tables.encoding.space import Space
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table


def variables_of(columns: Sequence[Column]) -> list[Variable]:
    return [variable for column in columns for variable in column.variables]


def joined(typed: Sequence[Typed]) -> tuple[np.ndarray, list[Finding]]:
    """The values as rows x variables, laid out by column, and all the findings."""
    values = np.vstack([each.values.T for each in typed if each.column.used]).T
    return np.asfortranarray(values), [finding for each in typed for finding in each.findings]


@dataclass(frozen=True, eq=False)
class Encoder:
    """Columns give values, the imputer fills their gaps if asked to, and the space makes them vectors."""

    settings: Settings
    columns: list[Column]
    imputer: Imputer | None
    space: Space
    memory: Memory | None = None

    @cached_property
    def spans(self) -> dict[Column, slice]:
        """The columns in use, each with its place among the variables."""
        used = [column for column in self.columns if column.used]
        ends = accumulate((len(column.variables) for column in used), initial=0)
        return {column: slice(*span) for column, span in zip(used, pairwise(ends), strict=True)}

    @cached_property
    def variables(self) -> list[Variable]:
        return variables_of(self.columns)

    @cached_property
    def weightless(self) -> set[Column]:
        """The columns in use that change no vector."""
        live = self.space.live_variables
        idle = {
            column for column, span in self.spans.items() if live.isdisjoint(range(span.start, span.stop))
        }
        return idle if self.imputer is None else set()

    def cells(self, table: Table, optional: Container[Column] = ()) -> list[Cells]:
        """The cells of each column in use. An `optional` one that the table lacks is all gaps."""
        lacking = [column for column in self.spans if table.lookup(column.name) is None]
        if len(missing := [repr(column.name) for column in lacking if column not in optional]) > 1:
            raise ValueError(
                f"the model needs {len(missing)} columns that are missing: {', '.join(missing[:20])}"
            )
        names = [column.name for column in lacking if column in optional]
        gaps = Table(names, [pa.nulls(len(table), TEXT)] * len(names))
        sources, cells = dict.fromkeys(names, gaps), []
        for column in self.spans:
            source = sources.get(column.name, table)
            cells.append(own := Cells(source, source.find(column.name), self.settings))
            if pa.types.is_nested(own.cells.type) and not column.takes_lists and len(table):
                raise own.error(0, "but it takes a single value for each row")
        return cells

    def read(self, table: Table) -> tuple[np.ndarray, list[Finding]]:
        """The values, with gaps as they are."""
        pairs = zip(self.spans, self.cells(table, self.weightless), strict=True)
        return self.recalled([Typed(column, *column.read(cells)) for column, cells in pairs])

    def recalled(self, typed: Sequence[Typed]) -> tuple[np.ndarray, list[Finding]]:
        """As `joined`, with copies of training rows given the scores that those were stored with."""
        values, found = joined(typed)
        if self.memory is not None:
            self.memory.recall(values)
        return values, found

    def remembering(self, values: np.ndarray) -> Encoder:
        """With a memory of these training rows."""
        spans = [span for column, span in self.spans.items() if column not in self.weightless]
        live = [at for span in spans for at in range(span.start, span.stop)]
        keys, learned = (
            [at for at in live if self.variables[at].is_learned == flag] for flag in (False, True)
        )
        return replace(self, memory=Memory.of(values, keys, learned))

    def filled(self, values: np.ndarray) -> np.ndarray:
        return values if self.imputer is None else self.imputer.fill(values, self.settings.n_jobs)

    def values(self, table: Table) -> np.ndarray:
        """The values that the space takes."""
        return self.filled(self.read(table)[0])

    def out_of_range(self, values: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
        """Which rows have a value far from all those of training."""
        checks = [column.out_of_range(values[:, span]) for column, span in self.spans.items()]
        return np.any([far for far, _ in checks], axis=0), [each for _, found in checks for each in found]

    def shown(self, rows: Table) -> Table:
        """Stored rows, less the columns that are ignored."""
        hidden = {column.name for column in self.columns if not column.kept}
        return rows.select([name for name in rows.names if name not in hidden]) if hidden else rows

    def shared(self, query: Table, neighbours: Table) -> list[dict[str, list[str]]]:
        """For each neighbour, by column: the words or tags that it shares with the one query."""
        shared: list[dict[str, list[str]]] = [{} for _ in range(len(neighbours))]
        sides = (self.cells(table, self.weightless) for table in (query, neighbours))
        for column, asked, stored in zip(self.spans, *sides, strict=True):
            for by_column, words in zip(shared, column.shared(asked, stored) or (), strict=False):
                by_column |= {column.name: words} if words else {}
        return shared

    def by_column(self, by_variable: np.ndarray) -> np.ndarray:
        """Sum the last axis over the variables of each column in use."""
        return np.add.reduceat(by_variable, [span.start for span in self.spans.values()], axis=-1)
