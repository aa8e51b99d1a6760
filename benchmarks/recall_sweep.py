"""Trace recall against speed, for each approximate index. Both interpreters use this, so it keeps to 3.14."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

K = 10
_HIGHEST_RECALL = 0.985
_SECONDS_A_TIMING = 0.4

type Search = Callable[[np.ndarray], np.ndarray]  # from queries to the ids of their K nearest rows


class Problem(NamedTuple):
    X: np.ndarray  # float32, and of unit length if the metric is cosine, so that Euclidean peers can take it
    Q: np.ndarray
    truth: np.ndarray
    threads: int


class Point(NamedTuple):
    recall: float
    batch_seconds: float  # for each query
    single_seconds: float
    build_seconds: float


def timed[T](problem: Problem, work: Callable[[], T]) -> tuple[float, T]:
    # One thread's own time is its wall time on an idle machine, and suffers less from a busy one.
    clock = time.process_time if problem.threads == 1 else time.perf_counter
    start = clock()
    result = work()
    return clock() - start, result


def _best_of(problem: Problem, work: Callable[[], object], times: list[float]) -> float:
    while not times or (len(times) < 5 and sum(times) < _SECONDS_A_TIMING):
        times.append(timed(problem, work)[0])
    return min(times)


def measure(problem: Problem, search: Search, build_seconds: float) -> Point:
    Q, few = problem.Q, problem.Q[:300, None]
    seconds, ids = timed(problem, lambda: search(Q))
    recall = float((ids[:, :, None] == problem.truth[:, None]).any(axis=1).mean())
    batch = _best_of(problem, lambda: search(Q), [seconds])
    single = _best_of(problem, lambda: [search(query) for query in few], [])
    return Point(recall, batch / len(Q), single / len(few), build_seconds)


def _efforts(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first = math.ceil(1.5 * first)
    yield last


def _curve(problem: Problem, build_seconds: float, search: Callable, first: int, last: int) -> list[Point]:
    """`search(effort, queries)` at growing efforts, from where its recall nears 0.85 until it levels off."""
    points: list[Point] = []
    for effort in _efforts(first, last):
        ids = search(effort, problem.Q[:200])
        if (ids[:, :, None] == problem.truth[:200, None]).any(axis=1).mean() > 0.84 or effort == last:
            points.append(measure(problem, partial(search, effort), build_seconds))
            gain = points[-1].recall - points[-2].recall if len(points) > 1 else 1
            if points[-1].recall > _HIGHEST_RECALL or gain < 0.003:
                break
    return points


def faiss_fast_scan(faiss: ModuleType, problem: Problem) -> list[list[Point]]:
    """A curve for each number of candidates that are refined."""
    (rows, width), threads = problem.X.shape, faiss.omp_get_max_threads()
    lists = 2 * math.isqrt(rows)
    index = faiss.index_factory(width, f"IVF{lists},PQ{width // 2}x4fs,RFlat")
    faiss.omp_set_num_threads(problem.threads)
    sample = problem.X[np.random.default_rng(0).permutation(rows)[: 40 * lists]]
    seconds, _ = timed(problem, lambda: (index.train(sample), index.add(problem.X)))
    inner = faiss.extract_index_ivf(index)

    def search(factor: int, probes: int, queries: np.ndarray) -> np.ndarray:
        index.k_factor, inner.nprobe = factor, probes
        return index.search(queries, K)[1]

    curves = [_curve(problem, seconds, partial(search, factor), 1, lists) for factor in (3, 10)]
    faiss.omp_set_num_threads(threads)
    return curves


def rabitq_ivf(rabitqlib: ModuleType, problem: Problem) -> list[list[Point]]:
    """A curve for few lists of 7-bit codes, which build sooner, and for more with the rows to refine by."""

    def curve(lists: int, bits: int) -> list[Point]:
        index = rabitqlib.IvfIndex(problem.X.shape[1], lists, nbits=bits, seed=0)
        seconds, _ = timed(
            problem, lambda: index.add(problem.X, num_threads=problem.threads, fast_quantization=True)
        )

        def search(probes: int, queries: np.ndarray) -> np.ndarray:
            return index.search(queries, K, probes, num_threads=problem.threads)[0]

        return _curve(problem, seconds, search, 1, lists)

    root = math.isqrt(len(problem.X))
    return [curve(root, 7), curve(2 * root, 32)]


def symphony_graph(rabitqlib: ModuleType, problem: Problem) -> list[list[Point]]:
    index = rabitqlib.SymqgIndex(problem.X.shape[1], seed=0)
    seconds, _ = timed(problem, lambda: index.add(problem.X, num_threads=problem.threads))

    def search(breadth: int, queries: np.ndarray) -> np.ndarray:
        return index.search(queries, K, breadth, num_threads=problem.threads)[0]

    return [_curve(problem, seconds, search, K, 3000)]
