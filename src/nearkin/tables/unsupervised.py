"""Encode a table that has no target."""

from dataclasses import replace

import numpy as np

from nearkin.tables.columns.column import Lesson
from nearkin.tables.columns.kinds import type_columns
from nearkin.tables.encoding.decisions import decisions_of
from nearkin.tables.encoding.encoder import Encoder, joined, variables_of
from nearkin.tables.encoding.imputing import Imputer
from nearkin.tables.fitting import column_weights
from nearkin.tables.learning.sample import shuffle
from nearkin.tables.learning.spaces import build_space
from nearkin.tables.results import Decision
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table


def plain_encoder(table: Table, settings: Settings) -> tuple[Encoder, list[Decision], list[Finding]]:
    """Every column weighs the same, unless the settings give weights."""
    if settings.max_columns is not None:
        raise ValueError("max_columns needs a target, to learn which columns matter")
    settings = replace(settings, column_weights=None) if settings.column_weights == "auto" else settings
    typed = type_columns(table, settings)
    columns = [each.column for each in typed]
    if not (variables := variables_of(columns)):
        why = "".join(f"; {column.name!r} is left out: {column.note}" for column in columns[:5])
        raise ValueError(f"there is no column to compare rows by (n_samples = {len(table)}){why}")
    (values, findings), ones = joined(typed), np.ones(len(table))
    sample, _ = shuffle(values, variables, Lesson(ones, 0, None), ones, settings.random_state)
    imputer = Imputer.of(variables, sample.values) if settings.missing == "neighbors" else None
    space = build_space(variables, sample, settings, column_weights(variables, table, settings))
    encoder = Encoder(settings, columns, imputer, space)
    return encoder, decisions_of(encoder, space.typical_gaps(sample.values), table), findings
