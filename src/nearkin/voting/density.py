"""How many rows lie around a query, and how densely: by whole leaves where the metric allows."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from nearkin.kernels.models import sums as kernels
from nearkin.kernels.models.sums import BATCH, BLOCK, EXPONENTIAL, GROUP, MARGIN, SUM, Leaves, Profile
from nearkin.search.arrays import aligned_empty, aligned_zeros, checked_dense
from nearkin.search.dense.layout import as_rows
from nearkin.search.dense.tree import grow_tree, sort_by_leaf
from nearkin.search.index import Index
from nearkin.search.memory import require_memory
from nearkin.search.metrics.fitted import fit_metric
from nearkin.search.metrics.formulas import padded
from nearkin.search.metrics.traits import traits_of
from nearkin.search.threads import map_chunks, thread_count
from nearkin.voting.neighbourhood import Neighbourhood, split
from nearkin.voting.polling import map_within

type Kernel = Literal["gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"]
KERNELS: tuple[Kernel, ...] = get_args(Kernel.__value__)  # In the order of their numbers in `kernels`.
_NORMS = {"euclidean": 2.0, "haversine": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_LARGEST = 1e100  # Beyond it, and below its inverse, squares leave float64.
_ROUNDING = 1e-15  # The share of a sum that may always be left out.


def log_volume(kernel: Kernel, width: float, columns: int) -> float:
    """The logarithm of the kernel's integral over Euclidean space."""
    ball = columns * math.log(math.sqrt(math.pi) * width) - math.lgamma(columns / 2 + 1)
    match kernel:
        case "gaussian":
            return columns * math.log(math.sqrt(2 * math.pi) * width)
        case "exponential":
            return ball + math.lgamma(columns + 1)
        case "cosine":  # The series of sin(π/2 (1 - r)), integrated term by term.
            ratios = (math.pi / 2) / (columns + np.arange(1, 25))
            return ball + math.log(np.cumprod(ratios)[::2] @ np.resize([1, -1], 12))
    return ball + math.log(
        {"tophat": 1, "epanechnikov": 2 / (columns + 2), "linear": 1 / (columns + 1)}[kernel]
    )


def _unit_vectors(places: np.ndarray) -> np.ndarray:
    latitudes, longitudes = places.T
    across = np.cos(latitudes)
    return np.column_stack([across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)])


def _in_leaves(points: np.ndarray, weights: np.ndarray, norm: float, is_sphere: bool, threads: int) -> Leaves:
    """The points of some weight, in the leaves of the tree that a search would grow."""
    picks, columns = np.flatnonzero(weights).astype(np.int32), points.shape[1]
    space = fit_metric("euclidean", 2, None, points, is_sparse=False).space
    leaf_rows = max(3 * BLOCK, math.isqrt(len(picks)) // 3, 8 * columns)
    homes = grow_tree(space, as_rows(points), picks, 2, leaf_rows, threads)[1]
    counts = np.bincount(homes)
    starts, order = sort_by_leaf(picks, homes, counts, BLOCK)
    starts, counts = starts[counts > 0], counts[counts > 0]
    sizes = np.diff(starts, append=len(order))
    is_padding = np.arange(len(order)) >= np.repeat(starts + counts, sizes)
    order[is_padding] = np.repeat(order[starts], sizes - counts)
    blocks, order = (
        aligned_empty((len(order) // BLOCK, columns + 1, BLOCK), np.float64),
        order.reshape(-1, BLOCK),
    )
    groups = -(-len(starts) // GROUP)
    # Spare leaves have no blocks, and boxes that nothing reaches.
    boxes, totals = np.full((groups * GROUP, columns, 2), math.inf), np.zeros(groups * GROUP)
    first_blocks = np.append(starts // BLOCK, np.full(len(totals) + 1 - len(starts), len(blocks)))
    kernels.fill_leaves(
        points, weights, order, is_padding.reshape(order.shape), first_blocks, blocks, boxes, totals
    )
    boxes = np.ascontiguousarray(boxes.reshape(groups, GROUP, columns, 2).transpose(0, 2, 3, 1))
    return Leaves(
        blocks, order, first_blocks, boxes, totals, norm, is_sphere, 1e-14 if is_sphere else 1 / _LARGEST
    )


def _radii_of(radii: np.ndarray, queries: np.ndarray | slice) -> np.ndarray:
    return radii[queries] if len(radii) > 1 else radii[0]


def _blank_sums(kind: int, width: float, count: int) -> np.ndarray:
    sums = np.zeros(count, SUM)
    sums["width"], sums["shift"] = width, math.inf if kind <= EXPONENTIAL else 0
    return sums


class _Balls(NamedTuple):
    """Queries as the leaves see them, with their radii less and plus a margin for rounding."""

    leaves: Leaves
    points: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    def among(self, part: slice) -> _Balls:
        own = part if len(self.lows) > 1 else slice(None)
        return _Balls(self.leaves, self.points[part], self.lows[own], self.highs[own])


class Density:
    """Sums over the rows of a dense index that never changes. `weights` go by id."""

    def __init__(self, index: Index, weights: np.ndarray | None = None) -> None:
        self._index, self._is_sphere = index, index.metric == "haversine"
        self._norm = None if index.metric_params or callable(index.metric) else _NORMS.get(index.metric)
        self._unit = 1.0 if weights is None else float(weights.max())
        self._weights = np.ones(len(index)) if weights is None else weights / self._unit
        self._total, self._is_even = float(self._weights.sum()), weights is None
        self._usual_count = self._rows_counted = 0.0

    def counts(self, Q: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Queries x radii: how many rows lie no further. `radii` ascend, in one row or in one for each query.

        For a density without weights.
        """
        counts = np.full((len(Q), radii.shape[1]), -1, np.intp)
        if self._is_crowded(Q, radii) and (balls := self._balls(Q, radii)):
            self._count_by_leaf(balls, counts)
        for column, own in zip(counts.T, radii.T, strict=True):
            if (open_ := np.flatnonzero(column < 0)).size:
                column[open_] = self._index.count(Q[open_], _radii_of(own, open_))
        self._usual_count = counts[:, -1].sum() / len(Q)
        return counts

    def lists(self, Q: np.ndarray, radii: np.ndarray, *, measured: bool) -> list[np.ndarray]:
        """Object arrays of the ids within one column of radii, in any order; if `measured`, of distances."""

        def by_search(which: np.ndarray | slice) -> list[np.ndarray]:
            distances, ids, offsets = self._index.within(Q[which], _radii_of(radii[:, 0], which))
            return [split(each, offsets) for each in (ids, distances)[: 1 + measured]]

        if len(Q) < 256 or not (self._is_crowded(Q, radii) and (balls := self._balls(Q, radii))):
            return by_search(slice(None))
        self._count_by_leaf(balls, counts := np.empty((len(Q), 1), np.intp))
        offsets = np.append(0, np.cumsum(np.maximum(counts, 0)))
        total, rows, queries = offsets[-1], self._index.rows(), self._checked(Q)
        require_memory(
            8 * (1 + measured) * total, f"r takes in {total:,} rows in all", "ask for fewer at a time"
        )
        ids, distances = np.empty(total, np.int64), np.empty(total * measured)
        space = fit_metric(self._index.metric, 2, None, rows, is_sparse=False).space

        def work(part: slice) -> None:
            (leaves, points, _, highs), own = balls.among(part), offsets[part.start : part.stop + 1]
            kernels.list_leaves(leaves, points, highs, own, ids)
            if measured:
                vectors = aligned_zeros((2, padded(space.point_width)), np.float64)
                kernels.measure(space, as_rows(rows), as_rows(queries[part]), own, ids, distances, vectors)

        self._share_out(work, balls.leaves, len(Q))
        lists = [split(each, offsets) for each in (ids, distances)[: 1 + measured]]
        if (open_ := np.flatnonzero(counts < 0)).size:
            for whole, searched in zip(lists, by_search(open_), strict=True):
                whole[open_] = searched
        return lists

    def log_sums(self, Q: np.ndarray, kernel: Kernel, width: float, atol: float, rtol: float) -> np.ndarray:
        """The logarithm of each weighted sum of kernels of volume 1, within `atol + rtol * sum`."""
        scale = math.log(self._unit) - log_volume(kernel, width, self._index.n_features)
        if kernel == "tophat" and self._is_even:  # Whole leaves can then be counted without being read.
            with np.errstate(divide="ignore"):
                return np.log(self.counts(Q, np.nextafter([[width]], 0))[:, 0]) + scale
        log_floor = math.log(atol / self._total) - scale if atol / self._total else -math.inf
        profile = Profile(KERNELS.index(kernel), log_floor, max(rtol, _ROUNDING) / self._total)
        sums = self._sum_by_leaf(Q := self._checked(Q), profile, width)
        if (open_ := np.flatnonzero(np.isnan(sums["total"]))).size:
            sums[open_] = self._sum_by_search(Q[open_], profile, width)
        with np.errstate(divide="ignore"):
            return np.log(sums["total"]) - sums["shift"] + scale

    def _checked(self, Q: np.ndarray) -> np.ndarray:
        return checked_dense(Q, "X", traits_of(self._index.metric).domain, 1, own=False)

    def _points(self, rows: np.ndarray) -> np.ndarray | None:
        """The rows as the leaves hold them, or None if leaves cannot."""
        if self._norm is None or max(float(rows.max()), -float(rows.min())) > _LARGEST:
            return None
        points = np.require(rows, np.float64, ["C", "W"])  # Read-only arrays would compile anew.
        return _unit_vectors(points) if self._is_sphere else points

    @cached_property
    def _leaves(self) -> Leaves | None:
        if self._norm is None or (points := self._points(self._index.rows())) is None:
            return None
        return _in_leaves(
            points, self._weights, self._norm, self._is_sphere, thread_count(self._index.n_jobs)
        )

    def _share_out(self, work: Callable[[slice], None], leaves: Leaves, count: int) -> None:
        threads = thread_count(self._index.n_jobs) if count * leaves.blocks.size > 1e6 else 1
        # Short enough for Ctrl-C even if every leaf is read, and for the threads to finish together.
        batches = min(4 * 10**9 // (BATCH * leaves.blocks.size), count // (BATCH * 8 * threads), 100)
        map_chunks(lambda start, stop: work(slice(start, stop)), count, BATCH * max(1, batches), threads)

    def _is_crowded(self, Q: np.ndarray, radii: np.ndarray) -> bool:
        """A search verifies each row that it finds. Leaves take time to fill, and wide ones prune little."""
        index, step = self._index, len(Q) // 32
        if step >= 8 and self._norm:
            sample = slice(None, None, step)
            self._usual_count = index.count(self._checked(Q)[sample], _radii_of(radii[:, -1], sample)).mean()
        found = self._usual_count * radii.shape[1]
        self._rows_counted += found * len(Q)
        enough = 80 if index.n_features <= 4 else len(index) * index.n_features / 500
        return found > enough and found * len(Q) > 2000 and self._rows_counted > 3 * len(index)

    def _balls(self, Q: np.ndarray, radii: np.ndarray) -> _Balls | None:
        if (leaves := self._leaves) is None or (points := self._points(self._checked(Q))) is None:
            return None
        radii, power = np.minimum(radii, _LARGEST**1.5), 2 if leaves.norm == 2 else 1
        if self._is_sphere:
            radii = 2 * np.sin(np.minimum(radii, math.pi) / 2)
        lows = np.maximum(radii * (1 - MARGIN) - leaves.margin, 0)
        return _Balls(leaves, points, lows**power, (radii * (1 + MARGIN) + leaves.margin) ** power)

    def _count_by_leaf(self, balls: _Balls, counts: np.ndarray) -> None:
        """Fill in the counts, or -1 for those that take a search."""

        def work(part: slice) -> None:
            tallies = np.zeros((part.stop - part.start, 3, counts.shape[1] + 1), np.int64)
            kernels.count_leaves(*balls.among(part), tallies, np.empty(2 * GROUP))
            counts[part] = tallies[:, 0, :-1]

        self._share_out(work, balls.leaves, len(counts))

    def _sum_by_leaf(self, Q: np.ndarray, profile: Profile, width: float) -> np.ndarray:
        """Each query's sum, or a total of NaN where it takes a search."""
        sums, leaves, points = _blank_sums(profile.kind, width, len(Q)), self._leaves, self._points(Q)
        if leaves is None or points is None or width < 1e6 * leaves.margin:
            sums["total"] = math.nan
            return sums

        def work(part: slice) -> None:
            kernels.sum_leaves(leaves, profile, points[part], sums[part], np.empty(BLOCK))

        self._share_out(work, leaves, len(Q))
        return sums

    def _sum_by_search(self, Q: np.ndarray, profile: Profile, width: float) -> np.ndarray:
        radii: float | np.ndarray = width
        if profile.kind <= EXPONENTIAL:
            # The nearest row gives a floor for the sum, and so a distance beyond which rows are lost in it.
            (distances, ids), power = self._index.search(Q, 1), 1 if profile.kind == EXPONENTIAL else 2
            with np.errstate(divide="ignore", over="ignore"):
                exponents = (distances / width) ** power / power - np.log(profile.share * self._weights[ids])
            reach = width * (power * np.clip(exponents, 0, max(0, -profile.log_floor))) ** (1 / power)
            radii = np.maximum(reach * (1 + 1e-12), distances).ravel()

        def reduce(found: Neighbourhood) -> np.ndarray:
            found = found.keep(self._weights[found.ids] > 0)
            sums = _blank_sums(profile.kind, width, found.n_queries)
            kernels.sum_found(profile.kind, found.distances, self._weights[found.ids], found.offsets, sums)
            return sums

        return map_within(self._index, Q, radii, reduce)
