"""The stored rows behind predictions, and the stored rows that their own neighbours contradict."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin.estimators.blocks import map_nearest
from nearkin.estimators.neighbourhood import Neighbourhood
from nearkin.estimators.vote import vote_weights
from nearkin.tables.results import Explanation
from nearkin.tables.table import Table

if TYPE_CHECKING:
    from nearkin.tables.model import TableModel

COLUMNS_NAMED = 3
WITNESSES = 7  # The fewest neighbours that may contradict a label.


def explain(model: "TableModel", table: Table) -> list[Explanation]:
    if len(table) == 0:
        return []
    choice, values, classes = model.prepared.tuned.choice, model.values(table), model.classes
    names = np.array([column.name for column in model.prepared.used], object)

    def entries(found: Neighbourhood) -> np.ndarray:
        says = vote_weights(found, choice.weights)
        if model.voter.class_weights is not None:
            says *= model.voter.class_weights[model.y[found.ids].astype(np.int64)]
        parts = (np.split(each, found.offsets[1:-1]) for each in (found.ids, found.distances, says))
        return np.fromiter(zip(*parts, strict=True), object, found.n_queries)

    vectors, ties = model.space.encode(values), not model.settings.textbook
    found = map_nearest(model.index, vectors, choice.n_neighbors, entries, include_ties=ties, pool=False)
    met = np.unique(np.concatenate([ids for ids, _, _ in found]))
    met_values, predicted, explanations = model.values(model.rows.take(met)), model.predict(table), []
    for row, (ids, distances, says) in enumerate(found):
        gaps = model.space.gaps(
            np.repeat(values[row : row + 1], len(ids), 0), met_values[np.searchsorted(met, ids)]
        )
        # A column makes a row near as far as it adds less to the distance than it usually does.
        savings = model.prepared.typical_gaps - gaps
        best = np.argsort(-savings, axis=1, kind="stable")[:, :COLUMNS_NAMED]
        columns = [
            names[order[saved[order] > 0]].tolist() for order, saved in zip(best, savings, strict=True)
        ]
        shares, prediction = says / (says.sum() or 1), predicted.values[row]
        labels = model.y[ids] if classes is None else classes[model.y[ids].astype(np.int64)]
        adjustment = float(prediction - shares @ labels) if choice.correction else 0.0
        unfamiliar, rows = bool(predicted.unfamiliar[row]), model.rows.take(ids)
        explanations.append(
            Explanation(prediction, unfamiliar, ids, rows, labels, distances, shares, columns, adjustment)
        )
    return explanations


def contradicted(model: "TableModel") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The strength is the winner's lead over the row's label, or the error in multiples of the usual one."""
    choice, voter, classes, y = model.prepared.tuned.choice, model.voter, model.classes, model.y
    if len(model) < 2:
        return np.empty(0, np.int64), y[:0], y[:0]
    groups, k = model.copy_groups(model.rows), min(max(choice.n_neighbors, WITNESSES), len(model) - 1)
    shared = groups if groups.max() + 1 < len(groups) else None
    tally = map_nearest(
        model.index, None, k, lambda found: voter.tally(found, "uniform"), include_ties=True, groups=shared
    )
    if classes is None:
        said = voter.quantities(tally, model.trend, choice.correction)
        strength, least = np.abs(said - y) / (np.abs(said - y).mean() or 1), 4.0
    else:
        said = classes[tally.argmax(axis=1)]
        strength, least = tally.max(axis=1) - tally[np.arange(len(y)), y.astype(np.int64)], 1 / 3
    ids = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > least)]
    return ids, said[ids], strength[ids]
