"""Check an estimator's input. Plain arrays skip scikit-learn's slower checks, as Index validates them."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from nearkin.estimators.targets import as_labels
from nearkin.search.arrays import to_dense
from nearkin.voting.vote import TIE_BREAKS, WEIGHTS

_PLAIN = {np.ndarray, np.memmap, scipy.sparse.csr_array, scipy.sparse.csr_matrix}
Rule = tuple[Callable[[Any], bool], str]


def _one_of(*names: str) -> Rule:
    return (lambda value: isinstance(value, str) and value in names), f"one of {', '.join(map(repr, names))}"


def _or(rule: Rule, accepts: Callable[[Any], bool], meaning: str) -> Rule:
    return (lambda value: rule[0](value) or accepts(value)), f"{rule[1]} or {meaning}"


def _optional(rule: Rule) -> Rule:
    return _or(rule, lambda value: value is None, "None")


_COUNT: Rule = (lambda value: isinstance(value, Integral) and int(value) >= 1), "a whole number from 1 up"
_FLAG: Rule = (lambda value: isinstance(value, bool | np.bool_)), "True or False"
_RULES: dict[str, Rule] = {
    "n_neighbors": _optional(_COUNT),
    "radius": _optional((lambda value: isinstance(value, Real) and float(value) >= 0, "a number from 0 up")),
    "weights": _optional(_or(_one_of(*WEIGHTS), callable, "a function")),
    "algorithm": _one_of("auto", "ball_tree", "kd_tree", "brute"),
    "leaf_size": _COUNT,
    "p": _optional((lambda value: isinstance(value, Real) and float(value) > 0, "a number above 0")),
    "metric_params": _optional((lambda value: isinstance(value, dict), "a dict")),
    "n_jobs": _optional((lambda value: isinstance(value, Integral) and value != 0, "a whole number but 0")),
    "tie_break": _one_of(*TIE_BREAKS),
    "class_weight": _optional(_or(_one_of("balanced"), lambda v: isinstance(v, dict | list), "a dict")),
    "mode": _one_of("connectivity", "distance"),
    "contamination": _or(
        _one_of("auto"), lambda v: isinstance(v, Real) and 0 < float(v) <= 0.5, "in (0, 0.5]"
    ),
    **dict.fromkeys(["include_ties", "novelty", "copy", "add_indicator", "keep_empty_features"], _FLAG),
}


def check_parameters(parameters: dict[str, Any], *, needs_k: bool = False) -> None:
    rules = _RULES | {"n_neighbors": _COUNT} if needs_k else _RULES
    for name, value in parameters.items():
        if name in rules and not rules[name][0](value):
            raise ValueError(f"{name} must be {rules[name][1]}, not {value!r}")


def unmasked(X: Any) -> Any:
    """Masked values as NaN. scikit-learn's checks would drop the mask, and use whatever lies under it."""
    return to_dense(X, "X") if isinstance(X, np.ma.MaskedArray) else X


def as_rows(model: Any, X: Any, reset: bool, **checks: Any) -> Any:
    """Return X as a 2-D array or CSR matrix, and record (`reset`) or check its width and column names."""
    rows, names = X, None
    if type(X) is not np.ndarray:
        rows = X = unmasked(X)
        if not reset and hasattr(X, "columns") and hasattr(X, "to_numpy") and X.shape[0] <= 64:
            rows, names = X.to_numpy(), list(X.columns)  # Only small ones: mixed dtypes turn into objects.
        elif isinstance(X, list):
            with suppress(ValueError):
                rows = np.array(X)
    if type(rows) in _PLAIN and rows.ndim == 2 and rows.dtype.kind in "biuf" and 0 not in rows.shape:
        if reset:
            vars(model).pop("feature_names_in_", None)
            model.n_features_in_ = rows.shape[1]
        known = getattr(model, "feature_names_in_", None)
        if rows.shape[1] == model.n_features_in_ and names == (None if known is None else known.tolist()):
            return rows
    return validate_data(model, X, reset=reset, accept_sparse="csr", ensure_all_finite=False, **checks)


def as_target(y: Any, n_rows: int, owner: str, flatten_column: bool) -> np.ndarray:
    """Return y as a 1-D or 2-D array with one item, or row, for each row of X."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    y = y.toarray() if scipy.sparse.issparse(y) else as_labels(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if y.ndim not in (1, 2) or y.size == 0:
        raise ValueError(f"y must have one value, or one row of values, per sample, not the shape {y.shape}")
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}")
    if flatten_column and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected, so it was flattened"
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        return y.ravel()
    return y


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have the shape {(n_rows,)}, not {weights.shape}")
    if weights.max() > 1e290:
        raise ValueError(f"sample_weight holds {weights.max()}, so votes could overflow: scale it down")
    return weights
