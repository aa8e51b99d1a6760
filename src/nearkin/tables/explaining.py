"""The stored rows behind predictions, and the stored rows that their own neighbours contradict."""

from functools import partial

import numpy as np

from nearkin.tables.learning.voter import Voter, new_index, quantities
from nearkin.tables.model import TableModel
from nearkin.tables.results import Explanation
from nearkin.tables.table import Table
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import map_nearest

COLUMNS_NAMED = 3
WITNESSES = 7  # The fewest neighbours that may contradict a label.


def explain(model: TableModel, table: Table) -> list[Explanation]:
    if len(table) == 0:
        return []
    choice, encoder, classes = model.tuned.choice, model.encoder, model.classes
    values = encoder.values(table)
    names = np.array([column.name for column in encoder.spans], object)

    def entries(found: Neighbourhood) -> np.ndarray:
        says = model.voter.shares(found, choice)
        parts = (np.split(each, found.offsets[1:-1]) for each in (found.ids, found.distances, says))
        return np.fromiter(zip(*parts, strict=True), object, found.n_queries)

    vectors, ties = encoder.space.encode(values), not model.settings.textbook
    found = map_nearest(model.index, vectors, choice.n_neighbors, entries, include_ties=ties, pool=False)
    met = np.unique(np.concatenate([ids for ids, _, _ in found]))
    met_values, predicted, explanations = model.stored_values(met), model.predict(table), []
    for row, (ids, distances, says) in enumerate(found):
        gaps = encoder.space.gaps(
            np.repeat(values[row : row + 1], len(ids), 0), met_values[np.searchsorted(met, ids)]
        )
        # A column makes a row near as far as it adds less to the distance than it usually does.
        savings = encoder.by_column(model.typical_gaps - gaps)
        best = np.argsort(-savings, axis=1, kind="stable")[:, :COLUMNS_NAMED]
        columns = [
            names[order[saved[order] > 0]].tolist() for order, saved in zip(best, savings, strict=True)
        ]
        shares, prediction = says / (says.sum() or 1), predicted.values[row]
        labels = model.y[ids] if classes is None else classes[model.y[ids]]
        is_moved = classes is None and (choice.correction or choice.kriging)
        adjustment = float(prediction - shares @ labels) if is_moved else 0.0
        rows = encoder.shown(model.rows.take(ids))
        shared = encoder.shared(table.take([row]), rows)
        about = (prediction, bool(predicted.unfamiliar[row]), ids, rows, model.store.places(ids))
        explanations.append(Explanation(*about, labels, distances, shares, columns, adjustment, shared))
    return explanations


def contradicted(model: TableModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The strength is the winner's lead over the row's label, or the error in multiples of the usual one."""
    choice, voter, classes, y = model.tuned.choice, model.voter, model.classes, model.y
    _, firsts, copies = np.unique(model.copy_groups(model.rows), return_index=True, return_inverse=True)
    if len(firsts) < 2:
        return np.empty(0, np.int64), y[:0], y[:0]
    # Each row stands for its copies, so that none vouches for another.
    index = new_index(model.index.rows(firsts), choice.metric, model.settings)
    weights = None if voter.row_weights is None else voter.row_weights[firsts]
    witnesses = Voter(index, voter.answers[firsts], weights, voter.class_weights, model.settings)
    # Kriging's k reaches rows that are too far off to have an equal vote.
    k = min(
        choice.spread_neighbours if choice.kriging else max(choice.n_neighbors, WITNESSES), len(firsts) - 1
    )
    tally = map_nearest(index, None, k, partial(witnesses.tally, weights="uniform"), include_ties=True)[
        copies
    ]
    if classes is None:
        said = quantities(tally, voter.answers[:, 1], choice.correction, model.limits)
        strength, least = np.abs(said - y) / (np.abs(said - y).mean() or 1), 4.0
    else:
        said = classes[tally.argmax(axis=1)]
        strength, least = tally.max(axis=1) - tally[np.arange(len(y)), y], 1 / 3
    ids = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > least)]
    return ids, said[ids], strength[ids]
