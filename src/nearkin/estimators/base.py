"""An estimator that holds an index: fitting it, growing it, and preparing queries for it."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags

from nearkin.estimators.estimator import Estimator, Learned
from nearkin.estimators.graph import GraphIndex, check_graph_format, sorted_graph
from nearkin.estimators.inputs import first_rows, is_dask, later_rows
from nearkin.estimators.parameters import Algorithm, Metric, MetricParams, check_parameters
from nearkin.estimators.stored import Stored
from nearkin.search.index import Index
from nearkin.search.intake import checked_ids
from nearkin.search.metrics.traits import traits_of
lazy from nearkin.distributed.index import Index as DistributedIndex
lazy from nearkin.estimators.on_dask import first_lazy_rows, later_lazy_rows

_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
# scikit-learn's `fit` takes no weights, so with metadata routing ours gets none until the user asks.
WEIGHTS_ON_REQUEST = frozendict(sample_weight=False)
# Given what was learnt so far and the number of new rows: what is learnt with them, and their weights.
type Learn[Learnt] = Callable[[Learnt | None, int], tuple[Learnt, np.ndarray | None]]


def _pair_distance(metric: DistanceMetric, a: np.ndarray, b: np.ndarray) -> float:
    return metric.pairwise(a[None], b[None])[0, 0]


def effective_metric(metric: Metric, p: float | None, given: Mapping[str, Any] | None) -> tuple[Any, Any]:
    """The metric and its parameters, as scikit-learn reports them."""
    params = dict(given or {})
    if "p" in params and p is not None:
        warnings.warn("metric_params holds p, so the parameter p is ignored", SyntaxWarning, stacklevel=4)
    if metric in ("minkowski", "p"):
        params = {"p": 2 if p is None else p, "w": None} | params
        if params["w"] is None and params["p"] in _MINKOWSKI_NAMES:
            metric, _ = _MINKOWSKI_NAMES[params.pop("p")], params.pop("w")
    return metric, params


def new_index(
    rows: Any, metric: Any, given: Mapping[str, Any], n_jobs: int | None, recall: float | None
) -> Any:
    """The one place that decides which kind of index holds the rows."""
    params = {name: value for name, value in given.items() if value is not None}
    if traits_of(metric).is_precomputed and rows.shape[0] != rows.shape[1]:
        raise ValueError(f"a precomputed matrix must be square, but its shape is {rows.shape}")
    if traits_of(metric).is_precomputed and scipy.sparse.issparse(rows):
        return GraphIndex(sorted_graph(rows, ids := np.arange(rows.shape[0])), ids)
    if metric == "pyfunc":
        metric = params.pop("func", None)
    elif isinstance(metric, DistanceMetric):
        name = type(metric).__name__.partition("Distance")[0].lower()
        metric = name if name in _MINKOWSKI_NAMES.values() else partial(_pair_distance, metric)
    p = 2 if callable(metric) else params.pop("p", 2)
    kind = DistributedIndex if is_dask(rows) else Index
    return kind(rows, metric, p=p, n_jobs=n_jobs, metric_params=params or None, recall=recall)


def learn_nothing(known: object, n_rows: int) -> tuple[Any, None]:
    return None, None


def can_grow(model: Any) -> bool:
    if traits_of(model.metric).is_precomputed:
        raise AttributeError("partial_fit is not available for precomputed distances")
    return True


def remove[Model: IndexedEstimator](self: Model, ids: ArrayLike | set[int]) -> Model:
    """Forget the rows with these ids. Ids count up from 0 and are never reused, so other rows keep theirs."""
    return self._change(lambda state: state.without(np.unique(checked_ids(ids))))


@dataclass(repr=False, eq=False, kw_only=True)
class IndexedEstimator[Learnt](MultiOutputMixin, Estimator[Stored[Learnt]]):
    algorithm: Algorithm = "auto"
    leaf_size: int = 30
    metric: Metric = "minkowski"
    p: float | None = 2
    metric_params: MetricParams = None
    n_jobs: int | None = None

    _takes_dask: ClassVar[bool] = False  # Other estimators compute Dask's arrays first.

    n_samples_fit_ = Learned[int]("n_rows", "The number of rows held.")
    effective_metric_ = Learned[Metric]("metric", "The metric in use: 'minkowski' with p=2 is 'euclidean'.")
    effective_metric_params_ = Learned[dict[str, Any]]("metric_params", "That metric's parameters.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = traits_of(self.metric).is_precomputed
        tags.input_tags.allow_nan = isinstance(self.metric, str) and traits_of(self.metric).allows_nan
        return tags

    @property
    def _fit_X(self) -> Any:
        """The stored rows, under the name that scikit-learn's manifold learners look for."""
        return self._fitted.index.rows()

    def _begun(self, X: Any, learn: Learn[Learnt]) -> Stored[Learnt]:
        """The state of a model that holds X alone."""
        if isinstance(X, IndexedEstimator):
            X = X._fit_X
        elif hasattr(X, "get_arrays"):  # A KDTree or BallTree.
            X = X.get_arrays()[0]
        check_parameters(self.__dict__)
        metric, params = effective_metric(self.metric, self.p, self.metric_params)
        if traits_of(metric).is_precomputed:
            check_graph_format(X)
        is_lazy = self._takes_dask and is_dask(X) and not traits_of(metric).is_precomputed
        rows, names = first_lazy_rows(self, X) if is_lazy else first_rows(self, X)
        learnt, weights = learn(None, rows.shape[0])
        if weights is not None and not weights.any():
            raise ValueError("every sample_weight is zero, so no row could be a neighbour")
        index = new_index(rows, metric, params, self.n_jobs, getattr(self, "recall", None))
        return Stored(index, names, metric, params, learnt).extended(rows, learnt, weights)

    def _grow(self, X: Any, learn: Learn[Learnt]) -> Self:
        """Add rows, or fit the first ones."""
        if not self.__sklearn_is_fitted__():
            self._state = self._begun(X, learn)
            return self
        is_lazy = self._fitted.is_distributed and is_dask(X)
        rows = later_lazy_rows(self, X, sized=True) if is_lazy else later_rows(self, self._fitted, X)
        return self._change(lambda state: state.extended(rows, *learn(state.learnt, rows.shape[0])))

    def _queries(self, state: Stored[Learnt], X: Any) -> tuple[Any, Any]:
        """Return the index to ask, and X as its queries. None stands for the stored rows."""
        index = state.index
        if getattr(index, "n_jobs", self.n_jobs) != self.n_jobs:
            index = copy.copy(index)
            index.n_jobs = self.n_jobs
        if X is None or not traits_of(state.metric).is_precomputed:
            return index, None if X is None else later_rows(self, state, X)
        check_graph_format(X)
        Q = later_rows(self, state, X)
        if scipy.sparse.issparse(Q) or isinstance(index, GraphIndex):
            Q = sorted_graph(Q, index.ids)
            return GraphIndex(Q, index.ids), Q
        return index, Q

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        check_parameters(state["parameters"])
        return super().from_state(state)
