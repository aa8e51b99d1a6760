"""A search at a stated recall finds that share of the true neighbours, whatever it is asked."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import nearkin
from nearkin import Index, distributed
from nearkin.search.lists import searcher

METRICS = ["euclidean", "cosine", "inner_product"]
ROWS, WIDTH = 16_000, 96


def embeddings(count, seed):
    """Overlapping topics, in a few leading directions, with lengths that vary."""
    shared, random = np.random.default_rng(0), np.random.default_rng(seed)
    topics, mixing = shared.normal(size=(40, 14)), shared.normal(size=(14, WIDTH))
    latent = topics[random.integers(40, size=count)] + random.normal(size=(count, 14))
    rows = latent @ mixing + 0.5 * random.normal(size=(count, WIDTH))
    return (rows * random.lognormal(0, 0.15, (count, 1))).astype(np.float32)


X, Q = embeddings(ROWS, 1), embeddings(400, 2)
NOISE = np.random.default_rng(3).normal(size=Q.shape)


@pytest.fixture(autouse=True)
def lists_always_pay(monkeypatch):
    """At a size that tests can afford, the exact search would rightly be chosen."""
    monkeypatch.setattr(searcher.ListSearcher, "_useful_share", lambda _: 0.6)


@cache
def built(metric, recall=0.9):
    index = Index(X, metric, recall=recall).build()
    assert index.plan(Q, 10).method == "lists"
    return index


def all_distances(metric, queries, rows):
    queries, rows = np.asarray(queries, float), np.asarray(rows, float)
    if metric == "cosine":
        queries, rows = (values / np.linalg.norm(values, axis=1, keepdims=True) for values in (queries, rows))
        return 1 - queries @ rows.T
    if metric == "inner_product":
        return -queries @ rows.T
    return np.sqrt(
        np.maximum((queries**2).sum(axis=1)[:, None] + (rows**2).sum(axis=1) - 2 * queries @ rows.T, 0)
    )


def recall_of(index, queries, k, among=None):
    """Also checks that the distances are those of the ids, and in order."""
    distances, ids = index.search(queries, k, among=among)
    allowed = index.ids if among is None else index.ids[among]
    true = all_distances(index.metric, queries, index.rows(allowed))
    assert np.isin(ids, allowed).all()
    assert (np.diff(np.sort(ids)) > 0).all()
    assert (np.diff(distances) >= 0).all()
    found = np.take_along_axis(true, np.searchsorted(allowed, ids), axis=1)
    np.testing.assert_allclose(distances, found, rtol=1e-9, atol=1e-5)
    return (found <= np.partition(true, k - 1)[:, k - 1 : k]).mean()


def assert_same(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def test_a_lower_recall_skips_more_rows():
    stated = np.array([0.6, 0.9, 0.99])
    found = np.array([recall_of(built("euclidean", recall), Q, 10) for recall in stated])
    assert (found >= stated - 0.02).all()
    assert found[0] < found[1] < found[2]


@pytest.mark.parametrize("metric", METRICS)
def test_any_k(metric):
    for k, count in (1, 400), (4, 400), (60, 100), (700, 10), (ROWS, 1):
        assert recall_of(built(metric), Q[:count], k) >= 0.88


@pytest.mark.parametrize("metric", METRICS)
def test_queries_unlike_the_rows(metric):
    for queries in NOISE, 30 * NOISE, Q + 5, -Q, Q / 10, 20 * Q, (Q + Q[::-1]) / 2, np.abs(Q):
        assert recall_of(built(metric), queries[:200], 10) >= 0.88


@pytest.mark.parametrize("metric", METRICS)
def test_within_a_subset(metric):
    draws = np.random.default_rng(4).random(ROWS)
    for among in draws < 0.5, draws < 0.05, draws < 0.002, X[:, 0] > 3, (X[:, 1] < 0) | (draws < 0.01):
        assert recall_of(built(metric), Q[:200], 10, among) >= 0.88
    assert built(metric).search(Q, 10, among=[5, 3])[1].shape == (len(Q), 2)


def test_after_adding_removing_and_updating():
    index, queries = copy.copy(built("euclidean")), np.vstack([Q[:100], Q[100:200] + 4])
    for change in (
        lambda: index.remove(np.flatnonzero(X[:, 2] > 4)),
        lambda: index.add(embeddings(500, 5) + 4),
        lambda: index.update(index.ids[:300], embeddings(300, 6)),
        lambda: index.add(embeddings(9000, 7) + 4),
        lambda: index.remove(index.ids[::2]),
    ):
        change()
        assert recall_of(index, queries, 10) >= 0.88


def test_stored_rows_are_left_out_of_their_own_answers():
    index = copy.copy(built("euclidean"))
    index.remove(np.arange(0, ROWS, 7))
    distances, ids = index.search(None, 3)
    assert (ids != index.ids[:, None]).all()
    true = np.sort(all_distances("euclidean", index.rows()[:300], index.rows()))[:, 3:4]
    assert (distances[:300] <= true + 1e-6).mean() >= 0.88


@pytest.mark.parametrize("metric", METRICS)
def test_batches_and_threads_change_no_answer(metric):
    queries = np.vstack([Q[:150], 3 * NOISE[:30]])
    distances, ids = built(metric).search(queries, 10)
    index = Index(X, metric, recall=0.9, n_jobs=3)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda query: index.search(query, 10), queries))
    assert_same(map(np.vstack, zip(*alone, strict=True)), (distances, ids))
    assert_same(index.search(queries[::-1], 10), (distances[::-1], ids[::-1]))


@pytest.mark.parametrize("metric", METRICS)
def test_a_loaded_index_answers_alike_without_clustering(metric, tmp_path, monkeypatch):
    index = copy.copy(built(metric))
    index.remove(np.flatnonzero(X[:, 0] > 4))
    index.add(Q[:20] + 1)
    nearkin.save(index, tmp_path / "index.nearkin")
    monkeypatch.delattr(searcher, "cluster")
    for loaded in nearkin.load(tmp_path / "index.nearkin"), pickle.loads(pickle.dumps(index)):
        assert loaded.recall == 0.9
        for k, among in (10, None), (70, None), (10, index.ids[::9]):
            assert_same(loaded.search(Q, k, among=among), index.search(Q, k, among=among))


def test_saving_before_any_search_changes_no_answer():
    index = Index(X, recall=0.9)
    index.remove(np.arange(2000))
    assert_same(pickle.loads(pickle.dumps(index)).search(Q, 10), index.search(Q, 10))


@pytest.mark.parametrize(("name", "change"), [
    ("homes", lambda homes: homes + 1), ("homes", lambda homes: homes[1:]),
    ("centres", lambda centres: centres[:, 1:]), ("spreads", lambda spreads: spreads[1:]),
])  # fmt: skip
def test_damaged_clusters_are_refused(name, change):
    state = built("euclidean").export_state()
    saved = state["segments"][0]["searcher"]
    saved[name] = change(saved[name])
    with pytest.raises(ValueError, match="stored clusters"):
        Index.from_state(state)


def test_copies_and_zero_rows():
    rows = X[np.random.default_rng(5).integers(ROWS, size=2 * ROWS)]
    rows[:3000] = 0
    index, exact = Index(rows, "cosine", recall=0.9), Index(rows, "cosine")
    assert index.plan(Q, 10).method == "lists"
    for among in None, np.arange(len(rows)) % 3 == 0, np.arange(2990, 3030):
        distances, ids = index.search(Q, 10, among=among)
        assert (np.diff(np.sort(ids)) > 0).all()
        assert (distances <= exact.search(Q, 10, among=among)[0][:, -1:]).mean() >= 0.88
    assert_same(index.search(np.zeros(WIDTH), 10), exact.search(np.zeros(WIDTH), 10))


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
@pytest.mark.parametrize("change", [
    lambda rows: rows + 1e9, lambda rows: rows * 1e-100, lambda rows: rows * 1e140,
    lambda rows: rows + 1e4 * (rows[:, :1] > 0), lambda rows: rows * np.where(rows[:, :1] > 11, 1e100, 1),
])  # fmt: skip
def test_awkward_values(metric, change):
    rows, queries = change(X[:9000].astype(float)), change(Q[:150].astype(float))
    kth = Index(rows, metric).search(queries, 10)[0][:, -1:]
    assert (Index(rows, metric, recall=0.9).search(queries, 10)[0] <= kth).mean() >= 0.88


def test_a_query_too_large_to_place_reads_every_list():
    queries = NOISE[:3] * 1e150
    assert_same(built("euclidean").search(queries, 10), Index(X).search(queries, 10))


def test_radius_searches_stay_exact():
    assert_same(built("euclidean").within(Q, 25), Index(X).within(Q, 25))


@pytest.mark.parametrize(("rows", "metric", "recall"), [
    (X, "manhattan", 0.5), (X, "euclidean", 1), (X[:3000], "euclidean", 0.5),
    (scipy.sparse.csr_array(X[:500]), "cosine", 0.5),
    (np.random.default_rng(6).normal(size=(9000, WIDTH)), "euclidean", 0.95),
], ids=["another metric", "all", "few rows", "sparse", "noise"])  # fmt: skip
def test_searched_exactly(rows, metric, recall):
    index = Index(rows, metric, recall=recall)
    assert index.plan(Q, 10).method != "lists"
    assert_same(index.search(Q[:50], 10), Index(rows, metric).search(Q[:50], 10))


def test_few_columns_keep_their_tree(monkeypatch):
    monkeypatch.undo()
    assert Index(X[:, :3], recall=0.5).build().plan(Q[:, :3], 10).method == "tree"


@pytest.mark.parametrize("recall", [0, -0.5, 95, float("nan"), "0.9", True])
def test_a_recall_must_be_a_share(recall):
    with pytest.raises(ValueError, match="recall must be"):
        Index(X[:10], recall=recall)


def test_a_memory_map_is_searched_in_place(tmp_path):
    expected = built("euclidean").search(Q, 10)
    np.save(tmp_path / "rows.npy", X)
    Index(
        np.load(tmp_path / "rows.npy", mmap_mode="r"), recall=0.9
    ).build()  # Compiling is not to be counted.
    tracemalloc.start()
    try:
        index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), recall=0.9).build()
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < X.nbytes * (0.5 if index._segments[0].searcher._reader.layout.coder.levels < 128 else 0.8)
    assert_same(index.search(Q, 10), expected)


def test_over_dask():
    rows = np.vstack([X, embeddings(9000, 8)])
    index = distributed.Index(da.from_array(rows, ((ROWS, 9000), WIDTH)), recall=0.8)
    assert 0.78 <= (index.search(Q, 10)[0] <= Index(rows).search(Q, 10)[0][:, -1:]).mean() < 1
