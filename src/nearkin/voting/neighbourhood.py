"""The one result that every search hands to the vote."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.models import votes
from nearkin.voting.copies import Copies


def spans(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join the ranges starts[i]:starts[i] + sizes[i], and return their positions and their offsets."""
    offsets = np.concatenate(([0], np.cumsum(sizes)))
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1]), offsets


def split(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An object array with each query's part of `values`."""
    parts = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(parts, object, len(offsets) - 1)


class Neighbourhood(NamedTuple):
    """The neighbours of some queries. Query i owns the entries offsets[i]:offsets[i + 1], nearest first."""

    distances: np.ndarray
    ids: np.ndarray
    offsets: np.ndarray
    shares: np.ndarray | None = None  # The part of a place that each row holds; None unless ties share.
    queries: Any = None  # The query rows, where ties share: they seed random draws, as ids depend on order.
    copies: Copies | None = None  # When set, an id stands for all the rows that it leads...
    own: np.ndarray | None = None  # ...except the stored row that is the query.

    @classmethod
    def of(cls, distances: np.ndarray, ids: np.ndarray) -> Neighbourhood:
        """Wrap the result of `Index.search`."""
        return cls(distances.ravel(), ids.ravel(), np.arange(0, ids.size + 1, ids.shape[1]))

    @property
    def n_queries(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def spread(self, per_query: np.ndarray) -> np.ndarray:
        """Repeat each query's value for all its entries."""
        return np.repeat(per_query, self.sizes, axis=0)

    def keep(self, wanted: np.ndarray) -> Neighbourhood:
        """Keep the entries where the mask `wanted` is true."""
        entries = np.flatnonzero(wanted)
        return self._entries(entries, np.searchsorted(entries, self.offsets))

    def select(self, positions: np.ndarray) -> Neighbourhood:
        """Keep the queries at `positions`."""
        return self._entries(*spans(self.offsets[positions], self.sizes[positions]))._replace(
            queries=None if self.queries is None else self.queries[positions],
            own=None if self.own is None else self.own[positions],
        )

    def followed_by(self, other: Neighbourhood) -> Neighbourhood:
        offsets = np.append(self.offsets, self.offsets[-1] + other.offsets[1:])
        return Neighbourhood(
            np.append(self.distances, other.distances), np.append(self.ids, other.ids), offsets
        )

    def first(self, k: int, include_ties: bool | None = None) -> Neighbourhood:
        """Narrow to k places, as a search for k would find them. By default ties are treated as before."""
        return self.cut(k, self.shares is not None if include_ties is None else include_ties)[0]

    def cut(self, k: int, include_ties: bool) -> tuple[Neighbourhood, np.ndarray]:
        """Narrow to k places; also return, per query, the largest distance that could still win one."""
        counts = np.empty(0, np.int64)
        if self.copies is not None:
            counts = self.copies.sizes[self.ids]
            if self.own is not None:
                counts -= self.ids == self.spread(self.copies.leaders[self.own])
        room = len(self.ids) if include_ties else min(len(self.ids), k * self.n_queries)
        distances, ids, shares = np.empty(room), np.empty(room, np.int64), np.empty(room * include_ties)
        offsets, limits = np.zeros(len(self.offsets), np.int64), np.empty(self.n_queries)
        inputs = self.distances, self.ids, counts, self.offsets, int(k), include_ties
        votes.cut(*inputs, distances, ids, shares, offsets, limits)
        kept = slice(offsets[-1])
        narrowed = self._replace(distances=distances[kept], ids=ids[kept], offsets=offsets)
        return narrowed._replace(shares=shares[kept] if include_ties else None), limits

    def _entries(self, entries: np.ndarray, offsets: np.ndarray) -> Neighbourhood:
        shares = None if self.shares is None else self.shares[entries]
        return self._replace(
            distances=self.distances[entries], ids=self.ids[entries], offsets=offsets, shares=shares
        )


NOBODY = Neighbourhood(np.empty(0), np.empty(0, np.int64), np.zeros(1, np.int64))  # For no queries.
