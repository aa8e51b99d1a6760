"""Merge the answers that several indexes gave to the same queries."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import at
from nearkin.kernels.traversal.ordering import sort_pairs


class Found(NamedTuple):
    """Query i owns `[offsets[i]:offsets[i + 1]]` of the distances and the ids."""

    distances: np.ndarray
    ids: np.ndarray
    offsets: np.ndarray


@lean_kernel
def merge(
    parts: Found,
    own_ids: np.ndarray,
    most: int,
    spare_distances: np.ndarray,
    spare_ids: np.ndarray,
    merged: Found,
) -> None:
    """`parts.offsets` has one row for each index. Each query keeps at most `most` rows, never its own."""
    for query in range(merged.offsets.size - 1):
        own_id, count = own_ids[query] if own_ids.size else -1, 0
        for part in range(parts.offsets.shape[0]):
            for i in range(parts.offsets[part, query], parts.offsets[part, query + 1]):
                spare_distances[0, count], spare_ids[0, count] = parts.distances[i], parts.ids[i]
                count += parts.ids[i] != own_id
        distances, ids = sort_pairs(
            at(spare_distances, 0), at(spare_ids, 0), count, at(spare_distances, 1), at(spare_ids, 1)
        )
        start, kept = merged.offsets[query], min(count, most)
        for i in range(kept):
            merged.distances[start + i], merged.ids[start + i] = distances[i], ids[i]
        merged.offsets[query + 1] = start + kept
