"""What a table model hands back."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.tables.table import Finding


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
    quantiles: np.ndarray | None = None


class Explanation(NamedTuple):
    """One prediction, and the stored rows behind it, nearest first.

    Attributes
    ----------
    prediction : the class or quantity
    unfamiliar : whether the row is unlike anything stored
    ids : the neighbours' positions in the training table
    rows : their cells, as a frame of the kind that was asked about
    places : where to find each, such as "line 17" or "row 16"
    labels : their targets
    distances : how far each is
    shares : each one's part of the vote; at least 0, they sum to 1, and within a class to its probability
    columns : for each, the columns that made it near, best first
    adjustment : for a quantity, the prediction minus `shares @ labels`; 0 for a class
    shared : for each, by text or list column, the words or tags that it shares with the row
    """

    prediction: Any
    unfamiliar: bool
    ids: np.ndarray
    rows: Any
    places: list[str]
    labels: np.ndarray
    distances: np.ndarray
    shares: np.ndarray
    columns: list[list[str]]
    adjustment: float
    shared: list[dict[str, list[str]]]
