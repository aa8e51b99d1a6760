"""Grow a k-d tree, and find the leaves of rows and queries."""

import math

import numpy as np

from nearkin.kernels.metrics.points import MetricSpace, Rows, write_points
from nearkin.kernels.traversal import tree as kernels
from nearkin.kernels.traversal.tree import LOCATE_BLOCK, MOST_KEYS, NODE, Tree
from nearkin.search.arrays import aligned_empty, aligned_zeros
from nearkin.search.metrics.formulas import padded
from nearkin.search.threads import map_chunks

NO_PICKS = np.empty(0, np.int32)
_NO_BOXES = np.empty((0, 2, 0))
NO_TREE = Tree(np.empty(0, NODE), _NO_BOXES, np.empty(0), np.empty((0, MOST_KEYS)), 0, 0.0)
_SAMPLE_ROWS_A_LEAF = 16


def sample_points(space: MetricSpace, rows: Rows, picks: np.ndarray) -> np.ndarray:
    """The picked rows as the filter sees them, padded with zero columns."""
    points = aligned_zeros((len(picks) + 1, padded(space.point_width)), np.float64)
    write_points(space, rows, picks, points)
    return points[:-1]


def _multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # Not BLAS, whose idle threads would spin against ours for the next tenth of a second.
    product = np.empty((len(left), MOST_KEYS))
    tree = NO_TREE._replace(origin=np.zeros(len(right)), directions=np.ascontiguousarray(right))
    kernels.project_all(tree, np.ascontiguousarray(left), product)
    return product


def _orthonormal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gram-Schmidt, again to stay clear of BLAS. Also returns the lengths. Dependent columns become 0."""
    basis, lengths = np.zeros(columns.shape[::-1]), np.zeros(columns.shape[1])
    for i, column in enumerate(columns.T):
        rest = column
        for _ in range(2):  # The second pass removes what rounding left.
            rest = rest - np.einsum("k,kj->j", np.einsum("kj,j->k", basis[:i], rest), basis[:i])
        lengths[i] = math.sqrt((rest * rest).sum())
        if lengths[i] > 1e-10 * np.abs(column).max() + 1e-100:
            basis[i] = rest / lengths[i]
    return basis.T, lengths


def _directions(points: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray]:
    """An origin, and MOST_KEYS directions of wide spread along which no distance grows in this norm."""
    origin = np.nan_to_num(np.median(points[:15], axis=0), posinf=0, neginf=0)
    with np.errstate(all="ignore"):
        offsets = np.nan_to_num(points - origin, posinf=0, neginf=0)
        # Rows are scaled alike, so that an outlier gets no direction to itself.
        offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-300)
    offsets -= offsets.mean(axis=0)
    width = points.shape[1]
    directions = aligned_zeros((width, MOST_KEYS), np.float64)
    if norm == math.inf:
        directions[np.argsort(-np.abs(offsets).sum(axis=0))[:MOST_KEYS], np.arange(MOST_KEYS)] = 1
        return origin, directions
    columns = np.ascontiguousarray(offsets.T)
    leading = np.random.default_rng(0).standard_normal((width, MOST_KEYS))
    for _ in range(2):  # Subspace iteration, towards the principal directions.
        leading, stretch = _orthonormal(_multiply(columns, _multiply(offsets, leading)))
    if norm == 2:
        directions[:] = leading
    else:  # Each column joins one key, with a sign.
        strongest = np.abs(leading * stretch**0.25).argmax(axis=1)
        directions[np.arange(width), strongest] = np.sign(leading[np.arange(width), strongest])
    return origin, directions


def _locate(
    space: MetricSpace,
    rows: Rows,
    tree: Tree,
    picks: np.ndarray,
    key_rows: int,
    homes: np.ndarray,
    boxes: np.ndarray,
) -> np.ndarray:
    vectors = aligned_zeros((3, max(padded(space.point_width), LOCATE_BLOCK)), np.float64)
    keys = aligned_empty((key_rows, tree.boxes.shape[2]), np.float64)
    kernels.locate(space, rows, tree, picks, vectors, keys, homes, boxes)
    return keys


def _empty_boxes(nodes: int, keys: int) -> np.ndarray:
    boxes = aligned_empty((nodes, 2, keys), np.float64)
    boxes[:, 0], boxes[:, 1] = math.inf, -math.inf
    return boxes


def _chunk(space: MetricSpace, count: int, threads: int) -> int:
    """Few chunks, because each needs boxes of its own, but short enough for Ctrl-C."""
    cost = space.width + 30
    return min(max(-(-count // threads), 400_000 // cost), 100_000_000 // cost + 1)


def _split_sample(space: MetricSpace, rows: Rows, picks: np.ndarray, norm: float, leaf_rows: int) -> Tree:
    random = np.random.default_rng(0)
    tree = NO_TREE._replace(
        nodes=np.array([(math.inf, 0, 0)], NODE),
        boxes=_empty_boxes(1, min(padded(space.point_width), MOST_KEYS)),
        key_count=min(space.point_width, MOST_KEYS),
        norm=float(norm),
    )
    if space.point_width > MOST_KEYS:
        origin, directions = _directions(
            sample_points(space, rows, picks[random.integers(len(picks), size=384)]), norm
        )
        tree = tree._replace(origin=origin, directions=directions)
    share = min(1, max(_SAMPLE_ROWS_A_LEAF / leaf_rows, 1024 / len(picks)))
    sample = picks[random.integers(len(picks), size=math.ceil(len(picks) * share))]
    keys = _locate(space, rows, tree, sample, len(sample), np.empty(len(sample), np.int32), _NO_BOXES)
    nodes, order = np.empty(len(sample) // 2 + 1, NODE), np.arange(len(sample), dtype=np.int32)
    spans, sums = np.empty((len(sample) + 1, 5), np.int32), np.empty((2, keys.shape[1]))
    count = kernels.grow(keys, math.ceil(1.4 * leaf_rows * share), order, nodes, spans, sums)
    return tree._replace(nodes=nodes[:count].copy())


def grow_tree(
    space: MetricSpace, rows: Rows, picks: np.ndarray, norm: float, leaf_rows: int, threads: int
) -> tuple[Tree, np.ndarray]:
    """A tree with about `leaf_rows` of the picked rows in a leaf, and the leaf of each."""
    tree, homes = _split_sample(space, rows, picks, norm, leaf_rows), np.empty(len(picks), np.int32)

    def locate(start: int, stop: int) -> np.ndarray:
        boxes = _empty_boxes(len(tree.nodes), tree.boxes.shape[2])
        _locate(space, rows, tree, picks[start:stop], LOCATE_BLOCK, homes[start:stop], boxes)
        return boxes

    boxes, *others = map_chunks(locate, len(picks), _chunk(space, len(picks), threads), threads)
    for other in others:
        np.minimum(boxes[:, 0], other[:, 0], out=boxes[:, 0])
        np.maximum(boxes[:, 1], other[:, 1], out=boxes[:, 1])
    kernels.enclose(tree.nodes, boxes)
    return tree._replace(boxes=boxes), homes


def sort_by_leaf(
    picks: np.ndarray, homes: np.ndarray, counts: np.ndarray, multiple: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each leaf starts, at a multiple of `multiple`, and the picks at their places."""
    sizes = -(-counts // multiple) * multiple
    starts = np.cumsum(sizes) - sizes
    order = np.empty(sizes.sum(), np.int32)
    kernels.scatter(picks, homes, starts.copy(), order)
    return starts, order


def order_queries(
    space: MetricSpace, queries: Rows, tree: Tree, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The queries sorted by home leaf, so that a batch visits few leaves; and those leaves."""
    count = len(queries.data)
    picks, homes = np.arange(count, dtype=np.int32), np.empty(count, np.int32)

    def locate(start: int, stop: int) -> None:
        _locate(space, queries, tree, picks[start:stop], LOCATE_BLOCK, homes[start:stop], _NO_BOXES)

    map_chunks(locate, count, _chunk(space, count, threads), threads)
    counts = np.bincount(homes)
    return sort_by_leaf(picks, homes, counts, 1)[1], np.arange(len(counts), dtype=np.int32).repeat(counts)
