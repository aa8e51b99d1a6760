"""Predict numbers from the k nearest rows, or from those within a radius."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import base, queries
from nearkin.estimators.docstrings import documented
from nearkin.estimators.inputs import as_numbers, as_target, as_weights, by_row, computed, naming
from nearkin.estimators.parameters import PARAMETERS, Rows, VoteWeights
from nearkin.voting.quantiles import checked_levels
from nearkin.voting.targets import Numbers
from nearkin.voting.vote import NumberVote, Question


@dataclass(repr=False, eq=False, kw_only=True)
class Regressor(RegressorMixin, base.IndexedEstimator[Numbers]):
    weights: VoteWeights = "uniform"

    _reach: ClassVar[str]
    __metadata_request__fit = __metadata_request__partial_fit = base.WEIGHTS_ON_REQUEST
    remove = base.remove

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Store rows and targets. `sample_weight` scales votes; a row of weight 0 is no neighbour."""
        self._state = self._begun(X, partial(self._learn, y, sample_weight))
        return self

    @available_if(base.can_grow)
    def partial_fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Store more rows, under the next ids. Answers are then those of one fit on all the rows."""
        return self._grow(X, partial(self._learn, y, sample_weight))

    def predict(self, X: Rows | None) -> np.ndarray:
        """The weighted mean of each row's neighbours. With None, of each stored row's, itself left out."""
        return queries.poll(self, X, Regressor._ask_predict)

    def predict_quantiles(self, X: Rows | None, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> np.ndarray:
        """Quantiles of the neighbours' targets, weighted as in `predict`: queries x quantiles (x outputs).

        One number gives the shape of `predict`, so `predict_quantiles(X, 0.5)` is the neighbours' median.
        """
        ask = partial(Regressor._ask_quantiles, levels=checked_levels(quantiles))
        return queries.poll(self, X, ask, pool=False)

    def score(self, X: Rows | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The R² of the predictions. With X None, by leave-one-out."""
        n_rows = len(predicted := computed(self.predict(X)))
        y, weights = by_row("y", y, n_rows), by_row("sample_weight", sample_weight, n_rows)
        with naming("y" if weights is None else "y or sample_weight"):
            return r2_score(y, predicted, sample_weight=weights)

    def _learn(self, y: Any, sample_weight: Any, known: Numbers | None, n_rows: int) -> tuple[Numbers, Any]:
        y = as_target(self, y, n_rows, None if known is None else known.values.shape[1:])
        weights, values = as_weights(sample_weight, n_rows), as_numbers(y)
        return Numbers(values, weights) if known is None else known.extended(values, weights), weights

    def _ask_predict(self, targets: Numbers) -> Question:
        return NumberVote(*targets).predict, self._warning_of_gaps

    def _ask_quantiles(self, targets: Numbers, levels: np.ndarray) -> Question:
        return partial(NumberVote(*targets).quantiles, levels=levels), self._warning_of_gaps

    def _warning_of_gaps(self, means: np.ndarray) -> np.ndarray:
        # The least value is NaN if any is, and is quick to find.
        if means.size and math.isnan(means.flat[means.argmin()]):
            warnings.warn(f"some samples have no neighbors {self._reach}; predicting NaN", stacklevel=4)
        return means


@documented(PARAMETERS)
@dataclass(repr=False, eq=False)
class KNeighborsRegressor(Regressor):
    """The mean of the k nearest rows, with the interface of scikit-learn's class of this name."""

    n_neighbors: int = 5
    _: KW_ONLY
    include_ties: bool = False
    recall: float | None = None

    _reach, _takes_dask = "at a finite distance", True
    kneighbors = queries.kneighbors
    kneighbors_graph = queries.kneighbors_graph


@documented(PARAMETERS)
@dataclass(repr=False, eq=False)
class RadiusNeighborsRegressor(Regressor):
    """The mean of the rows within a radius, or NaN if there are none, as in scikit-learn's class."""

    radius: float = 1.0

    _reach = "within the radius"
    radius_neighbors = queries.radius_neighbors
    radius_neighbors_graph = queries.radius_neighbors_graph
