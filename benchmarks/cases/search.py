"""k-nearest search through `Index`, build included."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import nearkin
from benchmarks import data, embeddings, peers
from benchmarks.bridge import Peer
from benchmarks.harness import OURS, Case, Contest
from benchmarks.truth import nearest_check

MAIN_JOB = {
    "Fashion-MNIST": (partial(data.fashion_split, 4000), "euclidean"),
    **{
        f"normal 100,000 x {width}": (partial(data.generate, "normal", 100_000, width, 4000), "euclidean")
        for width in (16, 64, 128, 384)
    },
    "normal 100,000 x 384, cosine": (partial(data.generate, "normal", 100_000, 384, 4000), "cosine"),
}
_AWKWARD = (
    "log-normal",
    "Student-t",
    "tight clumps",
    "sorted along one direction",
    "mostly identical",
    "one dominant column",
    "far queries",
)
_TABLES = {
    "letter.csv": "lettr",
    "spambase.csv.gz": "type",
    "dna.csv.gz": "Class",
    "california_housing.csv.gz": "median_house_value",
    "adult.csv.gz": "income",
    "abalone.csv": "rings",
}


def case(
    group: str,
    name: str,
    target: float,
    load: Callable[[], tuple[Any, Any]],
    rivals: dict[str, Peer],
    metric: str = "euclidean",
    k: int = 10,
    p: float = 2,
) -> Case:
    def prepare() -> Contest:
        X, Q = load()
        runners = {OURS: lambda: nearkin.Index(X, metric, p).search(Q, k)[1]}
        runners |= {peer: search.given(X, Q, k, metric, p) for peer, search in rivals.items()}
        return Contest(runners, nearest_check(X, Q, k, metric, p))

    return Case(group, name, target, prepare)


def _generated(
    shape: str, rows: int, columns: int, queries: int, dtype: type = np.float32
) -> Callable[[], Any]:
    return partial(data.generate, shape, rows, columns, queries, dtype)


def _against_itself(name: str, target: str) -> tuple[np.ndarray, np.ndarray]:
    table = data.numeric_table(name, target)
    return table, table


def _documents() -> tuple[Any, Any]:
    documents = data.documents(54_000)
    return documents[:50_000], documents[50_000:]


def _few_columns() -> Iterator[Case]:
    for width, dtype in (2, np.float64), (3, np.float32), (3, np.float64), (4, np.float64):
        load = _generated("uniform" if width == 2 else "normal", 1_000_000, width, 500_000, dtype)
        yield case(
            "few columns", f"1,000,000 x {width} {dtype.__name__}, 500,000 queries", 3, load, peers.TREES
        )
    rivals = peers.BALL_TREE | {
        f"{name} on unit vectors": peers.on_sphere(peers.TREES[name]) for name in ("pykdtree", "flannrust")
    }
    yield case(
        "few columns",
        "haversine, 1,000,000 rows, 500,000 queries",
        3,
        _generated("globe", 1_000_000, 2, 500_000, np.float64),
        rivals,
        "haversine",
    )
    for width, rows, queries in (6, 1_000_000, 50_000), (8, 200_000, 10_000), (12, 100_000, 4000):
        rivals = peers.TREES | (peers.BRUTE if width > 6 else {})
        yield case(
            "some columns",
            f"normal {rows:,} x {width}, {queries:,} queries",
            2,
            _generated("normal", rows, width, queries),
            rivals,
        )


def _other_metrics() -> Iterator[Case]:
    yield case(
        "metrics",
        "Manhattan 100,000 x 64",
        3,
        _generated("normal", 100_000, 64, 1000),
        peers.BRUTE,
        "manhattan",
    )
    yield case(
        "metrics", "Manhattan Fashion-MNIST", 3, partial(data.fashion_split, 500), peers.BRUTE, "manhattan"
    )
    yield case(
        "metrics",
        "Chebyshev 100,000 x 64",
        10,
        _generated("normal", 100_000, 64, 1000),
        peers.BRUTE,
        "chebyshev",
    )
    yield case(
        "metrics",
        "Minkowski p = 3, 100,000 x 64",
        10,
        _generated("normal", 100_000, 64, 100),
        peers.BRUTE,
        "minkowski",
        p=3,
    )
    for bits in 256, 1024:
        load = _generated("bits", 100_000, bits, 4000, np.bool_)
        yield case(
            "metrics", f"Hamming, 100,000 x {bits} bits", 2, load, {"faiss": peers.BRUTE["faiss"]}, "hamming"
        )
    yield Case("metrics", "Jaccard, 100,000 x 1024 bits, beside our Hamming", 0.5, _jaccard_beside_hamming)
    load = _generated("categories", 100_000, 32, 500, np.int64)
    yield case(
        "metrics",
        "Hamming, 100,000 x 32 category codes",
        2,
        load,
        {"scikit-learn": peers.BRUTE["scikit-learn"]},
        "hamming",
    )
    yield case("metrics", "sparse cosine, 50,000 documents", 2, _documents, peers.SPARSE, "cosine")


def _jaccard_beside_hamming() -> Contest:
    X, Q = data.generate("bits", 100_000, 1024, 4000, np.bool_)
    checks = {metric: nearest_check(X, Q, 10, metric) for metric in ("jaccard", "hamming")}

    def run(metric: str) -> tuple[str, np.ndarray]:
        return metric, nearkin.Index(X, metric).search(Q, 10)[1]

    runners = {OURS: partial(run, "jaccard"), "nearkin's Hamming": partial(run, "hamming")}
    return Contest(runners, lambda answer: checks[answer[0]](answer[1]))


def cases() -> Iterator[Case]:
    for name, (load, metric) in MAIN_JOB.items():
        yield case("main", name, 3, load, peers.BRUTE, metric)
    yield case(
        "headline", "Fashion-MNIST, all 10,000 queries", 8, partial(data.fashion_split, 10_000), peers.BRUTE
    )
    yield case(
        "headline", "sentence embeddings, 50,000 x 384, cosine", 4, embeddings.load, peers.BRUTE, "cosine"
    )
    yield from _few_columns()
    for name, target in _TABLES.items():
        # pykdtree takes at most 127 columns.
        trees = {
            peer: search for peer, search in peers.TREES.items() if (name, peer) != ("dna.csv.gz", "pykdtree")
        }
        yield case("real tables", name, 2, partial(_against_itself, name, target), peers.BRUTE | trees)
    yield from _other_metrics()
    for shape in _AWKWARD:
        has_structure = shape in ("sorted along one direction", "one dominant column")
        rivals = peers.BRUTE | (
            {name: peers.TREES[name] for name in ("pykdtree", "flannrust")} if has_structure else {}
        )
        yield case("awkward", f"{shape}, 100,000 x 64", 2, _generated(shape, 100_000, 64, 2000), rivals)
    for k in 1, 200, 1000:
        yield case(
            "awkward",
            f"k = {k:,}, 100,000 x 64",
            2,
            _generated("normal", 100_000, 64, 2000),
            peers.BRUTE,
            k=k,
        )
    yield case("awkward", "k = n, 5,000 x 64", 2, _generated("normal", 5000, 64, 1000), peers.BRUTE, k=5000)
