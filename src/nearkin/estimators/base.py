"""An estimator that holds an index: fitting it, growing it, and preparing queries for it."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags

from nearkin.estimators.estimator import Estimator
from nearkin.estimators.graph import GraphIndex, check_graph_format, sorted_graph
from nearkin.estimators.guard import Guard
from nearkin.estimators.inputs import as_rows, check_parameters
from nearkin.search.index import Index
from nearkin.search.intake import checked_ids
from nearkin.voting.neighbourhood import Neighbourhood

_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def _pair_distance(metric: Any, a: np.ndarray, b: np.ndarray) -> float:
    return metric.pairwise(a[None], b[None])[0, 0]


def _stack(blocks: list[Any]) -> Any:
    if any(map(scipy.sparse.issparse, blocks)):
        return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, blocks)), "csr")
    return np.vstack(blocks)


class IndexedEstimator(MultiOutputMixin, Estimator):
    # _idle holds (ids, rows) blocks of the rows of weight 0: they have ids but are not in the index.
    _saved: ClassVar[tuple[str, ...]] = (
        "_index",
        "_idle",
        "_next_id",
        "n_samples_fit_",
        "effective_metric_",
        "effective_metric_params_",
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _start_fit(self, X: Any) -> Any:
        """Check the parameters, and return X's rows."""
        if isinstance(X, IndexedEstimator):
            X = X._fit_X
        elif hasattr(X, "get_arrays"):  # One of scikit-learn's trees.
            X = X.get_arrays()[0]
        check_parameters(self.__dict__)
        self._resolve_metric()
        return self._rows(X, reset=True)

    def _resolve_metric(self) -> None:
        metric, params = self.metric, dict(self.metric_params or {})
        if "p" in params and self.p is not None:
            warnings.warn("metric_params holds p, so the parameter p is ignored", SyntaxWarning, stacklevel=5)
        if metric in ("minkowski", "p"):
            params = {"p": 2 if self.p is None else self.p, "w": None} | params
            if params["w"] is None and params["p"] in _MINKOWSKI_NAMES:
                metric, _ = _MINKOWSKI_NAMES[params.pop("p")], params.pop("w")
        self.effective_metric_, self.effective_metric_params_ = metric, params

    def _rows(self, X: Any, reset: bool = False) -> Any:
        if self.effective_metric_ == "precomputed":
            check_graph_format(X)
        return as_rows(self, X, reset)

    def _new_index(self, rows: Any) -> Any:
        """The one place that decides which kind of index holds the rows."""
        metric = self.effective_metric_
        params = {name: value for name, value in self.effective_metric_params_.items() if value is not None}
        if metric == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"a precomputed matrix must be square, but its shape is {rows.shape}")
        if metric == "precomputed" and scipy.sparse.issparse(rows):
            ids = np.arange(rows.shape[0])
            return GraphIndex(sorted_graph(rows, ids), ids)
        if metric == "pyfunc":
            metric = params.pop("func", None)
        elif isinstance(metric, DistanceMetric):
            name = type(metric).__name__.partition("Distance")[0].lower()
            metric = name if name in _MINKOWSKI_NAMES.values() else partial(_pair_distance, metric)
        p = 2 if callable(metric) else params.pop("p", 2)
        return self._index_class(rows)(rows, metric, p=p, n_jobs=self.n_jobs, metric_params=params or None)

    def _index_class(self, rows: Any) -> Any:
        return Index

    def _store(self, rows: Any, weights: np.ndarray | None = None) -> None:
        """Put rows into the index, which the first call creates."""
        if self.__sklearn_is_fitted__():
            index = self._index
            index.add(rows)
        else:
            index = self._new_index(rows)
            self._guard, self._idle, self._next_id, self.n_samples_fit_ = Guard(), [], 0, 0
        if weights is not None and not weights.all():
            idle = np.flatnonzero(weights == 0)
            index.remove(self._next_id + idle)
            self._idle.append((self._next_id + idle, rows[idle]))
        self._next_id += rows.shape[0]
        self.n_samples_fit_ += rows.shape[0]
        self._index: Any = index

    @property
    def _fit_X(self) -> Any:
        return self._index.rows()

    def _queries(self, X: Any) -> tuple[Any, Any]:
        """Return the index to ask, and X as its queries. None stands for the stored rows."""
        self._check_fitted()
        index = self._index
        if getattr(index, "n_jobs", self.n_jobs) != self.n_jobs:
            index.n_jobs = self.n_jobs
        if X is None or self.effective_metric_ != "precomputed":
            return index, None if X is None else as_rows(self, X, False)
        Q = self._rows(X)
        if scipy.sparse.issparse(Q) or isinstance(index, GraphIndex):
            Q = sorted_graph(Q, index.ids)
            return GraphIndex(Q, index.ids), Q
        return index, Q

    def _ask(self, Q: Any, find: Callable[[Any], Any]) -> Any:
        """Call `find(Q)`. The stored rows, as queries, also take in those of weight 0."""
        if Q is not None or not self._idle:
            return find(Q)
        ids, blocks = zip(*self._idle, strict=True)
        order = np.argsort(np.concatenate([self._index.ids, *ids]))
        rows = _stack(list(blocks))
        if isinstance(self._index, GraphIndex):
            rows = sorted_graph(rows, self._index.ids)
        active, idle = find(None), find(rows)
        if isinstance(active, Neighbourhood):
            return active.followed_by(idle).select(order)
        return np.concatenate([active, idle])[order]

    def __getstate__(self) -> dict[str, Any]:
        """The model as it is now, for pickle and copy. Later changes, by any thread, do not reach it."""
        if not self.__sklearn_is_fitted__():
            return super().__getstate__()
        with self._guard.lock:
            own = {"_index": copy.copy(self._index), "_idle": list(self._idle), "_guard": Guard()}
            return super().__getstate__() | own

    def export_state(self) -> dict[str, Any]:
        self._check_fitted()
        with self._guard.lock:
            state = super().export_state()
            # Taken now, as another thread may change the index before it is written.
            kind = "graph" if isinstance(self._index, GraphIndex) else "index"
            state["fitted"] |= {"_index": {kind: self._index.export_state()}, "_idle": list(self._idle)}
            return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        check_parameters(model.__dict__)
        [(kind, index_state)] = model._index.items()
        model._index = (GraphIndex if kind == "graph" else Index).from_state(index_state)
        model._guard = Guard()
        # The vote looks up targets by id without checking.
        ascending = (np.diff(model._index.ids, prepend=-1, append=model._next_id) > 0).all()
        if not ascending or index_state.get("next_id", model._next_id) != model._next_id:
            raise ValueError("the index holds ids that the model never gave out")
        return model


def can_grow(model: Any) -> bool:
    if model.metric == "precomputed":
        raise AttributeError("partial_fit is not available for precomputed distances")
    return True


class GrowingEstimator(IndexedEstimator):
    """One whose rows can come and go after fit. Ids count up from 0, and are never reused."""

    def remove(self, ids: Any) -> Self:
        """Forget the rows with these ids. Other rows keep theirs."""
        self._check_fitted()
        ids = np.unique(checked_ids(ids))
        if ids.size == 0:
            return self
        with self._guard.changing():
            active = np.setdiff1d(ids, np.concatenate([ids for ids, _ in self._idle])) if self._idle else ids
            if len(active):
                self._index.remove(active)
            if len(active) < len(ids):
                kept = [(block, ~np.isin(block[0], ids)) for block in self._idle]
                self._idle = [(idle[keep], rows[keep]) for (idle, rows), keep in kept if keep.any()]
            self.n_samples_fit_ -= len(ids)
            self._drop_targets(ids)
        return self

    def _drop_targets(self, ids: np.ndarray) -> None:
        pass
