"""Check an estimator's input. Plain arrays skip scikit-learn's slower checks, as Index validates them."""

import copy
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from nearkin.estimators.graph import GraphIndex
from nearkin.search.arrays import to_dense
from nearkin.voting.targets import as_labels

_PLAIN = {np.ndarray, np.memmap, scipy.sparse.csr_array, scipy.sparse.csr_matrix}


def is_dask(X: object) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__") and hasattr(type(X), "ndim")


def computed(X: Any) -> Any:
    return X.compute() if is_dask(X) else X


@contextmanager
def naming(argument: str) -> Iterator[None]:
    """Put the argument's name before an error from NumPy or scikit-learn that does not give it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if re.search(rf"\b{argument}\b", str(error)):
            raise
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{argument} is not valid. {error}") from error


def unfitted[Model](model: Model) -> Model:
    twin = copy.copy(model)
    vars(twin).pop("_state", None)
    return twin


def unmasked(X: Any) -> Any:
    """Masked values as NaN. scikit-learn's checks would drop the mask, and use whatever lies under it."""
    return to_dense(X, "X") if isinstance(X, np.ma.MaskedArray) else X


def _plain(X: Any) -> Any:
    """X as a matrix of numbers, if that takes next to no work."""
    if isinstance(X, list):
        with suppress(ValueError):
            X = np.array(X)
    return X if type(X) in _PLAIN and X.ndim == 2 and X.dtype.kind in "biuf" and 0 not in X.shape else None


def validated(model: Any, X: Any, **checks: Any) -> tuple[Any, np.ndarray | None]:
    """The rows and their columns' names, by scikit-learn's checks, which write on a copy of `model`."""
    with naming("X"):
        rows = validate_data(twin := unfitted(model), unmasked(X), **checks)
    return rows, vars(twin).get("feature_names_in_")


def first_rows(model: Any, X: Any) -> tuple[Any, np.ndarray | None]:
    """X as a 2-D array or CSR matrix, and its columns' names."""
    if (rows := _plain(X)) is not None:
        return rows, None
    return validated(model, X, accept_sparse="csr", ensure_all_finite=False)


def later_rows(model: Any, state: Any, X: Any) -> Any:
    """X as a 2-D array or CSR matrix, if it has the width and names that `state` was fitted with."""
    rows, names, known = X, None, state.feature_names
    if type(X) is not np.ndarray:
        rows = X = unmasked(computed(X))
        if hasattr(X, "columns") and hasattr(X, "to_numpy") and X.shape[0] <= 64:
            rows, names = X.to_numpy(), list(X.columns)  # Only small ones: mixed dtypes turn into objects.
    is_alike = names == (None if known is None else known.tolist())
    if is_alike and (rows := _plain(rows)) is not None and rows.shape[1] == state.n_features:
        return rows
    with naming("X"):
        return validate_data(model, X, reset=False, accept_sparse="csr", ensure_all_finite=False)


def as_target(model: Any, y: Any, n_rows: int, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """y as an array with one item, or row, for each row of X. `shape` is that of the earlier ones."""
    if y is None:
        raise ValueError(f"{type(model).__name__} requires y to be passed, but the target y is None")
    with naming("y"):
        y = y.toarray() if scipy.sparse.issparse(y) else as_labels(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if y.ndim not in (1, 2) or y.size == 0:
        raise ValueError(f"y must have one value, or one row of values, per sample, not the shape {y.shape}")
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}")
    if shape is not None and y.size != n_rows * math.prod(shape):
        raise ValueError(f"each target had the shape {shape} in fit, but now {y.shape[1:]}")
    if y.shape[1:] == (1,) and is_classifier(model):
        message = "A column-vector y was passed when a 1d array was expected, so it was flattened"
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        return y.ravel()
    return y


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    with naming("sample_weight"):
        weights = check_array(sample_weight, dtype=np.float64, ensure_2d=False, ensure_non_negative=True)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have the shape {(n_rows,)}, not {weights.shape}")
    if weights.max() > 1e290:
        raise ValueError(f"sample_weight holds {weights.max()}, so votes could overflow: scale it down")
    return weights.copy()


def by_row(name: str, values: Any, n_rows: int) -> Any:
    """An argument of `score`, computed, if it has an item for each row. Only the weights may be None."""
    values = computed(values)
    if values is None and name == "sample_weight":
        return None
    with naming(name):
        shape = values.shape if hasattr(values, "shape") else np.shape(values)
    if shape[:1] != (n_rows,):
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {n_rows} and the shape {shape}")
    return values


def as_numbers(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "mM":
        raise ValueError(f"a regressor needs numbers in y, not {y.dtype}: convert it to days, say")
    try:
        values = np.array(y, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"a regressor needs numbers in y: {error}") from None
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        cause = "NaN" if np.isnan(values[row]).any() else "infinity"
        raise ValueError(f"Input y contains {cause} in row {row}")
    return values


def checked_k(index: Any, Q: Any, k: Any) -> int:
    if type(k) is not int and not isinstance(k, Integral):
        raise TypeError(f"n_neighbors must be a whole number, not {k!r}")
    k, stored = int(k), len(index)
    if k < 1:
        raise ValueError(f"n_neighbors must be at least 1, not {k}")
    if k > stored - (Q is None):
        sign, queries = ("<", stored) if Q is None else ("<=", Q.shape[0])
        raise ValueError(
            f"too few stored rows. Expected n_neighbors {sign} n_samples_fit, but "
            f"n_neighbors = {k}, n_samples_fit = {stored}, n_samples = {queries}"
        )
    if isinstance(index, GraphIndex):
        index.require(Q, k)
    return k
