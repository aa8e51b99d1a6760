"""Find identical rows, so that a search filters and verifies each of them once."""

import numpy as np
from numba import int64, uint64

from nearkin.kernels.runtime.compiler import inline
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import at
from nearkin.kernels.runtime.vectors import first_lanes, lane_sum, load, load_where, mask_bits, reinterpret


@inline
def _mix(words: Lanes) -> Lanes:
    words = (words ^ (words >> 32)) * 0x1E3779B97F4A7C15
    return words ^ (words >> 29)


@inline
def _piece(row: Pointer, start: int, size: int) -> Lanes:
    return load_where(row, start, first_lanes(size - start, 64))


@lean_kernel
def link_copies(
    data: np.ndarray, seeds: np.ndarray, table: np.ndarray, next_copy: np.ndarray, is_first: np.ndarray
) -> None:
    """Chain rows with equal bytes in ascending order. `table` holds -1s, and its size is a power of two."""
    size = data.shape[1]
    for row in range(data.shape[0] - 1, -1, -1):
        mixed = load(at(seeds), 0, 8)
        for j in range(0, size, 64):
            mixed = _mix(mixed ^ reinterpret(_piece(at(data, row), j, size), uint64))
        place = int64(lane_sum(_mix(mixed))) & (table.size - 1)
        while table[place] >= 0:
            differences = 0
            for j in range(0, size, 64):
                ours, theirs = (_piece(at(data, row), j, size), _piece(at(data, table[place]), j, size))
                differences |= mask_bits(ours != theirs)
            if differences == 0:
                is_first[table[place]] = False
                break
            place = (place + 1) & (table.size - 1)
        next_copy[row], is_first[row], table[place] = table[place], True, row
