"""Compare the table models with CatBoost, other trees and a plain KNN: `python -m benchmarks.accuracy`.

Arguments narrow the run to some tables, or add others as FILE.csv:TARGET:classes or FILE.csv:TARGET:quantity.
"""

import sys
from collections.abc import Callable
from functools import partial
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
from benchmarks import text_accuracy
from benchmarks.accuracy_peers import default_catboost, fit_and_predict, with_dates_in_parts
from benchmarks.bridge import Peer, Unavailable
from benchmarks.data import real_file

# Each table's target, and whether it holds classes.
TABLES = {
    "wine.csv": ("cultivar", True),
    "sonar.csv": ("Class", True),
    "penguins.csv": ("species", True),
    "cardiotocography.csv.gz": ("NSP", True),
    "dna.csv.gz": ("Class", True),
    "abalone.csv": ("rings", False),
    "spambase.csv.gz": ("type", True),
    "letter.csv": ("lettr", True),
    "adult.csv.gz": ("income", True),
    "california_housing.csv.gz": ("median_house_value", False),
    "king_county.csv.gz": ("price", False),
    "bike_sharing.csv.gz": ("cnt", False),
    "credit_default.csv.gz": ("default", True),
    "online_shoppers.csv.gz": ("Revenue", True),
}
MOST_ROWS = 10_000
GRID = {"n_neighbors": [1, 3, 5, 9, 15, 21], "weights": ["uniform", "distance"], "p": [1, 2]}


def load(name: str, target: str, most: int = 20_000) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(real_file(f"tables/{name}") if name in TABLES else name, na_values="?")
    frame = frame.dropna(subset=target)
    frame = frame.sample(most, random_state=0) if len(frame) > most else frame
    y = frame.pop(target)
    for column, cells in frame.select_dtypes("str").items():
        if cells.dropna().str.match(r"\d{4}-\d\d-\d\d").all():
            frame[column] = pd.to_datetime(cells)
    return frame, y


def numbered(name: str, target: str, classes: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Classes come as whole numbers, and quantities as floats."""
    X, y = load(name, target, MOST_ROWS)
    return X, pd.factorize(y, sort=True)[0] if classes else y.to_numpy(float)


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


def on_parts(
    make: Callable[..., Any], X: pd.DataFrame, y: np.ndarray, Q: pd.DataFrame
) -> tuple[np.ndarray, float]:
    X, Q = with_dates_in_parts(X), with_dates_in_parts(Q)
    return fit_and_predict(make(X, y.dtype.kind != "f"), X, y, Q)


METHODS: dict[str, Callable[..., tuple[np.ndarray, float]]] = {
    "nearkin": lambda X, y, Q: fit_and_predict(table_model(X, y.dtype.kind != "f"), X, y, Q),
    "CatBoost": lambda X, y, Q: Peer("catboost", default_catboost, X, y, Q).call(),
    "boosting": partial(on_parts, boosting),
    "forest": partial(on_parts, forest),
    "plain KNN": partial(on_parts, grid_search),
}


def folds(rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(KFold(5, shuffle=True, random_state=0).split(range(rows)))[: 1 if rows >= 3000 else 5]


def measure(name: str, X: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    """The root of the Brier score, or the RMSE over the standard deviation; and the seconds of one fit."""
    losses, seconds = [], []
    for train, test in folds(len(y)):
        try:
            predicted, taken = METHODS[name](X.iloc[train], y[train], X.iloc[test])
        except Unavailable as reason:
            print(f"{name} did not run: {reason}", file=sys.stderr)
            return np.nan, np.nan
        seconds.append(taken)
        if predicted.ndim == 1:
            losses.extend(np.square(predicted - y[test]) / y.var())
        else:
            truth = y[test, None] == np.arange(predicted.shape[1])
            losses.extend(np.square(predicted - truth).sum(axis=1) + ~truth.any(axis=1))
    return float(np.sqrt(np.mean(losses))), min(seconds)


def compare(tables: dict[str, tuple[str, bool]]) -> None:
    def show(*cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    show("table", "rows", *METHODS, "nearkin / CatBoost", "nearkin's fit", "CatBoost's fit")
    show(*["---"] * (len(METHODS) + 5))
    ratios, speeds = [], []
    for name, (target, classes) in tables.items():
        X, y = numbered(name, target, classes)
        errors, seconds = np.array([measure(method, X, y) for method in METHODS]).T
        ratios.append(errors / errors[1])
        speeds.append(seconds[1] / seconds[0])
        figures = *(f"{each:.3f}" for each in (*errors, ratios[-1][0])), *(f"{s:.2f} s" for s in seconds[:2])
        show(name.split(".csv")[0], f"{len(y):,}", *figures)
    means = np.exp(np.log(ratios).mean(axis=0))
    show("mean ratio to CatBoost", "", *(f"{mean:.3f}" for mean in means), "", "", "")
    print(f"\nOn the median table, nearkin fits {np.median(speeds):.1f} times as fast as CatBoost.")


def noise_columns() -> None:
    X, y = numbered("letter.csv", "lettr", True)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 50))).add_prefix("noise")
    clean, noisy = (measure("nearkin", each, y)[0] for each in (X, X.join(noise)))
    print(f"\nletter's error: {clean:.3f}, and {noisy:.3f} with 50 columns of noise")


def intervals() -> None:
    X, y = numbered("california_housing.csv.gz", "median_house_value", False)
    [(train, test)] = folds(len(y))
    model = nearkin.TableRegressor().fit(X.iloc[train], y[train])
    lower, upper = model.predict_interval(X.iloc[test])
    inside = (lower <= y[test]) & (y[test] <= upper)
    fifths = np.array_split(inside[np.argsort(model.predict(X.iloc[test]))], 5)
    covered = ", ".join(f"{fifth.mean():.1%}" for fifth in fifths)
    print(f"california_housing's 90% intervals cover {covered} by fifth; lowest bound {lower.min():,.0f}")


def main(words: list[str]) -> None:
    others = (word.rsplit(":", 2) for word in words if ":" in word)
    tables = {name: TABLES[name] for name in TABLES if not words or any(word in name for word in words)}
    if tables := tables | {path: (target, kind == "classes") for path, target, kind in others}:
        compare(tables)
    if not words:
        noise_columns()
        intervals()
    text_accuracy.main(words)


if __name__ == "__main__":
    main(sys.argv[1:])
