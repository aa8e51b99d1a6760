"""An index is a tuple of immutable segments. Adding and removing rows makes a new tuple.

A segment on a memory map is never merged or rebuilt, which would copy it into memory.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.traversal.collector import Members
from nearkin.search.arrays import Matrix, is_read_only_map, is_sparse, stack
from nearkin.search.dense.choice import Method
from nearkin.search.dense.searcher import DenseSearcher
from nearkin.search.dense.tree import NO_PICKS
from nearkin.search.general import GeneralSearcher
from nearkin.search.metrics.fitted import Metric
from nearkin.search.protocols import SegmentSearcher
from nearkin.search.request import NO_IDS, Request
from nearkin.search.sparse import SparseSearcher

# Bounds the memory that building or merging one segment takes, and keeps row numbers within 32 bits.
_MOST_VALUES = 1 << 27
# A segment is merged into the one before it on reaching this share of its size.
_MERGE_SHARE = 1 / 8
_ALL_LIVE = np.empty(0, np.bool_)


class Recipe(NamedTuple):
    """What decides how the segments of one index are searched."""

    metric: Metric
    method: Method

    def searcher(self, matrix: Matrix) -> SegmentSearcher:
        if self.metric.formula is None:
            return GeneralSearcher(self.metric, matrix)
        if is_sparse(matrix):
            return SparseSearcher(self.metric, matrix)
        return DenseSearcher(self.metric, matrix, self.method)


class Segment(NamedTuple):
    matrix: Matrix
    members: Members
    live_count: int
    searcher: SegmentSearcher

    def live_ids(self) -> np.ndarray:
        return self.members.ids[self.members.is_live] if self.members.is_live.size else self.members.ids

    def live_rows(self) -> Matrix:
        return self.matrix[self.members.is_live] if self.members.is_live.size else self.matrix


type Segments = tuple[Segment, ...]


def _most_rows(matrix: Matrix) -> int:
    return _MOST_VALUES if is_sparse(matrix) else max(1024, _MOST_VALUES // matrix.shape[1])


def _segment(recipe: Recipe, matrix: Matrix, ids: np.ndarray) -> Segment:
    first_id = int(ids[0]) if ids[-1] - ids[0] == len(ids) - 1 else -1
    return Segment(matrix, Members(ids, first_id, _ALL_LIVE, NO_PICKS), len(ids), recipe.searcher(matrix))


def with_rows(segments: Segments, recipe: Recipe, matrix: Matrix, ids: np.ndarray) -> Segments:
    """Append rows. Sizes fall geometrically, so there are few segments and each row is copied few times."""
    most, kept, total = _most_rows(matrix), len(segments), len(ids)
    if total > most:
        size = -(-total // -(-total // most))
        parts = [slice(start, start + size) for start in range(0, total, size)]
        return (*segments, *(_segment(recipe, matrix[part], ids[part]) for part in parts))
    while kept and (before := segments[kept - 1].live_count) + total <= most:
        if (total < _MERGE_SHARE * before and before > 64) or is_read_only_map(segments[kept - 1].matrix):
            break
        kept, total = kept - 1, total + before
    if kept < len(segments):
        matrix = stack([*(segment.live_rows() for segment in segments[kept:]), matrix])
        ids = np.concatenate([*(segment.live_ids() for segment in segments[kept:]), ids])
    return (*segments[:kept], _segment(recipe, matrix, ids))


def _find(segments: Segments, ids: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each segment, which of the ids it holds and in which rows. Every id must be live."""
    found, is_found = [], np.zeros(len(ids), np.bool_)
    for segment in segments:
        members = segment.members
        rows = np.minimum(np.searchsorted(members.ids, ids), len(members.ids) - 1)
        is_here = (members.ids[rows] == ids) & (members.is_live[rows] if members.is_live.size else True)
        found.append((np.flatnonzero(is_here), rows[is_here]))
        is_found |= is_here
    if not is_found.all():
        raise ValueError(
            f"there is no row with id {ids[is_found.argmin()]}: it was never added, or has been removed"
        )
    return found


def without_rows(segments: Segments, recipe: Recipe, ids: np.ndarray) -> Segments:
    """Mark rows as removed, and rebuild a segment once a third of it is."""
    result = []
    for segment, (_, rows) in zip(segments, _find(segments, np.unique(ids)), strict=True):
        if rows.size:
            members = segment.members
            is_live = members.is_live.copy() if members.is_live.size else np.ones(len(members.ids), np.bool_)
            is_live[rows] = False
            segment = segment._replace(
                members=members._replace(is_live=is_live), live_count=segment.live_count - rows.size
            )
            if 0 < 3 * segment.live_count < 2 * len(is_live) and not is_read_only_map(segment.matrix):
                segment = _segment(recipe, segment.live_rows(), segment.live_ids())
        if segment.live_count:
            result.append(segment)
    return tuple(result)


def live_ids(segments: Segments) -> np.ndarray:
    return np.concatenate([NO_IDS, *(segment.live_ids() for segment in segments)])


def take_rows(segments: Segments, ids: np.ndarray) -> Matrix:
    found = _find(segments, ids)
    matrix = stack([segment.matrix[rows] for segment, (_, rows) in zip(segments, found, strict=True)])
    return matrix if len(segments) == 1 else matrix[np.argsort(np.concatenate([which for which, _ in found]))]


def search_all(segments: Segments, request: Request) -> None:
    """The one merge: each segment's search goes on from the answers of those before it."""
    if request.queries.shape[0]:
        for segment in segments:
            segment.searcher.search(request, segment.members)
