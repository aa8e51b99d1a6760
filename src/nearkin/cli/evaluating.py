"""`evaluate`: held-out scores, as text, JSON or a page."""

from typing import Any

from nearkin.cli.inputs import read_like, read_training
from nearkin.cli.models import findings_json, model_json, say_findings
from nearkin.cli.outputs import REPORT, check_output
from nearkin.cli.terminal import note, say, say_grid, say_json, working
from nearkin.evaluation import held_out
from nearkin.files.read import whole_table
from nearkin.report import wording
from nearkin.report.text import shorten
lazy from nearkin.report.page import write_report

_MATRIX_CLASSES = 10


def _say_confusion(scores: dict[str, Any]) -> None:
    labels = [str(entry["label"]) for entry in scores["classes"]]
    if len(labels) <= _MATRIX_CLASSES:
        order = list(map(labels.index, wording.in_order(labels)))
        rows = [[labels[i], *(str(scores["confusion"][i][j]) for j in order)] for i in order]
        say_grid(["actual \\ predicted", *(shorten(labels[i], 72 // len(labels)) for i in order)], rows)
    elif scores["confusion"]:
        cells = [
            (n, i, j) for i, row in enumerate(scores["confusion"]) for j, n in enumerate(row) if n and i != j
        ]
        rows = [[labels[i], labels[j], f"{n:,}"] for n, i, j in sorted(cells, key=lambda cell: -cell[0])[:5]]
        say_grid(["most confused", "taken for", "rows"], rows)


def _say_evaluation(result: held_out.Evaluation, name: str) -> None:
    say(wording.headline(result))
    say()
    say(f"Read {wording.count(result.rows, 'labelled row')} from {name}.")
    say(wording.task_line(result.model))
    say(wording.model_line(result.model))
    say(wording.method_line(result))
    say_grid(*wording.score_grid(result))
    if result.model.classes is not None:
        say_grid(*wording.class_grid(result))
        _say_confusion(result.scores)
    say_findings(result.findings)


def evaluate(
    data: str, test: str | None, folds: int | None, report: str | None, as_json: bool, **given: Any
) -> None:
    check_output(report, REPORT, data, test)
    if test is not None and folds is not None:
        raise ValueError("Choose one of --test and --folds.")
    with working("Evaluating") as progress:
        table, source, plan = read_training(data, given)
        if test is not None:
            test_source, batches = read_like(test, table, plan["target"], given, every_row=False)
            plan["test"] = whole_table(batches, test_source)
            for message in test_source.notes:
                note(f"{test}: {message}")
        result = held_out.evaluate(table, **plan, folds=folds, progress=progress)
        if report is not None:
            write_report(result, report, source.name, source.notes)
    if as_json:
        summary = {"rows": result.rows, "scored_rows": len(result.truth), "method": result.method}
        findings = {"findings": findings_json(result.findings), "notes": source.notes}
        say_json(summary | result.scores | model_json(result.model) | summary | findings)
    else:
        _say_evaluation(result, source.name)
    if report is not None:
        note(f"Wrote the report to {report}.")
