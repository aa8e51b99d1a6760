"""Decide how the columns of a table are compared."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.tables import arrow
from nearkin.tables.columns.category import Category
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Lesson, Typed
from nearkin.tables.columns.embedding import Embedding
from nearkin.tables.columns.identifier import COUNTS_UP, Identifier, Presence
from nearkin.tables.columns.kinds import Constant, type_columns
from nearkin.tables.columns.measure import Measure
from nearkin.tables.columns.sets import SetColumn
from nearkin.tables.columns.tags import Tags
from nearkin.tables.columns.text import MOST_PLAIN_LEVELS, Text, is_wordy
from nearkin.tables.matching.facets import Facet, Grams, Levels, Scale, Vector
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table

MOST_CORNER_CELLS = 100_000_000  # Rows times the levels that are points, over all categories.
_CONTACT_NAME = re.compile(r"phone|mobile|(^|[\W_])(tel|fax|e-?mail)($|[\W_])")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Whole(Column):
    """Stands in for text or tags while the columns are typed, since their axes are not needed."""

    inner: SetColumn

    def learn(self, cells: Cells, lesson: Lesson | None) -> Typed:
        codes = self.inner.texts(cells)[0]
        return Typed(self, np.where(codes < 0, np.nan, codes), [])


def _for_matching(column: Column, cells: Cells, is_guess: bool) -> Column:
    """Spelling tells copies apart, so more columns count as text than would for predicting."""
    if is_guess and isinstance(column, Category | Identifier | Presence) and column.note != COUNTS_UP:
        levels, size = len(cells.distinct[1]), len(cells.cells)
        if levels > min(MOST_PLAIN_LEVELS, size / 2) and (
            _CONTACT_NAME.search(cells.name_words) or is_wordy(cells)
        ):
            column = Text(column.name)
    is_written = is_guess and isinstance(column, Tags) and arrow.is_text(cells.cells)
    if (
        is_written and arrow.matches(cells.distinct[1], r"\w \w+ \w").mean() > 0.5
    ):  # Phrases get mistyped too.
        column = Text(column.name)
    return _Whole(column.name, inner=column) if isinstance(column, SetColumn) else column


def choose_facets(
    table: Table, settings: Settings, same: Sequence[str]
) -> tuple[list[Column], list[Facet], list[Finding]]:
    """Every column, how those in the distance are compared, and what was noticed."""
    given = settings.column_weights if isinstance(settings.column_weights, Mapping) else {}
    weights = {table.find(str(name)): float(weight) for name, weight in given.items()}
    if both := set(same) & set(map(table.find, settings.ignore)):
        raise ValueError(f"column {min(both)!r} cannot be both ignored and required to be the same")

    def adapt(column: Column, cells: Cells, is_guess: bool) -> Column:
        if column.name in same:
            return (
                column
                if isinstance(column, Measure) or column.kind == "boolean"
                else Category.declared(cells)
            )
        if is_guess and weights.get(column.name) and isinstance(column, Identifier | Presence):
            column = Text(column.name)  # Whoever weighs a column wants it compared.
        return _for_matching(column, cells, is_guess)

    typed = type_columns(table, settings, adapt=adapt)
    corners = (
        MOST_CORNER_CELLS // len(table) // max(1, sum(isinstance(each.column, Category) for each in typed))
    )
    columns, facets = [], list[Facet]()
    for each in typed:
        column = each.column.inner if isinstance(each.column, _Whole) else each.column
        cells, weight = Cells(table, column.name, settings), weights.get(column.name, 1.0)
        if column.name in same:
            column = (
                Category(column.name).learn(cells, None).column if isinstance(column, Constant) else column
            )
            column = replace(column, note="must be the same")
        columns.append(column)
        if column.name in same or not (column.used and weight):
            continue
        has_gaps = bool(np.isnan(each.values).any())
        if isinstance(column, SetColumn):
            facets.append(Grams.of(column, cells, weight, has_gaps))
        elif isinstance(column, Embedding):
            facets.append(Vector.of(column, cells, weight, has_gaps))
        elif isinstance(column, Category):
            facets.append(Levels.of(column, each.values, weight, has_gaps, max(2, corners)))
        else:
            facets.append(Scale.of(each, weight, has_gaps))
    if not facets:
        notes = (f"; {column.name!r}: {column.note or 'its weight is 0'}" for column in columns[:5])
        raise ValueError(f"there is no column to compare rows by (n_samples = {len(table)}){''.join(notes)}")
    heaviest = max(facet.weight for facet in facets)
    findings = [
        each for one in typed for each in one.findings if each.kind != "left_out" or each.column not in same
    ]
    return columns, [replace(facet, weight=facet.weight / heaviest) for facet in facets], findings
