"""Radius search, build included. Each answer is the number of rows found for each query."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

import numpy as np
import scipy.spatial
import sklearn.neighbors

import nearkin
from benchmarks import data, peers
from benchmarks.bridge import Peer
from benchmarks.harness import OURS, Case, Contest
from benchmarks.truth import true_distances


def _contest(shape: str, rows: int, columns: int, queries: int, radius: float) -> Contest:
    X, Q = data.generate(shape, rows, columns, queries)
    sample, distances = true_distances(X, Q, "euclidean")

    def lengths(found: list) -> np.ndarray:
        return np.fromiter(map(len, found), np.int64)

    def faiss_range(faiss: ModuleType) -> np.ndarray:
        index = faiss.IndexFlatL2(columns)
        index.add(X)
        return np.diff(index.range_search(Q, radius**2)[0])

    def flannrust_radius(flannrust: ModuleType) -> np.ndarray:
        tree = flannrust.KDTree(X, 16, threads=peers.CORES)
        return lengths(tree.query_radius(Q, radius**2, workers=peers.CORES)[0])

    runners = {
        OURS: lambda: np.diff(nearkin.Index(X).within(Q, radius)[2]),
        "scikit-learn": lambda: lengths(
            sklearn.neighbors.NearestNeighbors(n_jobs=-1).fit(X).radius_neighbors(Q, radius)[1]
        ),
    }
    if columns > 8:
        runners["faiss"] = Peer("faiss", faiss_range)
    else:
        runners["cKDTree"] = lambda: lengths(
            scipy.spatial.cKDTree(X, balanced_tree=False).query_ball_point(Q, radius, workers=-1)
        )
        runners["flannrust"] = Peer("flannrust", flannrust_radius)
    return Contest(runners, lambda counts: np.array_equal(counts[sample], (distances <= radius).sum(axis=1)))


def cases() -> Iterator[Case]:
    yield Case(
        "radius",
        "1,000,000 x 3, 200,000 queries",
        2,
        partial(_contest, "uniform", 1_000_000, 3, 200_000, 0.02),
    )
    yield Case(
        "radius", "100,000 x 64, 4,000 queries", 2, partial(_contest, "normal", 100_000, 64, 4000, 8.3)
    )
