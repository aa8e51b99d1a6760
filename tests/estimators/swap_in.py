"""A pytest plugin that runs scikit-learn's installed tests on our classes: see docs/scikit-learn.md."""

import sklearn.impute
import sklearn.neighbors

import nearkin

PRIVATE_DESIGN = ("algorithm_agnosticity", "semimetric_algo", "test_auto_algorithm")

for module in (sklearn.neighbors, sklearn.impute):
    for name in set(nearkin.__all__) & set(module.__all__):
        setattr(module, name, getattr(nearkin, name))


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not any(words in item.name for words in PRIVATE_DESIGN)]
