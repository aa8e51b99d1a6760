"""Group rows by k-means. Each step is an exact search, so the clusters depend on the rows alone."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.traversal.collector import NO_MEMBERS, Members
from nearkin.kernels.traversal.lists import add_to_homes
from nearkin.search.arrays import aligned_zeros
from nearkin.search.dense.layout import SCAN_LEAF_ROWS, as_rows, choose_step, coded_layout
from nearkin.search.dense.searcher import DenseSearcher
from nearkin.search.dense.tree import NO_PICKS, sample_points
from nearkin.search.metrics.fitted import Metric
from nearkin.search.metrics.formulas import padded
from nearkin.search.request import NO_IDS, NO_RADII, Request, blank_answers

MOST_LISTS = SCAN_LEAF_ROWS  # The centres are coded as one leaf.
_LEAST_LIST_ROWS = 200  # Shorter lists save less in the tile than it costs to code a query for them.
_SAMPLE_ROWS_A_LIST, _LEAST_SAMPLE_ROWS = 40, 4
_STEPS = 5
_BLOCK_ROWS = 1 << 16


class Clusters(NamedTuple):
    centres: np.ndarray
    spreads: np.ndarray  # the mean squared distance from a cluster's points to its centre
    homes: np.ndarray  # the cluster of each row


def every_row(count: int) -> Members:
    """Members whose ids are their row numbers."""
    return NO_MEMBERS._replace(ids=np.arange(count), first_id=0, live_count=count)


def _nearest(metric: Metric, centres: np.ndarray, rows: np.ndarray, threads: int) -> Clusters:
    searcher, members = DenseSearcher(metric, centres, "scan"), every_row(len(centres))
    step, picks = choose_step(metric, centres), np.arange(len(centres), dtype=np.int32)
    assert step is not None
    searcher.adopt(coded_layout(metric, centres, picks, step, 0, threads), NO_PICKS)
    homes, sums = np.empty(len(rows), np.int32), np.zeros(len(centres))
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        answers = blank_answers(len(block), 1, NO_RADII, NO_IDS)
        searcher.search(Request(block, answers, threads), members)
        homes[start : start + _BLOCK_ROWS] = answers.ids[:, 0]
        squares = (answers.distances[:, 0] * metric.scale.factor) ** metric.scale.power
        sums += np.bincount(answers.ids[:, 0], squares, len(centres))
    return Clusters(centres, sums / np.maximum(np.bincount(homes, minlength=len(centres)), 1), homes)


def _moved(metric: Metric, sample: np.ndarray, clusters: Clusters, *, may_split: bool) -> np.ndarray:
    """The clusters' means. The centres of the smallest go to split the largest."""
    homes, count = clusters.homes, len(clusters.centres)
    sums, sizes = (
        aligned_zeros((count + 1, padded(metric.width)), np.float64),
        np.bincount(homes, minlength=count),
    )
    add_to_homes(metric.space, as_rows(sample), homes, sums)
    centres = np.where(sizes[:, None], sums[:-1, : metric.width] / sizes[:, None], clusters.centres)
    if may_split:
        by_size = np.argsort(sizes, kind="stable")
        small, large = by_size[: count // 4], by_size[::-1][: count // 4]
        is_uneven = sizes[large] > 5 * sizes[small]
        small, large = small[is_uneven], large[is_uneven]
        a_member = np.zeros(count, np.int32)
        a_member[homes] = np.arange(len(homes))
        members = sample_points(metric.space, as_rows(sample), a_member[large])[:, : metric.width]
        nudges = (members - centres[large]) / 64
        centres[small], centres[large] = centres[large] + nudges, centres[large] - nudges
    return np.nan_to_num(centres)


@np.errstate(all="ignore")
def cluster(metric: Metric, matrix: np.ndarray, shuffled: np.ndarray, threads: int) -> Clusters:
    """Learn the centres from the first of the `shuffled` rows, and give every row its nearest."""
    rows = len(shuffled)
    count = min(int(rows / max(_LEAST_LIST_ROWS, math.sqrt(rows / 2))), MOST_LISTS)
    sample = matrix[np.sort(shuffled[: _SAMPLE_ROWS_A_LIST * count])]
    centres = matrix[shuffled[:count]].astype(np.float64)
    for step in range(_STEPS):
        clusters = _nearest(metric, centres, sample, threads)
        centres = _moved(metric, sample, clusters, may_split=step < _STEPS - 1)
    del sample
    # Centres are saved, so none may be a copy of a row that is removed later.
    centres = centres[np.bincount(clusters.homes, minlength=count) >= _LEAST_SAMPLE_ROWS]
    return _nearest(metric, centres, matrix, threads)
