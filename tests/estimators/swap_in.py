"""A pytest plugin that runs scikit-learn's installed tests on our classes: see docs/scikit-learn.md."""

import sklearn.impute
import sklearn.neighbors
from sklearn.neighbors import _ball_tree, _kd_tree

import nearkin

# Tests of its choice of algorithm, and of classes and functions that it does not export.
PRIVATE_DESIGN = (
    "algorithm_agnosticity", "semimetric_algo", "test_auto_algorithm",
    "Tree32", "numerical_consistency", "_heap", "simultaneous_sort",
)  # fmt: skip

for module in (sklearn.neighbors, sklearn.impute):
    for name in set(nearkin.__all__) & set(module.__all__):
        setattr(module, name, getattr(nearkin, name))
_kd_tree.KDTree = _kd_tree.KDTree64 = nearkin.KDTree
_ball_tree.BallTree = _ball_tree.BallTree64 = nearkin.BallTree


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not any(words in item.name for words in PRIVATE_DESIGN)]
