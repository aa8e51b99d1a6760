"""Scores of held-out predictions, where higher is better. Classes come as probabilities."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
lazy from sklearn.metrics import get_scorer

from nearkin.tables.learning.sample import Sample
from nearkin.voting import scores

type Score = Callable[[Sample, np.ndarray], float]


def squared_error(truth: Sample, predictions: np.ndarray) -> float:
    """For classes, the Brier score. Unlike the scores, lower is better."""
    if truth.n_classes:
        return max(scores.brier(truth.y, predictions, truth.weights + 1e-12), 0.0)
    return float(np.average(np.square(truth.y - predictions), weights=truth.weights))


def named_score(name: str, user_codes: np.ndarray | None) -> Score:
    """A scikit-learn scorer. `user_codes` gives each of the sample's classes its place in label order."""
    if name == "r2" and user_codes is None:
        return lambda truth, predictions: scores.r2(truth.y, predictions, truth.weights)
    if name == "accuracy" and user_codes is not None:
        return lambda truth, shares: scores.accuracy(truth.y, shares.argmax(axis=1), truth.weights + 1e-12)
    scorer, mixin = get_scorer(name), RegressorMixin if user_codes is None else ClassifierMixin

    class Echo(mixin, BaseEstimator):  # type: ignore[misc, valid-type]
        """Given predictions in place of rows, it returns them."""

        classes_: Any

        def predict(self, predictions: np.ndarray) -> np.ndarray:
            return predictions if user_codes is None else self.classes_[predictions.argmax(axis=1)]

        def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
            return probabilities / probabilities.sum(axis=1, keepdims=True)

    def score(truth: Sample, predictions: np.ndarray) -> float:
        echo, y = Echo(), truth.y
        if user_codes is not None:
            # Scorers want the classes that the held-out rows have, in label order.
            present = np.unique(y)
            present = present[np.argsort(user_codes[present])]
            echo.classes_, y = np.arange(len(present)), np.searchsorted(user_codes[present], user_codes[y])
            predictions = predictions[:, present].astype(float) + 1e-12
        weighted = {} if np.ptp(truth.masses) == 0 else {"sample_weight": truth.masses}
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(scorer(echo, predictions, y, **weighted))
        except (TypeError, ValueError) as error:
            raise ValueError(f"the score {name!r} does not suit this target: {error}") from None

    return score
