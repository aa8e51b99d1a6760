"""The one collector, for k-nearest and radius search by every method.

A method offers rows with a lower and an upper bound on their distance, in the filter's units. The k-th
smallest upper bound limits the search, so most offers are dropped before their row is ever read.
`settle` gives the rest their exact distance, which alone decides the result.

The collector serves a batch of queries, one in each slot.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numba import int64

from nearkin.kernels.runtime.compiler import inline, lean, method
from nearkin.kernels.runtime.hints import Pointer
from nearkin.kernels.runtime.jit import lean_kernel
from nearkin.kernels.runtime.pointers import at, prefetch
from nearkin.kernels.traversal.ordering import SPARE, kth_bound, sort_spread_pairs

MOST_OFFERS = 512  # at one time
_FETCH_AHEAD = 16
# Far above the rounding of any exact formula, and far below what would weaken the filter.
RELATIVE_MARGIN = 1e-9

_fetch, _exact_distance = method("fetch"), method("exact_distance")


class Answers(NamedTuple):
    """The nearest rows so far, by distance and then id. Searching another segment merges into them."""

    distances: np.ndarray  # queries x k
    ids: np.ndarray
    counts: np.ndarray  # places filled; in a radius search, rows found, which may exceed k
    radii: np.ndarray  # one per query, or empty
    own_ids: np.ndarray  # for each query, an id to leave out; or empty


class Members(NamedTuple):
    """The rows of a segment."""

    ids: np.ndarray
    first_id: int  # if the ids count up from it without a gap, which saves looking them up; else -1
    is_live: np.ndarray  # empty if all are
    next_copy: np.ndarray  # the next identical row, or -1; empty if copies are offered one by one
    live_count: int
    select: int  # the plug-in that keeps other rows from the tile, or 0 to sort them out afterwards


NO_MEMBERS = Members(np.empty(0, np.int64), -1, np.empty(0, np.bool_), np.empty(0, np.int32), 0, 0)


class Scale(NamedTuple):
    """A row at exact distance d lies within (factor * d) ** power of the query in the filter."""

    factor: float
    power: int
    granule: float = 0.0  # if above 0, the filter's true distances are whole multiples of it


class Pending(NamedTuple):
    """Working memory. Except for `found_*`, the first axis is the slot."""

    lows: np.ndarray
    highs: np.ndarray
    rows: np.ndarray
    slots: np.ndarray
    found_distances: np.ndarray
    found_ids: np.ndarray


class Collecting(Protocol):
    """What the collector needs of a job."""

    answers: Answers
    members: Members
    scale: Scale
    pending: Pending

    def fetch(self, row: int) -> None: ...
    def exact_distance(self, slot: int, row: int) -> float: ...


# A row with an id above `last_id` would lose a tie for the last place, and so must lie within `tie_limit`.
SLOT = np.dtype([
    ("query", "i8"), ("count", "i8"), ("review_at", "i8"), ("limit", "f8"), ("slack", "f8"),
    ("last_id", "i8"), ("tie_limit", "f8"),
])  # fmt: skip


def allocate_pending(slots: int, k: int) -> Pending:
    capacity = 4 * k + 140 + MOST_OFFERS + SPARE
    found = (3, 2 * k + 256 + SPARE)
    offers = (np.empty((slots, capacity), dtype) for dtype in (np.float64, np.float64, np.int32))
    return Pending._make([*offers, np.empty(slots, SLOT), np.empty(found), np.empty(found, np.int64)])


@inline
def depth(job: Collecting) -> int:
    """How many upper bounds it takes to limit a search."""
    return job.answers.ids.shape[1] + (job.answers.own_ids.size > 0)


@inline
def wants_upper_bounds(job: Collecting) -> bool:
    return job.answers.radii.size == 0


@inline
def lower_limit(state: np.record, bound: float) -> None:
    limit = bound + abs(bound) * RELATIVE_MARGIN + state.slack
    state.limit = limit if limit < state.limit else state.limit


@inline
def _farthest_wanted(answers: Answers, query: int) -> float:
    if answers.radii.size:
        return answers.radii[query]
    k = answers.ids.shape[1]
    return answers.distances[query, k - 1] if answers.counts[query] == k else math.inf


@inline
def _limit_to_answers(job: Collecting, state: np.record) -> None:
    reach = _farthest_wanted(job.answers, state.query) * job.scale.factor
    reach = reach * reach if job.scale.power == 2 else reach
    lower_limit(state, reach)
    if job.scale.granule > 0:  # Until the answers are full, this limit is infinite.
        state.last_id = job.answers.ids[state.query, job.answers.ids.shape[1] - 1]
        state.tie_limit = reach + reach * RELATIVE_MARGIN - job.scale.granule


@inline
def limit_from(job: Collecting, slot: int, row: int) -> float:
    """The limit for this row and all later ones. Where most rows tie, it alone can rule them out."""
    state = job.pending.slots[slot]
    if job.scale.granule > 0 and job.members.ids[row] > state.last_id:
        return min(state.limit, state.tie_limit)
    return state.limit


@inline
def begin(job: Collecting, slot: int, query: int, slack: float) -> None:
    """`slack` widens every limit, for rounding in the points that the filter compares."""
    state = job.pending.slots[slot]
    state.query, state.count, state.review_at = query, 0, 2 * depth(job) + 4
    # The constant outweighs whatever underflow takes from a limit.
    state.limit, state.slack = math.inf, slack + 1e-290
    _limit_to_answers(job, state)


@inline
def free_places(job: Collecting, slot: int) -> tuple[Pointer, ...]:
    """Where to write the lower bounds, upper bounds and rows of up to MOST_OFFERS offers."""
    pending, count = job.pending, job.pending.slots[slot].count
    return at(pending.lows, slot, count), at(pending.highs, slot, count), at(pending.rows, slot, count)


@lean
def merge_found(job: Collecting, query: int, found: int) -> None:
    answers, pending = job.answers, job.pending
    k, earlier = answers.ids.shape[1], answers.counts[query]
    total = earlier + found
    answers.counts[query] = total if answers.radii.size else min(total, k)
    if answers.radii.size and total > k:
        return  # Only the count is of use now: the caller asks again with more room.
    distances, ids = at(pending.found_distances, 0), at(pending.found_ids, 0)
    kept_distances, kept_ids = at(answers.distances, query), at(answers.ids, query)
    for i in range(earlier):
        distances[found + i], ids[found + i] = kept_distances[i], kept_ids[i]
    spare_distances, spare_ids = at(pending.found_distances, 1), at(pending.found_ids, 1)
    ends = at(pending.found_ids, 2)
    distances, ids = sort_spread_pairs(distances, ids, total, spare_distances, spare_ids, ends)
    for i in range(min(total, k)):
        kept_distances[i], kept_ids[i] = distances[i], ids[i]


@lean
def verify(job: Collecting, slot: int, count: int) -> None:
    """Move the slot's first `count` rows, and their copies, into the answers if they belong there."""
    answers, members, pending = job.answers, job.members, job.pending
    query, k = pending.slots[slot].query, answers.ids.shape[1]
    rows, measured = at(pending.rows, slot), at(pending.highs, slot)
    for i in range(count):
        if i + _FETCH_AHEAD < count:
            _fetch(job, rows[i + _FETCH_AHEAD])
        distance = _exact_distance(job, slot, rows[i])
        measured[i] = distance if distance == distance else math.inf  # NaN would leave places unfilled.
    own_id = answers.own_ids[query] if answers.own_ids.size else -1
    most_copies = members.ids.size if answers.radii.size else k
    distances, ids, first_id = at(pending.found_distances, 0), at(pending.found_ids, 0), members.first_id
    all_live, has_copies = members.is_live.size == 0, members.next_copy.size > 0
    farthest, found = _farthest_wanted(answers, query), 0
    for i in range(count):
        row, taken = int64(rows[i]), 0
        while row >= 0:
            row_id = first_id + row if first_id >= 0 else members.ids[row]
            distances[found], ids[found] = measured[i], row_id
            is_taken = (measured[i] <= farthest) & (row_id != own_id) & (all_live or members.is_live[row])
            found, taken = found + is_taken, taken + is_taken
            if found == k + 256:
                merge_found(job, query, found)
                farthest, found = _farthest_wanted(answers, query), 0
            wants_copy = has_copies and measured[i] <= farthest and taken < most_copies
            row = members.next_copy[row] if wants_copy else -1
    if found:
        merge_found(job, query, found)


@inline
def _drop_beyond_limit(job: Collecting, slot: int) -> int:
    state, pending = job.pending.slots[slot], job.pending
    lows, highs, rows = at(pending.lows, slot), at(pending.highs, slot), at(pending.rows, slot)
    limit, kept = state.limit, 0
    for i in range(state.count):
        low = lows[i]
        lows[kept], highs[kept], rows[kept] = low, highs[i], rows[i]
        kept += low <= limit
    state.count = kept
    return kept


@lean
def _tighten(job: Collecting, slot: int) -> int:
    state = job.pending.slots[slot]
    if wants_upper_bounds(job) and state.count > depth(job) + 2:
        bound = kth_bound(at(job.pending.highs, slot), state.count, depth(job), state.limit)
        lower_limit(state, bound)
    return _drop_beyond_limit(job, slot)


@inline
def _fetch_first(job: Collecting, slot: int, count: int) -> None:
    rows = at(job.pending.rows, slot)
    for i in range(min(count, _FETCH_AHEAD)):
        _fetch(job, rows[i])


@lean
def prepare_to_settle(job: Collecting, slot: int) -> None:
    """Drop what the slot can, and start loading what `settle` will touch."""
    _fetch_first(job, slot, _tighten(job, slot))
    query, last = job.pending.slots[slot].query, job.answers.ids.shape[1] - 1
    for place in (0, last // 2, last):
        prefetch(at(job.answers.distances, query, place))
        prefetch(at(job.answers.ids, query, place))


@lean
def settle(job: Collecting, slot: int) -> None:
    """Verify all that the slot still holds. Every search ends with `prepare_to_settle` and this."""
    state, k = job.pending.slots[slot], depth(job)
    lows, rows = at(job.pending.lows, slot), at(job.pending.rows, slot)
    count = state.count
    if wants_upper_bounds(job) and count > k + k // 2 + 8:
        # The likeliest rows go first, and their exact distances then rule out most of the others.
        pivot, likely = kth_bound(lows, count, k + k // 4, math.inf), 0
        for i in range(count):
            low, row = lows[i], rows[i]
            lows[i], rows[i] = lows[likely], rows[likely]
            lows[likely], rows[likely] = low, row
            likely += low <= pivot
        _fetch_first(job, slot, likely)
        verify(job, slot, likely)
        _limit_to_answers(job, state)
        for i in range(likely):
            lows[i] = math.nan
        count = _drop_beyond_limit(job, slot)
        _fetch_first(job, slot, count)
    verify(job, slot, count)
    _limit_to_answers(job, state)
    state.count = 0


@inline
def offer(job: Collecting, slot: int, added: int, has_upper_bounds: bool) -> None:
    """Take the offers that were written to `free_places`. A finite upper bound promises a live row."""
    state, k = job.pending.slots[slot], depth(job)
    state.count += added
    if state.count >= state.review_at:
        if not (has_upper_bounds and wants_upper_bounds(job)) or _tighten(job, slot) > 3 * k + 128:
            prepare_to_settle(job, slot)
            settle(job, slot)
        state.review_at = state.count + k // 2 + 4 if state.count else k + 4


@lean_kernel
def flatten(answers: Answers, starts: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> None:
    """Copy each complete answer of a radius search to its start in flat arrays."""
    for query in range(starts.size):
        count = answers.counts[query]
        for i in range(count if count <= answers.ids.shape[1] else 0):
            distances[starts[query] + i] = answers.distances[query, i]
            ids[starts[query] + i] = answers.ids[query, i]
