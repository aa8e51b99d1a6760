"""Cut arrays into blocks of whole rows, and join blocks of answers into Dask arrays."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import ArrayLike

from nearkin.search.arrays import is_sparse, to_dense
from nearkin.search.metrics.traits import Traits
from nearkin.search.radius import checked_radii
from nearkin.search.request import NO_IDS

# Bounds a block of queries, and each partition's answer to it. Dask warns of graphs above 10 MB.
_BLOCK_VALUES = 1 << 20


class Block(NamedTuple):
    """Some queries."""

    rows: Any  # Delayed, or the rows themselves
    first: int | None  # None, like a size of NaN, where Dask does not know the chunks' sizes
    size: Any
    own_ids: Any = NO_IDS


class _Unfused(da.Array):
    """Dask's usual optimisation of arrays drops the annotations that keep each search beside its rows."""

    __dask_optimize__ = staticmethod(lambda graph, keys, **_: graph)


def as_array(values: Any, name: str) -> da.Array:
    """A Dask array with whole rows in each chunk."""
    if da.array_expr_enabled():
        raise ValueError(
            "nearkin cannot work with Dask's setting array.query-planning, whose arrays cannot be cut "
            "into chunks: turn it off (DASK_ARRAY__QUERY_PLANNING=False) before importing dask.array"
        )
    if hasattr(values, "to_dask_array"):
        # Cast by pandas, which turns a gap in a nullable column into NaN.
        is_plain = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in np.ravel(values.dtypes))
        values = (values if is_plain else values.astype(np.float64)).to_dask_array()
    elif not isinstance(values, da.Array):
        values = values.tocsr() if is_sparse(values) else to_dense(values, name)
        values = da.from_array(
            values, ("auto", -1) if values.ndim == 2 and 0 not in values.shape else -1, False
        )
    if values.ndim != 2 or math.isnan(values.shape[1]):
        raise ValueError(
            f"{name} must have rows and a known number of columns, but its shape is {values.shape}"
        )
    return values if values.numblocks[1] == 1 else values.rechunk({1: -1}, method="tasks")


def with_sizes(array: da.Array) -> da.Array:
    """Dask knows no chunk's size after a filter. The chunks are then kept, so as to be computed once."""
    return array.persist().compute_chunk_sizes() if math.isnan(array.shape[0]) else array


def numbered(array: da.Array, first: int) -> list[tuple[Any, range]]:
    """Each chunk, and the numbers of its rows."""
    edges = pairwise(accumulate(array.chunks[0], initial=first))
    return [(chunk, range(*edge)) for chunk, edge in zip(array.to_delayed().ravel(), edges, strict=True)]


def block_rows(width: int, k: int) -> int:
    return max(1, _BLOCK_VALUES // max(width, k))


def split(Q: Any, width: int, k: int) -> list[Block]:
    """Blocks of a Dask array, which are Delayed, or of anything else that holds queries."""
    is_lazy, step = hasattr(Q, "__dask_graph__"), block_rows(width, k)
    if not is_lazy:
        Q = Q.tocsr() if is_sparse(Q) else to_dense(Q, "Q")
    if Q.ndim == 1 and hasattr(Q, "reshape"):
        Q = Q.reshape(1, -1) if Q.shape[0] else Q.reshape(0, width)
    Q = as_array(Q, "Q") if is_lazy else Q
    if Q.shape[1:] != (width,):
        raise ValueError(f"Q must have rows of {width} columns, like the index, but its shape is {Q.shape}")
    if not is_lazy:
        step = block_rows(1 + Q.nnz // max(1, Q.shape[0]), k) if is_sparse(Q) else step
        starts = range(0, max(1, Q.shape[0]), step)
        return [Block(Q[start : start + step], start, min(step, Q.shape[0] - start)) for start in starts]
    if math.isnan(Q.shape[0]):
        return [Block(rows, None, math.nan) for rows in Q.to_delayed().ravel()]
    return [
        Block(
            rows if len(at) <= step else rows[start : start + step], at.start + start, len(at[start:][:step])
        )
        for rows, at in numbered(Q, 0)
        for start in range(0, max(1, len(at)), step)
    ]


def split_radius(radius: ArrayLike, blocks: list[Block], traits: Traits) -> list[np.ndarray]:
    """Each block's part of one radius for all queries, or of one for each."""
    if np.ndim(radius) == 0:
        return [checked_radii(radius, 1, traits)[0]] * len(blocks)
    sizes = [block.size for block in blocks]
    if math.isnan(sum(sizes)):
        raise ValueError(
            "a radius for each query needs known chunk sizes: call Q.compute_chunk_sizes() first"
        )
    return np.split(checked_radii(radius, sum(sizes), traits), np.cumsum(sizes[:-1], dtype=np.int64))


def joined(parts: Sequence[Delayed], sizes: Sequence[float], like: np.ndarray) -> da.Array:
    """One array of blocks that have the dtype of `like`, and its shape after the first axis."""
    arrays = [
        da.from_delayed(part, (size, *like.shape[1:]), meta=like)
        for part, size in zip(parts, sizes, strict=True)
    ]
    whole = da.concatenate(arrays, allow_unknown_chunksizes=True)
    return _Unfused(whole.dask, whole.name, whole.chunks, meta=like)


def joined_offsets(offsets: Sequence[Any], sizes: Sequence[float]) -> da.Array:
    """The offsets of the whole from those of its blocks, which each count from 0."""
    starts = delayed(np.cumsum)([0, *(part[-1] for part in offsets)])
    shifted = [part[1:] + starts[position] for position, part in enumerate(offsets)]
    return joined([starts[:1], *shifted], [1, *sizes], NO_IDS)
