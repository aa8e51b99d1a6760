"""The peers' jobs, each given its library first. Some run on Python 3.14, so this module keeps to it.

The tables at the end hold each peer's fastest exact search, build included:
`BRUTE[name].given(X, Q, k, metric, p)` answers with ids.
"""

import os
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.bridge import Peer

CORES = os.process_cpu_count()
os.environ.setdefault("SKLEARNEX_VERBOSE", "ERROR")
_ESTIMATOR_LIBRARIES = {"scikit-learn": "sklearn.neighbors", "oneDAL": "sklearnex.neighbors"}
_IN_ONEDAL = {"KNeighborsClassifier", "KNeighborsRegressor", "LocalOutlierFactor", "NearestNeighbors"}
_FAISS_METRICS = {
    "euclidean": "METRIC_L2",
    "cosine": "METRIC_INNER_PRODUCT",
    "manhattan": "METRIC_L1",
    "chebyshev": "METRIC_Linf",
    "minkowski": "METRIC_Lp",
}


def fit_and_ask(
    module: ModuleType, estimator: str, settings: dict[str, Any], asked: str, X: Any, y: Any, Q: Any
) -> Any:
    """Fit one of the module's estimators. `asked` names a method to call on Q, or a fitted attribute."""
    found = getattr(getattr(module, estimator)(**settings).fit(X, y), asked)
    return found(Q) if callable(found) else found


def estimators(estimator: str, *job: Any) -> dict[str, Peer]:
    """`fit_and_ask` for each peer that has this estimator."""
    return {
        name: Peer(library, fit_and_ask, estimator, *job)
        for name, library in _ESTIMATOR_LIBRARIES.items()
        if name != "oneDAL" or estimator in _IN_ONEDAL
    }


def ask_each(search: Callable[..., Any], Q: np.ndarray, k: int) -> list[np.ndarray]:
    return [search(query, k)[1] for query in Q[:, None]]


def one_at_a_time(module: ModuleType, X: np.ndarray, Q: np.ndarray, k: int) -> Callable[[], Any]:
    """A staged job: build the library's index, and return the function that asks it each query alone."""
    match module.__name__:
        case "faiss":
            flat = module.IndexFlatL2(X.shape[1])
            flat.add(X)
            search = flat.search
        case "sklearn.neighbors":
            search = module.NearestNeighbors().fit(X).kneighbors
        case _:
            search = module.KDTree(X, 16).query
    return partial(ask_each, search, Q, k)


def _estimator(
    module: ModuleType, X: Any, Q: Any, k: int, metric: str, p: float, algorithm: str
) -> np.ndarray:
    model = module.NearestNeighbors(n_neighbors=k, algorithm=algorithm, metric=metric, p=p, n_jobs=-1)
    return model.fit(X).kneighbors(Q)[1]


def faiss_flat(faiss: ModuleType, X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float) -> np.ndarray:
    if metric == "hamming":
        index = faiss.IndexBinaryFlat(X.shape[1])
        index.query_batch_size = len(Q)  # Its default of 32 starts the threads over and over.
        index.add(np.packbits(X, axis=1))
        return index.search(np.packbits(Q, axis=1), k)[1]
    if metric == "cosine":
        X, Q = X.astype(np.float32), Q.astype(np.float32)
        faiss.normalize_L2(X)
        faiss.normalize_L2(Q)
    # The flat search, without the copy that an index object would make.
    return faiss.knn(Q, X, k, getattr(faiss, _FAISS_METRICS[metric]), p)[1]


def _scipy_tree(
    spatial: ModuleType, X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float
) -> np.ndarray:
    return spatial.cKDTree(X, balanced_tree=False, compact_nodes=False).query(Q, k, workers=-1)[1]


def _pykdtree(kdtree: ModuleType, X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float) -> np.ndarray:
    return kdtree.KDTree(X).query(Q, k)[1]


def _flannrust(flann: ModuleType, X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float) -> np.ndarray:
    return flann.KDTree(X, leaf_size=16, threads=CORES).query(Q, k, workers=CORES)[1]


def _sparse_dot_topn(topn: ModuleType, X: Any, Q: Any, k: int, metric: str, p: float) -> np.ndarray:
    best = topn.sp_matmul_topn(normalize(Q), normalize(X).T.tocsr(), k, sort=True, n_threads=CORES)
    return best.indices[np.minimum(best.indptr[:-1, None] + np.arange(k), best.nnz - 1)]


def _on_unit_vectors(
    module: ModuleType, search: Callable[..., np.ndarray], X: Any, Q: Any, k: int, metric: str, p: float
) -> np.ndarray:
    def points(angles: np.ndarray) -> np.ndarray:
        ring = np.cos(angles[:, 0])
        return np.column_stack(
            [ring * np.cos(angles[:, 1]), ring * np.sin(angles[:, 1]), np.sin(angles[:, 0])]
        )

    return search(module, points(X), points(Q), k, "euclidean", 2)


def on_sphere(peer: Peer) -> Peer:
    """Haversine for a Euclidean peer, through unit vectors."""
    return Peer(peer.library, _on_unit_vectors, partial(peer.job, **peer.kwargs))


BRUTE = {
    **{name: Peer(library, _estimator, algorithm="brute") for name, library in _ESTIMATOR_LIBRARIES.items()},
    "faiss": Peer("faiss", faiss_flat),
}
TREES = {
    "cKDTree": Peer("scipy.spatial", _scipy_tree),
    "pykdtree": Peer("pykdtree.kdtree", _pykdtree),
    "flannrust": Peer("flannrust", _flannrust),
    **{f"{name} tree": BRUTE[name].given(algorithm="kd_tree") for name in _ESTIMATOR_LIBRARIES},
}
BALL_TREE = {"scikit-learn tree": BRUTE["scikit-learn"].given(algorithm="ball_tree")}
SPARSE = {"scikit-learn": BRUTE["scikit-learn"], "sparse_dot_topn": Peer("sparse_dot_topn", _sparse_dot_topn)}
