"""Compare the table models with a grid-searched KNN and with tree ensembles: `python -m benchmarks.accuracy`.

Arguments narrow the run to some tables, or add others as FILE.csv:TARGET:classes or FILE.csv:TARGET:quantity.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from benchmarks.data import real_file

# Each table's target, and whether it holds classes.
TABLES = {
    "wine.csv": ("cultivar", True),
    "sonar.csv": ("Class", True),
    "penguins.csv": ("species", True),
    "dna.csv.gz": ("Class", True),
    "abalone.csv": ("rings", False),
    "spambase.csv.gz": ("type", True),
    "mushroom.csv": ("class", True),
    "letter.csv": ("lettr", True),
    "adult.csv.gz": ("income", True),
    "california_housing.csv.gz": ("median_house_value", False),
}
NOT_IN_MEAN = "mushroom.csv"  # Every method gets it right.
GRID = {"n_neighbors": [1, 3, 5, 9, 15, 21], "weights": ["uniform", "distance"], "p": [1, 2]}


def load(name: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(real_file(f"tables/{name}") if name in TABLES else name, na_values="?")
    frame = frame.dropna(subset=target)
    frame = frame.sample(20_000, random_state=0) if len(frame) > 20_000 else frame
    return frame.drop(columns=target), frame[target]


def prepared(X: pd.DataFrame, model: Any) -> Any:
    numbers = list(X.select_dtypes("number"))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(columns, model)


def grid_search(X: pd.DataFrame, classes: bool) -> Any:
    knn = neighbors.KNeighborsClassifier() if classes else neighbors.KNeighborsRegressor()
    return prepared(X, GridSearchCV(knn, GRID, n_jobs=-1))


def table_model(X: pd.DataFrame, classes: bool) -> Any:
    return nearkin.TableClassifier() if classes else nearkin.TableRegressor()


def forest(X: pd.DataFrame, classes: bool) -> Any:
    kind = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    return prepared(X, kind(random_state=0, n_jobs=-1))


def boosting(X: pd.DataFrame, classes: bool) -> Any:
    kind = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    return prepared(X, kind(random_state=0))


METHODS = {"baseline": grid_search, "nearkin": table_model, "forest": forest, "boosting": boosting}


def folds(rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(KFold(5, shuffle=True, random_state=0).split(range(rows)))[: 1 if rows >= 5000 else 5]


def measure(make: Callable[..., Any], X: pd.DataFrame, y: pd.Series, classes: bool) -> tuple[float, float]:
    """The error rate, or the RMSE over the target's standard deviation; and the seconds of one fit."""
    losses, seconds = [], []
    for train, test in folds(len(y)):
        start = time.perf_counter()
        model = make(X, classes).fit(X.iloc[train], y.iloc[train])
        seconds.append(time.perf_counter() - start)
        predicted, truth = model.predict(X.iloc[test]), y.iloc[test].to_numpy()
        losses.extend(predicted != truth if classes else np.square(predicted - truth))
    return float(np.mean(losses) if classes else np.sqrt(np.mean(losses)) / y.std(ddof=0)), min(seconds)


def compare(tables: dict[str, tuple[str, bool]]) -> None:
    print(f"| table | {' | '.join(METHODS)} | baseline fit | nearkin fit |\n{'| --- ' * 7}|")
    ratios = []
    for name, (target, classes) in tables.items():
        X, y = load(name, target)
        errors, seconds = np.array([measure(make, X, y, classes) for make in METHODS.values()]).T
        cells = [name.split(".csv")[0], *(f"{e:.4f}" for e in errors), *(f"{s:.2f} s" for s in seconds[:2])]
        print(f"| {' | '.join(cells)} |", flush=True)
        ratios += [(errors + 0.005) / (errors[0] + 0.005)] if name != NOT_IN_MEAN else []
    if ratios:
        print(f"| mean ratio | {' | '.join(f'{r:.3f}' for r in np.exp(np.log(ratios).mean(axis=0)))} | | |")


def noise_columns() -> None:
    X, y = load("letter.csv", "lettr")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 50))).add_prefix("noise")
    clean, noisy = (measure(table_model, each, y, True)[0] for each in (X, X.join(noise)))
    print(f"\nletter's error rate: {clean:.4f}, and {noisy:.4f} with 50 columns of noise")


def intervals() -> None:
    X, y = load("california_housing.csv.gz", "median_house_value")
    [(train, test)] = folds(len(y))
    model = nearkin.TableRegressor().fit(X.iloc[train], y.iloc[train])
    lower, upper = model.predict_interval(X.iloc[test])
    inside = (lower <= y.iloc[test].to_numpy()) & (y.iloc[test].to_numpy() <= upper)
    fifths = np.array_split(inside[np.argsort(model.predict(X.iloc[test]))], 5)
    covered = ", ".join(f"{fifth.mean():.1%}" for fifth in fifths)
    print(f"california_housing's 90% intervals cover {covered} by fifth; lowest bound {lower.min():,.0f}")


def main(words: list[str]) -> None:
    others = (word.rsplit(":", 2) for word in words if ":" in word)
    tables = {name: TABLES[name] for name in TABLES if not words or any(word in name for word in words)}
    compare(tables | {path: (target, kind == "classes") for path, target, kind in others})
    if not words:
        noise_columns()
        intervals()


if __name__ == "__main__":
    main(sys.argv[1:])
