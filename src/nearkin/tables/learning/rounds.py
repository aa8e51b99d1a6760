"""One round of tuning: rows that are held out, in a space that was learned without them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from nearkin.search.arrays import Matrix
from nearkin.search.index import Index
from nearkin.tables.encoding.space import Space
from nearkin.tables.learning.sample import Sample, Split
from nearkin.tables.learning.voter import Voter, answers_of, new_index
from nearkin.tables.settings import Settings
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import map_nearest

MOST_STORED = 100_000  # Rows searched while tuning.
SCORED_ROWS, MOST_SCORED_ROWS = 1000, 30_000
FEWEST_QUANTITIES, MOST_QUANTITIES = 1400, 3000  # More than of classes, to size the intervals.
FEWEST_RARE_ROWS = 75


def rows_to_score(sample: Sample) -> int:
    if not sample.n_classes:
        return int(np.clip(sample.size // 4, FEWEST_QUANTITIES, MOST_QUANTITIES))
    # Where one class has nearly all rows, the few others decide between the candidates.
    enough = FEWEST_RARE_ROWS * sample.size // max(1, int(np.count_nonzero(sample.y)))
    return int(min(np.clip(enough, SCORED_ROWS, MOST_SCORED_ROWS), 200 + 200_000 // sample.n_classes))


@dataclass(frozen=True)
class Round:
    vectors: Matrix
    queries: Matrix | None  # None where the held-out rows are the first of the stored ones.
    trend: np.ndarray  # Of the held-out rows.
    noise: float
    settings: Settings
    new_voter: Callable[[Index], Voter]
    voters: dict[str, Voter] = field(default_factory=dict)  # By metric.

    @classmethod
    def of(
        cls, sample: Sample, build: Callable[..., Space], split: Split,
        settings: Settings, class_weights: np.ndarray | None,
    ) -> Self:  # fmt: skip
        train, test = split
        space, asking = build(sample.take(train), is_draft=True), sample.values[test]
        # Held-out rows are each other's neighbours too, unless the user's groups or splits forbid it.
        stored = sample.take(np.concatenate([test[: 0 if sample.grouped else None], train[:MOST_STORED]]))
        answers = answers_of(stored.y, space.trend_of(stored.values), sample.n_classes)
        new_voter = partial(
            Voter, answers=answers, row_weights=stored.masses, class_weights=class_weights, settings=settings
        )
        queries = space.encode(asking) if sample.grouped else None
        return cls(
            space.encode(stored.values), queries, space.trend_of(asking), space.noise, settings, new_voter
        )

    def poll(self, metric: str, k: int, reduce: Callable[[Voter, Neighbourhood], np.ndarray]) -> np.ndarray:
        if metric not in self.voters:
            self.voters[metric] = self.new_voter(new_index(self.vectors, metric, self.settings))
        voter, own = self.voters[metric], np.arange(len(self.trend)) if self.queries is None else None
        k = min(k, len(voter.index) - (own is not None))
        return map_nearest(voter.index, self.queries, k, partial(reduce, voter), include_ties=True, own=own)
