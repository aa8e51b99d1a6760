"""Columns of text, tags and embeddings."""

import pickle
import subprocess
import sys
import uuid
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin.tables.arrow import to_arrow
from nearkin.tables.columns.grams import Vocabulary, cut
from nearkin.tables.columns.kinds import type_columns
from nearkin.tables.settings import Settings
from nearkin.tables.table import as_table

LATIN, CHINESE = "abcdefghijklmnopqrstuvwxyz", [chr(0x4E00 + 7 * at) for at in range(500)]


def words(count, letters=LATIN, length=6, seed=0):
    return ["".join(each) for each in np.random.default_rng(seed).choice(list(letters), (count, length))]


def reviews(rows=400, letters=LATIN, length=6, space=" ", seed=0):
    """One word in each text tells its class."""
    random, known = np.random.default_rng(seed), np.array(words(300, letters, length))
    y, picks = random.integers(2, size=rows), random.integers(10, 300, (rows, 8))
    picks[:, 3] = 5 * y + random.integers(5, size=rows)
    return pd.DataFrame({"review": [space.join(known[each]) for each in picks]}), np.array(["bad", "good"])[y]


def kind_of(cells, name="x", **options):
    return type_columns(as_table({name: cells, "other": np.arange(len(cells)) % 3}), Settings(**options))[
        0
    ].column.kind


@pytest.fixture(scope="module")
def mixed():
    X, y = reviews(300)
    random, good = np.random.default_rng(1), y == "good"
    X["tags"] = [[*random.choice(list("abcdef"), 2), "top" if each else "flop"] for each in good]
    X["vector"] = list(random.normal(size=(300, 40)) + good[:, None] * 0.5)
    X.loc[:4, ["review", "tags", "vector"]] = None
    return X, y, nearkin.TableClassifier().fit(X[:250], y[:250])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text("abя \t", max_size=12), max_size=5))
def test_grams_are_the_words_and_their_runs_of_letters(texts):
    def reference(text):
        padded = [f" {word} " for word in text.split()]
        runs = {
            word[at : at + size]
            for word in padded
            for size in (2, 3, 4)
            for at in range(len(word) - size + 1)
        }
        return runs | {(word,) for word in padded} | {("whole", *padded)}

    starts, grams = cut(to_arrow(texts), 2, 4, phrases=False)
    found = [set(grams[a:b]) for a, b in pairwise(starts)]
    assert np.diff(starts).tolist() == [len(reference(text)) for text in texts]
    assert [len(a & b) for a in found for b in found] == [
        len(reference(a) & reference(b)) for a in texts for b in texts
    ]


def test_case_accents_and_widths_do_not_change_the_grams():
    starts, grams = cut(to_arrow(["Café  Nº1 ÅS", "cafe no\uff11 as"]), 2, 4, phrases=True)
    assert np.array_equal(*np.split(grams, starts[1:2]))


def test_rows_times_a_table_is_the_matrix_product():
    sets = cut(to_arrow(list(reviews(20)[0]["review"])), 2, 4, phrases=True)
    rows, table = Vocabulary.of([sets], 500).rows(sets), np.random.default_rng(0).normal(size=(400, 3))
    assert np.allclose(rows.times(table), rows.matrix(501).toarray()[:, :400] @ table, atol=1e-5)


NAMES = [f"{a} {b}" for a, b in zip(words(200), words(200, seed=1), strict=True)]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (NAMES, "text"),
        ([f"{at} {words(9)[at % 9]} Street" for at in range(200)], "text"),
        ([f"{level} {job}" for level in words(5) for job in words(9)] * 9, "text"),
        (words(200, CHINESE, 9), "text"),
        (list(reviews(8)[0]["review"]), "text"),
        (words(50) * 9, "category"),
        ([f"Store {at}" for at in range(50)] * 9, "category"),
        (list(reviews(4)[0]["review"]) * 30, "category"),
        ([f"Customer {at}" for at in range(200)], "identifier"),
        ([f"user{at}@example.com" for at in range(200)], "identifier"),
        ([str(uuid.uuid5(uuid.NAMESPACE_DNS, each)) for each in NAMES], "identifier"),
        ([f"{each[:3]}-{at}" for at, each in enumerate(NAMES)], "identifier"),
        (["a|b", "b", "c|a", None] * 9, "tags"),
        (["['a', 'b']", "[]", "['c']"] * 9, "tags"),
        ([[1, 2], [3], []] * 9, "tags"),
        ([f"{each} | Home" for each in reviews(99)[0]["review"]], "text"),
        ([[1.0, 2.0], [3.0, 1.5], None] * 9, "embedding"),
        (["[1.0, 2e-3]", "[-3 .5]", ""] * 9, "embedding"),
    ],
)
def test_recognition(cells, kind):
    assert kind_of(cells) == kind


def test_a_name_or_a_plain_distance_keeps_text_out():
    assert kind_of(words(200), "session_id") == "identifier"
    assert kind_of(NAMES, textbook=True) == kind_of(NAMES, metric="gower") == "identifier"


@pytest.mark.parametrize("script", [(LATIN, 6, " "), ("абвгдежзик", 7, " "), (CHINESE, 2, "")])
def test_a_table_of_text_alone_is_learned_in_any_script(script):
    X, y = reviews(500, *script)
    model = nearkin.TableClassifier().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95
    assert [(each.kind, each.importance) for each in model.columns_] == [("text", 1)]
    assert model.unfamiliar({"review": "ქა"}).all()


@pytest.mark.parametrize("copies", [1, 3])
def test_noise_text_scores_as_chance(copies):
    X, y = pd.concat([reviews(400)[0]] * copies), np.tile(reviews(400, seed=1)[1], copies)
    model = nearkin.TableClassifier().fit(X, y)
    assert model.score_by_k_[1].max() < 0.6


def test_text_predicts_quantities_and_very_many_classes():
    X, y = reviews(500)
    assert (
        nearkin.TableRegressor()
        .fit(X[:400], 5.0 * (y == "good")[:400])
        .score(X[400:], 5.0 * (y == "good")[400:])
        > 0.8
    )
    topics = np.array(words(60, seed=5))[np.arange(500) % 60]
    X["review"] += " " + topics
    assert nearkin.TableClassifier().fit(X[:400], topics[:400]).score(X[400:], topics[400:]) > 0.9


def test_lists_count_as_their_text_does(mixed):
    X, y, _ = mixed
    for name, write in (
        ("tags", "|".join),
        ("tags", lambda tags: str([*map(str, tags)])),
        ("vector", lambda v: str(v.tolist())),
    ):
        typed, written = X[[name]], X[[name]].map(write, na_action="ignore")
        model = nearkin.TableClassifier().fit(typed[:250], y[:250])
        assert model.score(typed[250:], y[250:]) > 0.85
        expected = model.predict_proba(typed[250:])
        assert np.array_equal(model.predict_proba(written[250:]), expected)
        assert np.array_equal(
            nearkin.TableClassifier().fit(written[:250], y[:250]).predict_proba(typed[250:]), expected
        )


def test_an_embedding_of_another_length_is_refused(mixed):
    X, y, _ = mixed
    with pytest.raises(ValueError, match=r"'vector' .* row 2, which has 3 numbers instead of 40"):
        nearkin.TableClassifier().fit(X[["vector"]], y).predict({"vector": [[0.0] * 40, [1.0, 2.0, 3.0]]})


def test_answers_depend_on_neither_batch_nor_row_order_nor_library(mixed):
    X, y, model = mixed
    assert [each.kind for each in model.columns_] == ["text", "tags", "embedding"]
    vectors = model.model_.encode(as_table(X[245:255]))
    assert np.array_equal(
        vectors, np.vstack([model.model_.encode(as_table(X[at : at + 1])) for at in range(245, 255)])
    )
    expected = model.predict_proba(X)
    assert np.array_equal(model.predict_proba(pl.from_arrow(pa.table(X))), expected)
    assert np.allclose(nearkin.TableClassifier().fit(X[:250][::-1], y[:250][::-1]).predict_proba(X), expected)


def test_explanations_name_what_is_shared():
    X, y = reviews()
    X["tags"] = np.where(y == "good", "Sci-Fi|Drama", "War|Drama")
    [why] = nearkin.TableClassifier(column_weights=None).fit(X, y).explain(X[:1])
    for text, shared in zip(why.rows["review"][1:], why.shared[1:], strict=True):
        assert set(shared.get("review", ())) == set(text.split()) & set(X["review"][0].split())
    assert why.shared[0]["tags"] == ["sci-fi" if y[0] == "good" else "war", "drama"]


def test_a_stored_row_is_its_own_nearest():
    X, y = reviews()
    [why] = nearkin.TableClassifier().fit(X, y).explain(X[7:8])
    assert (why.ids[0], why.distances[0]) == (7, 0)


def test_growing_saving_and_retuning(mixed, tmp_path):
    X, y, model = mixed
    model = pickle.loads(pickle.dumps(model))
    model.partial_fit(X[250:].assign(tags=X["tags"][250:].map("|".join)), y[250:])
    nearkin.save(model, tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.retune().score(X[5:], y[5:]) > 0.95
    assert [each.kind for each in loaded.columns_] == ["text", "tags", "embedding"]


def test_predicting_from_text_loads_no_heavy_library(tmp_path):
    X, y = reviews(100)
    X.assign(y=y, tags=np.where(y == "good", "a|b", "b|c")).to_csv(tmp_path / "data.csv", index=False)
    nearkin.save(
        nearkin.TableClassifier().fit(pd.read_csv(tmp_path / "data.csv"), "y").model_, tmp_path / "model"
    )
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", "predict", "model", "data.csv"]
    imported = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr.split()
    assert "numba" in imported
    assert not {"sklearn", "pandas", "scipy.sparse"} & set(imported)
