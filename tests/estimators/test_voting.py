"""Small votes with known answers, and published results."""

import os
from pathlib import Path

import numpy as np
import pytest

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

PUBLISHED = Path(os.environ.get("NEARKIN_DATA", Path(__file__).parents[3] / "shared/data"), "published")
needs_data = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs ../shared/data")


def column(*values):
    return np.array(values, float)[:, None]


def test_a_plurality_wins_without_a_majority():
    model = KNeighborsClassifier(5).fit(column(1, 2, 3, 4, 5), list("aabcd"))
    assert model.predict([[0]]) == "a"


@pytest.mark.parametrize(("tie_break", "winner"), [("lowest", "m"), ("nearest", "z")])
def test_a_tied_vote_follows_the_rule(tie_break, winner):
    model = KNeighborsClassifier(2, tie_break=tie_break).fit(column(1, 9), ["z", "m"])
    assert model.predict([[0]]) == winner
    assert model.predict_proba([[0]]).tolist() == [[0.5, np.nextafter(0.5, 1) if winner == "z" else 0.5]]


@pytest.mark.parametrize("include_ties", [False, True])
def test_random_ties_are_fair_and_repeat_in_any_batch(include_ties):
    X, y, Q = column(*range(400)), np.arange(400) % 2, column(*range(399)) + 0.5

    def model(seed):
        return KNeighborsClassifier(2, tie_break="random", random_state=seed, include_ties=include_ties).fit(
            X, y
        )

    first = model(1).predict(Q)
    assert 0.4 < first.mean() < 0.6
    assert [model(1).predict(query[None])[0] for query in Q[:30]] == first[:30].tolist()
    assert (model(2).predict(Q) != first).any()
    unseeded = model(None)
    np.testing.assert_array_equal(unseeded.predict(Q), unseeded.predict_proba(Q).argmax(axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_rows_tied_at_the_kth_distance_share_in_any_order(seed):
    y = np.random.default_rng(seed).permutation(["a"] * 900 + ["b"] * 600)
    model = KNeighborsClassifier(3, include_ties=True).fit(np.ones((1500, 2)), y)
    np.testing.assert_allclose(model.predict_proba([[1, 1], [0, 3]]), [[0.6, 0.4]] * 2)


def test_tied_rows_do_not_swamp_nearer_ones():
    model = KNeighborsClassifier(3, include_ties=True).fit(column(1, 2, *[5] * 100), ["a"] * 2 + ["b"] * 100)
    np.testing.assert_allclose(model.predict_proba([[0]]), [[2 / 3, 1 / 3]])


def test_distances_that_differ_only_by_rounding_are_tied():
    model = KNeighborsRegressor(1, include_ties=True).fit(column(0.1, 0.3), [0, 1])
    assert model.predict([[0.2]]) == 0.5


@pytest.mark.parametrize("weights", ["distance", "inverse_square"])
def test_rows_at_distance_zero_take_the_whole_vote(weights):
    assert KNeighborsRegressor(3, weights=weights).fit(column(5, 5, 6), [10, 20, 90]).predict([[5]]) == 15


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_survive_extreme_distances(scale):
    model = KNeighborsRegressor(2, weights="inverse_square", p=1).fit(column(1, 2) * scale, [0, 5])
    assert model.predict([[0]]) == pytest.approx(1)


@pytest.mark.parametrize(
    "kind", [KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier, RadiusNeighborsRegressor]
)
@pytest.mark.parametrize(("weights", "cause"), [(np.zeros_like, "zero weights"), (np.negative, "negative")])
def test_useless_weights_are_an_error(kind, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kind(2, weights=weights).fit(column(1, 2), [0, 1]).predict([[0]])


def test_sample_weights_scale_votes():
    model = KNeighborsClassifier(3).fit(column(1, 2, 3), list("aab"), sample_weight=[1, 1, 5])
    np.testing.assert_allclose(model.predict_proba([[0]]), [[2 / 7, 5 / 7]])


def test_a_row_of_weight_zero_is_no_neighbour_but_is_still_a_query():
    model = KNeighborsRegressor(1).fit(column(0, 1, 3, 7), [10, 20, 30, 40], sample_weight=[1, 0, 1, 1])
    assert model.predict([[1]]) == 10
    assert model.predict(None).tolist() == [30, 10, 10, 30]
    assert model.kneighbors()[1].ravel().tolist() == [2, 0, 0, 2]
    assert model.remove([1]).predict(None).tolist() == [30, 10, 30]


@pytest.mark.parametrize(("class_weight", "share"), [("balanced", 0.6), ({"b": 4}, 2 / 3)])
def test_class_weights_scale_votes(class_weight, share):
    model = KNeighborsClassifier(3, class_weight=class_weight).fit(column(1, 2, 3, 9), list("aaba"))
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(share)


def test_a_misspelt_class_weight_is_an_error():
    with pytest.raises(ValueError, match="class_weight names"):
        KNeighborsClassifier(class_weight={"B": 2}).fit(column(1, 2), ["a", "b"])


def test_an_empty_radius_gives_nan():
    with pytest.warns(UserWarning, match="no neighbors"):
        assert np.isnan(RadiusNeighborsRegressor(1).fit(column(0, 1), [3, 4]).predict([[50]])).all()


def test_an_outlier_label_may_be_longer_than_the_classes():
    model = RadiusNeighborsClassifier(1, outlier_label="unknown").fit(column(0, 1), ["a", "a"])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[0], [50]]).tolist() == ["a", "unknown"]


@pytest.mark.parametrize("include_ties", [False, True])
def test_a_row_with_no_shared_column_has_no_vote(include_ties):
    model = KNeighborsRegressor(2, metric="nan_euclidean", include_ties=include_ties)
    assert model.fit([[1, np.nan], [np.nan, 2]], [10, 20]).predict([[3, np.nan]]) == 10


def test_a_new_k_or_weighting_needs_no_new_fit():
    model = KNeighborsClassifier(1).fit(column(1, 4, 5), list("abb"))
    assert model.predict([[0]]) == "a"
    assert model.set_params(n_neighbors=3).predict([[0]]) == "b"
    assert model.set_params(weights="distance").predict([[0]]) == "a"


@needs_data
def test_optdigits_as_published():
    train, test = (np.loadtxt(PUBLISHED / f"optdigits.{part}", delimiter=",") for part in ("tra", "tes"))
    model = KNeighborsClassifier().fit(train[:, :-1], train[:, -1])
    right = [
        (model.set_params(n_neighbors=k).predict(test[:, :-1]) == test[:, -1]).sum() for k in range(1, 12)
    ]
    assert right == [1761, 1750, 1758, 1754, 1759, 1757, 1755, 1755, 1756, 1753, 1759]


@needs_data
@pytest.mark.parametrize(("name", "right"), [("GunPoint", 137), ("ItalyPowerDemand", 983)])
def test_time_series_as_published(name, right):
    train, test = (
        np.loadtxt(PUBLISHED / f"{name}_{part}.csv", delimiter=",", skiprows=1) for part in ("TRAIN", "TEST")
    )
    model = KNeighborsClassifier(1).fit(train[:, 1:], train[:, 0])
    assert (model.predict(test[:, 1:]) == test[:, 0]).sum() == right
