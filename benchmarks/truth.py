"""Check answers against plain float64 distances, on a sample of the queries."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

CHECKED_QUERIES = 24


def true_distances(X: Any, Q: Any, metric: str, p: float = 2) -> tuple[np.ndarray, np.ndarray]:
    """Some queries' numbers, and their distances to every row."""
    sample = np.linspace(0, Q.shape[0] - 1, CHECKED_QUERIES).astype(int)
    if scipy.sparse.issparse(X) or metric == "haversine":
        return sample, pairwise_distances(Q[sample].astype(np.float64), X.astype(np.float64), metric=metric)
    name, options = {"manhattan": "cityblock"}.get(metric, metric), {"p": p} if metric == "minkowski" else {}
    return sample, np.hstack(
        [cdist(Q[sample], X[at : at + 100_000], name, **options) for at in range(0, len(X), 100_000)]
    )


def nearest_check(X: Any, Q: Any, k: int, metric: str, p: float = 2) -> Callable[[Any], bool]:
    """Tied rows may come in any order."""
    sample, distances = true_distances(X, Q, metric, p)
    best = np.sort(np.partition(distances, k - 1)[:, :k])

    def is_right(ids: Any) -> bool:
        ids = np.asarray(ids, np.int64).reshape(-1, k)[sample]
        are_distinct = (np.diff(np.sort(ids)) > 0).all()
        return are_distinct and np.allclose(
            np.sort(np.take_along_axis(distances, ids, 1)), best, rtol=1e-9, atol=1e-14
        )

    return is_right
