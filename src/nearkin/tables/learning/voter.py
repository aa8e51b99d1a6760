"""From a neighbourhood to a prediction, the same way in tuning and in use."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix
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


def new_index(vectors: Matrix, metric: str, settings: Settings) -> Index:
    name: Any = "manhattan" if metric == "gower" else metric
    return Index(vectors, name, settings.p or 2, n_jobs=settings.n_jobs)


def answers_of(y: np.ndarray, trend: np.ndarray, n_classes: int) -> np.ndarray:
    """What rows vote for: a class's number, or a quantity beside its rough prediction."""
    return y.astype(np.int64) if n_classes else np.column_stack([y, trend])


class Voter:
    """Making one takes no time for each row. `class_weights` is None for quantities."""

    def __init__(self, answers: np.ndarray, class_weights: np.ndarray | None, settings: Settings) -> None:
        self.answers, self.class_weights = answers, class_weights
        self.vote: NumberVote | ClassVote
        if class_weights is None:
            self.vote = NumberVote(answers)
        else:
            rule = settings.tie_break
            rule = rule if rule != "auto" else "lowest" if settings.textbook else "nearest"
            self.vote = ClassVote(
                answers, len(class_weights), None, class_weights, rule, settings.random_state
            )

    @cached_property
    def usual(self) -> np.ndarray:
        """The tally of all the rows."""
        if self.class_weights is None:
            return np.array([column.mean() for column in self.answers.T])
        return np.bincount(self.answers, minlength=len(self.class_weights)) / len(self.answers)

    def tally(self, found: Neighbourhood, weights: str) -> np.ndarray:
        """For each query: the classes' probabilities, or the means of the quantities and of their trend."""
        if isinstance(self.vote, ClassVote):
            unanswered = ~(tally := self.vote.predict_proba(found, weights)).any(axis=1)
        else:
            unanswered = np.isnan((tally := self.vote.predict(found, weights))[:, 0])
        if unanswered.any():
            tally[unanswered] = self.usual
        return tally

    @cached_property
    def _moments(self) -> NumberVote:
        centred = self.answers[:, 0] - self.usual[0]
        return NumberVote(np.column_stack([centred, centred**2]))

    def spreads(self, found: Neighbourhood, k: int) -> np.ndarray:
        """How much the neighbours disagree. A few would say little, so more are heard."""
        means, squares = self._moments.predict(found.first(max(k, SPREAD_NEIGHBOURS))).T
        return np.sqrt(np.fmax(squares - means**2, 0))


def quantities(
    tally: np.ndarray, trend: np.ndarray, correction: float, limits: tuple[float, float]
) -> np.ndarray:
    """Move the neighbours' mean along the trend to where the query is, within the stored range."""
    return np.clip(tally[:, 0] + correction * (trend - tally[:, 1]), *limits)


def nearest_distances(found: Neighbourhood) -> np.ndarray:
    return np.where(found.sizes > 0, np.append(found.distances, np.inf)[found.offsets[:-1]], np.inf)
