"""The table model: fitting it, growing it and saving it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearkin.tables import explaining, findings
from nearkin.tables.arrow import TEXT, as_text
from nearkin.tables.fitted import FittedModel
from nearkin.tables.results import Explanation
from nearkin.tables.sample import Sample, Split, groups_of_splits
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table, as_column
from nearkin.tables.target import Target, read_target, sort_labels
from nearkin.tables.training import Preparation, complete_rows, train
from nearkin.tables.voting import nearest_distances, new_index
from nearkin.voting.polling import map_nearest

_PLAIN_STATE = (
    "task",
    "task_reason",
    "target",
    "labels",
    "y",
    "trend",
    "reach",
    "added_since_tuning",
    "origins",
    "rows_at_fit",
    "rows_given",
    "split_by",
    "index",
)


class TableModel(FittedModel):
    def fit(
        self, table: Table, target: str | Target, groups: Any = None, splits: Sequence[Split] | None = None
    ) -> Self:
        """Learn to predict the column `target`. Rows of one group, or of one test split, stay together."""
        target = read_target(table, target, self.settings) if isinstance(target, str) else target
        prepared, kept, values, sample = train(table, target, self.settings, groups, splits)
        self.prepared, self.added_since_tuning = prepared, 0
        self.task, self.task_reason, self.target = target.task, target.reason, target.name
        self.labels, self.y = target.classes, target.numbers[kept]
        self.origins, self.rows_at_fit, self.rows_given = kept, len(table), len(table)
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

    def explain(self, table: Table) -> list[Explanation]:
        return explaining.explain(self, table)

    def contradicted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored rows whose neighbours contradict their label: ids, what they say, and how strongly."""
        return explaining.contradicted(self)

    def partial_fit(self, table: Table, groups: Any = None) -> list[Finding]:
        """Add rows, with the preparation as it is. Nothing changes if they cannot be read."""
        target = self.read_target(table)
        kept, group_table = np.flatnonzero(target.known), _group_table(groups, len(table))
        if len(group_table) != len(table):
            raise ValueError(f"there are {len(group_table)} groups for {len(table)} rows")
        grown = replace(self.prepared, columns=[replace(column) for column in self.prepared.columns])
        values, found = grown.read(table.take(kept), self.settings, grow=True)
        complete = complete_rows(values, self.settings, found)
        kept, values = kept[complete], values[complete]
        self.origins = np.concatenate([self.origins, self.rows_given + kept])
        self.rows_given += len(table)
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

    def retune(self, groups: Any = None, splits: Sequence[Split] | None = None) -> Self:
        """Learn the preparation again, from all the stored rows. By default they keep their groups."""
        rows, before = self.rows, self.prepared.columns
        if groups is None and splits is None and self._groups[0]["group"].null_count < len(rows):
            groups = self._groups[0]["group"]
        target = Target(self.target, self.task, self.task_reason, self.y, self.labels, [])
        # Stored rows are typed, and added ones may lack the columns that are left out. So kinds carry over.
        kinds = {column.name: column.as_given for column in before if column.kind != "constant"}
        fresh = TableModel(replace(self.settings, kinds=kinds))
        fresh.fit(rows, target, groups, splits)
        fresh.prepared.columns = [
            old.carried_to(new) for old, new in zip(before, fresh.prepared.columns, strict=True)
        ]
        fresh.origins, fresh.rows_at_fit, fresh.rows_given = (
            self.origins[fresh.origins],
            self.rows_at_fit,
            self.rows_given,
        )
        vars(self).update(vars(fresh), settings=self.settings, split_by=self.split_by)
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
        parts: Any = (model.y, model.trend, model.origins, model.rows, model.index)
        sizes = {*map(len, parts), model.index.ids[-1] + 1}
        if len(sizes) > 1 or not ((codes >= 0) & (codes < max(1, len(model.labels)))).all():
            raise ValueError("its rows and labels do not match")
        return model


def _group_table(groups: Any, size: int) -> Table:
    return Table(["group"], [pa.nulls(size, TEXT) if groups is None else as_text(as_column(groups))])
