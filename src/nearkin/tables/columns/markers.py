"""Numbers that are no values: the user's markers for a gap, infinities, and those too large to measure."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from nearkin.tables.columns.cells import Cells, Quantities, category_key
from nearkin.tables.columns.levels import two_sides

LARGEST = 1e150  # Squares of anything larger would overflow.


@lru_cache(256)
def _numbers_among(markers: tuple[str, ...]) -> dict[str, float]:
    """The value of each marker that is a number, by its key."""
    numbers = (each for each in markers if re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", each.strip()))
    return {category_key(marker): float(marker.replace(",", ".")) for marker in numbers}


def with_markers(cells: Cells) -> Cells:
    """The cells with the numbers that may stand for a gap, which are told by value."""
    return cells.once(_spare_markers) if cells.general_markers else cells


def _spare_markers(cells: Cells) -> Cells:
    return cells.sparing(_numbers_among(cells.general_markers))


def markers_spared(cells: Cells, values: np.ndarray) -> list[float]:
    """The markers for every column that are one of this column's two values."""
    markers = _numbers_among(cells.general_markers).values()
    if not markers or len(np.unique(values[:100])) > 3 + len(markers) + len(cells.own_markers):
        return []
    gaps = np.isnan(values) | np.isin(values, list(_numbers_among(cells.own_markers).values()))
    levels, counts = np.unique(values[~gaps], return_counts=True)
    return two_sides(dict(zip(levels.tolist(), counts.tolist(), strict=True)), markers)


def gap_codes(cells: Cells, spared: Sequence[float]) -> list[float]:
    general = (code for code in _numbers_among(cells.general_markers).values() if code not in spared)
    return [*general, *_numbers_among(cells.own_markers).values()]


def screened(cells: Cells, read: Quantities, spared: Sequence[float]) -> Quantities:
    """With gaps in place of markers and infinities, and an error at hand for a number that is too large."""
    values = read.values
    for code in gap_codes(cells, spared):
        is_single = cells.cells.type == pa.float32() and abs(code) <= np.finfo(np.float32).max
        values[values == (float(np.float32(code)) if is_single else code)] = np.nan
    values += 0.0  # Minus zero becomes zero.
    if not (huge := np.abs(values) > LARGEST).any():
        return read
    values[endless := np.isinf(values)] = np.nan
    read = read._replace(strays=np.union1d(read.strays, np.flatnonzero(endless)))
    if read.doubt or not (huge := huge & ~endless).any():
        return read
    advice = "Rescale the column or, if that stands for a gap, add it to missing_values (--missing-value)."
    problem = f"which is too large: distances overflow beyond {LARGEST:g}. {advice}"
    return read._replace(doubt=cells.error(int(huge.argmax()), problem))
