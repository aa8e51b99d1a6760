"""Try every k and weighting on the result of one search for the largest k."""

from collections.abc import Callable, Sequence

import numpy as np

from nearkin.search.threads import map_chunks
from nearkin.voting.neighbourhood import Neighbourhood


def sweep[Weighting](
    found: Neighbourhood,
    ks: Sequence[int],
    weightings: Sequence[Weighting],
    answer: Callable[[Neighbourhood, Weighting], np.ndarray],
    threads: int = 1,
) -> np.ndarray:
    """Each `answer(found.first(k), weighting)`, as queries x ks x weightings x the rest of its shape."""

    def answers_at(position: int, _: int) -> list[np.ndarray]:
        near = found.first(ks[position])
        return [answer(near, weighting) for weighting in weightings]

    return np.moveaxis(np.array(map_chunks(answers_at, len(ks), 1, threads)), 2, 0)


def first_best(scores: Sequence[float] | np.ndarray, tolerance: float = 0) -> int:
    """The position of the first score within a relative `tolerance` of the highest. NaN is the lowest."""
    results = np.nan_to_num(scores, nan=-1e300)
    return int(np.isclose(results, results.max(), rtol=tolerance, atol=0).argmax())
