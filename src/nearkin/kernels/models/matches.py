"""Rank stored rows by a Manhattan distance over points, plus 1 - cosine for each column of sets."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from nearkin.kernels.runtime.jit import helper, kernel

SLACK = 1e-4  # For the rounding of sums in float32, as a share of the sets' whole distance.
SHORTLIST = 48  # Rows that are measured in full, beyond k, when the lists were not all read.


class Side(NamedTuple):
    """Rows as points, and as sparse entries: those of row i are at starts[i]:starts[i + 1]."""

    points: Array
    starts: Array
    slots: Array
    values: Array


class Lists(NamedTuple):
    """For each slot, the stored rows that have it, rising, and their values."""

    starts: Array
    rows: Array
    values: Array


class Search(NamedTuple):
    """For each query: the range of rows open to it, the row that it is, and where its answers go."""

    ranges: Array
    own: Array
    nearest: Array  # The rows nearest by their points alone.
    budgets: Array  # How many entries of its lists it may read. With 0, the whole range is measured instead.
    distances: Array  # Infinite at first.
    found: Array


@helper
def _first_from(rows: Array, low: int, high: int, least: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < least else (low, middle)
    return low


@helper
def _apart(asked: Array, query: int, points: Array, row: int) -> float:
    """An axis on which the query is NaN does not count."""
    total = 0.0
    for axis in range(points.shape[1]):
        step = abs(np.float64(asked[query, axis]) - points[row, axis])
        total += step if step == step else 0.0
    return total


@helper
def _overlap(side: Side, row: int, spread: Array) -> float:
    total = 0.0
    for entry in range(side.starts[row], side.starts[row + 1]):
        total += np.float64(spread[np.uint32(side.slots[entry])]) * side.values[entry]
    return total


@helper
def _offer(search: Search, query: int, row: int, distance: float) -> None:
    distances, found, at = search.distances, search.found, search.found.shape[1]
    while at and (distance, row) < (distances[query, at - 1], found[query, at - 1]):
        at -= 1
        if at + 1 < found.shape[1]:
            distances[query, at + 1], found[query, at + 1] = distances[query, at], found[query, at]
        distances[query, at], found[query, at] = distance, row


@helper
def _shortlist_bar(sums: Array, met: Array, count: int, best: Array) -> float:
    """The least of the greatest sums, of which `best` has room for a few."""
    for at in range(len(best)):
        best[at] = 0
    for at in range(count):
        total, place = sums[met[at]], 0
        if total > best[0]:
            while place + 1 < len(best) and best[place + 1] < total:
                best[place], place = best[place + 1], place + 1
            best[place] = total
    return best[0]


@kernel
def rank(
    asked: Side, stored: Side, lists: Lists, search: Search, first: int, last: int,
    sums: Array, met: Array, spread: Array,
) -> None:  # fmt: skip
    """Answer the queries from `first` to `last`, exactly wherever their lists fit in their budgets.

    A row that shares no slot with a query can be among its nearest only if it is so by its point. The other
    rows are met in the lists, shortest list first. `sums` (by row) and `spread` (by slot) stay all zero.
    """
    k = search.found.shape[1]
    best = np.empty(k + SHORTLIST, np.float32)
    for query in range(first, last):
        (low, high), own = search.ranges[query], search.own[query]
        start, end = asked.starts[query], asked.starts[query + 1]
        for entry in range(start, end):
            spread[asked.slots[entry]] = asked.values[entry]
        whole, count, is_whole = 0.0, 0, True
        for entry in range(start, end):
            whole += np.float64(asked.values[entry]) * asked.values[entry]

        heads, sizes, left = (
            np.empty(end - start, np.int64),
            np.empty(end - start, np.int64),
            search.budgets[query],
        )
        is_scan = left == 0
        for at in range(0 if is_scan else end - start):
            slot = asked.slots[start + at]
            head, tail = lists.starts[slot], lists.starts[slot + 1]
            if high - low < len(sums):
                head, tail = (
                    _first_from(lists.rows, head, tail, low),
                    _first_from(lists.rows, head, tail, high),
                )
            heads[at], sizes[at] = head, tail - head
        for at in np.argsort(sizes[:0] if is_scan else sizes, kind="mergesort"):
            is_whole = sizes[at] <= left
            if not is_whole and count > k:
                break
            value = asked.values[start + at]
            for entry in range(heads[at], heads[at] + min(sizes[at], left)):
                row = np.uint32(lists.rows[entry])
                met[count] = row
                count += sums[row] == 0
                sums[row] += value * lists.values[entry] + np.float32(1e-30)
            left -= sizes[at]
            if not is_whole:
                break

        nearest, floor = search.nearest[query], 0.0
        for at in range(high - low if is_scan else len(nearest)):
            row = low + at if is_scan else nearest[at]
            apart = _apart(asked.points, query, stored.points, row)
            floor = floor if at else apart
            if row != own:
                _offer(search, query, row, apart + max(whole - _overlap(stored, row, spread), 0.0))
            sums[row] = -sums[row]  # It is not to be offered twice.
        bar = 0.0 if is_whole else _shortlist_bar(sums, met, count, best)
        for at in range(count):
            row = met[at]
            total, sums[row] = sums[row], 0
            room = search.distances[query, k - 1] - (whole - total - SLACK * whole if is_whole else 0.0)
            if total > 0 and total >= bar and floor <= room and row != own:
                apart = _apart(asked.points, query, stored.points, row)
                if apart <= room:
                    _offer(search, query, row, apart + max(whole - _overlap(stored, row, spread), 0.0))
        for entry in range(start, end):
            spread[asked.slots[entry]] = 0
