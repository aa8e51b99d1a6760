"""From a neighbourhood to a prediction, the same way in tuning and in use."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix
from nearkin.search.index import Index
from nearkin.search.threads import thread_count
from nearkin.tables.learning.kriging import Kriging, kriging_weights
from nearkin.tables.settings import Settings
from nearkin.voting.copies import Copies
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.vote import ClassVote, NumberVote, vote_weights

SPREAD_NEIGHBOURS, KRIGING_SPREAD_NEIGHBOURS = 12, 20


class Choice(NamedTuple):
    n_neighbors: int
    weights: str
    metric: str
    correction: float = 0.0  # How much of the trend between the neighbours and the query is added.
    kriging: Kriging | None = None  # Where `weights` is "kriging".

    @property
    def spread_neighbours(self) -> int:
        """Whose disagreement sizes an interval. A few would say little, and kriging's farthest mislead."""
        most = KRIGING_SPREAD_NEIGHBOURS if self.kriging else self.n_neighbors
        return max(min(self.n_neighbors, most), SPREAD_NEIGHBOURS)


def new_index(vectors: Matrix, metric: str, settings: Settings) -> Index:
    name: Any = "manhattan" if metric == "gower" else metric
    return Index(vectors, name, settings.p or 2, n_jobs=settings.n_jobs)


def answers_of(y: np.ndarray, trend: np.ndarray, n_classes: int) -> np.ndarray:
    """What rows vote for: a class's number, or a quantity beside its rough prediction."""
    return y.astype(np.int64) if n_classes else np.column_stack([y, trend])


class Voter:
    """Making one takes no time for each row. `class_weights` is None for quantities.

    A tally holds, for each query, the classes' probabilities, or the means of the quantity and of its trend.
    """

    def __init__(
        self,
        index: Index,
        answers: np.ndarray,
        row_weights: np.ndarray | None,
        class_weights: np.ndarray | None,
        settings: Settings,
    ) -> None:
        self.index, self.answers, self.settings = index, answers, settings
        self.row_weights, self.class_weights = row_weights, class_weights
        self._pooled: tuple[Copies | None, np.ndarray] = None, np.empty(0)
        self._vote, self._even_vote = self._new_vote(class_weights), self._new_vote(None)

    def _new_vote(self, class_weights: np.ndarray | None) -> NumberVote | ClassVote:
        if self.class_weights is None:
            return NumberVote(self.answers, self.row_weights)
        rule, seed = self.settings.tie_break, self.settings.random_state
        rule = rule if rule != "auto" else "lowest" if self.settings.textbook else "nearest"
        return ClassVote(self.answers, len(self.class_weights), self.row_weights, class_weights, rule, seed)

    @cached_property
    def usual(self) -> np.ndarray:
        """The tally of all the rows."""
        if self.class_weights is None:
            return np.array([np.average(column, weights=self.row_weights) for column in self.answers.T])
        counts = np.bincount(self.answers, self.row_weights, len(self.class_weights))
        return counts / counts.sum()

    def tally(self, found: Neighbourhood, weights: str) -> np.ndarray:
        """The tally of a plain vote."""
        if isinstance(self._vote, ClassVote):
            unanswered = ~(tally := self._vote.predict_proba(found, weights)).any(axis=1)
        else:
            unanswered = np.isnan((tally := self._vote.predict(found, weights))[:, 0])
        if unanswered.any():
            tally[unanswered] = self.usual
        return tally

    def tally_as(self, found: Neighbourhood, choice: Choice) -> np.ndarray:
        """The tally of the vote that was chosen."""
        if choice.kriging is None:
            return self.tally(found, choice.weights)
        [says] = self.deciding_says(found, [choice.kriging.noise], choice.kriging.shared)
        tally = self.signed_tally(found, says)
        if self.class_weights is None:
            return tally
        tally = calibrated(tally, choice.kriging.sharpness, self.class_weights)
        leading = tally >= tally.max(axis=1, keepdims=True) * (1 - 1e-9)
        if len(tied := np.flatnonzero(leading.sum(axis=1) > 1)):
            # The plain vote knows the rule for ties.
            plain = self.tally(found._replace(shares=np.maximum(says, 0)), "uniform")
            winners = np.where(leading, plain, -1)[tied].argmax(axis=1)
            tally[tied, winners] = np.nextafter(tally[tied].max(axis=1), 2)
        return tally

    def shares(self, found: Neighbourhood, choice: Choice) -> np.ndarray:
        """In proportion to each row's part in its vote, and never negative.

        Under kriging, a class's probability is split among its rows that have a positive weight.
        """
        if (kriging := choice.kriging) is None:
            says = vote_weights(found, choice.weights)
        else:
            says = np.maximum(self.kriged_says(found, [kriging.noise], kriging.shared)[0], 0)
        if self.row_weights is not None:
            says *= self.row_weights[found.ids]
        if self.class_weights is None:
            return says
        if kriging is None:
            return says * self.class_weights[self.answers[found.ids]]
        cells = found.spread(np.arange(found.n_queries)) * len(self.class_weights) + self.answers[found.ids]
        parts = says / np.maximum(np.bincount(cells, says)[cells], 1e-300)
        return parts * self.tally_as(found, choice).ravel()[cells]

    def kriged_says(self, found: Neighbourhood, noises: Sequence[float], shared: float) -> np.ndarray:
        """For each noise and entry: the say of a row in it, for each unit of its sample weight."""
        counts, masses = self._counts_and_masses(found)
        threads = thread_count(self.settings.n_jobs)
        weights = kriging_weights(found, self.index, counts, masses, noises, shared, threads)
        return np.divide(weights, masses, out=weights, where=masses > 0)

    def deciding_says(self, found: Neighbourhood, noises: Sequence[float], shared: float) -> np.ndarray:
        """As `kriged_says`, but with no solve where all neighbours are of one class, which wins anyway."""
        if self.class_weights is None or found.copies is not None:
            return self.kriged_says(found, noises, shared)
        codes, starts = self.answers[found.ids], found.offsets[:-1]
        is_contested = np.minimum.reduceat(codes, starts) < np.maximum.reduceat(codes, starts)
        says = np.ones((len(noises), len(codes)))
        if is_contested.any():
            contested = found.select(np.flatnonzero(is_contested))
            says[:, found.spread(is_contested)] = self.kriged_says(contested, noises, shared)
        return says

    def signed_tally(self, found: Neighbourhood, says: np.ndarray) -> np.ndarray:
        """The tally of says that may be negative, and so may the probabilities. Classes count alike."""
        if isinstance(self._even_vote, NumberVote):
            return self._even_vote.predict(found._replace(shares=says))
        added, taken = np.maximum(says, 0), np.maximum(-says, 0)
        queries, masses = found.spread(np.arange(found.n_queries)), self._counts_and_masses(found)[1]
        excess = np.bincount(queries, taken * masses, found.n_queries)[:, None]
        gains, losses = (self._even_vote.predict_proba(found._replace(shares=x)) for x in (added, taken))
        return (1 + excess) * gains - excess * losses

    def _counts_and_masses(self, found: Neighbourhood) -> tuple[np.ndarray, np.ndarray]:
        """How many rows each entry stands for, and what they weigh together."""
        weights, copies = self.row_weights, found.copies
        if copies is None:
            ones = np.ones(len(found.ids))
            return ones, ones if weights is None else weights[found.ids]
        is_own = 0 if found.own is None else found.ids == found.spread(copies.leaders[found.own])
        counts = copies.sizes[found.ids].astype(float) - is_own
        if weights is None:
            return counts, counts
        if (pooled := self._pooled)[0] is not copies:
            pooled = self._pooled = (
                copies,
                np.bincount(copies.leaders[copies.members], weights[copies.members]),
            )
        own = 0 if found.own is None else is_own * found.spread(weights[found.own])
        return counts, (pooled[1][found.ids] - own) * (counts > 0)

    @cached_property
    def _moments(self) -> NumberVote:
        centred = self.answers[:, 0] - self.usual[0]
        return NumberVote(np.column_stack([centred, centred**2]), self.row_weights)

    def spreads(self, found: Neighbourhood, choice: Choice) -> np.ndarray:
        """How much the neighbours disagree."""
        means, squares = self._moments.predict(found.first(choice.spread_neighbours)).T
        return np.sqrt(np.fmax(squares - means**2, 0))


def calibrated(signed: np.ndarray, sharpness: float, class_weights: np.ndarray) -> np.ndarray:
    """Probabilities from a signed tally."""
    weighted = np.maximum(signed, 0) ** sharpness * class_weights
    weighted = np.where(weighted.any(axis=1, keepdims=True), weighted, class_weights)
    return weighted / weighted.sum(axis=1, keepdims=True)


def quantities(
    tally: np.ndarray, trend: np.ndarray, correction: float, limits: tuple[float, float]
) -> np.ndarray:
    """Move the neighbours' mean along the trend to where the query is, within the stored range."""
    return np.clip(tally[:, 0] + correction * (trend - tally[:, 1]), *limits)


def nearest_distances(found: Neighbourhood) -> np.ndarray:
    return np.where(found.sizes > 0, np.append(found.distances, np.inf)[found.offsets[:-1]], np.inf)
