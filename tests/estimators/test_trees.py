"""KDTree, BallTree and KernelDensity against plain NumPy, and against scikit-learn's."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import sklearn.neighbors
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GridSearchCV

import nearkin
from nearkin import BallTree, KDTree, KernelDensity
from nearkin.voting.density import KERNELS, log_volume

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(1500, 2)) / 4, rng.normal(size=(300, 2)) / 3
PROFILES = {
    "gaussian": lambda u: -u * u / 2,
    "exponential": lambda u: -u,
    "tophat": lambda u: np.log(u < 1, dtype=float),
    "epanechnikov": lambda u: np.log(np.maximum(1 - u * u, 0)),
    "linear": lambda u: np.log(np.maximum(1 - u, 0)),
    "cosine": lambda u: np.log(np.where(u < 1, np.cos(np.pi / 2 * u), 0)),
}
METRICS = {
    "euclidean": cdist,
    "manhattan": lambda a, b: cdist(a, b, "cityblock"),
    "chebyshev": lambda a, b: cdist(a, b, "chebyshev"),
    "haversine": haversine_distances,
    "canberra": lambda a, b: cdist(a, b, "canberra"),
}


def log_density(distances, kernel, h, columns, weights=None):
    weights = np.ones(distances.shape[1]) if weights is None else weights
    with np.errstate(divide="ignore"):
        logs = logsumexp(PROFILES[kernel](distances / h) + np.log(weights / weights.sum()), axis=1)
    return logs - log_volume(kernel, h, columns)


@pytest.mark.parametrize(("name", "metric"), [("KDTree", {"p": 3}), ("BallTree", {"metric": "haversine"})])
@pytest.mark.parametrize("points", [Q[:24], Q[:1].tolist(), pd.DataFrame(Q[:5])])
def test_answers_and_shapes_are_scikit_learns(name, metric, points):
    ours, theirs = (getattr(library, name)(X, 7, **metric) for library in (nearkin, sklearn.neighbors))
    radii = rng.random(len(points)) / 10
    for ask in (
        lambda tree: tree.query(points, 3, dualtree=True)[0],
        lambda tree: tree.query(points, return_distance=False),
        lambda tree: tree.query_radius(points, radii, count_only=True),
        lambda tree: tree.kernel_density(points, 0.3, rtol=0),
        lambda tree: tree.two_point_correlation(Q, [-1, 0, 0.2, 9]),
        lambda tree: np.asarray(tree.data),
    ):
        np.testing.assert_allclose(ask(ours), ask(theirs), rtol=1e-9, strict=True)
    lists = (
        tree.query_radius(points, radii, return_distance=True, sort_results=True) for tree in (ours, theirs)
    )
    for found, expected in zip(*lists, strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        for mine, other in zip(found.flat, expected.flat, strict=True):
            np.testing.assert_allclose(mine, other, strict=True)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("on_a_grid", [False, True])
def test_lists_and_counts_are_those_of_the_index_even_at_the_edge(metric, on_a_grid):
    rows, points = (np.round(each * 10) / 10 if on_a_grid else each for each in (X, Q))
    tree, index = BallTree(rows, metric=metric), nearkin.Index(rows, metric)
    radii = rng.choice([0, 0.1, 0.3, 0.37, 4, np.inf], len(Q))
    radii[:50] = index.search(points[:50], 500)[0][:, -1]
    distances, ids, offsets = index.within(points, radii)
    listed, measured = tree.query_radius(points, radii, return_distance=True)
    order = np.lexsort((*map(np.concatenate, (listed, measured)), np.arange(len(Q)).repeat(np.diff(offsets))))
    np.testing.assert_equal([np.concatenate(each)[order] for each in (listed, measured)], [ids, distances])
    np.testing.assert_equal(
        list(map(np.sort, tree.query_radius(points, radii))), list(map(np.sort, np.split(ids, offsets[1:-1])))
    )
    np.testing.assert_equal(tree.query_radius(points, radii, count_only=True), np.diff(offsets))
    steps = [0.3, 0, 0.1, 0.3, np.inf, radii[0]]
    pairs = [index.count(points, step).sum() for step in steps]
    assert tree.two_point_correlation(points, steps).tolist() == pairs


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("metric", METRICS)
def test_log_densities_agree_with_numpy(kernel, metric):
    weights, distances = (
        rng.integers(0, 3, len(X)) * 10.0 ** rng.integers(-9, 9, len(X)),
        METRICS[metric](Q[:70], X),
    )
    for h, given in (0.002, weights), (0.2, weights), (0.2, None):
        model = KernelDensity(bandwidth=h, kernel=kernel, metric=metric).fit(X, sample_weight=given)
        expected = log_density(distances, kernel, h, 2, given)
        np.testing.assert_allclose(model.score_samples(Q[:70]), expected, rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
@pytest.mark.parametrize(("columns", "scale"), [(1, 1), (30, 1), (3, 1e120), (3, 1e-120)])
def test_far_tails_and_extreme_scales(kernel, columns, scale):
    rows, points = (
        rng.normal(size=(700, columns)),
        rng.normal(size=(8, columns)) * 10.0 ** np.arange(8)[:, None],
    )
    model = KernelDensity(bandwidth=0.3 * scale, kernel=kernel).fit(rows * scale)
    expected = log_density(cdist(points, rows) * scale, kernel, 0.3 * scale, columns)
    np.testing.assert_allclose(model.score_samples(points * scale), expected, rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize(("atol", "rtol"), [(0, 1e-3), (1e-3, 0), (50, 2)])
def test_tolerances_bound_the_error(metric, atol, rtol):
    model = KernelDensity(bandwidth=0.02, metric=metric, atol=atol, rtol=rtol).fit(X)
    expected = np.exp(log_density(METRICS[metric](Q, X), "gaussian", 0.02, 2))
    np.testing.assert_allclose(np.exp(model.score_samples(Q)), expected, rtol + 1e-11, atol)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("columns", [1, 2, 3, 4, 30])
def test_every_kernel_integrates_to_one(kernel, columns):
    sphere = 2 * math.pi ** (columns / 2) / math.gamma(columns / 2)
    end = 150 if kernel in ("gaussian", "exponential") else 1
    volume = (
        scipy.integrate.quad(lambda u: np.exp(PROFILES[kernel](u)) * u ** (columns - 1), 0, end)[0] * sphere
    )
    assert log_volume(kernel, 0.5, columns) == pytest.approx(math.log(volume * 0.5**columns), abs=1e-9)


def test_a_density_depends_on_no_other_query():
    model = KernelDensity(bandwidth=0.01, rtol=1e-2).fit(X)
    assert model.score_samples(Q)[40:60].tolist() == [model.score([point]) for point in Q[40:60]]


@pytest.mark.parametrize("settings", [{"bandwidth": "scott"}, {"bandwidth": "silverman", "kernel": "tophat"}])
@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3])
def test_rules_and_samples_are_scikit_learns(settings, weights):
    ours, theirs = (
        each.KernelDensity(**settings).fit(X, None, weights) for each in (nearkin, sklearn.neighbors)
    )
    assert ours.bandwidth_ == pytest.approx(theirs.bandwidth_)
    np.testing.assert_allclose(ours.sample(20, 3), theirs.sample(20, 3))


def test_a_bandwidth_search_is_scikit_learns():
    grid = {"bandwidth": [0.05, 0.1, 0.3]}
    ours, theirs = (GridSearchCV(each.KernelDensity(), grid).fit(Q) for each in (nearkin, sklearn.neighbors))
    np.testing.assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], 1e-6
    )


@pytest.mark.parametrize("mmap", [False, True])
def test_trees_and_densities_survive_pickle_and_saving(mmap, tmp_path):
    weights, frame = rng.random(len(X)), pd.DataFrame(X, columns=["a", "b"])
    for model, ask in [
        (KDTree(X.astype(np.float32), p=1), lambda tree: tree.query(Q, 2)),
        (BallTree(X, metric="haversine", sample_weight=weights), lambda tree: tree.kernel_density(Q, 0.1)),
        (KernelDensity(bandwidth="scott").fit(frame, None, weights), lambda model: model.score(frame[:9])),
    ]:
        expected = ask(model)
        nearkin.save(model, path := tmp_path / type(model).__name__)
        for twin in nearkin.load(path, mmap), pickle.loads(pickle.dumps(model)):
            assert type(twin) is type(model)
            np.testing.assert_array_equal(ask(twin), expected)


def test_an_estimator_can_be_fitted_on_a_tree():
    assert nearkin.NearestNeighbors().fit(KDTree(X)).kneighbors(X[7:8], 1)[1] == 7
