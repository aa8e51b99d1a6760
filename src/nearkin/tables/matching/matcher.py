"""The rows of a table, ready to be searched for those most like others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy from scipy.sparse import vstack

from nearkin.kernels.models.matches import Lists, Search, Side, rank
from nearkin.search.index import Index
from nearkin.search.memory import require_memory
from nearkin.search.threads import map_chunks, thread_count
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column
from nearkin.tables.encoding.memory import row_hashes
from nearkin.tables.matching.choosing import choose_facets
from nearkin.tables.matching.facets import Facet, Placed
from nearkin.tables.matching.layout import BLANK, doubled, laid_out
from nearkin.tables.results import Decision
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table

ALWAYS_EXACT = 50_000  # Rows open to a query.
BUDGET = 10_000  # Among more rows, the entries of its lists that a query reads.
OWN_INDEX = 16  # So many queries with the same blanks get an index of their own,
INDEX_CELLS = 40_000_000  # while all indexes hold fewer numbers than this.
FEW_ROWS = 128  # These are all measured, with no index.
BATCH_ROWS, BATCH_CELLS = 16_384, 4_000_000


class Matches(NamedTuple):
    """Queries x k, nearest first. Where there are fewer matches, the rest are -1 at an infinite distance."""

    distances: np.ndarray
    ids: np.ndarray
    findings: list[Finding]


class _Built(NamedTuple):
    """Stored rows stand in the order of their groups, so that each group is a range."""

    ids: np.ndarray
    places: np.ndarray  # The inverse of `ids`.
    groups: np.ndarray
    side: Side
    lists: Lists
    off_centre: np.ndarray  # The axes that an index must double to ask nothing of them.
    reach: np.ndarray
    indexes: dict[tuple[int, bytes, bytes], Index]  # By a group's start, and the axes dropped and doubled.


@dataclass(frozen=True, eq=False)
class Matcher:
    settings: Settings
    columns: list[Column]
    facets: list[Facet]
    same: list[str]
    rows: Table
    findings: list[Finding]
    is_named: bool = True

    @classmethod
    def of(cls, table: Table, settings: Settings, same: Sequence[str] = (), *, is_named: bool = True) -> Self:
        same = list(dict.fromkeys(map(table.find, same)))
        columns, facets, findings = choose_facets(table, settings, same)
        wanted = {*same, *(facet.column.name for facet in facets)}
        rows = table.select([name for name in table.names if name in wanted])
        return cls(settings, columns, facets, same, rows, findings, is_named)

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def decisions(self) -> list[Decision]:
        pairs = np.random.default_rng(self.settings.random_state).integers(len(self), size=(2, 1000))
        these, those = map(self.rows.take, pairs)
        gaps = {}
        for facet, asked, stored in zip(
            self.facets, self._placed(these, asking=True), self._placed(those), strict=True
        ):
            total = np.nansum(np.abs(asked.points - stored.points))
            if asked.sets is not None and stored.sets is not None:
                total += np.square(asked.sets.data).sum() - asked.sets.multiply(stored.sets).sum()
            gaps[facet.column.name] = facet.weight * max(float(total), 1e-9)
        return [
            Decision(
                each.name,
                each.kind,
                each.used,
                self._note(each),
                gaps.get(each.name, 0.0) / sum(gaps.values()),
            )
            for each in self.columns
        ]

    def _note(self, column: Column) -> str:
        facet = next((each for each in self.facets if each.column.name == column.name), None)
        return facet.describe() if facet else column.note or "given no weight"

    def _cells(self, table: Table, column: Column) -> Cells:
        cells = Cells(table, table.find(column.name), self.settings)
        if pa.types.is_nested(cells.cells.type) and not column.takes_lists and len(table):
            raise cells.error(0, "but it takes a single value for each row")
        return cells

    def _placed(self, table: Table, *, asking: bool = False) -> list[Placed]:
        return [facet.place(self._cells(table, facet.column), asking=asking) for facet in self.facets]

    def _groups(self, table: Table) -> np.ndarray:
        read = [each.read(self._cells(table, each))[0] for each in self.columns if each.name in self.same]
        return row_hashes(np.column_stack([np.zeros(len(table)), *read]), range(len(read) + 1))

    def batch_size(self, k: int) -> int:
        return int(
            np.clip(
                BATCH_CELLS // (k + 8 * len(self.facets) + self.rows.cells.nbytes // len(self)), 1, BATCH_ROWS
            )
        )

    @cached_property
    def _built(self) -> _Built:
        groups = self._groups(self.rows)
        ids = np.argsort(groups, kind="stable")
        parts = map_chunks(
            lambda start, stop: laid_out(self.facets, self._placed(self.rows.take(ids[start:stop]))),
            len(self), self.batch_size(0), thread_count(self.settings.n_jobs),
        )  # fmt: skip
        laid = parts[0]._replace(
            points=np.vstack([each.points for each in parts]),
            sets=vstack([each.sets for each in parts], "csr"),
        )
        del parts
        by_slot = laid.sets.tocsc()
        lists = Lists(
            by_slot.indptr.astype(np.int64),
            by_slot.indices.astype(np.int32, copy=False),
            by_slot.data,
            laid.ends,
        )
        off_centre = np.array([*(not facet.is_centred for facet in self.facets), False])[laid.owners]
        reach = np.maximum(laid.points.max(axis=0), -laid.points.min(axis=0)) / 2
        return _Built(ids, ids.argsort(), groups[ids], laid.side, lists, off_centre, reach, {})

    @property
    def may_miss(self) -> bool:
        """Whether a search that is not `exact` reads only a part of some lists."""
        built = self._built
        return len(built.lists.starts) > 1 and int(np.unique_counts(built.groups).counts.max()) > ALWAYS_EXACT

    def each_batch(self, table: Table | None, k: int, *, exact: bool = False) -> Iterator[Matches]:
        """The matches of successive rows of `table`, or of each stored row among the others."""
        asked, size = self.rows if table is None else table, self.batch_size(k)
        for start in range(0, len(asked), size):
            rows = np.arange(start, min(start + size, len(asked)))
            own = self._built.places[rows] if table is None else np.full(len(rows), -1)
            yield self._matches(asked if len(rows) == len(asked) else asked.take(rows), own, k, exact)

    def search(self, table: Table | None, k: int, *, exact: bool = False) -> Matches:
        count, done, findings = len(self.rows if table is None else table), 0, []
        require_memory(
            16 * count * k, f"{count:,} rows ask for {k:,} matches each", "ask for fewer at a time"
        )
        distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)
        for batch in self.each_batch(table, k, exact=exact):
            rows = slice(done, done := done + len(batch.ids))
            distances[rows], ids[rows] = batch.distances, batch.ids
            findings += batch.findings
        return Matches(distances, ids, findings)

    def _matches(self, table: Table, own: np.ndarray, k: int, exact: bool) -> Matches:
        built, placed, groups = self._built, self._placed(table, asking=True), self._groups(table)
        asked = laid_out(self.facets, placed).side
        pairs = list(zip(self.facets, placed, strict=True))
        told = np.asarray(sum(facet.weight * ~each.gaps for facet, each in pairs))
        # With no stored gaps there is no axis for them, and a blank adds the same to every distance.
        blanks = sum(BLANK * facet.weight * (each.gaps & (not facet.has_gaps)) for facet, each in pairs)
        ranges = np.column_stack([built.groups.searchsorted(groups, side) for side in ("left", "right")])
        ranges[told == 0] = 0  # A blank row is like no other.
        sizes, threads = ranges[:, 1] - ranges[:, 0], thread_count(self.settings.n_jobs)
        distances, found = np.full((len(table), k), np.inf), np.full((len(table), k), -1)
        is_indexed = sizes > max(FEW_ROWS, k + 1)
        nearest = np.zeros((len(table), k + 1), np.int64)
        indexed = np.flatnonzero(is_indexed)[np.argsort(ranges[is_indexed, 0], kind="stable")]
        for rows in (
            np.split(indexed, np.flatnonzero(np.diff(ranges[indexed, 0])) + 1) if len(indexed) else ()
        ):
            low, high = ranges[rows[0]].tolist()
            nearest[rows] = self._nearest(asked.points[rows], low, high, k + 1)
        budgets = np.where(is_indexed, np.where(exact | (sizes <= ALWAYS_EXACT), 2**62, BUDGET), 0)
        search = Search(ranges, own, nearest, budgets, distances, found)

        def work(first: int, last: int) -> None:
            sums, met = np.zeros(len(self), np.float32), np.empty(len(self) + 1, np.uint32)
            spread = np.zeros(len(built.lists.starts), np.float32)
            rank(asked, built.side, built.lists, search, first, last, sums, met, spread)

        map_chunks(work, len(table), 512, threads)
        distances = (distances + np.asarray(blanks)[:, None]) / np.where(told, told, 1)[:, None]
        findings = [finding for each in placed for finding in each.findings]
        return Matches(distances, np.where(found < 0, -1, built.ids[found]), findings)

    def _has_room(self) -> bool:
        return sum(len(each) * each.n_features for each in [*self._built.indexes.values()]) < INDEX_CELLS

    def _nearest(self, points: np.ndarray, low: int, high: int, k: int) -> np.ndarray:
        """The rows from `low` to `high` that are nearest by their points alone."""
        built, nearest = self._built, np.empty((len(points), k), np.int64)
        gaps, left = np.isnan(points) & built.off_centre, np.ones(len(points), bool)

        def search(rows: np.ndarray, dropped: np.ndarray, twice: np.ndarray) -> None:
            def seen(points: np.ndarray) -> np.ndarray:
                return doubled(np.where(dropped, 0, points) if dropped.any() else points, twice, built.reach)

            if (index := built.indexes.get(key := (low, dropped.tobytes(), twice.tobytes()))) is None:
                index = Index(seen(built.side.points[low:high]), "manhattan", n_jobs=self.settings.n_jobs)
                built.indexes[key] = index
            nearest[rows], left[rows] = low + index.search(seen(points[rows]), k)[1], False

        # An index without the blank columns is the quickest, and one with doubled axes serves any blanks.
        kinds, none = (
            gaps @ np.random.default_rng(0).integers(2**63, size=gaps.shape[1]),
            np.zeros(gaps.shape[1], bool),
        )
        for kind, first, count in zip(*np.unique(kinds, return_index=True, return_counts=True), strict=True):
            is_known = (low, gaps[first].tobytes(), none.tobytes()) in built.indexes
            if is_known or not gaps[first].any() or (count >= OWN_INDEX and self._has_room()):
                search(kinds == kind, gaps[first], none)
        if left.any():
            search(left.copy(), none, built.off_centre)
        return nearest
