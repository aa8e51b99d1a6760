"""A table to learn from, with the groups or the order in time that every fit must respect."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.evaluation.folds import Split, forward_splits
from nearkin.tables import fitting, growing
from nearkin.tables.columns.target import read_column, read_target
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.table import as_table

_TUNING_SPLITS = 3


class Training:
    """`group` and `time` name columns. Tuning keeps each group together, or only looks back in time."""

    def __init__(
        self, data: Any, target: str, settings: Settings, group: str | None = None, time: str | None = None
    ) -> None:
        self.table = as_table(data)
        self.target = read_target(self.table, self.table.find(target), settings)
        self.labelled = np.flatnonzero(self.target.known)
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
            self.settings = replace(settings, ignore=(*settings.ignore, self.group))
            names = np.array(
                [" ".join(text.casefold().split()) for text in self.table.texts(self.group)], object
            )
            self._require(names != "", self.group, "group")
            self.groups = np.unique(names, return_inverse=True)[1]
        if self.time is not None:
            self.times = read_column(self.table, self.time, settings)
            self._require(np.isfinite(self.times), self.time, "date or number")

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
            self.table, self.target._replace(numbers=numbers), self.settings, *self.parting(rows)
        )
        split_by = {key: name for key, name in (("group", self.group), ("time", self.time)) if name}
        return _advised(replace(model, split_by=split_by))

    def parting(self, rows: np.ndarray) -> tuple[np.ndarray | None, list[Split] | None]:
        """The groups, and the splits of `rows`, to tune by."""
        found = [] if self.time is None else forward_splits(self.times[rows], _TUNING_SPLITS)
        splits = [(rows[train], rows[test]) for train, test in found]
        return None if self.group is None else self.groups, splits or None


def retune(model: TableModel) -> TableModel:
    """Tune afresh. Added rows are grouped, or put in order of time, by the same column as the first ones."""
    if not model.split_by:
        return growing.retuned(model)
    training = Training(model.rows, model.target, replace(model.settings, task=model.task), **model.split_by)
    return _advised(growing.retuned(model, *training.parting(np.arange(len(model)))))


def _advised(model: TableModel) -> TableModel:
    """Drop the advice to look forward in time where that was done."""
    findings = [each for each in model.findings if each.kind != "date_order" or "time" not in model.split_by]
    return replace(model, findings=findings)
