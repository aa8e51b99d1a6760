"""CatBoost's side of the accuracy benchmark. It runs on Python 3.14, through the bridge."""

import time
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

DATE_PARTS = ("year", "month", "day", "day_of_week", "hour")


def fit_and_predict(model: Any, X: pd.DataFrame, y: np.ndarray, Q: pd.DataFrame) -> tuple[np.ndarray, float]:
    """Quantities, or the probabilities of the classes up to the last in `y`; and the seconds of the fit."""
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    if y.dtype.kind == "f":
        return model.predict(Q), seconds
    probabilities = np.zeros((len(Q), y.max() + 1))
    probabilities[:, model.classes_.astype(int)] = model.predict_proba(Q)
    return probabilities, seconds


def with_dates_in_parts(frame: pd.DataFrame) -> pd.DataFrame:
    """Each date as a number that rises with it, and as its parts."""
    for name, dates in frame.select_dtypes("datetime").items():
        parts = {f"{name} {part}": getattr(dates.dt, part) for part in DATE_PARTS}
        frame = frame.assign(**{str(name): (dates - pd.Timestamp(0)).dt.total_seconds()}, **parts)
    return frame


def default_catboost(
    catboost: ModuleType, X: pd.DataFrame, y: np.ndarray, Q: pd.DataFrame
) -> tuple[np.ndarray, float]:
    X, Q = with_dates_in_parts(X), with_dates_in_parts(Q)
    categories = list(X.select_dtypes(exclude=["number", "bool"]))
    X, Q = (
        each.assign(**{name: each[name].astype(str).fillna("") for name in categories}) for each in (X, Q)
    )
    kind = catboost.CatBoostRegressor if y.dtype.kind == "f" else catboost.CatBoostClassifier
    return fit_and_predict(kind(cat_features=categories, verbose=False, allow_writing_files=False), X, y, Q)
