"""Adding and removing rows answers as a new fit would."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, RadiusNeighborsClassifier


def test_a_class_may_arrive_later():
    model = KNeighborsClassifier(1).fit([[0], [10]], ["a", "b"]).partial_fit([[4]], ["abacus"])
    assert model.predict([[5], [11]]).tolist() == ["abacus", "b"]
    assert model.classes_.tolist() == ["a", "abacus", "b"]


def test_announced_classes_stay_and_others_leave_with_their_rows():
    model = KNeighborsClassifier(1).partial_fit([[0], [1], [2]], [5, 6, 7], classes=[4, 5])
    assert model.remove([0, 1]).classes_.tolist() == [4, 5, 7]
    assert model.predict_proba([[0]]).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "make",
    [
        lambda: KNeighborsClassifier(4, class_weight="balanced", tie_break="nearest"),
        lambda: KNeighborsClassifier(4, weights="distance", include_ties=True),
        lambda: RadiusNeighborsClassifier(1.5, outlier_label="most_frequent"),
        lambda: KNeighborsRegressor(4, weights="gaussian"),
    ],
)
def test_any_history_equals_a_fit_on_the_surviving_rows(make, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (120, 2)) * rng.choice([1, 1, 1, 1e6], (120, 1))
    y = rng.integers(0, 2 + np.arange(120) // 10) * 7 % 13
    weights = np.where(np.arange(120) < 40, 1, rng.integers(0, 3, 120))
    model, alive = make().fit(X[:20], y[:20]), np.arange(20)
    for start in range(20, 120, 10):
        new = np.arange(start, start + 10)
        model.partial_fit(X[new], y[new], sample_weight=weights[new] if start >= 40 else None)
        gone = rng.choice(np.append(alive, new), 6, replace=False)
        model, alive = (
            pickle.loads(pickle.dumps(model.remove(gone))),
            np.setdiff1d(np.append(alive, new), gone),
        )
        refit = make().fit(X[alive], y[alive], weights[alive])
        assert model.n_samples_fit_ == len(alive)
        for Q in (X[::7] + 0.5, None):
            method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
            np.testing.assert_allclose(getattr(model, method)(Q), getattr(refit, method)(Q))


def test_an_emptied_model_can_fill_again():
    model = KNeighborsClassifier(1).fit([[0], [1]], [1, 2]).remove([0, 1]).partial_fit([[0]], [5])
    assert model.predict_proba([[0]]).tolist() == [[1]]


def test_ids_are_never_reused():
    model = NearestNeighbors(n_neighbors=1).partial_fit([[0], [5]]).remove(1).partial_fit([[6]])
    assert model.kneighbors([[5]])[1] == 2
    assert model.kneighbors_graph([[5]]).toarray().tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[np.nan]], ["c"], "NaN"),
        ([[1, 2]], ["c"], "features"),
        ([[1]], [3], "type"),
        ([[1]], [None], "missing"),
    ],
)
def test_a_refused_batch_changes_nothing(X, y, cause):
    model = KNeighborsClassifier(1).fit([[0], [10]], ["a", "b"])
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(X, y)
    assert model.classes_.tolist() == ["a", "b"]
    assert model.partial_fit([[4]], ["d"]).predict([[3]]) == "d"


def test_a_refused_removal_changes_nothing():
    model = KNeighborsClassifier(1).fit([[0], [10]], ["a", "b"])
    with pytest.raises(ValueError, match="7"):
        model.remove([0, 7])
    assert model.predict([[1]]) == "a"


def test_threads_predict_while_another_adds_classes():
    Q = np.arange(10.0)[:, None]
    model = KNeighborsClassifier(1).fit(Q, 1000 + np.arange(10))

    def write():
        for step in range(300):  # Each new class sorts first, so every code changes.
            model.partial_fit([[100.0 + step]], [999 - step])
            if step % 3 == 0:
                model.remove(10 + step)

    def read():
        while True:
            assert model.predict([*Q, [1e4]])[:10].tolist() == list(range(1000, 1010))
            np.testing.assert_array_equal(model.predict_proba(Q)[:, -10:], np.eye(10))
            if writer.done():
                return

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            writer = pool.submit(write)
            for task in [writer, *[pool.submit(read) for _ in range(3)]]:
                task.result()
    finally:
        sys.setswitchinterval(interval)


def test_no_change_is_lost_when_several_threads_add_rows():
    model = KNeighborsRegressor(1).fit([[-1]], [-1])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda value: model.partial_fit([[value]], [value]), range(400)))
    assert model.predict(np.arange(400)[:, None]).tolist() == list(range(400))


def written(model, path):
    nearkin.save(model, path)
    return path.read_bytes(), pickle.dumps(model)


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors])
@pytest.mark.parametrize("form", ["dense", "sparse", "graph", "matrix"])
@pytest.mark.parametrize("gone", [[7], [0], range(40)], ids=["active", "idle", "all"])
def test_what_is_written_does_not_depend_on_a_removed_row(kind, form, gone, tmp_path):
    def model_with(secret):
        X, y, weights = np.arange(1.0, 81).reshape(40, 2), np.arange(40) % 3, np.arange(40.0) % 5
        X[gone], y[gone], weights[gone] = X[gone] + secret, secret, weights[gone] * secret
        y = np.array(["x" * (1 + label) for label in y]) if kind is KNeighborsClassifier else y
        X = cdist(X, X) if form in ("graph", "matrix") else X
        model = kind(metric="precomputed" if form in ("graph", "matrix") else "euclidean")
        given = {} if kind is NearestNeighbors else {"sample_weight": weights}
        return model.fit(csr_array(X) if form in ("graph", "sparse") else X, y, **given).remove(list(gone))

    first, second = (written(model_with(secret), tmp_path / "model") for secret in (1, 333))
    assert first == second
    assert nearkin.load(tmp_path / "model").n_samples_fit_ == 40 - len(gone)
