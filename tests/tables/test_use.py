"""Explaining, growing and saving a fitted model, and scikit-learn's protocol."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import TableClassifier, TableRegressor, TableWarning


@parametrize_with_checks([TableClassifier(), TableRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_an_explanation_adds_up_to_the_vote(penguins):
    X, y = penguins
    model = TableClassifier(class_weight="balanced").fit(X[::2], y[::2])
    for explanation, probabilities in zip(model.explain(X[1::8]), model.predict_proba(X[1::8]), strict=True):
        pd.testing.assert_frame_equal(explanation.rows, X[::2].iloc[explanation.ids])
        assert explanation.labels.tolist() == y[::2].iloc[explanation.ids].tolist()
        votes = [explanation.shares[explanation.labels == label].sum() for label in model.classes_]
        np.testing.assert_allclose(votes, probabilities, atol=1e-12)
        assert explanation.prediction == model.classes_[probabilities.argmax()]
    assert isinstance(model.explain(pl.from_pandas(X[:1]))[0].rows, pl.DataFrame)


def test_neighbours_are_the_nearest_and_the_useful_column_is_named():
    X = np.random.default_rng(0).normal(size=(420, 3))
    model = TableRegressor(metric="manhattan").fit(X[20:], X[20:, 1] ** 3)
    stored = model.encode(X[20:]).astype(float)
    for query, each in zip(model.encode(X[:20]), model.explain(X[:20]), strict=True):
        np.testing.assert_allclose(
            each.distances, np.sort(np.abs(stored - query).sum(axis=1))[: len(each.ids)]
        )
        assert each.prediction == pytest.approx(each.shares @ each.labels + each.adjustment)
        assert each.columns[0][0] == "x1"


def test_an_unlikely_combination_is_unfamiliar():
    rng = np.random.default_rng(0)
    X = rng.random((500, 1)) + rng.normal(size=(500, 2)) / 100
    model = TableRegressor().fit(X, X.sum(axis=1))
    assert model.unfamiliar([[0.5, 0.5], [0.1, 0.9]]).tolist() == [False, True]


def test_wrong_labels_are_listed_first(penguins):
    X, y = penguins
    y[[10, 200]] = ["Gentoo", "Adelie"]
    ids, said, _ = TableClassifier().fit(X, y).contradicted()
    assert dict(zip(ids[:2], said[:2], strict=True)) == {10: "Adelie", 200: "Gentoo"}
    assert len(ids) < 8


@pytest.mark.parametrize("options", [{}, {"metric": "gower"}, {"missing": "neighbors"}], ids=str)
def test_added_rows_bring_new_classes_and_categories(penguins, options):
    X, y = penguins
    model = TableClassifier(5, **options).fit(X, y)
    before, new = model.encode(X), X[:30].assign(island="Ross")
    model.partial_fit(new[:10], ["Emperor"] * 10).partial_fit(new[10:20].astype(str), ["Emperor"] * 10)
    assert model.classes_.tolist() == ["Adelie", "Chinstrap", "Emperor", "Gentoo"]
    assert model.added_since_tuning_ == 20
    assert (model.predict(new[20:]) == "Emperor").mean() > 0.7
    assert model.score(X[30:], y[30:]) > 0.97
    if not options:
        np.testing.assert_array_equal(model.encode(X)[:, : before.shape[1]], before)
    refit = TableClassifier(5, **options).fit(pd.concat([X, new[:20]]), [*y, *["Emperor"] * 20])
    np.testing.assert_array_equal(model.retune().predict_proba(X), refit.predict_proba(X))
    assert model.added_since_tuning_ == 0


def test_classes_added_beyond_the_training_range_stay_apart():
    y = np.repeat(np.arange(4), 40)
    X = np.random.default_rng(0).normal(size=(160, 3)) + 10 * y[:, None]
    model = TableClassifier(3).fit(X[:80], y[:80]).partial_fit(X[80::2], y[80::2])
    assert model.score(X[81::2], y[81::2]) == 1


def test_a_failed_add_changes_nothing(penguins):
    X, y = penguins
    model = TableClassifier().fit(X, y)
    before = pickle.dumps(model.model_.encoder)
    with pytest.raises(ValueError, match="'sex'"):
        model.partial_fit(X.assign(island="Ross").drop(columns="sex"), y)
    assert (len(model.model_), pickle.dumps(model.model_.encoder)) == (344, before)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("options", [{}, {"missing": "neighbors", "metric": "gower"}, {"pca": 3}], ids=str)
def test_a_saved_model_goes_on_as_it_would_have(penguins, tmp_path, options, mmap):
    X = penguins[0].dropna(subset="body_mass_g")
    X, y = X.drop(columns="body_mass_g"), X.body_mass_g
    model = TableRegressor(**options).fit(X[:200], y[:200])
    nearkin.save(model, tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model", mmap=mmap)
    for step in (lambda each: each, lambda each: each.partial_fit(X[200:], y[200:]), TableRegressor.retune):
        np.testing.assert_array_equal(step(loaded).predict_interval(X), step(model).predict_interval(X))
        assert (loaded.columns_, loaded.findings_) == (model.columns_, model.findings_)


def test_predicting_imports_neither_pandas_nor_scikit_learn(penguins, tmp_path):
    nearkin.save(TableClassifier().fit(*penguins).model_, tmp_path / "model")
    script = """
import sys, nearkin
from nearkin.tables.table import Table
from nearkin.saving.file import load_as_saved
model = load_as_saved(sys.argv[1])
cells = [["Biscoe"], ["50,5"], ["15"], ["NA"], ["5500"], ["male"], ["2008"]]
table = Table([column.name for column in model.columns], cells)
print(*model.predict(table).values, {"pandas", "sklearn"} & {*sys.modules})
"""
    ran = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True, text=True)
    assert ran.stdout == "Gentoo set()\n", ran.stderr


def test_unreadable_cells_and_missing_labels_warn():
    with pytest.warns(TableWarning, match="'oops' in row 2"):
        TableClassifier().fit({"x": ["1", "oops", "3", "4"]}, list("aabb"))
    with pytest.warns(TableWarning, match="Left out 1 of 3 rows"):
        assert len(TableClassifier().fit({"x": [1, 2, 4]}, ["a", None, "A"]).classes_) == 2


@pytest.mark.parametrize("rows", [2, 3, 5, 13, 30])
def test_tiny_and_degenerate_tables(rows):
    X = {"x": np.arange(rows) ** 2.5, "c": ["a", *"b" * (rows - 1)], "gaps": [1.0, *[None] * (rows - 1)]}
    assert TableClassifier().fit(X, ["k"] * rows).predict(X).tolist() == ["k"] * rows
    assert TableRegressor().fit(X, [7.0] * rows).predict(X).tolist() == [7.0] * rows
    assert len(TableClassifier().fit(X, np.arange(rows), groups=[0] * rows).predict(X)) == rows
    assert len(TableRegressor().fit(X, X["x"]).predict({name: cells[:0] for name, cells in X.items()})) == 0
