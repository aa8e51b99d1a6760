"""The table model: a frozen preparation, and the rows that it searches. Using one needs no scikit-learn."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearkin.estimators.blocks import map_nearest
from nearkin.estimators.neighbourhood import Neighbourhood
from nearkin.tables import explaining, findings
from nearkin.tables.arrow import TEXT, as_text
from nearkin.tables.results import Decision, Explanation, Prediction, describe
from nearkin.tables.sample import Sample, Split, copy_groups, groups_of_splits
from nearkin.tables.settings import Settings
from nearkin.tables.space import Space
from nearkin.tables.table import Finding, Table, as_column, stack
from nearkin.tables.target import Target, read_column, read_target, sort_labels
from nearkin.tables.training import Preparation, complete_rows, train
from nearkin.tables.voting import SPREAD_NEIGHBOURS, Voter, nearest_distances, new_index

_PLAIN_STATE = (
    "task",
    "task_reason",
    "target",
    "labels",
    "y",
    "trend",
    "reach",
    "added_since_tuning",
    "index",
)


class TableModel:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self._voter: Voter | None = None

    def fit(
        self, table: Table, target: str, groups: Any = None, splits: Sequence[Split] | None = None
    ) -> Self:
        """Learn to predict the column `target`. Rows of one group, or of one test split, stay together."""
        return self._fit(table, read_target(table, target, self.settings), groups, splits and list(splits))

    def _fit(self, table: Table, target: Target, groups: Any, splits: Sequence[Split] | None) -> Self:
        prepared, kept, values, sample = train(table, target, self.settings, groups, splits)
        self.prepared, self.added_since_tuning = prepared, 0
        self.task, self.task_reason, self.target = target.task, target.reason, target.name
        self.labels, self.y = target.classes, target.numbers[kept]
        groups = groups_of_splits(splits, len(table)) if splits and groups is None else groups
        self._parts = [self._stored(table, kept, values, self.y)]
        self._groups = [_group_table(groups, len(table)).take(kept)]
        self._store(self._filled(values))
        self.reach = self._reach(sample)
        return self

    def _store(self, values: np.ndarray) -> None:
        self.index = new_index(self.space.encode(values), self.prepared.tuned.choice.metric, self.settings)
        self.trend, self._voter = self.space.trend_of(values), None

    def _stored(self, table: Table, kept: np.ndarray, values: np.ndarray, y: np.ndarray) -> Table:
        """The rows to keep, under the model's own column names."""
        table = table if len(kept) == len(table) else table.take(kept)
        cells = {self.target: table[table.find(self.target)]}
        if self.task == "regression" and not np.isnan(y).any():
            cells[self.target] = as_column(y)
        by_name = dict(zip((column.name for column in self.prepared.used), values.T, strict=True))
        for column in self.prepared.columns:
            name = table.lookup(column.name)
            own = pa.nulls(len(table), TEXT) if name is None else table[name]
            cells[column.name] = column.stored(own, by_name.get(column.name, y))
        names = self._parts[0].names if self.added_since_tuning else table.names
        return Table(names, (cells[name] for name in names), table.lines)

    def _reach(self, sample: Sample) -> float:
        """How far a row may be from the nearest stored one, and still count as familiar."""
        if len(self) < 3:
            return np.inf
        groups = np.empty(len(self), np.int64)
        groups[sample.positions] = sample.groups
        groups_or_none = groups if 1 < np.bincount(groups).max() <= 200 else None
        own = sample.positions[:500]
        distances = map_nearest(self.index, None, 1, nearest_distances, own=own, groups=groups_or_none)
        far = np.quantile(distances[np.isfinite(distances)], 0.99) if np.isfinite(distances).any() else np.inf
        # Where most rows have a twin, any difference at all would otherwise count as far.
        floor = 0.25 * self.prepared.typical_gaps.sum() if self.space.learned else 0
        return float(max(1.5 * far, floor))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def space(self) -> Space:
        return self.prepared.space

    @property
    def voter(self) -> Voter:
        if self._voter is None:
            weights = [self.prepared.class_weights.get(str(label), 1.0) for label in self.labels]
            self._voter = Voter(self.y, self.trend, np.array(weights) if weights else None, self.settings)
        return self._voter

    @property
    def rows(self) -> Table:
        if len(self._parts) > 1:
            self._parts, self._groups = [stack(self._parts)], [stack(self._groups)]
        return self._parts[0]

    @property
    def classes(self) -> np.ndarray | None:
        return np.array(self.labels, object) if self.task == "classification" else None

    @property
    def choices(self) -> dict[str, Any]:
        tuned = self.prepared.tuned
        extra = {"p": self.settings.p} if self.settings.p else {}
        chosen = {name: value for name, value in tuned.choice._asdict().items() if value}
        return chosen | extra | {"scoring": tuned.scoring}

    @property
    def score_by_k(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.prepared.tuned.score_by_k

    @property
    def findings(self) -> list[Finding]:
        return self.prepared.findings

    @property
    def columns(self) -> list[Decision]:
        gaps = self.prepared.typical_gaps
        shares = iter((gaps / gaps.sum() if gaps.any() else np.full(len(gaps), 1 / len(gaps))).tolist())
        columns = self.prepared.columns
        return [
            describe(column, next(shares) if column.used else 0.0, self.rows, self.settings)
            for column in columns
        ]

    @property
    def identifiers(self) -> list[str]:
        return [column.name for column in self.prepared.columns if column.kind == "identifier"]

    def read(self, table: Table) -> tuple[np.ndarray, list[Finding]]:
        """The values of the columns in use, with gaps as they are."""
        return self.prepared.read(table, self.settings)

    def _filled(self, values: np.ndarray) -> np.ndarray:
        imputer = self.prepared.imputer
        return values if imputer is None else imputer.fill(values, self.settings.n_jobs)

    def values(self, table: Table) -> np.ndarray:
        """The values that are encoded."""
        return self._filled(self.read(table)[0])

    def read_target(self, table: Table) -> Target:
        return read_target(table, self.target, replace(self.settings, task=self.task), self.labels)

    def read_column(self, table: Table, name: str) -> np.ndarray:
        return read_column(table, name, self.settings)

    def copy_groups(self, table: Table) -> np.ndarray:
        return copy_groups(self.read(table)[0])

    def encode(self, table: Table | None = None) -> Any:
        """The rows as the vectors that are searched; by default the stored rows."""
        return self.index.rows() if table is None else self.space.encode(self.values(table))

    def predict(self, table: Table, coverage: float | None = None, probabilities: bool = True) -> Prediction:
        """Predict each row. With `coverage`, intervals should hold that share of the true quantities."""
        errors, (k, weights, _, correction) = self.prepared.tuned.errors, self.prepared.tuned.choice
        if coverage is not None:
            _check_intervals(self, coverage)
        values, found = self.read(table)
        unfamiliar = np.zeros(len(values), bool)
        for column, own in zip(self.prepared.used, values.T, strict=True):
            outside = column.out_of_range(own)
            found += findings.out_of_range(column, own, outside)
            unfamiliar |= outside
        values, voter, classes = self._filled(values), self.voter, self.classes
        width = k if coverage is None else min(max(k, SPREAD_NEIGHBOURS), len(self))

        def answer(near: Neighbourhood) -> np.ndarray:
            tally = voter.tally(near if width == k else near.first(k), weights)
            if classes is not None:
                return np.column_stack(
                    [nearest_distances(near), tally.argmax(axis=1), tally[:, : None if probabilities else 0]]
                )
            return np.column_stack(
                [nearest_distances(near), tally, *([voter.spreads(near, k)] if coverage else [])]
            )

        if len(values):
            ties = not self.settings.textbook
            answers = map_nearest(self.index, self.space.encode(values), width, answer, include_ties=ties)
        else:
            answers = np.empty((0, 4 if classes is None else 2 + len(classes)))
        unfamiliar |= answers[:, 0] > self.reach
        if classes is not None:
            shares = answers[:, 2:] if probabilities else None
            return Prediction(classes[answers[:, 1].astype(np.int64)], shares, None, None, unfamiliar, found)
        means = voter.quantities(answers[:, 1:], self.space.trend_of(values), correction)
        if coverage is None or errors is None:
            return Prediction(means, None, None, None, unfamiliar, found)
        half = errors.half_widths(means, answers[:, 3], coverage)
        lower, upper = (np.clip(bound, voter.low, voter.high) for bound in (means - half, means + half))
        return Prediction(means, None, lower, upper, unfamiliar, found)

    def explain(self, table: Table) -> list[Explanation]:
        return explaining.explain(self, table)

    def contradicted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored rows whose neighbours contradict their label: ids, what they say, and how strongly."""
        return explaining.contradicted(self)

    def partial_fit(self, table: Table, groups: Any = None) -> list[Finding]:
        """Add rows, with the preparation as it is. Nothing changes if they cannot be read."""
        target = self.read_target(table)
        kept, group_table = np.flatnonzero(target.known), _group_table(groups, len(table))
        grown = replace(self.prepared, columns=[replace(column) for column in self.prepared.columns])
        values, found = grown.read(table.take(kept), self.settings, grow=True)
        complete = complete_rows(values, self.settings, found)
        kept, values = kept[complete], values[complete]
        if len(kept) == 0:
            return [*target.findings, *found]
        changed = False
        for position, (old, new) in enumerate(zip(self.prepared.used, grown.used, strict=True)):
            found += findings.out_of_range(old, values[:, position], old.out_of_range(values[:, position]))
            new.widen(values[:, position])
            if len(new.levels) > len(old.levels):
                # Among a few categories a new one is news; among many it is as distant as the others.
                size = max(grown.typical_gaps[position], min(self.reach, 1e3) if len(old.levels) <= 10 else 0)
                changed |= self.space.grow(position, new, len(old.levels), size)
        self.prepared, self.added_since_tuning = grown, self.added_since_tuning + len(kept)
        self._parts.append(self._stored(table, kept, values, target.numbers[kept]))
        self._groups.append(group_table.take(kept))
        self._append_targets(target, kept)
        if changed:
            self._store(self.values(self.rows))
        else:
            values = self._filled(values)
            self.trend, self._voter = np.concatenate([self.trend, self.space.trend_of(values)]), None
            self.index.add(self.space.encode(values))
        return [*target.findings, *found]

    def _append_targets(self, target: Target, kept: np.ndarray) -> None:
        self.y = np.concatenate([self.y, target.numbers[kept]])
        if len(target.classes) > len(self.labels):
            self.labels = sort_labels(target.classes, target.exact)
            codes = {str(label): code for code, label in enumerate(self.labels)}
            self.y = np.array([codes[str(label)] for label in target.classes], float)[self.y.astype(np.int64)]

    def retune(self) -> Self:
        """Learn the preparation again, from all the stored rows."""
        rows, before = self.rows, self.prepared.columns
        groups = self._groups[0]["group"]
        target = Target(self.target, self.task, self.task_reason, self.y, self.labels, [])
        # Stored rows are typed, and added ones may lack the columns that are left out. So kinds carry over.
        kinds = {column.name: column.as_given for column in before if column.kind != "constant"}
        fresh = TableModel(replace(self.settings, kinds=kinds))
        fresh._fit(rows, target, groups if groups.null_count < len(groups) else None, None)
        fresh.prepared.columns = [
            old.carried_to(new) for old, new in zip(before, fresh.prepared.columns, strict=True)
        ]
        vars(self).update(vars(fresh), settings=self.settings)
        return self

    def export_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PLAIN_STATE} | {
            "settings": asdict(self.settings),
            "prepared": self.prepared.export_state(),
            "rows": self.rows.export_state(),
            "groups": self._groups[0].export_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(Settings(**state["settings"]))
        vars(model).update({name: state[name] for name in _PLAIN_STATE})
        model.prepared = Preparation.from_state(state["prepared"])
        model._parts, model._groups = [Table.from_state(state["rows"])], [Table.from_state(state["groups"])]
        codes = model.y if model.labels else np.zeros(1)
        sizes = {len(model.y), len(model.trend), len(model.rows), len(model.index), model.index.ids[-1] + 1}
        if len(sizes) > 1 or not ((codes >= 0) & (codes < max(1, len(model.labels)))).all():
            raise ValueError("its rows and labels do not match")
        return model


def _group_table(groups: Any, size: int) -> Table:
    return Table(["group"], [pa.nulls(size, TEXT) if groups is None else as_text(as_column(groups))])


def _check_intervals(model: TableModel, coverage: float) -> None:
    if model.task != "regression":
        raise ValueError("intervals are for quantities; classes have probabilities")
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}")
    if model.prepared.tuned.errors is None:
        raise ValueError("the model had too few rows or groups to size intervals")
