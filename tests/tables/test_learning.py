"""What is learned helps, is honest, and does not depend on row order or class names."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from threadpoolctl import threadpool_info

from nearkin import TableClassifier, TableRegressor
from nearkin.kernels.models.encoding import follow_curve
from nearkin.tables.table import as_table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("size", [2, 3, 8, 35])
def test_curves_match_numpy(rng, size):
    knots, table, points = (
        np.sort(rng.normal(size=size)),
        rng.normal(size=(size, 1)),
        np.empty((size + 101, 1)),
    )
    values = np.array([np.nan, *knots, *rng.normal(size=100) * 2])
    follow_curve(values, knots, table, np.array([7.0]), points)
    np.testing.assert_allclose(points[:, 0], [7, *np.interp(values[1:], knots, table[:, 0])])


def test_useless_columns_get_no_weight(rng):
    X = rng.normal(size=(2500, 22))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    model = TableClassifier().fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.96
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[:2].sum() > 0.95
    assert np.count_nonzero(model.feature_importances_[2:]) <= 6


def test_a_category_of_thousands_of_levels_is_used(rng):
    shop = rng.integers(2000, size=21_000)
    X, y = (
        pd.DataFrame({"shop": shop.astype(str).astype(object) + "s", "x": rng.random(21_000)}),
        np.sin(shop),
    )
    assert TableRegressor().fit(X[1000:], y[1000:]).score(X[:1000], y[:1000]) > 0.9


def test_dates_give_their_weekday(rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(900), "D")
    X, y = pd.DataFrame({"day": days}), days.day_of_week >= 5
    assert TableClassifier().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.98


def test_row_order_column_order_and_class_names_change_nothing(penguins, rng):
    X, y = penguins[0].round(-1), penguins[1]
    order, names = rng.permutation(344), {"Adelie": "z", "Chinstrap": "y", "Gentoo": "x"}
    first, second = (
        TableClassifier().fit(X, y),
        TableClassifier().fit(X.iloc[order, ::-1], y.map(names).iloc[order]),
    )
    np.testing.assert_array_equal(first.encode(X), second.encode(X))
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X)[:, ::-1], atol=1e-12)


def test_threads_change_nothing_and_blas_gets_its_own_back(penguins):
    def thread_counts():
        return {(pool["filepath"], pool["num_threads"]) for pool in threadpool_info()}

    before = thread_counts()
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda jobs: TableClassifier(n_jobs=jobs).fit(*penguins), [1, 2, 4]))
    assert thread_counts() >= before  # Fitting may load more libraries.
    assert len({model.predict_proba(penguins[0]).tobytes() for model in models}) == 1


def test_scores_are_at_chance_for_shuffled_labels(rng):
    X = pd.DataFrame(rng.normal(size=(1200, 20))).assign(shop=[f"s{n}" for n in rng.integers(400, size=1200)])
    assert TableClassifier().fit(X, rng.integers(2, size=1200)).score_by_k_[1].max() < 0.56
    assert TableRegressor().fit(X, rng.normal(size=1200)).score_by_k_[1].max() < 0.02


@pytest.mark.parametrize("cv", [None, GroupKFold(5)])
def test_repeated_measurements_do_not_vouch_for_each_other(rng, cv):
    subject = np.repeat(np.arange(60), 10)
    X, y = (
        rng.normal(size=(60, 8))[subject] + rng.normal(size=(600, 8)) / 50,
        rng.integers(2, size=60)[subject],
    )
    assert TableClassifier().fit(X, y).score_by_k_[1].max() > 0.95
    assert TableClassifier(cv=cv).fit(X, y, groups=subject).retune().score_by_k_[1].max() < 0.7


def test_a_time_splitter_scores_only_later_rows(rng):
    time, walk = np.arange(600) + 0.5, rng.normal(size=600).cumsum()
    assert TableRegressor().fit({"t": time}, walk).score_by_k_[1].max() > 0.95
    assert TableRegressor(cv=TimeSeriesSplit(3)).fit({"t": time}, walk).score_by_k_[1].max() < 0.8


def test_copies_do_not_vouch_for_each_other(rng):
    X, y = np.tile(rng.normal(size=(300, 4)), (3, 1)), np.tile(rng.integers(2, size=300), 3)
    model = TableClassifier().fit(X, y)
    assert model.score_by_k_[1].max() < 0.6
    assert [(each.kind, each.count) for each in model.findings_] == [("copies", 600)]
    assert np.bincount(model.model_.copy_groups(as_table(X))).tolist() == [3] * 300


def test_repeats_that_chance_explains_are_not_copies(rng):
    X = rng.integers(2, size=(900, 3))
    model = TableClassifier().fit(X, X[:, 0] ^ X[:, 1])
    assert model.findings_ == []
    assert model.score_by_k_[1].max() == model.score(X, X[:, 0] ^ X[:, 1]) == 1


def test_class_weights_find_the_rare_class(rng):
    y = rng.random(3000) < 0.05
    X = rng.normal(size=(3000, 2)) + y[:, None]
    plain, balanced = (
        TableClassifier(class_weight=each).fit(X[:2000], y[:2000]) for each in (None, "balanced")
    )
    assert (
        recall_score(y[2000:], balanced.predict(X[2000:]))
        > recall_score(y[2000:], plain.predict(X[2000:])) + 0.3
    )


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "f1", "roc_auc", "neg_log_loss"])
def test_k_is_the_best_by_the_chosen_score(iris, scoring):
    model = TableClassifier(scoring=scoring).fit(iris[0], iris[1] == iris[1][60])
    ks, scores = model.score_by_k_
    assert scores[ks == model.best_params_["n_neighbors"]] == pytest.approx(scores.max())


def test_intervals_cover_and_widen_where_neighbours_disagree(rng):
    X = rng.random((6000, 2))
    y = np.maximum(0, 3 * X[:, 0] + rng.normal(size=6000) * np.where(X[:, 1] > 0.5, 1, 0.1))
    lower, upper = TableRegressor().fit(X[:4000], y[:4000]).predict_interval(X[4000:])
    noisy = X[4000:, 1] > 0.5
    assert 0.87 < np.mean((lower <= y[4000:]) & (y[4000:] <= upper)) < 0.94
    assert (upper - lower)[noisy].mean() > 2 * (upper - lower)[~noisy].mean()
    assert lower.min() >= 0


def test_a_class_of_one_row_in_a_thousand_is_found(rng):
    def rows(count, is_rare):
        values = rng.normal(size=(count, 8))
        values[:, :2] += 2.5 * is_rare
        return values

    X, y = np.vstack([rows(150, True), rows(150_000, False)]), np.arange(150_150) < 150
    model = TableClassifier(class_weight="balanced").fit(X, y)
    assert model.predict(rows(2000, True)).mean() > 0.8
    assert model.predict(rows(2000, False)).mean() < 0.05
