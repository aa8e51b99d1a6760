"""Exact, fast k-nearest-neighbour classification, regression and search."""

# Names load on first use, so that `import nearkin` pays for neither Numba nor scikit-learn.
lazy from sklearn.neighbors import NearestCentroid, NeighborhoodComponentsAnalysis, sort_graph_by_row_values

lazy from nearkin import distributed as distributed
lazy from nearkin.estimators.classification import KNeighborsClassifier, RadiusNeighborsClassifier
lazy from nearkin.estimators.density import KernelDensity
lazy from nearkin.estimators.imputer import KNNImputer
lazy from nearkin.estimators.metrics import VALID_METRICS, VALID_METRICS_SPARSE
lazy from nearkin.estimators.outliers import LocalOutlierFactor
lazy from nearkin.estimators.regression import KNeighborsRegressor, RadiusNeighborsRegressor
lazy from nearkin.estimators.trees import BallTree, KDTree
lazy from nearkin.estimators.tuning import KNeighborsClassifierCV, KNeighborsRegressorCV
lazy from nearkin.estimators.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
lazy from nearkin.evaluation.held_out import evaluate
lazy from nearkin.files.read import read_table
lazy from nearkin.report.page import write_report
lazy from nearkin.saving.file import load, save
lazy from nearkin.search.index import Index
lazy from nearkin.tables.base import TableWarning
lazy from nearkin.tables.estimators import TableClassifier, TableRegressor
lazy from nearkin.tables.matching.neighbors import TableNeighbors
lazy from nearkin.tables.results import Explanation
lazy from nearkin.tables.transformers import TableEncoder, TableImputer

__version__ = "0.1.0"
__all__ = [
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BallTree",
    "Explanation",
    "Index",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NearestNeighbors",
    "NeighborhoodComponentsAnalysis",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "TableClassifier",
    "TableEncoder",
    "TableImputer",
    "TableNeighbors",
    "TableRegressor",
    "TableWarning",
    "evaluate",
    "kneighbors_graph",
    "load",
    "radius_neighbors_graph",
    "read_table",
    "save",
    "sort_graph_by_row_values",
    "write_report",
]
