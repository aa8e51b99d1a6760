"""Decide each column's kind from its type, its cells and its name."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nearkin.tables.columns.boolean import Boolean
from nearkin.tables.columns.category import Category, Ordered
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Lesson, Typed
from nearkin.tables.columns.date import Date
from nearkin.tables.columns.embedding import Embedding
from nearkin.tables.columns.identifier import COUNTS_UP, Identifier, Presence, all_differ
from nearkin.tables.columns.number import Number
from nearkin.tables.columns.tags import Tags
from nearkin.tables.columns.text import Text
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table


class Constant(Column):
    kind, used = "constant", False


class Ignored(Column):
    kind, used, kept = "ignored", False, False


# The first that knows the column decides.
RECOGNISERS: tuple[Callable[[Cells], Column | None], ...] = (
    Ordered.recognise,
    Identifier.recognise_numbers,
    Date.recognise,
    Number.recognise,
    Embedding.recognise,
    Tags.recognise,
    Text.recognise,
    Identifier.recognise,
    Boolean.recognise,
    Category.declared,
)
_DECLARABLE = (Number, Category, Ordered, Boolean, Date, Text, Tags, Embedding, Presence, Identifier)
DECLARABLE = {kind.kind: kind for kind in _DECLARABLE}


def type_columns(
    table: Table,
    settings: Settings,
    lesson: Lesson | None = None,
    whole: Table | None = None,
    before: Sequence[Column] = (),
    adapt: Callable[[Column, Cells, bool], Column] = lambda column, cells, is_guess: column,
) -> list[Typed]:
    """What each column is, its values, and what was noticed.

    `table` may hold only some rows of `whole`. Columns that were decided `before` keep their kind.
    `adapt` may put another column in the place of each, before it learns.
    """
    whole = table if whole is None else whole
    given: Mapping[str, str | Sequence[object]] = settings.kinds or {}
    asked = {whole.find(str(name)): kind for name, kind in given.items()}
    asked |= {whole.find(name): "ignore" for name in settings.ignore}
    for name in settings.missing_values if isinstance(settings.missing_values, dict) else ():
        if name is not None:
            whole.find(name)
    known = {column.name: column for column in before if not isinstance(column, Constant)}

    def decide(name: str) -> Typed:
        cells = Cells(table, name, settings, whole)
        if name in known or name in asked:
            column = adapt(known.get(name) or _declared(cells, asked[name]), cells, False)
            return _learned(column, cells, lesson, is_guess=False)
        guess = next(found for recognise in RECOGNISERS if (found := recognise(cells)))
        typed = _learned(adapt(guess, cells, True), cells, lesson, is_guess=True)
        # In a part of the table, numbers that count the rows have holes, and would pass for a quantity.
        if len(table) < len(whole) and isinstance(guess, Number) and all_differ(_filled(typed.values)):
            in_whole = Identifier.recognise_numbers(Cells(whole, name, settings))
            return in_whole.learn(cells, lesson) if in_whole and in_whole.note == COUNTS_UP else typed
        return typed

    decided = [decide(name) for name in table.names]
    if not any(each.column.used for each in decided):
        # Numbers that count up are the quantity itself when there is nothing else.
        asked |= {each.column.name: "number" for each in decided if each.column.note == COUNTS_UP}
        decided = [decide(name) for name in table.names]
    return decided


def _filled(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _declared(cells: Cells, kind: str | Sequence[object]) -> Column:
    if not isinstance(kind, str):
        return Ordered.listed(cells.name, kind)
    return Ignored(cells.name, "as asked") if kind == "ignore" else DECLARABLE[kind].declared(cells)


def _learned(column: Column, cells: Cells, lesson: Lesson | None, is_guess: bool) -> Typed:
    column, values, findings = column.learn(cells, lesson)
    findings += column.doubts(cells) if is_guess else ()
    if column.used and np.isnan(values).all():
        column = Constant(column.name, "it is empty")
    # A textbook distance counts every column, even one in which only the query differs.
    elif column.used and is_guess and not cells.settings.textbook and (values == values[0]).all():
        column = Constant(column.name, "it has one value")
    if column.used:
        return Typed(column, values, [*findings, *column.traps(values)])
    left_out = Finding("left_out", column.name, f"Column {column.name!r} is left out: {column.note}.")
    return Typed(
        column, column.read(cells)[0], findings + [left_out] * (is_guess or isinstance(column, Constant))
    )
