"""Exact, fast k-nearest-neighbour classification, regression and search."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin import distributed as distributed
    from nearkin.estimators.classification import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators.classification import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin.estimators.imputer import KNNImputer as KNNImputer
    from nearkin.estimators.outliers import LocalOutlierFactor as LocalOutlierFactor
    from nearkin.estimators.regression import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators.regression import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.estimators.tuning import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin.estimators.tuning import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearkin.estimators.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators.unsupervised import NearestNeighbors as NearestNeighbors
    from nearkin.estimators.unsupervised import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearkin.estimators.unsupervised import kneighbors_graph as kneighbors_graph
    from nearkin.estimators.unsupervised import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.files.saving import load as load
    from nearkin.files.saving import save as save
    from nearkin.search.index import Index as Index
    from nearkin.tables.estimators import TableClassifier as TableClassifier
    from nearkin.tables.estimators import TableRegressor as TableRegressor

__version__ = "0.1.0"

# Names load on first use, so that `import nearkin` pays for neither Numba nor scikit-learn.
_HOMES = {
    "Index": "search.index",
    "KNeighborsClassifier": "estimators.classification",
    "RadiusNeighborsClassifier": "estimators.classification",
    "KNeighborsRegressor": "estimators.regression",
    "RadiusNeighborsRegressor": "estimators.regression",
    "NearestNeighbors": "estimators.unsupervised",
    "KNeighborsTransformer": "estimators.unsupervised",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "KNNImputer": "estimators.imputer",
    "LocalOutlierFactor": "estimators.outliers",
    "KNeighborsClassifierCV": "estimators.tuning",
    "KNeighborsRegressorCV": "estimators.tuning",
    "kneighbors_graph": "estimators.unsupervised",
    "radius_neighbors_graph": "estimators.unsupervised",
    "TableClassifier": "tables.estimators",
    "TableRegressor": "tables.estimators",
    "load": "files.saving",
    "save": "files.saving",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "distributed":
        return import_module("nearkin.distributed")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
