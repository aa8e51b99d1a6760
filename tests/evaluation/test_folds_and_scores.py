import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from nearkin.evaluation import held_out
from nearkin.evaluation.folds import forward_splits, shuffled_splits
from nearkin.evaluation.scores import class_scores, number_scores
from nearkin.tables.settings import Settings

seeded = settings(derandomize=True, deadline=None, database=None)
values = st.lists(st.integers(0, 12), min_size=1, max_size=60).map(np.array)


@seeded
@given(values, st.integers(2, 7))
def test_every_row_is_held_out_once_with_its_unit(units, count):
    splits = shuffled_splits(units, units % 2, count, 0)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(units)))
    for train, test in splits:
        assert len(train) + len(test) == len(units) > len(train)
        assert not set(units[train]) & set(units[test])


def test_folds_share_out_each_class_and_follow_the_seed():
    strata = np.repeat([0, 1], [95, 5])
    first, again, other = (shuffled_splits(np.arange(100), strata, 5, seed) for seed in (0, 0, 1))
    assert [strata[test].sum() for _, test in first] == [1] * 5
    assert first[0][1].tolist() == again[0][1].tolist() != other[0][1].tolist()


@seeded
@given(values, st.integers(2, 7))
def test_forward_splits_learn_only_from_the_past(times, count):
    splits = forward_splits(times, count)
    assert bool(splits) == (len(set(times)) > 1)
    assert all(times[train].max() < times[test].min() for train, test in splits)
    tested = [row for _, test in splits for row in test]
    assert len(tested) == len(set(tested))


def test_scores_agree_with_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(0, 4, (2, 200))
    scores = class_scores(truth, predicted, np.zeros(200, int), list("abcd"))
    precision, recall, _, rows = metrics.precision_recall_fscore_support(truth, predicted)
    for key, expected in {"precision": precision, "recall": recall, "rows": rows}.items():
        assert [entry[key] for entry in scores["classes"]] == pytest.approx(expected)
    assert scores["baseline"] == pytest.approx({"accuracy": rows[0] / 200, "balanced_accuracy": 0.25})
    scores = number_scores(truth * 1e200, predicted * 1e200, np.zeros(200))
    assert scores["r2"] == pytest.approx(metrics.r2_score(truth, predicted))
    assert scores["rmse"] == pytest.approx(1e200 * metrics.root_mean_squared_error(truth, predicted))
    assert scores["mae"] == pytest.approx(1e200 * metrics.mean_absolute_error(truth, predicted))


def test_a_large_table_stops_once_enough_rows_are_scored(monkeypatch):
    monkeypatch.setattr(held_out, "_ENOUGH_ROWS", 30)
    x = np.random.default_rng(0).normal(size=100)
    table, textbook = {"x": x, "y": 2 * x}, Settings(textbook=True)
    assert len(held_out.evaluate(table, "y", textbook).truth) == 40
    assert len(held_out.evaluate(table, "y", textbook, folds=5).truth) == 100


def test_weights_count_in_the_scores_and_the_guess():
    rng = np.random.default_rng(0)
    y = rng.random(90) < 0.3
    table = {"x": rng.random(90), "w": np.where(y, 9.0, 1.0) * (np.arange(90) >= 10), "y": y}
    result = held_out.evaluate(table, "y", weight="w", folds=2)
    weights = np.where(result.truth.astype(bool), 9.0, 1.0)
    assert result.rows == 80
    assert result.scores["accuracy"] == pytest.approx(
        np.average(result.truth == result.predicted, weights=weights)
    )
    assert result.scores["baseline"]["accuracy"] == pytest.approx(np.average(result.truth, weights=weights))
    assert [column.name for column in result.model.columns if column.used] == ["x"]
