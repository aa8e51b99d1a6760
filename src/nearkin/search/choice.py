"""Choose between the exact loop, the scan and the tree. A poor choice costs time, never correctness.

Costs are nanoseconds of one core, fitted on a Zen 5. Only their ratios matter.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.tiles import Step
from nearkin.kernels.tree import MOST_KEYS
from nearkin.search.layout import as_rows, code_bytes
from nearkin.search.metrics import Metric
from nearkin.search.tree import sample_points

_PROBE_ROWS, _PROBE_QUERIES, _PROBE_NEIGHBOURS = 256, 6, 8
_PROBE_COST = 250_000
_BY_EFFORT = ("loop", "scan", "tree")


class Plan(NamedTuple):
    """How a search runs, and why."""

    method: str
    reason: str
    leaf_rows: int = 0  # of the tree
    needs_fine_codes: bool = False
    query_seconds: float = 0.0  # a rough estimate, for one query on one core

    def improves_on(self, built: "Plan") -> bool:
        return _BY_EFFORT.index(self.method) > _BY_EFFORT.index(built.method)


class _Geometry(NamedTuple):
    dimension: float  # how many dimensions the rows fill around a point
    contrast: float  # a typical row's distance over the k-th neighbour's
    blurred_share: float  # of the rows, which codes on one common frame cannot tell from neighbours


@np.errstate(all="ignore")
def _geometry(points: np.ndarray, probes: np.ndarray, norm: float, share_wanted: float) -> _Geometry:
    distances = np.array([np.linalg.norm(points - probe, norm, axis=1) for probe in probes])
    distances = np.sort(np.where(distances > 0, distances, np.inf))  # Copies say nothing about the shape.
    nearest, typical = distances[:, :_PROBE_NEIGHBOURS], distances[:, distances.shape[1] // 2]
    # The maximum-likelihood estimate: within a radius r lie about r ** dimension rows.
    growth = np.nan_to_num(np.log(nearest[:, -1:] / nearest[:, :-1]), nan=1, posinf=1).mean()
    kth = nearest[:, 0] * (share_wanted * len(points)) ** growth
    contrast = np.sort(np.nan_to_num(typical / kth, nan=1))[len(probes) // 2]
    power = 2 if norm == 2 else 1
    is_blurred = (distances / typical[:, None]) ** power < ((kth / typical) ** power + 0.02)[:, None]
    return _Geometry(1 / max(growth, 0.01), float(contrast), float(is_blurred.mean()))


def _probe(metric: Metric, step: Step, matrix: np.ndarray, queries: np.ndarray, k: int) -> _Geometry:
    def sample(source: np.ndarray, size: int) -> np.ndarray:
        picks = np.arange(size) * 0.618034 % 1 * len(source)
        return sample_points(metric.space, as_rows(source), picks.astype(np.int32))

    points = sample(matrix, _PROBE_ROWS)
    around_rows = _geometry(points, points[:_PROBE_QUERIES], step.norm, k / len(matrix))
    # In a few dimensions, boxes prune wherever the queries lie.
    if around_rows.dimension < 6 or not len(queries):
        return around_rows
    around_queries = _geometry(points, sample(queries, _PROBE_QUERIES), step.norm, k / len(matrix))
    return around_queries._replace(dimension=around_rows.dimension)


def _leaf_rows(dimension: float, rows: int, width: int, k: int) -> int:
    """Small leaves prune better, but each visit codes the query again, and dimensions multiply visits."""
    wanted = max(128 * 2 ** (dimension / 4), 4 * k)
    return int(max(min(wanted, 4096, rows / 16), 128, min(512, 4 * width)))


def choose(
    metric: Metric,
    step: Step | None,
    matrix: np.ndarray,
    queries: np.ndarray,
    query_count: int,
    k: int,
    method: str,
) -> Plan:
    """`query_count` includes earlier searches, so that an index in steady use earns its tree."""
    rows, width = matrix.shape
    verify_row = 12 + 0.2 * width
    loop_query, collect = rows * verify_row, 150 + 60 * k
    if step is None:
        return Plan("loop", "this metric has no filter", query_seconds=loop_query / 1e9)
    scan_build = 60_000 + 10 * width * 27 + rows * (25 + 0.5 * width)
    scan_query = rows * (0.07 + 0.0025 * code_bytes(step, width))
    if method == "auto" and query_count * (loop_query - scan_query - k * verify_row) < scan_build:
        return Plan(
            "loop", "the search is too small to repay coding the rows", query_seconds=loop_query / 1e9
        )

    def scan(reason: str) -> Plan:
        return Plan("scan", reason, 0, width <= 4, (scan_query + collect) / 1e9)

    if method == "scan" or not step.norm:
        return scan(
            "it was asked for" if method == "scan" else "boxes cannot bound this metric, so it has no tree"
        )
    tree_build = 200_000 + rows * 20 + (500_000 + 15_000 * width + rows * (40 + width)) * (width > MOST_KEYS)
    if method == "auto" and (
        rows < 512 or query_count * (scan_query + loop_query / 20) < tree_build + _PROBE_COST
    ):
        return scan("there are too few rows or queries to repay a tree")
    shape = _probe(metric, step, matrix, queries, k)
    visited_share = min(1.0, (2.0 / max(shape.contrast, 1)) ** 1.6)
    saving = scan_query * (1 - visited_share) + loop_query * shape.blurred_share
    finding = (
        f"the rows fill about {math.ceil(min(shape.dimension, width))} dimensions, "
        f"and a typical row is {shape.contrast:.2g} times as far as a neighbour"
    )
    if method == "auto" and query_count * saving < tree_build:
        return scan(f"{finding}: a tree would not pay off over {query_count:,} queries")
    reason = "it was asked for" if method == "tree" else f"{finding}: a tree can skip rows"
    return Plan(
        "tree",
        reason,
        _leaf_rows(shape.dimension, rows, width, k),
        # In few dimensions, neighbours lie close together even by the measure of a leaf.
        shape.dimension < 5 and width <= 128,
        (scan_query * visited_share + collect) / 1e9,
    )
