"""Weighted quantiles of the neighbours' values."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.kernels.models import votes


def checked_levels(quantiles: ArrayLike) -> np.ndarray:
    """One level from 0 to 1, or a list of them, as an array of as many dimensions."""
    levels = np.asarray(quantiles)
    if (
        levels.dtype.kind not in "iuf"
        or levels.ndim > 1
        or not levels.size
        or not (abs(levels - 0.5) <= 0.5).all()
    ):
        raise ValueError(f"quantiles must be numbers from 0 to 1, such as [0.1, 0.5, 0.9], not {quantiles!r}")
    return levels.astype(np.float64)


def weighted_quantiles(
    values: np.ndarray, weights: np.ndarray, offsets: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Queries x levels, where query i owns the entries offsets[i]:offsets[i + 1]. NaN if none has weight.

    A quantile is the first value at which that share of the weight is reached, or the midpoint to the next if
    it is reached exactly. So equal weights give the usual median, and a weight of 2 acts as two rows.
    """
    heard = np.flatnonzero(weights > 0)
    offsets, values, weights = np.searchsorted(heard, offsets), values[heard], weights[heard]
    sizes = offsets[1:] - offsets[:-1]
    if sizes.size and (sizes == sizes[0]).all():  # Many short sorts are far quicker than a long one.
        order = (values.reshape(len(sizes), sizes[0]).argsort(axis=1) + offsets[:-1, None]).ravel()
    else:
        order = np.lexsort((values, np.repeat(np.arange(len(sizes)), sizes)))
    quantiles = np.empty((len(sizes), len(levels)))
    votes.pick_quantiles(values[order], weights[order], offsets, levels, quantiles)
    return quantiles
