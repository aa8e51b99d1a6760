"""Variances and covariances that depend on the rows alone, to the last bit, however those are stored.

Blocks are cut at fixed row numbers, summed in a fixed order, and pooled along a fixed tree.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from dask.array import Array
lazy from dask.delayed import delayed

from nearkin.kernels.metrics.moments import add_products

_BLOCK_VALUES = 1 << 21


class Moments(NamedTuple):
    rows: int
    origin: np.ndarray  # A row of the data. Measured from it, a large offset costs the mean no digits.
    mean: np.ndarray
    products: np.ndarray  # of deviations from the mean: of each column with itself, or with every column


@np.errstate(all="ignore")
def _moments(block: np.ndarray, is_matrix: bool) -> Moments:
    count, width = block.shape
    padded = np.zeros((count + -count % 4, width))
    rows, origin = padded[:count], np.array(block[0], np.float64)
    np.subtract(block, origin, out=rows)
    mean = rows.mean(axis=0)
    rows -= mean
    if not is_matrix:
        return Moments(count, origin, mean, np.square(rows, out=rows).sum(axis=0))
    lower = np.zeros((width, width))
    add_products(padded, lower)
    return Moments(count, origin, mean, lower + np.tril(lower, -1).T)


@np.errstate(all="ignore")
def _pooled(left: Moments, right: Moments) -> Moments:
    gap, rows = (right.origin - left.origin) + (right.mean - left.mean), left.rows + right.rows
    between = (np.outer(gap, gap) if left.products.ndim == 2 else gap * gap) * (left.rows * right.rows / rows)
    mean = left.mean + gap * (right.rows / rows)
    return Moments(rows, left.origin, mean, left.products + right.products + between)


def _tree(blocks: Any, is_matrix: bool, moments: Callable[..., Any], pooled: Callable[..., Any]) -> Any:
    if len(blocks) == 1:
        return moments(blocks[0], is_matrix)
    halves = blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]
    return pooled(*(_tree(half, is_matrix, moments, pooled) for half in halves))


def spread(rows: np.ndarray | Array, *, is_matrix: bool) -> np.ndarray:
    """The sample variances, or the covariance matrix, of a NumPy or Dask array."""
    count, width = rows.shape
    step = max(_BLOCK_VALUES // width, width if is_matrix else 1)
    if isinstance(rows, np.ndarray):
        blocks = [rows[start : start + step] for start in range(0, count, step)]
        total = _tree(blocks, is_matrix, _moments, _pooled)
    else:
        blocks = rows.rechunk((step, -1), method="tasks").to_delayed().ravel()
        total = _tree(blocks, is_matrix, delayed(_moments), delayed(_pooled)).compute()
    return total.products / max(1, count - 1)
