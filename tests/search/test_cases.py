"""Small inputs on which other tools are known to go wrong."""

import numpy as np
import pytest
import scipy.sparse

from nearkin import Index

pytestmark = pytest.mark.parametrize("method", ["auto", "scan", "tree"])


def search(rows, query, k, method, **settings):
    distances, ids = Index(rows, method=method, **settings).search(query, k)
    return distances[0].tolist(), ids[0].tolist()


@pytest.mark.parametrize("columns", [1, 20])
def test_a_large_offset_cancels_nothing(method, columns):
    rows = np.zeros((4, columns))
    rows[:, 0] = 1.7e9 + np.array([9, 5, 1, 0])
    assert search(rows[:3], rows[3], 1, method) == ([1], [2])


@pytest.mark.parametrize("batch", [1, 1000])
def test_batch_size_changes_nothing(method, batch):
    rows = np.zeros((4, 128), np.float32)
    rows[:, 0] = [30003, 30002, 30001, 30000]
    distances, ids = Index(rows[:3], method=method).search(rows[3:].repeat(batch, axis=0), 3)
    assert (distances == [1, 2, 3]).all()
    assert (ids == [2, 1, 0]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "minkowski", "nan_euclidean"])
def test_a_row_is_at_zero_from_itself(method, metric):
    row = [0.1, 0.2, 0.2]
    assert search([row], row, 1, method, metric=metric, p=3) == ([0], [0])
    assert Index([row], metric, method=method).within(row, 0)[1].tolist() == [0]


def test_small_angles_survive(method):
    distances, ids = search(np.float32([[1, 2e-4], [1, 1e-4], [1, 0]]), [1, 0], 3, method, metric="cosine")
    assert ids == [2, 1, 0]
    assert distances == pytest.approx([0, 5e-9, 2e-8], rel=1e-6, abs=0)


def test_high_powers_do_not_overflow(method):
    assert search([[900], [500], [100]], [0], 2, method, metric="minkowski", p=200) == ([100, 500], [2, 1])


def test_narrow_integers_do_not_wrap(method):
    assert search(np.uint8([[250], [60]]), np.uint8([10]), 1, method) == ([50], [1])


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_equal_distances_go_to_the_lowest_ids(method, n_jobs):
    rows = np.random.default_rng(0).integers(3, size=(2000, 4))
    expected = np.argsort(((rows[:300, None] - rows) ** 2).sum(axis=2), kind="stable")
    for k in 5, 21, 70:
        np.testing.assert_array_equal(
            Index(rows, method=method, n_jobs=n_jobs).search(rows[:300], k)[1], expected[:, :k]
        )


def test_copies_are_neighbours_but_the_row_itself_is_not(method):
    assert Index([[4], [4], [4], [8]], method=method).search(None, 2)[1].tolist() == [
        [1, 2],
        [0, 2],
        [0, 1],
        [0, 1],
    ]


def test_masses_of_copies(method):
    rows = np.repeat([[0, 0], [1, 1]], 25_000, axis=0)
    ids = Index(rows, method=method).search(None, 2)[1]
    assert ids[[0, 7, 25_001, -1]].tolist() == [[1, 2], [0, 1], [25_000, 25_002], [25_000, 25_001]]


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_zero_vector_is_at_one_from_every_row(method, form):
    distances, ids = Index(form([[3, 4], [0, 0]]), "cosine", method=method).search([[0, 0], [3, 4]], 2)
    assert distances.tolist() == [[1, 1], [0, 1]]
    assert ids.tolist() == [[0, 1], [0, 1]]


def test_jaccard_on_counts(method):
    assert search([[9, 1], [2, 7]], [2, 7], 2, method, metric="jaccard") == ([0, 0], [0, 1])
    assert search([[9, 1], [2, 7]], [2, 7], 2, method, metric="weighted_jaccard") == ([0, 13 / 16], [1, 0])


def test_rows_with_no_shared_column_are_infinitely_far(method):
    rows = [[np.nan, 2], [1, np.nan]]
    assert search(rows, [3, np.nan], 2, method, metric="nan_euclidean") == ([2 * 2**0.5, np.inf], [1, 0])
