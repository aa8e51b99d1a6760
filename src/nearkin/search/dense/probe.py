"""Estimate from a small sample how rows lie around the queries."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.filters.codes import BYTE_LEVELS
from nearkin.kernels.filters.tiles import BYTE_DOT, SHORT_DOT
from nearkin.kernels.metrics.points import MetricSpace
from nearkin.search.dense.layout import as_rows
from nearkin.search.dense.tree import sample_points

_ROWS, _QUERIES, _NEIGHBOURS = 256, 5, 8


class Geometry(NamedTuple):
    dimension: float  # how many dimensions the rows fill around a point
    contrast: float  # a typical row's distance over the k-th neighbour's
    # How many further rows cannot be told from neighbours by 8-bit and 16-bit codes on one common frame.
    blurred: float
    finely_blurred: float


def _middle(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])


def _typical_reach(points: np.ndarray, among: np.ndarray) -> float:
    """How far the points usually get from the middle of `among`, in their farthest column."""
    return _middle(np.abs(points[:15] - np.sort(among[:15], axis=0)[7]).max(axis=1))


def _blur_widths(points: np.ndarray, norm: float, typical: np.ndarray) -> np.ndarray:
    """By how much 8-bit codes blur a distance, or its square if the norm is 2."""
    width = points.shape[1]
    step = _typical_reach(points, points) / 127
    if norm == 2:
        return 8 * (127 / BYTE_LEVELS) * step * math.sqrt(width / 12) * typical
    return np.full_like(typical, step * (2 * width if norm == 1 else 4))


def _refinement(width: int) -> float:
    return SHORT_DOT.levels(width) / BYTE_DOT.levels(width)


def _measure(points: np.ndarray, probes: np.ndarray, norm: float, rows: int, k: int) -> Geometry:
    distances = np.array([np.linalg.norm(points - probe, norm, axis=1) for probe in probes])
    distances = np.sort(np.where(distances > 0, distances, np.inf))  # Copies say nothing about the shape.
    nearest = distances[:, :_NEIGHBOURS]
    typical = distances[np.arange(len(probes)), np.isfinite(distances).sum(axis=1) // 2]
    # The maximum-likelihood estimate, given that about r ** dimension rows lie within a radius r.
    ratios = nearest[:, -1:] / nearest[:, :-1]
    dimension = 1 / max(np.log(np.where(np.isfinite(ratios), ratios, math.e)).mean(), 0.01)
    kth, power = nearest[:, 0] * (k / rows * _ROWS) ** (1 / dimension), 2 if norm == 2 else 1

    def blurred(widths: np.ndarray) -> float:
        reach = (kth**power + widths) ** (1 / power)
        # Below what the sample can resolve, the dimension says how the count grows.
        seen = (distances < reach[:, None]).sum(axis=1) * rows / _ROWS
        grown = np.fmin(k * (reach / kth) ** dimension, 3 * rows / _ROWS)
        return max(_middle(np.where(seen > 3 * rows / _ROWS, seen, grown)) - k, 0)

    widths = _blur_widths(points, norm, typical)
    contrast = _middle(np.where(np.isfinite(typical / kth), typical / kth, 1))
    return Geometry(
        float(dimension), contrast, blurred(widths), blurred(widths / _refinement(points.shape[1]))
    )


@np.errstate(all="ignore")
def probe(space: MetricSpace, norm: float, matrix: np.ndarray, queries: np.ndarray, k: int) -> Geometry:
    def sample(source: np.ndarray, size: int) -> np.ndarray:
        picks = (np.arange(size) * 0.618034 % 1 * len(source)).astype(np.int32)
        return sample_points(space, as_rows(source), picks)[:, : space.point_width]

    points = sample(matrix, _ROWS)
    around_rows = _measure(points, points[-_QUERIES:], norm, len(matrix), k)
    if not len(queries):
        return around_rows
    probes = sample(queries, _QUERIES)
    # Codes clip a far query, and a largest gap between clipped values tells few rows apart.
    if norm == math.inf and _typical_reach(probes, points) > 3 * _typical_reach(points, points):
        return around_rows._replace(blurred=len(matrix) / 2)
    # In a few dimensions, boxes prune wherever the queries lie.
    if around_rows.dimension < 6 or space.point_width <= 8:
        return around_rows
    return _measure(points, probes, norm, len(matrix), k)._replace(dimension=around_rows.dimension)
