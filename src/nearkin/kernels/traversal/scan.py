"""The dense search: a batch of queries visits leaves, with or without a tree, and feeds the collector."""

import math

import numpy as np
from numba import int64, uint8, uint32

from nearkin.kernels.filters.glances import GLANCE_ROWS, call_glance
from nearkin.kernels.metrics.distances import LANES
from nearkin.kernels.metrics.points import Rows, embed_vector, fetch, read_vector
from nearkin.kernels.runtime.compiler import inline, lean
from nearkin.kernels.runtime.hints import Pointer
from nearkin.kernels.runtime.jit import lean_kernel, with_fixed_types
from nearkin.kernels.runtime.pointers import at, by_reference, is_set, pointing_to, prefetch
from nearkin.kernels.runtime.vectors import load, lowest_bit, mask_bits, splat, store
from nearkin.kernels.traversal import collector
from nearkin.kernels.traversal.job import MOST_SLOTS, Job
from nearkin.kernels.traversal.tree import MOST_KEYS, box_gaps, home_leaf, write_keys
from nearkin.kernels.traversal.visit import visit

_GROUPS = MOST_SLOTS // LANES


@lean
def _visit_uncoded(job: Job, first: int, last: int, visitor_count: int) -> None:
    """Glance at the rows in these places, or else verify them all. With no list of rows, a place is a row."""
    layout, batch, is_live = job.layout, job.batch, job.members.is_live
    listed, strip, room = (
        layout.leaves.rows,
        at(batch.selected.rows),
        at(batch.vectors, batch.vectors.shape[0] - 1),
    )
    # All visitors take each strip in turn, while it is in the cache.
    step = min(128, 12 + 20_000 // layout.rows.data.shape[1]) & -GLANCE_ROWS
    for start in range(first, last, step):
        count = 0
        for place in range(start, min(start + step, last)):
            row = strip[count] = listed[place] if listed.size else place
            count += is_live.size == 0 or is_live[row]
            if listed.size:
                fetch(layout.rows, row)
        store(strip, count, splat(strip[0], GLANCE_ROWS))
        for i in range(0 if is_set(at(job.stop)) else visitor_count):
            slot = int64(batch.visitors[i])
            lows, highs, rows = collector.free_places(job, slot)
            if layout.glance:
                added = call_glance(
                    layout.glance, at(layout.rows.data), layout.space.width, strip, count,
                    at(batch.vectors, slot), room, job.pending.slots[slot].limit, lows, highs, rows,
                )  # fmt: skip
                collector.offer(job, slot, added, True)
            else:
                for j in range(count):
                    rows[j] = strip[j]
                collector.verify(job, slot, count)


@inline
def _visit_and_note_limits(job: Job, leaf: int, visitor_count: int) -> None:
    visitors, limits = at(job.batch.visitors), at(job.batch.limits)
    if job.layout.coder.tile:
        visit(job, leaf, visitor_count)
    else:
        first = job.layout.leaves.starts[leaf]
        _visit_uncoded(job, first, first + job.layout.leaves.counts[leaf], visitor_count)
    for i in range(visitor_count):
        limits[visitors[i]] = job.pending.slots[uint32(visitors[i])].limit


@inline
def _narrow(job: Job, node: int, arriving: Pointer, reaching: Pointer) -> int:
    """Of the slots whose bits are set in `arriving`, set those that can reach the node in `reaching`.

    Returns a bit for each byte of `reaching` that is not zero.
    """
    batch, groups, result = job.batch, mask_bits(load(arriving, 0, _GROUPS) != 0), 0
    store(reaching, 0, splat(uint8(0), _GROUPS))
    while groups:
        group, groups = lowest_bit(groups), groups & (groups - 1)
        slot = group * LANES
        errors = load(at(batch.key_errors), slot, LANES)
        gaps = box_gaps(job.layout.tree, node, at(at(batch.keys), slot), batch.keys.shape[1], errors)
        is_reached = (gaps <= load(at(batch.limits), slot, LANES)) & (
            load(at(batch.homes), slot, LANES) != node
        )
        bits = reaching[group] = arriving[group] & mask_bits(is_reached)
        result |= int64(bits != 0) << group
    return result


@inline
def _descend(job: Job, size: int) -> None:
    """Visit each query's home leaf, for a good limit, and then every other leaf within that limit."""
    nodes, batch, count = job.layout.tree.nodes, job.batch, 0
    visitors, stack, homes, reach = at(batch.visitors), batch.stack, at(batch.homes), batch.reach
    for slot in range(size):
        visitors[count], count = slot, count + 1
        if slot + 1 == size or homes[slot + 1] != homes[slot]:
            _visit_and_note_limits(job, int64(homes[slot]), count)
            count = 0
    for group in range(_GROUPS):
        reach[0, group] = (1 << min(max(size - group * LANES, 0), LANES)) - 1
    stack[0, 0], stack[0, 1], top = 0, 0, 1
    while top:
        top -= 1
        node, level = stack[top, 0], stack[top, 1]
        reaching, left = at(reach, level + 1), nodes[node].left
        groups = _narrow(job, node, at(reach, level), reaching)
        if groups and left == node:
            count = 0
            for word in range(_GROUPS // 8):
                bits = pointing_to(reaching, int64)[word]
                while bits:
                    visitors[count], count, bits = 64 * word + lowest_bit(bits), count + 1, bits & (bits - 1)
            _visit_and_note_limits(job, node, count)
        elif groups:
            slot = lowest_bit(groups) * LANES + lowest_bit(int64(reaching[lowest_bit(groups)]))
            goes_right = batch.keys[nodes[node].key, slot] > nodes[node].split
            stack[top, 0], stack[top, 1] = left + 1 - goes_right, level + 1
            stack[top + 1, 0], stack[top + 1, 1] = left + goes_right, level + 1
            top += 2


@inline
def load_query(job: Job, queries: Rows, slot: int, query: int) -> None:
    layout, batch = job.layout, job.batch
    batch.is_regular[slot] = read_vector(layout.space, queries, query, at(batch.vectors, slot))
    point, error = embed_vector(layout.space, at(batch.vectors, slot), at(batch.points, slot))
    if layout.tree.nodes.size:
        keys = at(batch.keys, MOST_KEYS)
        batch.key_errors[slot] = write_keys(layout.tree, point, keys)
        for j in range(layout.tree.key_count):
            at(batch.keys, j)[slot] = keys[j]
    # (a + e)² <= a² (1 + margin) + e² (1 + 1 / margin), and an upper bound carries the error twice.
    error = 2 * (error + layout.point_error) if error == error else math.inf
    collector.begin(
        job, slot, query, 4 * error * error / collector.RELATIVE_MARGIN if layout.tree.norm == 2 else error
    )
    batch.visitors[slot] = slot


@with_fixed_types
@lean_kernel
def search(job: Job, queries: Rows, order: np.ndarray, homes: np.ndarray) -> None:
    """Answer the queries listed in `order`. Many queries for a tree come sorted by their leaves, `homes`."""
    job, queries = by_reference(job), by_reference(queries)
    layout, batch = job.layout, job.batch
    for first in range(0, order.size, batch.visitors.size):
        size = 0 if is_set(at(job.stop)) else min(batch.visitors.size, order.size - first)
        for slot in range(size):
            upcoming = order[min(first + slot + 12, order.size - 1)]
            fetch(queries, upcoming)
            prefetch(at(job.answers.counts, upcoming))
            load_query(job, queries, slot, order[first + slot])
            if layout.tree.nodes.size:
                keys = at(batch.keys, MOST_KEYS)
                batch.homes[slot] = homes[first + slot] if homes.size else home_leaf(layout.tree.nodes, keys)
        if layout.tree.nodes.size:
            _descend(job, size)
        elif layout.coder.tile == 0:
            _visit_uncoded(job, 0, job.members.live_count, size)
        else:
            for leaf in range(layout.leaves.starts.size):
                visit(job, leaf, size)
        # A few slots ahead, so that rows arrive while earlier queries settle.
        for slot in range(size + 2):
            if slot < size:
                collector.prepare_to_settle(job, slot)
            if slot >= 2:
                collector.settle(job, slot - 2)
