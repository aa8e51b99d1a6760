"""A copy of a stored row gets that row's learned scores, so that it lies at distance 0 from it.

Those scores come from a fit without the row's fold, and so differ from what reading the row would give.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nearkin.kernels.models.votes import scramble


class Memory(NamedTuple):
    keys: np.ndarray  # The variables by which a row is known.
    learned: np.ndarray  # Those that are remembered.
    hashes: np.ndarray  # Rising.
    scores: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, keys: Sequence[int], learned: Sequence[int]) -> Self | None:
        """Rows whose copies were given different scores are too common to be remembered."""
        if not learned:
            return None
        hashes, firsts, sets = np.unique(row_hashes(values, keys), return_index=True, return_inverse=True)
        own = row_hashes(values, learned)
        agree = np.bincount(sets, own != own[firsts][sets]) == 0
        scores = values[np.ix_(firsts[agree], learned)].astype(np.float32)
        return (
            cls(np.array(keys, np.int64), np.array(learned), hashes[agree], scores) if agree.any() else None
        )

    def recall(self, values: np.ndarray) -> None:
        hashes = row_hashes(values, self.keys.tolist())
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        known = np.flatnonzero(self.hashes[places] == hashes)
        values[np.ix_(known, self.learned)] = self.scores[places[known]]


def row_hashes(values: np.ndarray, variables: Sequence[int]) -> np.ndarray:
    bits = np.nan_to_num(values[:, variables] + 0.0, nan=np.inf).view(np.uint64)
    salts = scramble(np.arange(len(variables), dtype=np.uint64) + np.uint64(1))
    return scramble(scramble(bits) + salts).sum(axis=1, dtype=np.uint64)
