"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000)."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import base, queries
from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Learned
from nearkin.estimators.inputs import checked_k
from nearkin.estimators.parameters import PARAMETERS, Rows, check_parameters, require_true_distances


class Factors(NamedTuple):
    """Arrays go by id."""

    n_neighbors: int
    reaches: np.ndarray
    densities: np.ndarray
    scores: np.ndarray
    offset: float


def _only_if(novelty: bool, method: str) -> Callable[[Any], Any]:
    def check(model: Any) -> bool:
        if model.novelty != novelty:
            use = "score new rows" if novelty else "label the training rows"
            raise AttributeError(f"{method} is not available when novelty={not novelty}: switch it to {use}")
        return True

    return available_if(check)


def _reaches(index: Any, distances: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each row's k-distance. Where copies make that 0, it is the distance to the k-th other place."""
    reaches = distances[:, -1].copy()
    if not (crowded := np.flatnonzero(reaches == 0)).size:
        return reaches
    # Ties go by id, so a row with copies finds the first of them first.
    own = np.arange(len(ids))
    leaders = np.where(distances[:, 0] == 0, np.minimum(own, ids[:, 0]), own)
    while (leaders[leaders] != leaders).any():  # With gaps, a copy of a copy need not be a copy.
        leaders = leaders[leaders]
    places = copy.copy(index)
    places.remove(np.flatnonzero(leaders != own))
    asked, inverse = np.unique(leaders[crowded], return_inverse=True)
    found = places.search(places.rows(asked), min(ids.shape[1] + 1, len(places)))[0]
    reaches[crowded] = found.max(axis=1, where=np.isfinite(found), initial=0)[inverse]
    return reaches


def _densities(reaches: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> np.ndarray:
    reached = reaches[ids]
    # The small term keeps the density finite if all rows are alike, at the size that scikit-learn uses.
    return 1 / (np.maximum(distances, reached, out=reached).mean(axis=1) + 1e-10)


def _scores(stored: np.ndarray, ids: np.ndarray, densities: np.ndarray, rows: Any) -> np.ndarray:
    scores = -stored[ids].mean(axis=1) / densities
    return scores.astype(np.float32) if rows.dtype == np.float32 else scores


@documented(
    PARAMETERS,
    contamination="The share of training rows that are outliers. With 'auto', those scoring below -1.5 are.",
    novelty="Score new rows with `predict` and its kin, in place of the training rows with `fit_predict`.",
)
@dataclass(repr=False, eq=False)
class LocalOutlierFactor(OutlierMixin, base.IndexedEstimator[Factors]):
    """Flag rows that lie less densely than their neighbours, as scikit-learn's class of this name does."""

    n_neighbors: int = 20
    _: KW_ONLY
    contamination: float | Literal["auto"] = "auto"
    novelty: bool = False
    recall: float | None = None

    n_neighbors_ = Learned[int]("learnt.n_neighbors", "The number of neighbours in use: below that of rows.")
    negative_outlier_factor_ = Learned[np.ndarray]("learnt.scores", "Each row's score. Near -1 is normal.")
    offset_ = Learned[float]("learnt.offset", "The score below which a row is an outlier.")
    kneighbors = queries.kneighbors
    kneighbors_graph = queries.kneighbors_graph

    def fit(self, X: Rows, y: object = None) -> Self:
        """Store the rows, and score each against the others."""
        check_parameters(self.__dict__, needs_k=True)
        require_true_distances(self.metric, "LocalOutlierFactor")
        state = self._begun(X, base.learn_nothing)
        if self.n_neighbors > state.n_rows:
            message = f"X has {state.n_rows} rows, so n_neighbors will be set to (n_samples - 1)"
            warnings.warn(message, stacklevel=2)
        k = checked_k(state.index, None, max(1, min(self.n_neighbors, state.n_rows - 1)))
        distances, ids = state.index.search(None, k)
        densities = _densities(reaches := _reaches(state.index, distances, ids), distances, ids)
        scores = _scores(densities, ids, densities, state.index.rows(ids[0]))
        offset = -1.5 if self.contamination == "auto" else np.percentile(scores, 100 * self.contamination)
        if scores.min() < -1e7 and not self.novelty:
            message = "Near-duplicate values outnumber n_neighbors, which inflates the factors around them"
            warnings.warn(message, stacklevel=2)
        self._state = replace(state, learnt=Factors(k, reaches, densities, scores, offset))
        self.__dict__.pop("offset_", None)  # One set by hand was for the earlier fit.
        return self

    @_only_if(False, "fit_predict")
    def fit_predict(self, X: Rows, y: object = None) -> np.ndarray:
        """Label each row of X: -1 for an outlier, otherwise 1."""
        return self.fit(X)._predict()

    @_only_if(True, "predict")
    def predict(self, X: Rows | None = None) -> np.ndarray:
        """Label new rows: -1 for an outlier, otherwise 1."""
        return self._predict(X)

    @_only_if(True, "decision_function")
    def decision_function(self, X: Rows) -> np.ndarray:
        """Scores shifted so that outliers fall below 0."""
        return self.score_samples(X) - self.offset_

    @_only_if(True, "score_samples")
    def score_samples(self, X: Rows) -> np.ndarray:
        """The negated outlier factor of new rows: near -1 is normal, and lower is stranger."""
        if X is None:
            raise ValueError("X must hold new rows: those of the fit are scored in negative_outlier_factor_")
        index, Q = self._queries(state := self._fitted, X)
        k, reaches, stored, *_ = state.learnt
        distances, ids = index.search(Q, checked_k(index, Q, k))
        return _scores(stored, ids, _densities(reaches, distances, ids), Q)

    def _predict(self, X: Rows | None = None) -> np.ndarray:
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)
