"""Build what the dense search reads: leaves of coded rows, with or without a tree above them."""

import math
from itertools import chain

import numpy as np

from nearkin.kernels.filters import tiles
from nearkin.kernels.filters.codes import CENTRE
from nearkin.kernels.filters.glances import glance_at
from nearkin.kernels.filters.leaves import FRAME_SAMPLE, NO_LEAVES, Coder, Leaves, encode_leaves
from nearkin.kernels.filters.tiles import WORD_ROWS, Step
from nearkin.kernels.metrics.points import Rows, reader
from nearkin.kernels.runtime import cpu
from nearkin.kernels.traversal.copies import link_copies
from nearkin.kernels.traversal.job import RowLayout
from nearkin.kernels.traversal.tree import Tree
from nearkin.search.arrays import aligned_empty, aligned_zeros
from nearkin.search.dense.tree import NO_PICKS, NO_TREE, grow_tree, sort_by_leaf
from nearkin.search.metrics.fitted import Metric
from nearkin.search.metrics.formulas import padded
from nearkin.search.threads import map_chunks

SCAN_LEAF_ROWS = 4096
_NO_CODER = Coder(4, 0, 0, 0, 0, 0)
_HASH_SEEDS = np.random.default_rng(0).integers(2**63, size=8, dtype=np.uint64)


def as_rows(matrix: np.ndarray) -> Rows:
    data = matrix.view(np.uint8)
    data.setflags(write=False)  # Always, so that memory maps need no kernel of their own.
    return Rows(data, reader(matrix.dtype).address)


def _link_copies(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = len(matrix)
    next_copy, is_first = np.empty(count, np.int32), np.empty(count, np.bool_)
    link_copies(
        as_rows(matrix).data, _HASH_SEEDS, np.full(2 << count.bit_length(), -1, np.int32), next_copy, is_first
    )
    return next_copy, is_first


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to code, and each row's next copy. Copies are only sought where a sample shows many."""
    count = len(matrix)
    if count > 1000:
        # Among 4 √n rows, each further copy of a typical row makes about eight pairs.
        sample = np.unique(np.random.default_rng(0).integers(count, size=4 * math.isqrt(count)))
        if np.count_nonzero(_link_copies(matrix[sample])[0] >= 0) > 12:
            next_copy, is_first = _link_copies(matrix)
            return np.flatnonzero(is_first).astype(np.int32), next_copy
    return np.arange(count, dtype=np.int32), NO_PICKS


def are_whole(matrix: np.ndarray) -> bool:
    """Whether all values are whole numbers."""
    step = max(1, 50_000 // matrix.shape[1])
    pieces = (matrix[start : start + step] for start in range(0, len(matrix), step))
    return matrix.dtype.kind != "f" or all(
        (np.rint(piece) == piece).all() for piece in chain([matrix[:1]], pieces)
    )


def choose_step(metric: Metric, matrix: np.ndarray) -> Step | None:
    step = metric.formula.step if metric.formula else None
    if step is tiles.CATEGORIES:
        # Bits bound the distance of any values, so a sample that misses some costs only time.
        sample = matrix[:: len(matrix) // 64 + 1]
        return tiles.BITS if ((sample == 0) | (sample == 1)).all() else step
    if step is tiles.BYTE_DOT and cpu.SUMS_BYTE_PAIRS and metric.width <= 20:
        return tiles.SHORT_DOT  # Widening the sums would take what bytes save.
    return step if metric.width <= tiles.MOST_COLUMNS else None


def code_bytes(step: Step, width: int) -> int:
    return -(-width * step.value_bits // (8 * step.lane_bytes)) * step.lane_bytes


def unfiltered_layout(metric: Metric, matrix: np.ndarray) -> RowLayout:
    return RowLayout(metric.space, as_rows(matrix), _NO_CODER, NO_LEAVES, NO_TREE, 0.0, False)


def uncoded_layout(metric: Metric, matrix: np.ndarray, tree_leaf_rows: int, threads: int) -> RowLayout:
    """For glancing at the rows, under a tree unless `tree_leaf_rows` is 0."""
    assert metric.formula is not None
    layout = unfiltered_layout(metric, matrix)._replace(
        glance=glance_at(metric.formula.glance, matrix.dtype).address
    )
    if not tree_leaf_rows:
        return layout
    tree, leaf_rows = _tree_leaves(
        metric, matrix, np.arange(len(matrix), dtype=np.int32), 2, tree_leaf_rows, threads
    )
    return layout._replace(tree=tree, leaves=Leaves._make(leaf_rows + NO_LEAVES[3:]))


def _tree_leaves(
    metric: Metric, matrix: np.ndarray, picks: np.ndarray, norm: float, leaf_rows: int, threads: int
) -> tuple[Tree, tuple[np.ndarray, ...]]:
    tree, homes = grow_tree(metric.space, as_rows(matrix), picks, norm, leaf_rows, threads)
    counts = np.bincount(homes, minlength=len(tree.nodes))
    starts, order = sort_by_leaf(picks, homes, counts, WORD_ROWS)
    return tree, (starts, counts, order)


def coded_layout(
    metric: Metric, matrix: np.ndarray, picks: np.ndarray, step: Step, tree_leaf_rows: int, threads: int
) -> RowLayout:
    """Code the picked rows, under a tree unless `tree_leaf_rows` is 0."""
    if tree_leaf_rows:
        tree, leaf_rows = _tree_leaves(metric, matrix, picks, step.norm, tree_leaf_rows, threads)
        return code_leaves(metric, matrix, step, tree, leaf_rows, threads)
    # Shuffled, so that rows sorted towards a query do not each improve on the last.
    starts = np.arange(0, len(picks), SCAN_LEAF_ROWS)
    starts = starts[np.argsort(np.arange(len(starts)) * 0.618034 % 1)]
    counts, no_tree = np.minimum(len(picks) - starts, SCAN_LEAF_ROWS), NO_TREE._replace(norm=float(step.norm))
    return code_leaves(metric, matrix, step, no_tree, (starts, counts, picks), threads)


def code_leaves(
    metric: Metric,
    matrix: np.ndarray,
    step: Step,
    tree: Tree,
    leaf_rows: tuple[np.ndarray, ...],
    threads: int,
    frame: np.ndarray | None = None,
) -> RowLayout:
    """`leaf_rows` has the first three fields of `Leaves`. Without a `frame`, each leaf fits its own."""
    assert metric.formula is not None
    space, rows, width = metric.space, as_rows(matrix), metric.space.point_width
    starts, counts, order = leaf_rows
    places = -(-len(order) // WORD_ROWS) * WORD_ROWS
    frames, terms = np.zeros((len(starts), CENTRE + padded(width))), aligned_empty((2, places), np.float32)
    if frame is not None:
        frames[:] = frame
    leaves = Leaves(
        starts, counts, order, frames, aligned_empty((places, code_bytes(step, width)), np.uint8), terms
    )
    plugins = step.encode_row, step.encode_query, step.tile, step.pair_tile
    coder = Coder(step.lane_bytes, step.levels(width), *(plugin.address for plugin in plugins))

    def encode(first: int, last: int) -> float:
        samples = aligned_zeros((FRAME_SAMPLE + 4, max(padded(width), 320)), np.float64)
        return encode_leaves(
            space, rows, coder, leaves, first, last, samples, np.zeros(4 * padded(width), np.uint8)
        )

    chunks = max(1, len(order) * (width + 40) // 1_500_000)
    errors = map_chunks(encode, len(starts), -(-len(starts) // chunks), threads)
    return RowLayout(space, rows, coder, leaves, tree, max(errors), metric.formula.is_monotone)
