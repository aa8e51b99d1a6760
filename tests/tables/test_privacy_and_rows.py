"""What a table model keeps of its rows, and how it hands them back."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearkin
from nearkin import TableClassifier, TableRegressor
from nearkin.evaluation import training
from nearkin.tables import screening
from nearkin.tables.growing import with_rows
from nearkin.tables.settings import Settings
from nearkin.tables.table import as_table


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ssn": [f"SECRET-{n // 2}" for n in range(120)], "x": rng.random(120)})
    return frame.assign(y=np.where(frame.x > 0.5, "high", "low"))


@pytest.mark.parametrize("grouped", [False, True])
def test_an_ignored_column_is_neither_stored_nor_shown(people, grouped):
    groups = {"groups": "ssn"} if grouped else {}
    model = TableClassifier(ignore=["ssn"]).fit(people[:100], "y", **groups)
    for step in (lambda: model, lambda: model.partial_fit(people[100:], "y", **groups), model.retune):
        assert b"SECRET" not in pickle.dumps(step())
        assert list(model.explain(people[:1])[0].rows.columns) == ["x"]
    assert len(model.model_.store.groups.unique()) == (60 if grouped else 1)


def test_an_identifier_is_kept_for_display(people):
    model = TableClassifier(kinds={"ssn": "identifier"}).fit(people, "y")
    assert not model.columns_[0].used
    assert model.explain(people[:1])[0].rows["ssn"].iloc[0] == "SECRET-0"


@pytest.mark.parametrize("ignore", [(), ("ssn",)])
def test_rows_added_without_a_group_do_not_block_retuning(people, ignore):
    model = training.Training(people[:100], "y", Settings(ignore=ignore), group="ssn").fit()
    model, _ = with_rows(model, as_table(people[100:].drop(columns="ssn")))
    assert len(training.retune(model)) == 120


def test_weights_are_not_taken_for_groups(people):
    with pytest.raises(TypeError, match="positional"):
        TableRegressor().fit(people[["x"]], people.x, np.ones(120))


def test_a_column_without_weight_is_not_needed(people):
    X = people[["x"]].assign(z=people.x[::-1].to_numpy())
    model = TableClassifier(column_weights={"z": 0}).fit(X, people.y)
    np.testing.assert_array_equal(model.predict_proba(X[["x"]]), model.predict_proba(X))
    with pytest.raises(ValueError, match="'x'"):
        model.predict(X[["z"]])


def test_one_row_may_be_a_series_or_a_dict_with_a_list(penguins):
    X, y = penguins
    model = TableClassifier().fit(X, y)
    for row in (X.iloc[3], X.iloc[200], frozendict(X.iloc[200].to_dict() | {"tags": ["a", "b"]})):
        expected = model.predict_proba(X[3:4] if row["island"] == "Torgersen" else X[200:201])
        np.testing.assert_array_equal(model.predict_proba(row), expected)


def test_explanations_keep_the_index_and_types(penguins):
    X, y = penguins
    X = X.astype({"island": "category", "body_mass_g": "Int64", "year": "int16"})
    X = X.set_axis(pd.Index([f"bird {n}" for n in range(len(X))], name="tag"))
    model = TableClassifier(5).fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    nearkin.save(model, file := io.BytesIO())
    for why in nearkin.load(io.BytesIO(file.getvalue())).explain(X[::100]):
        pd.testing.assert_frame_equal(why.rows, X.iloc[why.ids])
    for frame in (pl.from_pandas(X), pa.table(X.reset_index(drop=True))):
        assert (
            TableClassifier(5).fit(frame, y).explain(frame[:1])[0].rows["island"].__class__
            is frame["island"].__class__
        )


def test_one_wild_value_does_not_spoil_robust_scaling():
    X = np.random.default_rng(0).random((800, 4))
    y, X[0, 0] = X[:, 0] + X[:, 1] > 1, 1e10
    assert TableClassifier(scaling="robust").fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


def test_a_leak_through_numeric_codes_is_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"status": rng.integers(1, 11, 300), "x": rng.random(300), "n": rng.integers(9, size=300)}
    )
    model = TableClassifier().fit(X, X.status % 3)
    assert [each.column for each in model.findings_ if each.kind == "leak"] == ["status"]


def test_a_table_too_wide_to_hold_is_screened(monkeypatch, tmp_path):
    monkeypatch.setattr(screening, "MOST_COLUMNS", 5)
    monkeypatch.setattr(screening, "MOST_VALUES", 1)
    X = np.random.default_rng(0).random((300, 40))
    y = X[:, 7] + X[:, 30] > 1
    nearkin.save(TableClassifier().fit(X[:200], y[:200]), tmp_path / "model")
    model = nearkin.load(tmp_path / "model")
    assert model.score(X[200:], y[200:]) > 0.9
    for each in (model, model.partial_fit(X[200:], y[200:]).retune()):
        assert {"x7", "x30"} <= (used := {column.name for column in each.columns_ if column.used})
        assert len(used) == 5


TITLES = np.array(
    [
        f"{a} {b}"
        for a in ("senior", "junior", "chief", "deputy", "acting")
        for b in ("clerk", "nurse", "driver", "cook", "guard", "judge", "pilot", "baker")
    ]
)


def test_rows_that_share_one_of_few_texts_are_no_copies():
    rng = np.random.default_rng(0)
    title = rng.integers(40, size=800)
    model = TableRegressor().fit(
        {"title": TITLES[title]}, rng.normal(size=40)[title] + 0.1 * rng.normal(size=800)
    )
    assert model.columns_[0].kind == "text"
    assert "copies" not in [finding.kind for finding in model.findings_]
    assert model.score_by_k_[1].max() > 0.9


def test_sample_weights_decide_what_words_mean():
    rng = np.random.default_rng(0)
    good, trusted = rng.random(700) < 0.5, np.arange(700) < 250
    texts = [f"{'fine' if each else 'poor'} work of {' and '.join(rng.choice(TITLES, 2))}" for each in good]
    table = {"note": texts, "w": np.where(trusted, 1, 1e-6), "y": good == trusted}
    model = TableClassifier().fit(table, "y", sample_weight="w")
    assert model.model_.split_by == {"weight": "w"}
    values = model.model_.encoder.values(as_table({"note": ["fine work", "poor work"]}))
    assert model.model_.encoder.variables[-1].is_learned
    assert abs(values[0, -1] - values[1, -1]) > 1
    assert model.predict({"note": ["fine work of senior cook and chief judge"]}).tolist() == [True]
