"""Radius search: find room for results whose number is not known in advance."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from nearkin.kernels.traversal.collector import Answers, flatten
from nearkin.search.memory import require_memory
from nearkin.search.metrics.traits import Traits

# ask(which queries, room for each, queries still to come) searches all segments. It counts every row found,
# even without room.
type Ask = Callable[[slice | np.ndarray, int, int], Answers]

_SAMPLE_QUERIES = 32
_BLOCK_PLACES = 1 << 24
_RESULT_BYTES = 16


def checked_radii(radius: ArrayLike, count: int, traits: Traits) -> np.ndarray:
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or not (radii >= (-np.inf if traits.may_be_negative else 0)).all():
        raise ValueError(
            f"radius must be a number{' of at least 0' * (not traits.may_be_negative)}, not {radius!r}"
        )
    if radii.shape not in ((), (count,)):
        raise ValueError(
            f"radius must be one number or one for each of the {count} queries, not {radii.shape}"
        )
    return np.full(count, radii, np.float64)


def _require_room(found: float, wording: str) -> None:
    cause = f"the radius takes in {wording} {found:,.0f} rows over all queries"
    # Twice, because blocks are joined at the end.
    require_memory(2 * _RESULT_BYTES * found, cause, "use a smaller radius or fewer queries at a time")


def _usual_room(ask: Ask, count: int) -> int:
    if count <= 4 * _SAMPLE_QUERIES:
        return 256
    sample = ask(np.linspace(0, count - 1, _SAMPLE_QUERIES).astype(np.int64), 1, count).counts
    # The median, because a few crowded queries must not get a search refused that would fit.
    _require_room(float(np.median(sample)) * count / 2, "well over")
    return int(min(1.5 * sample.max(), 6 * sample.mean())) + 8


def _search_block(ask: Ask, block: slice, count: int, room: int, found_before: int) -> tuple[np.ndarray, ...]:
    answers = ask(block, room, count - block.stop)
    counts = answers.counts
    starts, total = np.cumsum(counts) - counts, int(counts.sum())
    _require_room(found_before + total, "at least")
    distances, ids = np.empty(total), np.empty(total, np.int64)
    flatten(answers, starts, distances, ids)
    while (counts > room).any():
        crowded = np.flatnonzero((counts > room) & (counts <= 4 * room))
        room *= 4
        step = max(1, _BLOCK_PLACES // room)
        for first in range(0, len(crowded), step):
            which = crowded[first : first + step]
            flatten(ask(block.start + which, int(counts[which].max()), 0), starts[which], distances, ids)
    return distances, ids, counts


def search_within(ask: Ask, count: int, most_queries: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if not count:
        return np.empty(0), np.empty(0, np.int64), np.zeros(1, np.int64)
    room = _usual_room(ask, count)
    step, blocks, found = max(1, min(_BLOCK_PLACES // room, most_queries)), [], 0
    for start in range(0, count, step):
        blocks.append(_search_block(ask, slice(start, min(start + step, count)), count, room, found))
        found += len(blocks[-1][0])
    distances, ids, counts = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
    return distances, ids, np.concatenate([[0], np.cumsum(counts)])


def count_within(ask: Ask, count: int, most_queries: int) -> np.ndarray:
    starts = range(0, count, max(most_queries, 1))
    parts = (ask(slice(at, at + most_queries), 1, max(count - at - most_queries, 0)).counts for at in starts)
    return np.concatenate([np.empty(0, np.int64), *parts])
