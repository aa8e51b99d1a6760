"""Build the space that the settings ask for, from a sample of rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
lazy from sklearn.decomposition import PCA

from nearkin.tables.columns.column import Variable
from nearkin.tables.encoding.blocks import Block, Curve, Lookup
from nearkin.tables.encoding.scaling import plain_space
from nearkin.tables.encoding.space import Space
from nearkin.tables.learning.directions import learn_directions
from nearkin.tables.learning.features import MOST_ROWS, features, outcomes
from nearkin.tables.learning.sample import Sample
from nearkin.tables.learning.weights import learn_weights
from nearkin.tables.settings import Settings

FEWEST_ROWS = 12  # Weights learned from fewer would be noise.


def build_space(
    variables: Sequence[Variable],
    sample: Sample,
    settings: Settings,
    weights: np.ndarray,
    is_draft: bool = False,
) -> Space:
    """`weights` are the user's for each variable, or ones. A draft is learned in less time."""
    enough = sample.size >= FEWEST_ROWS
    owners = np.cumsum([0, *(a.column != b.column for a, b in pairwise(variables))])
    if settings.max_columns is not None and settings.max_columns < len({*owners[weights > 0]}):
        worth = (
            _learned_space(variables, sample, settings, weights > 0).typical_gaps(sample.values)
            if enough
            else weights
        )
        best = np.lexsort((-np.bincount(owners, worth), np.bincount(owners, weights) == 0))[
            : settings.max_columns
        ]
        weights = weights * np.isin(owners, best)
    if settings.learns_weights and enough:
        space = _learned_space(variables, sample, settings, weights > 0, is_draft)
    else:
        space = plain_space(variables, sample.values, settings, weights)
    space = replace(space, own=_extended(space.own), shared=_extended(space.shared))
    if settings.pca is None:
        return space
    vectors = space.encode(sample.values[:MOST_ROWS])
    size = settings.pca if settings.pca < 1 else min(int(settings.pca), *vectors.shape)
    solver = "full" if isinstance(vectors, np.ndarray) else "covariance_eigh"
    return replace(space, projection=PCA(size, svd_solver=solver).fit(vectors).components_.T.copy())


def _extended(blocks: list[Block]) -> list[Block]:
    return [block.extended() if isinstance(block, Curve) else block for block in blocks]


def _learned_space(
    variables: Sequence[Variable],
    sample: Sample,
    settings: Settings,
    wanted: np.ndarray,
    is_draft: bool = False,
) -> Space:
    sample = sample.with_each_class_in(MOST_ROWS)
    axes, terms = features(variables, sample, settings, wanted)
    sample = sample.take(slice(MOST_ROWS))
    directions = learn_directions(terms, sample)
    spread = np.sqrt(directions.fitted.var(axis=0).mean()) or 1
    fresh = np.hstack([*(axis.fresh for axis in axes), directions.fresh / spread], dtype=np.float32)
    count = directions.fitted.shape[1]
    start = np.ones(fresh.shape[1])
    # The directions sum up many columns, so they start with more weight than one.
    start[-count:] = max(1, np.sqrt((len(start) - count) / count) / 2)
    if not sample.n_classes:
        sample = sample._replace(y=outcomes(sample)[1])
    joined = np.concatenate([*(_continues(axis.block) for axis in axes), np.zeros(count, bool)])
    weights, noise = learn_weights(fresh, np.cumsum(~joined) - 1, start, sample, is_draft)
    *own_weights, shared_weights = np.split(weights, np.cumsum([axis.block.width for axis in axes]))
    own = [_weighted(axis.block, each) for axis, each in zip(axes, own_weights, strict=True) if each.any()]
    sums = [
        term.block.times(each) for term, each in zip(terms, directions.loadings, strict=True) if each.any()
    ]
    stretch = np.diag(shared_weights / spread)[:, shared_weights > 0]
    shared: list[Block] = [block.times(stretch) for block in sums if stretch.size]
    return Space(own, shared, [] if sample.n_classes or not shared else [*sums], learned=True, noise=noise)


def _continues(block: Curve | Lookup) -> np.ndarray:
    """Which of the block's axes are further stretches of the scale that its first axis begins."""
    return block.table.any(axis=0) & (np.arange(block.width) > 0) & isinstance(block, Curve)


def _weighted(block: Curve | Lookup, weights: np.ndarray) -> Block:
    """The block's axes that have weight. Stretches of one scale join again, which changes no distance."""
    matrix = np.add.reduceat(np.diag(weights), np.flatnonzero(~_continues(block)), axis=1)
    return block.times(matrix[:, matrix.any(axis=0)])
