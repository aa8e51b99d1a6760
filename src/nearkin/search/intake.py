"""Check the rows, queries and ids that an index is given."""

from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search.arrays import (
    Domain,
    Matrix,
    MatrixLike,
    checked_dense,
    checked_sparse,
    is_sparse,
    to_dense,
)
from nearkin.search.keys import KeysLike
from nearkin.search.metrics.fitted import Metric


def checked_ids(ids: ArrayLike | KeysLike) -> np.ndarray:
    array = np.asarray(list(ids) if isinstance(ids, Iterable) and not hasattr(ids, "__array__") else ids)
    array = (np.array(array.tolist()) if array.dtype == object else array).ravel()
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"ids must be whole numbers, not {array.dtype}")
    return array.astype(np.int64)


def check_k(k: object, available: float) -> None:
    if not isinstance(k, (int, np.integer)) or isinstance(k, bool) or k < 1:
        raise ValueError(f"k must be a whole number of at least 1, not {k!r}")
    if k > available:
        raise ValueError(f"k is {k}, but there are only {max(available, 0)} rows to choose from")


def first_matrix(X: MatrixLike) -> Matrix:
    """The rows that an index starts with, before their values are checked."""
    matrix = X if is_sparse(X) else to_dense(X, "X")
    if matrix.shape[-1:] == (0,):
        raise ValueError(f"X is empty: its shape is {matrix.shape}. To start without rows, give (0, columns)")
    if matrix.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, not the shape {matrix.shape}; one column is (-1, 1)")
    return matrix


class Intake(NamedTuple):
    metric: Metric
    holds_sparse: bool
    domain: Domain

    def shaped(self, values: MatrixLike, name: str) -> Matrix:
        """A matrix of the index's width that can be sliced by rows. A 1-D input is one row."""
        width, is_compressed = self.metric.width, type(values) is not np.ndarray and is_sparse(values)
        matrix = cast(Matrix, values) if is_compressed else to_dense(values, name)
        if matrix.ndim == 1:
            matrix = matrix.reshape(1, -1) if matrix.shape[0] else np.empty((0, width))
        if matrix.ndim != 2:
            raise ValueError(f"{name} must be one row or a matrix of rows, but its shape is {matrix.shape}")
        if matrix.shape[1] != width:
            raise ValueError(f"{name} has {matrix.shape[1]} columns, but the index has {width}")
        must_compress = is_compressed or self.holds_sparse
        return checked_sparse(matrix, name, self.domain) if must_compress else matrix

    def checked(self, shaped: Matrix, name: str, threads: int, *, own: bool, first_row: int = 0) -> Matrix:
        """What `shaped` returned, or a slice of it from `first_row` on, as kernels read it."""
        if self.holds_sparse:
            return shaped
        return checked_dense(to_dense(shaped, name), name, self.domain, threads, own=own, first_row=first_row)

    def stored(self, values: MatrixLike, name: str, threads: int) -> Matrix:
        return self.checked(self.shaped(values, name), name, threads, own=True)


def checked_recall(recall: object) -> float | None:
    if recall is None:
        return None
    if isinstance(recall, bool) or not isinstance(recall, int | float | np.number) or not 0 < recall <= 1:
        raise ValueError(
            f"recall must be None or a share above 0 and at most 1, such as 0.95, not {recall!r}"
        )
    return float(recall)
