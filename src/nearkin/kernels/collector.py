"""The one collector, for k-nearest and radius search by every method.

A method offers rows with a lower and an upper bound on their distance, in the filter's units. The k-th
smallest upper bound limits the search, so most offers are dropped before their row is ever read.
`settle` gives the rest their exact distance, which alone decides the result.

The collector serves a batch of queries, one in each slot. A `job` has the fields `answers`, `members`,
`scale` and `pending`, and the methods `fetch(row)` and `exact_distance(slot, row)`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.compiler import inline, lean, method
from nearkin.kernels.jit import lean_kernel
from nearkin.kernels.ordering import SPARE, kth_bound, sort_pairs
from nearkin.kernels.pointers import at

MOST_OFFERS = 512  # between two calls of `review`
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
    is_live: np.ndarray  # empty if all are
    next_copy: np.ndarray  # the next identical row, or -1; empty if copies are offered one by one


class Scale(NamedTuple):
    """A row at exact distance d lies within (factor * d) ** power of the query in the filter."""

    factor: float
    power: int


class Pending(NamedTuple):
    """Working memory. Except for `found_*`, the first axis is the slot."""

    lows: np.ndarray
    highs: np.ndarray
    rows: np.ndarray
    slots: np.ndarray
    found_distances: np.ndarray
    found_ids: np.ndarray


SLOT = np.dtype([("query", "i8"), ("count", "i8"), ("review_at", "i8"), ("limit", "f8"), ("slack", "f8")])


def allocate_pending(slots: int, k: int) -> Pending:
    capacity = 4 * k + 140 + MOST_OFFERS + SPARE
    found = (2, 2 * k + 256 + SPARE)
    return Pending(
        np.empty((slots, capacity)),
        np.empty((slots, capacity)),
        np.empty((slots, capacity), np.int32),
        np.empty(slots, SLOT),
        np.empty(found),
        np.empty(found, np.int64),
    )


@inline
def depth(job: Any) -> int:
    """How many upper bounds it takes to limit a search."""
    return job.answers.ids.shape[1] + (job.answers.own_ids.size > 0)


@inline
def wants_upper_bounds(job: Any) -> bool:
    return job.answers.radii.size == 0


@inline
def lower_limit(state: Any, bound: float) -> None:
    limit = bound + abs(bound) * RELATIVE_MARGIN + state.slack
    state.limit = limit if limit < state.limit else state.limit


@inline
def _farthest_wanted(answers: Any, query: int) -> float:
    if answers.radii.size:
        return answers.radii[query]
    k = answers.ids.shape[1]
    return answers.distances[query, k - 1] if answers.counts[query] == k else math.inf


@inline
def _limit_to_answers(job: Any, state: Any) -> None:
    reach = _farthest_wanted(job.answers, state.query) * job.scale.factor
    lower_limit(state, reach * reach if job.scale.power == 2 else reach)


@inline
def begin(job: Any, slot: int, query: int, slack: float) -> None:
    """`slack` widens every limit, for rounding in the points that the filter compares."""
    state = job.pending.slots[slot]
    state.query, state.count, state.review_at = query, 0, depth(job) + depth(job) // 2 + 4
    # The constant outweighs whatever underflow takes from a limit.
    state.limit, state.slack = math.inf, slack + 1e-290
    _limit_to_answers(job, state)


@inline
def offer(job: Any, slot: int, row: int, low: float, high: float) -> None:
    pending, is_live = job.pending, job.members.is_live
    state = pending.slots[slot]
    count = state.count
    pending.lows[slot, count], pending.rows[slot, count] = low, row
    pending.highs[slot, count] = high if is_live.size == 0 or is_live[row] else math.inf
    state.count = count + 1


@lean
def _merge_found(job: Any, query: int, found: int) -> None:
    answers, distances, ids = job.answers, job.pending.found_distances, job.pending.found_ids
    k = answers.ids.shape[1]
    earlier = answers.counts[query]
    total = earlier + found
    answers.counts[query] = total if answers.radii.size else min(total, k)
    if answers.radii.size and total > k:
        return  # Only the count is of use now: the caller asks again with more room.
    for i in range(earlier):
        distances[0, found + i], ids[0, found + i] = answers.distances[query, i], answers.ids[query, i]
    best_distances, best_ids = sort_pairs(at(distances, 0), at(ids, 0), total, at(distances, 1), at(ids, 1))
    for i in range(min(total, k)):
        answers.distances[query, i], answers.ids[query, i] = best_distances[i], best_ids[i]


@lean
def _verify(job: Any, slot: int, count: int) -> None:
    """Move the slot's first `count` rows, and their copies, into the answers if they belong there."""
    answers, members, pending = job.answers, job.members, job.pending
    query, k = pending.slots[slot].query, answers.ids.shape[1]
    own_id = answers.own_ids[query] if answers.own_ids.size else -1
    most_copies = members.ids.size if answers.radii.size else k
    farthest, found = _farthest_wanted(answers, query), 0
    for i in range(min(count, 8)):
        _fetch(job, pending.rows[slot, i])
    for i in range(count):
        if i + 8 < count:
            _fetch(job, pending.rows[slot, i + 8])
        row = pending.rows[slot, i]
        distance, taken = _exact_distance(job, slot, row), 0
        while distance <= farthest and row >= 0 and taken < most_copies:
            if members.ids[row] != own_id and (members.is_live.size == 0 or members.is_live[row]):
                pending.found_distances[0, found], pending.found_ids[0, found] = distance, members.ids[row]
                found, taken = found + 1, taken + 1
                if found == k + 256:
                    _merge_found(job, query, found)
                    farthest, found = _farthest_wanted(answers, query), 0
            row = members.next_copy[row] if members.next_copy.size else -1
    if found:
        _merge_found(job, query, found)


@inline
def _drop_beyond_limit(job: Any, slot: int) -> int:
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
def _tighten(job: Any, slot: int) -> int:
    state = job.pending.slots[slot]
    if wants_upper_bounds(job) and state.count > depth(job) + 2:
        bound = kth_bound(at(job.pending.highs, slot), state.count, depth(job), state.limit)
        lower_limit(state, bound)
    return _drop_beyond_limit(job, slot)


@lean
def settle(job: Any, slot: int) -> None:
    """Verify all that the slot still holds. Every search ends with this."""
    state, k = job.pending.slots[slot], depth(job)
    lows, rows = at(job.pending.lows, slot), at(job.pending.rows, slot)
    count = _tighten(job, slot)
    if wants_upper_bounds(job) and count > k + k // 2 + 8:
        # The likeliest rows go first, and their exact distances then rule out most of the others.
        pivot, likely = kth_bound(lows, count, k + k // 4, math.inf), 0
        for i in range(count):
            low, row = lows[i], rows[i]
            lows[i], rows[i] = lows[likely], rows[likely]
            lows[likely], rows[likely] = low, row
            likely += low <= pivot
        _verify(job, slot, likely)
        _limit_to_answers(job, state)
        for i in range(likely):
            lows[i] = math.nan
        count = _drop_beyond_limit(job, slot)
    _verify(job, slot, count)
    _limit_to_answers(job, state)
    state.count = 0


@inline
def review(job: Any, slot: int, has_upper_bounds: bool) -> None:
    """Call after each group of offers."""
    state, k = job.pending.slots[slot], depth(job)
    if state.count >= state.review_at:
        if not (has_upper_bounds and wants_upper_bounds(job)) or _tighten(job, slot) > 3 * k + 128:
            settle(job, slot)
        state.review_at = state.count + k // 2 + 4 if state.count else k + 4


@lean_kernel
def flatten(answers: Any, starts: Any, distances: Any, ids: Any) -> None:
    """Copy each complete answer of a radius search to its start in flat arrays."""
    for query in range(starts.size):
        count = answers.counts[query]
        for i in range(count if count <= answers.ids.shape[1] else 0):
            distances[starts[query] + i] = answers.distances[query, i]
            ids[starts[query] + i] = answers.ids[query, i]
