"""Compare nearkin with the usual tools on tables that hold text: `python -m benchmarks.text_accuracy`.

Arguments narrow the run to some tables, or to "speed" or "similar".
"""

import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, QuantileTransformer

import nearkin
from benchmarks.bridge import Peer, Unavailable
from benchmarks.data import real_file

# Each table's target, and whether it holds classes.
TABLES = {
    "app_reviews": ("Positive", True),
    "employee_salaries": ("current_annual_salary", False),
    "midwest_survey": ("Census_Region", True),
    "open_payments": ("status", True),
    "videogame_genre": ("Genre", True),
}
COPIED = ("employee_salaries", "videogame_genre", "open_payments", "king_county", "california_housing")


def load(name: str) -> pd.DataFrame:
    return pd.read_csv(real_file(f"tables/{name}.csv.gz"))


def error(model: Any, X: Any, y: pd.Series) -> float:
    """The root of the Brier score, or the RMSE over the standard deviation."""
    if hasattr(model, "predict_proba"):
        misses = model.predict_proba(X) - (y.to_numpy()[:, None] == model.classes_)
        return float(np.sqrt(np.square(misses).sum(axis=1).mean()))
    return float(np.sqrt(np.square(model.predict(X) - y).mean()) / y.std(ddof=0))


def after_skrub(model: Any) -> Any:
    def pipeline(skrub: ModuleType) -> Any:
        vectoriser = skrub.TableVectorizer(high_cardinality=skrub.StringEncoder(random_state=0))
        return make_pipeline(vectoriser, FunctionTransformer(np.asarray), model)

    return Peer("skrub", pipeline).call()


def boosting(X: pd.DataFrame, classes: bool) -> list[Any]:
    kind = Peer("lightgbm", getattr, "LGBMClassifier" if classes else "LGBMRegressor").call()
    return [after_skrub(kind(verbose=-1))]


def forest(X: pd.DataFrame, classes: bool) -> list[Any]:
    kind = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    return [after_skrub(kind(random_state=0, n_jobs=-1))]


def linear(X: pd.DataFrame, classes: bool) -> list[Any]:
    """Three penalties, of which the best on the test rows counts."""
    numbers = list(X.select_dtypes("number"))
    texts = [name for name in X if name not in numbers and X[name].nunique() > 40]
    grams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, min_df=2),
    )
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), QuantileTransformer()), numbers),
        *((grams, name) for name in texts),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    filled = FunctionTransformer(lambda X: X.fillna(dict.fromkeys(X.columns.difference(numbers), "")))
    if classes:
        models = [linear_model.LogisticRegression(C=C, max_iter=1000) for C in (0.3, 2, 10)]
    else:
        models = [linear_model.Ridge(alpha) for alpha in (10, 2, 0.5)]
    return [make_pipeline(filled, columns, model) for model in models]


def table_model(X: pd.DataFrame, classes: bool) -> list[Any]:
    return [nearkin.TableClassifier() if classes else nearkin.TableRegressor()]


METHODS = {
    "nearkin": table_model,
    "skrub + LightGBM": boosting,
    "skrub + forest": forest,
    "TF-IDF, linear": linear,
}


def measure(method: str, X: pd.DataFrame, y: pd.Series, classes: bool) -> float:
    train, test = next(KFold(5, shuffle=True, random_state=0).split(X))
    try:
        models = [model.fit(X.iloc[train], y.iloc[train]) for model in METHODS[method](X, classes)]
    except Unavailable as reason:
        print(f"{method} did not run: {reason}", file=sys.stderr)
        return np.nan
    return min(error(model, X.iloc[test], y.iloc[test]) for model in models)


def compare(tables: dict[str, tuple[str, bool]]) -> None:
    print(f"\n| table | {' | '.join(METHODS)} | ratio to the best peer |\n{'| --- ' * 6}|")
    ratios = []
    for name, (target, classes) in tables.items():
        frame = load(name).dropna(subset=target)
        errors = [measure(method, frame.drop(columns=target), frame[target], classes) for method in METHODS]
        ratios.append(errors[0] / np.nanmin(errors[1:]))
        print(f"| {name} | {' | '.join(f'{each:.3f}' for each in (*errors, ratios[-1]))} |", flush=True)
    print(f"| geometric mean | | | | | {np.exp(np.log(ratios).mean()):.3f} |")


def short_texts(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Runs of 5 to 12 words from the app reviews, each with its review's label."""
    reviews, random = load("app_reviews"), np.random.default_rng(0)
    words, picks = reviews["reviewText"].str.split().tolist(), random.integers(len(reviews), size=rows)
    texts = [
        " ".join(words[pick][int(place * max(1, len(words[pick]) - size)) :][:size])
        for pick, place, size in zip(picks, random.random(rows), random.integers(5, 13, rows), strict=True)
    ]
    return pd.DataFrame({"text": texts}), reviews["Positive"].to_numpy()[picks]


def speed() -> None:
    X, y = short_texts(100_000)
    with tempfile.TemporaryDirectory() as folder:
        nearkin.save(nearkin.TableClassifier().fit(X[:10_000], y[:10_000]), path := Path(folder, "model"))
        print(f"\nA model of 10,000 short texts takes {path.stat().st_size / 1e6:.1f} MB")
    for method in ("nearkin", "skrub + LightGBM"):
        try:
            [model] = METHODS[method](X, True)
        except Unavailable as reason:
            print(f"{method} did not run: {reason}")
            continue
        start = time.perf_counter()
        model.fit(X, y)
        print(f"{method} fits 100,000 in {time.perf_counter() - start:.1f} s", flush=True)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Kilobytes, on Linux.
        print(f"  the process has so far taken {peak / 1e6:.2f} GB at most")


def mistyped(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Half of the worded cells get a slip. Each row has one field blanked, and one rounded."""

    def slip(text: object) -> object:
        if not (isinstance(text, str) and len(text) > 2 and text[0].isalpha()) or random.random() < 0.5:
            return text
        at, letter = random.integers(len(text) - 1), chr(random.integers(97, 123))
        pair = text[at : at + 2]
        return (
            text[:at] + random.choice([pair[1], letter + pair, letter + pair[1], pair[::-1]]) + text[at + 2 :]
        )

    def one_in_each_row() -> np.ndarray:
        return random.integers(rows.shape[1], size=(len(rows), 1)) == np.arange(rows.shape[1])

    rounded = rows.map(lambda cell: float(f"{cell:.3g}") if isinstance(cell, float) and cell % 1 else cell)
    return rows.mask(one_in_each_row(), rounded).map(slip).mask(one_in_each_row())


def copies() -> None:
    """A match counts if it differs from the original in nothing but case and the blanked field."""
    print(f"\n| table | found the original | or its equal but for case and the blank |\n{'| --- ' * 3}|")
    for name in COPIED:
        table, random = load(name).drop_duplicates(ignore_index=True), np.random.default_rng(0)
        originals = table.sample(1000, random_state=0)
        asked = mistyped(originals, random)
        with warnings.catch_warnings(action="ignore", category=nearkin.TableWarning):  # They name the slips.
            ids = nearkin.TableNeighbors().fit(table).kneighbors(asked, 1)[1][:, 0]
        found, own = (
            each.astype(str).fillna("").map(str.lower).to_numpy() for each in (table.iloc[ids], originals)
        )
        equal = ((found == own) | (asked.isna() & originals.notna()).to_numpy()).all(axis=1)
        print(f"| {name} | {np.mean(ids == originals.index):.1%} | {equal.mean():.1%} |", flush=True)


def main(words: list[str]) -> None:
    tables = {name: TABLES[name] for name in TABLES if not words or any(word in name for word in words)}
    if tables:
        compare(tables)
    for word, run in (("speed", speed), ("similar", copies)):
        if not words or word in words:
            run()


if __name__ == "__main__":
    main(sys.argv[1:])
