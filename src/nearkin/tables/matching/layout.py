"""Lay the facets of some rows side by side, as the kernel and the index take them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from nearkin.kernels.models.matches import Side
from nearkin.tables.matching.facets import Facet, Placed

BLANK = 0.15  # What a column adds where only one of the two cells is blank, besides its mismatch.
_GRID = 2.0**24  # Sums of its multiples are exact, so the index and the kernel order rows alike.


class Laid(NamedTuple):
    points: np.ndarray
    sets: csr_array
    owners: np.ndarray  # The facet of each axis.
    ends: np.ndarray  # Of each facet's slots.

    @property
    def side(self) -> Side:
        sets = self.sets
        return Side(
            self.points, sets.indptr.astype(np.int64), sets.indices.astype(np.int32, copy=False), sets.data
        )


def laid_out(facets: Sequence[Facet], placed: Sequence[Placed]) -> Laid:
    """A facet with gaps among the stored rows gets an axis for them."""
    points, owners, size = [], [], len(placed[0].gaps)
    sets = [csr_array((size, 1), dtype=np.float32)]
    for at, (facet, own) in enumerate(zip(facets, placed, strict=True)):
        points += [own.points * facet.weight, *[own.gaps[:, None] * (BLANK * facet.weight)] * facet.has_gaps]
        owners += [at] * own.points.shape[1] + [-1] * facet.has_gaps
        sets += [] if own.sets is None else [own.sets * np.float32(np.sqrt(facet.weight))]
    joined = np.rint(np.hstack([*points, np.zeros((size, int(not owners)))]) * _GRID) / _GRID
    ends = np.cumsum([each.shape[1] for each in sets])
    return Laid(np.ascontiguousarray(joined, np.float32), hstack(sets, "csr"), np.array(owners or [-1]), ends)


def doubled(points: np.ndarray, axes: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Points for an index, under which a NaN is equally far from every stored value.

    Each of `axes` becomes two, x/2 and -x/2, which changes no distance. From (r, r), any such pair is 2r
    away while x/2 is within r. On the other axes, 0 is equally far from all.
    """
    halves, ends = points[:, axes] / 2, reach[axes]
    gaps = np.isnan(halves)
    return np.hstack(
        [np.nan_to_num(points[:, ~axes]), np.where(gaps, ends, halves), np.where(gaps, ends, -halves)]
    )
