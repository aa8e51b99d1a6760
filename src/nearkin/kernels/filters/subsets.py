"""Keep the rows that are removed, or outside a subset, from the tile.

Where most of a strip is wanted, the others get a first term of NaN, like padding, and so never score a hit.
Where few are, their codes are packed side by side, so that a batch pays only for them.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import boolean, int32, int64, typeof, types, uint8

from nearkin.kernels.filters.leaves import NO_LEAVES, Leaves, code_column, code_word
from nearkin.kernels.filters.tiles import WORD_ROWS
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.jit import plugin
from nearkin.kernels.runtime.pointers import Reference, at, caller, pointing_to
from nearkin.kernels.traversal.collector import NO_MEMBERS, Members

_PACKING_COST = 60  # of one row, in visits by a query


class Selected(NamedTuple):
    """Room for one strip, laid out like `Leaves`."""

    rows: np.ndarray
    codes: np.ndarray
    terms: np.ndarray


_SELECTED = Selected(NO_LEAVES.rows, NO_LEAVES.codes, NO_LEAVES.terms)
_SELECT = types.Tuple((int64, int64, boolean))(
    *(Reference(typeof(example)) for example in (NO_LEAVES, NO_MEMBERS, _SELECTED)), *[int64] * 4
)
call_select = caller(_SELECT)


@lean
def _wanted_bits(leaves: Leaves, members: Members, place: int, last: int) -> int:
    """A bit for each of the next WORD_ROWS places whose row, or a copy of it, is live."""
    rows, is_live, count = at(leaves.rows, place), pointing_to(at(members.is_live), uint8), last - place
    if members.next_copy.size == 0 and count >= WORD_ROWS:
        steps = vec.load(rows, 0, WORD_ROWS) - vec.lane_numbers(WORD_ROWS)
        if vec.mask_bits(steps != rows[0]) == 0:
            return vec.mask_bits(vec.load(is_live, int64(rows[0]), WORD_ROWS) != 0)
    bits = 0
    for i in range(min(count, WORD_ROWS)):
        row = rows[i]
        while members.next_copy.size and is_live[row] == 0 and members.next_copy[row] >= 0:
            row = members.next_copy[row]
        bits |= int64(is_live[row] != 0) << i
    return bits


@inline
def _pack(leaves: Leaves, out: Selected, place: int, to: int, lane_bytes: int) -> None:
    out.rows[to] = leaves.rows[place]
    out.terms[0, to], out.terms[1, to] = leaves.terms[0, place], leaves.terms[1, place]
    source, target = code_column(leaves.codes, place, lane_bytes), code_column(out.codes, to, lane_bytes)
    for word in range(leaves.codes.shape[1] // 4):
        target[code_word(word, lane_bytes)] = int32(source[code_word(word, lane_bytes)])


@plugin(_SELECT)
def select(
    leaves: Leaves, members: Members, out: Selected, start: int, last: int, lane_bytes: int, visitors: int
) -> tuple[int, int, bool]:
    """Prepare the strip that begins at `start`, in a leaf that ends at `last`.

    Returns where the next begins, how many rows the tile must score, and whether they were packed.
    If they were not, only their first terms are in `out`.
    """
    room, place, wanted = out.rows.size, start, 0
    while place < min(start + room, last):
        bits = _wanted_bits(leaves, members, place, last)
        firsts = vec.load(at(leaves.terms), place, WORD_ROWS)
        vec.store(at(out.terms), place - start, vec.where(vec.bits_mask(bits), firsts, math.nan))
        place, wanted = place + WORD_ROWS, wanted + vec.count_bits(bits)
    # A lone query waits for memory, so it gains more than its share.
    if wanted == 0 or wanted * _PACKING_COST >= (place - start - wanted) * max(visitors, 2):
        return place, place - start if wanted else 0, False
    place, count = start, 0
    while place < last:
        bits = _wanted_bits(leaves, members, place, last)
        if count + vec.count_bits(bits) > room:
            break
        while bits:
            _pack(leaves, out, place + vec.lowest_bit(bits), count, lane_bytes)
            bits, count = bits & (bits - 1), count + 1
        place += WORD_ROWS
    while count % WORD_ROWS:
        out.terms[0, count], out.terms[1, count], count = math.nan, 0.0, count + 1
    return place, count, True
