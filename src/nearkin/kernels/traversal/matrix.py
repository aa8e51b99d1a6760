"""Feed the collector from a block of distances that were computed elsewhere."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import by_reference
from nearkin.kernels.traversal import collector
from nearkin.kernels.traversal.collector import Answers, Members, Pending, Scale


class MatrixJob(NamedTuple):
    distances: np.ndarray
    first_query: int
    members: Members
    scale: Scale
    answers: Answers
    pending: Pending

    def fetch(self, row: int) -> None:
        """The row was read a moment ago, so it is still in the cache."""

    def exact_distance(self, slot: int, row: int) -> float:
        return self.distances[self.pending.slots[slot].query - self.first_query, row]


@lean_kernel
def collect(job: MatrixJob, slot: int) -> None:
    job = by_reference(job)
    queries, rows = job.distances.shape
    state = job.pending.slots[slot]
    for query in range(queries):
        collector.begin(job, slot, job.first_query + query, 0.0)
        for start in range(0, rows, collector.MOST_OFFERS):
            (lows, highs, places), added = collector.free_places(job, slot), 0
            for row in range(start, min(start + collector.MOST_OFFERS, rows)):
                lows[added] = highs[added] = job.distances[query, row]
                places[added] = row
                added += lows[added] <= state.limit
            collector.offer(job, slot, added, True)
        collector.prepare_to_settle(job, slot)
        collector.settle(job, slot)
