"""A k-d tree over keys: a few coordinates in which no two points lie further apart than they really do.

The splits come from a sample and only steer rows to leaves. Searches trust just the boxes, which are
measured on the rows themselves.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint32

from nearkin.kernels.metrics.distances import LANES
from nearkin.kernels.metrics.points import (
    EPSILON,
    MetricSpace,
    Rows,
    embed_vector,
    fetch,
    read_vector,
    rows_ahead,
)
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Lanes, Pointer
from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import at, by_reference

MOST_KEYS = 16
MOST_LEVELS = 48
LOCATE_BLOCK = 32
# A leaf is its own `left` and has an infinite `split`, so descending from it stays there.
NODE = np.dtype([("split", "f8"), ("key", "i4"), ("left", "i4")])


class Tree(NamedTuple):
    nodes: np.ndarray  # a right child follows its left sibling; empty if there is no tree
    boxes: np.ndarray  # node x (lowest, highest) x key
    origin: np.ndarray
    directions: np.ndarray  # column x MOST_KEYS; empty if points are their own keys
    key_count: int  # boxes are padded beyond it
    norm: float


@lean
def _project(tree: Tree, point: Pointer, out: Pointer) -> float:
    origin, directions = at(tree.origin), at(tree.directions)
    # Four sums hide the latency of the additions. Points and directions are padded with zeros.
    a = b = c = d = vec.splat(0.0, MOST_KEYS)
    size = vec.splat(0.0, 4)
    for j in range(0, tree.directions.shape[0], 4):
        size += vec.absolute(vec.load(point, j, 4) - vec.load(origin, j, 4))
        a = vec.multiply_add(vec.load(directions, j * MOST_KEYS, MOST_KEYS), point[j] - origin[j], a)
        b = vec.multiply_add(
            vec.load(directions, (j + 1) * MOST_KEYS, MOST_KEYS), point[j + 1] - origin[j + 1], b
        )
        c = vec.multiply_add(
            vec.load(directions, (j + 2) * MOST_KEYS, MOST_KEYS), point[j + 2] - origin[j + 2], c
        )
        d = vec.multiply_add(
            vec.load(directions, (j + 3) * MOST_KEYS, MOST_KEYS), point[j + 3] - origin[j + 3], d
        )
    vec.store(out, 0, a + b + c + d)
    return EPSILON * (tree.directions.shape[0] + 8) * vec.lane_sum(size)


@lean_kernel
def project_all(tree: Tree, points: np.ndarray, keys: np.ndarray) -> None:
    tree = by_reference(tree)
    for i in range(points.shape[0]):
        _project(tree, at(points, i), at(keys, i))


@inline
def write_keys(tree: Tree, point: Pointer, out: Pointer) -> float:
    """Returns a bound on the rounding error of each key."""
    if tree.directions.size:
        return _project(tree, point, out)
    for j in range(0, tree.boxes.shape[2], LANES):
        vec.store(out, j, vec.load(point, j, LANES))
    return 0.0


@inline
def box_gaps(tree: Tree, node: int, keys: Pointer, stride: int, errors: Lanes) -> Lanes:
    """The distances from LANES queries to a node's box, squared if the norm is 2. Keys lie `stride` apart."""
    lowest, highest, total = at(tree.boxes, node, 0), at(tree.boxes, node, 1), vec.splat(0.0, LANES)
    for j in range(tree.key_count):
        key = vec.load(keys, j * stride, LANES)
        gap = vec.maximum(vec.maximum(lowest[j] - key, key - highest[j]) - errors, 0.0)
        if tree.norm == 2:
            total = vec.multiply_add(gap, gap, total)
        else:
            total = total + gap if tree.norm == 1 else vec.maximum(gap, total)
    return total


@inline
def _child(nodes: np.ndarray, node: int, keys: Pointer) -> int:
    record = nodes[uint32(node)]
    return record.left + (keys[record.key] > record.split)


@inline
def home_leaf(nodes: np.ndarray, keys: Pointer) -> int:
    node = 0
    while nodes[node].left != node:
        node = _child(nodes, node, keys)
    return node


@lean_kernel
def locate(
    space: MetricSpace,
    rows: Rows,
    tree: Tree,
    picks: np.ndarray,
    vectors: np.ndarray,
    keys: np.ndarray,
    homes: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Find the leaf of each picked row, and grow the leaf's box around it.

    `keys` has a row for each pick, or LOCATE_BLOCK rows that are used over and over.
    """
    space, rows, tree = by_reference(space), by_reference(rows), by_reference(tree)
    nodes, key_count, ahead = tree.nodes, keys.shape[1], rows_ahead(rows)
    for start in range(0, picks.size, LOCATE_BLOCK):
        count, first = min(LOCATE_BLOCK, picks.size - start), start % keys.shape[0]
        block, home, errors = at(keys, first), at(homes, start), at(vectors, 2)
        for i in range(count):
            if rows.data.shape[1] > 64:
                fetch(rows, picks[min(start + i + ahead, picks.size - 1)])
            read_vector(space, rows, picks[start + i], at(vectors, 0))
            errors[i] = write_keys(
                tree, embed_vector(space, at(vectors, 0), at(vectors, 1))[0], at(keys, first + i)
            )
            home[i] = 0
        # Level by level for the whole block, so that the loads of different rows overlap.
        moved = 1
        while moved:
            moved = 0
            for i in range(count):
                child = _child(nodes, home[i], at(block, i * key_count))
                moved |= child ^ home[i]
                home[i] = child
        for i in range(count if boxes.size else 0):
            lowest, highest = at(boxes, home[i], 0), at(boxes, home[i], 1)
            for j in range(0, key_count, LANES):
                key = vec.load(block, i * key_count + j, LANES)
                vec.store(lowest, j, vec.minimum(key - errors[i], vec.load(lowest, j, LANES)))
                vec.store(highest, j, vec.maximum(key + errors[i], vec.load(highest, j, LANES)))


@inline
def _widest_key(
    keys: np.ndarray, order: np.ndarray, start: int, stop: int, sums: np.ndarray
) -> tuple[int, float]:
    """The key with the largest mean absolute deviation, and its mean, from up to 64 rows."""
    count, key_count = min(stop - start, 64), keys.shape[1]
    for j in range(0, key_count, LANES):
        first = vec.load(at(keys, order[start]), j, LANES)
        mean = spread = vec.splat(0.0, LANES)
        for i in range(start, start + count):
            mean += vec.load(at(keys, order[i]), j, LANES) - first
        mean = first + mean / count
        for i in range(start, start + count):
            spread += vec.absolute(vec.load(at(keys, order[i]), j, LANES) - mean)
        vec.store(at(sums, 0), j, mean)
        vec.store(at(sums, 1), j, spread)
    widest = 0
    for j in range(key_count):
        widest = j if sums[1, j] > sums[1, widest] else widest
    return widest, sums[0, widest]


@lean_kernel
def grow(
    keys: np.ndarray,
    leaf_rows: int,
    order: np.ndarray,
    nodes: np.ndarray,
    spans: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Split shuffled sample rows until leaves are small. Returns the number of nodes."""
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, order.size, 1
    # Depth first, so that leaves with close numbers lie close together. spans[:, 4] is the stack.
    spans[0, 4], top, node_count = 0, 1, 1
    while top:
        top -= 1
        node = spans[top, 4]
        start, stop, level = spans[node, 0], spans[node, 1], spans[node, 2]
        nodes[node].split, nodes[node].key, nodes[node].left = math.inf, 0, node
        if stop - start > leaf_rows and level < MOST_LEVELS and node_count + 2 <= nodes.size:
            # The mean tends to fall between clumps, where a median would cut through one.
            key, split = _widest_key(keys, order, start, stop, sums)
            lower = 0
            for i in range(start, min(stop, start + 64)):
                lower += keys[order[i], key] <= split
            a, b, c = keys[order[start], key], keys[order[start + 1], key], keys[order[start + 2], key]
            # With a heavy tail it would peel off a few rows at a time.
            if not 4 < lower < 60 and stop - start >= 64 and a != b and b != c and a != c:
                split = max(min(a, b), min(max(a, b), c))
            middle, upper = start, 0
            for i in range(start, stop):  # Stable, so that the rows stay shuffled.
                row = order[i]
                is_lower = keys[row, key] <= split
                order[middle], spans[upper, 3] = row, row
                middle, upper = middle + is_lower, upper + 1 - is_lower
            for i in range(upper):
                order[middle + i] = spans[i, 3]
            if start < middle < stop:
                nodes[node].split, nodes[node].key, nodes[node].left = split, key, node_count
                spans[node_count, 0], spans[node_count, 1], spans[node_count, 2] = start, middle, level + 1
                spans[node_count + 1, 0], spans[node_count + 1, 1] = middle, stop
                spans[node_count + 1, 2] = level + 1
                spans[top, 4], spans[top + 1, 4] = node_count + 1, node_count
                top, node_count = top + 2, node_count + 2
    return node_count


@lean_kernel
def enclose(nodes: np.ndarray, boxes: np.ndarray) -> None:
    """Give each inner node the box around its children."""
    for node in range(nodes.size - 1, -1, -1):
        left = nodes[node].left
        for j in range(boxes.shape[2] if left != node else 0):
            boxes[node, 0, j] = min(boxes[left, 0, j], boxes[left + 1, 0, j])
            boxes[node, 1, j] = max(boxes[left, 1, j], boxes[left + 1, 1, j])


@lean_kernel
def scatter(picks: np.ndarray, homes: np.ndarray, cursors: np.ndarray, out: np.ndarray) -> None:
    """Write each pick at its home's cursor, and move the cursor on: the second half of a counting sort."""
    for i in range(picks.size):
        out[cursors[homes[i]]] = picks[i]
        cursors[homes[i]] += 1
