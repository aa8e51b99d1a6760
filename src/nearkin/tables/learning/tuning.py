"""Choose the vote on rows that the space was not learned from."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.threads import map_chunks, thread_count
from nearkin.tables.encoding.space import Space
from nearkin.tables.learning.blas import one_blas_thread
from nearkin.tables.learning.features import MOST_ROWS
from nearkin.tables.learning.intervals import Errors
from nearkin.tables.learning.kriging import MOST_NEIGHBOURS, USUALLY_SHARED, Kriging, shared_noise
from nearkin.tables.learning.rounds import Round, rows_to_score
from nearkin.tables.learning.sample import Sample, Split, held_out
from nearkin.tables.learning.scoring import Score, named_score, squared_error
from nearkin.tables.learning.spaces import FEWEST_ROWS
from nearkin.tables.learning.voter import Choice, Voter, calibrated, quantities
from nearkin.tables.settings import Settings
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.sweep import first_best, sweep

KS = (1, 2, 3, 5, 7, 10, 14, 20, 28, 40, 60)
WEIGHTINGS = ("gaussian", "distance", "inverse_square", "uniform")
METRICS = ("manhattan", "euclidean")
CORRECTIONS = (0.0, 0.5, 1.0)
KRIGING_KS = (1, 2, 3, 5, 7, 10, 14, 20, 28, 40, 56, 80)
KS_TRIED = 5  # The largest that fit. Kriging hardly heeds far rows, so a small k could only win by luck.
NOISE_FACTORS = (0.4, 1.0, 2.5, 6.0, 20.0)  # Times the noise that the space was learned with.
NOISE_TRIAL_K = 48  # More neighbours would choose much the same, in cubic time.
TRUSTED_ROWS = 1500
SHARPNESSES = (1.0, 0.8, 1.25, 1.6, 2.2, 3.2, 4.5)
MOST_VALUES_AT_ONCE = 6_000_000
# Large tables get large batches, which a plain vote answers several times as fast. So there, kriging must
# lower the error by this share.
LARGE, WORTH_KRIGING = 50_000, 0.01
CERTAINTY = 0.5  # The part of the held-out rows' evidence that is believed, in averaging candidates.


class Tuned(NamedTuple):
    choice: Choice
    scoring: str
    score_by_k: tuple[np.ndarray, np.ndarray] | None
    errors: Errors | None
    error_by_k: np.ndarray | None = None  # What chose k: root Brier score, RMSE, or minus the user's score.


class Grid(NamedTuple):
    ks: Sequence[int]
    weightings: Sequence[str]
    metrics: Sequence[str]
    corrections: Sequence[float]

    @classmethod
    def of(cls, settings: Settings, sample: Sample, fewest_learned_from: int) -> Grid:
        """The candidates that the settings leave open. The first of each wins among equal scores."""
        textbook, k = settings.textbook, settings.n_neighbors
        is_open = settings.weights in ("auto", "kriging")
        # Someone who fixes a plain vote expects that weighted mean.
        corrections = CORRECTIONS if settings.learns_weights and is_open and not sample.n_classes else [0.0]
        if (
            is_open
            and settings.allows_kriging
            and fewest_learned_from >= FEWEST_ROWS
            and (k == "auto" or k <= MOST_NEIGHBOURS)
        ):
            ks = (
                [each for each in KRIGING_KS if each <= sample.size // 2][-KS_TRIED:]
                if k == "auto"
                else [int(k)]
            )
            metric = "manhattan" if settings.metric == "auto" else settings.metric
            return cls(ks, ["kriging"], [metric], corrections)
        ks = [min(5, sample.size)] if textbook else [each for each in KS if each <= max(1, sample.size // 3)]
        weightings = ["uniform"] if textbook else WEIGHTINGS
        metrics = ["minkowski"] if settings.p else ["euclidean"] if textbook else METRICS
        return cls(
            ks if k == "auto" else [int(k)],
            weightings if is_open else [settings.weights],
            metrics if settings.metric == "auto" else [settings.metric],
            corrections,
        )


class Trial(NamedTuple):
    """The held-out rows, and how to judge what is predicted for them."""

    rounds: list[Round]
    truth: Sample
    limits: tuple[float, float]
    score: Score
    settings: Settings

    def poll(
        self, metric: str, k: int, reduce: Callable[[Round, Voter, Neighbourhood], np.ndarray]
    ) -> np.ndarray:
        """Reduce each held-out row's neighbourhood."""

        def work(job: int, _: int) -> np.ndarray:
            return self.rounds[job].poll(metric, k, partial(reduce, self.rounds[job]))

        return np.concatenate(map_chunks(work, len(self.rounds), 1, thread_count(self.settings.n_jobs)))

    def predictions(self, tally: np.ndarray, correction: float) -> np.ndarray:
        if self.truth.n_classes:
            return tally
        return quantities(
            tally, np.concatenate([each.trend for each in self.rounds]), correction, self.limits
        )

    def error(self, predictions: np.ndarray) -> float:
        # Accuracy moves in steps, and so picks by luck more often than the squared error of probabilities.
        if self.settings.scoring is None:
            return squared_error(self.truth, predictions) ** 0.5
        return -self.score(self.truth, predictions)

    def best(self, candidates: Iterable[np.ndarray]) -> int:
        return first_best([-self.error(each) for each in candidates], 1e-9)

    def beliefs(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """How likely each candidate's predictions are the best. With few rows, the top score is part luck."""
        if self.settings.scoring is not None:
            return np.eye(len(candidates))[self.best(candidates)]
        errors = np.array([squared_error(self.truth, each) for each in candidates])
        errors += 1e-9 * errors.max() or 1
        evidence = self.truth.weights.sum() ** 2 / (np.square(self.truth.weights).sum() or 1)
        likelihoods = (errors.min() / errors) ** (CERTAINTY * evidence / 2)
        return likelihoods / likelihoods.sum()


@one_blas_thread()
def tune(
    sample: Sample,
    build: Callable[..., Space],
    settings: Settings,
    splits: Sequence[Split] | None,
    class_weights: np.ndarray | None,
    user_codes: np.ndarray | None,
) -> tuple[Space, Tuned]:
    """Build the space, and choose its vote. Each scored row is left out of a space built from the others."""
    splits, classes = held_out(sample, splits, rows_to_score(sample)), sample.n_classes
    grid = Grid.of(settings, sample, min((len(train) for train, _ in splits), default=0))
    scoring = settings.scoring or ("accuracy" if classes else "r2")
    shown, is_kriged = named_score(scoring, user_codes), "kriging" in grid.weightings
    is_fixed = classes and not is_kriged and len(grid.ks) * len(grid.weightings) * len(grid.metrics) == 1
    if not splits or is_fixed:
        choice = Choice(grid.ks[0], grid.weightings[0], grid.metrics[0])
        return build(sample), Tuned(choice, scoring, None, None)

    def work(job: int, _: int) -> Any:
        return Round.of(sample, build, splits[job - 1], settings, class_weights) if job else build(sample)

    # Each thread holds several copies of the rows that it learns from.
    threads = min(
        thread_count(settings.n_jobs), max(1, MOST_VALUES_AT_ONCE // sample.values[:MOST_ROWS].size)
    )
    space, *rounds = map_chunks(work, len(splits) + 1, 1, threads)
    truth = sample.take(np.concatenate([test for _, test in splits]))
    trial = Trial(rounds, truth, (sample.y.min(), sample.y.max()), shown, settings)
    choice, by_k = _kriged(trial, grid, space, sample, class_weights) if is_kriged else _plain(trial, grid)
    if is_kriged and settings.weights == "auto" and sample.size > LARGE:
        plain = grid._replace(ks=[k for k in grid.ks if k <= max(KS)] or grid.ks, weightings=WEIGHTINGS[:3])
        rival, rival_by_k = _plain(trial, plain)
        error = min(map(trial.error, by_k))
        if min(map(trial.error, rival_by_k)) < error + WORTH_KRIGING * abs(error):
            grid, choice, by_k = plain, rival, rival_by_k
    errors = None
    if not classes:
        spreads = trial.poll(
            choice.metric, choice.spread_neighbours, lambda _, voter, found: voter.spreads(found, choice)
        )
        errors = Errors.of(truth.y, by_k[grid.ks.index(choice.n_neighbors)], spreads, truth.weights)
    if len(by_k) == 1:
        return space, Tuned(choice, scoring, None, errors)
    curve = np.array(grid.ks), np.array([shown(truth, each) for each in by_k])
    return space, Tuned(choice, scoring, curve, errors, np.array([trial.error(each) for each in by_k]))


def _plain(trial: Trial, grid: Grid) -> tuple[Choice, list[np.ndarray]]:
    """The best plain vote, and its predictions with each k."""

    def tallies_of(_: Round, voter: Voter, found: Neighbourhood) -> np.ndarray:
        swept = sweep(found, grid.ks, grid.weightings, voter.tally)
        return swept.astype(np.float32) if trial.truth.n_classes else swept

    tallies = [trial.poll(metric, max(grid.ks), tallies_of) for metric in grid.metrics]

    def predictions(metric: int, k: int, weighting: int, correction: int) -> np.ndarray:
        return trial.predictions(tallies[metric][:, k, weighting], grid.corrections[correction])

    places = list(
        product(*(range(len(each)) for each in (grid.metrics, grid.ks, grid.weightings, grid.corrections)))
    )
    metric, k, weighting, correction = places[trial.best(predictions(*place) for place in places)]
    choice = Choice(
        grid.ks[k], grid.weightings[weighting], grid.metrics[metric], grid.corrections[correction]
    )
    return choice, [predictions(metric, each, weighting, correction) for each in range(len(grid.ks))]


def _kriged(
    trial: Trial, grid: Grid, space: Space, sample: Sample, class_weights: np.ndarray | None
) -> tuple[Choice, list[np.ndarray]]:
    """The kriging that the held-out rows bear out, and its predictions with each k."""
    [metric] = grid.metrics

    def tallies(ks: Sequence[int], factors: Sequence[float], shared: float) -> np.ndarray:
        def reduce(own: Round, voter: Voter, found: Neighbourhood) -> np.ndarray:
            noises = [own.noise * factor for factor in factors]
            nears = map(found.first, ks)
            each = [
                voter.signed_tally(x, says) for x in nears for says in voter.deciding_says(x, noises, shared)
            ]
            return np.stack(each, axis=1)

        return trial.poll(metric, max(ks), reduce).swapaxes(0, 1)

    def finished(tally: np.ndarray, last_step: float) -> np.ndarray:
        if class_weights is None:
            return trial.predictions(tally, last_step)
        return calibrated(tally, last_step, class_weights)

    last_steps = grid.corrections if class_weights is None else SHARPNESSES
    by_noise = tallies([min(max(grid.ks), NOISE_TRIAL_K)], NOISE_FACTORS, USUALLY_SHARED)
    candidates = [finished(*each) for each in product(by_noise, last_steps)]
    beliefs = trial.beliefs(candidates).reshape(len(NOISE_FACTORS), -1)
    factor, last_step = (
        float(np.exp(beliefs.sum(1) @ np.log(NOISE_FACTORS))),
        round(float(beliefs.sum(0) @ last_steps), 2),
    )

    head, error = sample.take(slice(MOST_ROWS)), squared_error(trial.truth, candidates[beliefs.argmax()])
    shared = shared_noise(space.encode(head.values), head.y, class_weights is not None, error)
    by_k = [finished(tally, last_step) for tally in tallies(grid.ks, [factor], shared)]
    k = grid.ks[trial.best(by_k)]
    # The more rows the space was learned from, the less it is fitted to them, and the truer its own noise.
    noise = space.noise * factor ** (
        min(1, TRUSTED_ROWS / sample.size) if trial.settings.scoring is None else 1
    )
    correction, sharpness = (last_step, 1.0) if class_weights is None else (0.0, last_step)
    return Choice(k, "kriging", metric, correction, Kriging(noise, shared, sharpness)), by_k
