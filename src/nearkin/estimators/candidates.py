"""Fitted models for a scorer to judge, whose answers about the test rows come from one sweep."""

import copy
from collections.abc import Callable, Iterator
from functools import lru_cache, partial, update_wrapper
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

from nearkin.estimators.inputs import later_rows
from nearkin.estimators.queries import map_neighbours
from nearkin.search.threads import thread_count
from nearkin.voting.neighbourhood import NOBODY
from nearkin.voting.sweep import sweep

MOST_TALLIES = 2**25  # Held at a time. More than that take another search.


def _same(rows: Any, others: Any) -> bool:
    if rows.shape != others.shape:
        return False
    if scipy.sparse.issparse(rows) or scipy.sparse.issparse(others):
        return (scipy.sparse.csr_array(rows) != scipy.sparse.csr_array(others)).nnz == 0
    return np.array_equal(rows, others.astype(rows.dtype), equal_nan=True)


def candidates(model: Any, ks: list[int], weightings: list[Any], test: Any, *, own: bool) -> Iterator[Any]:
    """A copy of `model` for each k and weighting. If `test` holds its `own` rows, each is left out."""
    state = model._fitted
    # Users' functions need not be safe in threads.
    threads = 1 if test.shape[0] <= 2000 or any(map(callable, weightings)) else thread_count(model.n_jobs)

    @lru_cache(2)
    def swept(tally: Callable[..., np.ndarray], start: int, stop: int) -> np.ndarray:
        reduce = partial(sweep, ks=ks[start:stop], weightings=weightings, answer=tally, threads=threads)
        return map_neighbours(model, state, None if own else test, reduce)

    def answer(method: Any, question: Any, step: int, k: int, weighting: int, X: Any) -> Any:
        # A scorer may have copied or converted the rows.
        if X is not test and (X is None or not _same(*(later_rows(model, state, Q) for Q in (X, test)))):
            return method(X)
        (tally, finish), start = question, k - k % step
        return finish(swept(tally, start, start + step)[:, k - start, weighting].copy())

    questions = {}
    for name in filter(partial(hasattr, model), ("predict", "predict_proba")):
        question = getattr(model, f"_ask_{name}")(state.learnt)
        per_k = test.shape[0] * len(weightings) * np.prod(question[0](NOBODY, None).shape[1:], dtype=int)
        questions[name] = question, max(1, MOST_TALLIES // per_k)
    for k, weighting in product(range(len(ks)), range(len(weightings))):
        plain = copy.copy(model)
        plain.n_neighbors, plain.weights = ks[k], weightings[weighting]
        candidate = copy.copy(plain)
        for name, (question, step) in questions.items():
            known = partial(answer, method := getattr(plain, name), question, step, k, weighting)
            setattr(candidate, name, update_wrapper(known, method))
        yield candidate
