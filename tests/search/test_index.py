"""The index's interface: errors, general metrics, plans, memory and interrupts."""

import _thread
import multiprocessing
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from search_reference import all_distances, nearest

from nearkin import Index
from nearkin.search import queries, segments
from nearkin.search.threads import thread_count

ROWS = np.random.default_rng(0).random((300, 4))


def with_value(value):
    rows = np.zeros((40_000, 4), np.asarray(value).dtype)
    rows[39_000, 2] = value
    return rows


@pytest.mark.parametrize(("call", "message"), [
    (lambda: Index(with_value(np.nan)), "X contains NaN at row 39000, column 2"),
    (lambda: Index(with_value(np.nan), "seuclidean"), "NaN at row 39000"),
    (lambda: Index(with_value(np.inf), "nan_euclidean"), "infinity at row 39000"),
    (lambda: Index(scipy.sparse.csc_array(with_value(np.nan))), "NaN at row 39000, column 2"),
    (lambda: Index(ROWS).search(with_value(-np.inf), 1), "Q contains infinity at row 39000, column 2"),
    (lambda: Index(np.ma.masked_equal([[1, 2]], 2)), "NaN at row 0, column 1"),
    (lambda: Index(with_value(-1), "weighted_jaccard"), "-1 at row 39000.*Negative"),
    (lambda: Index(with_value(1.7e308), "weighted_jaccard"), "above 1e290"),
    (lambda: Index(ROWS * 1e200, "mahalanobis"), "variance of X overflows"),
    (lambda: Index(with_value(2**60), "hamming"), "renumber"),
    (lambda: Index([[51.5, -0.1]], "haversine"), "radians"),
    (lambda: Index(ROWS, "haversine"), "2 dimensions"),
    (lambda: Index(ROWS).search([1, 2], 1), "Q has 2 columns, but the index has 4"),
    (lambda: Index(ROWS).add(np.ones((2, 2, 4))), "one row or a matrix"),
    (lambda: Index([]), "empty"),
    (lambda: Index(np.radians([[-122.4, 37.8]]), "haversine"), "row 0, column 0: a latitude.*may be swapped"),
    (lambda: Index([[0, 3]], "haversine").search([[0, 0], [2, 1]], 1), "row 1, column 0: a latitude"),
    (lambda: Index([1, 2, 3]), "2 dimensions"),
    (lambda: Index([[1, 2], [3]]), "equally long"),
    (lambda: Index([["a"]]), "real numbers"),
    (lambda: Index([[1j]]), "real numbers"),
    (lambda: Index(ROWS[:3]).search(ROWS, 5), "k is 5, but there are only 3 rows"),
    (lambda: Index(ROWS[:3]).search(None, 3), "only 2 rows"),
    (lambda: Index(ROWS).search(ROWS, 0), "at least 1"),
    (lambda: Index(ROWS).search(ROWS, 2.0), "whole number"),
    (lambda: Index(ROWS).within(ROWS, np.nan), "radius must be"),
    (lambda: Index(ROWS).within(ROWS, [1, 2]), "one for each of the 300"),
    (lambda: Index(ROWS, "euclidian"), "unknown metric 'euclidian': did you mean 'euclidean'"),
    (lambda: Index(ROWS, "minkowski", p=0), "p must be"),
    (lambda: Index(ROWS, "cosine", metric_params={"V": 1}), "no parameter 'V'"),
    (lambda: Index(ROWS, metric_params={"w": [1, 1, -1, 1]}), "negative"),
    (lambda: Index(ROWS, method="ball"), "unknown method"),
    (lambda: Index(ROWS, n_jobs=0), "n_jobs"),
    (lambda: Index(ROWS, "precomputed"), "square"),
    (lambda: Index(scipy.sparse.csr_array(ROWS), "correlation"), "sparse"),
    (lambda: Index(scipy.sparse.csr_array((np.ones(4), [0, 1, 0, 1], [0, 2, 4, 0]), (3, 2))), "damaged"),
    (lambda: Index(ROWS, lambda a, b: np.nan).search(ROWS[0], 1), "NaN between query 0 and row 0"),
    (lambda: Index(np.zeros((10**6, 1))).search(None, 500_000), "GB of memory"),
    (lambda: Index(np.zeros((10**6, 1))).within(None, 1), "rows over all queries.*GB of memory"),
])  # fmt: skip
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "metric",
    ["braycurtis", "canberra", "jensenshannon", "seuclidean", "mahalanobis", "correlation", "cityblock"],
)
def test_definitions_are_scipys(metric):
    learned = {
        "seuclidean": {"V": ROWS.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(ROWS.T))},
    }
    expected = nearest(cdist(ROWS[:20] + 0.1, ROWS, metric, **learned.get(metric, {})), 5)
    np.testing.assert_allclose(Index(ROWS, metric).search(ROWS[:20] + 0.1, 5), expected, atol=1e-12)


def test_a_saved_index_with_latitudes_past_the_poles_still_answers():
    rows = np.random.default_rng(0).uniform(-2 * np.pi, 2 * np.pi, (3000, 2))
    rows[:5] = [[np.pi / 2, 0], [-np.pi / 2, 1], [0, np.pi], [0, -np.pi], [1e-9, 0]]
    state = Index(rows, method="tree").export_state() | {"metric": "haversine"}
    distances, ids = Index.from_state(state).search(rows[:50], 20)
    expected = all_distances(rows, rows[:50], "haversine")
    np.testing.assert_allclose(distances, nearest(expected, 20)[0], rtol=1e-11)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, ids, axis=1), rtol=1e-11)


def test_proportional_rows_are_one_distribution():
    rows = np.arange(1, 200)[:, None] * [1 / 3, 0.7]
    assert Index(rows, "jensenshannon").search(rows, 199)[0].max() < 1e-7


def test_callables_and_precomputed_distances():
    expected = Index(ROWS, "manhattan").search(None, 3)
    scaled = Index(ROWS, lambda a, b, by: np.abs(a - b).sum() * by, metric_params={"by": 1})
    for index in scaled, Index(cdist(ROWS, ROWS, "cityblock"), "precomputed"):
        np.testing.assert_allclose(index.search(None, 3), expected)


def test_a_callable_may_edit_its_arguments():
    def in_place(a, b):
        a -= b
        return np.abs(a).sum()

    np.testing.assert_allclose(
        Index(ROWS, in_place).search(ROWS[:5], 3), Index(ROWS, "l1").search(ROWS[:5], 3)
    )


def test_no_queries():
    assert [part.shape for part in Index(ROWS).search(ROWS[:0], 3)] == [(0, 3), (0, 3)]
    assert [part.tolist() for part in Index(ROWS).within([], 1)] == [[], [], [0]]


def test_the_index_owns_its_rows():
    rows = ROWS.copy()
    index = Index(rows)
    rows[:] = 0
    assert index.search(ROWS[5], 1)[1] == 5
    assert not index.rows().flags.writeable


def test_crowded_queries_in_a_radius_search():
    rows = np.concatenate([np.linspace(0, 1e-3, 3000), np.arange(1, 2000)])[:, None]
    asked = rows[2998:]
    _, ids, offsets = Index(rows).within(asked, 0.5)
    assert np.diff(offsets).tolist() == [3000, 3000] + [1] * 1999
    assert ids[offsets[:-1]].tolist() == list(range(2998, 4999))


def test_very_wide_sparse_rows_stay_sparse():
    rows = scipy.sparse.csr_array(([1, 1, 1, 2], [5, 2**30, 7, 2**30], [0, 2, 3, 4]), shape=(3, 2**31 - 1))
    assert Index(rows, "manhattan").search(None, 1)[1].ravel().tolist() == [2, 0, 0]


def test_blocks_of_queries_and_of_rows_change_nothing(monkeypatch, capsys):
    rows = np.random.default_rng(1).integers(9, size=(2500, 4))
    asked = np.asfortranarray(rows[:700], np.float16)

    def answers(index):
        return (
            index.search(asked, 4, progress=True),
            index.search(None, 4),
            index.within(asked, 1),
            index.within(None, 1),
        )

    expected = answers(Index(rows))
    monkeypatch.setattr(queries, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(segments, "_MOST_VALUES", 1)
    np.testing.assert_equal(answers(Index(rows)), expected)
    assert "100%" in capsys.readouterr().err
    asked[600, 1] = np.nan
    with pytest.raises(ValueError, match="row 600, column 1"):
        Index(rows).search(asked, 1)


def test_plans_follow_the_data_and_the_queries():
    random = np.random.default_rng(0)
    noise = random.normal(size=(30_000, 64))
    flat = np.hstack([noise[:, :2], np.ones((30_000, 14))])
    assert Index(noise).plan(noise[0], 5).method == "loop"
    assert Index(noise).plan(noise[:3000], 5).method == "scan"
    assert Index(noise[:, :12], "chebyshev").plan(100 * noise[:300, :12], 5).method == "tree"
    assert Index(noise[:, :2] @ noise[:2]).plan(None, 5).method == "tree"
    assert Index(flat).plan(flat[:60], 5).method == "scan"
    assert Index(flat).plan(None, 5).method == "tree"
    assert "dimensions" in Index(flat).plan(None, 5).reason


@pytest.mark.parametrize(("columns", "method"), [(3, "tree"), (64, "scan"), (64, "tree")])
def test_memory_is_the_input_and_little_more(columns, method):
    rows = np.random.default_rng(0).random((100_000, columns), np.float32)
    Index(rows, method=method).search(rows[:2000], 5)  # Compiles.
    tracemalloc.start()
    index = Index(rows, method=method, n_jobs=1)
    index.search(rows[:2000], 5)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < rows.nbytes + 2.3 * rows.size + 32 * len(rows)
    assert peak < held + 20e6


def test_ctrl_c_ends_a_search_that_would_take_hours():
    rows = np.random.default_rng(0).random((200_000, 64))
    index = Index(rows, "minkowski", p=0.3)
    expected = index.search(rows[0], 1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        index.search(rows, 1)
    signal.signal(signal.SIGINT, previous)
    assert index.search(rows[0], 1) == expected


def _search_in_child(results):
    results.put(Index(ROWS.repeat(40, axis=0)).search(None, 3)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_fork_after_use():
    expected = Index(ROWS.repeat(40, axis=0)).search(None, 3)[1]
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=_search_in_child, args=(results,), daemon=True).start()
    np.testing.assert_array_equal(results.get(timeout=120), expected)


def test_pickling_keeps_ids_and_learned_values():
    index = Index(ROWS, "seuclidean")
    index.remove([0, 299])
    copy = pickle.loads(pickle.dumps(index))
    assert copy.add(ROWS[:2] * 9).tolist() == index.add(ROWS[:2] * 9).tolist() == [300, 301]
    np.testing.assert_array_equal(copy.search(None, 3), index.search(None, 3))


def test_thread_count_honours_omp(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


def test_counts_are_the_sizes_of_a_radius_search():
    index = Index(ROWS)
    for asked in None, ROWS[:40], ROWS[:0]:
        np.testing.assert_array_equal(index.count(asked, 0.3), np.diff(index.within(asked, 0.3)[2]))


def test_a_removed_row_of_precomputed_distances_leaves_no_column():
    index = Index(cdist(ROWS, ROWS), "precomputed")
    index.remove(7)
    saved = pickle.dumps(index)
    assert cdist(ROWS[:1], ROWS[7:8]).tobytes() not in saved
    np.testing.assert_array_equal(pickle.loads(saved).search(None, 3), index.search(None, 3))


def test_weights_that_no_kernel_takes_go_to_scipy():
    weights = {"w": np.arange(1.0, 5)}
    index = Index(ROWS, "canberra", metric_params=weights)
    expected = nearest(cdist(ROWS[:9], ROWS[100:], "canberra", **weights), 3)
    np.testing.assert_array_equal(
        index.search(ROWS[:9], 3, among=range(100, 300)), (expected[0], expected[1] + 100)
    )
