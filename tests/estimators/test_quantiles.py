"""Quantiles of the neighbours' targets."""

import dask.array as da
import numpy as np
import pytest

from nearkin import KNeighborsRegressor, KNeighborsRegressorCV, RadiusNeighborsRegressor

rng = np.random.default_rng(0)
X, Q, Y = rng.normal(size=(200, 2)), rng.normal(size=(20, 2)), rng.normal(size=(200, 2))
LEVELS = [0, 0.1, 0.25, 0.5, 0.9, 1]


def quantiles(values, levels=LEVELS):
    return np.quantile(values, levels, axis=0, method="averaged_inverted_cdf")


@pytest.mark.parametrize("k", [1, 4, 5, 10])
def test_the_median_is_the_usual_one(k):
    model = KNeighborsRegressor(k).fit(X, Y[:, 0])
    for rows in Q, None:
        expected = np.median(Y[model.kneighbors(rows)[1], 0], axis=1)
        np.testing.assert_allclose(model.predict_quantiles(rows, 0.5), expected, strict=True)


@pytest.mark.parametrize("model", [KNeighborsRegressor(10), RadiusNeighborsRegressor(1.5)])
def test_a_weight_acts_as_repeated_values(model):
    weights = rng.integers(0, 4, 200)
    model.fit(X, Y, weights / 10)
    ids = (model.kneighbors(Q) if hasattr(model, "kneighbors") else model.radius_neighbors(Q))[1]
    expected = [quantiles(np.repeat(Y[own], weights[own], axis=0)) for own in ids]
    np.testing.assert_allclose(model.predict_quantiles(Q, LEVELS), expected)


def test_distance_weights_count():
    model = KNeighborsRegressor(3, weights="distance").fit([[1], [4], [5]], [10, 20, 30])
    assert model.predict_quantiles([[0], [5]], [0, 0.5, 0.8, 1]).tolist() == [[10, 10, 20, 30], [30] * 4]


def test_masses_of_tied_rows_share_their_places():
    rows, y = np.arange(9000)[:, None] % 3, rng.normal(size=9000)
    model = KNeighborsRegressor(include_ties=True).fit(rows, y)
    expected = [quantiles(y[value::3]) for value in range(3)]
    np.testing.assert_allclose(model.predict_quantiles(rows[:30], LEVELS)[:3], expected)


def test_an_empty_radius_gives_nan():
    with pytest.warns(UserWarning, match="no neighbors"):
        found = RadiusNeighborsRegressor().fit([[0]], [7]).predict_quantiles([[9], [0]], [0.5])
    np.testing.assert_array_equal(found, [[np.nan], [7]])


def test_on_dask_and_after_tuning():
    expected = KNeighborsRegressor().fit(X, Y).predict_quantiles(Q, LEVELS)
    lazy = KNeighborsRegressor().fit(da.from_array(X, 100), Y).predict_quantiles(da.from_array(Q, 10), LEVELS)
    np.testing.assert_array_equal(lazy.compute(), expected)
    tuned = KNeighborsRegressorCV(5, weights="uniform").fit(X, Y)
    np.testing.assert_array_equal(tuned.predict_quantiles(Q, LEVELS), expected)


@pytest.mark.parametrize("levels", [[10, 90], -0.1, np.nan, "median", [], None, [[0.5]]])
def test_bad_levels_are_named(levels):
    with pytest.raises(ValueError, match="quantiles must be"):
        KNeighborsRegressor().fit(X, Y).predict_quantiles(Q, levels)
