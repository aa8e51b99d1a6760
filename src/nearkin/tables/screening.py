"""Of a table too wide to hold as floats, set aside the numbers that have least to do with the target."""

from collections.abc import Sequence

import numpy as np

from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column, Lesson
from nearkin.tables.columns.number import held_numbers, read_numbers
from nearkin.tables.learning.features import MOST_COLUMNS
from nearkin.tables.settings import Settings
from nearkin.tables.table import Table

# Learning screens the columns again inside each fold, which is fairer. So as many as fit are left to it.
MOST_VALUES = 4_000_000


class Faint(Column):
    kind, used = "number", False


def screened(table: Table, lesson: Lesson, settings: Settings, before: Sequence[Column]) -> list[Column]:
    """The columns decided `before`, with those to set aside."""
    known = {column.name: column for column in before if not isinstance(column, Faint)}
    room = max(MOST_COLUMNS, MOST_VALUES // len(table))
    if len(table.names) <= room or not settings.learns_weights:
        return list(known.values())
    fixed = {table.lookup(str(name)) for name in (*settings.ignore, *(settings.kinds or ()))}
    strengths = {}
    for name in table.names:
        cells, is_free = Cells(table, name, settings), name not in fixed
        if (
            is_free
            and (name not in known or known[name].kind == "number")
            and cells.once(held_numbers) is not None
        ):
            strengths[name] = _strength(cells.once(read_numbers).values, lesson)
    note = (
        f"of {len(strengths):,} columns of numbers, it is not among the {room:,} that follow the target best"
    )
    # Equal strengths go or stay together, so that the order of the columns cannot matter.
    bar = np.sort([0, *strengths.values()])[-min(room + 1, len(strengths) + 1)]
    faint = {name: Faint(name, note) for name, strength in strengths.items() if strength <= bar}
    return list((known | faint if len(faint) < len(strengths) else known).values())


def _strength(x: np.ndarray, lesson: Lesson) -> float:
    """How much of the target the column explains by itself."""
    known = ~np.isnan(x)
    centred = np.where(known, x - x[known].mean(), 0) if known.any() else np.zeros(len(x))
    along = np.bincount(lesson.y.astype(np.int64), centred) if lesson.n_classes else centred @ lesson.y
    return float(np.float32(np.square(along).sum() / (centred @ centred or 1)))
