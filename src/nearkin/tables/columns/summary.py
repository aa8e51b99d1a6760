"""Columns whose cells hold too much for an axis each: their main axes and scores for the target stand in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from nearkin.search.threads import map_chunks, thread_count
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Lesson, Variable
from nearkin.tables.settings import Settings

FOLDS = 5
MOST_SCORES = 48
LEAST_EVIDENCE = 1.5  # The standard errors by which held-out scores must beat chance.
no_table = partial(np.empty, (0, 0), np.float32)


def are_welcome(settings: Settings) -> bool:
    """Whether such columns count unasked. Some distances are defined on plain values alone."""
    return settings.fixed_scaling != "none" and settings.metric != "gower"


@dataclass(frozen=True, eq=False)
class Summarised(Column):
    """A cell is a long vector. Its values are that vector times `axes`, and then times `scores`."""

    axes: np.ndarray = field(default_factory=no_table)
    spreads: np.ndarray = field(default_factory=partial(np.empty, 0))  # Of the cells, along each axis.
    scores: np.ndarray = field(default_factory=no_table)

    @property
    def variables(self) -> list[Variable]:
        spreads = self.spreads if self.spreads.any() else np.ones(len(self.spreads))
        shares = (spreads / spreads.sum()).tolist()
        axes = [Variable(self.name, is_measure=True, share=share) for share in shares]
        return axes + [Variable(self.name, is_measure=True, is_learned=True)] * self.scores.shape[1]

    def taught(self, cells: Cells, lesson: Lesson) -> tuple[Self, np.ndarray]:
        """The column with scores, if they beat chance; and each row's, from a fit without its fold."""
        raise NotImplementedError


def main_axes(gram: np.ndarray, most: int) -> np.ndarray:
    """The eigenvectors along which rows differ most. There is at least one."""
    sizes, turns = np.linalg.eigh(gram)
    # What is left beyond the rank is rounding, which scaling would blow up.
    turns = turns[:, ::-1][:, : np.clip(np.count_nonzero(sizes > 1e-5 * sizes[-1]), 1, most)]
    return turns * np.sign(turns[np.abs(turns).argmax(axis=0), np.arange(turns.shape[1])])


def outcomes(lesson: Lesson) -> np.ndarray:
    """Rows x outcomes to score: a quantity, or 1 and -1 for being of a class or not."""
    y, classes = lesson.y, lesson.n_classes
    if not classes:
        # A few wild targets would otherwise decide what every word means.
        low, high = np.quantile(y, [0.01, 0.99])
        y = y.clip(2 * low - high, 2 * high - low) if low < high else y
        return ((y - y.mean()) / (y.std() or 1))[:, None].astype(np.float32)
    if classes > MOST_SCORES:  # Each class then has a pattern over all the scores.
        codes = np.random.default_rng(0).choice([-1, 1], (classes, MOST_SCORES))
    else:
        codes = 2 * np.eye(classes, 1 if classes == 2 else classes, dtype=np.int64) - 1
    return codes.astype(np.float32)[y.astype(np.int64)]


def folds_of(lesson: Lesson) -> np.ndarray:
    return (np.arange(len(lesson.y)) if lesson.groups is None else lesson.groups) % FOLDS


def weights_of(lesson: Lesson) -> np.ndarray:
    return np.ones(len(lesson.y)) if lesson.weights is None else lesson.weights


def each_fit[Result](fit: Callable[[int], Result], n_jobs: int | None) -> list[Result]:
    """Fit without each fold in turn. No row has the last number, so that fit is on them all."""
    return map_chunks(lambda fold, _: fit(fold), FOLDS + 1, 1, thread_count(n_jobs))


def agreement(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """Their correlation, in standard errors. It is near 0 for cells that say nothing of the target."""
    scores, truth = (each - np.average(each, 0, weights) for each in (scores, truth))
    scores *= weights[:, None]
    error = np.sqrt(np.sum(np.square(scores).sum(axis=0) * np.square(truth).mean(axis=0)))
    return float(np.sum(scores * truth) / (error or 1))
