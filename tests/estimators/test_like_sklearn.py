"""On rows without ties, every class answers as scikit-learn's does, on every kind of input."""

import io

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.impute
import sklearn.neighbors
from sklearn.metrics import pairwise_distances

import nearkin

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(120, 4)), rng.normal(size=(30, 4))
LABELS, NUMBERS = rng.integers(0, 3, (120, 2)), rng.normal(size=(120, 2))
CONTAINERS = {
    "array": np.asarray,
    "fortran": np.asfortranarray,
    "list": np.ndarray.tolist,
    "csr": scipy.sparse.csr_matrix,
    "coo": scipy.sparse.coo_array,
    "pandas": lambda rows: pd.DataFrame(rows, columns=list("abcd")),
    "polars": lambda rows: pl.DataFrame(rows, schema=list("abcd")),
}


def both(name, **parameters):
    theirs = getattr(sklearn.neighbors, name, None) or getattr(sklearn.impute, name)
    return getattr(nearkin, name)(**parameters), theirs(**parameters)


def assert_same(ours, theirs):
    if scipy.sparse.issparse(theirs):
        assert type(ours) is type(theirs)
        ours, theirs = ours.toarray(), theirs.toarray()
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("name", "parameters", "y", "method"),
    [
        ("KNeighborsClassifier", {}, LABELS, "predict"),
        ("KNeighborsClassifier", {"weights": "distance", "p": 1}, LABELS[:, 0], "predict_proba"),
        ("KNeighborsRegressor", {"weights": np.exp, "metric": "cosine"}, NUMBERS, "predict"),
        ("RadiusNeighborsClassifier", {"outlier_label": "most_frequent"}, LABELS, "predict_proba"),
        ("RadiusNeighborsRegressor", {"radius": 3, "weights": "distance"}, NUMBERS[:, :1], "predict"),
        ("NearestNeighbors", {}, None, "kneighbors"),
        ("NearestNeighbors", {}, None, "radius_neighbors_graph"),
        ("KNeighborsTransformer", {}, None, "transform"),
        ("RadiusNeighborsTransformer", {}, None, "transform"),
        ("LocalOutlierFactor", {"novelty": True, "contamination": 0.2}, None, "decision_function"),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_same_answers(name, parameters, y, method, container):
    wrap = CONTAINERS[container]
    ours, theirs = (model.fit(wrap(X), y) for model in both(name, **parameters))
    assert_same(getattr(ours, method)(wrap(Q)), getattr(theirs, method)(wrap(Q)))
    if method != "decision_function":
        assert_same(getattr(ours, method)(None), getattr(theirs, method)(None))
    assert ours.get_params().items() >= theirs.get_params().items()
    assert {name for name in vars(theirs) if name.endswith("_") and name[0] != "_"} <= set(dir(ours))


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_any_algorithm_suits_any_metric(algorithm):
    def metric(a, b, power):
        return np.sum(abs(a - b) ** power)

    model = nearkin.NearestNeighbors(algorithm=algorithm, metric=metric, metric_params={"power": 2})
    assert_same(model.fit(X).kneighbors(Q)[1], nearkin.Index(X).search(Q, 5)[1])


@pytest.mark.parametrize(
    "labels", [[True, False], ["b", "a"], [b"x", b"y"], [2.0, -1.0], [-5, 10**12], np.array([9, 3], "M8[D]")]
)
@pytest.mark.parametrize("wrap", [np.array, pd.Series, pd.Categorical])
def test_any_label_type(labels, wrap):
    y = wrap(np.array(labels)[LABELS[:, 0] % 2])
    model = nearkin.KNeighborsClassifier(1).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), np.asarray(y))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", None], "missing"),
        (["a", pd.NA], "missing"),
        (["a", 1], "cannot be sorted"),
        ([0.5, 1], "regressor"),
    ],
)
def test_bad_labels_are_named_and_the_old_fit_stays(labels, cause):
    model = nearkin.KNeighborsClassifier(1).fit(X, LABELS)
    with pytest.raises(ValueError, match=cause):
        model.fit(X[:2, :1], labels)
    np.testing.assert_array_equal(model.predict(X), LABELS)


def test_columns_in_another_order_are_refused():
    frame = CONTAINERS["pandas"](X)
    with pytest.raises(ValueError, match="same order"):
        nearkin.NearestNeighbors().fit(frame).kneighbors(frame[:1][list("dcba")])


@pytest.mark.parametrize("kind", ["KNeighborsRegressor", "RadiusNeighborsRegressor"])
def test_a_bad_query_is_named_by_its_place_in_the_whole_input(kind, monkeypatch):
    monkeypatch.setattr("nearkin.voting.polling.BLOCK_ENTRIES", 50)
    bad = Q.copy()
    bad[27, 2] = np.nan
    with pytest.raises(ValueError, match="row 27"):
        getattr(nearkin, kind)(5).fit(X, NUMBERS).predict(bad)


def test_later_changes_to_the_input_change_no_answer():
    rows, y, weights = X.copy(), NUMBERS.copy(), np.ones(120)
    model = nearkin.KNeighborsRegressor().fit(rows, y, weights)
    before = model.predict(Q)
    rows[:], y[:], weights[::2] = 0, 0, 9
    np.testing.assert_array_equal(model.predict(Q), before)


@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("fit_on_graph", [False, True])
def test_precomputed_graphs_and_matrices_mix(include_ties, fit_on_graph):
    weights = np.arange(120) % 9
    plain = nearkin.KNeighborsRegressor(include_ties=include_ties).fit(X, NUMBERS, weights)
    graphs = nearkin.KNeighborsTransformer(n_neighbors=15).fit(X)
    model = nearkin.KNeighborsRegressor(metric="precomputed", include_ties=include_ties)
    model.fit(graphs.transform(X).tocsc() if fit_on_graph else pairwise_distances(X), NUMBERS, weights)
    assert_same(model.predict(graphs.transform(Q)), plain.predict(Q))
    assert_same(model.predict(pairwise_distances(Q, X)), plain.predict(Q))
    assert_same(model.predict(None), plain.predict(None))
    with pytest.raises(ValueError, match="graph has only"):
        model.set_params(n_neighbors=17).predict(graphs.transform(Q))


def test_joblib_round_trip():
    model, file = nearkin.KNeighborsClassifier().fit(X, LABELS), io.BytesIO()
    joblib.dump(model, file)
    assert_same(joblib.load(io.BytesIO(file.getvalue())).predict(Q), model.predict(Q))


def with_gaps(pattern):
    rows = rng.normal(size=(300, 6))
    rows[:, 2:][rng.random((300, 4)) < {"few": 0.1, "many": 0.8, "clustered": 0}[pattern]] = np.nan
    if pattern == "clustered":  # The nearest rows all lack the same columns.
        rows[rows[:, 0] > 0, 3:5] = np.nan
        rows[2:, 2] = np.nan
    rows[:, 5] = rows[0] = np.nan
    return rows


@pytest.mark.parametrize("pattern", ["few", "many", "clustered"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"weights": "distance", "add_indicator": True}, {"keep_empty_features": True, "missing_values": -9}],
)
def test_imputer_fills_the_same_values(pattern, parameters):
    frame = pd.DataFrame(with_gaps(pattern), columns=list("abcdef"))
    frame = frame.fillna(parameters.get("missing_values", np.nan))
    ours, theirs = (model.fit(frame[:200]) for model in both("KNNImputer", **parameters))
    filled = ours.set_output(transform="pandas").transform(frame)
    assert_same(filled, theirs.transform(frame))
    assert list(filled) == list(frame if ours.keep_empty_features else theirs.get_feature_names_out())
