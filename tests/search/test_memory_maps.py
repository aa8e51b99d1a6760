"""A read-only memory map is searched in place, with the answers of the same rows in memory."""

import tracemalloc

import numpy as np
import pytest

import nearkin
from nearkin.search import segments
from nearkin.search.metrics import moments

random = np.random.default_rng(0)
X = random.standard_normal((40_000, 128), np.float32)
Q = random.standard_normal((12, 128))


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "rows.npy"
    np.save(path, X)
    return np.load(path, mmap_mode="r")


def traced(work):
    """The result, and the most memory allocated on the way to it as a share of the file."""
    work()  # Compiling is not to be counted.
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / X.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", ["scan", "tree"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean"])
def test_only_codes_are_kept_in_memory(mapped, monkeypatch, metric, method):
    monkeypatch.setattr(moments, "_BLOCK_VALUES", X.size // 20)
    expected = nearkin.Index(X, metric).search(Q, 5)
    monkeypatch.setattr(segments, "_MOST_VALUES", X.size // 3)
    found, share = traced(lambda: nearkin.Index(mapped, metric, method=method, n_jobs=1).search(Q, 5))
    np.testing.assert_equal(found, expected)
    assert share < 0.8  # 16-bit codes take half, and a copy of the rows would take all.


def test_a_saved_index_is_mapped(tmp_path):
    index = nearkin.Index(X, n_jobs=1)
    index.remove([3, 5])
    nearkin.save(index, tmp_path / "index")
    found, share = traced(lambda: nearkin.load(tmp_path / "index", mmap=True).search(Q, 5))
    np.testing.assert_equal(found, index.search(Q, 5))
    assert share < 0.8


def test_mapped_queries_stream(mapped, capsys):
    index = nearkin.Index(Q, n_jobs=1)
    found, share = traced(lambda: index.search(mapped, 1, progress=True))
    np.testing.assert_equal(found, index.search(X.astype(np.float64), 1))
    assert (
        share < 0.3
    )  # A workspace of a fixed size takes a quarter, and a copy of the queries would take all.
    output = capsys.readouterr()
    assert "100%" in output.err
    assert not output.out


def test_a_writable_map_is_copied(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (3, 1))
    rows[:, 0] = 0, 5, 9
    index = nearkin.Index(rows)
    rows[0] = 6
    assert index.search([6], 1)[1] == 1


def test_a_mapped_index_changes_without_touching_the_file(mapped):
    ours, plain = nearkin.Index(mapped), nearkin.Index(X)
    for index in ours, plain:
        index.add(Q[:4])
        index.remove(np.arange(0, len(X), 2))
    np.testing.assert_equal(ours.search(Q, 5), plain.search(Q, 5))
    np.testing.assert_array_equal(mapped, X)
