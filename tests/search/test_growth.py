"""Adding and removing rows answers as a rebuild would."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

from nearkin import Index


@pytest.mark.parametrize(("metric", "method", "form"), [
    ("euclidean", "auto", np.asarray), ("euclidean", "tree", np.asarray), ("manhattan", "scan", np.asarray),
    ("cosine", "tree", np.asarray), ("canberra", "auto", np.asarray),
    ("cosine", "auto", scipy.sparse.csr_array),
])  # fmt: skip
@pytest.mark.parametrize("levels", [2, 40])
def test_random_changes_equal_a_rebuild(metric, method, form, levels):
    random = np.random.default_rng(levels)
    rows = random.integers(levels, size=(1500, 4)).astype(float)
    index, is_live = Index(form(rows.astype(np.uint8)), metric, method=method), np.ones(1500, bool)
    for _ in range(25):
        if random.random() < 0.5:
            more = random.integers(levels, size=(random.choice([1, 5, 150]), 4)) * random.choice(
                [1, 1, -0.5, 1e9]
            )
            assert index.add(form(more)).tolist() == list(range(len(rows), len(rows) + len(more)))
            rows, is_live = np.vstack([rows, more]), np.append(is_live, [True] * len(more))
        else:
            doomed = np.flatnonzero(is_live & (random.random(len(rows)) < random.choice([0.002, 0.15])))
            index.remove(doomed)
            is_live[doomed] = False
        ids, rebuilt = np.flatnonzero(is_live), Index(rows[is_live], metric, method="scan")
        np.testing.assert_array_equal(index.ids, ids)
        for queries in None, rows[-30:]:
            distances, places = rebuilt.search(queries, 6)
            np.testing.assert_array_equal(index.search(queries, 6), (distances, ids[places]))
        np.testing.assert_array_equal(
            index.within(rows[-30:], 0.3)[1], ids[rebuilt.within(rows[-30:], 0.3)[1]]
        )


def test_single_adds_leave_few_segments_and_keep_the_large_one():
    rows = np.random.default_rng(0).random((45_000, 2))
    index = Index(rows[:40_001])
    first = index._segments[0]
    for row in rows[40_001:]:
        index.add(row)
        assert len(index._segments) <= 5
    assert index._segments[0] is first
    np.testing.assert_array_equal(index.rows([44_000, 3, 40_500]), rows[[44_000, 3, 40_500]])


def test_a_refused_change_loses_nothing():
    index = Index([[1.0], [2.0]])
    with pytest.raises(ValueError, match="no row with id 7"):
        index.remove([0, 7])
    with pytest.raises(ValueError, match="NaN"):
        index.add([[3], [np.nan]])
    assert index.ids.tolist() == [0, 1]


def test_an_emptied_index_fills_again_with_new_ids():
    index = Index([[1.0], [2.0]])
    index.remove({0, 1})
    assert index.within([0], 9)[2].tolist() == [0, 0]
    assert index.rows().shape == (0, 1)
    assert index.add([5]).tolist() == index.search([0], 1)[1][0].tolist() == [2]


def test_searches_from_many_threads_while_one_adds():
    rows = np.random.default_rng(0).random((6000, 3))
    index, expected = Index(rows), Index(rows).search(rows[:200], 5)

    def search():
        for _ in range(30):
            np.testing.assert_array_equal(index.search(rows[:200], 5), expected)

    with ThreadPoolExecutor(4) as pool:
        searches = [pool.submit(search) for _ in range(4)]
        for row in rows[:2000]:
            index.add(row + 10)
        for running in searches:
            running.result()
    assert len(index) == 8000
