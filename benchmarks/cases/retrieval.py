"""Subsets of a built index, inner products, the metrics that peers leave to SciPy, and few queries."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import nearkin
from benchmarks import data, peers
from benchmarks.bridge import Peer
from benchmarks.cases.search import case
from benchmarks.harness import OURS, Case, Contest

K = 10


def _is_nearest(distances: np.ndarray, found: np.ndarray) -> bool:
    """Up to float32's rounding, for the queries whose distances are given."""
    got = np.sort(np.take_along_axis(distances, found[: len(distances)], axis=1))
    wanted = np.sort(np.partition(distances, K)[:, :K])
    return np.allclose(got, wanted, rtol=1e-4)


def _ask(search: Callable[..., Any], batches: Any, **options: Any) -> np.ndarray:
    return np.concatenate([search(batch, K, **options)[1] for batch in batches])


def _faiss_among(faiss: ModuleType, X: np.ndarray, batches: Any, mask: np.ndarray, kind: str) -> Any:
    flat = faiss.IndexFlatL2(X.shape[1])
    flat.add(X)
    if kind == "bitmap":
        selector = faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))
    else:
        selector = faiss.IDSelectorArray(np.flatnonzero(mask))
    return partial(_ask, flat.search, batches, params=faiss.SearchParameters(sel=selector))


def _among(share: float, *, is_batch: bool) -> Contest:
    X, Q = data.generate("normal", 200_000, 128, 200 if is_batch else 40)
    mask, batches = np.random.default_rng(0).random(len(X)) < share, [Q] if is_batch else Q[:, None]
    runners: dict[str, Any] = {OURS: partial(_ask, nearkin.Index(X).build().search, batches, among=mask)}
    for kind in "bitmap", "array":
        runners[f"faiss, {kind}"] = Peer("faiss", _faiss_among, X, batches, mask, kind).staged()
    return Contest(runners, partial(_is_nearest, np.where(mask, cdist(Q[:5], X), np.inf)))


def _faiss_products(faiss: ModuleType, X: np.ndarray, Q: np.ndarray) -> np.ndarray:
    return faiss.knn(Q, X, K, faiss.METRIC_INNER_PRODUCT)[1]


def _products(load: Callable[[], tuple[np.ndarray, np.ndarray]], spread: float) -> Contest:
    X, Q = load()
    X = X * np.random.default_rng(0).lognormal(0, spread, (len(X), 1)).astype(np.float32)
    Q = Q.astype(np.float32)
    runners: dict[str, Any] = {
        OURS: lambda: nearkin.Index(X, "inner_product").search(Q, K)[1],
        "faiss": Peer("faiss", _faiss_products, X, Q),
    }
    return Contest(runners, partial(_is_nearest, -(Q[:20].astype(np.float64) @ X.T)))


def _beside_scikit_learn(metric: str, draw: Callable[..., np.ndarray], columns: int) -> Contest:
    X, Q = np.split(draw(np.random.default_rng(0), (50_300, columns)), [50_000])
    runners: dict[str, Any] = {
        OURS: lambda: nearkin.Index(X, metric).search(Q, K)[1],
        "scikit-learn": peers.BRUTE["scikit-learn"].given(X, Q, K, metric, 2),
    }
    return Contest(runners, partial(_is_nearest, cdist(Q[:5], X, metric)))


def cases() -> Iterator[Case]:
    for share in 0.001, 0.01, 0.1, 0.5, 1.0:
        for is_batch, how in (True, "200 queries"), (False, "40 queries, one at a time"):
            name = f"{share:.1%} of 200,000 x 128, {how}"
            yield Case("subsets", name, 2, partial(_among, share, is_batch=is_batch))
    normal = partial(data.generate, "normal", 100_000, 128, 4000)
    yield Case("inner product", "normal 100,000 x 128", 3, partial(_products, normal, 0))
    yield Case("inner product", "the same, with log-normal lengths", 3, partial(_products, normal, 1.5))
    yield Case("inner product", "Fashion-MNIST", 3, partial(_products, partial(data.fashion_split, 4000), 0))
    for metric in "canberra", "braycurtis", "rogerstanimoto", "yule":
        is_boolean = metric in ("rogerstanimoto", "yule")
        draw = (lambda random, size: random.random(size) < 0.3) if is_boolean else np.random.Generator.random
        yield Case(
            "more metrics", f"{metric}, 50,000 x 64", 4, partial(_beside_scikit_learn, metric, draw, 64)
        )
    ties = partial(_beside_scikit_learn, "chebyshev", lambda random, size: random.integers(3, size=size), 64)
    yield Case("more metrics", "Chebyshev on 0, 1 and 2, where most rows tie", 3, ties)
    for rows, columns in (120_000, 40), (50_000, 384):
        for queries in 10, 30:
            load = partial(data.generate, "normal", rows, columns, queries)
            yield case("few queries", f"{rows:,} x {columns}, {queries} queries", 2, load, peers.BRUTE)
