"""Dask rows go into a distributed index. Dask queries give Dask arrays, from a task for each block."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed
from sklearn.utils.validation import validate_data

from nearkin.distributed.chunks import Block, as_array, joined, split, with_sizes
from nearkin.estimators.inputs import checked_k, unfitted, validated
from nearkin.estimators.stored import Stored
from nearkin.search.merge import Found
from nearkin.voting.neighbourhood import NOBODY, Neighbourhood
from nearkin.voting.vote import Question


def _outline(X: Any, rows: Any) -> Any:
    return X._meta if hasattr(X, "columns") else np.empty((0, rows.shape[1]))


def first_lazy_rows(model: Any, X: Any) -> tuple[Any, np.ndarray | None]:
    rows = as_array(X, "X")
    return with_sizes(rows), validated(model, _outline(X, rows), skip_check_array=True)[1]


def later_lazy_rows(model: Any, X: Any, *, sized: bool = False) -> Any:
    validate_data(model, _outline(X, rows := as_array(X, "X")), reset=False, skip_check_array=True)
    return with_sizes(rows) if sized else rows


def nearest(model: Any, state: Stored, X: Any, k: int) -> tuple[Any, ...]:
    k = checked_k(state.index, Q := later_lazy_rows(model, X), k)
    if state.is_distributed:
        return state.index.search(Q, k)
    search = partial(type(model).kneighbors, _for_workers(model, state), n_neighbors=k)
    return _by_block(search, split(Q, state.n_features, k), (np.empty((0, k)), np.empty((0, k), np.int64)))


def poll(model: Any, state: Stored, X: Any, ask: Callable[..., Question], locally: Callable[..., Any]) -> Any:
    """The vote on X, not yet computed, or else the computed vote on the stored rows."""
    index, Q = state.index, None if X is None else later_lazy_rows(model, X)
    k, (tally, finish) = checked_k(index, Q, model.n_neighbors), ask(model, state.learnt)
    no_tallies = tally(NOBODY, model.weights)
    if not state.is_distributed:
        work = partial(locally, _for_workers(model, state), ask=ask)
        return _by_block(work, split(Q, state.n_features, k), finish(no_tallies))

    def find(block: Block) -> Any:
        found = index.nearest_to(block, k)
        return index.within_reach_of(block, delayed(_tie_limits)(found, k)) if model.include_ties else found

    vote = partial(_vote, unfitted(model), state.learnt, ask, Q is not None)
    if Q is not None:
        return _by_block(vote, index.blocks(Q, k), finish(no_tallies), find)
    lazily = partial(_by_block, vote, like=no_tallies, find=find)
    return finish(state.ask(None, lambda rows: index.compute(lazily(index.blocks(rows, k)))))


def _for_workers(model: Any, state: Stored) -> Any:
    """The model as it is now, for blocks, which have no names."""
    twin = unfitted(model)
    twin._state = replace(state, feature_names=None, idle=())
    return twin


def _received(found: Found) -> Neighbourhood:
    # Copied, since arrays that came over the network may be read-only, which would compile anew.
    return Neighbourhood(found.distances.copy(), found.ids.copy(), found.offsets.copy())


def _tie_limits(found: Found, k: int) -> np.ndarray:
    return _received(found).cut(k, True)[1]


def _vote(model: Any, targets: Any, ask: Callable[..., Question], whole: bool, Q: Any, found: Found) -> Any:
    near, (tally, finish) = _received(found)._replace(queries=Q), ask(model, targets)
    tallies = tally(near.first(model.n_neighbors, True) if model.include_ties else near, model.weights)
    return finish(tallies) if whole else tallies


def _unless_empty(work: Callable[..., Any], like: Any, Q: Any, *found: Found) -> Any:
    return work(Q, *found) if Q.shape[0] else like


def _by_block(work: Callable[..., Any], blocks: list[Block], like: Any, find: Any = None) -> Any:
    """Join the blocks' answers. `like` is the answer to no queries: an array, or several."""
    shared, sizes = delayed([work], traverse=False)[0], [block.size for block in blocks]
    task = delayed(_unless_empty)
    answers = [task(shared, like, block.rows, *[find(block)] if find else []) for block in blocks]
    if isinstance(like, np.ndarray):
        return joined(answers, sizes, like)
    return type(like)(joined([answer[i] for answer in answers], sizes, part) for i, part in enumerate(like))
