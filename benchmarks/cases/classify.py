"""The main job through `KNeighborsClassifier`: fit and predict."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import nearkin
from benchmarks import peers
from benchmarks.bridge import Peer
from benchmarks.cases.search import MAIN_JOB
from benchmarks.harness import OURS, Case, Contest
from benchmarks.truth import true_distances

_K, _CLASSES = 10, 10


def _most_common(labels: np.ndarray) -> np.ndarray:
    return (labels[:, :, None] == np.arange(_CLASSES)).sum(axis=1).argmax(axis=1)


def _contest(load: Callable[[], Any], metric: str) -> Contest:
    X, Q = load()
    y = np.random.default_rng(7).integers(_CLASSES, size=len(X))
    sample, distances = true_distances(X, Q, metric)
    expected = _most_common(y[np.argsort(distances, kind="stable")[:, :_K]])

    def classify(algorithm: str) -> tuple[Any, ...]:
        settings = {"n_neighbors": _K, "metric": metric, "algorithm": algorithm, "n_jobs": -1}
        return "KNeighborsClassifier", settings, "predict", X, y, Q

    runners = {OURS: partial(peers.fit_and_ask, nearkin, *classify("auto"))}
    runners |= peers.estimators(*classify("brute"))
    runners["faiss"] = Peer(
        "faiss", lambda faiss: _most_common(y[peers.faiss_flat(faiss, X, Q, _K, metric, 2)])
    )
    return Contest(runners, lambda predicted: np.array_equal(predicted[sample], expected))


def cases() -> Iterator[Case]:
    for name, (load, metric) in MAIN_JOB.items():
        yield Case("classifier", name, 3, partial(_contest, load, metric))
