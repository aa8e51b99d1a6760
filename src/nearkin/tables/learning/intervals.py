"""Prediction intervals and quantiles, sized by the errors made on held-out rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

ROWS_PER_BAND = 150


class Errors(NamedTuple):
    """Held-out rows in order of prediction. Each error is relative to the spread of the row's neighbours.

    Each band of predictions has factors of its own, so that low and high ones are covered alike.
    """

    predictions: np.ndarray
    relative: np.ndarray
    floor: float  # Added to each spread, since neighbours can agree by luck.
    is_signed: bool  # Whether `relative` tells a truth above the prediction from one below.
    weights: np.ndarray

    @classmethod
    def of(
        cls, truth: np.ndarray, predictions: np.ndarray, spreads: np.ndarray, weights: np.ndarray
    ) -> Errors:
        errors, order = truth - predictions, np.argsort(predictions, kind="stable")
        floor = float(0.25 * spreads.mean() or np.abs(errors).mean() or 1)
        return cls(predictions[order], (errors / (spreads + floor))[order], floor, True, weights[order])

    def half_widths(self, predictions: np.ndarray, spreads: np.ndarray, coverages: np.ndarray) -> np.ndarray:
        """Predictions x coverages. The rank of the error is rounded up, as in split conformal prediction."""
        factors = [
            errors[np.searchsorted(ranks, coverages * (len(ranks) + 1)).clip(max=len(ranks) - 1)]
            for errors, ranks in self._ranked(np.abs(self.relative))
        ]
        return self._scaled(factors, predictions, spreads)

    def shifts(self, predictions: np.ndarray, spreads: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Predictions x levels: how far each quantile lies above the prediction."""
        sides, levels = (1, levels) if self.is_signed else (np.sign(levels - 0.5), np.abs(2 * levels - 1))
        factors = [
            sides * np.interp(levels * (len(ranks) + 1), ranks, errors)
            for errors, ranks in self._ranked(self.relative)
        ]
        return self._scaled(factors, predictions, spreads)

    @property
    def _bands(self) -> list[np.ndarray]:
        # Uneven weights leave fewer rows' worth of evidence.
        evidence = round(self.weights.sum() ** 2 / np.square(self.weights).sum())
        return np.array_split(np.arange(len(self.relative)), np.clip(evidence // ROWS_PER_BAND, 1, 8))

    def _ranked(self, errors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each band's errors in order, and their ranks from 1 on, counted by weight."""
        for band in self._bands:
            order = band[np.argsort(errors[band], kind="stable")]
            yield errors[order], self.weights[order].cumsum() / self.weights[order].mean()

    def _scaled(self, factors: list[np.ndarray], predictions: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        centres = [np.median(self.predictions[band]) for band in self._bands]
        blended = [np.interp(predictions, centres, each) for each in np.transpose(factors)]
        return np.column_stack(blended) * (spreads + self.floor)[:, None]
