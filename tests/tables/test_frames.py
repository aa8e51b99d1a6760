"""Frames, rows and labels as people hand them over."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer

import nearkin
from nearkin import TableClassifier, TableRegressor, TableWarning


def test_a_target_left_in_the_table_does_not_predict_itself(iris):
    X, y = iris
    frame, expected = X.assign(species=y), TableClassifier().fit(X, y).predict_proba(X)
    for given in (y, "species"):
        model = TableClassifier().fit(frame, given)
        assert list(model.feature_names_in_) == list(X.columns)
        np.testing.assert_array_equal(model.predict_proba(frame), expected)
    assert model.partial_fit(frame[:1].assign(species="new"), "species").classes_[0] == "new"


def test_a_shifted_copy_of_a_column_is_a_target_of_its_own():
    frame = pd.DataFrame({"price": np.sin(np.arange(40))})
    model = TableRegressor().fit(frame, frame["price"].shift(-1, fill_value=0))
    assert list(model.feature_names_in_) == ["price"]


def test_groups_may_name_a_column(penguins):
    X, y = penguins
    expected = TableClassifier(ignore="year").fit(X, y, groups=X["year"]).predict_proba(X)
    np.testing.assert_array_equal(TableClassifier().fit(X, y, groups="year").predict_proba(X), expected)


def test_records_are_rows(penguins):
    X, y = penguins
    model, records = TableClassifier().fit(X, y), X[::50].to_dict("records")
    np.testing.assert_array_equal(model.predict_proba(records), model.predict_proba(X[::50]))
    np.testing.assert_array_equal(model.predict_proba(records[2]), model.predict_proba(X[100:101]))
    assert model.unfamiliar(dict.fromkeys(X)).tolist() == [True]
    with pytest.raises(ValueError, match="takes a single value"):
        model.predict(X[:5].to_dict("list") | {"island": "Dream"})


def test_ids_and_messages_count_the_rows_that_were_left_out(iris, tmp_path):
    X, y = iris
    y[:10], y[30] = None, "virginica"
    X["note"] = ["oops" if row == 20 else str(row % 7) for row in range(150)]
    with pytest.warns(TableWarning) as caught:
        model = TableClassifier(3).fit(X[:140], y[:140]).partial_fit(X[140:], [np.nan, *y[141:]])
    assert any("'oops' in row 21" in str(warning.message) for warning in caught)
    nearkin.save(model.retune(), tmp_path / "model")
    model = nearkin.load(tmp_path / "model")
    assert list(model.classes_) == ["setosa", "versicolor", "virginica"]
    assert 30 in model.contradicted()[0]
    for why in model.explain(X[25::4]):
        np.testing.assert_array_equal(why.rows.iloc[:, :4], X.iloc[why.ids, :4])
        assert why.places == [f"row {position + 1}" for position in why.ids]


def test_a_moment_is_the_same_in_any_time_zone():
    times = pd.date_range("2021-01-01", periods=60, freq="7h", tz="Europe/Paris")
    here, there = pd.DataFrame({"at": times}), pd.DataFrame({"at": times.tz_convert("Asia/Tokyo")})
    model = TableRegressor().fit(here[:50], times.hour[:50])
    np.testing.assert_array_equal(model.predict(there), model.predict(here))
    model.partial_fit(there[50:], times.hour[50:]).retune()
    expected = TableRegressor().fit(here, times.hour).predict(here)
    np.testing.assert_array_equal(model.predict(there), expected)


@pytest.mark.parametrize("stored", [["01234", "02345", "99999"], [1234, 2345, 99999]])
@pytest.mark.parametrize("asked", [["01234", "02345"], ["1234", "2345"], [1234, 2345]])
def test_lost_leading_zeros_change_no_category(stored, asked):
    model = TableClassifier().fit({"zip": stored * 9}, list("abc") * 9)
    assert model.predict({"zip": asked}).tolist() == ["a", "b"]


def test_bins_are_shown_as_pandas_shows_them():
    x = np.arange(30) / 3
    bins = pd.Series(pd.cut(x, [-1, 4, 10]))
    assert list(TableClassifier().fit({"x": x}, bins).classes_) == ["(-1, 4]", "(4, 10]"]
    assert TableRegressor().fit({"bin": bins}, x).columns_[0].note == "in the order (-1, 4] < (4, 10]"


def test_ones_and_zeros_join_true_and_false():
    model = TableClassifier().fit([[0.5], [1.5], [2.5]], [False, True, True])
    assert model.partial_fit([[3.5], [0.1]], [1, 0]).classes_.tolist() == [False, True]


@pytest.mark.parametrize("kinds", [["year"], {"year": int}, {"year": str}, {"year": 3}])
def test_malformed_kinds_are_named(penguins, kinds):
    with pytest.raises(ValueError, match="kinds must be"):
        TableClassifier(kinds=kinds).fit(*penguins)


def test_a_unit_after_every_number_is_dropped():
    weights = np.arange(40) ** 1.5 + 50.25
    written = {"weight": [f"{weight} kg" for weight in weights]}
    model, plain = TableRegressor().fit(written, weights), TableRegressor().fit({"weight": weights}, weights)
    for fitted in (model, model.retune()):
        asked = fitted.predict({"weight": ["61.5kg", "70 KG", "80"]})
        np.testing.assert_array_equal(asked, plain.predict({"weight": [61.5, 70, 80]}))
    with pytest.warns(TableWarning, match="'134 lb'"):
        model.predict({"weight": ["134 lb"]})
    mixed = TableRegressor().fit({"size": ["1 kg", "2 kg", "3 kg", "500 g"] * 10}, weights)
    assert mixed.columns_[0].kind == "category"


def test_the_model_owns_its_rows(iris):
    X, y = iris
    model, query = TableClassifier().fit(X, y), X[:1].copy()
    before = model.explain(query)[0].rows
    X.iloc[:, :] = 0.0
    pd.testing.assert_frame_equal(model.explain(query)[0].rows, before)


def test_scores_leave_out_rows_without_a_label(penguins):
    frame = penguins[0]
    known = frame.dropna(subset=["sex", "body_mass_g"])
    for model, target in ((TableClassifier(), "sex"), (TableRegressor(), "body_mass_g")):
        model.fit(known[::2], target)
        labelled = frame.dropna(subset=target)
        scorer = get_scorer("accuracy" if target == "sex" else "r2")
        with pytest.warns(TableWarning, match="no value"):
            assert model.score(frame, target) == scorer(model, labelled, labelled[target])


def test_other_units_are_named(penguins):
    X, y = penguins
    with pytest.warns(TableWarning, match="'body_mass_g'.*other units"):
        TableClassifier().fit(X, y).predict(X.assign(body_mass_g=X["body_mass_g"] / 1000))


def test_yes_and_no_stand_for_ones_and_zeros():
    model = TableClassifier().fit({"member": [1, 0] * 9}, ["a", "b"] * 9)
    assert model.predict({"member": ["yes", "No", "TRUE", "false", "0"]}).tolist() == list("ababb")
