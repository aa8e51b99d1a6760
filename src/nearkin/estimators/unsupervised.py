"""Neighbour search and neighbour graphs, without targets."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import base, queries
from nearkin.estimators.docstrings import documented
from nearkin.estimators.parameters import PARAMETERS, Mode, Rows, check_flags, check_parameters


class Unsupervised(base.IndexedEstimator[None]):
    remove = base.remove

    def fit(self, X: Rows, y: object = None) -> Self:
        """Store the rows of X, with ids counting from 0."""
        self._state = self._begun(X, base.learn_nothing)
        return self

    @available_if(base.can_grow)
    def partial_fit(self, X: Rows, y: object = None) -> Self:
        """Store more rows, under the next ids."""
        return self._grow(X, base.learn_nothing)

    @property
    def _n_features_out(self) -> int:
        return self._fitted.next_id


@documented(PARAMETERS)
@dataclass(repr=False, eq=False, kw_only=True)
class NearestNeighbors(Unsupervised):
    """Exact neighbour search, with the interface of scikit-learn's class of this name."""

    n_neighbors: int | None = 5
    radius: float | None = 1.0
    recall: float | None = None

    _takes_dask = True
    kneighbors = queries.kneighbors
    kneighbors_graph = queries.kneighbors_graph
    radius_neighbors = queries.radius_neighbors
    radius_neighbors_graph = queries.radius_neighbors_graph


@documented(PARAMETERS)
@dataclass(repr=False, eq=False, kw_only=True)
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Unsupervised):
    """Turn rows into a sparse graph of their nearest stored rows, as scikit-learn's class does."""

    mode: Mode = "distance"
    n_neighbors: int = 5
    recall: float | None = None

    kneighbors = queries.kneighbors
    kneighbors_graph = queries.kneighbors_graph

    def transform(self, X: Rows | None) -> Any:
        """In distance mode each row has one more neighbour, since a stored row also finds itself."""
        check_parameters({"n_neighbors": self.n_neighbors}, needs_k=True)
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


@documented(PARAMETERS)
@dataclass(repr=False, eq=False, kw_only=True)
class RadiusNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Unsupervised):
    """Turn rows into a sparse graph of the stored rows in a radius, as scikit-learn's class does."""

    mode: Mode = "distance"
    radius: float = 1.0

    radius_neighbors = queries.radius_neighbors
    radius_neighbors_graph = queries.radius_neighbors_graph

    def transform(self, X: Rows | None) -> Any:
        """Each row's neighbours, nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


type _Self = bool | Literal["auto"]
_documented = documented(
    PARAMETERS,
    X="The rows, or an estimator fitted on them.",
    include_self="Whether a row is its own neighbour. With 'auto', it is for 'connectivity'.",
    search="`metric`, `p`, `metric_params`, `n_jobs` and `recall`, as for `NearestNeighbors`.",
)


def _graph_queries(X: Any, mode: Mode, include_self: _Self, search: dict[str, Any]) -> tuple[Any, Any]:
    model = X if isinstance(X, base.IndexedEstimator) else NearestNeighbors(**search).fit(X)
    for name in search.keys() - {"n_jobs"}:
        if model is X and search[name] != getattr(X, name):
            raise ValueError(f"the fitted estimator has another {name} than the one given")
    included = mode == "connectivity" if include_self == "auto" else include_self
    check_flags(include_self=included)
    return model, model._fit_X if included else None


@_documented
def kneighbors_graph(
    X: Any, n_neighbors: int, *, mode: Mode = "connectivity", include_self: _Self = False, **search: Any
) -> Any:
    """The sparse graph of each row's nearest rows."""
    model, rows = _graph_queries(X, mode, include_self, search)
    return model.kneighbors_graph(rows, n_neighbors, mode)


@_documented
def radius_neighbors_graph(
    X: Any, radius: float, *, mode: Mode = "connectivity", include_self: _Self = False, **search: Any
) -> Any:
    """The sparse graph of the rows within `radius` of each row."""
    model, rows = _graph_queries(X, mode, include_self, search)
    return model.radius_neighbors_graph(rows, radius, mode)
