"""Neighbour search and neighbour graphs, without targets."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.base import GrowingEstimator, can_grow
from nearkin.estimators.estimator import afresh
from nearkin.estimators.on_dask import OnDask
from nearkin.estimators.queries import NearestQueries, RadiusQueries


class _Unsupervised(GrowingEstimator):
    @afresh
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows of X, with ids counting from 0."""
        self._store(self._start_fit(X))
        return self

    @available_if(can_grow)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Store more rows, under the next ids."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        with self._guard.changing():
            self._store(self._rows(X))
        return self


class NearestNeighbors(OnDask, RadiusQueries, _Unsupervised):
    """Exact neighbour search, with the interface of scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    @property
    def _n_features_out(self) -> int:
        return self._next_id


class KNeighborsTransformer(NearestQueries, _GraphTransformer):
    """Turn rows into a sparse graph of their nearest stored rows, as scikit-learn's class does."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Any) -> Any:
        """In distance mode each row has one more neighbour, since a stored row also finds itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(RadiusQueries, _GraphTransformer):
    """Turn rows into a sparse graph of the stored rows in a radius, as scikit-learn's class does."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Any) -> Any:
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def _graph_queries(X: Any, mode: str, include_self: bool | str, search: dict[str, Any]) -> tuple[Any, Any]:
    model = X if isinstance(X, NearestQueries | RadiusQueries) else NearestNeighbors(**search).fit(X)
    if differing := [
        name for name in search.keys() - {"n_jobs"} if model is X and search[name] != getattr(X, name)
    ]:
        raise ValueError(f"the fitted estimator has another {differing[0]} than the one given")
    included = mode == "connectivity" if include_self == "auto" else include_self
    return model, model._fit_X if included else None


def kneighbors_graph(
    X: Any, n_neighbors: int, *, mode: str = "connectivity", include_self: bool | str = False, **search: Any
) -> Any:
    """The graph of each row's nearest rows. `search` takes metric, p, metric_params and n_jobs."""
    model, queries = _graph_queries(X, mode, include_self, search)
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any, radius: float, *, mode: str = "connectivity", include_self: bool | str = False, **search: Any
) -> Any:
    """The graph of the rows within `radius` of each row. `search` is as for `kneighbors_graph`."""
    model, queries = _graph_queries(X, mode, include_self, search)
    return model.radius_neighbors_graph(queries, radius, mode)
