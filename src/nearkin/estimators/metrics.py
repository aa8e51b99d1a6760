"""The metrics that the estimators take, laid out as scikit-learn lists its own."""

import numpy as np

from nearkin.estimators.trees import Tree
from nearkin.search.metrics.fitted import fit_metric
from nearkin.search.metrics.traits import NAMES, MetricName, traits_of


def _takes_sparse_rows(name: MetricName) -> bool:
    try:
        fit_metric(name, 2, None, np.empty((0, 2)), is_sparse=True)
    except ValueError:
        return traits_of(name).is_precomputed
    return True


# An estimator takes every metric whatever its `algorithm`. The trees' lists are those of their classes.
VALID_METRICS = {"ball_tree": Tree.valid_metrics, "kd_tree": Tree.valid_metrics, "brute": sorted(NAMES)}
VALID_METRICS_SPARSE = {"ball_tree": [], "kd_tree": [], "brute": list(filter(_takes_sparse_rows, NAMES))}
