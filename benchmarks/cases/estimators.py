"""The other scikit-learn estimators, tuning, and prediction one row at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import sklearn.impute
import sklearn.neighbors
from sklearn.model_selection import GridSearchCV

import nearkin
from benchmarks import data, peers
from benchmarks.harness import OURS, Case, Contest

_GRID = {"n_neighbors": list(range(1, 22)), "weights": ["uniform", "distance"]}
# What each estimator is asked for, once it is fitted.
_JOBS = {
    "KNeighborsRegressor": "predict",
    "RadiusNeighborsClassifier": "predict",
    "RadiusNeighborsRegressor": "predict",
    "KNeighborsTransformer": "transform",
    "LocalOutlierFactor": "negative_outlier_factor_",
}


def _agrees_with(reference: Callable[[], Any]) -> Callable[[Any], bool]:
    """On float64 rows without ties or offsets, scikit-learn's answer is the right one."""

    def values(answer: Any) -> np.ndarray:
        return np.asarray(answer.data if scipy.sparse.issparse(answer) else answer, float)

    expected = values(reference())
    return lambda answer: np.allclose(values(answer), expected, rtol=1e-6, equal_nan=True)


def _estimator(name: str, rows: int, columns: int) -> Contest:
    X, Q = data.generate("uniform", rows, columns, rows // 5, np.float64)
    y, settings = np.random.default_rng(7).normal(size=rows), {"n_jobs": -1}
    if name.startswith("Radius"):
        # A typical query finds 30 rows. Those that would find none are left out.
        distances = nearkin.Index(X).search(Q, 30)[0]
        settings["radius"] = np.median(distances[:, -1]) * (1 + 1e-9)
        Q = Q[distances[:, 0] < settings["radius"]]

    settings["algorithm"] = "kd_tree" if columns < 8 else "brute"
    job = name, settings, _JOBS[name], X, y > 0 if "Classifier" in name else y, Q
    runners = {OURS: partial(peers.fit_and_ask, nearkin, *job)} | peers.estimators(*job)
    return Contest(runners, _agrees_with(runners["scikit-learn"].call))


def _one_row_at_a_time() -> Contest:
    X, Q = data.generate("normal", 10_000, 16, 1000, np.float64)
    y = np.random.default_rng(7).integers(10, size=len(X))

    def predictor(module: Any) -> Callable[[], np.ndarray]:
        model = module.KNeighborsClassifier().fit(X, y)
        return lambda: np.concatenate([model.predict(query) for query in Q[:, None]])

    runners = {OURS: predictor(nearkin), "scikit-learn": predictor(sklearn.neighbors)}
    return Contest(runners, _agrees_with(runners["scikit-learn"]))


def _tuning(cv: int | None) -> Contest:
    frame = pd.read_csv(data.real_file("tables/letter.csv"))
    X, y = frame.drop(columns="lettr").to_numpy(float), frame["lettr"].to_numpy()
    tuners = {
        OURS: nearkin.KNeighborsClassifierCV(**_GRID, cv=cv),
        "scikit-learn": GridSearchCV(sklearn.neighbors.KNeighborsClassifier(), _GRID, cv=5, n_jobs=-1),
    }
    runners = {
        who: partial(lambda tuner: tuner.fit(X, y).best_params_, tuner) for who, tuner in tuners.items()
    }
    scores = GridSearchCV(nearkin.KNeighborsClassifier(), _GRID, cv=5).fit(X, y).cv_results_

    def is_right(chosen: dict[str, Any]) -> bool:
        """Tied rows and folds differ between contenders, so any choice this near the best counts."""
        position = scores["params"].index({name: chosen[name] for name in _GRID})
        return scores["mean_test_score"][position] > scores["mean_test_score"].max() - 0.002

    return Contest(runners, is_right)


def _imputer() -> Contest:
    X, _ = data.generate("normal", 20_000, 16, 0, np.float64)
    X[np.random.default_rng(8).random(X.shape) < 0.1] = np.nan
    imputers = {OURS: nearkin.KNNImputer(), "scikit-learn": sklearn.impute.KNNImputer()}
    is_right = _agrees_with(lambda: sklearn.impute.KNNImputer().fit(X).transform(X[::40]))
    runners = {who: partial(imputer.fit_transform, X) for who, imputer in imputers.items()}
    return Contest(runners, lambda filled: is_right(filled[::40]))


def cases() -> Iterator[Case]:
    yield Case("estimators", "predict 1,000 single rows, model of 10,000 x 16", 8, _one_row_at_a_time)
    yield Case("estimators", "tune 21 k x 2 weights on letter, leave-one-out", 100, partial(_tuning, None))
    yield Case("estimators", "tune 21 k x 2 weights on letter, 5-fold", 100, partial(_tuning, 5))
    yield Case("estimators", "KNNImputer 20,000 x 16, 10% gaps", 10, _imputer)
    for name in _JOBS:
        for rows, columns in (200_000, 3), (30_000, 32):
            yield Case(
                "estimators", f"{name} {rows:,} x {columns}", 2, partial(_estimator, name, rows, columns)
            )
