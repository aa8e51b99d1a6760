"""Seeded random searches against the reference. NEARKIN_TEST_SCALE multiplies their number."""

import os

import numpy as np
import pytest
import scipy.sparse
from search_reference import LAYOUTS, SHAPES, all_distances, assert_exact, make_values, nearest

from nearkin import Index

SCALE = int(os.environ.get("NEARKIN_TEST_SCALE", "1"))
METRICS = (
    "euclidean",
    "cosine",
    "manhattan",
    "chebyshev",
    "minkowski",
    "weighted",
    "sqeuclidean",
    "seuclidean",
    "mahalanobis",
    "correlation",
    "hamming",
    "jaccard",
    "dice",
    "weighted_jaccard",
    "haversine",
    "nan_euclidean",
    "canberra",
    "inner_product",
    "braycurtis",
    "jensenshannon",
    "rogerstanimoto",
    "russellrao",
    "sokalsneath",
    "yule",
)
SPARSE_METRICS = (
    "euclidean",
    "cosine",
    "manhattan",
    "chebyshev",
    "sqeuclidean",
    "hamming",
    "jaccard",
    "dice",
    "inner_product",
)


def _draw(random, metric, shape):
    columns = 2 if metric == "haversine" else random.choice([1, 2, 3, 5, 8, 9, 16, 17, 33, 70, 130])
    rows = random.choice([1, 7, 65, 600, 1500, 5000 if columns < 20 else 1100])
    X, Q = make_values(random, shape, rows, random.choice([1, 3, 7, 20]), columns)
    params = {}
    if metric in ("minkowski", "weighted"):
        params["p"] = random.choice([0.5, 0.7, 1.5, 3, 2.2, 7, 200] + [1, 2, np.inf] * (metric == "weighted"))
    if metric == "weighted":
        metric, params["w"] = "minkowski", random.choice([0, 0.01, 1, 3, 50], columns)
    elif metric == "seuclidean":
        params["V"] = random.lognormal(size=columns)
    elif metric == "mahalanobis":
        mixing = random.normal(size=(columns, 2 * columns + 3))
        params["VI"] = mixing @ mixing.T
    elif metric in ("weighted_jaccard", "jensenshannon"):
        X, Q = (np.minimum(np.abs(values), 1e290) for values in (X, Q))  # It refuses larger ones.
    elif metric == "haversine":
        X, Q = (np.fmod(values, [np.pi / 2, np.pi]) for values in (X, Q))
    elif metric == "nan_euclidean":
        X, Q = (
            np.where(random.random(values.shape) < random.choice([0.1, 0.6]), np.nan, values)
            for values in (X, Q)
        )
    return X, Q, metric, params


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_and_method_is_exact(name):
    for seed in range(3 * len(SHAPES) * SCALE):
        random, shape = np.random.default_rng([seed, METRICS.index(name)]), SHAPES[seed // 3 % len(SHAPES)]
        X, Q, metric, params = _draw(random, name, shape)
        if shape != "extreme" and random.random() < 0.3 and np.nanmax(np.abs(X), initial=0) < 1e38:
            X = X.astype(np.float32)
        index = Index(
            X,
            metric,
            method=("scan", "tree", "auto")[seed % 3],
            n_jobs=int(random.integers(1, 4)),
            metric_params=params,
        )
        try:
            assert_exact(index, X, Q, min(len(X), int(random.choice([1, 2, 10, 40, 300]))), metric, **params)
        except AssertionError as error:
            error.add_note(f"seed {seed}, {shape}, {X.shape}, p = {params.get('p')}")
            raise


@pytest.mark.parametrize("metric", SPARSE_METRICS)
def test_sparse_rows_give_the_same_bits_as_dense_ones(metric):
    for seed in range(len(SHAPES) * SCALE):
        random = np.random.default_rng(seed)
        X, Q, _, _ = _draw(random, metric, SHAPES[seed % len(SHAPES)])
        X, Q = (values * (random.random(values.shape) < random.choice([0.03, 0.3])) for values in (X, Q))
        k, sparse = min(len(X), int(random.choice([1, 10, 100]))), Index(scipy.sparse.coo_array(X), metric)
        np.testing.assert_array_equal(
            sparse.search(scipy.sparse.csc_matrix(Q), k), Index(X, metric).search(Q, k)
        )
        assert_exact(sparse, X, Q, k, metric)


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "g"]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_dtype_and_layout(dtype, layout):
    values = np.random.default_rng(0).integers(-120, 120, size=(340, 11))
    values = values > 0 if dtype == "?" else values + 120 * (dtype[0] == "u")
    X, Q = (LAYOUTS[layout](part.astype(dtype)) for part in (values[:300], values[300:]))
    squares = all_distances(values[:300], values[300:], "sqeuclidean")
    np.testing.assert_array_equal(Index(X, method="scan").search(Q, 7), nearest(np.sqrt(squares), 7))


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "manhattan", "hamming", "nan_euclidean", "inner_product"]
)
@pytest.mark.parametrize(("rows", "columns"), [(300, 1025), (200, 5000), (30, 200_000)])
def test_wide_rows_overflow_no_accumulator(metric, rows, columns):
    # Every value is at an end of the range, which gives the largest sums.
    random = np.random.default_rng(columns)
    values = np.where(random.random((rows + 3, columns)) < random.random((rows + 3, 1)), 1.0, -1.0)
    for method in ("scan", "tree") if columns <= 5000 else ("scan",):
        assert_exact(Index(values[3:], metric, method=method), values[3:], values[:3], 5, metric)


@pytest.mark.parametrize(
    ("columns", "shape"), [(2, "normal"), (3, "grid"), (7, "heavy"), (40, "clumps"), (40, "sorted")]
)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_many_batches_agree_across_methods_and_threads(metric, columns, shape):
    X, Q = make_values(np.random.default_rng(1), shape, 12_000, 700, columns)
    expected = Index(X, metric, method="scan", n_jobs=1).search(Q, 12)
    np.testing.assert_allclose(
        expected[0][::50], nearest(all_distances(X, Q[::50], metric), 12)[0], rtol=1e-12
    )
    for method, n_jobs in ("tree", 1), ("tree", 3), ("auto", 2):
        np.testing.assert_array_equal(Index(X, metric, method=method, n_jobs=n_jobs).search(Q, 12), expected)


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "canberra"])
@pytest.mark.parametrize("method", ["scan", "tree"])
@pytest.mark.parametrize("levels", [3, 50])
def test_searching_itself_leaves_each_row_out_by_id(metric, method, levels):
    X = np.random.default_rng(2).integers(levels, size=(1300, 3))
    index = Index(X, metric, method=method)
    distances, ids = index.search(X, len(X))
    is_other = ids != np.arange(len(X))[:, None]
    distances, ids = (values[is_other].reshape(len(X), -1) for values in (distances, ids))
    np.testing.assert_array_equal(index.search(None, 6), (distances[:, :6], ids[:, :6]))
    radius = np.median(distances[:, 5])
    np.testing.assert_array_equal(index.within(None, radius)[1], ids[distances <= radius])


@pytest.mark.parametrize("metric", ["chebyshev", "manhattan", "euclidean", "hamming", "russellrao"])
@pytest.mark.parametrize("method", ["scan", "tree"])
def test_among_many_ties_the_lowest_ids_win(metric, method):
    random = np.random.default_rng(3)
    X, Q = random.integers(3, size=(9000, 14)).astype(float), random.integers(3, size=(6, 14))
    assert_exact(Index(X, metric, method=method), X, Q, 30, metric)
    assert_exact(Index(X, metric, method=method), X, Q + 0.25 * random.random(Q.shape), 30, metric)
    X[8000:] += 0.25 * (Q[0] - X[8000:])
    assert_exact(Index(X, metric, method=method), X, Q, 30, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_few_queries_glance_at_rows_without_codes(metric):
    for seed in range(2 * len(SHAPES) * SCALE):
        random, shape = np.random.default_rng(seed), SHAPES[seed // 2 % len(SHAPES)]
        X, Q = make_values(random, shape, 2003, 3, random.choice([1, 7, 16, 17, 50]))
        if seed % 2:
            scale = random.choice([1e-40, 1e-20, 1e-14, 1, 1, 1e13, 1e20]) / max(np.abs(X).max(), 1e-300)
            X, Q = (
                (X * scale).astype(np.float32),
                (Q * scale).astype(random.choice(["f4", "f8"]) if scale < 1 else "f8"),
            )
        assert Index(X, metric).plan(Q, 5).glances
        distances, ids = Index(X, metric).search(Q, len(X))
        np.testing.assert_array_equal(Index(X, metric).search(Q, 5), (distances[:, :5], ids[:, :5]))
        np.testing.assert_array_equal(
            Index(X, metric).count(Q, distances[:, 9]), (distances <= distances[:, 9:10]).sum(axis=1)
        )


def test_a_tree_for_few_queries_has_no_codes_until_more_come():
    X, Q = make_values(np.random.default_rng(0), "dominant", 30_000, 3000, 20)
    index, scan, is_allowed = Index(X, method="tree"), Index(X, method="scan"), X[:, 1] > -1
    assert index.plan(Q[:200], 5).glances
    for among in None, is_allowed:
        np.testing.assert_array_equal(
            index.search(Q[:50], 5, among=among), scan.search(Q[:50], 5, among=among)
        )
    assert not index.plan(Q, 5).glances
