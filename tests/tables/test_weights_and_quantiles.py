"""Sample weights count everywhere, and intervals and quantiles hold what they promise."""

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin import TableClassifier, TableRegressor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def skewed():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 2))
    y = 4 * X[:, 0] + rng.exponential(size=5000)
    return TableRegressor().fit(X[:2000], y[:2000]), X[2000:], y[2000:]


def test_weightless_rows_and_the_unit_of_weights_change_nothing(rng):
    X, y, weights = rng.normal(size=(120, 3)), rng.normal(size=120), rng.integers(4, size=120)
    kept = np.flatnonzero(weights)[::-1]
    whole = TableRegressor().fit(X, y + X[:, 0], sample_weight=weights)
    part = TableRegressor().fit(X[kept], (y + X[:, 0])[kept], sample_weight=weights[kept] * 1000.0)
    np.testing.assert_allclose(whole.predict(X), part.predict(X), atol=1e-5)


@pytest.mark.parametrize("weights", ["auto", "uniform"])
def test_heavy_rows_have_more_say(rng, weights):
    X, y = rng.random((400, 2)), rng.random(400) < 0.5
    model = TableClassifier(weights=weights).fit(X, y, sample_weight=np.where(y, 4, 1))
    assert model.predict_proba(rng.random((200, 2)))[:, 1].mean() == pytest.approx(0.8, abs=0.06)
    why = model.explain(X[:1] + 0.01)[0]
    assert why.shares[why.labels.astype(bool)].mean() > 2 * why.shares[~why.labels.astype(bool)].mean()


def test_the_distance_and_scores_follow_the_heavy_rows(rng):
    X, is_heavy = rng.normal(size=(600, 2)), rng.random(600) < 0.5
    y = np.where(is_heavy, X[:, 0], X[:, 1])
    model = TableRegressor().fit(X, y, sample_weight=np.where(is_heavy, 1, 1e-3))
    assert model.feature_importances_[0] > 0.8
    assert model.score_by_k_[1].max() > 0.95


def test_a_weight_column_survives_adding_saving_and_retuning(tmp_path):
    rows = pd.DataFrame({"x": [0.0, 0.0, 5.0, 6.0], "y": [0.0, 10.0, 3.0, 4.0], "w": [3, 1, 1, 1]})
    model, query = TableRegressor(3, weights="distance").fit(rows, "y", sample_weight="w"), {"x": [0.0]}
    assert model.predict(query) == pytest.approx(10 / 4)
    nearkin.save(model.partial_fit(query, [4.0]), tmp_path / "model")
    assert nearkin.load(tmp_path / "model").retune().predict(query) == pytest.approx(14 / 5)


def test_weighted_rows_can_join_unweighted_ones():
    model = TableRegressor(2, weights="uniform").fit([[0.0], [5.0], [6.0]], [0.0, 1.0, 2.0])
    assert model.partial_fit([[0.1]], [8.0], sample_weight=[3]).predict([[0.0]]) == pytest.approx(6)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], "row 2 has -2"),
        ([1, 1, np.nan], "row 3 has none"),
        ([1, 1], "there are 3 rows"),
        (["a", "b", "c"], "must hold numbers"),
        ([0, 0, 0], "every sample weight is zero"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        TableRegressor().fit([[0.5], [1.5], [4.0]], [1.0, 2.0, 4.0], sample_weight=weights)


def test_rows_added_without_a_group_can_be_retuned(rng):
    rows = pd.DataFrame({"x": rng.random(90), "y": rng.random(90), "shop": np.arange(90) // 6})
    model = TableRegressor().fit(rows[:60], "y", groups="shop").partial_fit(rows[["x", "y"]][60:], "y")
    assert model.retune().added_since_tuning_ == 0
    assert len(model.model_) == 90


def test_quantiles_have_their_share_of_the_truth_below(skewed):
    model, X, y = skewed
    levels = [0.05, 0.25, 0.5, 0.9]
    cuts = model.predict_quantiles(X, levels)
    np.testing.assert_allclose((y[:, None] <= cuts).mean(axis=0), levels, atol=0.03)
    assert (np.diff(cuts) >= 0).all()
    np.testing.assert_array_equal(model.predict_quantiles(X[:5], 0.5), cuts[:5, 2])
    assert model.predict_quantiles(X[:0], levels).shape == (0, 4)


def test_several_intervals_at_once(skewed):
    model, X, y = skewed
    lower, upper = model.predict_interval(X, [0.5, 0.8, 0.95])
    inside = (lower <= y[:, None]) & (y[:, None] <= upper)
    np.testing.assert_allclose(inside.mean(axis=0), [0.5, 0.8, 0.95], atol=0.03)
    np.testing.assert_array_equal(model.predict_interval(X[:9], 0.8), (lower[:9, 1], upper[:9, 1]))


@pytest.mark.parametrize("given", [90, [0.5, 1.5], [], [[0.5]], "0.5", np.nan])
def test_shares_outside_zero_to_one_are_refused(skewed, given):
    model, X, _ = skewed
    for method in (model.predict_interval, model.predict_quantiles):
        with pytest.raises(ValueError, match=r"0 (and|to) 1"):
            method(X[:1], given)
