"""Identical rows, pooled so that a mass of copies costs no more than one row."""

import copy
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.metrics.traits import traits_of


def fingerprints(rows: Any) -> np.ndarray:
    """One number per row, the same for equal rows in any batch, dtype or layout, and seldom for others."""
    direction = np.random.default_rng(0).uniform(0.5, 1, rows.shape[1])
    if not isinstance(rows, np.ndarray):
        return rows @ direction
    prints = np.empty(len(rows))
    step = 1 + 2**16 // rows.shape[1]
    for start in range(0, len(rows), step):
        block = np.multiply(rows[start : start + step], direction, order="C")
        block[np.isnan(block)] = np.pi
        prints[start : start + step] = block.sum(axis=1)
    return prints


def first_copies(rows: Any, groups: np.ndarray | None = None) -> np.ndarray:
    """For each dense or CSR row, the position of the first row that equals it and is in the same group."""
    prints = fingerprints(rows) if groups is None else fingerprints(rows) + groups * np.e
    _, firsts, inverse = np.unique(prints, return_index=True, return_inverse=True)
    firsts = firsts[inverse]
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    # Fingerprints can collide, so the rows themselves decide.
    for part in np.array_split(later, 1 + len(later) // 2**14):
        mine, theirs = rows[part], rows[firsts[part]]
        unequal = mine != theirs
        if isinstance(rows, np.ndarray):
            unequal &= (mine == mine) | (theirs == theirs)
        differs = np.asarray(unequal.sum(axis=1)).ravel() > 0
        if groups is not None:
            differs |= groups[part] != groups[firsts[part]]
        firsts[part[differs]] = part[differs]
    return firsts


class Copies(NamedTuple):
    """The rows of an index, each set of identical ones led by its lowest id."""

    distinct: Any  # An index of the leaders alone.
    members: np.ndarray  # The id of every row.
    leaders: np.ndarray  # By id: the row's leader.
    sizes: np.ndarray  # By id: how many rows it leads.

    @classmethod
    def of(cls, index: Any, groups: np.ndarray | None = None) -> Copies | None:
        """Pool the rows of `index` within each of `groups`, or return None if too few repeat to matter."""
        if traits_of(index.metric).is_precomputed:
            return None
        # A copy keeps the ids and what the metric has learned, and no other thread can change it.
        distinct = copy.copy(index)
        members = distinct.ids.copy()
        leaders = np.zeros(members[-1] + 1, np.int64)
        leaders[members] = members[first_copies(distinct.rows(), None if groups is None else groups[members])]
        sizes = np.bincount(leaders[members], minlength=len(leaders))
        if sizes.max() < 16:
            return None
        distinct.remove(members[leaders[members] != members])
        return cls(distinct, members, leaders, sizes)
