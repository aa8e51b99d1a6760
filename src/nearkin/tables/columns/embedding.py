"""A column whose cells are lists of numbers of one length: typed, or as text such as `[0.1, -0.3]`."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.columns import summary
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Lesson, Typed
from nearkin.tables.columns.summary import Summarised
from nearkin.tables.columns.tags import holds_lists
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table

AXES = 32
LONGEST = 8192  # Learning takes time with the cube of the length.
PENALTIES = (0.001, 0.01, 0.1, 1.0)  # Times the sum of squares of one coordinate, on average.
_NUMBER = r"(?i:[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan))"
_NUMBERS = rf"{_NUMBER}([\s,;|]+{_NUMBER})*"
_WRITTEN = rf"^\s*[\[(]\s*({_NUMBERS})?\s*[\])]\s*$|^\s*{_NUMBER}(\s*\|\s*{_NUMBER})+\s*$"
_CHUNK = 8192


def _lists(cells: Cells) -> pa.Array:
    if holds_lists(cells.cells):
        return cells.cells
    codes, texts = cells.distinct
    if not (readable := np.append(arrow.matches(texts, _WRITTEN), True)[codes]).all():
        raise cells.error(int(readable.argmin()), "which is not a list of numbers")
    bare = pc.utf8_trim(texts, "[]() \t\r\n")
    gaps = np.append(arrow.matches(bare, "^$"), True)[codes]
    return pc.split_pattern_regex(bare, r"[\s,;|]+").take(arrow.with_gaps(codes, gaps, pa.int64()))


def _lengths(lists: pa.Array) -> np.ndarray:
    return arrow.to_numpy(pc.list_value_length(lists), np.int64, 0)


@dataclass(frozen=True, eq=False)
class Embedding(Summarised):
    kind, takes_lists = "embedding", True

    centre: np.ndarray = field(default_factory=partial(np.empty, 0))

    @classmethod
    def recognise(cls, cells: Cells) -> Self | None:
        if not summary.are_welcome(cells.settings):
            return None
        if pa.types.is_nested(cells.cells.type):
            if not (holds_lists(cells.cells) and arrow.is_number(cells.cells.values)):
                return None
        elif (
            not all(
                arrow.matches(texts, _WRITTEN).all() for texts in (cells.distinct[1][:20], cells.distinct[1])
            )
            or not arrow.matches(cells.distinct[1], r"[.\[(]").any()
        ):  # Such as 3|7, which are tags.
            return None
        return cls(cells.name) if len(set(np.unique(_lengths(cells.once(_lists)))) - {0}) == 1 else None

    def matrix(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are filled, and their numbers. A missing number is NaN."""
        lengths = _lengths(lists := cells.once(_lists))
        width = len(self.centre) or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
        if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
            raise cells.error(int(odd[0]), f"which has {lengths[odd[0]]:,} numbers instead of {width:,}")
        if width > LONGEST:
            raise ValueError(f"column {self.name!r} has lists of {width:,} numbers; the limit is {LONGEST:,}")
        try:
            numbers = arrow.to_numpy(lists.flatten(), np.float32).reshape(np.count_nonzero(lengths), width)
        except pa.ArrowException:
            raise cells.error(int(lengths.argmax()), "which is not a list of numbers") from None
        if (huge := (np.abs(numbers) > 1e15).any(axis=1)).any():
            raise cells.error(int(np.flatnonzero(lengths)[huge.argmax()]), "which holds too large a number")
        return lengths > 0, numbers

    def centred(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        filled, numbers = self.matrix(cells)
        numbers -= self.centre
        return filled, np.nan_to_num(numbers, copy=False)

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        numbers = self.matrix(cells)[1]
        if numbers.size == 0:
            return Typed(self, np.full((len(cells.cells), 1), np.nan), [])
        centre = np.nansum(numbers, axis=0, dtype=float) / np.maximum(1, (~np.isnan(numbers)).sum(axis=0))
        column = replace(self, centre=centre.astype(np.float32), scores=summary.no_table())
        gram = _products(*[np.nan_to_num(numbers - column.centre, copy=False)] * 2)
        # A few coordinates may each mean something, so they are kept as they are.
        axes = np.eye(len(gram)) if len(gram) <= AXES else summary.main_axes(gram, AXES)
        spreads = np.sqrt(np.abs(np.sum(axes * (gram @ axes), axis=0)) / len(numbers))
        column = replace(column, axes=axes.astype(np.float32), spreads=spreads)
        return Typed(column, *column.read(cells))

    def taught(self, cells: Cells, lesson: Lesson) -> tuple[Self, np.ndarray]:
        if len(self.centre) <= AXES:
            return self, np.empty((len(lesson.y), 0))
        filled, X = self.centred(cells)
        truth, folds = summary.outcomes(lesson)[filled], summary.folds_of(lesson)[filled]
        weights = summary.weights_of(lesson)[filled]
        truth -= np.average(truth, 0, weights)
        weighted = X if lesson.weights is None else X * weights[:, None].astype(X.dtype)
        gram, moment = _products(weighted, X), _products(weighted, truth)
        penalties = np.array(PENALTIES) * (np.trace(gram) / len(gram) or 1)
        scores = np.zeros((len(penalties), *truth.shape))
        for fold in range(summary.FOLDS):
            own = X[held_out := folds == fold]
            rest = (
                gram - _products(heavy := weighted[held_out], own),
                moment - _products(heavy, truth[held_out]),
            )
            scores[:, held_out] = [own @ _ridge(*rest, penalty) for penalty in penalties]
        evidence = [summary.agreement(each, truth, weights) for each in scores]
        if evidence[best := int(np.argmax(evidence))] < summary.LEAST_EVIDENCE:
            return self, np.empty((len(lesson.y), 0))
        column = replace(self, scores=_ridge(gram, moment, penalties[best]))
        return column, _with_gaps(filled, scores[best].astype(np.float32))

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Finding]]:
        filled, numbers = self.centred(cells)
        table = np.hstack([each for each in (self.axes, self.scores) if each.size]).T.copy()
        # Unlike a matrix product, this rounds a row the same in any batch.
        return _with_gaps(filled, np.einsum("ij,kj->ik", numbers, table)), []

    def stored(self, cells: pa.Array, values: np.ndarray) -> pa.Array:
        filled = ~np.isnan(values[:, 0])
        lists = Table([self.name], [cells.filter(arrow.to_arrow(filled))])
        numbers = self.matrix(Cells(lists, self.name, Settings()))[1]
        starts = arrow.with_gaps(
            np.append(0, filled.cumsum() * len(self.centre)), np.append(~filled, False), pa.int64()
        )
        return pa.LargeListArray.from_arrays(starts, arrow.to_arrow(numbers.ravel()))

    def out_of_range(self, values: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
        return np.linalg.norm(values[:, : len(self.spreads)], axis=1) > 10 * np.linalg.norm(self.spreads), []

    def describe(self, stored: pa.Array, settings: Settings) -> str:
        return f"lists of {len(self.centre):,} numbers"


def _products(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """`these.T @ those` in float64, without a whole copy of either."""
    parts = (slice(start, start + _CHUNK) for start in range(0, len(these), _CHUNK))
    start = np.zeros((these.shape[1], those.shape[1]))
    return sum((these[part].T.astype(float) @ those[part].astype(float) for part in parts), start)


def _ridge(gram: np.ndarray, moment: np.ndarray, penalty: float) -> np.ndarray:
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), moment).astype(np.float32)


def _with_gaps(filled: np.ndarray, values: np.ndarray) -> np.ndarray:
    spread = np.full((len(filled), values.shape[1]), np.nan)
    spread[filled] = values
    return spread
