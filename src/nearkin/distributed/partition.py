"""What runs on the workers: an ordinary index over each partition of the rows."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from nearkin.search.arrays import FINITE, BadValueError, Matrix, checked_dense, to_dense
from nearkin.search.index import Index
from nearkin.search.merge import Found
from nearkin.search.request import NO_IDS


@dataclass(frozen=True, eq=False)
class Partition:
    """Never changed, so that Dask can compute it again after losing a worker."""

    index: Index
    first_id: int
    size: int  # in bytes

    def __sizeof__(self) -> int:
        """Dask asks, to weigh moving the partition and to keep within a worker's memory."""
        return self.size


@contextmanager
def _numbering_from(first: int | None) -> Iterator[None]:
    """Make an error about a block name its row in the whole array, if the block's place is known."""
    try:
        yield
    except BadValueError as error:
        error.row = f"{error.row} of a chunk" if first is None else first + int(error.row)
        raise


def check(rows: np.ndarray, first_id: int) -> None:
    with _numbering_from(first_id):
        checked_dense(to_dense(rows, "X"), "X", FINITE, 1, own=False)


def build(rows: Matrix, first_id: int, count: int, settings: dict[str, Any]) -> Partition | None:
    if rows.shape[0] != count:
        raise ValueError(f"a chunk of X has {rows.shape[0]} rows, but the Dask array says {count}")
    if not count:
        return None
    with _numbering_from(first_id):
        index = Index(rows, **settings)
    return Partition(index, first_id, sizeof(rows) * 4 // 3 + 20 * count)  # with codes and ids


def without(partition: Partition, ids: np.ndarray) -> Partition:
    index = copy.copy(partition.index)
    index.remove(ids - partition.first_id)
    return Partition(index, partition.first_id, partition.size)


def among(partition: Partition, ids: np.ndarray) -> Partition:
    index = partition.index.subset(ids - partition.first_id)
    return Partition(index, partition.first_id, partition.size * len(index) // len(partition.index))


def updated(partition: Partition, ids: np.ndarray, rows: Matrix) -> Partition:
    index = copy.copy(partition.index)
    index.update(ids - partition.first_id, rows)
    return Partition(index, partition.first_id, partition.size)


def prepare(partition: Partition) -> None:
    partition.index.build()


def stored_rows(partition: Partition, start: int, stop: int) -> Matrix:
    return partition.index.rows(partition.index.ids[start:stop])


def stored_ids(partition: Partition, start: int, stop: int) -> np.ndarray:
    return partition.index.ids[start:stop] + partition.first_id


def nearest(partition: Partition, queries: Matrix, first_query: int | None, k: int) -> Found:
    if not (k := min(k, len(partition.index))):
        return nothing(queries)
    with _numbering_from(first_query):
        distances, ids = partition.index.search(queries, k)
    return Found(distances.ravel(), ids.ravel() + partition.first_id, np.arange(len(ids) + 1) * k)


def within(partition: Partition, queries: Matrix, first_query: int | None, radius: np.ndarray) -> Found:
    with _numbering_from(first_query):
        distances, ids, offsets = partition.index.within(queries, radius)
    return Found(distances, ids + partition.first_id, offsets)


def nothing(queries: Matrix) -> Found:
    return Found(np.empty(0), NO_IDS, np.zeros(queries.shape[0] + 1, np.int64))


def as_columns(found: Found, k: int) -> tuple[np.ndarray, np.ndarray]:
    shape = len(found.offsets) - 1, k
    return found.distances.reshape(shape), found.ids.reshape(shape)
