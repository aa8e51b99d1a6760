"""Rank stored rows by a Manhattan distance over points, plus 1 - cosine for each column of sets."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from nearkin.kernels.runtime.jit import helper, kernel

SLACK = 1e-4  # For the rounding of sums in float32, as a share of the sets' whole distance.
SHORTLIST = 150  # Rows that are measured in full, beyond k, when the lists were not all read.
STEPS = 1024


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
    ends: Array  # Of each column's slots.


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
def _bar(sums: Array, met: Array, count: int, top: float, wanted: int, tally: Array) -> float:
    """A sum that at least `wanted` rows reach, and not many more. Sums go up to about `top`."""
    for step in range(STEPS):
        tally[step] = 0
    scale = STEPS / top
    for at in range(count):
        tally[min(max(int(sums[met[at]] * scale), 0), STEPS - 1)] += 1
    step = STEPS
    while step and wanted > 0:
        step -= 1
        wanted -= tally[step]
    return step / scale


@kernel
def _gather(
    asked: Side, query: int, lists: Lists, search: Search, sums: Array, met: Array
) -> tuple[int, bool]:
    """Sum each row's overlap with a query. Returns how many were met, and whether all lists were read."""
    (low, high), left = search.ranges[query], search.budgets[query]
    start, size = asked.starts[query], asked.starts[query + 1] - asked.starts[query]
    heads, sizes = np.empty(size, np.int64), np.empty(size, np.int64)
    for at in range(size):
        head, tail = lists.starts[asked.slots[start + at]], lists.starts[asked.slots[start + at] + 1]
        if high - low < len(sums):
            head, tail = _first_from(lists.rows, head, tail, low), _first_from(lists.rows, head, tail, high)
        heads[at], sizes[at] = head, tail - head

    # The shortest lists are read. Within each column, they stand in for the others.
    held, read, is_whole, count = np.zeros(len(lists.ends)), np.zeros(len(lists.ends)), True, 0
    columns = np.empty(size, np.int64)
    for at in np.argsort(sizes, kind="mergesort"):
        columns[at] = _first_from(lists.ends, 0, len(lists.ends), asked.slots[start + at] + 1)
        square, is_whole = asked.values[start + at] ** 2 * (sizes[at] > 0), is_whole and sizes[at] <= left
        if not is_whole:
            sizes[at] = min(sizes[at], left) if count <= search.found.shape[1] else 0
        held[columns[at]] += square
        read[columns[at]] += square * (sizes[at] > 0)
        left, count = left - sizes[at], max(count, sizes[at])

    count = 0
    for at in range(size):
        value = np.float32(asked.values[start + at] * held[columns[at]] / read[columns[at]])
        for entry in range(heads[at], heads[at] + sizes[at]):
            row = np.uint32(lists.rows[np.uint64(entry)])
            met[np.uint64(count)] = row
            count += sums[row] == 0
            sums[row] += value * lists.values[np.uint64(entry)] + np.float32(1e-30)
    return count, is_whole


@kernel
def rank(
    asked: Side, stored: Side, lists: Lists, search: Search, first: int, last: int,
    sums: Array, met: Array, spread: Array,
) -> None:  # fmt: skip
    """Answer the queries from `first` to `last`, exactly wherever their lists fit in their budgets.

    A row that shares no slot with a query can be among its nearest only if it is so by its point. The other
    rows are met in the lists. `sums` (by row) and `spread` (by slot) stay all zero.
    """
    k, tally = search.found.shape[1], np.empty(STEPS, np.int64)
    for query in range(first, last):
        (low, high), own, is_scan = search.ranges[query], search.own[query], search.budgets[query] == 0
        whole, floor = 0.0, 0.0
        for entry in range(asked.starts[query], asked.starts[query + 1]):
            spread[asked.slots[entry]] = asked.values[entry]
            whole += np.float64(asked.values[entry]) * asked.values[entry]
        count, is_whole = (0, True) if is_scan else _gather(asked, query, lists, search, sums, met)
        for at in range(high - low if is_scan else k + 1):
            row = low + at if is_scan else search.nearest[query, at]
            apart = _apart(asked.points, query, stored.points, row)
            floor = floor if at else apart
            if row != own:
                _offer(search, query, row, apart + max(whole - _overlap(stored, row, spread), 0.0))
            sums[row] = -sums[row]  # It is not to be offered twice.
        bar = 0.0 if is_whole else _bar(sums, met, count, whole, k + SHORTLIST, tally)
        for at in range(count):
            row = met[at]
            total, sums[row] = sums[row], 0
            room = search.distances[query, k - 1] - (whole - total - SLACK * whole if is_whole else 0.0)
            if total > 0 and total >= bar and floor <= room and row != own:
                apart = _apart(asked.points, query, stored.points, row)
                if apart <= room:
                    _offer(search, query, row, apart + max(whole - _overlap(stored, row, spread), 0.0))
        for entry in range(asked.starts[query], asked.starts[query + 1]):
            spread[asked.slots[entry]] = 0
