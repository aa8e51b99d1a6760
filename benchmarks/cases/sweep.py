"""Every estimator, method and kind of input at three sizes, on clumped rows that no other case uses."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.spatial.distance import cdist

import nearkin
from benchmarks import peers
from benchmarks.bridge import Peer
from benchmarks.harness import OURS, Case, Contest

_SIZES = (100, 100), (10_000, 2000), (100_000, 2000)
_WIDTH = 24


class Task(NamedTuple):
    X: Any
    y: Any
    Q: Any
    radius: float  # takes in about 30 rows


def _task(rows: int, queries: int) -> Task:
    random, total = np.random.default_rng(11), rows + queries
    y = random.integers(10, size=total)
    mixing = random.standard_normal((_WIDTH, _WIDTH)) * 0.9 ** np.arange(_WIDTH)[:, None]
    values = random.laplace(size=(total, _WIDTH)) @ mixing + 2 * random.standard_normal((10, _WIDTH))[y]
    radius = float(np.median(nearkin.Index(values[:rows]).search(values[rows:], 30)[0][:, -1]))
    return Task(values[:rows], y[:rows], values[rows:], radius * (1 + 1e-9))


def _as(convert: Callable[[np.ndarray], Any]) -> Callable[[Task], Task]:
    return lambda task: task._replace(X=convert(task.X), Q=convert(task.Q))


def _mixed_frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("x").astype({"x0": np.int64, "x5": np.float32, "x9": np.int8})


def _thinned(values: np.ndarray) -> Any:
    return scipy.sparse.csr_matrix(np.where(np.abs(values) > 4, values, 0))


def _with_gaps(values: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(12).random(values.shape) < 0.05, np.nan, values)


def _precomputed(task: Task) -> Task:
    return task._replace(X=cdist(task.X, task.X), Q=cdist(task.Q, task.X))


_INPUTS: dict[str, Callable[[Task], Task]] = {
    "float64": lambda task: task,
    "float32": _as(lambda values: values.astype(np.float32)),
    "integers": _as(lambda values: (1e4 * values).astype(np.int64)),
    "Fortran order": _as(np.asfortranarray),
    "lists": _as(np.ndarray.tolist),
    "data frame": _as(_mixed_frame),
    "sparse": _as(_thinned),
    "3 columns": _as(lambda values: values[:, :3].copy()),
    "10 queries": lambda task: task._replace(Q=task.Q[:10]),
    "text labels": lambda task: task._replace(y=pd.Series(task.y).map("class {}".format)),
    "1,000 classes": lambda task: task._replace(y=np.arange(len(task.y)) % 1000),
    "3 outputs": lambda task: task._replace(y=task.y[:, None] % [2, 3, 10]),
    "positive": _as(np.abs),
    "gaps": _as(_with_gaps),
    "precomputed": _precomputed,
}


class Job(NamedTuple):
    estimator: str
    method: str
    given: str = "float64"
    settings: tuple[tuple[str, Any], ...] = ()


_JOBS = [
    *(Job("KNeighborsClassifier", "predict", given) for given in list(_INPUTS)[:-3]),
    Job("KNeighborsClassifier", "predict_proba"),
    Job("KNeighborsClassifier", "predict_proba", "1,000 classes"),
    Job("KNeighborsClassifier", "predict", settings=(("weights", "distance"),)),
    *(
        Job("KNeighborsClassifier", "predict", settings=(("metric", metric),))
        for metric in ("manhattan", "chebyshev", "cosine", "correlation", "canberra")
    ),
    Job("KNeighborsClassifier", "predict", "positive", (("metric", "braycurtis"),)),
    Job("KNeighborsClassifier", "predict", "precomputed", (("metric", "precomputed"),)),
    Job("KNeighborsRegressor", "predict"),
    Job("KNeighborsRegressor", "predict", "3 outputs"),
    Job("RadiusNeighborsClassifier", "predict", settings=(("outlier_label", 0),)),
    Job("RadiusNeighborsClassifier", "predict_proba", settings=(("outlier_label", 0),)),
    Job("RadiusNeighborsRegressor", "predict"),
    Job("NearestNeighbors", "kneighbors"),
    Job("NearestNeighbors", "kneighbors", "10 queries"),
    Job("NearestNeighbors", "kneighbors_graph"),
    Job("NearestNeighbors", "radius_neighbors"),
    Job("NearestNeighbors", "radius_neighbors_graph"),
    Job("KNeighborsTransformer", "transform"),
    Job("RadiusNeighborsTransformer", "transform"),
    Job("LocalOutlierFactor", "score_samples", settings=(("novelty", True),)),
    Job("KNNImputer", "transform", "gaps"),
]


def _flat(answer: Any) -> np.ndarray:
    """One number for each query, whatever the order of its neighbours."""
    answer = answer[0] if isinstance(answer, tuple) else answer
    if scipy.sparse.issparse(answer):
        return answer @ np.arange(answer.shape[1]) + np.asarray(answer.sum(axis=1)).ravel()
    if answer.dtype.kind in "OU":
        return np.array([float(each[6:]) if isinstance(each, str) else each.sum() for each in answer])
    columns = np.nan_to_num(answer.reshape(len(answer), -1))
    return columns @ np.arange(1, columns.shape[1] + 1)


def _contest(job: Job, rows: int, queries: int) -> Contest:
    X, y, Q, radius = _INPUTS[job.given](_task(rows, queries))
    y = y.astype(float) if "Regressor" in job.estimator else y
    settings = dict(job.settings) | ({"radius": radius} if "adius" in job.estimator + job.method else {})

    work = job.method, X, y, Q
    if job.estimator == "KNNImputer":
        rivals = {"scikit-learn": Peer("sklearn.impute", peers.fit_and_ask, job.estimator, settings, *work)}
    else:
        rivals = peers.estimators(job.estimator, settings | {"n_jobs": -1 if rows > 100 else None}, *work)
    if "metric" in settings:
        rivals.pop("oneDAL", None)  # It hands other metrics to scikit-learn.
    runners = {OURS: partial(peers.fit_and_ask, nearkin, job.estimator, settings, *work)} | rivals
    expected = _flat(rivals["scikit-learn"].call())
    # scikit-learn breaks ties, and rounds, in its own way.
    return Contest(runners, lambda answer: np.isclose(_flat(answer), expected, rtol=1e-5).mean() >= 0.98)


def cases() -> Iterator[Case]:
    warnings.filterwarnings("ignore", ".*no neighbors within")
    for job in _JOBS:
        settings = "".join(f", {name}={value}" for name, value in job.settings)
        for rows, queries in _SIZES[: 2 if job.given == "precomputed" else 3]:
            name = f"{job.estimator}.{job.method}{settings}, {job.given}, {rows:,} rows"
            yield Case("sweep", name, 2 if rows > 100 else 1, partial(_contest, job, rows, queries), True)
