"""TableImputer and TableEncoder: the table model's distance, for other uses than prediction."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Learned
from nearkin.search.arrays import Matrix
from nearkin.tables import fitting
from nearkin.tables.arrow import distinct
from nearkin.tables.base import TableEstimator, split_target, training_table, warn_of
from nearkin.tables.columns.target import read_target
from nearkin.tables.cross_fitting import FOLDS, axes_of, cross_fitted
from nearkin.tables.encoding.encoder import Encoder
from nearkin.tables.filling import Filling, Quality
from nearkin.tables.frames import with_cells
from nearkin.tables.results import Decision
from nearkin.tables.settings import PARAMETERS, Scaling, Task
from nearkin.tables.table import Table, as_column, as_table, is_named
from nearkin.tables.unsupervised import plain_encoder


@documented(
    PARAMETERS, ignore="Columns that are neither used, filled nor saved. They pass through unchanged."
)
class TableImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator[Filling]):
    """Fills the gaps of a raw table from the most similar rows, by a distance learned for each column."""

    columns_ = Learned[list[Decision]]("decisions", "Each column's name, kind, use and importance.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the table `X`, and learn to predict each column that has gaps. `y` is not used."""
        self._state = Filling.of(training_table(X), self._settings(), is_named(X))
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X`, of the same kind and types, with its gaps filled. Other cells stay as they are."""
        table, own = self._table(X), as_table(X)
        names = dict(zip(table.names, own.names, strict=True))
        return with_cells(X, own, {names[name]: fill for name, fill in self._fitted.fills(table).items()})

    def held_out_scores(self) -> dict[str, Quality]:
        """For each column that had gaps: how well a fifth of its known cells are filled, once blanked."""
        filling = self._fitted
        scored = ((column.name, filling.quality(column)) for column in filling.fillable(filling.fillers))
        return {name: quality for name, quality in scored if quality}


class Encoding(NamedTuple):
    encoder: Encoder
    is_named: bool
    decisions: list[Decision]
    axes: list[str]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.encoder.columns]


@documented(PARAMETERS, task='"classification" or "regression". By default the target decides.')
@dataclass(repr=False, eq=False, kw_only=True)
class TableEncoder(TransformerMixin, TableEstimator[Encoding]):
    """Turns a raw table into the vectors that the table models search, for use by any other model.

    With a target, the axes and their weights are learned from it. Without one, all columns weigh the same.
    """

    task: Task = "auto"
    scaling: Scaling = "auto"
    missing: Literal["auto", "impute", "neighbors"] = "auto"
    column_weights: Literal["auto"] | Mapping[str, float] | None = "auto"
    max_columns: int | None = None
    pca: float | None = None

    columns_ = Learned[list[Decision]]("decisions", "Each column's name, kind, use and importance.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Learn the vectors of the table `X`. `y` and `groups` may each name a column."""
        self._fit(X, y, groups, crossed=False)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> np.ndarray:
        """Fit, and give each row the vector that it would get if its own target had not been seen.

        So this differs from `fit(X, y).transform(X)`, which would let the next model read off the target.
        """
        return _dense(self._fit(X, y, groups, crossed=True))

    def transform(self, X: Any) -> np.ndarray:
        """The vector of each row of `X`."""
        encoder = self._fitted.encoder
        values, findings = encoder.read(self._table(X))
        warn_of(findings)
        return _dense(encoder.space.encode(encoder.filled(values)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Each axis is named after its column, or is a `direction` that sums up several."""
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        renamed = dict(zip(self._fitted.names, given, strict=True))
        axes = [renamed.get(axis, axis) for axis in self._fitted.axes]
        names, counts = list[str](), Counter(axes)
        for axis in axes:
            numbered = (f"{axis}_{number}" for number in range(len(axes) + len(counts)))
            names.append(
                axis if counts[axis] == 1 else next(n for n in numbered if n not in names and n not in counts)
            )
        return np.array(names, object)

    def _fit(self, X: Any, y: Any, groups: Any, crossed: bool) -> Any:
        if self.missing == "exclude":
            raise ValueError("missing must be 'auto', 'impute' or 'neighbors', since every row gets a vector")
        # The vote is of no use here, so it is fixed.
        table, settings = (
            training_table(X),
            self._settings(n_neighbors=1, weights="uniform", metric="manhattan"),
        )
        if isinstance(groups, str):
            settings, groups = settings.keeping_aside(table.find(groups)), table[table.find(groups)]
        if y is None:
            encoder, decisions, findings = plain_encoder(table, settings)
        else:
            table, y, name = split_target(table, y)
            labelled = Table([*table.names, name], [*table.cells.columns, _one_for_each_row(y, len(table))])
            target = read_target(labelled, name, settings)
            model = fitting.fit(labelled, target, settings, groups)
            encoder, decisions, findings = model.encoder, model.columns, model.findings
        axes = axes_of(encoder, encoder.space.encode(encoder.values(table.take([0]))).shape[1])
        self._state = Encoding(encoder, is_named(X), decisions, [name for name, _ in axes])
        warn_of(findings)
        if not crossed or y is None:
            return crossed and encoder.space.encode(encoder.values(table))

        def learn_without(held: np.ndarray) -> Encoder:
            hidden = target._replace(numbers=np.where(held, np.nan, target.numbers))
            return fitting.fit(labelled, hidden, settings, groups, before=encoder.columns).encoder

        units = model.copy_groups(table) if groups is None else distinct(as_column(groups))[0] + 1
        folds = np.random.default_rng(settings.random_state).permutation(units.max() + 1)[units] % FOLDS
        return cross_fitted(encoder, table, np.where(target.known, folds, -1), learn_without)


def _one_for_each_row(y: Any, rows: int) -> Any:
    flat = np.asarray(y)[:, 0] if np.shape(y)[1:] == (1,) else y
    if np.ndim(flat) != 1 or len(flat) != rows:
        raise ValueError(
            f"y must hold one value for each of the {rows} rows of X, not the shape {np.shape(y)}"
        )
    return as_column(flat)


def _dense(vectors: Matrix) -> np.ndarray:
    return vectors if isinstance(vectors, np.ndarray) else vectors.toarray()
