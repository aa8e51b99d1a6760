"""One query at a time, on an index that is already built."""

from collections.abc import Iterator
from functools import partial

import nearkin
from benchmarks import data, peers
from benchmarks.bridge import Peer
from benchmarks.harness import OURS, Case, Contest
from benchmarks.truth import nearest_check


def _contest(rows: int, columns: int, queries: int) -> Contest:
    X, Q = data.generate("normal", rows, columns, queries)
    libraries = {"faiss": "faiss", "scikit-learn": "sklearn.neighbors"}
    if columns <= 16:
        libraries |= {"pykdtree": "pykdtree.kdtree", "flannrust": "flannrust"}
    runners = {OURS: partial(peers.ask_each, nearkin.Index(X).search, Q, 10)}
    runners |= {
        name: Peer(library, peers.one_at_a_time, X, Q, 10).staged() for name, library in libraries.items()
    }
    return Contest(runners, nearest_check(X, Q, 10, "euclidean"))


def cases() -> Iterator[Case]:
    yield Case("one at a time", "1,000 queries on 10,000 x 16", 2, partial(_contest, 10_000, 16, 1000))
    yield Case("one at a time", "24 queries on 1,000,000 x 128", 2, partial(_contest, 1_000_000, 128, 24))
