"""Weigh neighbours by how they stand to each other, as well as to the query: ordinary kriging.

A cluster counts for less than as many scattered rows. A row behind a nearer one can get a negative weight,
which carries the slope between the two on to the query.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.kernels.models.kriging import krige
from nearkin.search.index import Index
from nearkin.search.threads import map_chunks
from nearkin.voting.copies import first_copies
from nearkin.voting.neighbourhood import Neighbourhood

MOST_NEIGHBOURS = 200  # The solve takes time in proportion to the cube.
USUALLY_SHARED, PRIOR_COPIES = 0.5, 4
CONVINCING_COPIES = 10  # If so many all agree, the target is taken for a function of the row.
_QUERIES_AT_ONCE = 128


class Kriging(NamedTuple):
    noise: float  # A row's own variance, where rows at distance d have a covariance of about exp(-d).
    shared: float = USUALLY_SHARED  # The part of it that copies have in common.
    sharpness: float = 1.0  # Probabilities are raised to this power.


def kriging_weights(
    found: Neighbourhood, index: Index, counts: np.ndarray, masses: np.ndarray,
    noises: Sequence[float], shared: float, threads: int,
) -> np.ndarray:  # fmt: skip
    """For each noise, each entry's weight. An entry holds `counts` rows, which weigh `masses` together."""
    trials, sizes = np.array(noises, float), found.sizes

    def solve(start: int, stop: int) -> np.ndarray:
        offsets = found.offsets[start : stop + 1]
        own = slice(offsets[0], offsets[-1])
        steps = index.rows(found.ids[own]) - np.repeat(found.queries[start:stop], sizes[start:stop], axis=0)
        weights = np.empty((len(trials), len(steps)))
        entries = found.distances[own], offsets - offsets[0], counts[own], masses[own]
        krige(np.ascontiguousarray(steps, np.float32), *entries, trials, float(shared), weights)
        return weights

    weights = np.hstack(map_chunks(solve, found.n_queries, _QUERIES_AT_ONCE, threads))
    if shared == 1 and (copied := masses * (found.distances == 0)).any():
        # Copies of the query then have the whole vote, which the solve finds only up to its rounding.
        queries = found.spread(np.arange(found.n_queries))
        totals = np.bincount(queries, copied)[queries]
        np.divide(copied, totals, out=weights, where=totals > 0)
    return weights


def shared_noise(vectors: np.ndarray, y: np.ndarray, are_classes: bool, error: float) -> float:
    """How much of the squared `error` of a prediction a copy of the row would have taken away."""
    firsts = first_copies(vectors)
    # Each copy is compared with the one before it, so that no one label decides for a large set.
    order = np.argsort(firsts, kind="stable")
    differences = np.diff(y[order])[np.diff(firsts[order]) == 0]
    unshared = np.count_nonzero(differences) if are_classes else np.square(differences).sum() / 2
    if unshared == 0 and len(differences) >= CONVINCING_COPIES:
        return 1.0
    part = (unshared / max(error, 1e-300) + PRIOR_COPIES * (1 - USUALLY_SHARED)) / (
        len(differences) + PRIOR_COPIES
    )
    return float(np.clip(1 - part, 0, 1))
