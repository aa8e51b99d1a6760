"""Programs and libraries that were written for scikit-learn's classes get the same results from ours."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN, AgglomerativeClustering, SpectralClustering
from sklearn.ensemble import BaggingRegressor
from sklearn.manifold import TSNE, Isomap, SpectralEmbedding
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin

over_sampling = pytest.importorskip("imblearn.over_sampling", reason="`make test` installs it")
under_sampling = pytest.importorskip("imblearn.under_sampling")

rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(120, 3)), rng.random(120) * 3
y = (X[:, 0] + rng.normal(size=120) > 0.8).astype(int)


def assert_same(program):
    np.testing.assert_allclose(program(nearkin), program(sklearn.neighbors), atol=1e-6)


def test_every_name_is_there():
    assert [name for name in sklearn.neighbors.__all__ if name not in nearkin.__all__] == []
    assert all(getattr(nearkin, name) for name in sklearn.neighbors.__all__)
    assert nearkin.NearestCentroid is sklearn.neighbors.NearestCentroid


def test_the_lists_of_metrics_are_true():
    def works(metric, rows):
        try:
            return nearkin.NearestNeighbors(n_neighbors=1, metric=metric).fit(rows) is not None
        except ValueError:
            return False

    names, rows = nearkin.VALID_METRICS["brute"], np.array([[0.1, 0.5], [0.3, 0.2], [0.9, 0.9]])
    assert all(works(name, rows[: 2 if name == "precomputed" else 3]) for name in names)
    sparse = [name for name in names if works(name, scipy.sparse.csr_array(rows[:2]))]
    assert sparse == sorted(nearkin.VALID_METRICS_SPARSE["brute"])
    assert set(nearkin.KDTree.valid_metrics) >= set(sklearn.neighbors.BallTree.valid_metrics)


@pytest.mark.parametrize(
    "client",
    [
        DBSCAN(0.6, metric="precomputed"),
        SpectralClustering(3, affinity="precomputed_nearest_neighbors", random_state=0),
        Isomap(metric="precomputed", eigen_solver="dense"),
        SpectralEmbedding(affinity="precomputed_nearest_neighbors", n_neighbors=9, random_state=0),
        TSNE(
            perplexity=3, metric="precomputed", init="random", max_iter=250, learning_rate=0.1, random_state=0
        ),
    ],
    ids=lambda client: type(client).__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
def test_clients_of_a_graph(client):
    def program(library):
        pipeline = make_pipeline(library.KNeighborsTransformer(n_neighbors=40), client)
        return pipeline.fit_predict(X) if hasattr(client, "fit_predict") else pipeline.fit_transform(X)

    assert_same(program)


def test_clients_of_other_graphs():
    clusters = DBSCAN(0.6, metric="precomputed").fit_predict
    assert_same(lambda lib: clusters(lib.RadiusNeighborsTransformer(radius=0.6).fit_transform(X)))
    assert_same(
        lambda lib: AgglomerativeClustering(4, connectivity=lib.kneighbors_graph(X, 6)).fit_predict(X)
    )


@pytest.mark.parametrize(
    ("sampler", "parameters"),
    [
        (over_sampling.SMOTE, ["k_neighbors"]),
        (over_sampling.BorderlineSMOTE, ["k_neighbors", "m_neighbors"]),
        (over_sampling.SVMSMOTE, ["k_neighbors", "m_neighbors"]),
        (over_sampling.ADASYN, ["n_neighbors"]),
        (under_sampling.EditedNearestNeighbours, ["n_neighbors"]),
        (under_sampling.RepeatedEditedNearestNeighbours, ["n_neighbors"]),
        (under_sampling.AllKNN, ["n_neighbors"]),
        (under_sampling.NearMiss, ["n_neighbors"]),
    ],
)
def test_samplers(sampler, parameters):
    def program(library):
        given = {name: library.NearestNeighbors(n_neighbors=5) for name in parameters}
        seed = {"random_state": 0} if "random_state" in sampler().get_params() else {}
        return sampler(**given, **seed).fit_resample(X, y)[0]

    assert_same(program)


def test_a_sampler_that_takes_a_classifier():
    def program(library):
        editor = under_sampling.EditedNearestNeighbours(n_neighbors=library.NearestNeighbors())
        given = {"n_neighbors": library.KNeighborsClassifier(3), "edited_nearest_neighbours": editor}
        return under_sampling.NeighbourhoodCleaningRule(**given).fit_resample(X, y)[0]

    assert_same(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda knn: under_sampling.CondensedNearestNeighbour(n_neighbors=knn).fit_resample(X[:30], y[:30]),
        lambda knn: under_sampling.OneSidedSelection(n_neighbors=knn).fit_resample(X, y),
    ],
)
def test_the_documented_clients_still_insist_on_scikit_learns_class(program):
    program(sklearn.neighbors.KNeighborsClassifier(1))
    with pytest.raises(UnboundLocalError):
        program(nearkin.KNeighborsClassifier(1))


def scaled(model):
    return make_pipeline(StandardScaler().set_fit_request(sample_weight=True), model)


@pytest.mark.parametrize(
    "program",
    [
        lambda lib: scaled(lib.KNeighborsClassifier()).fit(X, y, sample_weight=WEIGHTS).predict_proba(X),
        lambda lib: scaled(lib.RadiusNeighborsRegressor(4)).fit(X, y * 1.0, sample_weight=WEIGHTS).predict(X),
        lambda lib: CalibratedClassifierCV(lib.KNeighborsClassifier()).fit(X, y, WEIGHTS).predict_proba(X),
        lambda lib: BaggingRegressor(lib.KNeighborsRegressor(4), random_state=0).fit(X, y).predict(X),
        lambda lib: cross_val_score(
            lib.KNeighborsRegressor().set_score_request(sample_weight=True),
            X,
            y,
            params={"sample_weight": WEIGHTS},
        ),
        lambda lib: (
            GridSearchCV(lib.KNeighborsClassifier().set_score_request(sample_weight=True), {"p": [1, 2]})
            .fit(X, y, sample_weight=WEIGHTS)
            .predict_proba(X)
        ),
    ],
)
def test_with_metadata_routing_nobody_passes_weights_unasked(program):
    with config_context(enable_metadata_routing=True):
        assert_same(program)


def test_with_metadata_routing_weights_come_on_request():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(nearkin.KNeighborsRegressor().set_fit_request(sample_weight=True))
        predicted = pipeline.fit(X, y, sample_weight=WEIGHTS).predict(X)
    np.testing.assert_array_equal(predicted, nearkin.KNeighborsRegressor().fit(X, y, WEIGHTS).predict(X))
