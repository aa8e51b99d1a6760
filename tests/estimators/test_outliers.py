"""The local outlier factor where more than k rows are identical."""

import numpy as np
import pytest
import sklearn.neighbors
from scipy.spatial.distance import cdist

from nearkin import KNeighborsTransformer, LocalOutlierFactor

rng = np.random.default_rng(0)
PLACES = np.vstack([[[9, 9]], rng.normal(size=(150, 2))])


def slow_factors(X, k):
    distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    ids = np.argsort(distances, axis=1, kind="stable")[:, :k]
    near = np.take_along_axis(distances, ids, axis=1)
    reaches = np.where(near[:, -1] > 0, near[:, -1], np.sort(cdist(X, np.unique(X, axis=0)))[:, k])
    densities = 1 / np.maximum(near, reaches[ids]).mean(axis=1)
    return -densities[ids].mean(axis=1) / densities


@pytest.mark.parametrize("form", ["rows", "matrix", "graph"])
def test_copies_bury_no_outlier(form):
    X = np.vstack([PLACES, np.repeat(PLACES[1:4], [30, 10, 4], axis=0)])
    given = {
        "rows": X,
        "matrix": cdist(X, X),
        "graph": KNeighborsTransformer(n_neighbors=99).fit_transform(X),
    }
    model = LocalOutlierFactor(10, metric="euclidean" if form == "rows" else "precomputed").fit(given[form])
    np.testing.assert_allclose(model.negative_outlier_factor_, slow_factors(X, 10), rtol=1e-7)
    assert model.negative_outlier_factor_.argmin() == 0


def test_a_new_row_beside_the_copies_is_normal():
    model = LocalOutlierFactor(novelty=True).fit(np.vstack([PLACES, np.zeros((99, 2))]))
    assert model.predict([[0.01, 0], [0, 0], [-9, 9]]).tolist() == [1, 1, -1]


def test_up_to_k_identical_rows_score_as_in_scikit_learn():
    X = np.vstack([PLACES, np.zeros((10, 2))])
    ours, theirs = LocalOutlierFactor(10).fit(X), sklearn.neighbors.LocalOutlierFactor(10).fit(X)
    np.testing.assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)


@pytest.mark.parametrize("places", [1, 2])
def test_fewer_places_than_k(places):
    model = LocalOutlierFactor(5).fit(np.repeat(PLACES[:places], 9, axis=0))
    np.testing.assert_allclose(model.negative_outlier_factor_, -1)
