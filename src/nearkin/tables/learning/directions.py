"""Learn a few directions along which the target changes, each a sum of one curve per column."""

from typing import NamedTuple

import numpy as np

from nearkin.tables.learning.features import FOLDS, MOST_TERMS, Feature, correlations, outcome_matrix
from nearkin.tables.learning.sample import Sample

MOST_DIRECTIONS = 8
POOLED_ROUNDS, ROUNDS = 2, 6


class Directions(NamedTuple):
    loadings: list[np.ndarray]  # For each term: its width x the directions. In the target's units.
    fitted: np.ndarray  # The rows' coordinates.
    fresh: np.ndarray  # The same, from a fit that left out the row's fold.


def learn_directions(terms: list[Feature], sample: Sample) -> Directions:
    """Ridge regression on the terms, where each column earns its own penalty and may be dropped."""
    X, Y = np.hstack([term.fresh for term in terms], dtype=float), outcome_matrix(sample)
    masses = sample.masses / sample.masses.mean()
    X -= masses @ X / len(X)
    Y -= masses @ Y / len(Y)
    sizes = [term.block.width for term in terms]
    owners = np.repeat(np.arange(len(terms)), sizes)
    # Of very many terms, those that follow the target best are kept.
    kept = np.sort(np.argsort(-correlations(X, Y), kind="stable")[:MOST_TERMS])
    X = X[:, kept]
    folds = sample.folds(FOLDS)
    parts = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
    roots = np.sqrt(masses)[:, None]
    grams = [(x := roots[part] * X[part]).T @ x for part in parts]
    moments = [X[part].T @ (masses[part, None] * Y[part]) for part in parts]
    gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)
    # Copies of a row are no further evidence, and nor is its weight.
    repeats = min(sample.size / len(np.unique(sample.groups)), 4) * np.square(masses).mean()
    penalties = _penalties(gram, moment, np.square(roots * Y).sum(), sample.size, owners[kept], repeats)
    live = np.flatnonzero(np.isfinite(penalties))

    def solve(gram: np.ndarray, moment: np.ndarray) -> np.ndarray:
        slopes = np.zeros(moment.shape)
        slopes[live] = np.linalg.solve(gram[np.ix_(live, live)] + np.diag(penalties[live]), moment[live])
        return slopes

    slopes, fresh = solve(gram, moment), np.empty(Y.shape)
    for part, fold_gram, fold_moment in zip(parts, grams, moments, strict=True):
        fresh[part] = X[part] @ solve(gram - fold_gram, moment - fold_moment)
    turns = np.linalg.eigh(slopes.T @ gram @ slopes)[1][:, -min(MOST_DIRECTIONS, max(1, Y.shape[1] - 1)) :]
    loadings = np.zeros((len(owners), turns.shape[1]))
    loadings[kept] = slopes @ turns
    return Directions(np.split(loadings, np.cumsum(sizes)[:-1]), X @ loadings[kept], fresh @ turns)


def _penalties(
    gram: np.ndarray, moment: np.ndarray, total: float, rows: int, owners: np.ndarray, repeats: float
) -> np.ndarray:
    """Each term's ridge penalty, by MacKay's evidence updates; infinite for a column that does not help."""
    penalties, live = np.full(len(gram), 30.0), np.arange(len(gram))
    for step in range(ROUNDS):
        own, mine, moments = penalties[live], owners[live], moment[live]
        inverse = np.linalg.inv(gram[np.ix_(live, live)] + np.diag(own))
        slopes = inverse @ moments
        used, sizes = 1 - own * np.diag(inverse), np.square(slopes).sum(axis=1)
        residual = total - np.sum(slopes * moments) - own @ sizes
        noise = max(residual, 1e-6 * total, 1e-300) / max(rows / repeats - used.sum(), 1)
        # Each column's estimate leans on the pooled one, as far as its own evidence is thin.
        pooled = sizes.sum() / max(used.sum(), 1e-9)
        used_by, size_by = np.bincount(mine, used), np.bincount(mine, sizes)
        spread = (
            (size_by + pooled) / (used_by + 1) if step >= POOLED_ROUNDS else np.full(len(used_by), pooled)
        )
        penalties[live] = np.clip(noise / (spread[mine] + 1e-300), 1e-3, 1e9)
        if step == ROUNDS - 2:
            # How much the fit would lose without each column, against what noise would give it.
            # More rows allow a higher bar.
            weak = np.zeros(len(live), bool)
            for owner in np.unique(mine):
                at = np.flatnonzero(mine == owner)
                loss = np.sum(slopes[at] * np.linalg.solve(inverse[np.ix_(at, at)], slopes[at]))
                weak[at] = loss < (np.log10(rows) - 1) * noise * used[at].sum()
            penalties[live[weak]] = np.inf
            live = live[~weak]
    return penalties
