"""What the user fixes is done to the letter, and what is learned at fit is reused unchanged."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from nearkin import KNeighborsClassifier, TableClassifier, TableRegressor
from nearkin.tables.table import as_table


def kinds_found(model):
    return {(finding.kind, finding.column) for finding in model.findings_}


def test_gower_on_mixed_types():
    model = TableClassifier(2, metric="gower").fit({"age": [20, 60], "town": ["Ayr", "Bath"]}, ["a", "b"])
    known, unseen = model.explain({"age": [30, 30], "town": ["Ayr", "Cork"]})
    assert known.distances.tolist() == [0.125, 0.875]
    assert unseen.distances.tolist() == [0.625, 0.875]


@pytest.mark.parametrize("levels", [4, 400])
def test_gower_follows_its_formula(levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.normal(size=1500), "b": rng.integers(levels, size=1500), "c": rng.random(1500) < 0.5}
    )
    model = TableRegressor(7, metric="gower", kinds={"b": "category"}).fit(X[20:], X.a[20:].to_numpy())
    for query, explanation in zip(X[:20].itertuples(), model.explain(X[:20]), strict=True):
        parts = (X.a[20:] - query.a).abs() / np.ptp(X.a[20:]) + (X.b[20:] != query.b) + (X.c[20:] != query.c)
        np.testing.assert_allclose(explanation.distances, np.sort(parts / 3)[:7])


@pytest.mark.parametrize(
    ("scaling", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)]
)
def test_named_scalings(iris, scaling, scaler):
    X, y = iris
    model = TableClassifier(scaling=scaling, column_weights=None).fit(X, y)
    np.testing.assert_allclose(model.encode(X * 2), scaler().fit(X).transform(X * 2), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Column 'x2'")  # It is constant in training only.
@pytest.mark.parametrize("options", [{}, {"n_neighbors": 4, "metric": "manhattan", "weights": "distance"}])
def test_textbook_is_plain_knn(options):
    rng = np.random.default_rng(1)
    X, Q, y = (
        rng.integers(4, size=(300, 3)) * [1, 10, 0],
        rng.integers(4, size=(50, 3)),
        rng.integers(3, size=300),
    )
    ours, plain = (
        TableClassifier(textbook=True, **options).fit(X, y),
        KNeighborsClassifier(**options).fit(X, y),
    )
    distances, ids = plain.kneighbors(Q)
    np.testing.assert_array_equal([each.ids for each in ours.explain(Q)], ids)
    np.testing.assert_array_equal([each.distances for each in ours.explain(Q)], distances)
    np.testing.assert_array_equal(ours.predict(Q), plain.predict(Q))


@pytest.mark.parametrize(
    "options", [{"metric": "nan_euclidean"}, {"textbook": True}, {"textbook": True, "p": 3}], ids=str
)
def test_any_metric_takes_hundreds_of_levels(options):
    X, y = {"c": [f"c{n % 300}" for n in range(900)]}, np.arange(900) % 300 % 7
    assert TableClassifier(3, **options).fit(X, y).partial_fit({"c": ["new"]}, [0]).score(X, y) == 1


def test_fixed_choices_are_kept(iris):
    model = TableClassifier(4, weights="uniform", p=3).fit(*iris)
    assert model.best_params_ == {
        "n_neighbors": 4,
        "weights": "uniform",
        "metric": "minkowski",
        "p": 3,
        "scoring": "accuracy",
    }
    weighted = TableClassifier(scaling="none", column_weights=dict(zip(iris[0], [2, 0, 1, 1], strict=True)))
    np.testing.assert_array_equal(
        weighted.fit(*iris).encode(iris[0]), (iris[0] * [2, 0, 1, 1]).iloc[:, [0, 2, 3]]
    )


@pytest.mark.parametrize(
    "options",
    [
        *[{"n_neighbors": 0}, {"n_neighbors": 151}, {"weights": "near"}, {"metric": "nearish"}, {"pca": -1}],
        *[
            {"scoring": "nice"},
            {"scoring": "roc_auc"},
            {"class_weight": {"rose": 2}},
            {"kinds": {"x": "odd"}},
        ],
    ],
    ids=str,
)
def test_bad_settings_are_named(iris, options):
    [(name, value)] = options.items()
    with pytest.raises(ValueError, match=f"{name}|{value}"):
        TableClassifier(**options).fit(*iris)


def test_one_outlier_does_not_flatten_a_column():
    x = np.random.default_rng(0).normal(size=(200, 2))
    y, x[0, 0] = x[:, 0] > 0, 1e12
    for options in ({}, {"column_weights": None}):
        assert TableClassifier(**options).fit(x[:100], y[:100]).score(x[100:], y[100:]) > 0.88


def test_selection_and_pca(penguins):
    X, y = penguins
    best = TableClassifier(max_columns=2).fit(X, y)
    assert np.count_nonzero(best.feature_importances_) == 2
    assert best.score(X, y) > 0.93
    assert TableClassifier(pca=3).fit(X, y).encode(X).shape == (344, 3)


def test_neighbours_vote_on_a_category_gap():
    X = pd.DataFrame({"x": [0, 2, 50, 51, 52, 53, 1.1], "c": ["a", "c", "b", "b", "b", "b", None]})
    model = TableRegressor(missing="neighbors").fit(X, np.arange(7)).model_.encoder
    assert model.values(as_table(X))[-1, 1] == 2
    assert model.values(as_table({"x": [np.nan], "c": ["b"]}))[0, 0] == 51.5


def test_rows_with_gaps_can_be_excluded(penguins):
    model = TableClassifier(missing="exclude").fit(*penguins)
    assert len(model.model_) == 333
    assert len(model.predict(penguins[0])) == 344


@pytest.mark.parametrize("options", [{}, {"missing": "neighbors"}, {"metric": "gower"}, {"pca": 4}], ids=str)
def test_a_row_gets_the_same_answer_alone(penguins, options):
    X, y = penguins
    model = TableClassifier(**options).fit(X[::2], y[::2])
    alone = [model.predict_proba(X[row : row + 1])[0] for row in range(1, 60, 2)]
    np.testing.assert_array_equal(alone, model.predict_proba(X)[1:60:2])


def test_unseen_categories_and_new_gaps_get_predictions(penguins):
    X, y = penguins[0].dropna(), penguins[1][penguins[0].notna().all(axis=1)]
    model = TableClassifier().fit(X, y)
    odd = X[:5].assign(island="Atlantis", body_mass_g=None, sex=None)
    assert model.predict(odd).tolist() == ["Adelie"] * 5
    [finding] = model.model_.predict(as_table(odd)).findings
    assert (finding.kind, finding.column, finding.count) == ("unseen_category", "island", 5)


def test_columns_are_matched_by_name(penguins):
    X, y = penguins
    model = TableClassifier().fit(X.assign(Id=range(344)), y)
    assert ("left_out", "Id") in kinds_found(model)
    renamed = (
        X.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper().replace('_', ' ')}").assign(extra=1)
    )
    np.testing.assert_array_equal(model.predict_proba(renamed), model.predict_proba(X))
    with pytest.raises(ValueError, match="'island'"):
        model.predict(X.drop(columns="island"))


def test_every_kind_of_frame_gives_the_same_model(penguins):
    X, y = penguins
    X = X.assign(
        seen=pd.Timestamp("2020-01-13") + pd.to_timedelta(np.arange(344) * 37 % 500, "D"), big=X.year > 2007
    )
    text = X.astype(str).assign(seen=X.seen.dt.strftime("%d/%m/%Y"), island=X.island.str.upper())
    text["bill_depth_mm"] = text.bill_depth_mm.str.replace(".", ",")
    frames = [text, pl.from_pandas(X), pa.table(X), X.astype({"island": "category"}), X.convert_dtypes()]
    expected = (model := TableClassifier().fit(X, y)).encode(X)
    for frame in frames:
        np.testing.assert_array_equal(TableClassifier().fit(frame, y).encode(frame), expected)
        np.testing.assert_array_equal(model.encode(frame), expected)


def test_other_units_are_named_and_flagged(penguins):
    X, y = penguins
    model = TableClassifier().fit(X[X.index % 3 > 0], y[X.index % 3 > 0])
    assert model.unfamiliar(X[::3]).mean() < 0.04
    kilograms = X.dropna().assign(body_mass_g=lambda frame: frame.body_mass_g / 1000)
    prediction = model.model_.predict(as_table(kilograms))
    assert prediction.unfamiliar.all()
    assert [(each.kind, each.column) for each in prediction.findings] == [("out_of_range", "body_mass_g")]


def test_findings_name_what_would_mislead(iris):
    X, y = iris
    assert kinds_found(TableClassifier().fit(X, y)) == {("copies", None)}
    noisy = X.assign(
        number=y.factorize()[0],
        name=y.str.upper(),
        coded=np.where(np.arange(150) % 9, X.iloc[:, 0], -200),
        day=pd.date_range("2020-01-01", periods=150),
    )
    expected = {("leak", "number"), ("leak", "name"), ("missing_code", "coded"), ("date_order", "day")}
    assert kinds_found(TableClassifier().fit(noisy, y)) >= expected
    assert ("missing_code", "coded") in kinds_found(TableRegressor().fit(X, noisy.coded))
    assert ("ties", None) in kinds_found(TableClassifier(metric="jaccard").fit(X, y))
