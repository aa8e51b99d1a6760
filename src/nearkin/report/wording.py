"""Words and small grids that describe a model, shared by the terminal and the HTML page."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.tables.table import Table
lazy from nearkin.evaluation.held_out import Evaluation
lazy from nearkin.evaluation.scores import beats_guessing
lazy from nearkin.tables.model import TableModel
lazy from nearkin.tables.results import Explanation

_METRICS = {"manhattan": "the sum of their differences", "euclidean": "straight-line distance"}
_VOTES = {
    "uniform": "all count alike",
    "distance": "nearer ones count more",
    "inverse_square": "nearer ones count much more",
    "gaussian": "nearer ones count more",
    "kriging": "nearer ones count more, and those that repeat each other less",
}


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "99.9%" if 0.999 < share < 1 else f"{share:.1%}"  # Only a perfect score shows as one.


def amount(value: Any, beside: float | None = None) -> str:
    """A label as typed, or a number to about four digits: its own, or those of a larger one `beside` it."""
    if not isinstance(value, float):
        return str(value)
    size = max(abs(value), abs(beside or 0))
    if not 1e-6 <= size < 1e15:
        return f"{value:.4g}"
    places = max(0, 3 - math.floor(math.log10(size)))
    text = f"{round(value, places) + 0.0:,.{places}f}"
    return text.rstrip("0").removesuffix(".") if places else text


def in_order[Label](labels: Iterable[Label]) -> list[Label]:
    """Classes as people sort them: "room 2" before "room 10". Numbers are in their order already."""
    labels = list(labels)
    if all(re.fullmatch(r"[-+]?\d+", str(label)) for label in labels):
        return sorted(labels, key=lambda label: float(str(label)))
    if all(re.fullmatch(r"[-+]?[\d.e+-]+", str(label)) for label in labels):
        return labels
    return sorted(
        labels, key=lambda label: re.sub(r"\d+", lambda run: run[0].zfill(20), str(label).casefold())
    )


def cells(table: Table, name: str) -> list[str]:
    """A column for display. Numbers show six digits at most, and all of their whole part."""
    if not pa.types.is_floating(table[name].type):
        return table.texts(name).tolist()
    numbers = (math.nan if value is None else value for value in table[name].to_pylist())
    return ["" if math.isnan(x) else f"{x:.0f}" if 1e5 <= abs(x) < 1e15 else f"{x:.6g}" for x in numbers]


def task_line(model: TableModel) -> str:
    kind = {0: "a number", 1: "which has only one class"}.get(
        len(model.labels), f"one of {len(model.labels):,} classes"
    )
    hint = "; --task changes this" * (model.task_reason != "as asked")
    return f"Predicting {model.target!r}, {kind} ({model.task_reason}{hint})."


def model_line(model: TableModel) -> str:
    choices = model.choices
    used = sum(column.used for column in model.columns)
    metric = _METRICS.get(choices["metric"], f"the {choices['metric']} distance")
    votes = f"; {_VOTES[choices['weights']]}" * (choices["n_neighbors"] > 1)
    return (
        f"Model: k = {choices['n_neighbors']} nearest rows, by {metric} in {used:,} of "
        f"{count(len(model.columns), 'column')}{votes}."
    )


def method_line(evaluation: Evaluation) -> str:
    return f"Scored on {count(len(evaluation.truth), 'held-out row')}: {evaluation.method}."


def headline(evaluation: Evaluation) -> str:
    """One sentence on whether the model is worth using."""
    scores = evaluation.scores.get("grouped", evaluation.scores)
    if "r2" in scores:
        ours, theirs = scores["mae"], scores["baseline"]["mae"]
        facts = f"it is off by {amount(ours)} on average, and always guessing the mean by {amount(theirs)}"
    else:
        ours, theirs = 1 - scores["accuracy"], 1 - scores["baseline"]["accuracy"]
        facts = (
            f"it is right for {percent(1 - ours)} of rows, "
            f"and always guessing the commonest class for {percent(1 - theirs)}"
        )
    facts = f"for a new {scores['column']!r}, {facts}" if "column" in scores else facts
    leaks = [
        each.column
        for each in evaluation.findings
        if each.kind == "leak" and each.column != scores.get("column")
    ]
    if not beats_guessing(scores):
        return f"This model is not clearly better than guessing: {facts}."
    if leaks:
        return f"Check this model before you use it, since {leaks[0]!r} alone gives the answer away: {facts}."
    worth = "worth using" if ours < 0.85 * theirs else "only a little better than guessing"
    return f"This model is {worth}: {facts}."


def score_grid(evaluation: Evaluation) -> Grid:
    scores = evaluation.scores
    baseline, grouped = scores["baseline"], scores.get("grouped")
    new = f"  for a new {grouped['column']!r}" if grouped else ""
    if "r2" in scores:
        names = {"mae": "Average error", "rmse": "Root mean square error"}
        rows = [[name, amount(scores[key]), amount(baseline[key])] for key, name in names.items()]
        rows.append(["Variation explained (R2)", f"{scores['r2']:.3f}", f"{baseline['r2']:.3f}"])
        if grouped:
            rows.append([new, f"{grouped['r2']:.3f}", f"{grouped['baseline']['r2']:.3f}"])
        return Grid(["", "nearkin", "always the mean"], rows)
    low, high = map(percent, scores["accuracy_interval"])
    rows = [
        ["Accuracy", percent(scores["accuracy"]), percent(baseline["accuracy"])],
        ["  95% interval", f"{low} to {high}", ""],
        ["Balanced accuracy", percent(scores["balanced_accuracy"]), percent(baseline["balanced_accuracy"])],
    ]
    if grouped:
        rows.insert(2, [new, percent(grouped["accuracy"]), percent(grouped["baseline"]["accuracy"])])
    return Grid(["", "nearkin", "always the commonest"], rows)


def class_entries(evaluation: Evaluation) -> list[dict[str, Any]]:
    entries = {entry["label"]: entry for entry in evaluation.scores["classes"]}
    return [entries[label] for label in in_order(entries)]


def class_grid(evaluation: Evaluation) -> Grid:
    rows = [
        [str(entry["label"]), f"{entry['rows']:,}", percent(entry["recall"]), percent(entry["precision"])]
        for entry in class_entries(evaluation)
    ]
    return Grid(["class", "rows", "found (recall)", "right when predicted (precision)"], rows)


def by_importance(model: TableModel) -> list[Any]:
    return sorted(model.columns, key=lambda column: (not column.used, -column.importance))


def column_grid(model: TableModel, with_ignored: bool = True) -> Grid:
    rows = [
        [c.name, c.kind, percent(c.importance) if c.used else "left out", c.note]
        for c in by_importance(model)
        if with_ignored or c.kind != "ignored"
    ]
    return Grid(["column", "kind", "importance", "what was done"], rows)


def neighbor_grid(model: TableModel, query: Table, explanation: Explanation, columns: int) -> Grid:
    """The query above its neighbours, most heard first, with their cells in the most important columns."""
    shown = [c.name for c in by_importance(model) if c.used and c.importance > 0][:columns]
    values, _ = model.encoder.read(query)
    numbers = {c.name: values[:, span.start] for c, span in model.encoder.spans.items() if c.kind == "number"}
    query = Table(shown, (numbers[name] if name in numbers else query[query.find(name)] for name in shown))
    asked = [cells(query, name)[0] for name in shown]
    rows, stored = [["this row", "", "", "", *asked, ""]], [cells(explanation.rows, name) for name in shown]
    for i in np.argsort(-explanation.shares.round(9), kind="stable"):
        share = "<1%" if 0 < explanation.shares[i] < 0.01 else f"{explanation.shares[i]:.0%}"
        words = explanation.shared[i]
        near = (
            f"{name} ({', '.join(words[name][:3])})" if name in words else name
            for name in explanation.columns[i][:2]
        )
        about = explanation.places[i], amount(explanation.labels[i]), share, f"{explanation.distances[i]:.3g}"
        rows.append([*about, *(column[i] for column in stored), ", ".join(near)])
    return Grid(["", model.target, "vote", "distance", *shown, "alike in"], rows)


def verdict(model: TableModel, explanation: Explanation) -> str:
    """A prediction, and how the neighbours lead to it."""
    answer, shift = amount(explanation.prediction), float(explanation.adjustment)
    voters = count(int(np.count_nonzero(explanation.shares)), "neighbour")
    if model.classes is not None:
        share = explanation.shares[explanation.labels == explanation.prediction].sum()
        return f"{answer}, with {share:.0%} of the vote of {voters}."
    mean = float(explanation.prediction) - shift
    if (step := amount(abs(shift), beside=max(abs(mean), abs(mean + shift)))) == "0":
        return f"{answer}, the weighted mean of {voters}."
    return (
        f"{answer}: {voters} average {amount(mean)}, and how this row differs from them "
        f"{'adds' if shift > 0 else 'takes off'} {step}."
    )
