"""KDTree, BallTree and KernelDensity against scikit-learn's, build included."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.neighbors
from sklearn.model_selection import GridSearchCV

import nearkin
from benchmarks import data
from benchmarks.harness import OURS, Case, Contest

_LIBRARIES = {OURS: nearkin, "scikit-learn": sklearn.neighbors}
_QUESTIONS: dict[str, Callable[[Any, np.ndarray, float], Any]] = {
    "query": lambda tree, Q, _: tree.query(Q, 10)[1],
    "query_radius": lambda tree, Q, radius: list(map(len, tree.query_radius(Q, radius))),
    "return_distance": lambda tree, Q, radius: list(map(np.sum, tree.query_radius(Q, radius, True)[1])),
    "count_only": lambda tree, Q, radius: tree.query_radius(Q, radius, count_only=True),
    "two_point_correlation": lambda tree, Q, radius: tree.two_point_correlation(
        Q, np.linspace(0, radius, 11)[1:], dualtree=True
    ),
}


def _contest(job: Callable[[Any], Any], reference: Any = None) -> Contest:
    expected = job(sklearn.neighbors) if reference is None else reference
    runners = {who: partial(job, library) for who, library in _LIBRARIES.items()}
    return Contest(
        runners, lambda answer: np.allclose(answer[: len(expected)], expected, rtol=1e-6, atol=1e-3)
    )


def _rows(rows: int, columns: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
    X, Q = data.generate("normal", rows, columns, queries, np.float64)
    return (X / 5, Q / 5) if columns == 2 else (X, Q)  # Two columns are places, in radians.


def _tree(columns: int) -> Callable[[Any, np.ndarray], Any]:
    return lambda library, X: library.BallTree(X, metric="haversine") if columns == 2 else library.KDTree(X)


def _batch(question: str, rows: int, columns: int, queries: int, found: int) -> Contest:
    X, Q = _rows(rows, columns, queries)
    radius = np.median(_tree(columns)(nearkin, X).query(Q[:100], found)[0][:, -1])
    return _contest(lambda library: _QUESTIONS[question](_tree(columns)(library, X), Q, radius))


def _one_at_a_time(question: str) -> Contest:
    X, Q = _rows(100_000, 3, 1000)
    trees = {library: library.KDTree(X) for library in _LIBRARIES.values()}
    return _contest(lambda library: [_QUESTIONS[question](trees[library], one, 0.15) for one in Q[:, None]])


def _density(rows: int, columns: int, queries: int, **settings: Any) -> Contest:
    X, Q = _rows(rows, columns, queries)

    def job(library: Any, **more: Any) -> np.ndarray:
        return library.KernelDensity(**settings | more).fit(X).score_samples(Q[: 100 if more else None])

    # In one leaf, scikit-learn adds up every row. Its tree's bounds lose the tails to rounding.
    return _contest(job, job(sklearn.neighbors, leaf_size=rows, rtol=0, breadth_first=False))


def _bandwidth_search() -> Contest:
    X, grid = _rows(3000, 3, 0)[0], {"bandwidth": np.geomspace(0.1, 1, 6)}
    return _contest(lambda library: [GridSearchCV(library.KernelDensity(), grid).fit(X).best_index_])


def cases() -> Iterator[Case]:
    for question, rows, columns, queries, found in [
        ("query", 200_000, 3, 50_000, 10),
        ("query", 200_000, 2, 5000, 10),
        ("query", 20_000, 16, 2000, 10),
        ("query_radius", 200_000, 3, 50_000, 30),
        ("query_radius", 200_000, 3, 10_000, 1000),
        ("query_radius", 200_000, 2, 20_000, 30),
        ("return_distance", 50_000, 3, 5000, 500),
        ("count_only", 200_000, 3, 50_000, 30),
        ("count_only", 200_000, 3, 3000, 10_000),
        ("count_only", 200_000, 2, 2000, 10_000),
        ("two_point_correlation", 50_000, 3, 10_000, 1000),
    ]:
        name = f"{'BallTree, haversine' if columns == 2 else 'KDTree'}: {question}, {rows:,} x {columns}"
        name += f", {queries:,} queries of {found:,} rows"
        yield Case("trees", name, 5, partial(_batch, question, rows, columns, queries, found))
    for question in "query", "query_radius", "count_only":
        yield Case("trees", f"KDTree: {question}, 1,000 single points", 1, partial(_one_at_a_time, question))
    for rows, columns, queries, settings in [
        (20_000, 3, 2000, {"bandwidth": 0.3}),
        (20_000, 3, 2000, {"bandwidth": 0.1, "rtol": 1e-4}),
        (100_000, 3, 10_000, {"bandwidth": 0.2, "kernel": "epanechnikov"}),
        (10_000, 30, 1000, {"bandwidth": 1.0}),
        (10_000, 30, 1000, {"bandwidth": 7.0, "kernel": "tophat"}),
        (10_000, 2, 1000, {"bandwidth": 0.02, "metric": "haversine"}),
        (5000, 3, 500, {"bandwidth": 0.3, "metric": "minkowski", "metric_params": {"p": 3}}),
    ]:
        name = f"KernelDensity {rows:,} x {columns}, {', '.join(f'{k}={v}' for k, v in settings.items())}"
        yield Case("density", name, 10, partial(_density, rows, columns, queries, **settings))
    yield Case("density", "GridSearchCV over 6 bandwidths, 3,000 x 3", 10, _bandwidth_search)
