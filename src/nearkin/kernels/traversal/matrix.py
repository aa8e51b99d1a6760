"""Feed the collector from a block of distances that were computed elsewhere."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import by_reference
from nearkin.kernels.traversal.collector import (
    MOST_OFFERS,
    Answers,
    Members,
    Pending,
    Scale,
    begin,
    free_places,
    offer,
    prepare_to_settle,
    settle,
)


class MatrixJob(NamedTuple):
    distances: np.ndarray
    first_query: int
    members: Members
    scale: Scale
    answers: Answers
    pending: Pending

    def fetch(self: Any, row: int) -> None:
        """The row was read a moment ago, so it is still in the cache."""

    def exact_distance(self: Any, slot: int, row: int) -> float:
        return self.distances[self.pending.slots[slot].query - self.first_query, row]


@lean_kernel
def collect(job: Any, slot: int) -> None:
    job = by_reference(job)
    queries, rows = job.distances.shape
    state = job.pending.slots[slot]
    for query in range(queries):
        begin(job, slot, job.first_query + query, 0.0)
        for start in range(0, rows, MOST_OFFERS):
            (lows, highs, places), added = free_places(job, slot), 0
            for row in range(start, min(start + MOST_OFFERS, rows)):
                lows[added] = highs[added] = job.distances[query, row]
                places[added] = row
                added += lows[added] <= state.limit
            offer(job, slot, added, True)
        prepare_to_settle(job, slot)
        settle(job, slot)
