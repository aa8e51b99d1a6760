"""What text and tags have in common: each cell is a set, and what is learned from those sets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.kernels.models.grams import descend
from nearkin.search.threads import map_chunks, thread_count
from nearkin.tables import arrow
from nearkin.tables.columns import summary
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Lesson, Typed
from nearkin.tables.columns.grams import Rows, Sets, Vocabulary, in_batches
from nearkin.tables.columns.summary import Summarised
from nearkin.tables.table import Finding

AXES = 16
AXIS_GRAMS, AXIS_TEXTS = 8192, 10_000  # The commonest grams and some of the texts shape the axes.
MOST_GRAMS = 1 << 18
MOST_SLOPES = 1_500_000  # Grams times scores. It bounds the size of a saved model.
MOST_BYTES = 48_000_000  # Of distinct text to learn from.
WORD_WEIGHT = 2  # Against a run of letters, of which a word has many.
PENALTY = 1.2
PRIOR, LEAST_RELEVANCE = 4, 0.3
FEWEST_PASSES, MOST_PASSES = 4, 40
MOST_SHARED = 5


@dataclass(frozen=True, eq=False)
class SetColumn(Summarised):
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary.of([]))

    def texts(self, cells: Cells) -> tuple[np.ndarray, pa.Array]:
        """Each row's position among the distinct cells (-1 for a gap), and those as text."""
        return cells.distinct

    def sets(self, texts: pa.Array) -> Sets:
        raise NotImplementedError

    def members(self, texts: pa.Array) -> list[list[str]]:
        """Each text's words or tags, as users would name them."""
        raise NotImplementedError

    def _shuffled(self, cells: Cells) -> tuple[np.ndarray, pa.Array]:
        """The texts to learn from, in an order that owes nothing to the rows'. Other rows get -1 too."""
        codes, texts = self.texts(cells)
        order = np.random.default_rng(0).permutation(arrow.to_numpy(pc.sort_indices(texts), np.int64))
        sizes = arrow.to_numpy(pc.binary_length(texts))[order]
        order = order[sizes.cumsum() - sizes < MOST_BYTES]
        places = np.full(len(texts) + 1, -1)
        places[order] = np.arange(len(order))
        return places[codes], texts.take(arrow.to_arrow(order))

    def _each_batch[Result](
        self, work: Callable[[Sets], Result], texts: pa.Array, cells: Cells
    ) -> list[Result]:
        batches, threads = in_batches(texts), thread_count(cells.settings.n_jobs)
        return map_chunks(lambda at, _: work(self.sets(batches[at])), len(batches), 1, threads)

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        parts = self._each_batch(lambda sets: sets, self._shuffled(cells)[1], cells)
        vocabulary = Vocabulary.of(parts, MOST_GRAMS, WORD_WEIGHT)
        needed = np.searchsorted(np.cumsum([len(part.starts) - 1 for part in parts]), AXIS_TEXTS) + 1
        rows = Rows.stacked([vocabulary.rows(part) for part in parts[:needed]])
        axes = _axes(rows, len(vocabulary.grams))
        spreads = rows.times(axes).std(axis=0, dtype=float) if len(rows.slots) else np.ones(1)
        column = replace(self, vocabulary=vocabulary, axes=axes, spreads=spreads, scores=summary.no_table())
        return Typed(column, *column.read(cells))

    def taught(self, cells: Cells, lesson: Lesson) -> tuple[Self, np.ndarray]:
        (codes, texts), truth = self._shuffled(cells), summary.outcomes(lesson)
        rows = Rows.stacked(self._each_batch(self.vocabulary.rows, texts, cells))
        known, folds = np.flatnonzero(codes >= 0), summary.folds_of(lesson)
        ridge = _Ridge(rows, len(self.vocabulary.grams), margins=0 < lesson.n_classes <= summary.MOST_SCORES)
        scores, weights = np.full(truth.shape, np.nan), summary.weights_of(lesson)

        def fit(fold: int) -> np.ndarray | None:
            seen, held_out = known[folds[known] != fold], known[folds[known] == fold]
            slopes = ridge.slopes(codes[seen], truth[seen], weights[seen])
            if fold == summary.FOLDS:
                return slopes
            scores[held_out] = rows.times(slopes)[codes[held_out]]
            return None

        slopes = summary.each_fit(fit, cells.settings.n_jobs)[-1]
        if (
            slopes is None
            or not len(known)
            or summary.agreement(scores[known], truth[known], weights[known]) < summary.LEAST_EVIDENCE
        ):
            return self, truth[:, :0]
        column = replace(self, scores=slopes)
        if len(unseen := np.flatnonzero((codes < 0) & (self.texts(cells)[0] >= 0))):
            later = cells.changed_to(cells.cells.take(arrow.to_arrow(unseen)))
            scores[unseen] = column.read(later)[0][:, len(self.spreads) :]
        return column, scores

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        def project(sets: Sets) -> np.ndarray:
            rows = self.vocabulary.rows(sets)
            return np.hstack([rows.times(self.axes), rows.times(self.scores)])

        codes, texts = self.texts(cells)
        gap = np.full((1, len(self.variables)), np.nan)
        return np.vstack([*self._each_batch(project, texts, cells), gap])[codes], []

    def out_of_range(self, values: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
        """A cell is unfamiliar if nothing in it is known."""
        return (values == 0).all(axis=1), []

    def shared(self, query: Cells, neighbours: Cells) -> list[list[str]]:
        """The rarest first."""
        asked = [member for members in self.members(self.texts(query)[1]) for member in members]
        rows = self.vocabulary.rows(self.sets(arrow.to_arrow(asked := list(dict.fromkeys(asked)))))
        rarities = np.zeros(len(asked))
        owners = np.repeat(np.arange(len(asked)), np.diff(rows.starts))
        np.maximum.at(
            rarities, owners, self.vocabulary.weights[rows.slots] * (rows.slots < len(self.vocabulary.grams))
        )
        asked = [asked[at] for at in np.argsort(-rarities, kind="stable")]
        codes, texts = self.texts(neighbours)
        held = [*map(set, self.members(texts)), set()]
        return [[member for member in asked if member in held[code]][:MOST_SHARED] for code in codes]


def _axes(rows: Rows, n_grams: int) -> np.ndarray:
    """The leading principal axes of the rows' common grams, by subspace iteration."""
    matrix = rows.matrix(n_grams + 1)[:AXIS_TEXTS, : min(n_grams, AXIS_GRAMS)]
    if matrix.nnz == 0:
        return np.zeros((0, 1), np.float32)
    by_row, by_gram = (
        Rows(each.indptr.astype(np.int64), each.indices, each.data) for each in (matrix, matrix.tocsc())
    )
    basis = np.random.default_rng(0).normal(size=(matrix.shape[1], 2 * AXES))
    for _ in range(3):
        places = by_row.times(basis)
        basis = np.linalg.qr(by_gram.times(places - places.mean(axis=0)))[0]
    places = by_row.times(basis).astype(float)
    places -= places.mean(axis=0)
    return (basis @ summary.main_axes(places.T @ places, AXES)).astype(np.float32)


class _Ridge:
    """Linear scores from the grams of distinct texts."""

    def __init__(self, rows: Rows, n_grams: int, *, margins: bool) -> None:
        self.rows, self.n_grams, self.margins = rows, n_grams, margins
        self.holders = rows._replace(values=np.ones_like(rows.values)).matrix(n_grams + 1).T

    def slopes(self, texts: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Grams x outcomes, from the text, the outcomes and the weight of each case."""
        (starts, slots, values), width = self.rows, truth.shape[1]
        counts, kept = np.bincount(texts, weights, len(starts) - 1), min(self.n_grams, MOST_SLOPES // width)
        if len(texts) == 0 or not np.ptp(truth, axis=0).any():
            return np.zeros((kept, width), np.float32)
        sums = np.column_stack([np.bincount(texts, each * weights, len(counts)) for each in truth.T])
        usual = sums.sum(axis=0) / counts.sum()
        # Grams whose texts lean one way are stretched, so that the penalty falls on the others.
        leanings = sums / np.maximum(counts, 1)[:, None] - usual * (heard := np.minimum(counts, 1))[:, None]
        totals = self.holders @ np.column_stack([leanings, heard]).astype(np.float32)
        stretch = np.linalg.norm(totals[:, :-1], axis=1) / (totals[:, -1] + PRIOR)
        stretch = stretch / np.sqrt(truth.var(axis=0).sum()) + LEAST_RELEVANCE
        stretch[kept:] = 0
        values = values * stretch[slots]
        mean_square = float(np.einsum("i,i->", values, values, dtype=float)) / len(counts)
        table, pulls = np.zeros((self.n_grams + 1, width), np.float32), np.zeros(sums.shape)
        random, problem = np.random.default_rng(0), (sums, counts, usual, PENALTY * mean_square, self.margins)
        for _ in range(np.clip(4_000_000 // (len(slots) + 1), FEWEST_PASSES, MOST_PASSES)):
            descend(starts, slots, values, random.permutation(np.flatnonzero(counts)), *problem, pulls, table)
        return table[:kept] * stretch[:kept, None]
