"""Every public method names the argument that it cannot use."""

import inspect

import numpy as np
import pytest

import nearkin

X, y = np.random.default_rng(0).random((30, 2)), np.arange(30) % 2
GOOD = {"X": X, "y": y, "ids": [1], "quantiles": [0.5], "r": 0.1, "h": 0.3}
WRONG = ["abc", [["a", "b"]], object()]
IGNORED = {"dualtree", "breadth_first", "groups"}
MODELS = [
    nearkin.KNeighborsClassifier(),
    nearkin.RadiusNeighborsRegressor(),
    nearkin.NearestNeighbors(),
    nearkin.KNeighborsTransformer(),
    nearkin.KNNImputer(),
    nearkin.LocalOutlierFactor(novelty=True),
    nearkin.KNeighborsRegressorCV([3]),
    nearkin.KernelDensity(),
    None,
]


def public_methods(model):
    for name in dir(model):
        method = None if name[0] == "_" or name.endswith("_state") else getattr(model, name, None)
        if inspect.ismethod(method) and method.__module__.startswith("nearkin"):
            yield method


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_wrong_argument_is_named(model):
    model = nearkin.KDTree(X) if model is None else model.fit(X, y)
    calls = 0
    for method in public_methods(model):
        parameters = inspect.signature(method).parameters
        needed = {name: GOOD[name] for name, each in parameters.items() if each.default is each.empty}
        for name in parameters.keys() - IGNORED - ({"y"} - needed.keys()):
            for wrong in WRONG:
                with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
                    method(**needed | {name: wrong})
                calls += 1
    assert calls >= 9


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nearkin.KDTree(X).query(X[0]), "X is not valid. Expected 2D"),
        (lambda: nearkin.KDTree(X).query(X, 31), "k is 31"),
        (lambda: nearkin.KDTree(X).query_radius(X, [1, 2]), "one for each row"),
        (lambda: nearkin.KDTree(X).kernel_density([[0, np.nan]], 1), "X contains NaN"),
        (lambda: nearkin.KDTree(X, "euclidean"), "leaf_size must be"),
        (lambda: nearkin.BallTree(X * 90, metric="haversine"), "radians"),
        (lambda: nearkin.KernelDensity(bandwidth=0).fit(X), "bandwidth must be"),
        (lambda: nearkin.KernelDensity().fit(X, sample_weight=y * 0), "every sample_weight is zero"),
        (lambda: nearkin.kneighbors_graph(X, 3, include_self="yes"), "include_self must be"),
        (lambda: nearkin.KNeighborsClassifier().fit(X, y).score(X, y[1:]), "X and y"),
        (lambda: nearkin.KNeighborsRegressorCV(cv=1).fit(X, y), "cv is not valid"),
        (lambda: nearkin.LocalOutlierFactor(novelty=True).fit(X).score_samples(None), "X must hold"),
    ],
)
def test_likely_mistakes(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: nearkin.KNeighborsRegressor(weights="distance", metric="ip").fit(X, y),
        lambda: (
            nearkin.KNeighborsClassifier(metric="dot").fit(X, y).set_params(weights="gaussian").predict(X)
        ),
        lambda: nearkin.KNeighborsClassifierCV(metric="inner_product").fit(X, y),
        lambda: nearkin.LocalOutlierFactor(metric="inner_product").fit(X),
        lambda: nearkin.KernelDensity(metric="inner_product").fit(X),
    ],
)
def test_what_needs_true_distances_refuses_inner_products(call):
    with pytest.raises(ValueError, match="distances of at least 0"):
        call()


def test_an_even_vote_takes_inner_products():
    model = nearkin.KNeighborsRegressor(2, metric="inner_product", include_ties=True)
    assert model.fit([[3], [2], [2], [1]], [0, 4, 8, 99]).predict([[1], [-1]]).tolist() == [3, 52.5]
    model = nearkin.RadiusNeighborsRegressor(-2, metric="inner_product")
    assert model.fit([[3], [2], [2], [1]], [0, 4, 8, 99]).predict([[1]]) == 4
