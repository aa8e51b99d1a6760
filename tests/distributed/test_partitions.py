"""Any partitioning gives one machine's answers. These run on Dask's local scheduler."""

import os
import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from search_reference import all_distances, make_values, nearest

import nearkin
from nearkin.distributed import Index, chunks
from nearkin.search.metrics import moments

METRICS = ("euclidean", "manhattan", "cosine", "hamming", "seuclidean", "mahalanobis", "canberra")


def assert_same(found, expected):
    for actual, wanted in zip(dask.compute(*found), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def scattered(random, values, is_known=True):
    """Cut at random places, often twice at one, and into two bands of columns."""
    cuts = np.sort(random.choice([0, 1, 2, *random.integers(len(values), size=4), len(values)], 6))
    sizes = np.diff(np.minimum([0, *cuts, len(values)], len(values)))
    array = da.from_array(values, (tuple(sizes.tolist()), -(-values.shape[1] // 2)))
    return array if is_known else array[da.ones(len(values), dtype=bool, chunks=array.chunks[:1])]


def test_empty_partitions():
    values = np.array([[0], [10], [11]])
    distances, ids = Index(da.from_array(values, ((1, 0, 2), 1))).search([9], 3)
    assert values[ids[0], 0].tolist() == [10, 11, 0]
    assert distances.tolist() == [[1, 2, 9]]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["normal", "grid", "copies", "offset"]),
    st.sampled_from(METRICS),
    st.booleans(),
)
def test_any_partitioning(seed, shape, metric, is_known):
    random = np.random.default_rng(seed)
    X, Q = make_values(random, shape, int(random.integers(12, 300)), 9, int(random.integers(2, 7)))
    one, many = nearkin.Index(X, metric), Index(scattered(random, X, is_known), metric)
    k = int(random.choice([1, 7, len(X) - 1]))
    radius = one.search(Q, k)[0][0, -1]
    for ours, theirs in (Q, Q), (scattered(random, Q, is_known), Q), (None, None):
        assert_same(many.search(ours, k), one.search(theirs, k))
        assert_same(many.within(ours, radius), one.within(theirs, radius))


def test_ties_across_many_partitions_and_blocks(monkeypatch):
    monkeypatch.setattr(chunks, "_BLOCK_VALUES", 500)
    random = np.random.default_rng(0)
    X, Q = random.integers(3, size=(2000, 4)), random.integers(3, size=(60, 4))
    index, radii = Index(da.from_array(X, (50, 4)), "manhattan"), random.integers(3, size=60)
    for queries in Q, da.from_array(Q, (45, 4)):
        assert_same(index.search(queries, 21), nearest(all_distances(X, Q, "manhattan"), 21))
        assert_same(index.within(queries, radii), nearkin.Index(X, "manhattan").within(Q, radii))


@pytest.mark.parametrize(("metric", "name"), [("seuclidean", "V"), ("mahalanobis", "VI")])
def test_what_is_learned_has_the_same_bits(monkeypatch, metric, name):
    monkeypatch.setattr(moments, "_BLOCK_VALUES", 350)
    random = np.random.default_rng(1)
    small = np.round(random.normal(size=(1001, 5)) @ random.normal(size=(5, 5)) * 2**10) / 2**10
    X = small + 1.7e9
    learned = nearkin.Index(X, metric).metric_params[name]
    expected = small.var(axis=0, ddof=1) if name == "V" else np.linalg.inv(np.cov(small.T))
    np.testing.assert_allclose(learned, expected, rtol=1e-10)
    for other in Index(scattered(random, X), metric), nearkin.Index(np.asfortranarray(X), metric):
        np.testing.assert_array_equal(other.metric_params[name], learned)


def test_constant_columns_drop_out_of_a_learned_covariance():
    X = np.random.default_rng(0).normal(size=(500, 30))
    X[:, ::3] = 0.1
    VI = Index(da.from_array(X, (70, 30)), "mahalanobis").metric_params["VI"]
    assert not VI[::3].any()
    assert nearkin.Index(X, "mahalanobis", method="scan").plan(X, 1).method == "scan"


def test_dask_queries_are_not_computed_until_asked():
    calls = []
    Q = da.from_delayed(dask.delayed(lambda: calls.append(1) or np.ones((3, 2)))(), (3, 2), float)
    index = Index(da.eye(2))
    answers = *index.search(Q, 2), *index.within(Q, 1)
    assert [answer.shape for answer in (answers[0], answers[1], answers[4])] == [(3, 2), (3, 2), (4,)]
    assert not calls
    assert answers[1].compute().tolist() == [[0, 1]] * 3


def test_other_inputs():
    X = np.random.default_rng(2).poisson(0.5, (40, 3)).astype(float)
    one, frame = nearkin.Index(X), dd.from_pandas(pd.DataFrame(X).astype({0: "Int64"}), npartitions=3)
    sparse = da.from_array(X, (15, 3)).map_blocks(scipy.sparse.csr_array)
    for rows in X, frame, sparse:
        index = Index(rows)
        for queries, plain in (frame, X), (da.from_array(X[0]), X[0]), (X[:0], X[:0]), (sparse.compute(), X):
            assert_same(index.search(queries, 4), one.search(plain, 4))
            assert_same(index.within(queries, 1), one.within(plain, 1))


def test_add_and_remove():
    X = np.random.default_rng(3).normal(size=(50, 3))
    one, many = nearkin.Index(X[:30], "seuclidean"), Index(da.from_array(X[:30], (10, 3)), "seuclidean")
    before, expected_before = many.search(da.from_array(X), 3), one.search(X, 3)
    assert_same([many.add(da.from_array(X[30:], (7, 3)))], [one.add(X[30:])])
    for index in one, many:
        index.remove([*range(10, 21), 49])
        with pytest.raises(ValueError, match="no row with id 10"):
            index.remove([3, 10])
        with pytest.raises(ValueError, match="NaN"):
            index.add([[0, np.nan, 0]])
    assert_same([many.ids, many.rows(), *many.search(None, 5)], [one.ids, one.rows(), *one.search(None, 5)])
    assert_same(before, expected_before)
    many.remove(many.ids)
    assert many.within(X[:2], 1)[2].tolist() == [0, 0, 0]


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_errors_name_the_row_in_the_whole_array(monkeypatch, metric):
    monkeypatch.setattr(chunks, "_BLOCK_VALUES", 12)
    X = np.random.default_rng(4).normal(size=(40, 3))
    index = Index(da.from_array(X, (10, 3)), metric)
    X[27, 1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 27, column 1"):
        Index(da.from_array(X, (10, 3)), metric)
    for Q in X, da.from_array(X, (10, 3)):
        with pytest.raises(ValueError, match="Q contains NaN at row 27, column 1"):
            dask.compute(index.search(Q, 1))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda X: Index(X).search(X, 7), "k is 7, but there are only 6"),
        (lambda X: Index(X).search(X[:, :1], 1), "rows of 2 columns"),
        (lambda X: Index(X).within(X, -1), "at least 0"),
        (lambda X: Index(X).within(X[X[:, 0] > 0], [1] * 6), "known chunk sizes"),
        (lambda X: Index(X[:, :0]), "X is empty"),
        (lambda X: Index(X[:, 0]), r"its shape is \(6,\)"),
        (lambda X: Index(X.astype(str)), "real numbers"),
        (lambda X: Index(X.map_blocks(lambda rows: rows[:1])), "has 1 rows, but the Dask array says 3"),
        (lambda X: Index(X, "euclidian"), "did you mean"),
        (lambda X: Index(X, "precomputed"), "use nearkin.Index"),
        (lambda X: Index(X, "minkowski", 3), "client must be"),
        (lambda X: pickle.dumps(Index(X)), "stay on the workers"),
    ],
)
def test_refusals(act, message):
    with pytest.raises(ValueError, match=message):
        act(da.ones((6, 2), chunks=(3, 2)))


def test_a_missing_extra_names_its_install_command():
    script = "import sys, nearkin; sys.modules['distributed'] = None; nearkin.distributed"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[dask]"' in result.stderr


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_subsets_and_updates_are_those_of_one_machine(metric):
    random = np.random.default_rng(0)
    X, Q = make_values(random, "grid", 90, 4, 3)
    one, many = nearkin.Index(X[:0], metric), Index(da.from_array(X[:0]), metric)
    for index in one, many:
        index.add(X if index is one else da.from_array(X, (40, 3)))
        index.remove([3, 50])
        index.update([80, 2, 41, 1], Q + 0.5)
        assert [row_id in index.build() for row_id in (2, 3, 90, "a")] == [True, False, False, False]
    np.testing.assert_array_equal(many.rows(), one.rows())
    radius = one.search(Q, 20)[0][0, -1]
    for among in [], [41], [85, 2, 1, 2], random.random(88) < 0.5, np.arange(90) < 45:
        for ours, theirs in (Q, Q), (da.from_array(Q, 3), Q), (None, None):
            assert_same(many.search(ours, 5, among=among), one.search(theirs, 5, among=among))
            assert_same(many.within(ours, radius, among=among), one.within(theirs, radius, among=among))


def test_query_planning_is_refused_by_name():
    script = "import nearkin, dask.array as da; nearkin.distributed.Index(da.ones((9, 2)))"
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "ValueError: nearkin cannot work with Dask's setting array.query-planning" in done.stderr
