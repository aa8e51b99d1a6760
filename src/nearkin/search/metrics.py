"""Every metric: its names, its parameters, its exact formula and the filter that bounds it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import Any

import numpy as np

from nearkin.kernels.filters import tiles
from nearkin.kernels.metrics import distances, points
from nearkin.kernels.metrics.distances import COLUMNS, EXPONENT, LANES, TABLES
from nearkin.kernels.runtime.jit import Plugin
from nearkin.kernels.traversal import sparse
from nearkin.kernels.traversal.collector import Scale
from nearkin.search.arrays import FINITE, Domain, Matrix, aligned_zeros
from nearkin.search.moments import spread

PRECOMPUTED = "precomputed"
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}
LEARNING = ("seuclidean", "mahalanobis")
_SCIPY_ONLY = (
    "braycurtis",
    "canberra",
    "jensenshannon",
    "rogerstanimoto",
    "russellrao",
    "sokalsneath",
    "yule",
)


class _Default(str):
    """Equal to a name that a caller writes, but never the same object."""


DEFAULT_METRIC = _Default("euclidean")


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


@dataclass(frozen=True)
class Formula:
    """A compiled metric, for rows of a given width."""

    distance: Plugin
    step: tiles.Step | None = None  # the filter; without one, every row is verified
    factor: float = 1.0  # with `power`: see Scale
    power: int = 1
    is_monotone: bool = True  # whether the filter's distance grows with the metric's, and only with it
    sparse_rule: int | None = None  # None if the formula depends on which columns are left out
    prepare: Plugin | None = None
    embed: Plugin | None = None
    point_width: int | None = None  # if the embedding changes the width
    exponent: float = 0.0
    tables: tuple[np.ndarray, ...] = ()
    domain: Domain = FINITE


_EUCLIDEAN = Formula(distances.euclidean, tiles.DOT, power=2, sparse_rule=sparse.SQUARES)
_MANHATTAN = Formula(distances.manhattan, tiles.SUM, sparse_rule=sparse.ABSOLUTES)
_CHEBYSHEV = Formula(distances.chebyshev, tiles.MAX, sparse_rule=sparse.UNFILTERED)
_COSINE = Formula(distances.cosine, tiles.DOT, 2.0, prepare=points.unit_length, sparse_rule=sparse.COSINE)


def _column_values(values: Any, width: int, name: str) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.shape != (width,):
        raise ValueError(f"{name} must have the same size as a row, {width}, but has shape {array.shape}")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"{name} cannot contain negative weights, NaN or infinity")
    return array


def _minkowski(width: int, p: float, w: Any = None) -> Formula:
    if not isinstance(p, Real) or not p > 0:
        raise ValueError(f"p must be a number above 0, not {p!r}")
    if p in (1, 2, math.inf):
        formula = {1: _MANHATTAN, 2: _EUCLIDEAN, math.inf: _CHEBYSHEV}[p]
    else:
        # Hölder's inequality bounds the nearest norm that has a filter.
        nearest, norm = (
            (_MANHATTAN, 1.0) if p < 1.9 else (_EUCLIDEAN, 2.0) if p < 5 else (_CHEBYSHEV, math.inf)
        )
        factor = width ** max(1 / norm - 1 / p, 0)
        formula = Formula(
            distances.minkowski,
            nearest.step,
            factor,
            nearest.power,
            is_monotone=False,
            sparse_rule=sparse.UNFILTERED,
        )
    formula = replace(formula, exponent=p)
    if w is None:
        return formula
    weights = _column_values(w, width, "w")
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / p), 0.0)
    return replace(
        formula,
        distance=distances.weighted_minkowski,
        embed=points.scaled_columns,
        tables=(weights, scales),
        sparse_rule=None,
    )


def _standardised(width: int, V: Any) -> Formula:
    variances = _column_values(V, width, "V")
    # A constant column is left unscaled, where SciPy would give NaN.
    return _minkowski(width, 2, 1 / np.where(variances > 0, variances, 1.0))


def _mahalanobis(width: int, VI: Any) -> Formula | None:
    inverse = np.asarray(VI, np.float64)
    if inverse.shape != (width, width) or not np.isfinite(inverse).all():
        raise ValueError(f"VI must be a finite {width} x {width} matrix")
    # With a unit diagonal, columns in very different units do not spoil the choice of pivots.
    units = np.sqrt(np.abs(inverse.diagonal()))
    units[units == 0] = 1
    rest, root = (inverse + inverse.T) / 2 / np.outer(units, units), np.zeros((width, width))
    # Cholesky with pivots, and not by LAPACK, whose last bits depend on the CPU and the thread count.
    for row in root:
        pivot = rest.diagonal().argmax()
        if rest[pivot, pivot] <= width * 1e-16:
            break
        row[:] = rest[pivot] / math.sqrt(rest[pivot, pivot])
        rest -= np.outer(row, row)
    if np.abs(rest).max() > 1e-8:
        return None  # Not a norm, so nothing bounds it: SciPy computes every distance.
    root *= units
    return Formula(
        distances.mahalanobis,
        tiles.DOT,
        power=2,
        embed=points.multiplied,
        tables=(*root, np.abs(root).sum(axis=0)),
    )


def _haversine(width: int) -> Formula:
    if width != 2:
        raise ValueError(
            f"haversine distance is only valid in 2 dimensions, latitude and longitude, not {width}"
        )
    domain = Domain(
        -2 * math.pi - 1e-6,
        2 * math.pi + 1e-6,
        hint="haversine needs radians, not degrees (see numpy.radians)",
    )
    return Formula(
        distances.haversine, tiles.DOT, power=2, embed=points.on_sphere, point_width=3, domain=domain
    )


_CODES = Domain(keeps_integers=True, hint="codes beyond 2**53 would be confused; renumber them")
_SUMMABLE = Domain(0.0, 1e290, hint="Negative values, and those above 1e290, are not allowed by this metric")
_NOT_NEGATIVE = Domain(0.0, hint="Negative values are not allowed by this metric")
DISTANCES = Domain(0.0, hint="Negative values in data passed to precomputed distance matrix")

# Each takes the width, and then the metric's parameters by name.
FORMULAS: dict[str, Callable[..., Formula | None]] = {
    "euclidean": lambda width, w=None: _minkowski(width, 2, w),
    "manhattan": lambda width, w=None: _minkowski(width, 1, w),
    "chebyshev": lambda width, w=None: _minkowski(width, math.inf, w),
    "minkowski": _minkowski,
    "sqeuclidean": lambda width: replace(_EUCLIDEAN, distance=distances.squared_euclidean, power=1),
    "seuclidean": _standardised,
    "mahalanobis": _mahalanobis,
    "cosine": lambda width: _COSINE,
    "correlation": lambda width: replace(_COSINE, prepare=points.centred_unit_length, sparse_rule=None),
    "haversine": _haversine,
    "hamming": lambda width: Formula(
        distances.hamming, tiles.CATEGORIES, width, sparse_rule=sparse.UNEQUAL, domain=_CODES
    ),
    "jaccard": lambda width: Formula(distances.jaccard, tiles.JACCARD, sparse_rule=sparse.JACCARD),
    "dice": lambda width: Formula(distances.dice, tiles.DICE, sparse_rule=sparse.DICE),
    "weighted_jaccard": lambda width: Formula(
        distances.weighted_jaccard, sparse_rule=sparse.UNFILTERED, domain=_SUMMABLE
    ),
    "nan_euclidean": lambda width: Formula(
        distances.nan_euclidean, tiles.GAPS, power=2, is_monotone=False, domain=Domain(allows_nan=True)
    ),
}
NAMES = (*FORMULAS, *_ALIASES, *_SCIPY_ONLY, PRECOMPUTED)


@dataclass(frozen=True)
class Metric:
    """A metric with all that it learns from the data frozen in `params`."""

    name: Any  # or a callable
    width: int
    params: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def formula(self) -> Formula | None:
        """None if SciPy, a callable or the user supplies the distances."""
        build = FORMULAS.get(self.name) if isinstance(self.name, str) else None
        if build is None or not self.params:
            return build and build(self.width)
        unknown = self.params.keys() - list(signature(build).parameters)[1:]
        if unknown - {"w"}:
            raise ValueError(f"metric {self.name!r} has no parameter {min(unknown - {'w'})!r}")
        return None if unknown else build(self.width, **self.params)

    @cached_property
    def domain(self) -> Domain:
        if self.name == PRECOMPUTED:
            return DISTANCES
        if self.name == "jensenshannon":
            return _NOT_NEGATIVE
        if callable(self.name):
            return Domain(allows_nan=True)
        return self.formula.domain if self.formula else FINITE

    @cached_property
    def scale(self) -> Scale:
        return Scale(float(self.formula.factor), self.formula.power) if self.formula else Scale(1.0, 1)

    @cached_property
    def space(self) -> points.Space:
        formula = self.formula
        assert formula is not None
        stride = padded(self.width) if formula.tables else 0
        settings = aligned_zeros((TABLES + len(formula.tables) * stride,), np.float64)
        settings[EXPONENT], settings[COLUMNS] = formula.exponent, self.width
        if formula.tables:
            settings[TABLES:].reshape(-1, stride)[:, : self.width] = formula.tables
        prepare, embed = (stage.address if stage else 0 for stage in (formula.prepare, formula.embed))
        return points.Space(
            self.width, formula.point_width or self.width, prepare, embed, formula.distance.address, settings
        )


def canonical_name(metric: Any, p: float = 2) -> Any:
    if callable(metric):
        return metric
    if metric is DEFAULT_METRIC and p != 2:
        return "minkowski"
    name = metric.lower() if isinstance(metric, str) else None
    if name not in NAMES:
        close = get_close_matches(name or "", NAMES, 1)
        advice = (
            f"did you mean {close[0]!r}?"
            if close
            else f"choose a callable or one of {', '.join(sorted(NAMES))}"
        )
        raise ValueError(f"unknown metric {metric!r}: {advice}")
    return _ALIASES.get(name, name)


def _learn(name: str, params: dict[str, Any], rows: Any) -> dict[str, Any]:
    """Fill in what the metric takes from the data. `rows` is a NumPy or Dask array."""

    def finite_spread(*, is_matrix: bool) -> np.ndarray:
        if not np.isfinite(values := spread(rows, is_matrix=is_matrix)).all():
            raise ValueError(f"the variance of X overflows, so {name} cannot use it: scale the values down")
        return values

    if name == "seuclidean" and "V" not in params:
        return params | {"V": finite_spread(is_matrix=False)}
    if name == "mahalanobis" and "VI" not in params:
        if "V" not in params and rows.shape[0] <= rows.shape[1]:
            raise ValueError("mahalanobis needs more rows than columns, or VI in metric_params")
        covariance = np.atleast_2d(
            np.asarray(params.pop("V") if "V" in params else finite_spread(is_matrix=True), np.float64)
        )
        units = np.sqrt(np.abs(covariance.diagonal()))
        units = np.outer(*[np.where(units > 0, units, 1)] * 2)
        # Rounding leaves specks where a constant column's zeros belong, and those would make it no norm.
        both_vary = np.outer(*[covariance.diagonal() != 0] * 2)
        return params | {"VI": np.linalg.pinv(covariance / units, rcond=1e-13) / units * both_vary}
    return params


def fit_metric(
    metric: Any, p: float, params: Mapping[str, Any] | None, rows: Matrix, *, is_sparse: bool
) -> Metric:
    name, width = canonical_name(metric, p), rows.shape[1]
    if callable(name):
        return Metric(name, width, dict(params or {}))
    given: dict[str, Any] = {
        key: value if isinstance(value, Real) else np.array(value)
        for key, value in (params or {}).items()
        if value is not None
    }
    if name == "minkowski":
        given.setdefault("p", p)
    if not is_sparse:
        return Metric(name, width, _learn(name, given, rows))
    fitted = Metric(name, width, given)
    if name in LEARNING or fitted.formula is None or fitted.formula.sparse_rule is None:
        raise ValueError(f"Metric {name!r}{' with weights' * ('w' in given)} not valid for sparse input")
    return fitted
