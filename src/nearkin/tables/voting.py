"""From a neighbourhood to a prediction, the same way in tuning and in use."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.index import Index
from nearkin.tables.settings import Settings
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.vote import ClassVote, NumberVote

SPREAD_NEIGHBOURS = 12


class Choice(NamedTuple):
    n_neighbors: int
    weights: str
    metric: str
    correction: float = 0.0  # How much of the trend between the neighbours and the query is added.


def new_index(vectors: Any, metric: str, settings: Settings) -> Index:
    name = "manhattan" if metric == "gower" else metric
    return Index(vectors, name, settings.p or 2, n_jobs=settings.n_jobs)


class Voter:
    """`y` holds each stored row's quantity or class number, and `trend` its rough prediction."""

    def __init__(
        self, y: np.ndarray, trend: np.ndarray, class_weights: np.ndarray | None, settings: Settings
    ) -> None:
        self.y, self.trend, self.class_weights = y, trend, class_weights
        self.vote: Any
        if class_weights is None:
            self.vote = NumberVote(np.column_stack([y, trend]))
            self.low, self.high = y.min(), y.max()
            self.usual = np.array([y.mean(), trend.mean()])
        else:
            rule, codes = settings.tie_break, y.astype(np.int64)
            rule = rule if rule != "auto" else "lowest" if settings.textbook else "nearest"
            self.vote = ClassVote(codes, len(class_weights), None, class_weights, rule, settings.random_state)
            self.usual = np.bincount(codes, minlength=len(class_weights)) / len(codes)

    def tally(self, found: Neighbourhood, weights: str) -> np.ndarray:
        """For each query: the classes' probabilities, or the means of the quantities and of their trend."""
        classes = self.class_weights is not None
        tally = self.vote.predict_proba(found, weights) if classes else self.vote.predict(found, weights)
        tally[~tally.any(axis=1) if classes else np.isnan(tally[:, 0])] = self.usual  # Nobody voted.
        return tally

    def quantities(self, tally: np.ndarray, trend: np.ndarray, correction: float) -> np.ndarray:
        """Move the neighbours' mean along the trend to where the query is, within the stored range."""
        return np.clip(tally[:, 0] + correction * (trend - tally[:, 1]), self.low, self.high)

    @cached_property
    def _moments(self) -> NumberVote:
        centred = self.y - self.usual[0]
        return NumberVote(np.column_stack([centred, centred**2]))

    def spreads(self, found: Neighbourhood, k: int) -> np.ndarray:
        """How much the neighbours disagree. A few would say little, so more are heard."""
        means, squares = self._moments.predict(found.first(max(k, SPREAD_NEIGHBOURS))).T
        return np.sqrt(np.fmax(squares - means**2, 0))


def nearest_distances(found: Neighbourhood) -> np.ndarray:
    return np.where(found.sizes > 0, np.append(found.distances, np.inf)[found.offsets[:-1]], np.inf)
