"""One vote for classes and numbers, over any neighbourhood."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from nearkin.kernels.models import votes
from nearkin.voting.copies import Copies, fingerprints
from nearkin.voting.neighbourhood import Neighbourhood, spans
from nearkin.voting.quantiles import weighted_quantiles

WEIGHTS = {
    "uniform": votes.UNIFORM,
    "distance": votes.INVERSE,
    "inverse_square": votes.INVERSE_SQUARE,
    "gaussian": votes.GAUSSIAN,
}
TIE_BREAKS = {"lowest": votes.LOWEST, "nearest": votes.NEAREST, "random": votes.RANDOM}

type Weighting = Literal["uniform", "distance", "inverse_square", "gaussian"]
type TieBreak = Literal["lowest", "nearest", "random"]
type Weights = str | Callable[[np.ndarray], Any] | None
# How to tally each block of neighbourhoods, and how to turn all queries' tallies into the answer.
type Question = tuple[Callable[[Neighbourhood, Weights], np.ndarray], Callable[[np.ndarray], Any]]
_SPLIT_ENTRIES = 2**16
_NO_DRAWS, _NO_PROBABILITIES = np.empty(0, np.uint64), np.empty((0, 0))


def choice(parameter: str, value: Any, options: dict[str, int]) -> int:
    """Look up a named option, or say which ones there are."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{parameter} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return options[value]


def vote_weights(found: Neighbourhood, weights: Weights) -> np.ndarray:
    """The say of each entry: its share of a place, times the weight of its distance. None is uniform."""
    if callable(weights):
        result = _call_weights(found, weights)
    else:
        result = np.empty(len(found.distances))
        kind = votes.UNIFORM if weights is None else choice("weights", weights, WEIGHTS)
        votes.weigh(found.distances, found.offsets, kind, result)
    if found.shares is not None:
        result *= found.shares
    return result


def _call_weights(found: Neighbourhood, function: Callable[[np.ndarray], Any]) -> np.ndarray:
    """Call the user's function on one queries x neighbours array for each size of neighbourhood."""
    result, sizes = np.empty(len(found.distances)), found.sizes
    for size in np.unique(sizes[sizes > 0]):
        entries = found.offsets[:-1][sizes == size, None] + np.arange(size)
        distances = found.distances[entries]
        returned = function(distances.copy())
        block = np.ones(entries.shape) if returned is None else np.array(returned, dtype=np.float64)
        if block.shape != entries.shape:
            raise ValueError(f"the weights function returned shape {block.shape}, not {entries.shape}")
        block[np.isinf(distances)] = 0
        if not (block >= 0).all():
            raise ValueError("the weights function returned a negative number or NaN")
        if (~block.any(axis=1) & np.isfinite(distances[:, 0])).any():
            raise ValueError("All neighbors of some sample got zero weights from the weights function")
        # As with 1 / distance, neighbours of infinite weight share the whole vote.
        infinite = np.isinf(block)
        result[entries] = np.where(infinite.any(axis=1, keepdims=True), infinite, block)
    return result


class Vote:
    """What the two kinds of vote share. Arrays are indexed by row id, and `row_weights` scale the votes."""

    row_weights: np.ndarray | None
    _pooled: tuple[Copies | None, Any] = (None, None)

    def _weights_of(self, ids: np.ndarray) -> np.ndarray:
        return np.ones(len(ids)) if self.row_weights is None else self.row_weights[ids]

    def _says(self, found: Neighbourhood, weights: Weights) -> np.ndarray:
        says = vote_weights(found, weights)
        if self.row_weights is not None and found.copies is None:
            says *= self.row_weights[found.ids]
        return says

    def _pool(self, copies: Copies) -> Any:
        raise NotImplementedError

    def _pools(self, copies: Copies) -> Any:
        pooled = self._pooled
        if pooled[0] is not copies:
            pooled = self._pooled = copies, self._pool(copies)
        return pooled[1]


class ClassVote(Vote):
    """A plurality vote. `codes` number the classes from 0, in label order; `class_weights` go by code."""

    def __init__(
        self,
        codes: np.ndarray,
        n_classes: int,
        row_weights: np.ndarray | None = None,
        class_weights: np.ndarray | None = None,
        tie_break: str = "lowest",
        seed: int = 0,
    ) -> None:
        self.codes, self.n_classes = codes, n_classes
        self.row_weights, self.class_weights = row_weights, class_weights
        self.rule, self.seed = choice("tie_break", tie_break, TIE_BREAKS), seed

    def predict(self, found: Neighbourhood, weights: Weights = "uniform") -> np.ndarray:
        """Each query's winning code, or -1 if nobody voted."""
        return self._elect(found, weights, _NO_PROBABILITIES)

    def predict_proba(self, found: Neighbourhood, weights: Weights = "uniform") -> np.ndarray:
        """Each class's part of the vote, with the winner's the first largest; all zero if nobody voted."""
        probabilities = np.zeros((found.n_queries, self.n_classes))
        self._elect(found, weights, probabilities)
        return probabilities

    def _elect(self, found: Neighbourhood, weights: Weights, probabilities: np.ndarray) -> np.ndarray:
        if found.copies is None:
            codes, says = self.codes[found.ids], self._says(found, weights)
            return self._count(found, found.distances, codes, says, found.offsets, probabilities)
        # A pool can hold every class, so only a few queries' pools are split at a time.
        winners = np.empty(found.n_queries, np.int64)
        pool_offsets = self._pools(found.copies)[0]
        load = np.cumsum(np.append(0, pool_offsets[found.ids + 1] - pool_offsets[found.ids]))[found.offsets]
        starts = np.unique(load[:-1] // _SPLIT_ENTRIES, return_index=True)[1]
        for start, stop in pairwise([*starts, found.n_queries]):
            part = found.select(np.arange(start, stop))
            distances, codes, says, offsets = self._split_pools(part, found.copies, self._says(part, weights))
            winners[start:stop] = self._count(
                part, distances, codes, says, offsets, probabilities[start:stop]
            )
        return winners

    def _count(
        self,
        found: Neighbourhood,
        distances: np.ndarray,
        codes: np.ndarray,
        says: np.ndarray,
        offsets: np.ndarray,
        probabilities: np.ndarray,
    ) -> np.ndarray:
        if self.class_weights is not None:
            says *= self.class_weights[codes]
        draws = self._draws(found) if self.rule == votes.RANDOM else _NO_DRAWS
        tally, winners = np.zeros(self.n_classes), np.empty(len(offsets) - 1, np.int64)
        codes, shared = np.asarray(codes, np.int64), found.shares is not None
        votes.elect(distances, codes, says, offsets, self.rule, shared, draws, tally, winners, probabilities)
        return winners

    def _draws(self, found: Neighbourhood) -> np.ndarray:
        if found.shares is not None and found.queries is not None:
            keys = (fingerprints(found.queries) + 0.0).view(np.uint64)
        else:
            sums = np.cumsum(votes.scramble(np.append(0, found.ids + 1).astype(np.uint64)))
            keys = np.diff(sums[found.offsets])
        return votes.scramble(keys ^ votes.scramble(np.array([self.seed % 2**64], np.uint64)))

    def _pool(self, copies: Copies) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The classes under each leader: offsets by id, then their codes and summed weights."""
        pairs = copies.leaders[copies.members] * self.n_classes + self.codes[copies.members]
        pairs, inverse = np.unique(pairs, return_inverse=True)
        offsets = np.searchsorted(pairs // self.n_classes, np.arange(len(copies.leaders) + 1))
        return offsets, pairs % self.n_classes, np.bincount(inverse, self._weights_of(copies.members))

    def _split_pools(self, found: Neighbourhood, copies: Copies, says: np.ndarray) -> tuple[np.ndarray, ...]:
        """Replace each pool by one entry for each of its classes."""
        pool_offsets, pool_codes, pool_weights = self._pools(copies)
        sizes = pool_offsets[found.ids + 1] - pool_offsets[found.ids]
        parts, entry_offsets = spans(pool_offsets[found.ids], sizes)
        codes, masses, offsets = pool_codes[parts], pool_weights[parts], entry_offsets[found.offsets]
        if found.own is not None:
            own = np.repeat(found.own, np.diff(offsets))
            mine = (np.repeat(found.ids, sizes) == copies.leaders[own]) & (codes == self.codes[own])
            masses[mine] -= self._weights_of(own[mine])
        return np.repeat(found.distances, sizes), codes, np.repeat(says, sizes) * masses, offsets


class NumberVote(Vote):
    """A weighted mean. `values` holds one number, or one row of numbers, per id."""

    def __init__(self, values: np.ndarray, row_weights: np.ndarray | None = None) -> None:
        self.shape, self.row_weights = values.shape[1:], row_weights
        self.values = np.ascontiguousarray(values if self.shape else values[:, None], dtype=np.float64)

    def predict(self, found: Neighbourhood, weights: Weights = "uniform") -> np.ndarray:
        """Each query's mean, or NaN if nobody voted."""
        says, values, ids = self._says(found, weights), self.values, found.ids
        if found.copies is not None:
            sums, masses = (pooled[ids] for pooled in self._pools(found.copies))
            if found.own is not None:
                own = found.spread(found.own)
                own_weights = self._weights_of(own) * (ids == found.copies.leaders[own])
                sums, masses = sums - own_weights[:, None] * values[own], masses - own_weights
            values = np.divide(sums, masses[:, None], out=np.zeros(sums.shape), where=masses[:, None] > 0)
            says, ids = says * masses, np.arange(len(ids))
        means = np.empty((found.n_queries, values.shape[1]))
        votes.average(values, ids, says, found.offsets, means)
        return means if self.shape else means[:, 0]

    def quantiles(self, found: Neighbourhood, weights: Weights, levels: np.ndarray) -> np.ndarray:
        """Queries x the shape of `levels` x that of a value. The entries must be single rows, not pools."""
        says, values = self._says(found, weights), self.values[found.ids]
        outputs = [weighted_quantiles(column, says, found.offsets, levels.ravel()) for column in values.T]
        return np.stack(outputs, axis=-1).reshape(found.n_queries, *levels.shape, *self.shape)

    def _pool(self, copies: Copies) -> tuple[np.ndarray, np.ndarray]:
        """By leader's id: the weighted sum of its rows' values, and the sum of their weights."""
        leaders, weights = copies.leaders[copies.members], self._weights_of(copies.members)
        sums = [np.bincount(leaders, weights * column) for column in self.values[copies.members].T]
        return np.column_stack(sums), np.bincount(leaders, weights)
