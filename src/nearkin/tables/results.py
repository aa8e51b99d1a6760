"""What a table model hands back."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.tables.columns import Column
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table


class Decision(NamedTuple):
    """What became of one column. The importances of a model's columns sum to 1."""

    name: str
    kind: str
    used: bool
    note: str
    importance: float


class Prediction(NamedTuple):
    values: np.ndarray
    probabilities: np.ndarray | None
    lower: np.ndarray | None
    upper: np.ndarray | None
    unfamiliar: np.ndarray
    findings: list[Finding]


class Explanation(NamedTuple):
    """One prediction, and the stored rows behind it, nearest first."""

    prediction: Any
    unfamiliar: bool
    ids: np.ndarray
    rows: Any  # A Table; from the estimators, a frame of the kind that was asked about.
    places: list[str]  # Such as "line 17" or "row 16".
    labels: np.ndarray
    distances: np.ndarray
    shares: np.ndarray
    columns: list[list[str]]  # For each neighbour, the columns that made it near, best first.
    adjustment: float  # For regression: the prediction minus the labels' mean, weighted by their shares.


_SCALINGS = {
    "auto": "scaled between its ranks and its values",
    "standard": "scaled by its standard deviation",
    "minmax": "scaled by its range",
    "robust": "scaled by its interquartile range",
    "none": "not scaled",
}
_GAPS = {"auto": "marked", "impute": "filled with the usual value", "neighbors": "filled from neighbours"}


def describe(column: Column, importance: float, rows: Table, settings: Settings) -> Decision:
    scaling = _SCALINGS[settings.fixed_scaling]
    notes = {
        "number": scaling,
        "date": scaling
        + (", with its place in the day, week and year" if settings.fixed_scaling == "auto" else ""),
        "category": f"{len(column.levels):,} categories",
        "ordered": "in the order " + " < ".join(column.levels[:12]) + " < ..." * (len(column.levels) > 12),
        "boolean": "yes or no",
    }
    note = column.note or notes[column.kind]
    if column.kind in ("number", "date") and (gaps := rows[column.name].null_count):
        how = settings.missing if settings.learns_weights or settings.missing != "auto" else "impute"
        note += f"; {gaps:,} gap{'s' * (gaps > 1)} {_GAPS.get(how, 'kept')}"
    if column.used and importance == 0:
        note += "; given no weight"
    return Decision(column.name, column.kind, column.used, note, importance)
