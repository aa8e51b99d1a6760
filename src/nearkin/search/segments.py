"""An index is a tuple of immutable segments. Adding and removing rows makes a new tuple.

Ids ascend within a segment. An updated row keeps its id in a newer segment, so they need not ascend from
one segment to the next. A segment on a memory map is never merged or rebuilt, which would copy it.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.kernels.filters.subsets import select
from nearkin.kernels.traversal.collector import NO_MEMBERS, Members
from nearkin.search.arrays import Matrix, is_read_only_map, is_sparse, stack
from nearkin.search.dense.choice import Method
from nearkin.search.dense.searcher import DenseSearcher
from nearkin.search.general import GeneralSearcher
from nearkin.search.keys import Keys
from nearkin.search.metrics.fitted import Metric
from nearkin.search.protocols import SegmentSearcher
from nearkin.search.request import NO_IDS, Request
from nearkin.search.sparse import SparseSearcher
lazy from nearkin.search.lists.searcher import ListSearcher, has_lists

# Bounds the memory that building or merging one segment takes, and keeps row numbers within 32 bits.
_MOST_VALUES = 1 << 27
# A segment is merged into the one before it on reaching this share of its size.
_MERGE_SHARE = 1 / 8


class Recipe(NamedTuple):
    """What decides how the segments of one index are searched."""

    metric: Metric
    method: Method
    recall: float | None = None

    @property
    def skips_rows(self) -> bool:
        return self.recall is not None and self.recall < 1 and has_lists(self.metric)

    def searcher(self, matrix: Matrix, saved: Mapping[str, Any] | None) -> SegmentSearcher:
        """`saved` is what an earlier searcher of these rows exported."""
        if self.metric.formula is None:
            return GeneralSearcher(self.metric, matrix)
        if is_sparse(matrix):
            return SparseSearcher(self.metric, matrix)
        if self.recall and self.skips_rows:
            return ListSearcher(self.metric, matrix, self.method, self.recall, saved)
        return DenseSearcher(self.metric, matrix, self.method)


class Entries(NamedTuple):
    """Rows with their ids and, if the index has any, their keys."""

    matrix: Matrix
    ids: np.ndarray
    keys: np.ndarray | None

    def take(self, which: slice | np.ndarray) -> Entries:
        return Entries(self.matrix[which], self.ids[which], None if self.keys is None else self.keys[which])


class Segment(NamedTuple):
    matrix: Matrix
    members: Members
    keys: Keys | None
    searcher: SegmentSearcher

    def live(self, values: Matrix) -> Matrix:
        """Of something that has an entry for each row, those of the live rows."""
        return values[self.members.is_live] if self.members.is_live.size else values

    def live_entries(self) -> Entries:
        entries = Entries(self.matrix, self.members.ids, self.keys.values if self.keys else None)
        return entries.take(self.members.is_live) if self.members.is_live.size else entries

    def keeping(self, is_live: np.ndarray) -> Self:
        """The same segment, with only some of its live rows."""
        members, count = self.members, int(np.count_nonzero(is_live))
        if count == members.live_count:
            return self
        members = Members(members.ids, members.first_id, is_live, members.next_copy, count, select.address)
        return type(self)(self.matrix, members, self.keys, self.searcher)


type Segments = tuple[Segment, ...]


def live_count(segments: Segments) -> int:
    return sum([segment.members.live_count for segment in segments])


def are_in_order(segments: Segments) -> bool:
    return all(a.members.ids[-1] < b.members.ids[0] for a, b in pairwise(segments))


def live_ids(segments: Segments) -> np.ndarray:
    ids = np.concatenate([NO_IDS, *(segment.live(segment.members.ids) for segment in segments)])
    return ids if are_in_order(segments) else np.sort(ids, kind="stable")


def joined(parts: Sequence[Entries]) -> Entries:
    """All the entries, by ascending id."""
    matrices, ids, keys = zip(*parts, strict=True)
    whole = Entries(stack(matrices), stack(ids), None if keys[0] is None else stack(keys))
    return (
        whole.take(np.argsort(whole.ids, kind="stable")) if (whole.ids[1:] < whole.ids[:-1]).any() else whole
    )


def _segment(recipe: Recipe, entries: Entries, saved: Mapping[str, Any] | None = None) -> Segment:
    matrix, ids, keys = entries
    first_id = int(ids[0]) if ids[-1] - ids[0] == len(ids) - 1 else -1
    members = NO_MEMBERS._replace(ids=ids, first_id=first_id, live_count=len(ids))
    return Segment(matrix, members, None if keys is None else Keys(keys), recipe.searcher(matrix, saved))


def with_rows(
    segments: Segments, recipe: Recipe, entries: Entries, saved: Mapping[str, Any] | None = None
) -> Segments:
    """Append rows. Sizes fall geometrically, so there are few segments and each row is copied few times."""
    most = _MOST_VALUES if is_sparse(entries.matrix) else max(1024, _MOST_VALUES // entries.matrix.shape[1])
    if recipe.skips_rows:  # A query reads several lists of every segment, so there had better be few.
        most = min(most * 16, _MOST_VALUES)
    kept, total = len(segments), len(entries.ids)
    if total > most:
        size = -(-total // -(-total // most))
        parts = [slice(start, start + size) for start in range(0, total, size)]
        return (*segments, *(_segment(recipe, entries.take(part)) for part in parts))
    while kept and (before := segments[kept - 1].members.live_count) + total <= most:
        if (total < _MERGE_SHARE * before and before > 64) or is_read_only_map(segments[kept - 1].matrix):
            break
        kept, total = kept - 1, total + before
    if kept < len(segments):
        entries = joined([*(segment.live_entries() for segment in segments[kept:]), entries])
    return (*segments[:kept], _segment(recipe, entries, saved))


def without_rows(segments: Segments, recipe: Recipe, rows: Sequence[np.ndarray]) -> Segments:
    """Mark some rows of each segment as removed, and rebuild a segment once a third of it is."""
    result = []
    for segment, gone in zip(segments, rows, strict=True):
        if gone.size:
            members = segment.members
            is_live = members.is_live.copy() if members.is_live.size else np.ones(len(members.ids), np.bool_)
            is_live[gone] = False
            segment = segment.keeping(is_live)
            if 0 < 3 * segment.members.live_count < 2 * len(is_live) and not is_read_only_map(segment.matrix):
                segment = _segment(recipe, segment.live_entries())
        if segment.members.live_count:
            result.append(segment)
    return tuple(result)


def search_all(segments: Segments, request: Request) -> None:
    """The one merge: each segment's search goes on from the answers of those before it."""
    if request.answers.ids.size:
        for segment in segments:
            segment.searcher.search(request, segment.members)
