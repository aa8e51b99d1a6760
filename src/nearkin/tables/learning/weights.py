"""Learn a weight for each axis, by descending the leave-one-out loss of a soft nearest-neighbour vote."""

import numpy as np

from nearkin.kernels.models.encoding import FOUR, add_distances, add_slopes
from nearkin.tables.learning.sample import Sample

FEWEST_STEPS, MOST_STEPS = 80, 160
QUERIES, CANDIDATES = 64, 2048  # In each step.
RATE = 0.15
FIRST_SPREAD = 2.4  # The standard deviation of distances at the start.
FORGIVEN = 0.02  # Added to the right class's share, so that a wrong label cannot rule the loss.
CUTS = (0.02, 0.05, 0.1, 0.2)  # Axes that add less to the usual distance may be dropped.
TOLL = 0.5  # What an axis of pure noise takes off the loss, summed over the rows that it was fitted to.


class SoftVote:
    """Rows vote in proportion to exp(-distance). They ask from `fresh` places and answer from `stored`."""

    def __init__(self, fresh: np.ndarray, stored: np.ndarray, sample: Sample) -> None:
        self.fresh, self.columns = fresh.astype(np.float32), np.ascontiguousarray(stored.T, np.float32)
        self.sample, self.groups, self.y = sample, sample.groups.astype(np.int32), sample.y
        if not sample.n_classes:
            self.y = (sample.y - sample.y.mean()) / (sample.y.std() or 1)
        self.y = self.y.astype(np.float32)

    def distances(self, weights: np.ndarray, asking: np.ndarray, answering: slice) -> np.ndarray:
        """Rows of the asking row's own group are put out of reach."""
        live = np.flatnonzero(weights)
        axes = np.append(live, np.zeros(-len(live) % FOUR, int))
        padded = np.where(np.arange(len(axes)) < len(live), weights[axes], 0).astype(np.float32)
        queries, candidates = self.fresh[asking].take(axes, axis=1), self.columns[axes, answering]
        distances = np.zeros((len(queries), candidates.shape[1]), np.float32)
        np.copyto(distances, 1e30, where=self.groups[asking, None] == self.groups[answering])
        add_distances(queries, candidates, padded, distances)
        return distances

    def _poll(self, distances: np.ndarray, asking: np.ndarray, answering: slice) -> tuple[np.ndarray, ...]:
        """The votes, their totals, each answer's value (for classes, whether it is right) and its mean."""
        votes = distances.min(axis=1, keepdims=True) - distances
        # The floor keeps the votes clear of subnormal numbers, which are slow.
        np.exp(np.maximum(votes, -30, out=votes), out=votes)
        totals, answers = votes.sum(axis=1), self.y[None, answering]
        if self.sample.n_classes:
            answers = (answers == self.y[asking, None]).astype(np.float32)
        return votes, totals, answers, np.einsum("ij,ij->i", votes, answers) / totals

    def loss(self, distances: np.ndarray, asking: np.ndarray, answering: slice) -> float:
        means = self._poll(distances, asking, answering)[3]
        if self.sample.n_classes:
            return float(-np.mean(self.sample.weights[asking] * np.log(means + FORGIVEN)))
        return float(np.log(np.mean(np.square(means - self.y[asking])) + 1e-4) / 2)

    def slopes(self, weights: np.ndarray, asking: np.ndarray, answering: slice) -> np.ndarray:
        """The slope of the loss by each weight."""
        pulls, totals, answers, means = self._poll(
            self.distances(weights, asking, answering), asking, answering
        )
        if self.sample.n_classes:
            by_mean = -self.sample.weights[asking] / (means + FORGIVEN)
        else:
            errors = means - self.y[asking]
            by_mean = errors / (np.mean(np.square(errors)) + 1e-4)
        pulls *= means[:, None] - answers
        pulls *= (by_mean / totals / len(asking)).astype(np.float32)[:, None]
        candidates = self.columns[:, answering].copy()
        slopes = np.zeros(candidates.shape, np.float32)
        add_slopes(self.fresh[asking], candidates, pulls, slopes)
        return slopes.sum(axis=1)


def learn_weights(
    fresh: np.ndarray, stored: np.ndarray, sample: Sample, start: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Weights for a Manhattan distance, from `start` on. Axes of one number in `units` are dropped as one."""
    rng, vote, size = np.random.default_rng(0), SoftVote(fresh, stored, sample), sample.size
    steps, batch = int(np.clip(size // 40, FEWEST_STEPS, MOST_STEPS)), min(QUERIES, size - size % FOUR)
    order = np.concatenate([rng.permutation(size) for _ in range(steps * batch // size + 1)])
    spreads = np.abs(stored[order[:size][:CANDIDATES]] - stored[:CANDIDATES]).mean(axis=0)
    first = vote.distances(start, order[:batch], slice(512))
    first = first[first < 1e30]
    logs = np.log(start * FIRST_SPREAD / ((first.std() if len(first) else 0) or 1))
    momentum, energy = np.zeros(len(logs)), np.zeros(len(logs))
    for step in range(1, steps + 1):
        weights, offset = np.exp(logs), rng.integers(max(1, size - CANDIDATES + 1))
        slopes = vote.slopes(weights, order[(step - 1) * batch :][:batch], slice(offset, offset + CANDIDATES))
        # An L1 penalty wears down any weight that does not earn its keep.
        slope = weights * (slopes + spreads / min(size, steps * batch))
        # Adam, on the weights' logarithms, slowing to a halt over the second half.
        momentum += 0.2 * (slope - momentum)
        energy += 0.05 * (slope**2 - energy)
        move = momentum / (1 - 0.8**step) / (np.sqrt(energy / (1 - 0.95**step)) + 1e-8)
        logs -= RATE * min(1, 2 - 2 * step / steps) * move
    return _pruned(vote, np.exp(logs), np.bincount(units, np.exp(logs) * spreads)[units])


def _pruned(vote: SoftVote, weights: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Set the lightest axes to zero, as far as the loss gains no more from them than it would from noise."""
    size = vote.sample.size
    asking, answering = np.arange(max(0, size - 512), size), slice(CANDIDATES)
    counts = {np.count_nonzero(parts > min(cut, parts.max() / 4)) for cut in (*CUTS, parts.max() / 20)}
    candidates = [weights * (parts >= np.sort(parts)[-count]) * (parts > 0) for count in sorted(counts)]
    losses = [vote.loss(vote.distances(each, asking, answering), asking, answering) for each in candidates]
    return candidates[int(np.argmin(losses + TOLL * np.count_nonzero(candidates, axis=1) / size))]
