"""What a fitted table model holds, and how it predicts. Neither needs scikit-learn."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.search.index import Index
from nearkin.tables import findings
from nearkin.tables.results import Decision, Prediction, describe
from nearkin.tables.sample import copy_groups
from nearkin.tables.settings import Settings
from nearkin.tables.space import Space
from nearkin.tables.table import Finding, Table, stack
from nearkin.tables.target import Target, read_column, read_target
from nearkin.tables.training import Preparation
from nearkin.tables.voting import SPREAD_NEIGHBOURS, Voter, nearest_distances
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import map_nearest


class FittedModel:
    """A frozen preparation, and the rows that it searches."""

    prepared: Preparation
    task: str
    task_reason: str
    target: str
    labels: list[Any]  # The classes, from lowest to highest.
    index: Index
    y: np.ndarray  # By id: the quantity, or the position in `labels`.
    trend: np.ndarray  # By id.
    origins: np.ndarray  # By id: the position among all rows given so far, counting those left out.
    rows_at_fit: int  # Of those rows, how many the first table had.
    rows_given: int
    reach: float
    _parts: list[Table]  # The stored rows and their groups, as they were added.
    _groups: list[Table]

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.split_by: dict[str, str] = {}  # The "group" or "time" column that tuning had to respect.
        self._voter: Voter | None = None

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

    def places(self, ids: np.ndarray) -> list[str]:
        """Where the user finds stored rows. An added row has its line in the file that it came in."""
        lines, origins = self.rows.lines, self.origins[ids]
        if lines is None:
            return [f"row {origin + 1}" for origin in origins]
        return [
            f"{'added ' * int(origin >= self.rows_at_fit)}line {line}"
            for origin, line in zip(origins, lines[ids], strict=True)
        ]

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
        unfamiliar = np.isnan(values).all(axis=1)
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


def _check_intervals(model: FittedModel, coverage: float) -> None:
    if model.task != "regression":
        raise ValueError("intervals are for quantities; classes have probabilities")
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}")
    if model.prepared.tuned.errors is None:
        raise ValueError("the model had too few rows or groups to size intervals")
