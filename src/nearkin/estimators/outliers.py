"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000)."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.estimator import afresh
from nearkin.estimators.inputs import check_parameters
from nearkin.estimators.queries import NearestQueries


def _only_if(novelty: bool, method: str) -> Callable[[Any], Any]:
    def check(model: Any) -> bool:
        if model.novelty != novelty:
            use = "score new rows" if novelty else "label the training rows"
            raise AttributeError(f"{method} is not available when novelty={not novelty}: switch it to {use}")
        return True

    return available_if(check)


def _like(rows: Any, scores: np.ndarray) -> np.ndarray:
    return scores.astype(np.float32) if rows.dtype == np.float32 else scores


class LocalOutlierFactor(OutlierMixin, NearestQueries):
    """Flag rows that lie less densely than their neighbours, as scikit-learn's class of this name does."""

    _saved: ClassVar[tuple[str, ...]] = (
        *NearestQueries._saved,
        "n_neighbors_",
        "negative_outlier_factor_",
        "offset_",
        "_reaches",
        "_densities",
    )

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @afresh
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows, and score each against the others."""
        check_parameters(self.__dict__, needs_k=True)
        rows = self._start_fit(X)
        self._store(rows)
        if self.n_neighbors > self.n_samples_fit_:
            message = f"X has {self.n_samples_fit_} rows, so n_neighbors will be set to (n_samples - 1)"
            warnings.warn(message, stacklevel=3)
        self.n_neighbors_ = max(1, min(self.n_neighbors, self.n_samples_fit_ - 1))
        distances, ids = self.kneighbors(None, self.n_neighbors_)
        self._reaches = distances[:, -1].copy()
        self._densities = self._density(distances, ids)
        scores = self.negative_outlier_factor_ = _like(rows, self._scores(ids, self._densities))
        self.offset_ = (
            -1.5 if self.contamination == "auto" else np.percentile(scores, 100 * self.contamination)
        )
        if scores.min() < -1e7 and not self.novelty:
            message = "Duplicate values outnumber n_neighbors, which inflates the factors of rows near them"
            warnings.warn(message, stacklevel=3)
        return self

    @_only_if(False, "fit_predict")
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Label each row of X: -1 for an outlier, otherwise 1."""
        return self.fit(X)._predict()

    @_only_if(True, "predict")
    def predict(self, X: Any = None) -> np.ndarray:
        """Label new rows: -1 for an outlier, otherwise 1."""
        return self._predict(X)

    @_only_if(True, "decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Scores shifted so that outliers fall below 0."""
        return self.score_samples(X) - self.offset_

    @_only_if(True, "score_samples")
    def score_samples(self, X: Any) -> np.ndarray:
        """The negated outlier factor of new rows: near -1 is normal, and lower is stranger."""
        index, Q = self._queries(X)
        distances, ids = index.search(Q, self._checked_k(index, Q, self.n_neighbors_))
        return _like(Q, self._scores(ids, self._density(distances, ids)))

    def _predict(self, X: Any = None) -> np.ndarray:
        self._check_fitted()
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    def _density(self, distances: np.ndarray, ids: np.ndarray) -> np.ndarray:
        reaches = self._reaches[ids]
        # The small term keeps the density of repeated rows finite, at the size that scikit-learn uses.
        return 1 / (np.maximum(distances, reaches, out=reaches).mean(axis=1) + 1e-10)

    def _scores(self, ids: np.ndarray, densities: np.ndarray) -> np.ndarray:
        return -self._densities[ids].mean(axis=1) / densities
