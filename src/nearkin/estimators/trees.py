"""scikit-learn's KDTree and BallTree, as thin classes over Index."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from nearkin.estimators.base import effective_metric, new_index
from nearkin.estimators.docstrings import documented
from nearkin.estimators.inputs import as_weights, naming, unmasked
from nearkin.estimators.parameters import (
    PARAMETERS,
    Metric,
    check_flags,
    check_parameters,
    require_true_distances,
)
from nearkin.search.index import Index
from nearkin.search.metrics.traits import NAMES, traits_of
from nearkin.voting.density import Density, Kernel
from nearkin.voting.neighbourhood import split

_LIKE_DISTANCES = [
    name for name in NAMES if not (traits_of(name).is_precomputed or traits_of(name).may_be_negative)
]
_documented = documented(
    PARAMETERS,
    X="The rows: n_samples x n_features. They are copied, unless they are a read-only memory map.",
    metric="One of `valid_metrics`, a `DistanceMetric`, or a function of two rows.",
    sample_weight="Each row's weight in `kernel_density`.",
    kwargs="The metric's parameters, such as `p`, `w`, `V` or `VI`.",
)


def _as_array(X: ArrayLike) -> np.ndarray:
    if type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and X.size:
        return X
    with naming("X"):
        return check_array(unmasked(X), dtype=np.float64, ensure_all_finite=False, input_name="X")


def _as_radii(r: ArrayLike) -> np.ndarray:
    if (radii := np.asarray(r)).dtype.kind not in "iuf" or np.isnan(radii).any():
        raise ValueError(f"r must be a number or an array of numbers, not {r!r}")
    return radii.astype(np.float64)


class Tree:
    """Hints on how to walk a tree are accepted and ignored."""

    valid_metrics: ClassVar[list[str]] = sorted([*_LIKE_DISTANCES, "pyfunc"])

    def __init__(
        self,
        X: ArrayLike,
        leaf_size: int = 40,
        metric: Metric = "minkowski",
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        check_parameters({"leaf_size": leaf_size})
        require_true_distances(metric, "a tree or a density")
        if traits_of(metric).is_precomputed:
            raise ValueError("a tree or a density needs rows, so metric cannot be 'precomputed'")
        rows = _as_array(X)
        self._index: Index = new_index(rows, *effective_metric(metric, None, kwargs), None, None)
        self.sample_weight = as_weights(sample_weight, len(rows))
        if self.sample_weight is not None and not self.sample_weight.any():
            raise ValueError("every sample_weight is zero, so there is no density")

    @cached_property
    def data(self) -> np.ndarray:
        """The rows, as a read-only float64 array."""
        rows = self._index.rows().astype(np.float64, copy=False)
        rows.setflags(write=False)
        return rows

    @property
    def sum_weight(self) -> float:
        """The sum of `sample_weight`, or the number of rows."""
        return float(len(self._index) if self.sample_weight is None else self.sample_weight.sum())

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The distances and ids of the k rows nearest to each row of X."""
        check_flags(return_distance=return_distance, sort_results=sort_results)
        found = self._index.search(self._queries(X), k)
        return found if return_distance else found[1]

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The ids within `r` of each point, as an object array, or with `count_only` their number.

        With `return_distance`, their distances follow. They come nearest first only with `sort_results`.
        """
        check_flags(return_distance=return_distance, count_only=count_only, sort_results=sort_results)
        if return_distance and count_only:
            raise ValueError("count_only and return_distance cannot both be true")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True")
        Q, radii = self._queries(X), _as_radii(r)
        if radii.shape not in ((len(Q),), (), (1,)) or (radii < 0).any():
            raise ValueError(f"r must be at least 0: one radius, or one for each row of X, not {r!r}")
        if count_only:
            return self._unweighted.counts(Q, radii.reshape(-1, 1))[:, 0]
        if not sort_results:
            lists = self._unweighted.lists(Q, radii.reshape(-1, 1), measured=bool(return_distance))
            return tuple(lists) if return_distance else lists[0]
        distances, ids, offsets = self._index.within(Q, radii.item() if radii.size == 1 else radii)
        return split(ids, offsets), split(distances, offsets)

    def kernel_density(
        self,
        X: ArrayLike,
        h: float,
        kernel: Kernel = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> np.ndarray:
        """At each point, the weighted sum of the rows' kernels of width `h`, within `atol + rtol * sum`."""
        check_parameters({"h": h, "kernel": kernel, "atol": atol, "rtol": rtol})
        check_flags(return_log=return_log)
        logs = self._weighted.log_sums(self._queries(X), kernel, float(h), float(atol), float(rtol))
        return logs if return_log else np.exp(logs)

    def two_point_correlation(self, X: ArrayLike, r: ArrayLike, dualtree: bool = False) -> np.ndarray:
        """For each radius in `r`, the number of pairs of a point and a row that lie within it."""
        Q, radii = self._queries(X), np.atleast_1d(_as_radii(r))
        if radii.ndim != 1:
            raise ValueError(f"r must be one radius or a list of them, not of the shape {radii.shape}")
        distinct, places = np.unique(np.maximum(radii, 0), return_inverse=True)
        pairs = np.zeros(len(distinct), np.intp)
        for start in range(0, len(Q) if radii.size else 0, step := 1 + 2**22 // (1 + len(distinct))):
            pairs += self._unweighted.counts(Q[start : start + step], distinct[None]).sum(axis=0)
        return pairs[places] * (radii >= 0)

    def get_arrays(self) -> tuple[np.ndarray, np.ndarray, None, None]:
        """The rows and their ids. The nodes, which scikit-learn gives next, are the search's own affair."""
        return self.data, self._index.ids, None, None

    def export_state(self) -> dict[str, Any]:
        """The fields of this tree in a file. `nearkin.save` calls it."""
        return {"index": self._index, "sample_weight": self.sample_weight}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The tree with the fields that `export_state` gave. `nearkin.load` calls it."""
        tree = cls.__new__(cls)
        tree._index, weights = state["index"], state["sample_weight"]
        if not np.array_equal(tree._index.ids, np.arange(len(tree._index))):
            raise ValueError("a tree's ids must count up from 0")
        tree.sample_weight = as_weights(weights, len(tree._index))
        return tree

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHED}

    @cached_property
    def _unweighted(self) -> Density:
        return Density(self._index)

    @cached_property
    def _weighted(self) -> Density:
        return self._unweighted if self.sample_weight is None else Density(self._index, self.sample_weight)

    def _queries(self, X: ArrayLike) -> np.ndarray:
        if (Q := _as_array(X)).shape[1] != self._index.n_features:
            raise ValueError(f"X has the dimension {Q.shape[1]}, but the tree has {self._index.n_features}")
        return Q


_CACHED = {name for name, value in vars(Tree).items() if isinstance(value, cached_property)}


@_documented
class KDTree(Tree):
    """Exact neighbours, counts and densities, with the interface of scikit-learn's class of this name."""


@_documented
class BallTree(Tree):
    """The same as KDTree, under scikit-learn's other name. Both take every metric."""
