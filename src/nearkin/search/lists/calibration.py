"""Find how much doubt a query may stop at, by trying queries whose true neighbours are known.

The trial queries are stored rows, and several kinds made from them to be unlike any row. Every kind must
reach the recall. How well a query's doubt foretells its misses varies far more between data sets than
between kinds of query, which is why one figure also serves kinds that were not tried.

A larger k, or a subset, reaches deeper into the rows around a query. Trials within ever smaller random
subsets find the figures for those.
"""

import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.kernels.filters.subsets import select
from nearkin.kernels.traversal.collector import Members
from nearkin.kernels.traversal.lists import LEAST_EVIDENCE, Effort
from nearkin.search.lists.clusters import every_row
from nearkin.search.lists.reading import ListReader
from nearkin.search.request import NO_RADII, Request, blank_answers

TRIAL_ROWS = 1024
_ODD, _FEW = 96, 128  # queries of each odd kind, and where a rough figure will do
_STANDARD_ERRORS = 1.5
# Odd queries may fall this far short, so that the usual ones do not pay for the very hardest kind.
_ODD_SLACK = 0.012
_LOWEST_DOUBT, _HIGHEST_DOUBT = -16.0, 0.0
_THINNING = 6
# Users' subsets are seldom random: what is left of a list may lie far from its centre.
_SUBSET_CAUTION = 1.2


class Calibration(NamedTuple):
    depths: np.ndarray  # k as a share of the rows that may be returned, ascending
    most_doubts: np.ndarray  # for searches up to each depth
    first_round: int
    share_read: float  # of the lists, by a query like the rows at the first depth

    def effort(self, k: int, live_count: int) -> Effort | None:
        """None beyond the depths at which skipping pays."""
        depth = max(k, LEAST_EVIDENCE) / live_count
        if depth > self.depths[-1]:
            return None
        absent = 1 - live_count * self.depths[0] / LEAST_EVIDENCE
        caution = _SUBSET_CAUTION * min(3 * absent, 1)
        return Effort(self.first_round, float(np.interp(depth, self.depths, self.most_doubts) - caution))


def _odd_queries(rows: np.ndarray) -> Iterator[np.ndarray]:
    random, size = np.random.default_rng(0), (_ODD, rows.shape[1])
    middle = np.median(rows[:63], axis=0)

    def some() -> np.ndarray:
        return rows[random.integers(len(rows), size=_ODD)]

    def noise() -> np.ndarray:
        return np.take_along_axis(rows, random.integers(len(rows), size=size), axis=0) - middle

    yield 4 * some()  # at other scales
    yield some() / 3
    yield middle - 4 * (some() - middle)  # mirrored, and far out
    yield some() + 2 * noise()
    yield middle + noise()  # with columns that are unrelated to each other
    yield (some() + some()) / 2  # between clusters
    yield middle + sum(some() - middle for _ in range(9)) / 3  # with the rows' covariance, but no clusters
    yield sum((some() for _ in range(7)), some()) / 8  # near the middle
    yield noise() / 5  # near zero


class _Kind(NamedTuple):
    """Trial queries that must together reach the recall."""

    queries: np.ndarray
    own_rows: np.ndarray  # -1 for a query that is no stored row
    most_missed: float
    kth_distances: np.ndarray = NO_RADII  # the true ones


class _Trials(NamedTuple):
    reader: ListReader
    members: Members
    first_round: int
    threads: int
    workspaces: threading.local

    def run(self, kinds: list[_Kind], most_doubt: float) -> tuple[list[np.ndarray], float]:
        """The distances found for each kind, and the number of lists that a query read on average."""
        queries, own_rows = (np.concatenate([kind[field] for kind in kinds]) for field in range(2))
        answers = blank_answers(len(queries), LEAST_EVIDENCE, NO_RADII, own_rows)
        request, effort = Request(queries, answers, self.threads), Effort(self.first_round, most_doubt)
        lists_read = self.reader.search(request, self.members, effort, self.workspaces)
        ends = np.cumsum([len(kind.queries) for kind in kinds])
        return np.split(answers.distances, ends[:-1]), lists_read / len(queries)

    def with_truth(self, *kinds: _Kind) -> list[_Kind]:
        found = zip(kinds, self.run([*kinds], -math.inf)[0], strict=True)
        return [kind._replace(kth_distances=distances[:, -1:]) for kind, distances in found]

    def failing(self, kinds: list[_Kind], most_doubt: float) -> list[_Kind]:
        def fails(kind: _Kind, distances: np.ndarray) -> bool:
            missed = (distances > kind.kth_distances).mean(axis=1)
            margin = _STANDARD_ERRORS * missed.std() / math.sqrt(len(missed))
            return bool(missed.mean() + margin > kind.most_missed)

        return [
            kind
            for kind, found in zip(kinds, self.run(kinds, most_doubt)[0], strict=True)
            if fails(kind, found)
        ]

    def most_doubt(self, kinds: list[_Kind], highest: float, drop: float, precision: float = 0.11) -> float:
        """The most doubt, up to `highest`, at which no kind fails. It looks `drop` below that first."""
        low = high = highest
        while low > _LOWEST_DOUBT and (failing := self.failing(kinds, low)):
            kinds, low, high, drop = failing, low - drop, low, 1.5 * drop
        while high - low > precision:
            middle = (low + high) / 2
            if failing := self.failing(kinds, middle):
                kinds, high = failing, middle
            else:
                low = middle
        return low if low > _LOWEST_DOUBT else -math.inf


@np.errstate(all="ignore")
def calibrate(
    reader: ListReader, points: np.ndarray, rows: np.ndarray, recall: float, useful_share: float, threads: int
) -> Calibration | None:
    """`points` holds the stored `rows`. None if they need more than `useful_share` of the lists."""
    count, lists = len(reader.layout.rows.data), len(reader.layout.leaves.starts)
    # Kinds of query differ more where more is missed, so a low recall gets a wider margin.
    missed = (1 - recall) * (0.37 + 0.6 * recall)
    trials = _Trials(reader, every_row(count), 2, threads, threading.local())
    (usual,) = trials.with_truth(_Kind(points, rows, missed))
    few = usual._replace(
        queries=points[:_FEW], own_rows=rows[:_FEW], kth_distances=usual.kth_distances[:_FEW]
    )
    doubt = trials.most_doubt([few], _HIGHEST_DOUBT, 1.6, 0.5)
    if (lists_read := trials.run([few], doubt)[1]) > 1.3 * useful_share * lists:
        return None
    # Each round verifies rows that later ones displace, so a query starts with a good part of the usual need.
    trials = trials._replace(first_round=max(2, round(lists_read / 2)))
    no_rows = np.full(_ODD, -1)
    odd = [_Kind(np.nan_to_num(queries), no_rows, missed + _ODD_SLACK) for queries in _odd_queries(points)]
    doubt = trials.most_doubt([usual, *trials.with_truth(*odd)], min(doubt + 0.6, _HIGHEST_DOUBT), 0.4)
    if (share_read := trials.run([few], doubt)[1] / lists) > useful_share:
        return None
    depths, doubts, live_count = [LEAST_EVIDENCE / count], [doubt], count
    some_of_each = np.concatenate([kind.queries[: _FEW // len(odd)] for kind in odd])
    mixed = _Kind(some_of_each, np.full(len(some_of_each), -1), missed)
    places = np.random.default_rng(1).permutation(count)
    # With fewer rows left, verifying them all costs less than visiting the lists.
    while (live_count := live_count // _THINNING) > max(lists, 16 * LEAST_EVIDENCE):
        members = trials.members._replace(
            is_live=places < live_count, live_count=live_count, select=select.address
        )
        trials = trials._replace(members=members)
        kinds = trials.with_truth(few._replace(most_missed=missed + _ODD_SLACK), mixed)
        if (doubt := trials.most_doubt(kinds, doubt, 0.3, 0.31)) == -math.inf:
            break
        depths.append(LEAST_EVIDENCE / live_count)
        doubts.append(doubt)
    return Calibration(np.array(depths), np.array(doubts), trials.first_round, share_read)
