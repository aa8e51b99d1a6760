"""One small fitted model of each kind. Run this file to save those that tests/saving/files lacks."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.model_selection import RepeatedKFold

import nearkin

FOLDER = Path(__file__).with_name("files")
X = np.arange(48).reshape(16, 3) ** 3 % 53 / 8
LABELS, NUMBERS = np.array(list("abcb") * 4), np.arange(16.0)
FRAME = pd.DataFrame(X, columns=["u", "v", "w"])
GAPS = np.where(X > 5, np.nan, X)
MIXED = FRAME.assign(w=GAPS[:, 2], town=LABELS, day=pd.date_range("2020-01-01", periods=16))
GRAPH = nearkin.kneighbors_graph(X, 6, mode="distance", include_self=True)


def changed_index():
    index = nearkin.Index(X, "seuclidean")
    index.add(X[:2] + 9)
    index.remove([3, 17])
    return index


def changed_classifier():
    model = nearkin.KNeighborsClassifier(4, tie_break="random", random_state=np.random.RandomState(0))
    model.set_params(class_weight={"a": 2}).fit(FRAME, LABELS, sample_weight=np.arange(16) % 5)
    return model.partial_fit(FRAME[:1], ["new"]).remove([1])


# Each entry makes a model, and asks it something.
KINDS = {
    "index": (changed_index, lambda index: index.search(X, 3)),
    "sparse-index": (
        lambda: nearkin.Index(scipy.sparse.csr_array(X), "cosine"),
        lambda index: index.search(None, 3),
    ),
    "classifier": (changed_classifier, lambda model: model.predict_proba(FRAME)),
    "regressor": (lambda: nearkin.KNeighborsRegressor(p=3).fit(X, X), lambda model: model.predict(X)),
    "graph-regressor": (
        lambda: nearkin.KNeighborsRegressor(metric="precomputed").fit(GRAPH, NUMBERS),
        lambda model: model.predict(None),
    ),
    "radius-classifier": (
        lambda: nearkin.RadiusNeighborsClassifier(2, outlier_label="b").fit(X, LABELS.astype(object)),
        lambda model: model.predict_proba(None),
    ),
    "radius-regressor": (
        lambda: nearkin.RadiusNeighborsRegressor(3).fit(X, NUMBERS),
        lambda model: model.predict(X),
    ),
    "neighbors": (lambda: nearkin.NearestNeighbors().fit(X), lambda model: model.kneighbors(X)),
    "transformer": (
        lambda: nearkin.KNeighborsTransformer().fit(X),
        lambda model: model.transform(X).toarray(),
    ),
    "radius-transformer": (
        lambda: nearkin.RadiusNeighborsTransformer(radius=3).fit(X),
        lambda model: model.transform(X).toarray(),
    ),
    "imputer": (
        lambda: nearkin.KNNImputer(add_indicator=True).set_output(transform="pandas").fit(GAPS),
        lambda model: model.transform(GAPS).to_numpy(),
    ),
    "outliers": (
        lambda: nearkin.LocalOutlierFactor(3, novelty=True, contamination=0.1).fit(X),
        lambda model: model.decision_function(X + 1),
    ),
    "classifier-cv": (
        lambda: nearkin.KNeighborsClassifierCV(range(1, 4)).fit(X, LABELS),
        lambda model: model.predict_proba(X) + model.best_score_,
    ),
    "regressor-cv": (
        lambda: nearkin.KNeighborsRegressorCV([2, 3], cv=RepeatedKFold(n_repeats=1, random_state=0)).fit(
            X, NUMBERS
        ),
        lambda model: model.predict(X) + model.cv.get_n_splits(),
    ),
    # Learned weights may round differently on another CPU, so this one is asked only about its own rows.
    "table-classifier": (
        lambda: nearkin.TableClassifier(1).fit(MIXED, X[:, 0] > 3),
        lambda model: model.predict_proba(MIXED),
    ),
    "table-regressor": (
        lambda: nearkin.TableRegressor(3, metric="gower", missing="neighbors").fit(MIXED, NUMBERS),
        lambda model: model.predict_interval(MIXED),
    ),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (make, _) in KINDS.items():
        if not (path := FOLDER / f"{name}.nearkin").exists():  # Old files are the test, so they stay.
            nearkin.save(make(), path)
