"""Each compiled metric: its parameters, its exact formula and the filter that bounds it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from nearkin.kernels.filters import glances, ratios, tiles
from nearkin.kernels.metrics import distances, points
from nearkin.kernels.metrics.distances import LANES
from nearkin.kernels.runtime.jit import Plugin
from nearkin.kernels.traversal import sparse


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
    glance: glances.Glance | None = None  # the filter for rows that are not worth coding
    granule: float = 0.0  # see Scale; under a norm it holds only between rows of whole numbers
    exponent: float = 0.0
    tables: tuple[np.ndarray, ...] = ()


_EUCLIDEAN = Formula(
    distances.euclidean, tiles.DOT, power=2, sparse_rule=sparse.SQUARES, glance=glances.SQUARES, granule=1
)
_MANHATTAN = Formula(distances.manhattan, tiles.SUM, sparse_rule=sparse.ABSOLUTES, granule=1)
_CHEBYSHEV = Formula(distances.chebyshev, tiles.MAX, sparse_rule=sparse.UNFILTERED, granule=1)
_COSINE = Formula(
    distances.cosine,
    tiles.DOT,
    2.0,
    prepare=points.unit_length,
    sparse_rule=sparse.COSINE,
    glance=glances.CHORD,
)
# The divergence is at least log(2) / 2 times the squared distance between the rows' square roots.
_JENSEN_SHANNON = Formula(
    distances.jensen_shannon, tiles.DOT, math.sqrt(2 / math.log(2)), power=2, is_monotone=False,
    prepare=points.unit_sum, embed=points.square_roots,
)  # fmt: skip


def _column_values(values: ArrayLike, width: int, name: str) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.shape != (width,):
        raise ValueError(f"{name} must have the same size as a row, {width}, but has shape {array.shape}")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"{name} cannot contain negative weights, NaN or infinity")
    return array


def _minkowski(width: int, p: float, w: ArrayLike | None = None) -> Formula:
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
        formula = Formula(distances.minkowski, nearest.step, factor, nearest.power, is_monotone=False)
        formula = replace(formula, sparse_rule=sparse.UNFILTERED)
    formula = replace(formula, exponent=p)
    if w is None:
        return formula
    weights = _column_values(w, width, "w")
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / p), 0.0)
    formula = replace(formula, distance=distances.weighted_minkowski, embed=points.scaled_columns)
    return replace(formula, tables=(weights, scales), sparse_rule=None, glance=None, granule=0)


def _standardised(width: int, V: ArrayLike) -> Formula:
    variances = _column_values(V, width, "V")
    # A constant column is left unscaled, where SciPy would give NaN.
    return _minkowski(width, 2, 1 / np.where(variances > 0, variances, 1.0))


def _mahalanobis(width: int, VI: ArrayLike) -> Formula | None:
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
    tables = (*root, np.abs(root).sum(axis=0))
    return Formula(distances.mahalanobis, tiles.DOT, power=2, embed=points.multiplied, tables=tables)


def _haversine(width: int) -> Formula:
    if width != 2:
        raise ValueError(
            f"haversine distance is only valid in 2 dimensions, latitude and longitude, not {width}"
        )
    return Formula(distances.haversine, tiles.DOT, power=2, embed=points.on_sphere, point_width=3)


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
    "correlation": lambda width: replace(
        _COSINE, prepare=points.centred_unit_length, sparse_rule=None, glance=None
    ),
    "inner_product": lambda width: Formula(
        distances.inner_product, tiles.PRODUCT, sparse_rule=sparse.PRODUCT, glance=glances.PRODUCT
    ),
    "haversine": _haversine,
    "hamming": lambda width: Formula(
        distances.hamming, tiles.CATEGORIES, width, sparse_rule=sparse.UNEQUAL, granule=1
    ),
    "jaccard": lambda width: Formula(distances.jaccard, ratios.JACCARD, sparse_rule=sparse.JACCARD),
    "dice": lambda width: Formula(distances.dice, ratios.DICE, sparse_rule=sparse.DICE),
    "weighted_jaccard": lambda width: Formula(
        distances.weighted_jaccard, ratios.WEIGHTED_JACCARD, is_monotone=False, sparse_rule=sparse.UNFILTERED
    ),
    "rogerstanimoto": lambda width: Formula(distances.rogers_tanimoto, ratios.ROGERS_TANIMOTO),
    "russellrao": lambda width: Formula(distances.russell_rao, ratios.RUSSELL_RAO, granule=1 / width),
    "sokalsneath": lambda width: Formula(distances.sokal_sneath, ratios.SOKAL_SNEATH),
    "yule": lambda width: Formula(distances.yule, ratios.YULE),
    "braycurtis": lambda width: Formula(distances.bray_curtis, ratios.BRAY_CURTIS, is_monotone=False),
    "canberra": lambda width: Formula(distances.canberra, ratios.CANBERRA, is_monotone=False),
    "jensenshannon": lambda width: _JENSEN_SHANNON,
    "nan_euclidean": lambda width: Formula(distances.nan_euclidean, tiles.GAPS, power=2, is_monotone=False),
}
