"""Search a segment at a stated recall: by its lists where that pays, and otherwise exactly."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.traversal.collector import Members
from nearkin.kernels.traversal.lists import LEAST_EVIDENCE
from nearkin.search.dense.choice import Method, choose
from nearkin.search.dense.layout import as_rows, choose_step, distinct_rows
from nearkin.search.dense.searcher import DenseSearcher
from nearkin.search.dense.tree import sample_points
from nearkin.search.lists.calibration import TRIAL_ROWS, Calibration, calibrate
from nearkin.search.lists.clusters import MOST_LISTS, Clusters, cluster
from nearkin.search.lists.reading import ListReader
from nearkin.search.metrics.fitted import Metric
from nearkin.search.protocols import Plan, SegmentSearcher
from nearkin.search.request import Request
from nearkin.search.threads import ProcessLock

_LEAST_ROWS = 8192
_MOST_SHARE_READ = 0.6
_STEADY_QUERIES = 10_000_000


def has_lists(metric: Metric) -> bool:
    """Whether this metric can be searched at a stated recall."""
    if metric.name == "minkowski":
        return metric.params == {"p": 2} if "w" not in metric.params else False
    return metric.name in ("euclidean", "sqeuclidean", "cosine", "inner_product") and not metric.params


class _Learned(NamedTuple):
    clusters: Clusters
    calibration: Calibration


def _restored(saved: Mapping[str, Any], shape: tuple[int, ...]) -> _Learned:
    """Checked, since kernels trust these arrays and they may come from a file."""
    centres, spreads = (np.array(saved[name], np.float64, order="C") for name in ("centres", "spreads"))
    homes = np.array(saved["homes"], np.int32)
    if not (
        (centres.shape, spreads.ndim, homes.shape) == ((spreads.size, shape[1]), 1, shape[:1])
        and 0 <= homes.min() <= homes.max() < spreads.size <= MOST_LISTS
        and np.isfinite(centres).all()
    ):
        raise ValueError("the stored clusters do not match the stored rows")
    depths, most_doubts = np.array([saved["depths"], saved["most_doubts"]], np.float64)
    calibration = Calibration(
        depths, most_doubts, max(int(saved["first_round"]), 1), float(saved["share_read"])
    )
    return _Learned(Clusters(centres, spreads, homes), calibration)


class ListSearcher(SegmentSearcher):
    """Whether a search is exact depends on the rows, k and the subset, never on the queries so far."""

    def __init__(
        self,
        metric: Metric,
        matrix: np.ndarray,
        method: Method,
        recall: float,
        saved: Mapping[str, Any] | None,
    ) -> None:
        self._metric, self._matrix, self._recall = metric, matrix, recall
        self._exact = DenseSearcher(metric, matrix, method)
        self._learned = _restored(saved, matrix.shape) if saved and "centres" in saved else None
        self._why_exact = str(saved["why_exact"]) if saved and not self._learned else ""
        self._reader: ListReader | None = None
        self._building = ProcessLock()

    def _useful_share(self) -> float:
        """The share of the lists at which reading them takes about as long as the exact search."""
        (rows, width), matrix = self._matrix.shape, self._matrix
        exact = choose(self._metric, matrix, matrix[:0], _STEADY_QUERIES, LEAST_EVIDENCE, "auto")
        routing, reading = 1500 + 6 * width, rows * (0.25 + 0.0035 * width)  # nanoseconds, as in `choose`
        return min((1e9 * exact.query_seconds - routing) / reading, _MOST_SHARE_READ)

    def _learn(self, copies: tuple[np.ndarray, ...], threads: int) -> ListReader | None:
        metric, matrix, picks = self._metric, self._matrix, copies[0]
        if len(picks) < _LEAST_ROWS or choose_step(metric, matrix) is None:
            self._why_exact = "there are too few distinct rows to skip any"
            return None
        if (useful_share := self._useful_share()) < 0.01:
            self._why_exact = "the exact search already skips most rows"
            return None
        shuffled = np.random.default_rng(0).permutation(picks)
        # Centres have nothing to be nearest to under a product, so its rows are grouped by distance.
        grouping = Metric("euclidean", metric.width) if metric.traits.may_be_negative else metric
        clusters = cluster(grouping, matrix, shuffled, threads)
        reader = ListReader(metric, matrix, clusters, copies, threads)
        trial_rows = shuffled[-TRIAL_ROWS:]  # The centres were learned from the other end.
        points = sample_points(metric.space, as_rows(matrix), trial_rows)[:, : metric.width].copy()
        calibration = calibrate(
            reader, points, trial_rows.astype(np.int64), self._recall, useful_share, threads
        )
        if calibration is None:
            self._why_exact = "that recall needs too many of the rows for skipping to pay"
            return None
        self._learned = _Learned(clusters, calibration)
        return reader

    def _ready(self, threads: int) -> ListReader | None:
        if self._reader is None and not self._why_exact:
            with self._building:
                if self._reader is None and not self._why_exact:
                    copies = distinct_rows(self._matrix)
                    reader: ListReader | None
                    if self._learned:
                        reader = ListReader(
                            self._metric, self._matrix, self._learned.clusters, copies, threads
                        )
                    else:
                        reader = self._learn(copies, threads)
                    if reader:
                        self._exact.adopt(reader.layout, reader.next_copy)
                    self._reader = reader
        return self._reader

    def build(self, threads: int) -> None:
        if not self._ready(threads):
            self._exact.build(threads)

    def plan(self, queries: np.ndarray, k: int) -> Plan:
        if self._ready(1) and self._learned and self._learned.calibration.effort(k, len(self._matrix)):
            clusters, calibration = self._learned
            return Plan(
                "lists",
                f"a query like the rows finds its {LEAST_EVIDENCE} nearest at a recall of {self._recall:g} "
                f"in about {calibration.share_read:.1%} of the {len(clusters.centres):,} lists",
            )
        plan = self._exact.plan(queries, k)
        return plan._replace(reason=f"{self._why_exact or 'k is too large to skip rows'}, and {plan.reason}")

    def search(self, request: Request, members: Members) -> None:
        reader = None if request.answers.radii.size else self._ready(request.threads)
        k, learned = request.answers.ids.shape[1], self._learned
        if reader and learned and (effort := learned.calibration.effort(k, members.live_count)):
            reader.search(request, members, effort)
        else:
            self._exact.search(request, members)

    def export(self, members: Members) -> dict[str, Any] | None:
        """Clusters the rows if no search has yet, since those that are removed would not be there later."""
        if not self._learned:
            self._ready(1)
        if not self._learned:
            return {"why_exact": self._why_exact}
        (centres, spreads, homes), calibration = self._learned
        homes = homes[members.is_live] if members.is_live.size else homes
        return {
            "centres": centres,
            "spreads": spreads,
            "homes": homes.astype(np.uint16),
            **calibration._asdict(),
        }
