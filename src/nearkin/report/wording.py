"""Words and small grids that describe a model, shared by the terminal and the HTML page."""

from typing import Any, NamedTuple

from nearkin.evaluation.held_out import Evaluation
from nearkin.tables.model import TableModel
from nearkin.tables.table import Table


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "99.9%" if 0.999 < share < 1 else f"{share:.1%}"  # Only a perfect score shows as one.


def amount(value: Any) -> str:
    """A label as typed, or a number to about four digits."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def task_line(model: TableModel) -> str:
    kind = {0: "a number", 1: "which has only one class"}.get(
        len(model.labels), f"one of {len(model.labels):,} classes"
    )
    return f"Predicting {model.target!r}, {kind} ({model.task_reason}; --task changes this)."


def model_line(model: TableModel) -> str:
    choices = model.choices
    used = sum(column.used for column in model.columns)
    return (
        f"Model: k = {choices['n_neighbors']}, {choices['metric']} distance, {choices['weights']} votes, "
        f"{used:,} of {count(len(model.columns), 'column')} used."
    )


def method_line(evaluation: Evaluation) -> str:
    return f"Scored on {count(len(evaluation.truth), 'held-out row')}: {evaluation.method}."


def score_grid(evaluation: Evaluation) -> Grid:
    scores = evaluation.scores
    baseline = scores["baseline"]
    if "r2" in scores:
        names = {"mae": "Average error", "rmse": "Root mean square error"}
        rows = [[name, amount(scores[key]), amount(baseline[key])] for key, name in names.items()]
        rows.append(["Variation explained (R2)", f"{scores['r2']:.3f}", f"{baseline['r2']:.3f}"])
        return Grid(["", "nearkin", "always the mean"], rows)
    low, high = map(percent, scores["accuracy_interval"])
    rows = [
        ["Accuracy", percent(scores["accuracy"]), percent(baseline["accuracy"])],
        ["  95% interval", f"{low} to {high}", ""],
        ["Balanced accuracy", percent(scores["balanced_accuracy"]), percent(baseline["balanced_accuracy"])],
    ]
    return Grid(["", "nearkin", "always the commonest"], rows)


def class_grid(evaluation: Evaluation) -> Grid:
    rows = [
        [str(entry["label"]), f"{entry['rows']:,}", percent(entry["recall"]), percent(entry["precision"])]
        for entry in evaluation.scores["classes"]
    ]
    return Grid(["class", "rows", "found (recall)", "right when predicted (precision)"], rows)


def by_importance(model: TableModel) -> list[Any]:
    return sorted(model.columns, key=lambda column: (not column.used, -column.importance))


def column_grid(model: TableModel) -> Grid:
    rows = [
        [c.name, c.kind, percent(c.importance) if c.used else "left out", c.note]
        for c in by_importance(model)
    ]
    return Grid(["column", "kind", "importance", "what was done"], rows)


def neighbor_grid(model: TableModel, query: Table, explanation: Any, columns: int) -> Grid:
    """The query above its neighbours, with their cells in the model's most important columns."""
    shown = [c.name for c in by_importance(model) if c.used][:columns]
    cells = [query.texts(query.find(name))[0] if query.lookup(name) else "" for name in shown]
    rows = [["this row", "", "", "", *cells, ""]]
    stored = explanation.rows
    for i, values in enumerate(zip(*map(stored.texts, shown), strict=True)):
        share = "<1%" if 0 < explanation.shares[i] < 0.01 else f"{explanation.shares[i]:.0%}"
        distance = f"{explanation.distances[i]:.3g}"
        near = ", ".join(explanation.columns[i][:2])
        rows.append([explanation.places[i], amount(explanation.labels[i]), share, distance, *values, near])
    return Grid(["", model.target, "vote", "distance", *shown, "alike in"], rows)


def verdict(model: TableModel, explanation: Any) -> str:
    """A prediction, and how the neighbours lead to it."""
    answer, voters = amount(explanation.prediction), count(len(explanation.ids), "neighbour")
    if model.classes is not None:
        share = explanation.shares[explanation.labels == explanation.prediction].sum()
        return f"{answer}, with {share:.0%} of the vote of {voters}."
    mean, shift = float(explanation.prediction - explanation.adjustment), float(explanation.adjustment)
    if not shift:
        return f"{answer}, the weighted mean of {voters}."
    return (
        f"{answer}: {voters} average {amount(mean)}, and how this row differs from them adds {amount(shift)}."
    )
