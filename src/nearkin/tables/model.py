"""A fitted table model, and how it predicts. It never changes, and needs no scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search.arrays import Matrix
from nearkin.search.index import Index
from nearkin.tables.columns.target import Target, read_target
from nearkin.tables.encoding.decisions import decisions_of
from nearkin.tables.encoding.encoder import Encoder
from nearkin.tables.learning.sample import copy_groups
from nearkin.tables.learning.tuning import Tuned
from nearkin.tables.learning.voter import Voter, nearest_distances, quantities
from nearkin.tables.results import Decision, Prediction
from nearkin.tables.settings import Settings, Task
from nearkin.tables.store import Store
from nearkin.tables.table import Finding, Table
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import map_nearest
from nearkin.voting.quantiles import checked_levels


@dataclass(frozen=True, eq=False)
class TableModel:
    """`fitting.py` makes one, and `growing.py` makes one from another. Its schema explains each field."""

    target: str
    task_reason: str
    labels: list[Any]
    limits: tuple[float, float]
    encoder: Encoder
    tuned: Tuned
    typical_gaps: np.ndarray
    class_weights: dict[str, float]
    findings: list[Finding]
    store: Store
    index: Index
    reach: float
    split_by: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_state(cls, fields: Mapping[str, Any]) -> Self:
        # The vote looks up answers by id without checking.
        model = cls(**fields)
        codes = model.y if model.labels else np.zeros(1)
        same_size = len(model) == len(model.index) == model.index.ids[-1] + 1
        if not (same_size and ((codes >= 0) & (codes < max(1, len(model.labels)))).all()):
            raise ValueError("its rows and labels do not match")
        return model

    def __len__(self) -> int:
        return len(self.store)

    @property
    def settings(self) -> Settings:
        return self.encoder.settings

    @property
    def task(self) -> Task:
        return "classification" if self.labels else "regression"

    @property
    def rows(self) -> Table:
        return self.store.cells

    @property
    def y(self) -> np.ndarray:
        """By id: the position in `labels`, or the quantity."""
        return self.store.answers if self.labels else self.store.answers[:, 0]

    @cached_property
    def voter(self) -> Voter:
        weights = [self.class_weights.get(str(label), 1.0) for label in self.labels]
        by_class = np.array(weights) if weights else None
        return Voter(self.index, self.store.answers, self.store.weights, by_class, self.settings)

    @property
    def classes(self) -> np.ndarray | None:
        return np.array(self.labels, object) if self.labels else None

    @property
    def choices(self) -> dict[str, Any]:
        chosen = self.tuned.choice._asdict() | {"p": self.settings.p, "scoring": self.tuned.scoring}
        return {name: value for name, value in chosen.items() if value and name != "kriging"}

    @cached_property
    def columns(self) -> list[Decision]:
        return decisions_of(self.encoder, self.typical_gaps, self.rows)

    def read_target(self, table: Table) -> Target:
        return read_target(
            table, self.target, replace(self.settings, task=self.task), self.labels, self.limits
        )

    def copy_groups(self, *tables: Table) -> np.ndarray:
        """A number for each row of these tables, shared by its copies."""
        return copy_groups(np.vstack([self.encoder.read(each)[0] for each in tables]), self.encoder.variables)

    def stored_values(self, ids: np.ndarray | None = None) -> np.ndarray:
        """The values behind the stored vectors. Read afresh, a learned one would show the row's own label."""
        values, _ = self.encoder.read(self.rows if ids is None else self.rows.take(ids))
        learned = self.store.learned
        values[:, [each.is_learned for each in self.encoder.variables]] = (
            learned if ids is None else learned[ids]
        )
        return self.encoder.filled(values)

    def encode(self, table: Table) -> Matrix:
        """The rows as the vectors that are searched."""
        return self.encoder.space.encode(self.encoder.values(table))

    def predict(
        self,
        table: Table,
        coverage: ArrayLike | None = None,
        probabilities: bool = True,
        quantiles: ArrayLike | None = None,
    ) -> Prediction:
        """Predict each row. With `coverage`, intervals should hold that share of the true quantities.

        A list of coverages or of `quantiles` gives a column for each.
        """
        errors, choice, k = self.tuned.errors, self.tuned.choice, self.tuned.choice.n_neighbors
        spreads = coverage is not None or quantiles is not None
        if spreads and self.labels:
            raise ValueError("intervals are for quantities, as are quantiles; classes have probabilities")
        coverages = None if coverage is None else _checked_coverage(coverage)
        levels = None if quantiles is None else checked_levels(quantiles)
        if spreads and errors is None:
            raise ValueError("the model had too few rows or groups to size intervals")
        (values, found), space = self.encoder.read(table), self.encoder.space
        far, named = self.encoder.out_of_range(values)
        unfamiliar, found = far | np.isnan(values).all(axis=1), found + named
        values, voter, classes = self.encoder.filled(values), self.voter, self.classes
        width = min(max(k, choice.spread_neighbours), len(self)) if spreads else k

        def answer(near: Neighbourhood) -> np.ndarray:
            tally = voter.tally_as(near if width == k else near.first(k), choice)
            if classes is not None:
                return np.column_stack(
                    [nearest_distances(near), tally.argmax(axis=1), tally[:, : None if probabilities else 0]]
                )
            return np.column_stack(
                [nearest_distances(near), tally, *([voter.spreads(near, choice)] if spreads else [])]
            )

        if len(values):
            ties = not self.settings.textbook
            answers = map_nearest(self.index, space.encode(values), width, answer, include_ties=ties)
        else:
            answers = np.empty((0, 4 if classes is None else 2 + len(classes)))
        unfamiliar |= answers[:, 0] > self.reach
        if classes is not None:
            shares = answers[:, 2:] if probabilities else None
            return Prediction(classes[answers[:, 1].astype(np.int64)], shares, None, None, unfamiliar, found)
        means = quantities(answers[:, 1:], space.trend_of(values), choice.correction, self.limits)

        def moved(shifts: np.ndarray, asked: np.ndarray) -> np.ndarray:
            return np.clip(means[:, None] + shifts, *self.limits).reshape(len(means), *asked.shape)

        lower = upper = cuts = None
        if errors is not None and coverages is not None:
            half = errors.half_widths(means, answers[:, 3], coverages.ravel())
            lower, upper = moved(-half, coverages), moved(half, coverages)
        if errors is not None and levels is not None:
            cuts = moved(errors.shifts(means, answers[:, 3], levels.ravel()), levels)
        return Prediction(means, None, lower, upper, unfamiliar, found, cuts)


def _checked_coverage(coverage: ArrayLike) -> np.ndarray:
    shares = np.asarray(coverage)
    is_numbers = shares.dtype.kind == "f" and shares.ndim <= 1 and shares.size
    if not (is_numbers and ((shares > 0) & (shares < 1)).all()):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9 or [0.5, 0.9], not {coverage!r}")
    return shares.astype(float)
