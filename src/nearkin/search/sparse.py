"""Search sparse rows through an inverted index, without ever making them dense."""

from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.kernels.metrics.distances import LANES
from nearkin.kernels.traversal import sparse as kernels
from nearkin.kernels.traversal.collector import Members, allocate_pending
from nearkin.kernels.traversal.sparse import BLOCK, STRIP, Compressed, Side, SparseJob
from nearkin.search.arrays import aligned_empty, aligned_zeros
from nearkin.search.metrics.fitted import Metric
from nearkin.search.metrics.formulas import padded
from nearkin.search.protocols import Plan, SegmentSearcher
from nearkin.search.request import Request


def _compressed(matrix: csr_array) -> Compressed:
    # Copies only what is read-only or of another type, so that one compiled kernel serves all.
    parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float64)
    return Compressed(*(np.require(array, dtype, ["C", "A", "W", "E"]) for array, dtype in parts))


def _by_row(combine: np.ufunc, matrix: csr_array, values: np.ndarray) -> np.ndarray:
    result, is_filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    result[is_filled] = combine.reduceat(values, matrix.indptr[:-1][is_filled])
    return result


@np.errstate(over="ignore")
def _terms_and_sizes(rule: int, matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The values and row sizes with which a distance follows from size + size - 2 * shared sum.

    An inner product is the shared sum alone, and the sizes bound its rounding.
    """
    values, lengths = matrix.data, np.diff(matrix.indptr)
    if rule == kernels.COSINE:
        values = values / _by_row(np.maximum, matrix, np.abs(values)).repeat(lengths)
        values /= np.sqrt(_by_row(np.add, matrix, values * values)).repeat(lengths)
        return values, np.ones(len(lengths))
    if rule in (kernels.SQUARES, kernels.ABSOLUTES, kernels.PRODUCT):
        return values, _by_row(np.add, matrix, values * values if rule == kernels.SQUARES else np.abs(values))
    if rule == kernels.UNFILTERED:
        return values, np.zeros(len(lengths))
    return values if rule == kernels.UNEQUAL else np.ones_like(values), lengths


class SparseSearcher(SegmentSearcher):
    def __init__(self, metric: Metric, matrix: csr_array) -> None:
        assert metric.formula is not None
        assert metric.formula.sparse_rule is not None
        self._metric, self._matrix, self._rule = metric, matrix, metric.formula.sparse_rule

    def plan(self, queries: csr_array, k: int) -> Plan:
        if self._rule == kernels.UNFILTERED:
            return Plan("loop", "this metric has no filter for sparse rows")
        return Plan("inverted index", "the rows are sparse")

    @cached_property
    def _used_columns(self) -> np.ndarray | None:
        """Hashed features can have far more columns than entries. Only the used ones get a list then."""
        return np.unique(self._matrix.indices) if self._matrix.shape[1] > 8 * self._matrix.nnz else None

    def _side(self, matrix: csr_array, *, by_column: bool) -> Side:
        values, sizes = _terms_and_sizes(self._rule, matrix)
        columns, width, used = matrix.indices, matrix.shape[1], self._used_columns
        if used is not None:
            places = np.searchsorted(used, columns)
            columns, width = np.where(np.isin(columns, used), places, len(used)), len(used) + 1
        terms = csr_array((values, columns, matrix.indptr), shape=(matrix.shape[0], width))
        padded_sizes = aligned_zeros((len(sizes) + BLOCK,), np.float64)
        padded_sizes[: len(sizes)] = sizes
        return Side(_compressed(matrix), _compressed(terms.tocsc() if by_column else terms), padded_sizes)

    @cached_property
    def _rows(self) -> Side:
        return self._side(self._matrix, by_column=True)

    @cached_property
    def _longest_row(self) -> int:
        return int(np.diff(self._matrix.indptr).max())

    @cached_property
    def _common(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that a quarter of the rows use. In full, they take under thrice their lists' room."""
        (starts, rows, values), total = self._rows.terms, self._matrix.shape[0]
        columns = np.flatnonzero(np.diff(starts) >= max(total, BLOCK) / 4)
        places = np.full(len(starts) - 1, -1, np.int32)
        places[columns] = np.arange(len(columns))
        written_out = aligned_zeros((-(-total // BLOCK), len(columns), BLOCK), np.float64)
        for place, column in enumerate(columns):
            entries = slice(starts[column], starts[column + 1])
            written_out[rows[entries] // BLOCK, place, rows[entries] % BLOCK] = values[entries]
        return places, written_out

    def search(self, request: Request, members: Members) -> None:
        metric, rows, queries = self._metric, self._rows, self._side(request.queries, by_column=False)
        (count, k), total = request.answers.ids.shape, len(members.ids)
        longest_pair = self._longest_row + int(np.diff(queries.exact.starts).max())
        width = max(2 * BLOCK, min(LANES * longest_pair, padded(metric.width)))
        cursors, common_count = rows.terms.starts[queries.terms.positions], self._common[1].shape[1]
        # Verifying a small subset takes less than walking the lists.
        rule = kernels.UNFILTERED if 1000 * members.live_count < total else self._rule
        sides = metric.space, rule, rows, queries, *self._common, cursors
        shared = *sides, members, metric.scale, request.answers

        def work(first: int, last: int, stop: np.ndarray) -> None:
            sums, slots = aligned_empty((STRIP,), np.float64), last - first
            sums.fill(-0.0)
            scratch = sums, np.zeros((3, width)), np.empty(slots, np.int64), np.empty(LANES, np.int64)
            asked = np.empty(common_count, np.int64), np.empty(common_count)
            job = SparseJob(*shared, allocate_pending(slots, k), *scratch, *asked, stop)
            kernels.search_sparse(job, first, last)

        chunk = max(1, min(128, 40_000 // k, max(-(-count // request.threads), 100_000 // total)))
        request.run(work, chunk, total, self._matrix.nnz + total)
