"""The training rows' vectors, each as if its row were new: its own target has no part in them."""

from collections.abc import Callable

import numpy as np

from nearkin.tables.encoding.blocks import Lookup
from nearkin.tables.encoding.encoder import Encoder
from nearkin.tables.table import Table

FOLDS = 5
_MOST_PAIRS = 20_000  # Rows from which one space is mapped onto another.


def axes_of(encoder: Encoder, width: int) -> list[tuple[str, bool]]:
    """For each axis: the column or direction that it stands for, and whether targets place rows along it."""
    space, axes = encoder.space, list[tuple[str, bool]]()
    if space.projection is not None:
        return [("component", space.learned)] * width
    for block in space.own:
        variable = encoder.variables[block.variable]
        # An axis that marks one level owes nothing to the target. One that places all levels does.
        placing = (
            np.count_nonzero(block.table[:-2], axis=0) > 1
            if isinstance(block, Lookup)
            else [False] * block.width
        )
        axes += [(variable.column, variable.is_learned or bool(each)) for each in placing]
    return axes + [("direction", True)] * (width - len(axes))


def cross_fitted(
    encoder: Encoder, table: Table, folds: np.ndarray, learn_without: Callable[[np.ndarray], Encoder]
) -> np.ndarray:
    """Rows of a negative fold had no target. The others get the target's axes from a fit without their fold.

    That fit has axes of its own, which are mapped onto ours by least squares over the rows that it did see.
    """
    vectors = encoder.space.encode(encoder.values(table))
    taught = np.array([is_taught for _, is_taught in axes_of(encoder, vectors.shape[1])])
    if not taught.any() or not isinstance(vectors, np.ndarray):
        return vectors
    result, present = vectors.copy(), np.unique(folds[folds >= 0])
    for fold in present if len(present) > 1 else ():
        seen = np.flatnonzero((folds >= 0) & (folds != fold))
        seen, held = seen[:: 1 + len(seen) // _MOST_PAIRS], np.flatnonzero(folds == fold)
        other = learn_without(folds == fold)
        known, asked = (
            np.hstack([other.space.encode(other.values(table.take(rows))), vectors[rows][:, ~taught]])
            for rows in (seen, held)
        )
        centre, goals = known.mean(axis=0, dtype=float), vectors[seen][:, taught].astype(float)
        slopes = np.linalg.lstsq(known - centre, goals - goals.mean(axis=0), rcond=1e-4)[0]
        result[np.ix_(held, taught)] = (asked - centre) @ slopes + goals.mean(axis=0)
    return result
