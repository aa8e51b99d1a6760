"""Let estimators take Dask arrays and data frames. Dask is imported only once one is given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import validate_data

from nearkin.estimators.queries import NearestQueries
from nearkin.search.index import Index
from nearkin.voting.neighbourhood import Answered
from nearkin.voting.polling import Reduce, map_nearest


def is_dask(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__") and hasattr(type(X), "ndim")


def computed(X: Any) -> Any:
    return X.compute() if is_dask(X) else X


class OnDask(NearestQueries):
    """Dask rows go into a distributed index. Dask queries give Dask arrays, not yet computed."""

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        if not is_dask(X):
            return super().kneighbors(X, n_neighbors, return_distance)
        lazy = self._lazily(X).kneighbors(self.n_neighbors if n_neighbors is None else n_neighbors)
        return lazy if return_distance else lazy[1]

    def _lazily(self, X: Any) -> Any:
        from nearkin.estimators.lazy import LazyAnswers

        self._check_fitted()
        return LazyAnswers(self, None if X is None else self._lazy_rows(X, reset=False))

    @property
    def _is_distributed(self) -> bool:
        return hasattr(self.__dict__.get("_index"), "nearest_to")

    def _lazy_rows(self, X: Any, reset: bool) -> Any:
        from nearkin.distributed.chunks import as_array

        rows = as_array(X, "X")
        outline = X._meta if hasattr(X, "columns") else np.empty((0, rows.shape[1]))
        validate_data(self, outline, reset=reset, skip_check_array=True)
        return rows

    def _rows(self, X: Any, reset: bool = False) -> Any:
        if not is_dask(X) or self.effective_metric_ == "precomputed":
            return super()._rows(X, reset)
        from nearkin.distributed.chunks import with_sizes

        return with_sizes(self._lazy_rows(X, reset))

    def _index_class(self, rows: Any) -> Any:
        if not is_dask(rows):
            return Index
        from nearkin import distributed

        return distributed.Index

    def _ask(self, Q: Any, find: Callable[[Any], Any]) -> Any:
        # Reached with Dask queries only for results that Dask has no lazy form of, such as sparse graphs.
        return super()._ask(Q, lambda Q: find(computed(Q)))

    def _map(self, index: Any, Q: Any, reduce: Reduce) -> np.ndarray:
        if isinstance(index, Answered):
            return reduce(index.found)
        if not self._is_distributed:
            return super()._map(index, Q, reduce)
        # Pooling identical rows would bring all rows to the client.
        k = self._checked_k(index, Q, self.n_neighbors)
        return map_nearest(index, Q, k, reduce, include_ties=self.include_ties, pool=False)


class PredictsOnDask(OnDask):
    def predict(self, X: Any) -> Any:
        if not self._goes_by_dask(X):
            return super().predict(X)
        lazy = self._lazily(X)
        if not is_classifier(self):
            like = np.empty((0, *self._output_shape))
        else:
            columns = [labels.classes[:0] for labels in self._targets]
            like = np.column_stack(columns) if len(columns) > 1 else columns[0]
        return lazy.poll("predict", [like])[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        if not (is_dask(X) or is_dask(y) or is_dask(sample_weight)):
            return super().score(X, y, sample_weight)
        measure = accuracy_score if is_classifier(self) else r2_score
        return measure(computed(y), computed(self.predict(X)), sample_weight=computed(sample_weight))

    def _goes_by_dask(self, X: Any) -> bool:
        return self._is_distributed if X is None else is_dask(X)


class ClassifiesOnDask(PredictsOnDask):
    def predict_proba(self, X: Any) -> Any:
        if not self._goes_by_dask(X):
            return super().predict_proba(X)
        lazy = self._lazily(X)
        likes = [np.empty((0, len(labels.classes))) for labels in self._targets]
        return self._one_or_all(lazy.poll("predict_proba", likes))
