"""All that the dense search kernel reads and writes."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.filters.leaves import Coder, Leaves
from nearkin.kernels.filters.subsets import Selected
from nearkin.kernels.metrics.distances import call_distance
from nearkin.kernels.metrics.points import MetricSpace, Rows, fetch, read_vector
from nearkin.kernels.runtime.pointers import at
from nearkin.kernels.traversal.collector import Answers, Members, Pending, Scale
from nearkin.kernels.traversal.tree import Tree

MOST_SLOTS = 256


class Batch(NamedTuple):
    """Working memory. Unless noted, the first axis is the slot."""

    vectors: np.ndarray  # one more than there are slots, for the row being verified
    points: np.ndarray  # the same memory as `vectors` if the metric has no embedding
    keys: np.ndarray  # key x slot, and a row to work in
    key_errors: np.ndarray
    limits: np.ndarray  # side by side, for the tree
    homes: np.ndarray
    is_regular: np.ndarray
    visitors: np.ndarray  # the slots that visit the current leaf
    reach: np.ndarray  # for each tree level, a bit for each slot that gets that far
    stack: np.ndarray  # (node, level) still to do
    codes: np.ndarray  # by position among a leaf's visitors, like `gauges`
    gauges: np.ndarray
    scores: np.ndarray  # TILE_QUERIES x SCORE_STRIDE
    selected: Selected


class RowLayout(NamedTuple):
    """A segment, ready to search."""

    space: MetricSpace
    rows: Rows
    coder: Coder
    leaves: Leaves
    tree: Tree
    point_error: float
    is_monotone: bool  # whether the filter's order is the metric's, so that upper bounds carry over
    glance: int = 0  # the plug-in that filters rows that have no codes


class Job(NamedTuple):
    layout: RowLayout
    members: Members
    scale: Scale
    answers: Answers
    pending: Pending
    batch: Batch
    stop: np.ndarray

    def fetch(self, row: int) -> None:
        fetch(self.layout.rows, row)

    def exact_distance(self, slot: int, row: int) -> float:
        space, vectors = self.layout.space, self.batch.vectors
        vector = at(vectors, vectors.shape[0] - 1)
        read_vector(space, self.layout.rows, row, vector)
        return call_distance(space.distance, vector, at(vectors, slot), space.width, at(space.settings))
