"""Choose k, vote weights and metric, scoring every candidate from one search per metric and fold."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, product
from typing import Any, ClassVar, Self

import narwhals
import numpy as np
from sklearn import model_selection
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import Tags

from nearkin.estimators.classification import KNeighborsClassifier
from nearkin.estimators.estimator import Estimator, afresh
from nearkin.estimators.inputs import as_rows, as_target, as_weights, check_parameters
from nearkin.estimators.on_dask import computed
from nearkin.estimators.regression import KNeighborsRegressor
from nearkin.estimators.replay import Recording
from nearkin.search.threads import map_chunks, thread_count

DEFAULT_KS = tuple(range(1, 22))
_GRID = ("metric", "n_neighbors", "weights")  # GridSearchCV's order, which decides between equal scores.


def _candidates(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise ValueError(f"{name} lists no candidates")
    for value in values:
        check_parameters({name: value}, needs_k=True)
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


class _Tuner(MultiOutputMixin, Estimator):
    _saved: ClassVar[tuple[str, ...]] = ("best_estimator_", "cv_results_", "best_index_", "n_splits_")
    _model_class: ClassVar[Any]

    def __sklearn_tags__(self) -> Tags:
        tags, metrics = super().__sklearn_tags__(), np.array(self.metric, object)
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = bool((metrics == "precomputed").all())
        tags.input_tags.allow_nan = bool((metrics == "nan_euclidean").all())
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags

    @property
    def best_params_(self) -> dict[str, Any]:
        return self.cv_results_["params"][self.best_index_]

    @property
    def best_score_(self) -> float:
        return self.cv_results_["mean_test_score"][self.best_index_]

    @afresh
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every candidate, then fit the best on all the rows. `groups` goes to the splitter."""
        grid = {name: _candidates(name, getattr(self, name)) for name in _GRID}
        rows = as_rows(self, X := computed(X), reset=True)
        X = X if hasattr(X, "columns") else rows
        y = as_target(y, rows.shape[0], type(self).__name__, is_classifier(self))
        weights = as_weights(sample_weight, len(y))
        splits = self._splits(rows, y, groups)
        voting = np.ones(len(y), bool) if weights is None else weights > 0
        most = min(voting.sum() - 1 if split is None else voting[split[0]].sum() for split in splits)
        grid["n_neighbors"] = [k for k in grid["n_neighbors"] if k <= most]
        if not grid["n_neighbors"] and voting.any():
            raise ValueError(
                f"every n_neighbors is above the {most} rows to choose from (n_samples = {len(y)})"
            )
        scores = [list(self._split_scores(grid, X, y, weights, split)) for split in splits]
        params = [dict(zip(_GRID, values, strict=True)) for values in product(*grid.values())]
        self.cv_results_, self.n_splits_ = _results(params, np.array(scores, float).T.copy()), len(splits)
        if np.isnan(self.cv_results_["mean_test_score"]).all():
            raise ValueError("every candidate scored NaN: the scoring does not suit these targets or splits")
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_estimator_ = self._model(**self.best_params_).fit(X, y, weights)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._best.predict(X)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        return self._best.kneighbors(X, n_neighbors, return_distance)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the best candidate by `scoring`, as GridSearchCV does."""
        return self._score(self._scorer(), self._best, X, y, sample_weight)

    @property
    def _best(self) -> Any:
        self._check_fitted()
        return self.best_estimator_

    def _model(self, **candidate: Any) -> Any:
        shared = self.get_params(deep=False)
        return self._model_class(
            **{name: shared[name] for name in shared.keys() - {"cv", "scoring"}} | candidate
        )

    def _scorer(self) -> Any:
        if isinstance(self.scoring, list | tuple | set | dict):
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
                if "sample_weight" not in str(error):
                    raise
                warnings.warn("the scorer takes no sample_weight, so it counts all rows alike", stacklevel=3)
        return scorer(model, X, y)

    def _splits(self, rows: Any, y: np.ndarray, groups: Any) -> list[Any]:
        """Pairs of training and test positions, or a single None for leave-one-out."""
        if self.cv is None and groups is not None:
            raise ValueError("groups need a splitter that respects them, such as cv=GroupKFold()")
        if self.cv is None:
            return [None]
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
        if split is not None and grid["metric"] == ["precomputed"]:
            rows = X.to_numpy() if hasattr(X, "to_numpy") else X
            train[0], test[0] = (rows[part][:, split[0]] for part in split)
        for metric in grid["metric"]:
            model = self._model(metric=metric, n_neighbors=max(grid["n_neighbors"], default=1), weights=None)
            recording = Recording(model.fit(*train), test[0], leave_one_out=split is None)
            yield from chain.from_iterable(self._replayed_scores(grid, recording, test))

    def _replayed_scores(self, grid: Any, recording: Recording, test: list[Any]) -> list[list[float]]:
        scorer, ks = self._scorer(), grid["n_neighbors"]

        def score_k(start: int, _: int) -> list[float]:
            return [self._score(scorer, each, *test) for each in recording.models(ks[start], grid["weights"])]

        # Users' functions and scikit-learn's scorers need not be safe in threads.
        threaded = scorer is self._model_class.score and not any(map(callable, grid["weights"]))
        return map_chunks(
            score_k, len(ks), 1, thread_count(self.n_jobs) if threaded and len(test[1]) > 2000 else 1
        )

    def export_state(self) -> dict[str, Any]:
        state, kind = super().export_state(), type(self.cv)
        state["splitter"] = None
        if hasattr(self.cv, "split") and getattr(model_selection, kind.__name__, None) is kind:
            settings = vars(self.cv) | getattr(self.cv, "cvargs", {})
            arguments = {name: settings[name] for name in inspect.signature(kind).parameters}
            state["parameters"]["cv"], state["splitter"] = None, [kind.__name__, arguments]
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        if state["splitter"]:
            name, arguments = state["splitter"]
            if not hasattr(vars(model_selection).get(name), "get_n_splits"):
                raise ValueError(f"{name} is not one of scikit-learn's splitters")
            model.cv = getattr(model_selection, name)(**arguments)
        return model


class KNeighborsClassifierCV(ClassifierMixin, _Tuner):
    """A KNeighborsClassifier that picks the best of the listed `n_neighbors`, `weights` and `metric`.

    `cv=None` scores the pooled leave-one-out predictions once; otherwise `cv` and `scoring` are as in
    GridSearchCV, and so are `best_params_`, `best_score_`, `best_estimator_` and `cv_results_`.
    """

    _model_class = KNeighborsClassifier
    score = _Tuner.score

    def __init__(
        self,
        n_neighbors: Any = DEFAULT_KS,
        *,
        weights: Any = ("uniform", "distance"),
        metric: Any = ("euclidean",),
        scoring: Any = None,
        cv: Any = None,
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        include_ties: bool = False,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    @property
    def classes_(self) -> Any:
        return self._best.classes_

    def predict_proba(self, X: Any) -> Any:
        return self._best.predict_proba(X)


class KNeighborsRegressorCV(RegressorMixin, _Tuner):
    """A KNeighborsRegressor that tunes itself, as KNeighborsClassifierCV does."""

    _model_class = KNeighborsRegressor
    score = _Tuner.score

    def __init__(
        self,
        n_neighbors: Any = DEFAULT_KS,
        *,
        weights: Any = ("uniform", "distance"),
        metric: Any = ("euclidean",),
        scoring: Any = None,
        cv: Any = None,
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        include_ties: bool = False,
    ) -> None:
        self._keep(locals())
