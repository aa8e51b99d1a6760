"""Prediction intervals, sized by the errors made on held-out rows."""

from typing import NamedTuple

import numpy as np

ROWS_PER_BAND = 150


class Errors(NamedTuple):
    """Held-out rows in order of prediction. Each error is relative to the spread of the row's neighbours."""

    predictions: np.ndarray
    relative: np.ndarray
    floor: float  # Added to each spread, since neighbours can agree by luck.

    @classmethod
    def of(cls, truth: np.ndarray, predictions: np.ndarray, spreads: np.ndarray) -> Errors:
        errors, order = np.abs(truth - predictions), np.argsort(predictions, kind="stable")
        floor = float(0.25 * spreads.mean() or errors.mean() or 1)
        return cls(predictions[order], (errors / (spreads + floor))[order], floor)

    def half_widths(self, predictions: np.ndarray, spreads: np.ndarray, coverage: float) -> np.ndarray:
        """Each band of predictions has a factor of its own, so that low and high ones are covered alike."""
        bands = np.array_split(
            np.arange(len(self.relative)), np.clip(len(self.relative) // ROWS_PER_BAND, 1, 8)
        )
        centres = [np.median(self.predictions[band]) for band in bands]
        ranks = [min(len(band), int(np.ceil(coverage * (len(band) + 1)))) for band in bands]
        factors = [np.sort(self.relative[band])[rank - 1] for band, rank in zip(bands, ranks, strict=True)]
        return np.interp(predictions, centres, factors) * (spreads + self.floor)
