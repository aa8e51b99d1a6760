"""Raw tables: preparing, tuning and predicting, against scikit-learn's pipeline and grid search."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import accuracy
from benchmarks.harness import OURS, Case, Contest


def _against_grid_search(name: str) -> Contest:
    target, classes = accuracy.TABLES[name]
    X, y = accuracy.load(name, target)
    [(train, test)] = accuracy.folds(len(y))

    def run(make: Any) -> float:
        return make(X, classes).fit(X.iloc[train], y.iloc[train]).score(X.iloc[test], y.iloc[test])

    runners = {OURS: partial(run, accuracy.table_model), "scikit-learn": partial(run, accuracy.grid_search)}
    return Contest(runners, lambda score: score > 0.7)


def mixed_table(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """20 columns: 12 of numbers with gaps, 6 of categories with 3 to 5,000 levels, a boolean and a date."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(12, rows))
    codes = [rng.integers(levels, size=rows) for levels in (3, 5, 12, 40, 300, 5000)]
    y = numbers[0] * numbers[1] + numbers[2] + np.sin(codes[2]) + np.sin(codes[5]) > rng.normal(size=rows) / 2
    numbers[6:] = np.where(rng.random((6, rows)) < 0.05, np.nan, np.exp(numbers[6:]))
    columns: dict[str, Any] = {f"number{n}": values for n, values in enumerate(numbers)}
    columns |= {f"category{n}": "level " + pd.Series(each).astype(str) for n, each in enumerate(codes)}
    columns |= {"flag": rng.random(rows) < 0.3, "when": rng.integers(1.5e9, 1.7e9, rows).astype("M8[s]")}
    return pd.DataFrame(columns), y


def _million_rows() -> Contest:
    X, y = mixed_table(1_001_000)

    def run() -> float:
        return accuracy.table_model(X, True).fit(X[1000:], y[1000:]).score(X[:1000], y[:1000])

    def one_pipeline() -> float:
        # A grid search would take hours, and one-hot columns for 5,000 levels would not fit in memory.
        few = X.drop(columns=["category4", "category5", "when"])
        model = accuracy.prepared(few, accuracy.neighbors.KNeighborsClassifier(15, n_jobs=-1))
        return model.fit(few[1000:], y[1000:]).score(few[:1000], y[:1000])

    return Contest({OURS: run, "scikit-learn": one_pipeline}, lambda score: score > 0.6)


def cases() -> Iterator[Case]:
    for name in ("letter.csv", "adult.csv.gz", "california_housing.csv.gz"):
        title = f"{name.split('.')[0]}, tuned"
        yield Case("tables", title, 10, partial(_against_grid_search, name), is_long=True)
    yield Case("tables", "1,000,000 x 20 mixed, against no tuning", 1, _million_rows, is_long=True)
