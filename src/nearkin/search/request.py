"""What a segment is asked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.kernels.traversal.collector import Answers
from nearkin.search.arrays import Matrix
from nearkin.search.threads import map_chunks, run_stoppable

NO_RADII = np.empty(0)
NO_IDS = np.empty(0, np.int64)
LONG_WORK_VALUES = 30_000_000  # At its very slowest, a search gets through this many in half a second.


def blank_answers(count: int, k: int, radii: np.ndarray, own_ids: np.ndarray) -> Answers:
    return Answers(
        np.empty((count, k)), np.empty((count, k), np.int64), np.zeros(count, np.int64), radii, own_ids
    )


class Request(NamedTuple):
    queries: Matrix
    answers: Answers
    threads: int
    later_queries: int = 0  # that the same job will still bring, which may make more building worthwhile
    advance: Callable[[int], None] | None = None  # told of each number of query-row pairs done

    def run(self, work: Callable[[int, int, np.ndarray], object], chunk: int, rows: int, values: int) -> None:
        """Call `work(first, last, stop)` for all chunks of queries, on all threads."""
        count = self.queries.shape[0]

        def run_all(stop: np.ndarray) -> None:
            def run_one(first: int, last: int) -> None:
                if not stop[0]:
                    work(first, last, stop)
                    if self.advance:
                        self.advance((last - first) * rows)

            map_chunks(run_one, count, chunk, self.threads)

        run_stoppable(run_all, may_take_long=count * values > LONG_WORK_VALUES)
