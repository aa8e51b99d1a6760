"""A table to learn from, with the groups or the order in time that every fit must respect."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearkin.evaluation.folds import Split, forward_splits
from nearkin.tables import fitting, growing
from nearkin.tables.columns.target import read_column, read_target
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.store import checked_weights
from nearkin.tables.table import Table, as_table

_TUNING_SPLITS = 3


def group_codes(table: Table, name: str) -> np.ndarray:
    """A number for each row, shared by those of its group. A row without one gets a negative number."""
    names = np.array([" ".join(text.casefold().split()) for text in table.texts(name)], object)
    return np.where(names == "", -1 - np.arange(len(names)), np.unique(names, return_inverse=True)[1])


def _time_splits(times: np.ndarray, rows: np.ndarray) -> list[Split] | None:
    rows = rows[np.isfinite(times[rows])]
    return [(rows[train], rows[test]) for train, test in forward_splits(times[rows], _TUNING_SPLITS)] or None


def weights_in(table: Table, name: str | None, settings: Settings, labelled: np.ndarray) -> np.ndarray | None:
    """The sample weights in that column. Rows without a label need none."""
    if name is None:
        return None
    return checked_weights(np.where(labelled, read_column(table, name, settings), 0), table)


class Training:
    """`group` and `time` name columns. Tuning keeps each group together, or only looks back in time.

    `weight` names the column of sample weights.
    """

    def __init__(
        self,
        data: Any,
        target: str,
        settings: Settings,
        group: str | None = None,
        time: str | None = None,
        weight: str | None = None,
    ) -> None:
        self.table = as_table(data)
        self.target = read_target(self.table, self.table.find(target), settings)
        self.weight = None if weight is None else self.table.find(weight)
        if self.weight == self.target.name:
            raise ValueError(f"{self.weight!r} is the target, so it cannot also weigh the rows.")
        settings = settings if self.weight is None else settings.keeping_aside(self.weight)
        self.weights = weights_in(self.table, self.weight, settings, self.target.known)
        self.labelled = np.flatnonzero(self.target.known & (self.weights != 0))
        if self.target.known.any() and not len(self.labelled):
            raise ValueError(f"Every row has a weight of zero in {self.weight!r}.")
        self.group = None if group is None else self.table.find(group)
        self.time = None if time is None else self.table.find(time)
        if self.group is not None and self.time is not None:
            raise ValueError("Choose one of group (--group) and time (--time).")
        if self.target.name in (self.group, self.time):
            raise ValueError(f"{self.target.name!r} is the target, so it cannot also split the rows.")
        self.settings = settings
        self.groups: np.ndarray = np.empty(0)
        self.times: np.ndarray = np.empty(0)
        if self.group is not None:
            self.settings = settings.keeping_aside(self.group)
            self.groups = group_codes(self.table, self.group)
            self._require(self.groups >= 0, self.group, "group")
        if self.time is not None:
            self.times = read_column(self.table, self.time, settings)
            self._require(np.isfinite(self.times), self.time, "date or number")

    def grouped_by(self, column: str, set_aside: bool) -> Self:
        """The same table in groups, where a row without one is its own."""
        grouped = copy.copy(self)
        grouped.group, grouped.groups = column, group_codes(self.table, column)
        grouped.settings = self.settings.keeping_aside(column) if set_aside else self.settings
        return grouped

    def _require(self, filled: np.ndarray, column: str, what: str) -> None:
        lacking = self.labelled[~filled[self.labelled]]
        if len(lacking):
            raise ValueError(
                f"Rows are split by {column!r}, but {self.table.place(lacking[0])} has no {what} there."
            )

    def fit(self, rows: np.ndarray | None = None) -> TableModel:
        """Fit on all rows, or on some. The others lose their labels, so that classes keep one spelling."""
        rows = self.labelled if rows is None else rows
        numbers = np.full(len(self.table), np.nan)
        numbers[rows] = self.target.numbers[rows]
        model = fitting.fit(
            self.table,
            self.target._replace(numbers=numbers),
            self.settings,
            *self.parting(rows),
            sample_weight=self.weights,
        )
        roles = {"group": self.group, "time": self.time, "weight": self.weight}
        split_by = {role: name for role, name in roles.items() if name}
        return _advised(replace(model, split_by=split_by))

    def parting(self, rows: np.ndarray) -> tuple[np.ndarray | None, list[Split] | None]:
        """The groups, and the splits of `rows`, to tune by."""
        splits = None if self.time is None else _time_splits(self.times, rows)
        return None if self.group is None else self.groups, splits


def retune(model: TableModel) -> TableModel:
    """Tune afresh. Added rows are grouped, or put in order of time, by the same column as the first ones."""
    rows, groups, splits = model.encoder.shown(model.rows), None, None
    # Of an ignored column, only the groups that the first fit drew from it are known.
    if (group := model.split_by.get("group")) in rows.names:
        groups = group_codes(rows, str(group))
    if (time := model.split_by.get("time")) in rows.names:
        splits = _time_splits(read_column(rows, str(time), model.settings), np.arange(len(rows)))
    return _advised(growing.retuned(model, groups, splits))


def _advised(model: TableModel) -> TableModel:
    """Drop the advice to look forward in time where that was done."""
    findings = [each for each in model.findings if each.kind != "date_order" or "time" not in model.split_by]
    return replace(model, findings=findings)
