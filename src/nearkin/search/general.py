"""Search by distances that SciPy, a callable or the user supplies, one block at a time."""

from itertools import product

import numpy as np
lazy from scipy.spatial.distance import cdist

from nearkin.kernels.traversal.collector import NO_MEMBERS, Members, allocate_pending
from nearkin.kernels.traversal.matrix import MatrixJob, collect
from nearkin.search.arrays import Matrix, is_sparse
from nearkin.search.metrics.fitted import Metric
from nearkin.search.protocols import Plan, SegmentSearcher
from nearkin.search.request import Request
from nearkin.search.threads import map_chunks

_BLOCK_PAIRS = 1 << 18
_BLOCK_VALUES = 1 << 23  # pairs x columns: a few hundredths of a second, so that Ctrl-C is noticed


def _each_row(matrix: Matrix) -> list[Matrix]:
    return [matrix[[i]] for i in range(matrix.shape[0])] if is_sparse(matrix) else list(matrix.astype(float))


def _distances(metric: Metric, queries: Matrix, rows: Matrix, ids: np.ndarray) -> np.ndarray:
    if metric.traits.is_precomputed:
        is_run = ids[-1] - ids[0] == len(ids) - 1
        given = queries[:, ids[0] : ids[-1] + 1] if is_run else queries.take(ids, axis=1)
        return np.require(given, np.float64, ["C", "W"])
    if callable(metric.name):
        pairs = product(_each_row(queries), _each_row(rows))
        values = [metric.name(query.copy(), row.copy(), **metric.params) for query, row in pairs]
        return np.array(values, np.float64).reshape(-1, len(ids))
    if metric.traits.is_boolean:
        queries, rows = queries != 0, rows != 0
    distances = cdist(queries, rows, metric.name, **metric.params)
    # SciPy divides 0 by 0 between some equal rows.
    query_at, row_at = np.nonzero(np.isnan(distances))
    is_equal = (queries[query_at] == rows[row_at]).all(axis=1)
    distances[query_at[is_equal], row_at[is_equal]] = 0
    return distances


class GeneralSearcher(SegmentSearcher):
    def __init__(self, metric: Metric, matrix: Matrix) -> None:
        self._metric, self._matrix = metric, matrix

    def plan(self, queries: Matrix, k: int) -> Plan:
        return Plan("blocks", "this metric's distances come from outside the compiled kernels")

    def search(self, request: Request, members: Members) -> None:
        metric, answers = self._metric, request.answers
        (count, k), total = answers.ids.shape, members.live_count
        live = np.flatnonzero(members.is_live)
        pairs = max(
            1, min(_BLOCK_PAIRS, _BLOCK_VALUES // (1 if metric.traits.is_precomputed else metric.width))
        )
        chunk = max(min(32, pairs), pairs // total)

        def work(first: int, last: int) -> None:
            pending, step = allocate_pending(1, k), max(1, pairs // chunk)
            for start in range(0, total, step):
                part = live[start : start + step] if live.size else slice(start, start + step)
                ids = members.ids[part]
                distances = _distances(metric, request.queries[first:last], self._matrix[part], ids)
                if np.isnan(distances).any():
                    query, row = np.argwhere(np.isnan(distances))[0]
                    raise ValueError(f"the metric gives NaN between query {first + query} and row {ids[row]}")
                block = NO_MEMBERS._replace(ids=ids, live_count=len(ids))
                collect(MatrixJob(distances, first, block, metric.scale, answers, pending), 0)
            if request.advance:
                request.advance((last - first) * len(members.ids))

        # A callable holds the GIL, and may not expect threads.
        map_chunks(work, count, chunk, 1 if callable(metric.name) else request.threads)
