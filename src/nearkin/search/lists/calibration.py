"""Find how much doubt a query may stop at, by trying queries whose true neighbours are known.

The trial queries are stored rows, and several kinds made from them to be unlike any row. Every kind must
reach the recall. How well a query's doubt foretells its misses varies far more between data sets than
between kinds of query, which is why one figure also serves kinds that were not tried.

A larger k, or a subset, reaches deeper into the rows around a query. Trials within ever smaller random
subsets find the figures for those.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.kernels.filters.subsets import select
from nearkin.kernels.traversal.collector import Members
from nearkin.kernels.traversal.lists import LEAST_EVIDENCE
from nearkin.search.lists.clusters import every_row
from nearkin.search.lists.reading import ListReader
from nearkin.search.request import NO_IDS, NO_RADII, Request, blank_answers

TRIAL_ROWS = 768
_ODD_QUERIES, _DEEP_QUERIES = 96, 128
# Odd queries may fall this far short, so that the usual ones do not pay for the very hardest kind.
_ODD_SLACK = 0.01
_LOWEST_DOUBT, _HIGHEST_DOUBT, _PRECISION = -16.0, 2.0, 0.15
_THINNING = 4
# Users' subsets are seldom random: what is left of a list may lie far from its centre.
_SUBSET_CAUTION = 1.2


class Calibration(NamedTuple):
    depths: np.ndarray  # k as a share of the rows that may be returned, ascending
    most_doubts: np.ndarray  # for searches up to each depth
    share_read: float  # of the lists, by a query like the rows at the first depth

    def most_doubt(self, k: int, live_count: int) -> float:
        """Minus infinity beyond the depths at which skipping pays."""
        depth = max(k, LEAST_EVIDENCE) / live_count
        absent = 1 - live_count * self.depths[0] / LEAST_EVIDENCE
        caution = _SUBSET_CAUTION * min(3 * absent, 1)
        return float(np.interp(depth, self.depths, self.most_doubts, right=-math.inf) - caution)


def _odd_queries(rows: np.ndarray) -> Iterator[np.ndarray]:
    random, size = np.random.default_rng(0), (_ODD_QUERIES, rows.shape[1])
    middle = np.median(rows[:63], axis=0)

    def some() -> np.ndarray:
        return rows[random.integers(len(rows), size=_ODD_QUERIES)]

    def noise() -> np.ndarray:
        return np.take_along_axis(rows, random.integers(len(rows), size=size), axis=0) - middle

    yield 4 * some()  # at another scale
    yield middle - 4 * (some() - middle)  # mirrored, and far out
    yield some() + 2 * noise()
    yield middle + noise()  # with columns that are unrelated to each other
    yield (some() + some()) / 2  # between clusters
    yield middle + sum(some() - middle for _ in range(9)) / 3  # with the rows' covariance, but no clusters
    yield sum((some() for _ in range(7)), some()) / 8  # near the middle
    yield noise() / 5  # near zero


class _Trial(NamedTuple):
    reader: ListReader
    members: Members
    queries: np.ndarray
    own_rows: np.ndarray
    threads: int

    def run(self, most_doubt: float) -> tuple[np.ndarray, float]:
        """The distances found, and the share of the lists read."""
        answers = blank_answers(len(self.queries), LEAST_EVIDENCE, NO_RADII, self.own_rows)
        read = self.reader.search(Request(self.queries, answers, self.threads), self.members, most_doubt)
        return answers.distances, read / len(self.queries) / len(self.reader.layout.leaves.starts)

    def most_doubt(self, most_missed: float, highest: float, first_drop: float = _PRECISION) -> float:
        """The most doubt, up to `highest`, at which the queries miss few enough."""
        kth = self.run(-math.inf)[0][:, -1:]

        def is_enough(doubt: float) -> bool:
            missed = (self.run(doubt)[0] > kth).mean(axis=1)
            return bool(missed.mean() + 1.3 * missed.std() / math.sqrt(len(missed)) <= most_missed)

        low, high, drop = highest, highest, first_drop
        while low > _LOWEST_DOUBT and not is_enough(low):
            low, high, drop = low - drop, low, 2 * drop
        while high - low > 1.01 * _PRECISION:
            middle = (low + high) / 2
            low, high = (middle, high) if is_enough(middle) else (low, middle)
        return low


@np.errstate(all="ignore")
def calibrate(
    reader: ListReader, points: np.ndarray, rows: np.ndarray, recall: float, useful_share: float, threads: int
) -> Calibration | None:
    """`points` holds the stored `rows`. None if they need more than `useful_share` of the lists."""
    count, lists = len(reader.layout.rows.data), len(reader.layout.leaves.starts)
    usual, missed = _Trial(reader, every_row(count), points, rows, threads), 1 - recall
    doubt = usual.most_doubt(missed, _HIGHEST_DOUBT, 16 * _PRECISION)
    if usual.run(doubt)[1] > useful_share:
        return None
    odd = [np.nan_to_num(queries) for queries in _odd_queries(points)]
    for queries in odd:
        doubt = usual._replace(queries=queries, own_rows=NO_IDS).most_doubt(missed + _ODD_SLACK, doubt)
    if (share_read := usual.run(doubt)[1]) > useful_share or doubt <= _LOWEST_DOUBT:
        return None
    depths, doubts, live_count = [LEAST_EVIDENCE / count], [doubt], count
    mixed = np.concatenate([queries[: _DEEP_QUERIES // len(odd)] for queries in odd])
    places = np.random.default_rng(1).permutation(count)
    # With fewer rows left, verifying them all costs less than visiting the lists.
    while (live_count := live_count // _THINNING) > max(lists, 16 * LEAST_EVIDENCE):
        members = usual.members._replace(
            is_live=places < live_count, live_count=live_count, select=select.address
        )
        deep = _Trial(reader, members, points[:_DEEP_QUERIES], rows[:_DEEP_QUERIES], threads)
        doubt = deep.most_doubt(missed + _ODD_SLACK / 2, doubt)
        doubt = deep._replace(queries=mixed, own_rows=NO_IDS).most_doubt(missed, doubt)
        depths.append(LEAST_EVIDENCE / live_count)
        doubts.append(doubt)
    return Calibration(np.array(depths), np.array(doubts), share_read)
