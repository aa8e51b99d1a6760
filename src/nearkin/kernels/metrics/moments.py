"""Sums of products in one fixed order. BLAS would let the CPU and the thread count change the last bit."""

import numpy as np

from nearkin.kernels.runtime.jit import kernel


@kernel
def add_products(rows: np.ndarray, sums: np.ndarray) -> None:
    """Add `rows.T @ rows` to the lower triangle of `sums`. The rows come in fours."""
    for first in range(0, rows.shape[0], 4):
        a, b, c, d = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
        for i in range(rows.shape[1]):
            line, ai, bi, ci, di = sums[i], a[i], b[i], c[i], d[i]
            for j in range(i + 1):
                line[j] += (ai * a[j] + bi * b[j]) + (ci * c[j] + di * d[j])
