"""Fit a table model: type the columns, shuffle the rows, learn and tune the distance, and store the rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.search.index import Index
from nearkin.tables import findings
from nearkin.tables.arrow import TEXT, distinct
from nearkin.tables.columns.cells import category_key
from nearkin.tables.columns.column import Column, Lesson, Variable
from nearkin.tables.columns.kinds import type_columns
from nearkin.tables.columns.number import missing_code
from nearkin.tables.columns.target import Target
from nearkin.tables.encoding.encoder import Encoder, joined, variables_of
from nearkin.tables.encoding.imputing import Imputer
from nearkin.tables.learning.sample import MOST_SPLITS, Sample, Split, groups_of_splits, shuffle
from nearkin.tables.learning.spaces import build_space
from nearkin.tables.learning.tuning import tune
from nearkin.tables.learning.voter import answers_of, nearest_distances, new_index
from nearkin.tables.model import TableModel
from nearkin.tables.screening import screened
from nearkin.tables.settings import Settings
from nearkin.tables.store import Store, check_groups, checked_weights, group_table
from nearkin.tables.table import Finding, Table, as_column
from nearkin.tables.teaching import with_scores
from nearkin.voting.polling import map_nearest


def fit(
    table: Table,
    target: Target,
    settings: Settings,
    groups: Any = None,
    splits: Sequence[Split] | None = None,
    before: Sequence[Column] = (),
    sample_weight: Any = None,
) -> TableModel:
    """Rows of one group, or of one test split, stay together. Columns decided `before` keep their kind."""
    weights = checked_weights(sample_weight, table)
    if weights is not None and target.known.any() and not weights[target.known].any():
        raise ValueError("every sample weight is zero, so there is nothing to learn from")
    target = without_weightless(target, weights)
    groups = groups_of_splits(splits, len(table)) if splits and groups is None else groups
    check_groups(groups, len(table))
    codes, splits = _group_codes(groups, splits, len(table))

    def lesson(rows: np.ndarray) -> Lesson:
        masses = None if weights is None or not len(rows) else weights[rows] / weights[rows].mean()
        return Lesson(
            target.numbers[rows], len(target.classes), None if codes is None else codes[rows], masses
        )

    kept = np.flatnonzero(target.known)
    columns, values, found = _typed(table, target, settings, lesson(kept), before)
    variables = variables_of(columns)
    kept, values, excluded = complete_rows(kept, values, settings)
    if len(kept) < (1 if settings.n_neighbors == "auto" else settings.n_neighbors):
        raise ValueError(
            f"there are {len(kept)} rows to learn from, too few for n_neighbors={settings.n_neighbors}"
        )

    y, class_weights = target.numbers[kept], _class_weights(target, weights, settings)
    by_code = np.array([class_weights.get(str(label), 1.0) for label in target.classes])
    masses = np.ones(len(y)) if weights is None else weights[kept]
    sample, repeats = shuffle(values, variables, lesson(kept), masses, settings.random_state, by_code)
    found += [*excluded, *findings.copies(repeats), *findings.leaks(variables, sample, target.name)]
    imputer = Imputer.of(variables, sample.values) if settings.missing == "neighbors" else None
    if imputer is not None:
        sample = sample._replace(values=np.asfortranarray(imputer.fill(sample.values, settings.n_jobs)))

    user_codes = None
    if target.classes:
        user_codes = np.zeros(len(by_code), np.int64)
        user_codes[sample.y] = y[sample.positions]
    build = partial(
        build_space, variables, settings=settings, weights=column_weights(variables, table, settings)
    )
    splits = splits and [
        (np.flatnonzero(np.isin(kept, a)), np.flatnonzero(np.isin(kept, b))) for a, b in splits
    ]
    space, tuned = tune(
        sample, build, settings, splits, None if user_codes is None else by_code[user_codes], user_codes
    )
    metric, gaps = tuned.choice.metric, space.typical_gaps(sample.values)
    if sample.size > 4:
        few = new_index(space.encode(sample.values[:24]), metric, settings)
        found += findings.ties(few.search(None, len(few) - 1)[0], metric)

    encoder = Encoder(settings, columns, imputer, space).remembering(values)
    filled = encoder.filled(values)
    answers = answers_of(y, space.trend_of(filled), len(target.classes))
    store = store_of(
        encoder,
        table,
        table.names,
        target,
        group_table(groups, table, columns),
        kept,
        values,
        answers,
        weights,
    )
    index = new_index(space.encode(filled), metric, settings)
    # Where most rows have a twin, any difference at all would otherwise count as far.
    reach = max(_reach(index, sample), 0.25 * float(gaps.sum()) * space.learned)
    described = target.name, target.reason, target.classes, (float(y.min()), float(y.max()))
    return TableModel(*described, encoder, tuned, gaps, class_weights, found, store, index, reach)


def _typed(
    table: Table, target: Target, settings: Settings, lesson: Lesson, before: Sequence[Column]
) -> tuple[list[Column], np.ndarray, list[Finding]]:
    """The columns but for the target, and the values of the labelled rows."""
    if len(lesson.y) == 0:
        raise ValueError(f"no row has a value for {target.name!r}, so there is nothing to learn from")
    others = table.select([name for name in table.names if name != target.name])
    labelled = others if target.known.all() else others.take(target.known)
    typed = type_columns(labelled, settings, lesson, table, screened(labelled, lesson, settings, before))
    columns = [each.column for each in typed]
    if not any(column.used for column in columns):
        why = "".join(f"; {column.name!r} is left out: {column.note}" for column in columns[:5])
        raise ValueError(
            f"there is no column to predict {target.name!r} from (n_samples = {len(lesson.y)}){why}"
        )
    typed = with_scores(typed, labelled, lesson, settings)
    columns, (values, found) = [each.column for each in typed], joined(typed)
    traps = () if target.classes else missing_code(target.name, target.numbers)
    return (
        columns,
        values,
        [*target.findings, *traps, *sorted(found, key=lambda each: each.kind == "left_out")],
    )


def without_weightless(target: Target, weights: np.ndarray | None) -> Target:
    """A row of no weight is left out, like one without a label."""
    return (
        target if weights is None else target._replace(numbers=np.where(weights > 0, target.numbers, np.nan))
    )


def complete_rows(
    kept: np.ndarray, values: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray, list[Finding]]:
    """Of some rows' positions and values, those to store."""
    if settings.missing != "exclude" or not (count := int((gaps := np.isnan(values).any(axis=1)).sum())):
        return kept, values, []
    message = f"Left out {count:,} rows that have gaps, as asked."
    return kept[~gaps], values[~gaps], [Finding("excluded", None, message, count)]


def store_of(
    encoder: Encoder, table: Table, names: list[str], target: Target, groups: Table,
    kept: np.ndarray, values: np.ndarray, answers: np.ndarray, weights: np.ndarray | None,
) -> Store:  # fmt: skip
    """The rows at `kept`, under the model's own `names`. `values` and `answers` are of those rows."""
    rows = table if len(kept) == len(table) else table.take(kept)
    cells = dict.fromkeys(names, rows[target.name] if target.classes else as_column(answers[:, 0]))
    for column in encoder.columns:
        own = pa.nulls(len(rows), TEXT) if (name := rows.lookup(column.name)) is None else rows[name]
        cells[column.name] = column.stored(own, values[:, encoder.spans.get(column, slice(0))])
    learned = values[:, [variable.is_learned for variable in encoder.variables]]
    part = Table(names, cells.values(), rows.lines, labels=rows.labels), groups.take(kept)
    return Store(
        (part,), kept, answers, learned, None if weights is None else weights[kept], len(table), len(table)
    )


def _reach(index: Index, sample: Sample) -> float:
    """How far a row may be from the nearest stored one, and still count as familiar."""
    if sample.size < 3:
        return np.inf
    groups = np.empty(sample.size, np.int64)
    groups[sample.positions] = sample.groups
    groups_or_none = groups if 1 < np.bincount(groups).max() <= 200 else None
    distances = map_nearest(
        index, None, 1, nearest_distances, own=sample.positions[:500], groups=groups_or_none
    )
    finite = distances[np.isfinite(distances)]
    return 1.5 * float(np.quantile(finite, 0.99)) if len(finite) else np.inf


def _class_weights(target: Target, row_weights: np.ndarray | None, settings: Settings) -> dict[str, float]:
    given, names = settings.class_weight, [str(label) for label in target.classes]
    if given is None:
        return {}
    if target.task == "regression":
        raise ValueError(f"class_weight needs classes, and {target.name!r} is predicted as a quantity")
    if not isinstance(given, Mapping):
        masses = None if row_weights is None else row_weights[target.known]
        counts = np.bincount(target.numbers[target.known].astype(np.int64), masses, len(names))
        counts = np.where(counts > 0, counts, counts[counts > 0].min())
        return dict(zip(names, (counts.mean() / counts).tolist(), strict=True))
    by_key = {category_key(name): name for name in names} | {name: name for name in names}
    weights = {by_key.get(str(label), by_key.get(category_key(str(label)))): w for label, w in given.items()}
    if None in weights and not set(names) <= set(weights):
        raise ValueError(f"class_weight names {list(given)}, but the classes are {target.classes[:20]}")
    if not any(weights.get(name, 1) for name in names):
        raise ValueError("class_weight gives every class a weight of zero")
    return {name: float(weight) for name, weight in weights.items() if name is not None}


def column_weights(variables: Sequence[Variable], table: Table, settings: Settings) -> np.ndarray:
    given = settings.column_weights if isinstance(settings.column_weights, Mapping) else {}
    named = {table.find(str(name)): float(weight) for name, weight in given.items()}
    weights = np.array([named.get(variable.column, 1.0) * variable.share for variable in variables])
    if not weights.any():
        raise ValueError("column_weights gives every column a weight of zero")
    return weights


def _group_codes(
    groups: Any, splits: Sequence[Split] | None, size: int
) -> tuple[np.ndarray | None, Sequence[Split] | None]:
    """A number for each row's group, and the splits to tune by. Splits that are plain folds become groups."""
    if splits and {len(train) + len(test) for train, test in splits} == {size} == {
        sum(len(t) for _, t in splits)
    }:
        return groups_of_splits(splits, size), None
    if groups is None:
        return None, None
    codes, names = distinct(as_column(groups))
    return np.where(codes < 0, len(names) + np.arange(size), codes), splits and splits[-MOST_SPLITS:]
