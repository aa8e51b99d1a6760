"""Choose between the exact loop, the scan and the tree. A poor choice costs time, never correctness.

Costs are nanoseconds of one core, fitted on a Zen 5. Only their ratios matter.
"""

import math
from typing import Literal

import numpy as np

from nearkin.kernels.filters.tiles import BYTE_DOT, MOST_COLUMNS, SHORT_DOT
from nearkin.kernels.runtime import cpu
from nearkin.kernels.traversal.tree import MOST_KEYS
from nearkin.search.arrays import is_read_only_map
from nearkin.search.dense.layout import SCAN_LEAF_ROWS, choose_step, code_bytes
from nearkin.search.dense.probe import probe
from nearkin.search.metrics.fitted import Metric
from nearkin.search.protocols import Plan

type Method = Literal["auto", "scan", "tree"]
_NARROWNESS = 64 // cpu.REGISTER_BYTES
_BY_EFFORT = ("loop", "scan", "tree")


def _effort(plan: Plan) -> tuple[int, bool, bool]:
    is_filtered_best = plan.glances if plan.method == "loop" else not plan.glances
    return _BY_EFFORT.index(plan.method), is_filtered_best, plan.has_fine_codes


def improves_on(plan: Plan, built: Plan) -> bool:
    return _effort(plan) > _effort(built)


def _verify_row(matrix: np.ndarray) -> float:
    return 12 + 0.25 * matrix.shape[1]


def _glance_row(metric: Metric, matrix: np.ndarray) -> float:
    has_glance = metric.formula and metric.formula.glance and matrix.shape[1] <= MOST_COLUMNS
    return (
        1.8 + matrix.shape[1] * (0.022 if matrix.dtype == np.float32 else 0.045) if has_glance else math.inf
    )


def loop_plan(metric: Metric, matrix: np.ndarray, rows: int, query_count: int, k: int, reason: str) -> Plan:
    """Read some of the rows as they are stored. Only a job of some size is worth compiling a glance for."""
    verifying = rows * _verify_row(matrix)
    glancing = rows * _glance_row(metric, matrix) + k * (50 + 2 * _verify_row(matrix))
    glances = glancing < verifying and query_count * len(matrix) > 5000
    return Plan("loop", reason, (glancing if glances else verifying) / 1e9, glances=glances)


def _leaf_rows(dimension: float, rows: int, width: int, k: int) -> int:
    """Small leaves prune better, but each visit codes the query again, and dimensions multiply visits."""
    wanted = max(180 * 2 ** (dimension / 4), 4 * k)
    return int(max(min(wanted, 4096, rows / 16), 128, min(512, 4 * width)))


def choose(
    metric: Metric, matrix: np.ndarray, queries: np.ndarray, query_count: int, k: int, method: Method
) -> Plan:
    """`query_count` includes earlier searches, so that an index in steady use earns its tree."""
    (rows, width), step = matrix.shape, choose_step(metric, matrix)
    verify_row = _verify_row(matrix)
    loop = rows * verify_row
    if step is None:
        return Plan("loop", "this metric has no filter", loop / 1e9)
    collect, tiles = (
        150 + k * (50 + verify_row),
        rows * (0.05 + 0.0025 * code_bytes(step, width)) * _NARROWNESS,
    )
    scan_build = 60_000 + 270 * width + rows * (25 + 0.5 * width)
    uncoded = loop_plan(
        metric, matrix, rows, query_count, k, "the search is too small to repay coding the rows"
    )
    if method == "auto" and query_count * (uncoded.query_seconds * 1e9 - tiles - k * verify_row) < scan_build:
        return uncoded
    if not step.norm:
        return Plan("scan", "boxes cannot bound this metric, so it has no tree", (tiles + collect) / 1e9)
    tree_build = 200_000 + rows * (14 + 3 * min(width, MOST_KEYS))
    tree_build += (500_000 + 8000 * width + rows * width) * (width > MOST_KEYS)
    if method != "tree" and (
        rows < 512 or query_count * (tiles + loop / 20) < tree_build + 4000 * (width + 60)
    ):
        reason = "there are too few rows or queries to repay a tree"
        return Plan("scan", reason, (tiles + collect) / 1e9, 0, width <= 4 or rows < 2 * width)

    shape = probe(metric.space, step.norm, matrix, queries, k)
    blurred = shape.finely_blurred if step is SHORT_DOT else shape.blurred
    # A memory map is there to save memory, so wide rows keep their small codes.
    may_refine = step is BYTE_DOT and not (width > 32 and is_read_only_map(matrix))
    blurred_row = verify_row + 40
    scan, fine_scan = tiles + blurred * blurred_row, 2 * tiles + shape.finely_blurred * blurred_row
    is_fine = bool(may_refine and fine_scan < scan)
    # At a very high contrast the sample misjudges the blur, and a wrong scan is the costlier error.
    scan = (fine_scan if is_fine else scan) + loop / 50 * (shape.contrast > 20)
    # Wide rows gain from a lower contrast, since a skipped leaf saves them more than a visit adds.
    visited_share = min(1.0, ((2.2 if width < 100 else 1.7) / max(shape.contrast, 1)) ** 1.6)
    tree = 1.15 * visited_share * tiles * (1 + is_fine) + (not is_fine) * min(blurred / 2, 300) * blurred_row
    finding = (
        f"the rows fill about {math.ceil(min(shape.dimension, width))} dimensions, "
        f"and a typical row is {shape.contrast:.2g} times as far as a neighbour"
    )
    if method == "scan" or (method == "auto" and query_count * (scan - tree) < tree_build):
        reason = f"{finding}: a tree would not pay off over {query_count:,} queries"
        return Plan(
            "scan", "it was asked for" if method == "scan" else reason, (scan + collect) / 1e9, 0, is_fine
        )
    reason = "it was asked for" if method == "tree" else f"{finding}: a tree can skip rows"
    # In few dimensions, neighbours lie close together even by the measure of a leaf.
    is_fine |= may_refine and shape.dimension < 6 and width <= 128
    leaf_rows = _leaf_rows(shape.dimension, rows, width, k)
    glancing = max(leaf_rows, visited_share * rows) * (10 + _glance_row(metric, matrix))
    if (
        shape.dimension < 6
        and shape.contrast > 20
        and width >= 16
        and query_count * glancing < 2.5 * scan_build
    ):
        return Plan("tree", reason, (glancing + collect) / 1e9, leaf_rows // 2, glances=True)
    return Plan("tree", reason, (tree + collect) / 1e9, leaf_rows, is_fine)


def is_small_subset(
    plan: Plan | None, metric: Metric, matrix: np.ndarray, live: int, query_count: int, k: int
) -> bool:
    """Whether reading the live rows themselves takes less than picking them out of the codes."""
    (passed, width), leaf_rows, sharing = matrix.shape, plan.leaf_rows if plan else 0, min(query_count, 200)
    if leaf_rows and width <= 8:  # A tree stops where it has found k of them.
        passed = min(passed, 4 * (leaf_rows + k * passed // live))
    picking = passed * 0.05 + min(passed * (0.1 + 0.025 * width), live * (10 + width))
    visiting = (1 + passed / (leaf_rows or SCAN_LEAF_ROWS)) * (150 + width)
    fetching = live * (4 + 0.04 * width * matrix.itemsize)
    reading = live * min(_verify_row(matrix), _glance_row(metric, matrix))
    return fetching / sharing + reading < picking / sharing + visiting + 100 * k
