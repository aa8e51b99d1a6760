"""Find neighbourhoods in blocks of bounded size, and reduce each block before the next is found."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.search.arrays import BadValueError
from nearkin.search.metrics.traits import traits_of
from nearkin.voting.copies import Copies, first_copies
from nearkin.voting.neighbourhood import Neighbourhood

BLOCK_ENTRIES = 2**21

# Takes a neighbourhood and returns an array with one item, or one row, per query.
type Reduce = Callable[[Neighbourhood], np.ndarray]
type Answers = Iterator[tuple[Any, np.ndarray]]


def map_nearest(
    index: Any,
    Q: Any,
    k: int,
    reduce: Reduce,
    *,
    include_ties: bool = False,
    own: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    pool: bool = True,
) -> np.ndarray:
    """Reduce the k-neighbourhood of each row of Q (a 2-D array or CSR matrix), and return results in order.

    With Q None the queries are the stored rows `own` (by default all). Each leaves itself out, and with
    `groups` (a whole number per id) its whole group, even if fewer than k rows remain.
    With `pool` false, entries are always single rows, however many identical ones tie.
    """
    if Q is not None and not include_ties and Q.shape[0] * k <= BLOCK_ENTRIES:
        return reduce(Neighbourhood.of(*index.search(Q, k)))
    if Q is None and own is None:
        own = index.ids
    total = len(own) if own is not None else Q.shape[0]
    available = len(index) - (Q is None)
    if not 1 <= k <= available:
        raise ValueError(f"k is {k}, but there are {available} rows to choose from")
    search = _WideningSearch(index, Q, k, reduce, bool(include_ties), own, groups, pool and include_ties)
    # A few spare places settle most ties in the first search.
    width = k + (Q is None) + (4 + k // 2 if include_ties else 0)
    return _assemble(total, search.answers(np.arange(total), width))


def map_within(index: Any, Q: Any, radius: float | np.ndarray, reduce: Reduce) -> np.ndarray:
    """Reduce the rows within `radius` of each row of Q, or of each stored row (left out itself)."""
    own = index.ids if Q is None else None
    total = len(own) if own is not None else Q.shape[0]

    def answers() -> Answers:
        start, step = 0, max(16, 4 * BLOCK_ENTRIES // max(1, len(index)))
        while start < total:
            block = slice(start, start + min(step, _most_queries(index)))
            with _naming_rows(range(start, total)):
                queries = Q[block] if own is None else index.rows(own[block])
                found = Neighbourhood(
                    *index.within(queries, np.asarray(radius)[block] if np.ndim(radius) else radius)
                )
            if own is not None:
                found = found.keep(found.ids != found.spread(own[block]))
            yield block, reduce(found)
            # How many rows a query finds is known only afterwards, so blocks follow the density seen last.
            start, size = block.stop, found.n_queries
            step = min(16 * size, 1 + size * BLOCK_ENTRIES // (1 + len(found.ids)))

    return _assemble(total, answers())


def _most_queries(index: Any) -> int:
    """A block's queries are copied, so wide ones come fewer at a time, yet enough to keep the search busy."""
    return max(2048, 2**22 // index.n_features)


@contextmanager
def _naming_rows(positions: range | np.ndarray) -> Iterator[None]:
    """An error about a block numbers rows from the block's start."""
    try:
        yield
    except BadValueError as error:
        error.row = error.row if isinstance(error.row, str) else int(positions[error.row])
        raise


def _assemble(total: int, answers: Iterable[tuple[Any, np.ndarray]]) -> np.ndarray:
    results = None
    for positions, values in answers:
        if results is None:
            results = np.empty((total, *values.shape[1:]), values.dtype)
        results[positions] = values
    if results is None:
        raise ValueError("there are no rows to query")
    return results


@dataclass
class _WideningSearch:
    """Searches again, wider, for the queries whose ties or left-out rows ran past the end of a search."""

    index: Any
    Q: Any
    k: int
    reduce: Reduce
    include_ties: bool
    own: np.ndarray | None
    groups: np.ndarray | None
    may_pool: bool
    repeated_entries: int = 0
    copies: Copies | None = None

    def answers(self, positions: np.ndarray, width: int) -> Answers:
        start = 0
        while start < len(positions):
            # A small first block finds masses of copies before much time is spent on them.
            most = 512 if self.may_pool and start == 0 else _most_queries(self.index)
            step = min(1 + BLOCK_ENTRIES // width, most)
            block = positions[start : start + step]
            start += step
            found, settled = self._search(block, width)
            if settled.all():
                yield block, self.reduce(found)
                continue
            if settled.any():
                yield block[settled], self.reduce(found.select(np.flatnonzero(settled)))
            del found
            self.repeated_entries += int((~settled).sum()) * 4 * width
            pooled_now = self._pool_if_worthwhile()
            yield from self._answer_once_each(block[~settled], width if pooled_now else 4 * width)

    def _pool_if_worthwhile(self) -> bool:
        if not self.may_pool or self.repeated_entries < 4096 + len(self.index) // 4:
            return False
        self.may_pool, self.copies = False, Copies.of(self.index, self.groups)
        return self.copies is not None

    def _answer_once_each(self, positions: np.ndarray, width: int) -> Answers:
        if self.own is not None or len(positions) == 1 or traits_of(self.index.metric).is_precomputed:
            yield from self.answers(positions, width)
            return
        firsts, inverse = np.unique(first_copies(self.Q[positions]), return_inverse=True)
        distinct = positions[firsts]
        answers = ((np.searchsorted(distinct, at), values) for at, values in self.answers(distinct, width))
        yield positions, _assemble(len(distinct), answers)[inverse]

    def _search(self, block: np.ndarray, width: int) -> tuple[Neighbourhood, np.ndarray]:
        own = None if self.own is None else self.own[block]
        queries = self.Q[block] if own is None else self.index.rows(own)
        index = self.index if self.copies is None else self.copies.distinct
        exhaustive = width >= len(index)
        with _naming_rows(block):
            distances, ids = index.search(queries, min(width, len(index)))
        found = Neighbourhood.of(distances, ids)._replace(queries=queries, copies=self.copies)
        if own is not None:
            if self.groups is not None:
                found = found.keep(self.groups[ids] != self.groups[own, None])
            elif self.copies is None:
                found = found.keep(ids != own[:, None])
            else:
                found = found._replace(own=own)
        found, limits = found.cut(self.k, self.include_ties)
        reached = distances[:, -1]
        passed = reached > limits if self.include_ties else reached >= limits
        return found, passed | np.isinf(reached) | exhaustive
