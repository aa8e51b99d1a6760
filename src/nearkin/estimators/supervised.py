"""What classifiers and regressors share: storing targets beside the rows, and polling the neighbours."""

from __future__ import annotations  # Or each prediction would evaluate those of its inner functions.

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from nearkin.estimators.base import GrowingEstimator
from nearkin.estimators.estimator import afresh
from nearkin.estimators.inputs import as_target, as_weights
from nearkin.estimators.targets import Growing
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import Reduce

Amend = Callable[[Any], Any]


def _unchanged(targets: Any) -> Any:
    return targets


class SupervisedEstimator(GrowingEstimator):
    _saved: ClassVar[tuple[str, ...]] = (
        *GrowingEstimator._saved,
        "_row_weights",
        "_output_shape",
        "_targets",
    )
    _flattens_column: ClassVar[bool] = False
    _row_weights: Growing | None
    _targets: Any
    _replay: Any = None  # During tuning: a test for queries searched already, and a `run` over their result.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store rows and targets. `sample_weight` scales votes; a row of weight 0 is no neighbour."""
        return self._begin(X, y, sample_weight)

    @afresh
    def _begin(self, X: Any, y: Any, sample_weight: Any, amend: Amend = _unchanged) -> Self:
        rows = self._start_fit(X)
        y, weights = self._checked_targets(rows, y, sample_weight)
        if weights is not None and not weights.any():
            raise ValueError("every sample_weight is zero, so no row could be a neighbour")
        self._output_shape = y.shape[1:]
        self._row_weights = None if weights is None else Growing(weights.copy())
        self._targets = amend(self._first_targets(y.reshape(len(y), -1), weights))
        self._store(rows, weights)
        return self

    def _grow(self, X: Any, y: Any, sample_weight: Any, amend: Amend = _unchanged) -> Self:
        """Add rows, or fit the first ones. `amend` has the last word on the new targets."""
        if not self.__sklearn_is_fitted__():
            return self._begin(X, y, sample_weight, amend)
        rows = self._rows(X)
        y, weights = self._checked_targets(rows, y, sample_weight)
        if y.size // len(y) != math.prod(self._output_shape):
            raise ValueError(f"each target had the shape {self._output_shape} in fit, but now {y.shape[1:]}")
        with self._guard.changing():
            # Nothing is changed until everything that could be refused has been accepted.
            targets, row_weights = (
                amend(self._more_targets(y.reshape(len(y), -1), weights)),
                self._row_weights,
            )
            if row_weights is not None or weights is not None:
                row_weights = row_weights or Growing(np.ones(self._next_id))
                row_weights = row_weights.extended(np.ones(len(y)) if weights is None else weights)
            self._store(rows, weights)
            self._targets, self._row_weights = targets, row_weights
        return self

    def _checked_targets(self, rows: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray | None]:
        y = as_target(y, rows.shape[0], type(self).__name__, self._flattens_column)
        return y, as_weights(sample_weight, len(y))

    def _first_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> Any:
        raise NotImplementedError

    def _more_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> Any:
        raise NotImplementedError

    @property
    def _weights_by_id(self) -> np.ndarray | None:
        return None if self._row_weights is None else self._row_weights.array

    def _poll(self, X: Any, answer: Callable[[Callable[[Reduce], np.ndarray]], Any]) -> Any:
        """Return `answer(run)`, where `run(reduce)` reduces X's neighbourhoods, on one state of the model."""
        if self._replay is not None and self._replay[0](X):
            return answer(self._replay[1])
        index, Q = self._queries(X)

        def attempt(check: Callable[[], None]) -> Any:
            def run(reduce: Reduce) -> np.ndarray:
                def checked(found: Neighbourhood) -> np.ndarray:
                    check()
                    return reduce(found)

                if Q is not None:
                    return self._map(index, Q, checked)
                return self._ask(None, lambda rows: self._map(index, rows, checked))

            return answer(run)

        return self._guard.read(attempt)

    def export_state(self) -> dict[str, Any]:
        self._check_fitted()
        with self._guard.lock:
            state = super().export_state()
            state["fitted"] |= {"_row_weights": self._weights_by_id, "_targets": self._export_targets()}
            return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model, fitted = super().from_state(state), state["fitted"]
        if fitted["_row_weights"] is not None:
            model._row_weights = model._by_id(fitted["_row_weights"], np.float64)
        model._targets = model._import_targets(fitted["_targets"])
        return model

    def _by_id(self, array: np.ndarray, dtype: type) -> Growing:
        if len(array) != self._next_id or array.dtype != dtype:
            raise ValueError("the targets do not match the rows")
        return Growing(array)
