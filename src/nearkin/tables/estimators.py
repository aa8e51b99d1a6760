"""TableClassifier and TableRegressor: the table model behind scikit-learn's protocol."""

import warnings
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

import narwhals
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from nearkin.estimators.estimator import Estimator, afresh
from nearkin.tables.arrow import as_text, is_number, to_numpy
from nearkin.tables.model import TableModel
from nearkin.tables.results import Decision, Explanation, Prediction
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table, as_column, as_table, is_named


class TableWarning(UserWarning):
    """Some cells could not be read, or some rows could not be used."""


def _warn(findings: list[Finding], rows: float = np.inf) -> None:
    """A few of `rows` may well be out of range. If most are, the column is probably in other units."""
    for finding in findings:
        if finding.kind in ("stray_word", "unlabelled") or (
            finding.kind == "out_of_range" and finding.count > rows / 2
        ):
            warnings.warn(finding.message, TableWarning, stacklevel=4)


def _split_target(table: Table, y: Any) -> tuple[Table, Any, str]:
    """The other columns, the target's cells and its name. `y` may name a column, or have been left in X."""
    if isinstance(y, str):
        name = table.find(y)
        y = table[name]
    else:
        name = y.name if isinstance(getattr(y, "name", None), str) and y.name else "target"
        if name != getattr(y, "name", None) or name not in table.names or not _same(table[name], y):
            while table.lookup(name) is not None:
                name += "'"
    return table.select([own for own in table.names if own != name]), y, name


def _same(cells: pa.Array, y: Any) -> bool:
    return bool(as_text(cells).equals(as_text(as_column(y))))


@dataclass(repr=False, eq=False)
class _TableEstimator(Estimator):
    _saved: ClassVar[tuple[str, ...]] = ("model_",)

    n_neighbors: int | str = "auto"
    _: KW_ONLY
    weights: str = "auto"
    metric: str = "auto"
    p: float | None = None
    scaling: str = "auto"
    missing: str = "auto"
    missing_values: Any = ()
    ignore: Any = ()
    kinds: Any = None
    day_first: bool | None = None
    decimal: str | None = None
    column_weights: Any = "auto"
    max_columns: int | None = None
    pca: float | None = None
    scoring: str | None = None
    cv: Any = None
    textbook: bool = False
    random_state: Any = 0
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @afresh
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from a table. `y` and `groups` may each name a column. No group vouches for itself."""
        table, given = as_table(X), self.get_params(deep=False)
        if not (table.names and len(table)):
            shape = np.shape(X) if not is_named(X) else (len(table), len(table.names))
            raise ValueError(
                f"X is empty, with {shape[1]} feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        given |= {"task": "classification" if is_classifier(self) else "regression"}
        seed = given["random_state"] or 0
        given["random_state"] = int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed
        settings = Settings(
            **{field.name: given[field.name] for field in fields(Settings) if field.name in given}
        )
        if isinstance(groups, str):
            settings, groups = replace(settings, ignore=(*settings.ignore, groups)), table[table.find(groups)]
        table, y, target = _split_target(table, y)
        labelled, splits = self._labelled(table, y, target), None
        if given["cv"] is not None:
            splitter = check_cv(given["cv"], y, classifier=is_classifier(self))
            splits = list(splitter.split(np.empty((len(table), 1)), np.asarray(y), groups))
        self.model_ = TableModel(settings).fit(labelled, target, groups, splits)
        self.n_features_in_ = len(table.names)
        self.__dict__.pop("feature_names_in_", None)
        if is_named(X):
            self.feature_names_in_ = np.array(table.names, object)
        _warn(self.model_.findings)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, groups: Any = None) -> Self:
        """Add rows, with the preparation as it is. New classes need no notice, so `classes` is not used."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, groups)
        table = self._table(X)
        groups = table[table.find(groups)] if isinstance(groups, str) else groups
        _warn(self.model_.partial_fit(self._labelled(table, y, self.model_.target), groups))
        return self

    def retune(self) -> Self:
        """Learn the preparation again, from all the stored rows."""
        self._model.retune()
        return self

    def explain(self, X: Any) -> list[Explanation]:
        """For each row, its neighbours: as a frame of the same library, or for an array as an Arrow table."""
        names = [column.name for column in self._model.prepared.columns]
        frame = narwhals.from_native(X, pass_through=True)
        backend: Any = getattr(frame, "implementation", narwhals.Implementation.PYARROW)

        def in_kind(rows: Table) -> Any:
            return narwhals.from_arrow(rows.select(names).cells, backend=backend).to_native()

        return [
            each._replace(ids=self.model_.origins[each.ids], rows=in_kind(each.rows))
            for each in self.model_.explain(self._table(X))
        ]

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Which rows are unlike anything stored."""
        return self._model.predict(self._table(X), probabilities=False).unfamiliar

    def contradicted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored rows whose neighbours contradict their label: ids, what they say, and how strongly."""
        ids, said, strength = self._model.contradicted()
        return self.model_.origins[ids], said, strength

    def encode(self, X: Any) -> Any:
        """The rows as the vectors that are searched."""
        return self._model.encode(self._table(X))

    @property
    def columns_(self) -> list[Decision]:
        return self._model.columns

    @property
    def feature_importances_(self) -> np.ndarray:
        return np.array([column.importance for column in self.columns_])

    @property
    def findings_(self) -> list[Finding]:
        return self._model.findings

    @property
    def best_params_(self) -> dict[str, Any]:
        return self._model.choices

    @property
    def score_by_k_(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._model.score_by_k

    @property
    def added_since_tuning_(self) -> int:
        return self._model.added_since_tuning

    @property
    def _model(self) -> TableModel:
        self._check_fitted()
        return self.model_

    def _predict(self, X: Any, coverage: float | None = None, probabilities: bool = False) -> Prediction:
        prediction = self._model.predict(self._table(X), coverage, probabilities)
        _warn(prediction.findings, len(prediction.values))
        return prediction

    def _scored(self, X: Any, y: Any, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The labels, predictions and weights of the rows that have a label."""
        table = self._table(X)
        truth = self.model_.read_target(self._labelled(table, y, self.model_.target))
        if not truth.known.any():
            raise ValueError("no row has a label, so there is nothing to score")
        _warn(truth.findings)
        weights = None if weights is None else np.asarray(weights)[truth.known]
        return truth.values[truth.known], self._predict(table).values[truth.known], weights

    def _table(self, X: Any) -> Table:
        """Columns are matched by name where both tables have names, and otherwise by position."""
        table, names = as_table(X), [column.name for column in self._model.prepared.columns]
        if is_named(X) and hasattr(self, "feature_names_in_"):
            return table
        if len(table.names) != len(names):
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input"
            )
        return Table(names, (table[name] for name in table.names))

    def _labelled(self, table: Table, y: Any, target: str) -> Table:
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
        return Table([*names, target], [*own, self._target(y)])

    def _target(self, y: pa.Array) -> pa.Array:
        return y


@dataclass(repr=False, eq=False)
class TableClassifier(ClassifierMixin, _TableEstimator):
    """Predicts a class from the nearest rows of a raw table, preparing and tuning itself."""

    _: KW_ONLY
    tie_break: str = "auto"
    class_weight: Any = None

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
        return self._typed(np.array(self._model.labels, object))

    def _typed(self, labels: np.ndarray) -> np.ndarray:
        """Labels in the dtype that NumPy gives the classes, or as objects if they are text."""
        dtype = np.array(self.model_.labels).dtype
        return labels.astype(dtype) if dtype.kind in "biuf" else labels

    def predict(self, X: Any) -> np.ndarray:
        labels = self._predict(X).values
        return self._typed(labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        truth, predicted, weights = self._scored(X, y, sample_weight)
        return float(np.average(truth == predicted, weights=weights))

    def predict_proba(self, X: Any) -> Any:
        return self._predict(X, probabilities=True).probabilities


class TableRegressor(RegressorMixin, _TableEstimator):
    """Predicts a quantity from the nearest rows of a raw table, preparing and tuning itself."""

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X).values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        truth, predicted, weights = self._scored(X, y, sample_weight)
        return float(r2_score(truth, predicted, sample_weight=weights))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Lower and upper bounds that should hold that share of the true values."""
        prediction = self._predict(X, coverage)
        return prediction.lower, prediction.upper


def wrap(model: TableModel) -> TableClassifier | TableRegressor:
    """The fitted estimator that holds a table model."""
    estimator: Any = TableClassifier() if model.task == "classification" else TableRegressor()
    names = [column.name for column in model.prepared.columns]
    estimator.set_params(**{k: v for k, v in vars(model.settings).items() if k in estimator.get_params()})
    vars(estimator).update(model_=model, n_features_in_=len(names), feature_names_in_=np.array(names, object))
    return estimator
