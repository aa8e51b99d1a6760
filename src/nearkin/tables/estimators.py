"""TableClassifier and TableRegressor: the table model behind scikit-learn's protocol."""

import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import check_cv

from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Learned
from nearkin.search.arrays import Matrix
from nearkin.tables import explaining, fitting, growing
from nearkin.tables.arrow import is_number, to_numpy
from nearkin.tables.base import TableEstimator, split_target, training_table, warn_of
from nearkin.tables.columns.target import read_column, read_target
from nearkin.tables.frames import frame_like, row_labels
from nearkin.tables.model import TableModel
from nearkin.tables.results import Decision, Explanation, Prediction
from nearkin.tables.settings import (
    PARAMETERS,
    Metric,
    Missing,
    Scaling,
    Settings,
    TieBreak,
    Weighting,
)
from nearkin.tables.store import checked_weights
from nearkin.tables.table import Finding, Table, as_column, is_named
from nearkin.voting import scores


def _weights(table: Table, given: Any, settings: Settings) -> Any:
    """The sample weights, which may be given as the name of a column."""
    return read_column(table, given, settings) if isinstance(given, str) else given


class TableState(NamedTuple):
    model: TableModel
    is_named: bool  # Whether the training table brought names for its columns.

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.model.encoder.columns]


@dataclass(repr=False, eq=False)
class _TableEstimator(TableEstimator[TableState]):
    n_neighbors: int | Literal["auto"] = "auto"
    _: KW_ONLY
    weights: Weighting = "auto"
    metric: Metric = "auto"
    p: float | None = None
    scaling: Scaling = "auto"
    missing: Missing = "auto"
    column_weights: Literal["auto"] | Mapping[str, float] | None = "auto"
    max_columns: int | None = None
    pca: float | None = None
    scoring: str | None = None
    cv: Any = None
    textbook: bool = False

    model_ = Learned[TableModel]("model", "The fitted model, as the plots and the command line take it.")
    columns_ = Learned[list[Decision]]("model.columns", "Each column's name, kind, use and importance.")
    findings_ = Learned[list[Finding]]("model.findings", "What might mislead, such as a leak.")
    best_params_ = Learned[dict[str, Any]]("model.choices", "The k, vote weights and metric in use.")
    added_since_tuning_ = Learned[int](
        "model.store.added_since_tuning", "Rows added since `fit` or `retune`."
    )

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a table. `y`, `groups` and `sample_weight` may each name a column.

        No group vouches for itself. A row counts by its weight in learning, tuning and votes.
        """
        table = training_table(X)
        settings = self._settings(task="classification" if is_classifier(self) else "regression")
        roles = {"group": groups, "weight": sample_weight}
        named = {role: table.find(name) for role, name in roles.items() if isinstance(name, str)}
        if isinstance(groups, str):
            settings, groups = settings.keeping_aside(table.find(groups)), table[table.find(groups)]
        if isinstance(sample_weight, str):
            settings = settings.keeping_aside(table.find(sample_weight))
        sample_weight = _weights(table, sample_weight, settings)
        table, y, target = split_target(table, y)
        labelled, splits = self._labelled(table, y, target, row_labels(X)), None
        if self.cv is not None:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
            splits = list(splitter.split(np.empty((len(table), 1)), np.asarray(y), groups))
        truth = read_target(labelled, target, settings)
        model = fitting.fit(labelled, truth, settings, groups, splits, sample_weight=sample_weight)
        self._state = TableState(replace(model, split_by=named), is_named(X))
        warn_of(model.findings)
        return self

    def partial_fit(
        self, X: Any, y: Any, *, classes: Any = None, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add rows, with the distance as it is. New classes need no notice, so `classes` is not used."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, groups=groups, sample_weight=sample_weight)
        table = self._table(X)
        groups = table[table.find(groups)] if isinstance(groups, str) else groups
        sample_weight = _weights(table, sample_weight, self.model_.settings)
        labelled, found = self._labelled(table, y, self.model_.target, row_labels(X)), list[Finding]()

        def grown(state: TableState) -> TableState:
            model, found[:] = growing.with_rows(state.model, labelled, groups, sample_weight)
            return state._replace(model=model)

        self._change(grown)
        warn_of(found)
        return self

    def retune(self) -> Self:
        """Learn everything again, from all the stored rows."""
        return self._change(lambda state: state._replace(model=growing.retuned(state.model)))

    def explain(self, X: Any) -> list[Explanation]:
        """For each row, its neighbours: as a frame of the same library, or for an array as an Arrow table."""
        model = self.model_
        if not (explanations := explaining.explain(model, self._table(X))):
            return []
        ids = np.concatenate([each.ids for each in explanations])
        rows = model.rows.select([each.name for each in model.encoder.columns if each.kept]).take(ids)
        frame = frame_like(X, rows, positions := model.store.origins[ids])
        ends = pairwise(accumulate((len(each.ids) for each in explanations), initial=0))
        return [
            each._replace(ids=positions[start:stop], rows=getattr(frame, "iloc", frame)[start:stop])
            for each, (start, stop) in zip(explanations, ends, strict=True)
        ]

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Which rows are unlike anything stored."""
        return self.model_.predict(self._table(X), probabilities=False).unfamiliar

    def contradicted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored rows whose neighbours contradict their label: ids, what they say, and how strongly."""
        ids, said, strength = explaining.contradicted(model := self.model_)
        return model.store.origins[ids], said, strength

    def encode(self, X: Any) -> Matrix:
        """The rows as the vectors that are searched."""
        return self.model_.encode(self._table(X))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the distance between two random rows."""
        return np.array([column.importance for column in self.columns_])

    @property
    def score_by_k_(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The values of k that were tried, and their scores on held-out rows. None if k was fixed."""
        return self.model_.tuned.score_by_k

    def _predict(
        self,
        X: Any,
        coverage: ArrayLike | None = None,
        probabilities: bool = False,
        quantiles: ArrayLike | None = None,
    ) -> Prediction:
        prediction = self.model_.predict(self._table(X), coverage, probabilities, quantiles)
        warn_of(prediction.findings, len(prediction.values))
        return prediction

    def _scored(self, X: Any, y: Any, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The labels, predictions and weights of the rows that have a label."""
        table = self._table(X)
        truth = self.model_.read_target(self._labelled(table, y, self.model_.target))
        if not truth.known.any():
            raise ValueError("no row has a label, so there is nothing to score")
        warn_of(truth.findings)
        weights = checked_weights(_weights(table, weights, self.model_.settings), table)
        weights = None if weights is None else weights[truth.known]
        return truth.values[truth.known], self._predict(table).values[truth.known], weights

    def _labelled(self, table: Table, y: Any, target: str, labels: Table | None = None) -> Table:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = table[table.find(y)] if isinstance(y, str) else y
        if not (hasattr(y, "to_list") or isinstance(y, pa.Array | pa.ChunkedArray)):
            # Among texts, NumPy would spell a NaN as "nan".
            y = np.asarray(
                y, object if isinstance(y, list) and any(isinstance(v, str | None) for v in y) else None
            )
            if y.shape[1:] == (1,):
                message = "A column-vector y was passed when a 1d array was expected, so it is flattened"
                warnings.warn(message, DataConversionWarning, stacklevel=3)
                y = y[:, 0]
            if y.ndim != 1:
                raise ValueError(f"y should be a 1d array, one label for each row, not of shape {y.shape}")
        y = as_column(y)
        if len(y) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(y)}")
        if is_number(y) and np.isinf(to_numpy(y)).any():
            raise ValueError("y contains infinity")
        names = [name for name in table.names if name != target]
        # Arrow may look straight into the caller's arrays, which could change under the stored rows.
        own = (pa.concat_arrays([table[name]]) for name in names)
        return Table([*names, target], [*own, self._target(y)], table.lines, table.spelling, labels)

    def _target(self, y: pa.Array) -> pa.Array:
        return y


@documented(PARAMETERS)
@dataclass(repr=False, eq=False)
class TableClassifier(ClassifierMixin, _TableEstimator):
    """Predicts a class from the nearest rows of a raw table, preparing and tuning itself."""

    _: KW_ONLY
    tie_break: TieBreak = "auto"
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None

    def _target(self, y: pa.Array) -> pa.Array:
        if pa.types.is_floating(y.type):
            numbers = to_numpy(y)
            if (numbers % 1 > 0).any() and len(np.unique(numbers)) > 2:
                raise ValueError("Unknown label type: y is continuous, so use TableRegressor")
            y = pc.if_else(pc.is_nan(y), None, y)
        y = y.dictionary_decode() if pa.types.is_dictionary(y.type) else y
        return y.dictionary_encode()  # As categories, labels are taken to the letter.

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`."""
        return self._typed(np.array(self.model_.labels, object))

    def _typed(self, labels: np.ndarray) -> np.ndarray:
        """Labels in the dtype that NumPy gives the classes, or as objects if they are text."""
        dtype = np.array(self.model_.labels).dtype
        return labels.astype(dtype) if dtype.kind in "biuf" else labels

    def predict(self, X: Any) -> np.ndarray:
        """The class that wins each row's vote."""
        return self._typed(self._predict(X).values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labelled rows that are predicted right."""
        return scores.accuracy(*self._scored(X, y, sample_weight))

    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, in the order of `classes_`."""
        return self._predict(X, probabilities=True).probabilities


@documented(PARAMETERS)
class TableRegressor(RegressorMixin, _TableEstimator):
    """Predicts a quantity from the nearest rows of a raw table, preparing and tuning itself."""

    def predict(self, X: Any) -> np.ndarray:
        """Each row's quantity, from its neighbours."""
        return self._predict(X).values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the labelled rows."""
        return scores.r2(*self._scored(X, y, sample_weight))

    def predict_interval(self, X: Any, coverage: ArrayLike = 0.9) -> tuple[Any, Any]:
        """Lower and upper bounds that should hold that share of the true values.

        For a list of coverages, each bound has a column for each.
        """
        prediction = self._predict(X, coverage)
        return prediction.lower, prediction.upper

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> Any:
        """Rows x quantiles: the values that the truth should fall below with those probabilities."""
        return self._predict(X, quantiles=quantiles).quantiles


def wrap(model: TableModel) -> TableClassifier | TableRegressor:
    """The fitted estimator that holds a table model."""
    estimator: Any = TableClassifier() if model.task == "classification" else TableRegressor()
    estimator.set_params(**{k: v for k, v in vars(model.settings).items() if k in estimator.get_params()})
    estimator._state = TableState(model, is_named=True)
    return estimator
