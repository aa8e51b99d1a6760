"""TableClassifier and TableRegressor: the table model behind scikit-learn's protocol."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Estimator, Learned
from nearkin.search.arrays import Matrix
from nearkin.tables import explaining, fitting, growing
from nearkin.tables.arrow import as_text, is_number, to_numpy
from nearkin.tables.columns.target import read_target
from nearkin.tables.frames import frame_like, row_labels
from nearkin.tables.model import TableModel
from nearkin.tables.results import Decision, Explanation, Prediction
from nearkin.tables.settings import (
    PARAMETERS,
    Decimal,
    Kinds,
    Metric,
    Missing,
    Scaling,
    Settings,
    TieBreak,
    Weighting,
)
from nearkin.tables.table import Finding, Table, as_column, as_table, is_named
from nearkin.voting import scores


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


class TableState(NamedTuple):
    model: TableModel
    is_named: bool  # Whether the training table brought names for its columns.

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.model.encoder.columns]

    @property
    def n_features(self) -> int:
        return len(self.model.encoder.columns)

    @property
    def feature_names(self) -> np.ndarray | None:
        return np.array(self.names, object) if self.is_named else None


@dataclass(repr=False, eq=False)
class _TableEstimator(Estimator[TableState]):
    n_neighbors: int | Literal["auto"] = "auto"
    _: KW_ONLY
    weights: Weighting = "auto"
    metric: Metric = "auto"
    p: float | None = None
    scaling: Scaling = "auto"
    missing: Missing = "auto"
    missing_values: Iterable[object] | Mapping[str, object] | float | None = ()
    ignore: Iterable[str] | None = ()
    kinds: Kinds = None
    day_first: bool | None = None
    decimal: Decimal = None
    column_weights: Literal["auto"] | Mapping[str, float] | None = "auto"
    max_columns: int | None = None
    pca: float | None = None
    scoring: str | None = None
    cv: Any = None
    textbook: bool = False
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    model_ = Learned[TableModel]("model", "The fitted model, as the plots and the command line take it.")
    columns_ = Learned[list[Decision]]("model.columns", "Each column's name, kind, use and importance.")
    findings_ = Learned[list[Finding]]("model.findings", "What might mislead, such as a leak.")
    best_params_ = Learned[dict[str, Any]]("model.choices", "The k, vote weights and metric in use.")
    added_since_tuning_ = Learned[int](
        "model.store.added_since_tuning", "Rows added since `fit` or `retune`."
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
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
            settings, groups = settings.keeping_aside(table.find(groups)), table[table.find(groups)]
        table, y, target = _split_target(table, y)
        labelled, splits = self._labelled(table, y, target, row_labels(X)), None
        if given["cv"] is not None:
            splitter = check_cv(given["cv"], y, classifier=is_classifier(self))
            splits = list(splitter.split(np.empty((len(table), 1)), np.asarray(y), groups))
        model = fitting.fit(labelled, read_target(labelled, target, settings), settings, groups, splits)
        self._state = TableState(model, is_named(X))
        _warn(model.findings)
        return self

    def partial_fit(self, X: Any, y: Any, *, classes: Any = None, groups: Any = None) -> Self:
        """Add rows, with the distance as it is. New classes need no notice, so `classes` is not used."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, groups=groups)
        table = self._table(X)
        groups = table[table.find(groups)] if isinstance(groups, str) else groups
        labelled, found = self._labelled(table, y, self.model_.target, row_labels(X)), list[Finding]()

        def grown(state: TableState) -> TableState:
            model, found[:] = growing.with_rows(state.model, labelled, groups)
            return state._replace(model=model)

        self._change(grown)
        _warn(found)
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

    def _predict(self, X: Any, coverage: float | None = None, probabilities: bool = False) -> Prediction:
        prediction = self.model_.predict(self._table(X), coverage, probabilities)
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
        state, table = self._fitted, as_table(X)
        if is_named(X) and state.is_named:
            return table
        if len(table.names) != len(names := state.names):
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input"
            )
        return Table(names, (table[name] for name in table.names))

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
        """Each class's share of the vote, in the order of `classes_`."""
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

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Lower and upper bounds that should hold that share of the true values."""
        prediction = self._predict(X, coverage)
        return prediction.lower, prediction.upper


def wrap(model: TableModel) -> TableClassifier | TableRegressor:
    """The fitted estimator that holds a table model."""
    estimator: Any = TableClassifier() if model.task == "classification" else TableRegressor()
    estimator.set_params(**{k: v for k, v in vars(model.settings).items() if k in estimator.get_params()})
    estimator._state = TableState(model, is_named=True)
    return estimator
