"""Answer for many candidates from one recorded search."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import BLOCK_ENTRIES, Reduce


class Recording:
    """The neighbourhoods that a fitted model finds for X, or for its own rows by leave-one-out."""

    def __init__(self, model: Any, X: Any, leave_one_out: bool) -> None:
        self._model, self._leave_one_out = model, leave_one_out
        self._X, (self._index, self._rows) = X, model._queries(X)
        self._blocks: list[Neighbourhood] | None = []
        self._queries = 0
        self._room = 4 * (BLOCK_ENTRIES + self._rows.shape[0] * model.n_neighbors)
        self._order = self._search(self._record)

    def _search(self, reduce: Reduce) -> np.ndarray:
        model = self._model
        index, Q = (model._index, None) if self._leave_one_out else (self._index, self._rows)
        return model._ask(Q, lambda Q: model._map(index, Q, reduce))

    def _record(self, found: Neighbourhood) -> np.ndarray:
        self._room -= len(found.ids)
        if self._blocks is None or self._room < 0:  # Masses of ties: search again rather than hold them all.
            self._blocks = None
        else:
            self._blocks.append(found)
        self._queries += found.n_queries
        return np.arange(self._queries - found.n_queries, self._queries)

    def _is_of(self, X: Any) -> bool:
        """Whether X holds the recorded queries, which a scorer may have copied or converted."""
        if X is self._X:
            return True
        rows = self._model._queries(X)[1]
        if rows is None or rows.shape != self._rows.shape:
            return False
        if scipy.sparse.issparse(rows) or scipy.sparse.issparse(self._rows):
            return (scipy.sparse.csr_array(rows) != scipy.sparse.csr_array(self._rows)).nnz == 0
        return np.array_equal(rows, self._rows.astype(rows.dtype), equal_nan=True)

    def models(self, k: int, weightings: list[Any]) -> Iterator[Any]:
        """Fitted models for k and each weighting, which answer the recorded queries without a search."""
        replay = self._is_of, self._narrowed(k)
        for weights in weightings:
            model = copy.copy(self._model)
            model.n_neighbors, model.weights, model._replay = k, weights, replay
            yield model

    def _narrowed(self, k: int) -> Any:
        """Return a function that reduces the recorded neighbourhoods as a search for k would find them."""
        if self._blocks is None:
            return lambda reduce: self._search(lambda found: reduce(found.first(k)))
        blocks = [found.first(k) for found in self._blocks]
        return lambda reduce: np.concatenate([reduce(found) for found in blocks])[self._order]
