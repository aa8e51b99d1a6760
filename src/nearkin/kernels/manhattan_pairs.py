"""All-pairs Manhattan sums and their gradient, for learning column weights.

Rows come column by column, so that each inner loop runs over rows and vectorises without fastmath.
"""

from numpy import ndarray as Array

from nearkin.kernels.jit import kernel


@kernel
def add_distances(queries: Array, columns: Array, weights: Array, distances: Array) -> None:
    """Add the weighted distance from query i to row j to distances[i, j]."""
    for column in range(len(columns)):
        values, weight = columns[column], weights[column]
        for query in range(len(queries)):
            value, sums = queries[query, column], distances[query]
            for row in range(len(sums)):
                sums[row] += weight * abs(value - values[row])


@kernel
def add_slopes(queries: Array, columns: Array, pulls: Array, slopes: Array) -> None:
    """Add pulls[i, j] times the difference of query i and row j in column c to slopes[c, j]."""
    for column in range(len(columns)):
        values, sums = columns[column], slopes[column]
        for query in range(len(queries)):
            value, pull = queries[query, column], pulls[query]
            for row in range(len(sums)):
                sums[row] += pull[row] * abs(value - values[row])
