"""Let the columns that can, such as text, learn scores from the target."""

import numpy as np

from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Lesson, Typed
from nearkin.tables.columns.summary import Summarised
from nearkin.tables.encoding.encoder import joined, variables_of
from nearkin.tables.learning.sample import shuffle
from nearkin.tables.settings import Settings
from nearkin.tables.table import Table


def with_scores(typed: list[Typed], table: Table, lesson: Lesson, settings: Settings) -> list[Typed]:
    """This follows the typing of all columns, because copies of a whole row must share a fold."""
    pupils = {at: each.column for at, each in enumerate(typed) if isinstance(each.column, Summarised)}
    if not (pupils and settings.learns_weights):
        return typed
    variables = variables_of([each.column for each in typed])
    sample = shuffle(joined(typed)[0], variables, lesson, np.ones(len(table)), settings.random_state)[0]
    shuffled, back, typed = table.take(sample.positions), sample.positions.argsort(), list(typed)
    weights = None if lesson.weights is None else lesson.weights[sample.positions]
    lesson = Lesson(sample.y, sample.n_classes, sample.groups, weights)
    for at, column in pupils.items():
        taught, scores = column.taught(Cells(shuffled, column.name, settings), lesson)
        typed[at] = Typed(taught, np.hstack([typed[at].values, scores[back]]), typed[at].findings)
    return typed
