"""Learn everything that a table model keeps frozen: the columns' meanings, the space and the vote."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nearkin.tables import findings
from nearkin.tables.arrow import distinct
from nearkin.tables.cells import Cells, category_key
from nearkin.tables.columns import Column
from nearkin.tables.imputing import Imputer
from nearkin.tables.intervals import Errors
from nearkin.tables.kinds import decide_columns
from nearkin.tables.learning import build_space
from nearkin.tables.sample import MOST_SPLITS, Sample, Split, groups_of_splits, shuffle
from nearkin.tables.settings import Settings
from nearkin.tables.space import Space
from nearkin.tables.table import Finding, Table, as_column
from nearkin.tables.target import Target
from nearkin.tables.tuning import Tuned, tune
from nearkin.tables.voting import Choice, new_index


@dataclass
class Preparation:
    columns: list[Column]
    imputer: Imputer | None
    space: Space
    tuned: Tuned
    typical_gaps: np.ndarray  # For each column in use.
    class_weights: dict[str, float]  # By the label's text. Other classes weigh 1.
    findings: list[Finding]

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    def read(self, table: Table, settings: Settings, grow: bool = False) -> tuple[np.ndarray, list[Finding]]:
        """The values of the columns in use. With `grow`, unseen categories become new levels."""
        used, found = self.used, []
        missing = [repr(column.name) for column in used if table.lookup(column.name) is None]
        if len(missing) > 1:
            raise ValueError(
                f"the model needs {len(missing)} columns that are missing: {', '.join(missing[:20])}"
            )
        values = np.empty((len(table), len(used)), order="F")
        for position, column in enumerate(used):
            values[:, position], noticed = column.read(Cells(table, table.find(column.name), settings), grow)
            found += noticed
        return values, found

    def export_state(self) -> dict[str, Any]:
        imputer = self.imputer and vars(self.imputer) | {"space": self.imputer.space.export_state()}
        columns = [asdict(column) for column in self.columns]
        return vars(self) | {"columns": columns, "imputer": imputer, "space": self.space.export_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Preparation:
        imputer, (choice, scoring, score_by_k, errors) = state["imputer"], state["tuned"]
        return cls(
            [Column(**column) for column in state["columns"]],
            imputer and Imputer(**imputer | {"space": Space.from_state(imputer["space"])}),
            Space.from_state(state["space"]),
            Tuned(Choice(*choice), scoring, score_by_k, errors and Errors(*errors)),
            state["typical_gaps"],
            state["class_weights"],
            [Finding(*finding) for finding in state["findings"]],
        )


def complete_rows(values: np.ndarray, settings: Settings, found: list[Finding]) -> np.ndarray:
    """Which rows to store."""
    complete = ~np.isnan(values).any(axis=1) | (settings.missing != "exclude")
    if count := int(np.count_nonzero(~complete)):
        found.append(Finding("excluded", None, f"Left out {count:,} rows that have gaps, as asked.", count))
    return complete


def train(
    table: Table, target: Target, settings: Settings, groups: Any, splits: Sequence[Split] | None
) -> tuple[Preparation, np.ndarray, np.ndarray, Sample]:
    """Returns the preparation, and the rows to store: their positions, their values, and as a sample."""
    kept = np.flatnonzero(target.known)
    if len(kept) == 0:
        raise ValueError(f"no row has a value for {target.name!r}, so there is nothing to learn from")
    labelled = table if len(kept) == len(table) else table.take(kept)
    columns, values, found = _read_columns(labelled, table, target, settings)
    used = [column for column in columns if column.used]
    if not (complete := complete_rows(values, settings, found)).all():
        kept, values = kept[complete], values[complete]
    if len(kept) < (1 if settings.n_neighbors == "auto" else int(settings.n_neighbors)):
        raise ValueError(
            f"there are {len(kept)} rows to learn from, too few for n_neighbors={settings.n_neighbors}"
        )

    y, class_weights = target.numbers[kept], _class_weights(target, settings)
    by_code = np.array([class_weights.get(str(label), 1.0) for label in target.classes])
    row_weights = by_code[y.astype(np.int64)] if target.classes else np.ones(len(y))
    codes, splits = _group_codes(groups, splits, kept, len(table))
    sample, repeats = shuffle(
        values, y, len(by_code), row_weights / row_weights.mean(), codes, settings.random_state
    )
    found += [*findings.copies(repeats), *findings.leaks(used, sample, target.name)]
    imputer = Imputer.of(used, sample.values) if settings.missing == "neighbors" else None
    if imputer is not None:
        sample.values[:] = imputer.fill(sample.values, settings.n_jobs)
    user_codes = None
    if target.classes:
        user_codes = np.zeros(len(by_code), np.int64)
        user_codes[sample.y] = y[sample.positions]
    weights = _column_weights(used, table, settings)

    def build(rows: Sample) -> Space:
        return build_space(used, rows, settings, weights)

    space, tuned = tune(
        sample, build, settings, splits, None if user_codes is None else by_code[user_codes], user_codes
    )
    if sample.size > 4:
        index = new_index(space.encode(sample.values[:24]), tuned.choice.metric, settings)
        found += findings.ties(index.search(None, len(index) - 1)[0], tuned.choice.metric)
    gaps = space.typical_gaps(sample.values)
    return Preparation(columns, imputer, space, tuned, gaps, class_weights, found), kept, values, sample


def _read_columns(
    table: Table, whole: Table, target: Target, settings: Settings
) -> tuple[list[Column], np.ndarray, list[Finding]]:
    decided = decide_columns(table, whole, target.name, settings)
    columns, found = [column for column, _, _ in decided], list(target.findings)
    if target.task == "regression":
        found += findings.missing_code(target.name, target.numbers)
    for column, values, noticed in decided:
        found += noticed
        if values is not None:
            found += findings.date_order(column, values)
            found += findings.missing_code(column.name, values) if column.kind == "number" else []
    if not any(column.used for column in columns):
        why = "".join(f"; {column.name!r} is left out: {column.note}" for column in columns[:5])
        raise ValueError(
            f"there is no column to predict {target.name!r} from (n_samples = {len(table)}){why}"
        )
    matrix = np.array([values for _, values, _ in decided if values is not None]).T
    return columns, matrix, [*found, *findings.left_out(columns)]


def _class_weights(target: Target, settings: Settings) -> dict[str, float]:
    given, names = settings.class_weight, [str(label) for label in target.classes]
    if given is None:
        return {}
    if target.task == "regression":
        raise ValueError(f"class_weight needs classes, and {target.name!r} is predicted as a quantity")
    if not isinstance(given, Mapping):
        counts = np.maximum(
            1, np.bincount(target.numbers[target.known].astype(np.int64), minlength=len(names))
        )
        return dict(zip(names, (counts.mean() / counts).tolist(), strict=True))
    by_key = {category_key(name): name for name in names} | {name: name for name in names}
    weights = {by_key.get(str(label), by_key.get(category_key(str(label)))): w for label, w in given.items()}
    if None in weights and not set(names) <= set(weights):
        raise ValueError(f"class_weight names {list(given)}, but the classes are {target.classes[:20]}")
    if not any(weights.get(name, 1) for name in names):
        raise ValueError("class_weight gives every class a weight of zero")
    return {name: float(weight) for name, weight in weights.items() if name is not None}


def _column_weights(used: Sequence[Column], table: Table, settings: Settings) -> np.ndarray:
    given = settings.column_weights if isinstance(settings.column_weights, Mapping) else {}
    named = {table.find(str(name)): float(weight) for name, weight in given.items()}
    weights = np.array([named.get(column.name, 1.0) for column in used])
    if not weights.any():
        raise ValueError("column_weights gives every column a weight of zero")
    return weights


def _group_codes(
    groups: Any, splits: Sequence[Split] | None, kept: np.ndarray, size: int
) -> tuple[np.ndarray | None, list[Split] | None]:
    """Groups and splits for the rows that are kept. Splits that are plain folds become groups."""
    codes = None
    if groups is not None:
        codes, names = distinct(as_column(groups))
        if len(codes) != size:
            raise ValueError(f"there are {len(codes)} groups for {size} rows")
        codes = np.where(codes < 0, len(names) + np.arange(size), codes)[kept]
    if splits is None:
        return codes, None
    codes = groups_of_splits(splits, size)[kept] if codes is None else codes
    if (
        all(len(train) + len(test) == size for train, test in splits)
        and sum(len(t) for _, t in splits) == size
    ):
        return groups_of_splits(splits, size)[kept], None
    return codes, [
        (np.flatnonzero(np.isin(kept, a)), np.flatnonzero(np.isin(kept, b))) for a, b in splits[-MOST_SPLITS:]
    ]
