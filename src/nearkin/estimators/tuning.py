"""Choose k, vote weights and metric, scoring every candidate from one search per metric and fold."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import model_selection
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import Tags
lazy import narwhals

from nearkin.estimators import parameters
from nearkin.estimators.candidates import candidates
from nearkin.estimators.classification import KNeighborsClassifier
from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Estimator, Learned
from nearkin.estimators.inputs import as_target, as_weights, computed, first_rows, naming
from nearkin.estimators.parameters import PARAMETERS, ClassWeight, Metric, Rows, Seed, VoteWeights
from nearkin.estimators.regression import KNeighborsRegressor
from nearkin.search.metrics.traits import traits_of
from nearkin.voting.vote import TieBreak

DEFAULT_KS = tuple(range(1, 22))
_GRID = ("metric", "n_neighbors", "weights")  # GridSearchCV's order, which decides between equal scores.
_documented = documented(
    PARAMETERS,
    **{name: f"The candidates to try. {PARAMETERS[name]}" for name in _GRID},
    scoring="One scikit-learn scorer or its name. None is accuracy, or R².",
    cv="Folds, a splitter or splits, as in GridSearchCV. None scores all leave-one-out predictions together.",
)


def _listed(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise ValueError(f"{name} lists no candidates")
    for value in values:
        parameters.check_parameters({name: value}, needs_k=True)
    return values


def _take(data: Any, rows: Any) -> Any:
    """The rows of an array, sparse matrix or data frame, by position or by mask."""
    if not hasattr(data, "columns"):
        return data[np.asarray(rows)]
    return narwhals.from_native(data, eager_only=True)[np.arange(data.shape[0])[rows]].to_native()


def _results(params: list[dict[str, Any]], scores: np.ndarray) -> dict[str, Any]:
    """Lay out scores (candidates x splits) as GridSearchCV does."""
    means = scores.mean(axis=1)
    losses = np.where(np.isnan(means), np.inf, -means)
    return {
        **{f"param_{name}": np.array([each[name] for each in params], object) for name in _GRID},
        "param_n_neighbors": np.array([each["n_neighbors"] for each in params]),
        "params": params,
        **{f"split{split}_test_score": column.copy() for split, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": 1 + np.searchsorted(np.sort(losses), losses).astype(np.int32),
    }


class Tuning(NamedTuple):
    best_estimator: Any
    results: dict[str, Any]
    best_index: int
    n_splits: int


@dataclass(repr=False, eq=False)
class Tuner(MultiOutputMixin, Estimator[Tuning]):
    n_neighbors: int | Iterable[int] = DEFAULT_KS
    _: KW_ONLY
    weights: VoteWeights | Iterable[VoteWeights] = ("uniform", "distance")
    metric: Metric | Iterable[Metric] = ("euclidean",)
    scoring: str | Callable[..., float] | None = None
    cv: Any = None
    p: float | None = 2
    metric_params: parameters.MetricParams = None
    n_jobs: int | None = None
    include_ties: bool = False
    recall: float | None = None

    _model_class: ClassVar[Any]

    best_estimator_ = Learned[Any]("best_estimator", "The best candidate, fitted on all the rows.")
    cv_results_ = Learned[dict[str, Any]]("results", "All candidates' scores, as in GridSearchCV.")
    n_features_in_ = Learned[int]("best_estimator.n_features_in_", "The number of columns seen in `fit`.")
    feature_names_in_ = Learned[np.ndarray]("best_estimator.feature_names_in_", "Their names, if any.")
    best_index_ = Learned[int]("best_index", "The best candidate's position in `cv_results_`.")
    n_splits_ = Learned[int]("n_splits", "The number of splits: 1 for leave-one-out.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        traits = [traits_of(str(each)) for each in np.array(self.metric, object).flat]
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, all(each.allows_nan for each in traits)
        tags.input_tags.pairwise = tags.input_tags.positive_only = all(each.is_precomputed for each in traits)
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags

    @property
    def best_params_(self) -> dict[str, Any]:
        """The best candidate's `metric`, `n_neighbors` and `weights`."""
        return self.cv_results_["params"][self.best_index_]

    @property
    def best_score_(self) -> float:
        """Its mean score."""
        return self.cv_results_["mean_test_score"][self.best_index_]

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None) -> Self:
        """Score every candidate, then fit the best on all the rows. `groups` goes to the splitter."""
        grid = {name: _listed(name, getattr(self, name)) for name in _GRID}
        for each in product(grid["weights"], grid["metric"]):
            parameters.check_weights(*each)
        rows, _ = first_rows(self, X := computed(X))
        X = X if hasattr(X, "columns") else rows
        y = as_target(self, y, rows.shape[0])
        weights = as_weights(sample_weight, len(y))
        splits = self._splits(rows, y, groups)
        voting = np.ones(len(y), bool) if weights is None else weights > 0
        most = min(voting.sum() - 1 if split is None else voting[split[0]].sum() for split in splits)
        grid["n_neighbors"] = [k for k in grid["n_neighbors"] if k <= most]
        if not grid["n_neighbors"] and voting.any():
            raise ValueError(f"every n_neighbors is above the {most} rows at hand (n_samples = {len(y)})")
        scores = [list(self._split_scores(grid, X, y, weights, split)) for split in splits]
        params = [dict(zip(_GRID, values, strict=True)) for values in product(*grid.values())]
        results = _results(params, np.array(scores, float).T.copy())
        if np.isnan(results["mean_test_score"]).all():
            raise ValueError("every candidate scored NaN: the scoring does not suit these targets or splits")
        best = int(results["rank_test_score"].argmin())
        self._state = Tuning(self._model(**params[best]).fit(X, y, weights), results, best, len(splits))
        return self

    def predict(self, X: Rows | None) -> np.ndarray:
        """The best candidate's predictions."""
        return self.best_estimator_.predict(X)

    def kneighbors(
        self, X: Rows | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The best candidate's neighbours."""
        return self.best_estimator_.kneighbors(X, n_neighbors, return_distance)

    def score(self, X: Rows | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the best candidate by `scoring`, as GridSearchCV does."""
        return self._score(self._scorer(), self.best_estimator_, X, y, sample_weight)

    def _model(self, **candidate: Any) -> Any:
        shared = {key: value for key, value in self.get_params(False).items() if key not in ("cv", "scoring")}
        return self._model_class(**shared | candidate)

    def _scorer(self) -> Any:
        if isinstance(self.scoring, list | tuple | set | Mapping):
            raise ValueError(f"scoring must be one scorer or its name, not {self.scoring!r}")
        if self.scoring is None or (self.scoring == "accuracy" and is_classifier(self)):
            return self._model_class.score
        return check_scoring(self, self.scoring)

    @staticmethod
    def _score(scorer: Any, model: Any, X: Any, y: Any, weights: Any) -> float:
        if weights is not None:
            try:
                return scorer(model, X, y, sample_weight=weights)
            except TypeError as error:
                if "sample_weight" not in str(error) or isinstance(error, ValueError):
                    raise
                warnings.warn("the scorer takes no sample_weight, so it counts all rows alike", stacklevel=3)
        return scorer(model, X, y)

    def _splits(self, rows: Any, y: np.ndarray, groups: Any) -> list[Any]:
        """Pairs of training and test positions, or a single None for leave-one-out."""
        if self.cv is None and groups is not None:
            raise ValueError("groups need a splitter that respects them, such as cv=GroupKFold()")
        if self.cv is None:
            return [None]
        with naming("cv" if groups is None else "cv or groups"):
            splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self))
            splits = list(splitter.split(rows, y, groups))
        if not splits:
            raise ValueError("cv gave no splits")
        return splits

    def _split_scores(self, grid: Any, X: Any, y: np.ndarray, weights: Any, split: Any) -> Iterator[float]:
        train, test = (
            [data if data is None or part is None else _take(data, part) for data in (X, y, weights)]
            for part in split or (None, None)
        )
        if split is not None and all(traits_of(each).is_precomputed for each in grid["metric"]):
            rows = X.to_numpy() if hasattr(X, "to_numpy") else X
            train[0], test[0] = (rows[part][:, split[0]] for part in split)
        scorer, ks = self._scorer(), grid["n_neighbors"]
        for metric in grid["metric"]:
            model = self._model(metric=metric, n_neighbors=max(ks, default=1), weights=None).fit(*train)
            for candidate in candidates(model, ks, grid["weights"], test[0], own=split is None):
                yield self._score(scorer, candidate, *test)

    def export_state(self) -> dict[str, Any]:
        state, kind = super().export_state(), type(self.cv)
        state["splitter"] = None
        if hasattr(self.cv, "split") and getattr(model_selection, kind.__name__, None) is kind:
            settings = vars(self.cv) | getattr(self.cv, "cvargs", {})
            arguments = {name: settings[name] for name in inspect.signature(kind).parameters}
            state["parameters"]["cv"] = None
            state["splitter"] = {"name": kind.__name__, "arguments": arguments}
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        model = super().from_state(state)
        if state["splitter"]:
            name, arguments = state["splitter"]["name"], state["splitter"]["arguments"]
            if not hasattr(vars(model_selection).get(name), "get_n_splits"):
                raise ValueError(f"{name} is not one of scikit-learn's splitters")
            model.cv = getattr(model_selection, name)(**arguments)
        return model


@_documented
@dataclass(repr=False, eq=False, kw_only=True)
class KNeighborsClassifierCV(ClassifierMixin, Tuner):
    """A KNeighborsClassifier that picks the best of the listed `n_neighbors`, `weights` and `metric`."""

    tie_break: TieBreak = "lowest"
    class_weight: ClassWeight = None
    random_state: Seed = None

    _model_class = KNeighborsClassifier
    score = Tuner.score

    @property
    def classes_(self) -> Any:
        """The labels, sorted."""
        return self.best_estimator_.classes_

    def predict_proba(self, X: Rows | None) -> Any:
        """The best candidate's probabilities."""
        return self.best_estimator_.predict_proba(X)


@_documented
class KNeighborsRegressorCV(RegressorMixin, Tuner):
    """A KNeighborsRegressor that picks the best of the listed `n_neighbors`, `weights` and `metric`."""

    _model_class = KNeighborsRegressor
    score = Tuner.score

    def predict_quantiles(self, X: Rows | None, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> np.ndarray:
        """The best candidate's quantiles of the neighbours' targets."""
        return self.best_estimator_.predict_quantiles(X, quantiles)
