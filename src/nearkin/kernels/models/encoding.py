"""Loops for encoding tables: curves, and what learning their weights needs for each patch of rows.

Rows come column by column, so that inner loops run over rows and vectorise without fastmath. Those loops
are bound by their stores, so each takes four terms at a time: columns and queries come in multiples of FOUR.
"""

import numpy as np
from numpy import ndarray as Array

from nearkin.kernels.runtime.jit import helper, kernel

FOUR = 4


@kernel
def follow_curve(values: Array, knots: Array, table: Array, gap: Array, points: Array) -> None:
    """Interpolate between the rows of `table`, which stand at two or more rising knots. NaN gets `gap`."""
    for row in range(len(values)):
        value, at, left = values[row], 0, len(knots) - 1
        while left > 1:  # Bisection with no branch to mispredict.
            half = left >> 1
            at += half * (knots[at + half] <= value)
            left -= half
        part = min(max((value - knots[at]) / (knots[at + 1] - knots[at]), 0.0), 1.0)
        for axis in range(len(gap)):
            point = table[at, axis] * (1 - part) + table[at + 1, axis] * part
            points[row, axis] = point if value == value else gap[axis]


@kernel
def add_distances(queries: Array, columns: Array, distances: Array) -> None:
    """Add the distance from query i to row j to distances[i, j]."""
    for c in range(0, len(columns), FOUR):
        x0, x1, x2, x3 = columns[c], columns[c + 1], columns[c + 2], columns[c + 3]
        for i in range(len(queries)):
            q0, q1, q2, q3 = queries[i, c], queries[i, c + 1], queries[i, c + 2], queries[i, c + 3]
            sums = distances[i]
            for j in range(len(sums)):
                sums[j] += (abs(q0 - x0[j]) + abs(q1 - x1[j])) + (abs(q2 - x2[j]) + abs(q3 - x3[j]))


@helper
def _signed(pull: np.float32, x: np.float32, q: np.float32) -> np.float32:
    return (pull if x > q else np.float32(0)) - (pull if x < q else np.float32(0))


@kernel
def add_slopes(columns: Array, pulls: Array, slopes: Array) -> None:
    """Add pulls[i, j] times the sign of columns[c, j] - columns[c, i] to slopes[c, j]."""
    for c in range(len(columns)):
        x, sums = columns[c], slopes[c]
        for i in range(0, len(x), FOUR):
            q0, q1, q2, q3 = x[i], x[i + 1], x[i + 2], x[i + 3]
            p0, p1, p2, p3 = pulls[i], pulls[i + 1], pulls[i + 2], pulls[i + 3]
            for j in range(len(sums)):
                first = _signed(p0[j], x[j], q0) + _signed(p1[j], x[j], q1)
                sums[j] += first + (_signed(p2[j], x[j], q2) + _signed(p3[j], x[j], q3))


@kernel
def add_stretches(rows: Array, weights: Array, axis_of: Array, points: Array) -> None:
    """Add each row's weighted stretches to its point, on the axes that they belong to."""
    for i in range(len(rows)):
        for stretch in range(len(weights)):
            points[i, axis_of[stretch]] += rows[i, stretch] * weights[stretch]


@kernel
def invert(matrix: Array) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan steps. Zeros cost nothing.

    At the size of a patch, this is several times as fast as NumPy's general inverse.
    """
    lead = np.empty(len(matrix))
    for p in range(len(matrix)):
        scale, matrix[p, p] = 1 / matrix[p, p], 1
        for j in range(len(lead)):
            lead[j] = matrix[p, j] * scale
        for i in range(len(matrix)):
            row, factor = matrix[i], matrix[i, p]
            if factor != 0:
                row[p] = 0
                for j in range(len(lead)):
                    row[j] -= factor * lead[j]
        for j in range(len(lead)):
            matrix[p, j] = lead[j]
