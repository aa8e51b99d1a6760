"""A metric with its parameters, some of which it may learn from the first rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import Any

import numpy as np

from nearkin.kernels.metrics import points
from nearkin.kernels.metrics.distances import COLUMNS, EXPONENT, TABLES
from nearkin.kernels.traversal.collector import Scale
from nearkin.search.arrays import Matrix, aligned_zeros
from nearkin.search.metrics.formulas import FORMULAS, Formula, padded
from nearkin.search.metrics.moments import spread
from nearkin.search.metrics.traits import MetricLike, Traits, canonical_name, traits_of


@dataclass(frozen=True)
class Metric:
    """A metric with all that it learns from the data frozen in `params`."""

    name: MetricLike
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
    def traits(self) -> Traits:
        return traits_of(self.name)

    @cached_property
    def scale(self) -> Scale:
        return Scale(float(self.formula.factor), self.formula.power) if self.formula else Scale(1.0, 1)

    @cached_property
    def space(self) -> points.MetricSpace:
        formula = self.formula
        assert formula is not None
        stride = padded(self.width) if formula.tables else 0
        settings = aligned_zeros((TABLES + len(formula.tables) * stride,), np.float64)
        settings[EXPONENT], settings[COLUMNS] = formula.exponent, self.width
        if formula.tables:
            settings[TABLES:].reshape(-1, stride)[:, : self.width] = formula.tables
        prepare, embed = (stage.address if stage else 0 for stage in (formula.prepare, formula.embed))
        return points.MetricSpace(
            self.width, formula.point_width or self.width, prepare, embed, formula.distance.address, settings
        )


def _learn(name: str, params: dict[str, Any], rows: Matrix) -> dict[str, Any]:
    """Fill in what the metric takes from the data. `rows` is a NumPy or Dask array."""

    def finite_spread(*, is_matrix: bool) -> np.ndarray:
        if not rows.shape[0]:
            raise ValueError(f"{name} learns from X, which is empty: give it rows, or V in metric_params")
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
    metric: MetricLike, p: float, params: Mapping[str, Any] | None, rows: Matrix, *, is_sparse: bool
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
    if fitted.traits.learns_from_rows or fitted.formula is None or fitted.formula.sparse_rule is None:
        raise ValueError(f"Metric {name!r}{' with weights' * ('w' in given)} not valid for sparse input")
    return fitted
