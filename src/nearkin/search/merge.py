"""Partial answers, from indexes that each hold some of the rows, and their merge."""

from collections.abc import Sequence

import numpy as np

from nearkin.kernels.traversal import merge as kernels
from nearkin.kernels.traversal.merge import Found
from nearkin.kernels.traversal.ordering import SPARE
from nearkin.search.memory import require_memory


def _joined(parts: Sequence[Found]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    starts = np.cumsum([0, *(len(part.ids) for part in parts)])
    require_memory(32 * starts[-1], f"the answers hold {starts[-1]:,} rows", "ask for fewer at a time")
    distances, ids, offsets = zip(*parts, strict=True)
    return np.concatenate(distances), np.concatenate(ids), list(map(np.add, offsets, starts, strict=False))


def chain(parts: list[Found]) -> Found:
    """Join the answers to successive blocks of queries."""
    if not parts:
        return Found(np.empty(0), np.empty(0, np.int64), np.zeros(1, np.int64))
    distances, ids, offsets = _joined(parts)
    return Found(distances, ids, np.concatenate([[0], *(part[1:] for part in offsets)]))


def merge(k: int | None, own_ids: np.ndarray, *parts: Found) -> Found:
    """Each query's k nearest rows of all parts, or all its rows, without the one in `own_ids` (if any)."""
    distances, ids, offsets = _joined(parts)
    sizes = np.diff(offsets).sum(axis=0)
    widest = int(sizes.max(initial=0))
    most = widest if k is None else k
    room, spare = np.minimum(sizes, most).sum(), (2, widest + SPARE)
    merged = Found(np.empty(room), np.empty(room, np.int64), np.zeros(len(sizes) + 1, np.int64))
    # The ids are copied since arrays that came over the network may be read-only, which would compile anew.
    inputs = Found(distances, ids, np.stack(offsets)), own_ids.copy(), most
    kernels.merge(*inputs, np.empty(spare), np.empty(spare, np.int64), merged)
    return Found(merged.distances[: merged.offsets[-1]], merged.ids[: merged.offsets[-1]], merged.offsets)
