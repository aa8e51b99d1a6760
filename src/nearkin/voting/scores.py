"""How well predictions match the truth. `weights` go by row, and several outputs are columns."""

import numpy as np


def accuracy(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The share of rows with every output right."""
    return float(np.average((truth == predicted).reshape(len(truth), -1).all(axis=1), weights=weights))


def balanced_accuracy(codes: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The mean recall of the classes that occur, which are numbered from 0."""
    actual, right = np.bincount(codes, weights), (codes == predicted) * (1 if weights is None else weights)
    return float((np.bincount(codes, right)[actual > 0] / actual[actual > 0]).mean())


def brier(codes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The mean squared error of the probabilities, summed over the classes: from 0, the best, to 2."""
    squares = np.einsum("ij,ij->i", probabilities, probabilities)
    return 1 + float(np.average(squares - 2 * probabilities[np.arange(len(codes)), codes], weights=weights))


def _unit(truth: np.ndarray) -> np.ndarray:
    """A power of two near the largest value. Dividing by it is exact, and keeps squares from overflowing."""
    return np.ldexp(0.5, np.frexp(np.abs(truth).max(axis=0).astype(float))[1])


def mae(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    unit = _unit(truth)
    return float(np.mean(np.average(np.abs(truth / unit - predicted / unit), 0, weights) * unit))


def rmse(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    unit = _unit(truth)
    return float(np.mean(np.sqrt(np.average((truth / unit - predicted / unit) ** 2, 0, weights)) * unit))


def r2(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The share of the variance explained. For a constant truth, it is 1 without error and otherwise 0."""
    truth, predicted = truth / (unit := _unit(truth)), predicted / unit
    squared = np.average((truth - predicted) ** 2, 0, weights)
    variance = np.average((truth - np.average(truth, 0, weights)) ** 2, 0, weights)
    unexplained = np.divide(squared, variance, out=np.array(squared != 0, float), where=variance > 0)
    return float(np.mean(1 - unexplained))
