"""Subsets, keys and updates, against an index rebuilt from the rows that count."""

import copy
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from search_reference import make_values

import nearkin
from nearkin import Index

ROWS = np.random.default_rng(0).random((6, 3), np.float32)
NAMES = list("fedcba")


def assert_as_rebuilt(index, rows, names, Q, k, **among):
    """`rows` and `names` are those that the index holds, or that `among` allows."""
    rebuilt = Index(rows, index.metric, method="scan")
    for queries in Q, None:
        distances, found = index.search(queries, k, **among)
        if not (columns := min(k, max(len(rows) - (queries is None), 0))):
            assert distances.shape == found.shape == (len(rows if queries is None else Q), 0)
            continue
        expected, places = rebuilt.search(queries, columns)
        np.testing.assert_array_equal(distances, expected, strict=True)
        np.testing.assert_array_equal(found, names[places])
        near, places, offsets = rebuilt.within(queries, expected[:, 0])
        np.testing.assert_equal(
            index.within(queries, expected[:, 0], **among), (near, names[places], offsets)
        )


@pytest.mark.parametrize(("metric", "method", "shape", "columns"), [
    ("euclidean", "scan", "normal", 21), ("euclidean", "tree", "clumps", 3), ("l2", "tree", "copies", 5),
    ("manhattan", "scan", "heavy", 21), ("ip", "auto", "heavy", 9), ("hamming", "scan", "grid", 40),
    ("weighted_jaccard", "auto", "grid", 4), ("cosine", "sparse", "zeros", 9), ("ip", "sparse", "zeros", 9),
])  # fmt: skip
def test_any_share_of_the_rows(metric, method, shape, columns):
    random = np.random.default_rng(columns)
    X, Q = make_values(random, shape, 9000, 40, columns)
    index = (
        Index(scipy.sparse.csr_array(X), metric) if method == "sparse" else Index(X, metric, method=method)
    )
    masks = [random.random(len(X)) < share for share in (0, 3e-4, 0.01, 0.06, 0.5, 0.8, 0.99)]
    for mask in [*masks, np.arange(len(X)) // 700 == 9]:
        ids, rebuilt = np.flatnonzero(mask), Index(X[mask], metric)
        for queries, among in (Q, mask), (Q[:1], random.permutation(ids)):
            distances, found = index.search(queries, 7, among=among)
            assert found.shape == (len(queries), min(7, len(ids)))
            if len(ids):
                expected, places = rebuilt.search(queries, found.shape[1])
                np.testing.assert_array_equal((distances, found), (expected, ids[places]))
    for mask in masks[:3]:
        assert_as_rebuilt(index, X[mask], np.flatnonzero(mask), Q, 3, among=mask)


STEPS = st.tuples(
    st.sampled_from(["add", "add", "update", "remove", "build", "copy", "pickle"]),
    st.sampled_from([1, 9, 400]),
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["euclidean", "ip", "cosine"]),
    st.sampled_from([np.asarray, np.asarray, scipy.sparse.csr_array]),
    st.sampled_from([None, lambda id: -7 * id, "row {}".format]),
    st.sampled_from([None, 0.9]),  # So few rows are searched exactly at any recall.
    st.lists(STEPS, min_size=3, max_size=9),
)
def test_any_sequence_of_operations_equals_a_rebuild(metric, form, key_of, recall, steps):
    random = np.random.default_rng(len(steps))
    index, held, added = Index(form(np.empty((0, 3))), metric, keys=key_of and [], recall=recall), {}, 0
    for step, count in [("add", 500), *steps]:
        rows = random.integers(-4, 5, (count, 3)) * random.choice([1, 0.37])
        chosen = [list(held)[i] for i in random.permutation(len(held))[:count]]
        match step:
            case "add":
                new, added = [(key_of or int)(added + i) for i in range(count)], added + count
                assert index.add(form(rows), keys=key_of and new).tolist() == new
                held |= zip(new, rows, strict=True)
            case "update":
                index.update(chosen, form(rows[: len(chosen)]))
                held |= zip(chosen, rows, strict=False)
            case "remove":
                index.remove(chosen)
                assert not any(name in index for name in chosen[:3])
                held = {name: row for name, row in held.items() if name not in set(chosen)}
            case "build":
                index.build()
            case "copy":
                copy.copy(index).remove(chosen)
            case "pickle":
                index = pickle.loads(pickle.dumps(index))
        assert index.ids.tolist() == list(held)
        names, X = np.array(list(held)), np.reshape(list(held.values()), (-1, 3))
        np.testing.assert_array_equal(scipy.sparse.csr_array(index.rows()).toarray(), X)
        assert all(name in index for name in names[:3])
        mask = random.random(len(X)) < random.choice([0.01, 0.4, 1])
        among = mask if random.random() < 0.5 else random.permutation(names[mask])
        assert_as_rebuilt(index, X[mask], names[mask], rows[:8], 4, among=among)


@pytest.mark.parametrize("among", [
    [4, 1], {1, 4}, (1, 4, 4), range(1, 5, 3), np.array([4, 1], "u1"), pd.Series([1, 4]), pa.array([1, 4]),
    [True, False, False, True, False], pl.Series([True, False, False, True, False]),
    pd.Series([True, False, False, True, False], dtype="boolean"),
    np.array([True, True, False, False, True, False]),  # One for each id, the removed one included.
])  # fmt: skip
def test_every_spelling_of_a_subset(among):
    index = Index(ROWS)
    index.remove(0)
    assert index.search(ROWS[4], 9, among=among)[1].tolist() == [[4, 1]]


@pytest.mark.parametrize("keys", [
    NAMES, np.array(NAMES), np.array(NAMES, "T"), pd.Series(NAMES), pd.Categorical(NAMES), pl.Series(NAMES),
    pa.array(NAMES), range(60, 0, -10), np.arange(6, dtype=np.uint64) + 2**63, list(np.array(NAMES)),
])  # fmt: skip
def test_answers_hold_the_keys_also_after_saving(keys, tmp_path):
    expected = np.asarray(keys).tolist()
    nearkin.save(Index(ROWS, keys=keys), tmp_path / "index")
    index = nearkin.load(tmp_path / "index")
    assert index.search(ROWS, 1)[1][:, 0].tolist() == index.ids.tolist() == expected
    np.testing.assert_array_equal(index.rows(expected[2]), ROWS[2:3])
    assert [key in index for key in (expected[0], "nobody", 1, 1.5, None)] == [True, *[False] * 4]


@pytest.mark.parametrize(("change", "message"), [
    (lambda index: index.add(ROWS[:2], keys=["x", "x"]), "key 'x' is given more than once"),
    (lambda index: index.add(ROWS[:2], keys=["x", "c"]), "key 'c' is in the index already"),
    (lambda index: index.add(ROWS[:2], keys=["x"]), "1 keys for 2 rows"),
    (lambda index: index.add(ROWS[:2], keys=["x", 1]), "all strings or all integers"),
    (lambda index: index.add(ROWS[:2], keys=["x", None]), "one is None"),
    (lambda index: index.add(ROWS[:1], keys=[1.5]), "one is 1.5"),
    (lambda index: index.add(ROWS[:1], keys=[7]), "key 7 is not of the type"),
    (lambda index: index.add(ROWS), "need them too"),
    (lambda index: index.update(["a", "x"], ROWS[:2]), "no row with key 'x'"),
    (lambda index: index.update(["a", "a"], ROWS[:2]), "key 'a' is given more than once"),
    (lambda index: index.update("a", [0, np.nan, 0]), "NaN"),
    (lambda index: index.remove(["a", "x"]), "no row with key 'x'"),
    (lambda index: index.remove(["a", "a"]), "key 'a' is given more than once"),
    (lambda index: index.search(ROWS, 1, among=[0]), "no row with key 0"),
    (lambda index: index.search(ROWS, 1, among=[True]), "mask of 1 rows, but the index has 6"),
    (lambda index: index.search(ROWS, 1, among=ROWS > 0), "one dimension"),
    (lambda index: index.search(ROWS, 0, among=[]), "at least 1"),
    (lambda index: Index(ROWS).add(ROWS, keys=NAMES), "have no keys"),
    (lambda index: Index(ROWS).search(ROWS, 1, among=[-1]), "no row with id -1"),
    (lambda index: Index(ROWS[:0], "seuclidean"), "which is empty"),
])  # fmt: skip
def test_a_refusal_names_its_cause_and_changes_nothing(change, message):
    index = Index(ROWS, keys=NAMES)
    with pytest.raises(ValueError, match=message):
        change(index)
    np.testing.assert_equal((index.ids.tolist(), index.rows()), (NAMES, ROWS))


def test_a_search_during_updates_sees_the_old_row_or_the_new():
    index = Index(np.arange(300.0)[:, None] + 10, keys=map(str, range(300)))
    index.update("7", [1.0])
    writer = threading.Thread(target=lambda: [index.update("7", [1.0 + i % 2]) for i in range(1500)])
    writer.start()
    while True:
        distances, keys = index.search([0.0], 2)
        assert keys.tolist() == [["7", "0"]]
        assert distances[0, 0] in (1, 2)
        if not writer.is_alive():
            break


def test_nothing_of_a_removed_or_replaced_row_is_saved(tmp_path):
    rows = np.random.default_rng(0).random((200, 4))
    for form in np.asarray, scipy.sparse.csr_array:
        index = Index(form(rows), keys=[f"person {i:03}" for i in range(200)]).build()
        index.remove("person 007")
        index.update("person 008", form(np.ones((1, 4))))
        nearkin.save(index, tmp_path / "index")
        for content in (tmp_path / "index").read_bytes(), pickle.dumps(index):
            assert [value.tobytes() in content for value in rows[7:10].ravel()] == [False] * 8 + [True] * 4
            assert b"person 007" not in content


LISTS = pa.array(list(ROWS))


@pytest.mark.parametrize("column", [
    LISTS, pa.chunked_array([LISTS[:2], LISTS[2:]]), LISTS.cast(pa.list_(pa.float32(), 3)), pl.Series(LISTS),
    pl.Series(ROWS), pl.DataFrame({"vector": LISTS}), pd.Series(list(ROWS)), pd.Series(ROWS.tolist()),
    pd.Series(LISTS, dtype=pd.ArrowDtype(LISTS.type)), pd.DataFrame({"vector": list(ROWS)}),
])  # fmt: skip
def test_a_column_of_lists_is_rows(column):
    index = Index(column)
    np.testing.assert_array_equal(index.rows(), ROWS)
    assert index.search(column[3:4], 1)[1].tolist() == [[3]]


@pytest.mark.parametrize("kind", [pa.array, pl.Series, pd.Series])
@pytest.mark.parametrize(
    ("last", "message"),
    [
        (None, "row 1 has no list"),
        ([1.0], "row 1 has 1 values, not 2"),
        ([1.0, None], "NaN at row 1, column 1"),
    ],
)
def test_an_odd_list_is_named(kind, last, message):
    with pytest.raises(ValueError, match=message):
        Index(kind([[1.0, 2.0], last]))


def test_build_leaves_nothing_for_the_first_query():
    index = Index(np.random.default_rng(0).random((20_000, 2)))
    assert index.plan([0, 0], 5).method == "loop"
    assert index.build().plan([0, 0], 5).method == "tree"


def test_subsets_that_share_rows_keep_apart():
    index = Index(ROWS, keys=NAMES)
    first, second = index.subset(["a", "b"]), index.subset(["e", "f"])
    index.remove(["a", "f"])
    for subset, names in (first, "ab"), (first, "ab"), (second, "ef"), (first, "ab"):
        assert sorted(subset.search(ROWS[0], 2)[1][0]) == list(names)
