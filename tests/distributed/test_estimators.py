"""Estimators give the same answers on Dask as on NumPy."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearkin

random = np.random.default_rng(0)
X, Q = random.integers(4, size=(150, 3)).astype(float), random.integers(8, size=(25, 3)) / 2
WORDS, NUMBERS = random.choice(["ash", "elm", "oak"], 150), random.normal(size=(150, 2))
WEIGHTS = random.integers(3, size=150).astype(float)
LAZY_X, LAZY_Q = da.from_array(X, ((2, 0, 70, 78), 2)), da.from_array(Q, ((10, 0, 15), 3))


def assert_same(found, expected):
    np.testing.assert_equal(dask.compute(found)[0], expected)


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (nearkin.KNeighborsClassifier(4), WORDS, None),
        (nearkin.KNeighborsClassifier(4, tie_break="random", class_weight="balanced"), WORDS, WEIGHTS),
        (nearkin.KNeighborsClassifier(4, tie_break="random", include_ties=True), WORDS, None),
        (nearkin.KNeighborsClassifier(weights="distance", p=3), (NUMBERS > 0).astype(int), None),
        (nearkin.KNeighborsRegressor(weights="distance", metric="mahalanobis"), NUMBERS[:, 0], None),
        (nearkin.KNeighborsRegressor(include_ties=True), NUMBERS, WEIGHTS),
    ],
)
def test_same_predictions(model, y, weights):
    if "random_state" in model.get_params():
        model.set_params(random_state=3)
    local, spread = clone(model).fit(X, y, weights), clone(model).fit(LAZY_X, da.from_array(y, 40), weights)
    for method in {"predict", "predict_proba", "kneighbors"} & set(dir(local)):
        expected = getattr(local, method)(Q)
        assert_same(getattr(spread, method)(Q), expected)
        assert_same(getattr(spread, method)(None), getattr(local, method)(None))
        for fitted in spread, local:
            lazy = getattr(fitted, method)(LAZY_Q)
            assert isinstance(lazy[0], da.Array)
            assert (lazy[0].shape, lazy[0].dtype) == (
                expected[0].shape,
                expected[0].dtype,
            ) or method == "predict"
            assert_same(lazy, expected)
    assert (spread.predict(LAZY_Q).shape, spread.predict(LAZY_Q).dtype) == (local.predict(Q).shape, y.dtype)
    assert spread.score(LAZY_X, da.from_array(y)) == local.score(X, y)


def test_neighbours_and_graphs():
    local, spread = nearkin.NearestNeighbors().fit(X), nearkin.NearestNeighbors().fit(LAZY_X)
    assert_same(spread.kneighbors(LAZY_Q, 7, return_distance=False), local.kneighbors(Q, 7)[1])
    for ours, theirs in (LAZY_Q, Q), (Q, Q), (None, None):
        assert_same(
            *(
                [list(part) for part in model.radius_neighbors(q)]
                for model, q in ((spread, ours), (local, theirs))
            )
        )
        assert (spread.kneighbors_graph(ours) != local.kneighbors_graph(theirs)).nnz == 0
    graphs = [nearkin.kneighbors_graph(rows, 3, include_self=True) for rows in (LAZY_X, X)]
    assert (graphs[0] != graphs[1]).nnz == 0


@pytest.mark.parametrize("rows", [X, LAZY_X])
def test_a_lazy_prediction_is_of_the_model_as_it_was(rows):
    model, local = (nearkin.KNeighborsClassifier(1).fit(each, WORDS) for each in (rows, X))
    lazy, before = model.predict(LAZY_Q), local.predict(Q)
    model.partial_fit(LAZY_Q, ["fir"] * 25).remove([0, 1, 2])
    local.partial_fit(Q, ["fir"] * 25).remove([0, 1, 2])
    assert_same(lazy, before)
    assert_same(model.predict(LAZY_Q), local.predict(Q))


def test_data_frames():
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(tree=WORDS)
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = lazy[lazy.a > 0], frame[frame.a > 0]
    columns = ["a", "b", "c"]
    model, local = (nearkin.KNeighborsClassifier().fit(each[columns], each.tree) for each in (lazy, frame))
    assert_same(model.predict(lazy[columns]), local.predict(frame[columns]))
    assert model.score(lazy[columns], lazy.tree) == local.score(frame[columns], frame.tree)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[columns[::-1]])


@pytest.mark.parametrize("rows", [LAZY_X, dd.from_array(X, 50)])
def test_other_estimators_compute_their_input(rows):
    for model in nearkin.KNeighborsClassifierCV([1, 3]), nearkin.RadiusNeighborsClassifier(2):
        assert_same(clone(model).fit(rows, WORDS).predict(LAZY_Q), clone(model).fit(X, WORDS).predict(Q))


def test_refusals(tmp_path):
    model = nearkin.KNeighborsClassifier(151)
    with pytest.raises(NotFittedError):
        model.predict(LAZY_Q)
    with pytest.raises(ValueError, match="150 and 149"):
        model.fit(LAZY_X, WORDS[1:])
    model.fit(LAZY_X, WORDS)
    with pytest.raises(ValueError, match="n_neighbors = 151"):
        model.predict(LAZY_Q)
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict(LAZY_Q[:, :2])
    with pytest.raises(ValueError, match="stay on the workers"):
        nearkin.save(model, tmp_path / "model")
