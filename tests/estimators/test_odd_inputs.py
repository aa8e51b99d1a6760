"""Inputs that are rare but legal work, and those that are not say why."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNNImputer,
    RadiusNeighborsClassifier,
)

X = np.array([[0.0], [10.0]])


def test_masked_values_are_gaps():
    rows = np.ma.masked_equal([[1, 2], [1, -99], [9, 9]], -99)
    assert KNNImputer(n_neighbors=1).fit_transform(rows)[1, 1] == 2
    with pytest.raises(ValueError, match="row 1, column 1"):
        KNeighborsRegressor(1).fit(rows, [1, 2, 3])
    with pytest.raises(ValueError, match="masked"):
        KNeighborsRegressor(1).fit(X, rows[1])


def test_a_nullable_frame_has_gaps_for_an_index():
    frame = pd.DataFrame({"a": [1, 5], "b": [None, 2]}, dtype="Int64")
    assert nearkin.Index(frame, "nan_euclidean").search([1, 2], 1)[1] == 0


@pytest.mark.parametrize(("first", "later"), [(2**63 + 1, 3), (2**63 + 1, -3), (2**60 + 1, -3)])
def test_signed_labels_join_unsigned_ones_unrounded(first, later):
    model = KNeighborsClassifier(1).fit(X, np.array([first, first + 1], np.uint64))
    assert model.partial_fit([[5]], [later]).predict([[0], [10], [5]]).tolist() == [first, first + 1, later]


def test_variable_width_text_labels():
    y = np.array(["a", "b"], np.dtypes.StringDType())
    model = KNeighborsClassifier(1).fit(X, y).partial_fit([[5]], ["c"])
    assert model.score(X, y) == 1


def test_classes_and_ids_may_be_sets():
    model = KNeighborsClassifier(1).partial_fit(X, [1, 2], classes={1, 2, 3}).partial_fit(X, [4, 5], [])
    assert model.remove({2, 3}).classes_.tolist() == [1, 2, 3]
    assert model.classes_.dtype.kind == "i"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: KNeighborsClassifier().fit(X, pd.Series([[1], [2]])), "cannot be sorted"),
        (lambda: KNeighborsClassifier().fit(X, [1, 2]).partial_fit(X, np.array([1, 2], "M8[D]")), "type"),
        (lambda: KNeighborsClassifier(class_weight=[3]).fit(X, [1, 2]), "dict by label"),
        (lambda: KNeighborsRegressor().fit(X, np.array([1, "NaT"], "m8[s]")), "timedelta"),
        (lambda: KNeighborsClassifier().fit(X, [1, 2], [1e308, 1e308]), "overflow"),
        (lambda: KNNImputer(n_neighbors=None).fit(X), "n_neighbors"),
        (lambda: nearkin.LocalOutlierFactor(None).fit(X), "n_neighbors"),
        (lambda: KNeighborsClassifierCV([None]).fit(X, [1, 2]), "n_neighbors"),
    ],
)
def test_refusals_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tuning_splits_any_frame_by_position_or_mask(frame):
    rows, y = np.random.default_rng(0).random((2, 30)), np.arange(30) % 3
    cv = [(y > -1, y == 0), (list(range(20)), list(range(20, 30)))]
    framed = KNeighborsClassifierCV(cv=cv).fit(frame(dict(zip("ab", rows, strict=True))), y)
    plain = KNeighborsClassifierCV(cv=cv).fit(rows.T, y)
    np.testing.assert_array_equal(framed.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


def test_parameters_from_pandas_can_be_saved(tmp_path):
    model = KNeighborsRegressor(1, metric="seuclidean", metric_params={"V": pd.DataFrame(X).var()})
    nearkin.save(model.fit(X, [1, 2]), tmp_path / "model")
    assert nearkin.load(tmp_path / "model").predict([[9]]) == 2
    nearkin.save(KNNImputer(missing_values=pd.NA).fit(X), tmp_path / "model")
    assert nearkin.load(tmp_path / "model").transform([[np.nan]]) == 5


def test_a_copy_grows_apart_from_its_original():
    rows = np.arange(10.0)[:, None]
    model = KNeighborsRegressor(1).fit(rows, rows[:, 0]).partial_fit([[20]], [20])
    twin = copy.copy(model).partial_fit([[30]], [-1])
    model.partial_fit([[40]], [40])
    assert (model.predict([[31]]), twin.predict([[39]])) == (40, -1)


def test_a_change_during_pickling_does_not_reach_the_pickle():
    class Meddler:
        def __reduce__(self):
            model.partial_fit([[4]], ["c"])
            return int, ()

    model = KNeighborsClassifier(1).fit(X, ["a", "b"])
    model.leaf_size = Meddler()  # Parameters are written before the index.
    assert pickle.loads(pickle.dumps(model)).predict([[4]]) == "a"


def test_rows_of_weight_zero_may_come_dense_and_sparse():
    model = KNeighborsRegressor(1).fit(X, [1, 2], [1, 0])
    model.partial_fit(scipy.sparse.csr_array(X + 1), [3, 4], [0, 1])
    assert model.predict(None).tolist() == [4, 4, 1, 1]


def test_class_totals_are_those_of_a_new_fit():
    model = RadiusNeighborsClassifier(outlier_label="most_frequent")
    assert model.fit([[0]] * 3, ["a", "b", "b"], [1, 2, 1e20]).remove(2).predict([[9]]) == "b"
    assert model.fit([[0]] * 3, ["a", "b", "b"], [0.3, 0.1, 0.2]).predict([[9]]) == "a"


def test_p_alone_selects_minkowski():
    assert nearkin.Index([[3, 4]], p=1).search([0, 0], 1)[0] == 7
    assert nearkin.Index([[3, 4]], "euclidean", p=1).search([0, 0], 1)[0] == 5
    assert nearkin.Index([[3, 4]]).metric == "euclidean"


def test_sokalmichener_is_an_alias():
    assert nearkin.Index([[1, 0, 0]], "sokalmichener").search([1, 1, 0], 1)[0] == 0.5


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_saved_targets_that_do_not_match_the_rows_are_refused(kind, tmp_path):
    model = kind().fit(X, [1, 2])
    model._state = replace(model._state, learnt=kind().fit(X[:1], [1])._state.learnt)
    nearkin.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="do not match"):
        nearkin.load(tmp_path / "model")


def test_a_stated_recall_reaches_the_index_and_the_file(tmp_path):
    rows = np.random.default_rng(0).random((40, 2))
    tuned = KNeighborsClassifierCV([1, 3], recall=0.9).fit(rows, rows[:, 0] > 0.5).best_estimator_
    for model in tuned, nearkin.KNeighborsTransformer(recall=0.9), nearkin.LocalOutlierFactor(recall=0.9):
        nearkin.save(model if model is tuned else model.fit(rows), tmp_path / "model")
        assert nearkin.load(tmp_path / "model")._state.index.recall == 0.9
    with pytest.raises(ValueError, match="recall"):
        KNeighborsRegressor(recall=95).fit(rows, rows)
