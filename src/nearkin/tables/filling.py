"""Fill a table's gaps. Each column is the target of a table model of its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow, fitting
from nearkin.tables.columns.cells import GAPS, QUANTITY_GAPS, Cells, category_key
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.kinds import Constant, type_columns
from nearkin.tables.columns.number import read_numbers
from nearkin.tables.columns.target import Target
from nearkin.tables.frames import Fills
from nearkin.tables.model import TableModel
from nearkin.tables.results import Decision
from nearkin.tables.settings import Settings
from nearkin.tables.table import Table
from nearkin.voting import scores

MOST_HELD_OUT, FEWEST_HELD_OUT = 2000, 4


class Filler(NamedTuple):
    """How one column is filled: with the training cell whose value is nearest to the prediction.

    So a filled cell has the type and the spelling of those around it.
    """

    model: TableModel | None  # None if there is nothing to predict from.
    values: np.ndarray  # Rising.
    donors: np.ndarray  # For each of them, a training row that holds it.
    usual: float  # The prediction without a model.


class Quality(NamedTuple):
    """How well a column is filled, on cells that were held out."""

    cells: int
    measure: str  # "accuracy", or "r2".
    score: float
    baseline: float  # The score of always filling in the usual value.


@dataclass(frozen=True, eq=False)
class Filling:
    table: Table  # The training cells, with ignored columns blank.
    settings: Settings
    columns: list[Column]
    is_named: bool
    fillers: dict[str, Filler]  # For the columns that had gaps in training.
    _later: dict[str, Filler] = field(default_factory=dict, init=False)  # For others, as they are needed.

    @classmethod
    def of(
        cls,
        table: Table,
        settings: Settings,
        is_named: bool = True,
        only: Iterable[str] | None = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> Self:
        """Learn to fill the columns that have gaps, or `only` those of some."""
        columns = [each.column for each in type_columns(table, settings)]
        # A copy, since Arrow may look straight into the caller's arrays.
        kept = (
            pa.concat_arrays([table[c.name]]) if c.kept else pa.nulls(len(table), arrow.TEXT) for c in columns
        )
        bare = cls(Table(table.names, kept, table.lines, table.spelling), settings, columns, is_named, {})
        wanted = [column for column in bare.fillable(only) if len(bare.gaps(column, table))]
        fillers = {}
        for done, column in enumerate(wanted):
            progress(done / len(wanted))
            fillers[column.name] = bare._learn(column, np.ones(len(table), bool))
        return replace(bare, fillers=fillers)

    @property
    def names(self) -> list[str]:
        return self.table.names

    def fillable(self, only: Iterable[str] | None = None) -> list[Column]:
        """Identifiers are not filled, since no other row's would be right. Nor are empty columns."""
        names = set(self.names if only is None else only)
        named = (c for c in self.columns if c.name in names and c.kind != "presence" and not c.identifies)
        return [
            c for c in named if c.used or (isinstance(c, Constant) and not np.isnan(self._values(c)).all())
        ]

    def unfilled(self, only: Iterable[str] | None = None) -> dict[str, str]:
        """The columns whose gaps stay, each with the reason. Ignored ones are not named unless asked for."""
        fillable, names = self.fillable(), set(self.names if only is None else only)
        left = (c for c in self.columns if c.name in names and c not in fillable and (c.kept or only))
        blank = (c for c in left if (Cells(self.table, c.name, self.settings).distinct[0] < 0).any())
        own = "most rows have their own value"
        return {c.name: (c.note.partition(", so")[0] or own) if c.kept else "it is ignored" for c in blank}

    def _values(self, column: Column, table: Table | None = None) -> np.ndarray:
        """One number for each cell, or NaN for a gap or a stray word."""
        table = self.table if table is None else table
        cells = Cells(table, table.find(column.name), self.settings)
        if not column.used:
            return np.where(cells.distinct[0] < 0, np.nan, 0)
        return np.column_stack([column.read(cells)[0]])[:, 0]

    def gaps(self, column: Column, table: Table) -> np.ndarray:
        """The rows to fill. A stray word is no gap here: it is the user's, and stays."""
        rows = np.flatnonzero(np.isnan(self._values(column, table)))
        cells = Cells(table.select([name := table.find(column.name)]).take(rows), name, self.settings)
        if column.takes_lists or len(rows) == 0:
            return rows
        codes, texts = arrow.distinct(cells.cells)
        markers = {*map(category_key, (*GAPS, *QUANTITY_GAPS, *sum(self.settings.gaps_in(column.name), ())))}
        listed = np.array([*(category_key(text) in markers for text in texts.to_pylist()), True])[codes]
        if column.kind == "number":  # A number that was read as a gap is a marker, in whatever spelling.
            listed |= np.isfinite(read_numbers(Cells(cells.table, name, Settings())).values)
        return rows[listed]

    def _learn(self, column: Column, among: np.ndarray) -> Filler:
        values = np.where(among, self._values(column), np.nan)
        rows = np.flatnonzero(~np.isnan(values))
        # The commonest spelling stands for each value.
        is_plain = not pa.types.is_nested((own := self.table[column.name]).type)
        spellings = arrow.distinct(own)[0][rows] + 1 if is_plain else rows
        rows = rows[np.lexsort((-np.bincount(spellings)[spellings], values[rows]))]
        levels, firsts, counts = np.unique(values[rows], return_index=True, return_counts=True)
        classes = list(range(len(levels))) if _is_vote(column) else []
        usual = levels[counts.argmax()] if classes else values[rows].mean()
        filler = Filler(None, levels, rows[firsts], float(usual))
        others = [each for each in self.columns if each is not column]
        some = self.table.take(rows[:: 1 + len(rows) // 2000])
        if len(levels) < 2 or not any(each.used and _varies(self._values(each, some)) for each in others):
            return filler
        numbers = np.where(np.isnan(values), np.nan, np.searchsorted(levels, values)) if classes else values
        target = Target(column.name, "classification" if classes else "regression", "", numbers, classes, [])
        model = fitting.fit(self.table, target, self.settings, before=others)
        # The cells are in `table` already.
        cells, groups = model.store.parts[0]
        store = replace(model.store, parts=((cells.select([column.name]), groups),))
        return filler._replace(model=replace(model, store=store, findings=[]))

    def _predict(self, column: Column, filler: Filler, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """For each row: the predicted value, and the training row to copy."""
        model, values = filler.model, filler.values
        if model is None:
            predicted = np.full(len(table), filler.usual)
        elif len(column.variables) > 1:  # Texts and lists have no mean, so the nearest row's is taken.
            donors = model.store.origins[model.index.search(model.encode(table), 1)[1][:, 0]]
            return np.full(len(table), np.nan), donors
        else:
            predicted = model.predict(table, probabilities=False).values
            predicted = values[predicted.astype(np.int64)] if model.labels else predicted
        return predicted, filler.donors[np.searchsorted((values[1:] + values[:-1]) / 2, predicted)]

    def fills(self, table: Table, only: Iterable[str] | None = None) -> Fills:
        """By `table`'s own name of each column with gaps: their rows, and the cells to put there."""
        fills = {}
        for column in self.fillable(only):
            if (name := table.lookup(column.name)) is None or len(rows := self.gaps(column, table)) == 0:
                continue
            if (filler := self.fillers.get(column.name) or self._later.get(column.name)) is None:
                filler = self._later[column.name] = self._learn(column, np.ones(len(self.table), bool))
            predicted, donors = self._predict(column, filler, table.take(rows))
            # A column of floats can hold the prediction itself.
            typed = self.table[column.name] if table[name].null_count == len(table) else table[name]
            is_free = column.kind == "number" and pa.types.is_floating(typed.type)
            copied = self.table[column.name].take(arrow.to_arrow(donors))
            fills[name] = rows, arrow.to_arrow(predicted) if is_free else copied
        return fills

    def quality(self, column: Column) -> Quality | None:
        """Learn again without a fifth of the cells, and fill those. None if too few, or for text."""
        values = self._values(column)
        known = np.random.default_rng(self.settings.random_state).permutation(
            np.flatnonzero(~np.isnan(values))
        )
        held = known[: min(len(known) // 5, MOST_HELD_OUT)]
        if len(held) < FEWEST_HELD_OUT or len(column.variables) > 1:
            return None
        filler = self._learn(column, ~np.isin(np.arange(len(values)), held))
        filled = values[self._predict(column, filler, self.table.take(held))[1]]
        measure, score = ("accuracy", scores.accuracy) if _is_vote(column) else ("r2", scores.r2)
        usual = np.full(len(held), filler.usual)
        return Quality(len(held), measure, score(values[held], filled), score(values[held], usual))

    @cached_property
    def decisions(self) -> list[Decision]:
        """A column's importance is its mean share in the distances of those that had gaps."""
        models = [filler.model for filler in self.fillers.values() if filler.model is not None]
        weights = {column.name: float(column.used and not models) for column in self.columns}
        for model in models:
            for column, share in zip(
                model.encoder.spans, model.encoder.by_column(model.typical_gaps), strict=True
            ):
                weights[column.name] += share / (model.typical_gaps.sum() or 1)
        total, fillable = sum(weights.values()) or 1, self.fillable()
        notes = (
            c.describe(self.table[c.name][:0], self.settings) + "; not filled" * (c not in fillable)
            for c in self.columns
        )
        pairs = zip(self.columns, notes, strict=True)
        return [Decision(c.name, c.kind, c.used, note, float(weights[c.name] / total)) for c, note in pairs]


def _is_vote(column: Column) -> bool:
    return column.kind == "boolean" or all(variable.levels is not None for variable in column.variables)


def _varies(values: np.ndarray) -> bool:
    return len(np.unique(values)) > 1
