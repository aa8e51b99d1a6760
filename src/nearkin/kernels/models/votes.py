"""Cutting, weighing and counting neighbourhoods. Query i owns the entries offsets[i]:offsets[i + 1]."""

import math
from typing import Any

import numpy as np
from numpy import ndarray as Array

from nearkin.kernels.runtime.jit import helper, kernel

TIE_TOLERANCE = 1e-12
EPSILON = 2.0**-52
UNIFORM, INVERSE, INVERSE_SQUARE, GAUSSIAN = range(4)
LOWEST, NEAREST, RANDOM = range(3)


@helper
def scramble(bits: Any) -> Any:
    """Hash unsigned 64-bit values (the SplitMix64 finaliser)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def cut(
    distances: Array,
    ids: Array,
    counts: Array,
    offsets: Array,
    k: int,
    include_ties: bool,
    new_distances: Array,
    new_ids: Array,
    shares: Array,
    new_offsets: Array,
    limits: Array,
) -> None:
    """Copy the entries that fill k places, where entry e stands for counts[e] rows (one, if counts is empty).

    limits[i] receives the largest distance that could still win a place.
    """
    size = 0
    for query in range(len(limits)):
        start, stop = offsets[query], offsets[query + 1]
        last, rows = start, 0
        while last < stop and rows < k:
            rows += counts[last] if len(counts) else 1
            last += 1
        edge = distances[last - 1] if rows >= k else math.inf
        tolerance = math.copysign(TIE_TOLERANCE, edge)  # A negated inner product can be below 0.
        limits[query] = edge * (1 + tolerance) if include_ties else edge
        floor = edge * (1 - tolerance) if include_ties else math.inf
        nearer, tied, first_tied = 0, 0, size
        for entry in range(start, stop if include_ties else last):
            if distances[entry] > limits[query] or distances[entry] == math.inf:
                break
            count = counts[entry] if len(counts) else 1
            if count == 0:
                continue
            new_distances[size], new_ids[size] = distances[entry], ids[entry]
            if include_ties:
                shares[size] = 1.0
            size += 1
            if distances[entry] < floor:
                nearer, first_tied = nearer + count, size
            else:
                tied += count
        for entry in range(first_tied, size):
            shares[entry] = (k - nearer) / tied
        new_offsets[query + 1] = size


@kernel
def weigh(distances: Array, offsets: Array, kind: int, weights: Array) -> None:
    """Turn distances into vote weights. Working on ratios keeps tiny and huge distances from overflowing."""
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        while stop > start and distances[stop - 1] == math.inf:
            stop -= 1
            weights[stop] = 0.0
        for entry in range(start, stop):
            distance = distances[entry]
            if kind == UNIFORM or distance == 0:
                weights[entry] = 1.0
            elif kind == GAUSSIAN:
                ratio = distance / distances[stop - 1]
                weights[entry] = math.exp(-2 * ratio * ratio)
            else:
                ratio = distances[start] / distance
                weights[entry] = ratio if kind == INVERSE else ratio * ratio


@kernel
def elect(
    distances: Array,
    codes: Array,
    weights: Array,
    offsets: Array,
    rule: int,
    include_ties: bool,
    draws: Array,
    tally: Array,
    winners: Array,
    probabilities: Array,
) -> None:
    """Find each query's winning class (-1 without votes), and its probabilities unless that array is empty.

    `tally` is zeroed scratch space. Only classes that were met are visited, so their number costs nothing.
    """
    for query in range(len(winners)):
        start, stop = offsets[query], offsets[query + 1]
        total, best, leader = 0.0, 0.0, -1
        for entry in range(start, stop):
            code = codes[entry]
            votes = tally[code] = tally[code] + weights[entry]
            total += weights[entry]
            if votes > best:
                best, leader = votes, code
        # Sums that differ only by their rounding are tied.
        floor = best * (1 - (stop - start) * EPSILON - include_ties * TIE_TOLERANCE)
        winner, reach = leader if best > 0.501 * total else -1, 0.0  # A clear majority has no rival.
        for entry in range(start, stop if winner < 0 else start):
            code = codes[entry]
            if code == winner or tally[code] < floor or weights[entry] <= 0:
                continue
            if winner < 0:
                winner, reach = code, distances[entry] + abs(distances[entry]) * TIE_TOLERANCE
            elif rule == RANDOM:
                if scramble(draws[query] + np.uint64(code)) < scramble(draws[query] + np.uint64(winner)):
                    winner = code
            elif code < winner and (rule == LOWEST or (include_ties and distances[entry] <= reach)):
                winner = code
        winners[query] = winner
        if len(probabilities) and winner >= 0:
            outranked = False
            for entry in range(start, stop):
                code = codes[entry]
                leading = tally[code] >= floor
                probabilities[query, code] = (best if leading else tally[code]) / total
                outranked |= leading and code < winner
            if outranked:
                probabilities[query, winner] = np.nextafter(best / total, 2.0)
        for entry in range(start, stop):
            tally[codes[entry]] = 0.0


@kernel
def average(values: Array, ids: Array, weights: Array, offsets: Array, means: Array) -> None:
    """Take each query's weighted mean of values[ids], or NaN where it has no votes."""
    for query in range(len(means)):
        for output in range(values.shape[1]):
            total, weight = 0.0, 0.0
            for entry in range(offsets[query], offsets[query + 1]):
                total += weights[entry] * values[ids[entry], output]
                weight += weights[entry]
            means[query, output] = total / weight


@kernel
def pick_quantiles(values: Array, weights: Array, offsets: Array, levels: Array, quantiles: Array) -> None:
    """Each query's values must ascend, and their weights be above 0. A query without any gets NaN."""
    for query in range(len(quantiles)):
        start, stop, total = offsets[query], offsets[query + 1], 0.0
        for entry in range(start, stop):
            total += weights[entry]
        slack = 4 * (stop - start) * EPSILON
        for place in range(len(levels)):
            wanted, entry, below = levels[place] * total, start, 0.0
            while entry < stop - 1:
                below += weights[entry]
                if below >= wanted * (1 - slack) and levels[place] < 1:
                    break
                entry += 1
            if start == stop:
                quantiles[query, place] = math.nan
            elif entry < stop - 1 and below <= wanted * (1 + slack):
                quantiles[query, place] = values[entry] / 2 + values[entry + 1] / 2
            else:
                quantiles[query, place] = values[entry]
