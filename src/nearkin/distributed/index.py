"""The public index over a Dask array. It builds Dask graphs, and leaves running them to Dask."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn, Self, cast

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed, delayed
from dask.typing import DaskCollection
from distributed import Client, futures_of
from numpy.typing import ArrayLike

from nearkin.distributed import chunks, partition
from nearkin.distributed.chunks import Block
from nearkin.search.arrays import MatrixLike, is_sparse
from nearkin.search.dense.choice import Method
from nearkin.search.intake import Intake, check_k, checked_ids, checked_recall
from nearkin.search.keys import KeysLike, check_one_each
from nearkin.search.lookup import as_subset, unknown_row
from nearkin.search.memory import require_room_for_answers
from nearkin.search.merge import Found, chain, merge
from nearkin.search.metrics.fitted import fit_metric
from nearkin.search.metrics.traits import DEFAULT_METRIC, MetricLike, traits_of
from nearkin.search.request import NO_IDS

type AnyRows = DaskCollection | MatrixLike
_MERGED_AT_ONCE = 16


class _Part(NamedTuple):
    partition: Delayed
    ids: range  # that it was built with
    size: int  # rows left


class Index:
    """Exact nearest-neighbour search over a Dask array or data frame, with the answers of `nearkin.Index`.

    Each chunk of rows is indexed on the worker that holds it. Ids are row numbers in the whole of `X`.
    Dask queries give Dask arrays, not yet computed. Any other queries give NumPy arrays.

    Parameters
    ----------
    X : Dask array or data frame, rows x columns
    metric, p, method, metric_params : as for `nearkin.Index`
    recall : as for `nearkin.Index`. Each partition keeps to it, so the answers depend on the partitioning.
    client : a `distributed.Client`. None takes the active one, or else Dask's local scheduler.
    n_jobs : the threads for one partition's search. Dask itself searches several partitions at once.
    """

    def __init__(
        self,
        X: AnyRows,
        metric: MetricLike = DEFAULT_METRIC,
        client: Client | None = None,
        *,
        p: float = 2,
        method: Method = "auto",
        n_jobs: int | None = None,
        metric_params: Mapping[str, Any] | None = None,
        recall: float | None = None,
    ) -> None:
        self.recall = checked_recall(recall)
        if client is not None and not isinstance(client, Client):
            raise ValueError(f"client must be a distributed.Client or None, not {client!r}")
        self._scheduler = get_scheduler(scheduler=client, cls=da.Array)
        owner = getattr(self._scheduler, "__self__", None)
        self.client = owner if isinstance(owner, Client) else None
        self._parts: list[_Part] = []
        self._next_id, self._removed = 0, NO_IDS
        if traits_of(metric).is_precomputed:
            raise ValueError("precomputed distances cannot be spread over workers: use nearkin.Index")
        with self._running():
            rows = chunks.with_sizes(chunks.as_array(X, "X"))
            if not rows.shape[1]:
                raise ValueError(f"X is empty: its shape is {rows.shape}")
            if traits_of(metric).learns_from_rows and not is_sparse(rows._meta):
                rows = rows.persist()
                self.compute(
                    [delayed(partition.check)(chunk, ids.start) for chunk, ids in chunks.numbered(rows, 0)]
                )
            fitted = fit_metric(metric, p, metric_params, rows, is_sparse=is_sparse(rows._meta))
        self.metric, self.metric_params, self.n_features = fitted.name, dict(fitted.params), fitted.width
        self._settings = {
            "metric": fitted.name, "metric_params": fitted.params, "method": method, "n_jobs": n_jobs,
            "recall": self.recall,
        }  # fmt: skip
        self._intake = Intake(fitted, is_sparse(rows._meta), fitted.traits.domain)
        self._like = np.empty((0, self.n_features), rows.dtype)
        parts = self._start_parts(rows)
        del rows  # Each chunk is now freed as soon as it has been indexed.
        self._adopt(parts)

    @property
    def ids(self) -> np.ndarray:
        """The ids of the stored rows, ascending."""
        return np.delete(np.arange(self._next_id), self._removed)

    def __len__(self) -> int:
        return sum(part.size for part in self._parts)

    def __contains__(self, row_id: object) -> bool:
        is_whole = isinstance(row_id, int | np.integer) and not isinstance(row_id, bool)
        return is_whole and 0 <= cast(int, row_id) < self._next_id and row_id not in self._removed

    def __repr__(self) -> str:
        return f"<nearkin.distributed.Index of {len(self):,} x {self.n_features:,}, metric={self.metric!r}>"

    def export_state(self) -> NoReturn:
        raise ValueError("an index over Dask cannot be saved or pickled, since its rows stay on the workers")

    __getstate__ = export_state

    def __copy__(self) -> Self:
        """Shares the partitions, which never change."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def rows(self) -> da.Array:
        """The stored rows as a Dask array, in the order of `self.ids`."""
        blocks = self.blocks(None, 1)
        if not blocks:
            return da.from_array(self._like)
        rows = [block.rows.astype(self._like.dtype) for block in blocks]
        return chunks.joined(rows, [block.size for block in blocks], self._like)

    def search(self, Q: AnyRows | None, k: int, *, among: KeysLike | None = None) -> tuple[Any, Any]:
        """The distances and ids of each query's k nearest rows, as `nearkin.Index.search` gives them."""
        check_k(k, max(0, len(self) - (Q is None)) if among is None else math.inf)
        index = self._among(among)
        k = max(min(int(k), len(index) - (Q is None)), 0)
        blocks = index.blocks(Q, k)
        sizes = [block.size for block in blocks]
        if dask.is_dask_collection(Q):
            answers = [delayed(partition.as_columns)(index.nearest_to(block, k), k) for block in blocks]
            return (
                chunks.joined([found[0] for found in answers], sizes, np.empty((0, k))),
                chunks.joined([found[1] for found in answers], sizes, NO_IDS.reshape(0, k)),
            )
        count = sum(sizes)
        require_room_for_answers(count, k)
        distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)
        for block in blocks:
            found = self.compute(index.nearest_to(block, k))
            place = slice(block.first, block.first + block.size)
            distances[place], ids[place] = partition.as_columns(found, k)
        return distances, ids

    def within(
        self, Q: AnyRows | None, radius: ArrayLike, *, among: KeysLike | None = None
    ) -> tuple[Any, Any, Any]:
        """The rows within `radius`, in the three arrays that `nearkin.Index.within` gives."""
        index = self._among(among)
        blocks = index.blocks(Q, 16)
        answers = map(
            index.within_reach_of,
            blocks,
            chunks.split_radius(radius, blocks, traits_of(self.metric)),
            strict=False,
        )
        if not dask.is_dask_collection(Q):
            return chain([self.compute(found) for found in answers])[:]
        lazy, unknown = list(answers), [math.nan] * len(blocks)
        return (
            chunks.joined([found.distances for found in lazy], unknown, np.empty(0)),
            chunks.joined([found.ids for found in lazy], unknown, NO_IDS),
            chunks.joined_offsets([found.offsets for found in lazy], [block.size for block in blocks]),
        )

    def add(self, rows: AnyRows) -> np.ndarray:
        """Store more rows, as new partitions, and return their ids."""
        with self._running():
            rows = chunks.with_sizes(chunks.as_array(rows, "rows"))
        if rows.shape[1] != self.n_features:
            raise ValueError(f"rows has {rows.shape[1]} columns, but the index has {self.n_features}")
        self._adopt(self._parts + self._start_parts(rows))
        self._like = self._like.astype(np.result_type(self._like, rows.dtype))
        return np.arange(self._next_id - rows.shape[0], self._next_id)

    def update(self, ids: KeysLike, rows: MatrixLike) -> None:
        """Replace the rows with these ids by rows in memory. If anything is refused, nothing changes."""
        ids, intake = self._known(ids), self._intake
        matrix = intake.stored(rows, "rows", 1)
        check_one_each(ids, matrix, "id")
        order = np.argsort(ids)
        parts = [
            part._replace(partition=delayed(partition.updated)(part.partition, ids[at], matrix[at]))
            if (at := order[share]).size
            else part
            for part, share in self._shares(ids[order])
        ]
        self._adopt(self._persisted(parts))
        self._like = self._like.astype(np.result_type(self._like, matrix.dtype))

    def remove(self, ids: KeysLike) -> None:
        """Forget the rows with these ids. If one of them is unknown, nothing is removed."""
        ids, parts = np.unique(self._known(ids)), []
        for part, share in self._shares(ids):
            if (gone := ids[share]).size:
                left = delayed(partition.without)(part.partition, gone)
                part = _Part(left, part.ids, part.size - gone.size)
            parts.append(part)
        self._adopt(self._persisted(parts))
        self._removed = np.union1d(self._removed, ids)

    def build(self) -> Self:
        """Have every partition do now what later searches would wait for."""
        self.compute([delayed(partition.prepare)(part.partition) for part in self._parts])
        return self

    def blocks(self, Q: AnyRows | None, k: int) -> list[Block]:
        """The queries in blocks of bounded size. With `Q=None`, the stored rows, left on the workers."""
        if Q is not None:
            return chunks.split(Q, self.n_features, k)
        blocks, first, step = [], 0, chunks.block_rows(self.n_features, k)
        for workers, part in self._placed():
            for start in range(0, part.size, step):
                with _preferring(workers):
                    rows = delayed(partition.stored_rows)(part.partition, start, start + step)
                    ids = delayed(partition.stored_ids)(part.partition, start, start + step)
                blocks.append(Block(rows, first + start, min(step, part.size - start), ids))
            first += part.size
        return blocks

    def nearest_to(self, block: Block, k: int) -> Delayed:
        """A `Found` with the k nearest rows of each query in the block."""
        return self._ask(partition.nearest, block, k + (block.own_ids is not NO_IDS), k)

    def within_reach_of(self, block: Block, radius: ArrayLike | Delayed) -> Delayed:
        """A `Found` with the rows within `radius`, which may be Delayed, of each query in the block."""
        return self._ask(partition.within, block, radius, None)

    def compute(self, task: Any) -> Any:
        """Compute a Dask collection, or a list of them, where this index lives."""
        # There is nothing to optimise, and trying takes time that grows as the square of the partitions.
        return dask.compute(task, scheduler=self._scheduler, optimize_graph=False)[0]

    def _known(self, ids: KeysLike) -> np.ndarray:
        ids = checked_ids(ids)
        if (unknown := ids[(ids < 0) | (ids >= self._next_id) | np.isin(ids, self._removed)]).size:
            raise unknown_row(unknown.item(0), is_key=False)
        return ids

    def _shares(self, ascending_ids: np.ndarray) -> list[tuple[_Part, slice]]:
        edges = (np.searchsorted(ascending_ids, [part.ids.start, part.ids.stop]) for part in self._parts)
        return [(part, slice(*edge)) for part, edge in zip(self._parts, edges, strict=True)]

    def _among(self, among: KeysLike | None) -> Self:
        """An index to search, whose partitions share their rows and codes with these."""
        if among is None:
            return self
        subset = as_subset(
            self.compute(among) if dask.is_dask_collection(among) else among, len(self), self._next_id
        )
        if subset.dtype == np.bool_:
            ids = self.ids[subset if len(subset) == len(self) else subset[self.ids]]
        else:
            ids = np.unique(self._known(subset))
        parts = [
            _Part(delayed(partition.among)(part.partition, kept), part.ids, kept.size)
            for part, share in self._shares(ids)
            if (kept := ids[share]).size
        ]
        twin = copy(self)
        twin._adopt(self._persisted(parts))
        return twin

    def _running(self) -> AbstractContextManager[object]:
        return dask.config.set(scheduler=self._scheduler) if self.client is None else self.client.as_current()

    def _start_parts(self, rows: da.Array) -> list[_Part]:
        settings = delayed(self._settings, traverse=False)
        numbered, build = chunks.numbered(rows, self._next_id), delayed(partition.build)
        parts = [_Part(build(chunk, ids.start, len(ids), settings), ids, len(ids)) for chunk, ids in numbered]
        return self._persisted(parts)

    def _persisted(self, parts: list[_Part]) -> list[_Part]:
        kept = dask.persist(
            *(part.partition for part in parts), scheduler=self._scheduler, optimize_graph=False
        )
        return [part._replace(partition=built) for part, built in zip(parts, kept, strict=True)]

    def _adopt(self, parts: list[_Part]) -> None:
        """Wait until the partitions are built, and raise their errors before anything has changed."""
        for future in futures_of([part.partition for part in parts]):
            if future.exception():
                future.result()
        self._next_id = max([self._next_id, *(part.ids.stop for part in parts)])
        self._parts = [part for part in parts if part.size]

    def _placed(self) -> list[tuple[tuple[str, ...], _Part]]:
        """Each part, after the workers that hold it now."""
        futures = futures_of([part.partition for part in self._parts])
        holders = self.client.who_has(futures) if self.client and futures else {}
        return [(tuple(holders.get(part.partition.key, ())), part) for part in self._parts]

    def _ask(self, find: Callable[..., Found], block: Block, argument: object, k: int | None) -> Delayed:
        # A task of its own, so that a worker is sent the queries once, however many partitions it has.
        queries, answers = delayed(block.rows, traverse=False), []
        for workers, parts in groupby(sorted(self._placed(), key=itemgetter(0)), itemgetter(0)):
            with _preferring(workers):
                found = [delayed(find)(part.partition, queries, block.first, argument) for _, part in parts]
                answers.append(_merged(found, k, block.own_ids))
        return _merged(answers, k, block.own_ids) if answers else delayed(partition.nothing)(queries)


def _preferring(workers: tuple[str, ...]) -> AbstractContextManager[object]:
    """Only a preference, or a task would wait for ever for a worker that has died."""
    return dask.annotate(workers=list(workers), allow_other_workers=True) if workers else nullcontext()


def _merged(answers: list[Delayed], k: int | None, own_ids: np.ndarray | Delayed) -> Delayed:
    starts = range(0, len(answers), _MERGED_AT_ONCE)
    answers = [delayed(merge)(k, own_ids, *answers[start : start + _MERGED_AT_ONCE]) for start in starts]
    return answers[0] if len(answers) == 1 else _merged(answers, k, own_ids)
