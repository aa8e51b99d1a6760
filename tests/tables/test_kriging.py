"""Kriging and the slopes that learn its distance, against plain linear algebra."""

import numpy as np
import pytest

from nearkin import Index, TableClassifier, TableRegressor
from nearkin.tables.learning.kriging import kriging_weights, shared_noise
from nearkin.tables.learning.weights import patch_slopes
from nearkin.voting.polling import map_nearest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def manhattan(these, those):
    return np.abs(these[:, None] - those).sum(axis=2)


def textbook_kriging(rows, query, masses, noise, shared):
    """The bordered system, with one unknown for each row."""
    between, to_query = manhattan(rows, rows), manhattan(rows, query[None])[:, 0]
    own = noise * masses.mean() / masses
    common = shared * np.sqrt(np.outer(own, own)) * (between == 0)
    system = np.ones((len(rows) + 1, len(rows) + 1))
    system[:-1, :-1], system[-1, -1] = (1 + between / 16) ** -16 + common + np.diag((1 - shared) * own), 0
    side = (1 + to_query / 16) ** -16 + shared * np.minimum(own, noise) * (to_query == 0)
    return np.linalg.solve(system, np.append(side, 1))[:-1]


@pytest.mark.parametrize(("copies", "is_weighted"), [(1, False), (1, True), (3, False)])
def test_weights_solve_the_kriging_system(rng, copies, is_weighted):
    rows = np.repeat(rng.normal(size=(60, 5)).astype(np.float32) / 3, copies, axis=0)
    queries = np.vstack([rng.normal(size=(18, 5)).astype(np.float32) / 3, rows[:3]])
    masses = rng.uniform(0.1, 5, len(rows)) if is_weighted else np.ones(len(rows))
    index, noises = Index(rows, "manhattan"), [0.02, 1.5]

    def worst_errors(found):
        weights = kriging_weights(found, index, np.ones(len(found.ids)), masses[found.ids], noises, 0.4, 1)
        errors = []
        for query, start, stop in zip(found.queries, found.offsets, found.offsets[1:], strict=False):
            ids = found.ids[start:stop]
            expected = [textbook_kriging(rows[ids], query, masses[ids], noise, 0.4) for noise in noises]
            errors.append(np.abs(weights[:, start:stop] - expected).max())
        return np.array(errors)

    assert map_nearest(index, queries, 20, worst_errors, include_ties=True, pool=False).max() < 1e-4


@pytest.mark.parametrize("group_size", [1, 3])
def test_slopes_match_differences_of_the_held_out_error(rng, group_size):
    points, Y, weights = rng.random((12, 4)), rng.normal(size=(12, 2)), rng.random(12)
    groups, Y = np.arange(12) // group_size, Y - Y.mean(axis=0)

    def error(points, noise):
        covariance, total = np.exp(-manhattan(points, points)) + 1 + noise * np.eye(12), 0
        for out in groups == np.unique(groups)[:, None]:
            said = covariance[out][:, ~out] @ np.linalg.solve(covariance[~out][:, ~out], Y[~out])
            total += weights[out] @ np.square(Y[out] - said).sum(axis=1)
        return total

    single = (each.astype(np.float32) for each in (points, Y, weights))
    found, by_point, by_noise = patch_slopes(next(single), next(single), groups, next(single), 0.3)
    nudges = 1e-6 * np.eye(48).reshape(48, 12, 4)
    expected = [(error(points + nudge, 0.3) - error(points - nudge, 0.3)) / 4e-6 for nudge in nudges]
    assert found == pytest.approx(error(points, 0.3), rel=1e-4)
    assert by_noise == pytest.approx((error(points, 0.3 + 1e-6) - error(points, 0.3 - 1e-6)) / 4e-6, rel=1e-3)
    np.testing.assert_allclose(by_point.T.ravel(), expected, atol=1e-3)


@pytest.mark.parametrize("shared", [0.0, 0.7, 1.0])
def test_copies_show_how_much_noise_they_share(rng, shared):
    row = np.repeat(np.arange(2000), 2)
    y = rng.normal(size=2000)[row] * shared**0.5 + rng.normal(size=4000) * (1 - shared) ** 0.5
    assert shared_noise(row[:, None] / 7, y, False, 1.0) == pytest.approx(shared, abs=0.06)


def test_kriging_follows_an_interaction_better_than_a_plain_vote(rng):
    X = rng.random((900, 3))
    y = np.sin(6 * X[:, 0]) * X[:, 1] * 3 + X[:, 2]
    kriged, plain = (TableRegressor(weights=each).fit(X[:400], y[:400]) for each in ("auto", "gaussian"))
    assert kriged.best_params_["weights"] == "kriging"
    assert 1 - kriged.score(X[400:], y[400:]) < 0.5 * (1 - plain.score(X[400:], y[400:]))


def test_answers_are_the_same_alone_and_add_up_from_their_explanations(rng):
    X = rng.normal(size=(340, 3)).round(1)
    y = X[:, 0] * X[:, 1] + rng.normal(size=340) / 5
    numbers, classes = TableRegressor().fit(X[40:], y[40:]), TableClassifier().fit(X[40:], np.sign(y[40:]))
    for predict in (numbers.predict, classes.predict_proba):
        np.testing.assert_array_equal(np.concatenate([predict([row]) for row in X[:40]]), predict(X[:40]))
    chances = classes.predict_proba(X[:40])
    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    for why, vote, chance in zip(numbers.explain(X[:40]), classes.explain(X[:40]), chances, strict=True):
        assert min(why.shares.min(), vote.shares.min()) >= 0
        assert (why.shares.sum(), vote.shares.sum()) == pytest.approx((1, 1))
        assert why.shares @ why.labels + why.adjustment == pytest.approx(why.prediction)
        np.testing.assert_allclose([vote.shares[vote.labels == x].sum() for x in classes.classes_], chance)


def test_masses_of_copies_give_their_weighted_mean_pooled_or_not(rng):
    X, weights = rng.integers(3, size=(6000, 2)), rng.uniform(0, 2, 6000)
    y = X[:, 0] * X[:, 1] + rng.normal(size=6000) + weights
    model, cell = TableRegressor().fit(X, y, sample_weight=weights), X @ [3, 1]
    expected = (np.bincount(cell, weights * y) / np.bincount(cell, weights))[cell]
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(X[:1]), expected[:1], atol=1e-5)


def test_the_chosen_settings_can_be_given_back(iris):
    chosen = TableClassifier().fit(*iris).best_params_
    again = TableClassifier(**{name: chosen[name] for name in ("n_neighbors", "weights", "metric")}).fit(
        *iris
    )
    assert again.best_params_ == chosen


@pytest.mark.parametrize(("worth", "is_kriged"), [(0.9, False), (-0.9, True)])
def test_a_large_table_is_kriged_only_where_that_pays(monkeypatch, worth, is_kriged):
    monkeypatch.setattr("nearkin.tables.learning.tuning.LARGE", 100)
    monkeypatch.setattr("nearkin.tables.learning.tuning.WORTH_KRIGING", worth)
    X = np.random.default_rng(0).random((300, 2))
    y = X[:, 0] + np.random.default_rng(1).normal(0, 0.1, 300)
    model = TableRegressor().fit(X[:200], y[:200])
    assert (model.best_params_["weights"] == "kriging") == is_kriged
    assert model.score(X[200:], y[200:]) > 0.8
