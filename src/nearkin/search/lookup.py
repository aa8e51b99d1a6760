"""Find rows in the segments: by id, by key or by a mask."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix, stack
from nearkin.search.intake import checked_ids
from nearkin.search.keys import KeysLike, as_flat_array, checked_keys
from nearkin.search.request import NO_IDS
from nearkin.search.segments import Segment, Segments, are_in_order, live_count, live_ids


class Places(NamedTuple):
    """For each segment, which of the rows sought it holds, and as which of its rows."""

    which: Sequence[np.ndarray]
    rows: Sequence[np.ndarray]

    @property
    def total(self) -> int:
        return sum(map(len, self.which))

    def gather(self, segments: Segments, values_of: Callable[[Segment], Matrix]) -> Matrix:
        """The rows' entries in something that each segment has, in the order in which they were sought."""
        values = stack([values_of(segment)[rows] for segment, rows in zip(segments, self.rows, strict=True)])
        if len(segments) == 1:
            return values
        order = np.empty(self.total, np.int64)
        order[np.concatenate(self.which)] = np.arange(self.total)
        return values[order]


def search_for(segments: Segments, names: np.ndarray, *, are_keys: bool = False) -> Places:
    """The live rows that have these ids or keys."""
    which, found = [], []
    for _, members, keys, _ in segments:
        if are_keys and keys:
            rows = keys.rows_of(names)
            is_here = rows >= 0
        elif members.first_id >= 0:
            rows = names - members.first_id
            is_here = rows.view(np.uint64) < len(members.ids)
        else:
            rows = np.minimum(np.searchsorted(members.ids, names), len(members.ids) - 1)
            is_here = members.ids[rows] == names
        if members.is_live.size:
            is_here &= members.is_live.take(rows, mode="clip")
        which.append(is_here.nonzero()[0])
        found.append(rows[is_here])
    return Places(which, found)


def unknown_row(name: object, *, is_key: bool) -> ValueError:
    noun = "key" if is_key else "id"
    return ValueError(f"there is no row with {noun} {name!r}: it was never added, or has been removed")


def find(segments: Segments, names: np.ndarray, *, are_keys: bool = False) -> Places:
    """Like `search_for`, but every one must be there."""
    places = search_for(segments, names, are_keys=are_keys)
    if places.total < len(names):
        raise unknown_row(np.delete(names, np.concatenate([NO_IDS, *places.which])).item(0), is_key=are_keys)
    return places


def require_new(segments: Segments, keys: np.ndarray) -> None:
    if keys.size and segments and (held := segments[0].keys):
        if isinstance(held.values[0], str) != isinstance(keys[0], str):
            raise ValueError(
                f"the key {keys.item(0)!r} is not of the type of the others, such as {held.values.item(0)!r}"
            )
        if (taken := np.concatenate(search_for(segments, keys, are_keys=True).which)).size:
            raise ValueError(
                f"the key {keys.item(taken.min())!r} is in the index already: use update to replace its row"
            )


def checked_names(names: KeysLike, *, are_keys: bool) -> np.ndarray:
    return checked_keys(names) if are_keys else checked_ids(names)


def take_rows(segments: Segments, ids: np.ndarray) -> Matrix:
    return find(segments, ids).gather(segments, lambda segment: segment.matrix)


def named(segments: Segments, ids: np.ndarray) -> np.ndarray:
    """The keys of the rows with these ids, or the ids themselves if rows have no keys."""
    if not (segments and (keys := segments[0].keys)):
        return ids
    if len(segments) == 1 and (first_id := segments[0].members.first_id) >= 0:
        return keys.values[ids - first_id]
    places = find(segments, ids.ravel())
    return places.gather(segments, lambda segment: segment.keys and segment.keys.values).reshape(ids.shape)


def as_subset(among: KeysLike, count: int, next_id: int) -> np.ndarray:
    """`among` as a flat array, which holds booleans only if it is a mask of a length that makes sense."""
    if len(shape := getattr(among, "shape", ())) > 1:
        raise ValueError(f"among must have one dimension, since all queries share it, not {shape}")
    subset = as_flat_array(among)
    if subset.dtype == object and subset.size and isinstance(subset[0], bool | np.bool_):
        if not set(map(type, subset)) <= {bool, np.bool_}:
            raise ValueError("among, as a mask, must hold only True and False, without gaps")
        subset = subset.astype(np.bool_)
    if subset.dtype == np.bool_ and len(subset) not in (count, next_id):
        raise ValueError(f"among is a mask of {len(subset):,} rows, but the index has {count:,}")
    return subset


def _masks_by_id(segments: Segments, mask: np.ndarray) -> list[np.ndarray]:
    masks = []
    for _, members, *_ in segments:
        first, ids = members.first_id, members.ids
        part = mask[first : first + len(ids)].copy() if first >= 0 else mask[ids]
        masks.append(part & members.is_live if members.is_live.size else part)
    return masks


def _masks_by_position(segments: Segments, mask: np.ndarray) -> list[np.ndarray]:
    masks, start = [], 0
    for _, members, *_ in segments:
        part, start = mask[start : start + members.live_count], start + members.live_count
        masks.append((members.is_live if members.is_live.size else part).copy())
        if members.is_live.size:
            masks[-1][members.is_live] = part
    return masks


def _masks_of(segments: Segments, places: Places) -> list[np.ndarray]:
    masks = [np.zeros(len(segment.members.ids), np.bool_) for segment in segments]
    for mask, rows in zip(masks, places.rows, strict=True):
        mask[rows] = True
    return masks


def restricted(segments: Segments, among: KeysLike, next_id: int, *, has_keys: bool) -> Segments:
    """The segments as if all other rows were removed. They share their rows, codes and trees."""
    subset = as_subset(among, live_count(segments), next_id)
    if subset.dtype != np.bool_:
        masks = _masks_of(
            segments, find(segments, checked_names(subset, are_keys=has_keys), are_keys=has_keys)
        )
    elif len(subset) == next_id:
        masks = _masks_by_id(segments, subset)
    elif are_in_order(segments):
        masks = _masks_by_position(segments, subset)
    else:
        masks = _masks_of(segments, find(segments, live_ids(segments)[subset]))
    kept = map(Segment.keeping, segments, masks, strict=True)
    return tuple([segment for segment in kept if segment.members.live_count])
