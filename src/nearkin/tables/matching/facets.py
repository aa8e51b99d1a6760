"""How each kind of column is compared: as points, whose distance is Manhattan, or as sets, by their cosine.

A column adds 0 for equal cells, and about 1 for unrelated ones.
"""

import difflib
import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy from scipy.sparse import csr_array

from nearkin.tables.columns.category import Category
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Typed
from nearkin.tables.columns.embedding import Embedding
from nearkin.tables.columns.grams import Rows, Sets, Vocabulary, cut, in_batches
from nearkin.tables.columns.sets import SetColumn
from nearkin.tables.columns.text import Text
from nearkin.tables.encoding.blocks import Curve
from nearkin.tables.encoding.scaling import filled, scaled
from nearkin.tables.table import Finding

MOST_CORNERS = 64  # So many of a category's levels are points. Rarer ones are found through lists.
SLIP = 0.1  # How far a mistyped level lies from the right one.
WORD_WEIGHT = 0.7  # A slip changes a whole word, but only a few of its runs of letters.
LONG_TEXT = 400  # Bytes, on average. Words alone then say enough.


class Placed(NamedTuple):
    """Some cells of one column. A query's point is NaN where it asks nothing."""

    gaps: np.ndarray
    points: np.ndarray
    sets: csr_array | None = None  # A pair adds the query's squared length, less their product.
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False)
class Facet:
    how: ClassVar[str]

    column: Column
    weight: float
    has_gaps: bool  # Among the stored rows.

    def place(self, cells: Cells, *, asking: bool) -> Placed:
        raise NotImplementedError

    @property
    def is_centred(self) -> bool:
        """Whether all stored points are equally far from 0."""
        return False

    def describe(self) -> str:
        return self.column.note or self.how


@dataclass(frozen=True, eq=False)
class Scale(Facet):
    """Numbers, dates, ordered levels and truths. A stored gap lies at the median."""

    how = "by the difference, on a scale between ranks and values"

    curve: Curve

    @classmethod
    def of(cls, typed: Typed, weight: float, has_gaps: bool) -> Self:
        curve = scaled(0, "", filled(typed.values.ravel()), "auto")
        return cls(
            typed.column,
            weight,
            has_gaps,
            curve.times(np.array([[0.5 if len(curve.knots) == 2 else 1]])).extended(),
        )

    def place(self, cells: Cells, *, asking: bool) -> Placed:
        values, findings = self.column.read(cells)
        points, gaps = self.curve(values.reshape(-1, 1)), np.isnan(values)
        points = points.clip(-1, 1) if len(self.curve.knots) == 1 else points
        points[gaps & asking] = np.nan
        return Placed(gaps, points, None, (*findings, *self.column.out_of_range(values.reshape(-1, 1))[1]))


@dataclass(frozen=True, eq=False)
class Levels(Facet):
    """Common levels lie at either end of an axis, so that any two are 1 apart. One end is for all others.

    A slip lies just short of the level that it stands for.
    """

    how = "equal or not"

    column: Category
    common: np.ndarray
    slips: np.ndarray  # Rows of a rare level and the common one that it is spelled like.

    @classmethod
    def of(cls, column: Category, values: np.ndarray, weight: float, has_gaps: bool, most: int) -> Self:
        counts, levels = np.bincount(values[values >= 0].astype(np.int64)), np.array(column.levels, object)
        order, slips = np.argsort(-counts, kind="stable"), {}
        common = order[: min(most, MOST_CORNERS) - 1]
        for code in order.tolist() if len(order) <= MOST_CORNERS else ():
            least = 3 + 20 * (counts[code] - 1)  # One slip is seldom made again.
            commoner = [each for each in common if counts[each] >= least and each not in slips]
            if (meant := _meant(levels[code], levels[commoner].tolist())) is not None:
                slips[code] = commoner[meant]
        common = common[~np.isin(common, list(slips))]
        return cls(column, weight, has_gaps, common, np.array(list(slips.items()), np.int64).reshape(-1, 2))

    @property
    def is_centred(self) -> bool:
        return len(self.slips) == 0

    def place(self, cells: Cells, *, asking: bool) -> Placed:
        values, count, others = self.column.read(cells)[0], len(self.column.levels), len(self.common)
        gaps, codes = np.isnan(values), np.nan_to_num(values, nan=-1).astype(np.int64) % (count + 1)
        corner_of = np.full(count + 1, others)
        corner_of[self.common] = np.arange(others)
        is_plain = corner_of[codes] < others
        corner_of[self.slips[:, 0]] = corner_of[self.slips[:, 1]]
        corners = corner_of[codes]
        if (unseen := (codes == count) & ~gaps).any():
            (own, keys), levels = cells.keys, [self.column.levels[code] for code in self.common]
            meant = {code: _meant(keys[code], levels) for code in np.unique(own[unseen]).tolist()}
            corners[unseen] = [
                others if meant[code] is None else meant[code] for code in own[unseen].tolist()
            ]
        is_slip = ~is_plain & (corners < others)
        points = np.zeros((len(codes), others // 2 + 1))
        points[np.arange(len(codes)), corners // 2] = (0.5 - SLIP * is_slip) * (1 - 2 * (corners % 2))
        points[(corners == others) & asking] = np.nan
        listed = ~(is_plain | gaps)
        sizes = np.sqrt(np.where(is_slip, SLIP, 1)[listed], dtype=np.float32)
        sets = csr_array((sizes, codes[listed], np.append(0, listed.cumsum())), (len(codes), count + 1))
        return Placed(gaps, points, sets)


def _meant(key: str, levels: list[str]) -> int | None:
    """Which of the levels this is a slip for. Codes and prefixes, as in "unpaid", are no slips."""
    alike = [level for level in levels if abs(len(level) - len(key)) <= 1]
    close = [] if re.search(r"\d|\b\w$", key) else difflib.get_close_matches(key, alike, 1, 0.7)
    return levels.index(close[0]) if close else None


@dataclass(frozen=True, eq=False)
class Vector(Facet):
    """An embedding, with all its numbers. A stored gap lies at their mean."""

    how = "by the differences of all its numbers"

    column: Embedding
    scale: float

    @classmethod
    def of(cls, column: Embedding, cells: Cells, weight: float, has_gaps: bool) -> Self:
        numbers = column.centred(cells)[1]
        spread = np.abs(numbers, out=numbers).mean(axis=0, dtype=float).sum()
        return cls(column, weight, has_gaps, float(1 / (np.sqrt(2) * spread or 1)))

    def place(self, cells: Cells, *, asking: bool) -> Placed:
        is_filled, numbers = self.column.centred(cells)
        points = np.full((len(is_filled), numbers.shape[1]), np.nan if asking else 0.0)
        points[is_filled] = numbers * self.scale
        return Placed(~is_filled, points)


@dataclass(frozen=True, eq=False)
class Grams(Facet):
    """Text and tags. What few cells have weighs most."""

    how = "by what two cells share, and how rare that is"

    column: SetColumn
    vocabulary: Vocabulary
    by_letters: bool

    @classmethod
    def of(cls, column: SetColumn, cells: Cells, weight: float, has_gaps: bool) -> Self:
        texts = column.texts(cells)[1]
        by_letters = texts.nbytes <= LONG_TEXT * len(texts)
        parts = (_sets(column, batch, by_letters) for batch in in_batches(texts))
        return cls(
            column,
            weight,
            has_gaps,
            Vocabulary.of(parts, word_weight=WORD_WEIGHT if by_letters else 1),
            by_letters,
        )

    def place(self, cells: Cells, *, asking: bool) -> Placed:
        codes, texts = self.column.texts(cells)
        parts = [
            self.vocabulary.rows(_sets(self.column, batch, self.by_letters)) for batch in in_batches(texts)
        ]
        blank = Rows(np.zeros(2, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        sets = Rows.stacked([*parts, blank]).matrix(len(self.vocabulary.grams) + 1)[codes]
        return Placed(codes < 0, np.empty((len(codes), 0)), sets)


def _sets(column: SetColumn, texts: pa.Array, by_letters: bool) -> Sets:
    return cut(texts, 3, 3 * by_letters, phrases=False) if isinstance(column, Text) else column.sets(texts)
