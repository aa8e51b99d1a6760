"""Learn a weight for each axis, by descending the leave-one-out loss of a soft nearest-neighbour vote."""

import numpy as np

from nearkin.kernels.manhattan_pairs import add_distances, add_slopes
from nearkin.tables.sample import Sample

STEPS = 80
QUERIES, CANDIDATES = 64, 2048  # In each step.
RATE = 0.15
INIT = 2.4
LAM = 1.0
EPS = 0.02
CUT = 0.02
PRIOR = 0.0


def learn_weights(fresh: np.ndarray, stored: np.ndarray, sample: Sample, start: np.ndarray) -> np.ndarray:
    """Weights for a Manhattan distance. Rows ask with their `fresh` coordinates and answer with `stored` ones."""
    rng = np.random.default_rng(0)
    fresh, columns = fresh.astype(np.float32), np.ascontiguousarray(stored.T, np.float32)
    y = (
        sample.y
        if sample.n_classes
        else ((sample.y - sample.y.mean()) / (sample.y.std() or 1)).astype(np.float32)
    )
    spreads = np.abs(stored - stored[rng.permutation(sample.size)]).mean(axis=0)
    scale = _distances(fresh[:64], columns[:, :512].copy(), start).std()
    logs = np.log(start * INIT / (scale or 1))
    first = logs.copy()
    order = np.concatenate([rng.permutation(sample.size) for _ in range(STEPS * QUERIES // sample.size + 1)])
    batch = min(QUERIES, sample.size)
    momentum, energy = np.zeros(len(logs)), np.zeros(len(logs))
    for step in range(1, STEPS + 1):
        asking = order[(step - 1) * batch : step * batch]
        offset = rng.integers(max(1, sample.size - CANDIDATES + 1))
        answering = slice(offset, offset + CANDIDATES)
        weights, queries, candidates = np.exp(logs), fresh[asking], columns[:, answering].copy()
        distances = _distances(queries, candidates, weights)
        distances[sample.groups[asking, None] == sample.groups[answering]] = 1e30
        pulls = _pulls(distances, y[asking], y[answering], sample.weights[asking], bool(sample.n_classes))
        slopes = np.zeros(candidates.shape, np.float32)
        add_slopes(queries, candidates, pulls, slopes)
        # The second term is an L1 penalty, which wears down any weight that does not earn its keep.
        slope = weights * (slopes.sum(axis=1) + LAM * spreads / min(sample.size, STEPS * QUERIES))
        slope += PRIOR * (logs - first - (logs - first).mean()) / sample.size
        # Adam, slowing to a halt over the second half.
        momentum += 0.2 * (slope - momentum)
        energy += 0.05 * (slope**2 - energy)
        move = momentum / (1 - 0.8**step) / (np.sqrt(energy / (1 - 0.95**step)) + 1e-8)
        logs -= RATE * min(1, 2 - 2 * step / STEPS) * move
    weights = np.exp(logs)
    parts = weights * spreads
    return np.where(parts > min(CUT, 0.1 * parts.max()), weights, 0)


def _distances(queries: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    distances = np.zeros((len(queries), columns.shape[1]), np.float32)
    add_distances(queries, columns, weights.astype(np.float32), distances)
    return distances


def _pulls(
    distances: np.ndarray, asked: np.ndarray, answers: np.ndarray, weights: np.ndarray, classes: bool
) -> np.ndarray:
    """The slope of the loss by each distance, when rows vote in proportion to exp(-distance)."""
    votes = np.subtract(distances.min(axis=1, keepdims=True), distances, out=distances)
    # The floor keeps the votes clear of subnormal numbers, which are slow.
    np.exp(np.maximum(votes, -30, out=votes), out=votes)
    totals = votes.sum(axis=1)
    if classes:
        same = (asked[:, None] == answers).astype(np.float32)
        right = np.einsum("ij,ij->i", votes, same) / totals
        votes *= np.subtract(same, right[:, None], out=same)
        scale = 1 / (right + EPS)
    else:
        means = np.einsum("ij,j->i", votes, answers) / totals
        votes *= means[:, None] - answers
        scale = (means - asked) / (np.mean(np.square(means - asked)) + 1e-4)
    votes *= (scale * weights / totals / len(asked)).astype(np.float32)[:, None]
    return votes
