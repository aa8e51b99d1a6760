"""Tuning from one search equals trying each candidate."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, pairwise_distances, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit, cross_val_predict

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, KNeighborsRegressorCV
from nearkin.estimators import candidates

rng = np.random.default_rng(0)
X = rng.integers(0, 5, (90, 3)).astype(float)
NUMBERS = X @ [1, 2, 0] + rng.normal(size=90)
LABELS = np.array(["low", "mid", "high"])[np.digitize(NUMBERS, [4, 8])]
GRID = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"], "metric": ["euclidean", "manhattan"]}


def assert_same_search(ours, theirs):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in [name for name in theirs.cv_results_ if name.endswith("test_score")]:
        np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], rtol=1e-12)
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, pytest.approx(theirs.best_score_))


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss", "roc_auc_ovr"])
@pytest.mark.parametrize("options", [{}, {"include_ties": True, "tie_break": "random", "random_state": 1}])
def test_classifier_scores_equal_grid_search(scoring, options):
    ours = KNeighborsClassifierCV(**GRID, scoring=scoring, cv=3, **options).fit(X, LABELS)
    theirs = GridSearchCV(KNeighborsClassifier(**options), GRID, scoring=scoring, cv=3).fit(X, LABELS)
    assert_same_search(ours, theirs)
    assert ours.score(X, LABELS) == theirs.score(X, LABELS)


@pytest.mark.parametrize("cv", [GroupKFold(3), ShuffleSplit(2, random_state=0)])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_regressor_scores_equal_grid_search_with_groups_weights_and_frames(cv):
    frame, y = pd.DataFrame(X, columns=list("abc")), np.column_stack([NUMBERS, -NUMBERS])
    given = {"groups": np.arange(90) % 7, "sample_weight": np.arange(90) % 4}
    settings = {"scoring": "neg_mean_absolute_error", "cv": cv}
    ours = KNeighborsRegressorCV(**GRID, **settings).fit(frame, y, **given)
    assert_same_search(ours, GridSearchCV(KNeighborsRegressor(), GRID, **settings).fit(frame, y, **given))


def test_precomputed_distances_are_split_both_ways():
    grid, distances = GRID | {"metric": ["precomputed"]}, pairwise_distances(X)
    theirs = GridSearchCV(KNeighborsRegressor(metric="precomputed"), grid, cv=3).fit(distances, NUMBERS)
    assert_same_search(KNeighborsRegressorCV(**grid, cv=3).fit(distances, NUMBERS), theirs)


@pytest.mark.parametrize(
    ("tuner", "model", "y", "scoring", "score"),
    [
        (KNeighborsClassifierCV, KNeighborsClassifier, LABELS, "balanced_accuracy", balanced_accuracy_score),
        (KNeighborsRegressorCV, KNeighborsRegressor, NUMBERS, None, r2_score),
    ],
)
@pytest.mark.parametrize("include_ties", [False, True])
def test_leave_one_out_scores_pooled_predictions(tuner, model, y, scoring, score, include_ties):
    results = tuner([2, 5], scoring=scoring, include_ties=include_ties).fit(X, y).cv_results_
    for params, mean in zip(results["params"], results["mean_test_score"], strict=True):
        predicted = cross_val_predict(model(**params, include_ties=include_ties), X, y, cv=LeaveOneOut())
        assert mean == pytest.approx(score(y, predicted))


def test_a_scorer_that_copies_the_rows_still_leaves_each_out():
    def scorer(model, rows, y):
        return np.mean(model.predict(rows.astype(np.float32)) == y)

    plain = KNeighborsClassifierCV([1]).fit(X, LABELS)
    assert KNeighborsClassifierCV([1], scoring=scorer).fit(X, LABELS).best_score_ == plain.best_score_


def test_more_tallies_than_fit_in_memory_change_no_score(monkeypatch):
    recorded = KNeighborsRegressorCV(include_ties=True).fit(X, NUMBERS)
    monkeypatch.setattr(candidates, "MOST_TALLIES", 1000)
    assert_same_search(KNeighborsRegressorCV(include_ties=True).fit(X, NUMBERS), recorded)


@pytest.mark.parametrize(("cv", "largest"), [(None, 9), (2, 5)])
def test_candidates_too_large_are_left_out(cv, largest):
    results = KNeighborsRegressorCV(cv=cv).fit(X[:10], NUMBERS[:10]).cv_results_
    assert max(results["param_n_neighbors"]) == largest


@pytest.mark.parametrize(
    ("settings", "given", "cause"),
    [
        ({"n_neighbors": [200]}, {}, "above the 89 rows"),
        ({"weights": ["distant"]}, {}, "weights must be"),
        ({}, {"groups": np.arange(90)}, "groups need a splitter"),
    ],
)
def test_mistakes_are_named(settings, given, cause):
    with pytest.raises(ValueError, match=cause):
        KNeighborsClassifierCV(**settings).fit(X, LABELS, **given)
