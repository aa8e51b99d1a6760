"""Each peer's fastest exact search, as `search(X, Q, k, metric, p) -> ids`, build included."""

import logging
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import faiss
import flannrust
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn.neighbors
import sparse_dot_topn
from sklearn.preprocessing import normalize

from nearkin.search.threads import thread_count

CORES = thread_count(None)
# Intel builds oneDAL for x86 only.
ONEDAL = import_module("sklearnex.neighbors") if find_spec("sklearnex") else None
logging.getLogger("sklearnex").setLevel(logging.ERROR)
ESTIMATOR_MODULES = {"scikit-learn": sklearn.neighbors} | ({"oneDAL": ONEDAL} if ONEDAL else {})

_FAISS_METRICS = {
    "euclidean": faiss.METRIC_L2,
    "cosine": faiss.METRIC_INNER_PRODUCT,
    "manhattan": faiss.METRIC_L1,
    "chebyshev": faiss.METRIC_Linf,
    "minkowski": faiss.METRIC_Lp,
}


def _estimator(module: Any, algorithm: str) -> Callable[..., np.ndarray]:
    def search(X: Any, Q: Any, k: int, metric: str, p: float) -> np.ndarray:
        model = module.NearestNeighbors(n_neighbors=k, algorithm=algorithm, metric=metric, p=p, n_jobs=-1)
        return model.fit(X).kneighbors(Q)[1]

    return search


def faiss_flat(X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float) -> np.ndarray:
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
    return faiss.knn(Q, X, k, _FAISS_METRICS[metric], p)[1]


def _scipy_tree(X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float) -> np.ndarray:
    return scipy.spatial.cKDTree(X, balanced_tree=False, compact_nodes=False).query(Q, k, workers=-1)[1]


def _pykdtree(X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float) -> np.ndarray:
    return pykdtree.kdtree.KDTree(X).query(Q, k)[1]


def _flannrust(X: np.ndarray, Q: np.ndarray, k: int, metric: str, p: float) -> np.ndarray:
    return flannrust.KDTree(X, leaf_size=16, threads=CORES).query(Q, k, workers=CORES)[1]


def _sparse_dot_topn(X: Any, Q: Any, k: int, metric: str, p: float) -> np.ndarray:
    best = sparse_dot_topn.sp_matmul_topn(normalize(Q), normalize(X).T.tocsr(), k, sort=True, n_threads=CORES)
    return best.indices[np.minimum(best.indptr[:-1, None] + np.arange(k), best.nnz - 1)]


def on_sphere(search: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Haversine for a Euclidean peer, through unit vectors."""

    def points(angles: np.ndarray) -> np.ndarray:
        ring = np.cos(angles[:, 0])
        return np.column_stack(
            [ring * np.cos(angles[:, 1]), ring * np.sin(angles[:, 1]), np.sin(angles[:, 0])]
        )

    return lambda X, Q, k, metric, p: search(points(X), points(Q), k, "euclidean", 2)


BRUTE = {name: _estimator(module, "brute") for name, module in ESTIMATOR_MODULES.items()} | {
    "faiss": faiss_flat
}
TREES = {"cKDTree": _scipy_tree, "pykdtree": _pykdtree, "flannrust": _flannrust} | {
    f"{name} tree": _estimator(module, "kd_tree") for name, module in ESTIMATOR_MODULES.items()
}
BALL_TREE = {"scikit-learn tree": _estimator(sklearn.neighbors, "ball_tree")}
SPARSE = {"scikit-learn": BRUTE["scikit-learn"], "sparse_dot_topn": _sparse_dot_topn}
