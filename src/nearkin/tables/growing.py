"""From one table model to the next: with more rows, or tuned afresh."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.tables.columns.category import Category
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.target import Target, sort_labels
from nearkin.tables.encoding.encoder import Encoder
from nearkin.tables.fitting import complete_rows, fit, store_of, without_weightless
from nearkin.tables.learning.sample import Split
from nearkin.tables.learning.voter import answers_of, new_index
from nearkin.tables.model import TableModel
from nearkin.tables.store import check_groups, checked_weights, group_table
from nearkin.tables.table import Finding, Table


def with_rows(
    model: TableModel, table: Table, groups: Any = None, sample_weight: Any = None
) -> tuple[TableModel, list[Finding]]:
    """Add rows, with the distance as it is. New classes and categories count at once."""
    check_groups(groups, len(table))
    weights = checked_weights(sample_weight, table)
    target, before = without_weightless(model.read_target(table), weights), model.encoder
    named_groups = group_table(groups, table, before.columns, model.store.rows_given)
    kept = np.flatnonzero(target.known)
    typed = [
        column.grown(cells)
        for column, cells in zip(before.spans, before.cells(table.take(kept)), strict=True)
    ]
    values, found = before.recalled(typed)
    kept, values, excluded = complete_rows(kept, values, model.settings)
    found = [*target.findings, *found, *excluded, *before.out_of_range(values)[1]]
    if len(kept) == 0:
        return replace(
            model, store=replace(model.store, rows_given=model.store.rows_given + len(table))
        ), found

    encoder, vectors_change = _grown(model, [each.column for each in typed])
    filled, y = encoder.filled(values), target.numbers[kept]
    answers = answers_of(y, encoder.space.trend_of(filled), len(target.classes))
    store = model.store.followed_by(
        store_of(encoder, table, model.store.names, target, named_groups, kept, values, answers, weights)
    )
    labels = model.labels
    if len(target.classes) > len(labels):
        labels = sort_labels(target.classes, target.exact)
        codes = {str(label): code for code, label in enumerate(labels)}
        renumbered = np.array([codes[str(label)] for label in target.classes])[store.answers]
        store = replace(store, answers=renumbered)
    limits = float(y.min(initial=model.limits[0])), float(y.max(initial=model.limits[1]))
    model = replace(model, labels=labels, limits=limits, encoder=encoder, store=store)
    if vectors_change:
        index = new_index(
            encoder.space.encode(model.stored_values()), model.tuned.choice.metric, model.settings
        )
    else:
        (index := copy.copy(model.index)).add(encoder.space.encode(filled))
    return replace(model, index=index), found


def _grown(model: TableModel, used: list[Column]) -> tuple[Encoder, bool]:
    """The encoder with these columns in use, and whether their new levels change the stored vectors."""
    encoder, space, vectors_change = model.encoder, model.encoder.space, False
    successors = dict(zip(encoder.spans, used, strict=True))
    for old, new in successors.items():
        position = encoder.spans[old].start
        if isinstance(new, Category) and len(new.levels) > (known := encoder.variables[position].levels or 0):
            # Among a few categories a new one is news; among many it is as distant as the others.
            size = max(model.typical_gaps[position], min(model.reach, 1e3) if known <= 10 else 0)
            size *= old not in encoder.weightless
            space, changed = space.grown(position, known, new.levels[known:], size)
            vectors_change |= changed
    columns = [successors.get(column, column) for column in encoder.columns]
    return replace(encoder, columns=columns, space=space), vectors_change


def retuned(model: TableModel, groups: Any = None, splits: Sequence[Split] | None = None) -> TableModel:
    """Learn everything again, from all the stored rows. By default they keep their groups."""
    store = model.store
    if groups is None and splits is None and store.groups.null_count < len(store):
        groups = store.groups
    target = Target(model.target, model.task, model.task_reason, model.y.astype(float), model.labels, [])
    # Stored rows are typed, and added ones may lack the columns that are left out. So kinds carry over.
    fresh = fit(model.rows, target, model.settings, groups, splits, model.encoder.columns, store.weights)
    origins = store.origins[fresh.store.origins]
    store = replace(fresh.store, origins=origins, rows_at_fit=store.rows_at_fit, rows_given=store.rows_given)
    return replace(fresh, store=store, split_by=model.split_by)
