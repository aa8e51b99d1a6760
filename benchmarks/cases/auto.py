"""`method="auto"` beside the two fixed methods, on work near the border between them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import nearkin
from benchmarks import data
from benchmarks.harness import OURS, Case, Contest
from benchmarks.truth import nearest_check

_WORK = (
    ("normal", 1_000_000, 3, 30),
    ("normal", 1_000_000, 3, 1000),
    ("normal", 300_000, 10, 3000),
    ("normal", 100_000, 14, 10_000),
    ("uniform", 500_000, 12, 3000),
    ("log-normal", 200_000, 20, 3000),
    ("Student-t", 200_000, 8, 1000),
    ("tight clumps", 200_000, 40, 100),
    ("tight clumps", 200_000, 40, 2000),
    ("sorted along one direction", 100_000, 200, 300),
    ("one dominant column", 300_000, 30, 100),
    ("far queries", 200_000, 6, 2000),
)


def _contest(load: Callable[[], Any], metric: str) -> Contest:
    X, Q = load()

    def run(method: str) -> Any:
        return nearkin.Index(X, metric, method=method).search(Q, 10)[1]

    runners = {OURS: partial(run, "auto"), "scan": partial(run, "scan"), "tree": partial(run, "tree")}
    return Contest(runners, nearest_check(X, Q, 10, metric))


def cases() -> Iterator[Case]:
    for shape, rows, columns, queries in _WORK:
        for metric in "euclidean", "manhattan":
            name = f"{shape}, {rows:,} x {columns}, {queries:,} queries, {metric}"
            load = partial(data.generate, shape, rows, columns, queries)
            yield Case("auto", name, 0.77, partial(_contest, load, metric), is_long=True)
