"""Fill gaps from the training rows that are nearest in the other columns."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.search.index import Index
from nearkin.tables.columns.column import Variable
from nearkin.tables.encoding.scaling import plain_space
from nearkin.tables.encoding.space import Space
from nearkin.tables.settings import Settings
from nearkin.voting.polling import map_nearest
from nearkin.voting.vote import ClassVote, NumberVote

MOST_DONORS = 10_000
NEIGHBOURS = 5
MOST_LEVELS = 24  # A category with more has no say in who is near.


class Imputer(NamedTuple):
    """Quantities get their neighbours' mean. Everything else gets their vote, so that it is a real value."""

    donors: np.ndarray
    space: Space
    averaged: np.ndarray

    @classmethod
    def of(cls, variables: Sequence[Variable], shuffled: np.ndarray) -> Imputer:
        donors = shuffled[:MOST_DONORS].copy()
        weights = np.array([(each.levels or 0) <= MOST_LEVELS for each in variables], float)
        space = plain_space(variables, donors, Settings(metric="nan_euclidean"), weights)
        return cls(donors, space, np.array([each.is_measure for each in variables]))

    def _encode(self, values: np.ndarray) -> np.ndarray:
        parts = [np.full((len(values), 1), np.nan)]
        for block in self.space.own:
            part = block(values)
            parts.append(part if isinstance(part, np.ndarray) else part.toarray()[:, :-2])
            parts[-1][np.isnan(values[:, block.variable])] = np.nan
        return np.hstack(parts)

    def fill(self, values: np.ndarray, n_jobs: int | None) -> np.ndarray:
        gaps, result = np.isnan(values), values.copy()
        wanted = np.flatnonzero(gaps.any(axis=0) & ~np.isnan(self.donors).all(axis=0))
        vectors = self._encode(self.donors) if len(wanted) else self.donors
        for column in wanted:
            has = ~np.isnan(self.donors[:, column])
            index, given = Index(vectors[has], "nan_euclidean", n_jobs=n_jobs), self.donors[has, column]
            levels, codes = np.unique(given, return_inverse=True)
            vote = (
                NumberVote(given)
                if self.averaged[column]
                else ClassVote(codes, len(levels), tie_break="nearest")
            )
            asking, k = self._encode(values[gaps[:, column]]), min(NEIGHBOURS, len(given))
            answers = map_nearest(
                index, asking, k, partial(vote.predict, weights="distance"), include_ties=True
            )
            # A row that shares no column with any donor gets no vote, and keeps its gap.
            result[gaps[:, column], column] = (
                answers if self.averaged[column] else np.append(levels, np.nan)[answers]
            )
        return result
