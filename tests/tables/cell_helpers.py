"""Fit one column, and read later cells with it."""

import datetime

import numpy as np

from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Lesson
from nearkin.tables.columns.kinds import type_columns
from nearkin.tables.columns.target import read_target
from nearkin.tables.settings import Settings
from nearkin.tables.table import NOTHING_KNOWN, Table


def decide(cells, name="x", others=None, y=None, spelling=NOTHING_KNOWN, **options):
    columns = {name: cells, "plain": np.arange(len(cells)) / 7, **(others or {})}
    table = Table(list(columns), columns.values(), np.arange(len(cells)) + 2, spelling)
    lesson = None if y is None else Lesson(np.array(y, float), max(y) + 1, None)
    return type_columns(table, Settings(**options), lesson)[0]


def later(column, cells, spelling=NOTHING_KNOWN, **options):
    table = Table([column.name], [cells], spelling=spelling)
    return column.read(Cells(table, column.name, Settings(**options)))


def target(cells, classes=(), **options):
    return read_target(Table(["y"], [cells]), "y", Settings(**options), classes)


def seconds(*moment):
    return datetime.datetime(*moment, tzinfo=datetime.UTC).timestamp()
