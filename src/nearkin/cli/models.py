"""`fit`, `add` and `info`: making, growing and describing a model file."""

import io
import os
import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import Any

from nearkin.cli.inputs import load_model, read_like, read_training
from nearkin.cli.outputs import MODEL, check_output
from nearkin.cli.terminal import note, say, say_grid, say_json, say_list, working
from nearkin.evaluation import training
from nearkin.files.atomic import is_stdout, is_stream, replacing, taking_turns
from nearkin.files.read import whole_table
from nearkin.report import wording
from nearkin.saving.file import save
from nearkin.tables.growing import with_rows
from nearkin.tables.model import TableModel
from nearkin.tables.table import Finding

_FINDINGS_OF_A_KIND = 6


def findings_json(findings: list[Finding]) -> list[dict[str, Any]]:
    return [finding._asdict() for finding in findings]


def model_json(model: TableModel) -> dict[str, Any]:
    return {
        "rows": len(model),
        "target": model.target,
        "task": model.task,
        "labels": model.classes,
        "choices": model.choices,
        "added_since_tuning": model.store.added_since_tuning,
        "columns": [column._asdict() for column in model.columns],
        "findings": findings_json(model.findings),
    }


def say_findings(findings: list[Finding]) -> None:
    """Print a few of each kind: a wide table can have hundreds."""
    seen: Counter[str] = Counter()
    messages = []
    for finding in findings:
        seen[finding.kind] += 1
        if seen[finding.kind] <= _FINDINGS_OF_A_KIND:
            messages.append(finding.message)
    if len(messages) < len(findings):
        messages.append(f"And {len(findings) - len(messages):,} more like these (--json lists them all).")
    say_list("Worth knowing:", messages)


def fit(data: str, output: str, as_json: bool, **given: Any) -> None:
    check_output(output, MODEL, data)
    with working("Learning"):
        table, _, plan = read_training(data, given)
        model = training.Training(table, **plan).fit()
        if is_stream(output):  # Saving goes back to fill in a checksum, which a stream does not allow.
            save(model, saved := io.BytesIO())
            with replacing(output) as stream:
                stream.write(saved.getbuffer())
        else:
            with taking_turns(output):  # Or an `add` that began earlier would save its model over this one.
                save(model, output)
    with redirect_stdout(sys.stderr if is_stdout(output) else sys.stdout):
        _say_fitted(model, output, as_json)


def _say_fitted(model: TableModel, output: str, as_json: bool) -> None:
    if as_json:
        say_json(model_json(model))
        return
    say(wording.task_line(model))
    say(wording.model_line(model))
    say(f"Saved {wording.count(len(model), 'row')} in {output}.")
    say_findings(model.findings)


def add(model: str, more: str, retune: bool, as_json: bool, **given: Any) -> None:
    os.stat(model)  # A mistyped name should leave no lock behind.
    with working("Adding"), taking_turns(model):
        fitted, saved = load_model(model)
        source, batches = read_like(more, fitted.rows, fitted.target, given)
        before = len(fitted)
        table, weight = whole_table(batches, source), fitted.split_by.get("weight")
        labelled = fitted.read_target(table).known
        weights = training.weights_in(table, weight and table.lookup(weight), fitted.settings, labelled)
        fitted, findings = with_rows(fitted, table, sample_weight=weights)
        added = len(fitted) - before
        fitted = training.retune(fitted) if retune else fitted
        if isinstance(saved, TableModel):
            save(fitted, model)
        else:  # An estimator from Python keeps its parameters.
            fields = saved.export_state()
            save(saved.from_state(fields | {"fitted": fields["fitted"]._replace(model=fitted)}), model)
    for message in source.notes:
        note(message)
    if as_json:
        say_json(model_json(fitted) | {"added": added, "findings": findings_json(findings)})
        return
    say(f"Added {wording.count(added, 'row')}. {model} now holds {len(fitted):,}.")
    if retune:
        say(wording.model_line(fitted))
    elif 4 * (untuned := fitted.store.added_since_tuning) > len(fitted):
        say(f"{untuned:,} of them came after tuning. To tune afresh, add with --retune.")
    say_findings(findings)


def info(model: str, as_json: bool) -> None:
    with working("Reading"):
        fitted, _ = load_model(model)
    if as_json:
        say_json(model_json(fitted))
        return
    say(wording.task_line(fitted))
    if fitted.classes is not None:
        say(
            f"Classes: {', '.join(map(str, wording.in_order(fitted.classes)[:30]))}"
            + ", ..." * (len(fitted.classes) > 30)
        )
    say(wording.model_line(fitted))
    untuned = fitted.store.added_since_tuning
    say(f"It holds {wording.count(len(fitted), 'row')}, {untuned:,} added since tuning.")
    say_grid(*wording.column_grid(fitted))
    say_findings([finding for finding in fitted.findings if finding.kind != "left_out"])
