"""`explain`: the stored rows behind a prediction."""

import shutil
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin.cli.inputs import load_model, read_like
from nearkin.cli.outputs import PICTURE, check_output
from nearkin.cli.predicting import Doubts
from nearkin.cli.terminal import note, say, say_grid, say_json, working
from nearkin.report import wording
from nearkin.tables import explaining
from nearkin.tables.model import TableModel
from nearkin.tables.table import Table, stack
lazy from nearkin.report.canvas import save_figure
lazy from nearkin.report.plots import plot_neighbors

_DEFAULT_ROWS = 10
_MOST_LISTED = 1000  # Whole tables can tie for the last place.


def _pick(batches: Iterable[Table], wanted: list[int]) -> tuple[Table | None, int]:
    """The wanted rows (ascending, from 1) that exist, and the number of rows in all."""
    picked, total = [], 0
    for batch in batches:
        if here := [row - total - 1 for row in wanted if total < row <= total + len(batch)]:
            picked.append(batch.take(np.array(here)))
        total += len(batch)
    return stack(picked) if picked else None, total


def _json(number: int, query: Table, explanation: Any) -> dict[str, Any]:
    stored = explanation.rows.take(slice(_MOST_LISTED))
    cells = {name: stored.texts(name) for name in stored.names}
    neighbors = [
        {
            "id": explanation.ids[i],
            "line": None if stored.lines is None else stored.lines[i],
            "place": explanation.places[i],
            "label": explanation.labels[i],
            "distance": explanation.distances[i],
            "share": explanation.shares[i],
            "alike_in": explanation.columns[i],
            "shared": explanation.shared[i],
            "cells": {name: column[i] for name, column in cells.items()},
        }
        for i in range(len(stored))
    ]
    facts = {key: getattr(explanation, key) for key in ("prediction", "unfamiliar", "adjustment")}
    return {
        "row": number,
        "line": np.asarray(query.lines)[0],
        **facts,
        "voters": len(explanation.ids),
        "neighbors": neighbors,
    }


def _say(number: int, query: Table, explanation: Any, model: TableModel) -> None:
    say(f"Row {number} ({query.place(0)}): {wording.verdict(model, explanation)}")
    columns = max(2, (shutil.get_terminal_size((120, 24)).columns - 60) // 15)
    say_grid(
        *wording.neighbor_grid(model, query, explanation, columns),
        limit=18,
        most=13,
        hint=f"--json lists up to {_MOST_LISTED:,}",
    )


def explain(
    model: str, new: str, rows: tuple[int, ...], plot: str | None, as_json: bool, **given: Any
) -> None:
    check_output(plot, PICTURE, model, new)
    wanted = sorted(set(rows)) or list(range(1, 2 if plot else _DEFAULT_ROWS + 1))
    if plot is not None and len(wanted) > 1:
        raise ValueError("--plot draws one row. Give --row once.")
    fitted, _ = load_model(model)
    with working("Explaining"):
        source, batches = read_like(new, fitted.rows, fitted.target, given)
        table, total = _pick(batches, wanted)
        if table is None or (rows and wanted[-1] > total):
            raise ValueError(
                f"There is no row {wanted[-1]:,}: {source.name} has {wording.count(total, 'row')}."
            )
        doubts = Doubts(hint=False)
        doubts.count(table, fitted.predict(table))
        cases = [
            (wanted[i], table.take(slice(i, i + 1)), e)
            for i, e in enumerate(explaining.explain(fitted, table))
        ]
        if plot is not None:
            save_figure(plot_neighbors(fitted, table), plot)
    if as_json:
        say_json({"rows": total, "explanations": [_json(*case) for case in cases]})
    else:
        for case in cases:
            if case is not cases[0]:
                say()
            _say(*case, fitted)
    for message in (*source.notes, *doubts.messages()):
        note(message)
    if not rows and total > len(cases):
        note(f"That was {len(cases)} of {total:,} rows. Choose others with --row.")
    if plot is not None:
        note(f"Drew row {wanted[0]} in {plot}.")
