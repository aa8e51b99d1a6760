"""An estimator's answers as Dask arrays: its own methods, run on the workers for each block of queries."""

import copy
from typing import Any

import numpy as np
from dask.delayed import delayed

from nearkin.distributed.chunks import Block, joined, split
from nearkin.search.merge import Found
from nearkin.voting.neighbourhood import Answered, Neighbourhood


def _received(found: Found) -> Neighbourhood:
    # Copied, since arrays that came over the network may be read-only, which would compile anew.
    return Neighbourhood(found.distances.copy(), found.ids.copy(), found.offsets.copy())


def _tie_limits(found: Found, k: int) -> np.ndarray:
    return _received(found).cut(k, True)[1]


def _answer(model: Any, method: str, likes: list[np.ndarray], Q: Any, found: Found | None, k: int) -> Any:
    """Call the model's method. Without `found`, the model holds an index of its own."""
    if not Q.shape[0]:
        return likes
    if found is not None:
        near = _received(found)._replace(queries=Q)
        model = copy.copy(model)
        model._index = Answered(len(model._index), near.first(k, True) if model.include_ties else near)
    answer = getattr(model, method)(Q)
    return answer if isinstance(answer, list | tuple) else [answer]


class LazyAnswers:
    """The answers to the Dask array Q, or to the stored rows, from the model as it is now."""

    def __init__(self, model: Any, Q: Any) -> None:
        self._model, self._Q = model, Q
        detached = copy.copy(model)
        self._index = detached._index
        if model._is_distributed:
            detached._index = Answered(len(self._index))
        detached._idle = []
        vars(detached).pop("feature_names_in_", None)
        self._detached = detached

    def kneighbors(self, k: int) -> tuple[Any, ...]:
        k = self._model._checked_k(self._index, self._Q, k)
        if self._model._is_distributed:
            return self._index.search(self._Q, k)
        self._detached.n_neighbors = k
        return tuple(self._by_block("kneighbors", [np.empty((0, k)), np.empty((0, k), np.int64)], self._Q, k))

    def poll(self, method: str, likes: list[np.ndarray]) -> list[Any]:
        """Arrays like `likes` from a method that votes. For the stored rows, they are computed."""
        k = self._model._checked_k(self._index, self._Q, self._model.n_neighbors)
        if self._Q is not None:
            return self._by_block(method, likes, self._Q, k)
        return [
            self._model._ask(None, lambda Q, i=i: self._index.compute(self._by_block(method, likes, Q, k)[i]))
            for i in range(len(likes))
        ]

    def _by_block(self, method: str, likes: list[np.ndarray], Q: Any, k: int) -> list[Any]:
        blocks = self._index.blocks(Q, k) if Q is None else split(Q, self._index.n_features, k)
        model = delayed(self._detached, traverse=False)
        answers = [
            delayed(_answer)(model, method, likes, block.rows, self._find(block, k), k) for block in blocks
        ]
        sizes = [block.size for block in blocks]
        return [joined([answer[i] for answer in answers], sizes, like) for i, like in enumerate(likes)]

    def _find(self, block: Block, k: int) -> Any:
        if not self._model._is_distributed:
            return None
        found = self._index.nearest_to(block, k)
        if self._model.include_ties:
            return self._index.within_reach_of(block, delayed(_tie_limits)(found, k))
        return found
