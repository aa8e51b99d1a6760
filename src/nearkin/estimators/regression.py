"""Predict numbers from the k nearest rows, or from those within a radius."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.base import can_grow
from nearkin.estimators.on_dask import PredictsOnDask
from nearkin.estimators.queries import RadiusQueries
from nearkin.estimators.supervised import SupervisedEstimator
from nearkin.estimators.targets import Growing
from nearkin.voting.vote import NumberVote, Weights


def _as_numbers(columns: np.ndarray) -> np.ndarray:
    if columns.dtype.kind in "mM":
        raise ValueError(f"a regressor needs numbers in y, not {columns.dtype}: convert it to days, say")
    try:
        values = np.array(columns, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"a regressor needs numbers in y: {error}") from None
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values).all(axis=1))
        raise ValueError(
            f"Input y contains {'NaN' if np.isnan(values[row]).any() else 'infinity'} in row {row}"
        )
    return values


class _Regressor(RegressorMixin, SupervisedEstimator):
    _targets: Growing

    @available_if(can_grow)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store more rows, under the next ids. Answers are then those of one fit on all the rows."""
        return self._grow(X, y, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of each row's neighbours. With None, of each stored row's, itself left out."""

        def answer(run: Any) -> np.ndarray:
            vote = NumberVote(self._targets.array, self._weights_by_id)
            return run(lambda found: vote.predict(found, self.weights))

        means = self._poll(X, answer)
        if math.isnan(means.flat[means.argmin()]):  # The least value is NaN if any is, and is quick to find.
            warnings.warn(f"some samples have no neighbors {self._reach}; predicting NaN", stacklevel=2)
        return means.reshape(-1, *self._output_shape)

    def _first_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> Growing:
        return Growing(_as_numbers(columns))

    def _more_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> Growing:
        return self._targets.extended(_as_numbers(columns))

    def _export_targets(self) -> np.ndarray:
        return self._targets.array

    def _import_targets(self, values: np.ndarray) -> Growing:
        return self._by_id(values, np.float64)


class KNeighborsRegressor(PredictsOnDask, _Regressor):
    """The mean of the k nearest rows, with the interface of scikit-learn's class of this name.

    `weights` may also be "inverse_square" or "gaussian". With `include_ties`, the rows tied at the k-th
    distance share the places left.
    """

    _reach = "at a finite distance"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        include_ties: bool = False,
    ) -> None:
        self._keep(locals())


class RadiusNeighborsRegressor(RadiusQueries, _Regressor):
    """The mean of the rows within a radius, or NaN if there are none. Otherwise as KNeighborsRegressor."""

    _reach = "within the radius"

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())
