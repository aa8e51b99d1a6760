"""TableImputer and TableEncoder."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import nearkin
from nearkin import TableEncoder, TableImputer


@pytest.fixture(scope="module")
def whole():
    rng = np.random.default_rng(0)
    x = rng.random(240)
    return pd.DataFrame(
        {
            "id": [f"{n:04}" for n in range(240)],
            "x": x,
            "count": pd.array(np.rint(x * 50), "Int64"),
            "band": pd.Categorical(np.array(["low", "mid", "high"])[(x * 3).astype(int)]),
            "code": np.array(["007", "012"])[(x > 0.5).astype(int)],
            "price": [f"{each * 90:.1f} €".replace(".", ",") for each in x],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.rint(x * 10), "D"),
            "big": pd.array(x > 0.5, "boolean"),
        },
        index=pd.RangeIndex(1000, 1240),
    )


@pytest.fixture(scope="module")
def holed(whole):
    return whole.mask(np.random.default_rng(1).random(whole.shape) < 0.1)


@pytest.fixture(scope="module")
def imputer(holed):
    return TableImputer().fit(holed)


def test_gaps_of_every_kind_are_filled_and_nothing_else_changes(whole, holed, imputer):
    filled = imputer.transform(holed)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert filled.drop(columns="id").notna().all(axis=None)
    assert filled["id"].isna().equals(holed["id"].isna())
    for name in ("band", "code", "big"):
        assert (filled[name] == whole[name])[holed[name].isna()].mean() > 0.8
    assert (filled.x - whole.x).abs().max() < 0.1
    assert (filled["count"] - whole["count"])[holed["count"].isna()].abs().mean() < 2
    assert set(filled.price) <= set(whole.price)
    assert sum(column.importance for column in imputer.columns_) == pytest.approx(1)


def test_every_kind_of_table_comes_back_as_it_came(holed, imputer):
    expected = imputer.transform(holed).reset_index(drop=True)
    polars, arrow = pl.from_pandas(holed), pa.table(holed.reset_index(drop=True))
    assert imputer.transform(polars).equals(pl.from_pandas(expected))
    assert imputer.transform(polars).schema == polars.schema
    assert imputer.transform(arrow).schema == arrow.schema
    assert imputer.transform(arrow).to_pylist() == pa.table(expected).to_pylist()
    assert imputer.transform(arrow.to_pylist()) == pa.table(expected).to_pylist()
    assert imputer.transform(arrow.to_pydict()) == pa.table(expected).to_pydict()
    row = int(holed.band.isna().argmax())
    assert imputer.transform(arrow.to_pylist()[row])["band"] == expected.band[row]
    assert imputer.transform(holed.iloc[row])["band"] == expected.band[row]


def test_an_array_is_filled_better_than_by_plain_neighbours():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6))
    X[:, 1] = np.abs(X[:, 0])
    (holed := X.copy())[:40, 1] = np.nan
    ours, theirs = (np.abs(each.fit_transform(holed) - X).sum() for each in (TableImputer(), KNNImputer()))
    assert ours < theirs / 2


def test_stray_words_stay_and_listed_codes_are_filled():
    cells = [f"{n}.5" for n in range(60)]
    table = {"a": ["oops", "-200", "-", *cells[3:]], "b": np.arange(60.0) ** 0.5}
    filled = TableImputer(missing_values=[-200]).fit_transform(table)["a"]
    assert filled[0] == "oops"
    assert set(filled[1:3]) <= set(cells)


def test_a_loaded_imputer_fills_columns_that_had_no_gaps(whole, holed, tmp_path):
    model = TableImputer(ignore=["id"]).fit(whole.assign(x=holed.x, id="SECRET" + whole["id"]))
    nearkin.save(model, tmp_path / "model")
    asked = whole.assign(x=holed.x, band=holed.band)
    filled = nearkin.load(tmp_path / "model").transform(asked)
    pd.testing.assert_frame_equal(filled, model.transform(asked))
    assert filled.notna().all(axis=None)
    assert b"SECRET" not in (tmp_path / "model").read_bytes()
    [(name, quality)] = model.held_out_scores().items()
    assert (name, quality.measure, quality.score > 0.95 > 0.1 > quality.baseline) == ("x", "r2", True)


def test_a_lone_column_is_filled_with_its_usual_value():
    assert TableImputer().fit_transform({"a": ["x", "y", "y", None]}) == {"a": ["x", "y", "y", "y"]}


@pytest.mark.parametrize("supervised", [False, True])
def test_vectors_serve_another_model(penguins, supervised, tmp_path):
    X, y = penguins
    encoder = TableEncoder().set_output(transform="pandas")
    vectors = encoder.fit_transform(X, y if supervised else None)
    assert list(vectors.columns) == list(encoder.get_feature_names_out())
    assert vectors.columns.is_unique
    assert "bill_length_mm" in " ".join(vectors.columns)
    assert LogisticRegression(max_iter=500).fit(vectors, y).score(encoder.transform(X), y) > 0.97
    assert [column.name for column in encoder.columns_] == list(X.columns)
    nearkin.save(encoder, tmp_path / "model")
    pd.testing.assert_frame_equal(nearkin.load(tmp_path / "model").transform(X), encoder.transform(X))
    assert (
        make_pipeline(clone(encoder), LogisticRegression()).fit(X[::3], y[::3]).score(X[1::3], y[1::3]) > 0.95
    )


def test_fit_transform_leaks_no_target():
    rng = np.random.default_rng(0)
    shop = rng.integers(250, size=750)
    # Most rows of a shop agree, so its mean target earns weight; what is left of each row's own is noise.
    y = np.where(rng.random(750) < 0.6, shop % 2, rng.integers(2, size=750))
    X, encoder = pd.DataFrame({"shop": [f"s{each}" for each in shop], "x": rng.random(750)}), TableEncoder()
    crossed = cross_val_score(LogisticRegression(), encoder.fit_transform(X, y), y).mean()
    leaky = cross_val_score(LogisticRegression(), encoder.transform(X), y).mean()
    assert 0.6 < crossed < 0.78 < leaky


def test_markers_in_any_spelling_and_empty_arrow_columns():
    table = pa.table(
        {"a": ["-99.90", *(f"{n}.25" for n in range(29))], "b": np.arange(30.0) ** 0.5, "e": [None] * 30}
    )
    filled = TableImputer(missing_values=[-99.9]).fit_transform(table)
    assert filled.schema == table.schema
    assert filled["a"][0].as_py() in table["a"].to_pylist()[1:]


def test_nobody_gets_another_persons_name():
    names = [
        f"{first} {last}"
        for first in ("Ann", "Bo", "Cy", "Di", "Ed", "Flo")
        for last in ("Ash", "Birch", "Cole", "Dunn", "Eads", "Frost")
    ]
    table = {"name": [None, *names[1:]], "x": [*np.arange(35) ** 0.5, None], "z": np.arange(36) ** 0.7}
    filled = TableImputer().fit_transform(table)
    assert (filled["name"][0], filled["x"][-1] is None) == (None, False)
