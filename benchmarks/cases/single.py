"""One query at a time, on an index that is already built."""

from collections.abc import Iterator
from functools import partial

import faiss
import flannrust
import numpy as np
import pykdtree.kdtree
import sklearn.neighbors

import nearkin
from benchmarks import data
from benchmarks.harness import OURS, Case, Contest
from benchmarks.truth import nearest_check


def _contest(rows: int, columns: int, queries: int) -> Contest:
    X, Q = data.generate("normal", rows, columns, queries)
    flat = faiss.IndexFlatL2(columns)
    flat.add(X)
    searches = {
        OURS: nearkin.Index(X).search,
        "faiss": flat.search,
        "scikit-learn": sklearn.neighbors.NearestNeighbors().fit(X).kneighbors,
    }
    if columns <= 16:
        searches |= {"pykdtree": pykdtree.kdtree.KDTree(X).query, "flannrust": flannrust.KDTree(X, 16).query}

    def ask_each(name: str) -> list[np.ndarray]:
        return [searches[name](query, 10)[1] for query in Q[:, None]]

    return Contest({name: partial(ask_each, name) for name in searches}, nearest_check(X, Q, 10, "euclidean"))


def cases() -> Iterator[Case]:
    yield Case("one at a time", "1,000 queries on 10,000 x 16", 2, partial(_contest, 10_000, 16, 1000))
    yield Case("one at a time", "24 queries on 1,000,000 x 128", 2, partial(_contest, 1_000_000, 128, 24))
