"""Choose k, vote weights and metric on rows that the space was not learned from."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.threads import map_chunks, thread_count
from nearkin.tables.encoding.space import Space
from nearkin.tables.learning.blas import one_blas_thread
from nearkin.tables.learning.intervals import Errors
from nearkin.tables.learning.sample import Sample, Split, held_out
from nearkin.tables.learning.scoring import brier, named_score
from nearkin.tables.learning.voter import SPREAD_NEIGHBOURS, Choice, Voter, answers_of, new_index, quantities
from nearkin.tables.settings import Settings
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import map_nearest
from nearkin.voting.sweep import first_best, sweep

KS = (1, 2, 3, 5, 7, 10, 14, 20, 28, 40, 60)
WEIGHTINGS = ("gaussian", "distance", "inverse_square", "uniform")
METRICS = ("manhattan", "euclidean")
CORRECTIONS = (0.0, 0.5, 1.0)
MOST_STORED = 100_000  # Rows searched while tuning.
SCORED_ROWS, MOST_SCORED_ROWS = 1500, 30_000
FEWEST_RARE_ROWS = 75


class Tuned(NamedTuple):
    choice: Choice
    scoring: str
    score_by_k: tuple[np.ndarray, np.ndarray] | None
    errors: Errors | None


class Grid(NamedTuple):
    ks: Sequence[int]
    weightings: Sequence[str]
    metrics: Sequence[str]
    corrections: Sequence[float]

    @classmethod
    def of(cls, settings: Settings, sample: Sample) -> Grid:
        """The candidates that the settings leave open. The first of each wins among equal scores."""
        textbook, k = settings.textbook, settings.n_neighbors
        ks = [min(5, sample.size)] if textbook else [each for each in KS if each <= max(1, sample.size // 3)]
        weightings = ["uniform"] if textbook else WEIGHTINGS
        metrics = ["minkowski"] if settings.p else ["euclidean"] if textbook else METRICS
        return cls(
            ks if k == "auto" else [int(k)],
            weightings if settings.weights == "auto" else [settings.weights],
            metrics if settings.metric == "auto" else [settings.metric],
            # Someone who fixes the vote weights expects that weighted mean.
            CORRECTIONS
            if settings.learns_weights and settings.weights == "auto" and not sample.n_classes
            else [0.0],
        )


def _rows_to_score(sample: Sample) -> int:
    if not sample.n_classes:
        return 2 * SCORED_ROWS  # More, to size the intervals.
    # Where one class has nearly all rows, the few others decide between the candidates.
    enough = FEWEST_RARE_ROWS * sample.size // max(1, int(np.count_nonzero(sample.y)))
    return int(min(np.clip(enough, SCORED_ROWS, MOST_SCORED_ROWS), 200 + 200_000 // sample.n_classes))


@one_blas_thread()
def tune(
    sample: Sample,
    build: Callable[[Sample], Space],
    settings: Settings,
    splits: Sequence[Split] | None,
    class_weights: np.ndarray | None,
    user_codes: np.ndarray | None,
) -> tuple[Space, Tuned]:
    """Build the space, and choose its vote. Each scored row is left out of a space built from the others."""
    grid, classes = Grid.of(settings, sample), sample.n_classes
    scoring = settings.scoring or ("accuracy" if classes else "r2")
    shown = named_score(scoring, user_codes)
    rounds = held_out(sample, splits, _rows_to_score(sample))
    if not rounds or (classes and len(grid.ks) * len(grid.weightings) * len(grid.metrics) == 1):
        return build(sample), Tuned(
            Choice(grid.ks[0], grid.weightings[0], grid.metrics[0]), scoring, None, None
        )

    def work(job: int, _: int) -> Any:
        if job == len(rounds):
            return build(sample)
        return _answer(sample, build, rounds[job], grid, settings, class_weights)

    *answers, space = map_chunks(work, len(rounds) + 1, 1, thread_count(settings.n_jobs))
    tallies, trend = (np.concatenate(each) for each in zip(*answers, strict=True))
    truth = sample.take(np.concatenate([test for _, test in rounds]))
    limits = sample.y.min(), sample.y.max()

    def predictions(metric: int, k: int, weighting: int, correction: int) -> np.ndarray:
        tally = tallies[:, metric, k, weighting]
        return tally if classes else quantities(tally, trend, grid.corrections[correction], limits)

    # Accuracy moves in steps, and so picks by luck more often than the squared error of probabilities.
    deciding = brier if classes and settings.scoring is None else shown
    places = list(product(*map(range, (*tallies.shape[1:4], len(grid.corrections)))))
    best = places[first_best([deciding(truth, predictions(*place)) for place in places], 1e-9)]
    metric, k, weighting, correction = best
    choice = Choice(
        grid.ks[k], grid.weightings[weighting], grid.metrics[metric], grid.corrections[correction]
    )
    curve = [shown(truth, predictions(metric, each, weighting, correction)) for each in range(len(grid.ks))]
    errors = None if classes else Errors.of(truth.y, predictions(*best), tallies[:, metric, k, weighting, 2])
    return space, Tuned(
        choice, scoring, (np.array(grid.ks), np.array(curve)) if len(curve) > 1 else None, errors
    )


def _answer(
    sample: Sample,
    build: Callable[[Sample], Space],
    split: Split,
    grid: Grid,
    settings: Settings,
    class_weights: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out rows' tallies (rows x metrics x ks x weightings x tally), and their trend."""
    train, test = split
    space, asking = build(sample.take(train)), sample.values[test]
    # Held-out rows are each other's neighbours too, unless the user's groups or splits forbid it.
    own = None if sample.grouped else np.arange(len(test))
    stored = sample.take(np.concatenate([test[: 0 if own is None else None], train[:MOST_STORED]]))
    vectors, queries = space.encode(stored.values), space.encode(asking) if own is None else None
    voter = Voter(
        answers_of(stored.y, space.trend_of(stored.values), sample.n_classes), class_weights, settings
    )

    def tallies(found: Neighbourhood) -> np.ndarray:
        swept = sweep(found, grid.ks, grid.weightings, voter.tally)
        if sample.n_classes:
            return swept.astype(np.float32)
        spreads = np.column_stack([voter.spreads(found, k) for k in grid.ks])
        return np.concatenate([swept, np.broadcast_to(spreads[..., None, None], (*swept.shape[:3], 1))], 3)

    width = min(max(*grid.ks, SPREAD_NEIGHBOURS), stored.size - (own is not None))
    indexes = (new_index(vectors, metric, settings) for metric in grid.metrics)
    results = [map_nearest(index, queries, width, tallies, include_ties=True, own=own) for index in indexes]
    return np.stack(results, axis=1), space.trend_of(asking)
