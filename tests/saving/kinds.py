"""One small fitted model of each kind.

Run this file with a release, giving a new folder, to record that release's files and their answers.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.model_selection import RepeatedKFold

import nearkin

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


def shop(rows, seed):
    """A table with a column of each kind, spelled as in a file, and a price that follows from it."""
    rng = np.random.default_rng(seed)
    size, town, day = rng.normal(60, 9, rows), rng.integers(14, size=rows), rng.integers(900, size=rows)
    grade, sale = rng.integers(3, size=rows), rng.random(rows) < 0.4
    moments = pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + 1,
            "size": [f"{each:.1f} kg" for each in size],
            "share": [f"{each:.2f}%".replace(".", ",") for each in 100 * rng.random(rows)],
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(90, size=rows)),
            "town": [f"Town {each}" for each in town],
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
            "sale": np.where(sale, "yes", "no"),
            "day": moments.strftime("%d/%m/%Y"),
            "seen": (moments + pd.to_timedelta(rng.integers(24, size=rows), "h")).tz_localize("Asia/Tokyo"),
            "ticket": [f"T{rng.integers(10**9)}" if each else None for each in rng.random(rows) < 0.5],
            "country": "NZ",
            "clerk": rng.integers(9, size=rows),
        }
    )
    return frame, np.round(size + 3 * (town % 4) + 5 * grade - 8 * sale + day / 90 + rng.normal(size=rows), 1)


SHOP, PRICES = shop(120, 0)
NEW = shop(8, 1)[0].assign(town=["Town 1", "Elsewhere", None, "Newtown"] * 2)
BANDS = np.array(["cheap", "fair", "dear"])[np.digitize(PRICES, [62, 72])]


def grown_table():
    model = nearkin.TableClassifier(ignore=["clerk"], class_weight="balanced").fit(SHOP, BANDS)
    return model.partial_fit(NEW[2:].assign(town="Newtown"), ["odd", "fair"] * 3)


def from_the_command_line(saved=None):
    with tempfile.TemporaryDirectory() as folder:
        SHOP.drop(columns="seen").assign(price=PRICES).to_csv(table := f"{folder}/shop.csv", index=False)
        saved = saved or f"{folder}/model"
        command = ["fit", table, "--target", "price", "--group", "clerk", "-o", saved]
        subprocess.run([sys.executable, "-m", "nearkin", *command], check=True, capture_output=True)
        return nearkin.load(saved)


def ask_table(model):
    """All that a table model tells, as numbers."""
    explanations = model.explain(NEW)
    answers = [model.feature_importances_, model.unfamiliar(NEW), model.contradicted()[0]]
    answers += [part for each in explanations for part in (each.ids, each.distances, each.shares)]
    if hasattr(model, "predict_proba"):
        answers.append(model.predict_proba(NEW))
    else:
        answers += [model.predict(NEW), *model.predict_interval(NEW), [e.adjustment for e in explanations]]
    return np.concatenate([np.ravel(answer) for answer in answers])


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
    "table-classifier": (
        lambda: nearkin.TableClassifier(1).fit(MIXED, X[:, 0] > 3),
        lambda model: model.predict_proba(MIXED),
    ),
    "table-regressor": (
        lambda: nearkin.TableRegressor(3, metric="gower", missing="neighbors").fit(MIXED, NUMBERS),
        lambda model: model.predict_interval(MIXED),
    ),
    "table-learned": (lambda: nearkin.TableRegressor().fit(SHOP, PRICES), ask_table),
    "table-grown": (grown_table, ask_table),
    "table-projected": (lambda: nearkin.TableRegressor(pca=3, scaling="robust").fit(SHOP, PRICES), ask_table),
    "table-textbook": (lambda: nearkin.TableClassifier(textbook=True).fit(SHOP, BANDS), ask_table),
    "table-command-line": (from_the_command_line, ask_table),
}

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    answers = {}
    for name, (make, ask) in KINDS.items():
        path = folder / f"{name}.nearkin"
        make(path) if make is from_the_command_line else nearkin.save(make(), path)
        answers[name] = np.asarray(ask(nearkin.load(path)), float).tolist()
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
