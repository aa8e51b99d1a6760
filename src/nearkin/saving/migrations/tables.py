"""The table models from format 1, which stored tuples by position and all column kinds alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.saving.migrations.columns import column_from
from nearkin.saving.schemas import SCHEMAS, build

type State = dict[str, Any]
_POSITIONS = {
    "Curve": "variable cycle knots table gap",
    "Lookup": "variable table",
    "OneHot": "variable levels height gap",
    "Choice": "n_neighbors weights metric correction kriging",
    "Errors": "predictions relative floor is_signed weights",
    "Finding": "kind column message count",
}


def _named(name: str, *items: Any) -> Any:
    return build(name, dict(zip(_POSITIONS[name].split(), items, strict=True)))


def _picked(name: str, state: State, **changed: Any) -> Any:
    return build(name, {field: (state | changed)[field] for field in SCHEMAS[name].fields})


def _space(state: State) -> Any:
    lists = ("own", "shared", "trend", "novel")
    return _picked(
        "Space", state, noise=1.0, **{name: [_named(*block) for block in state[name]] for name in lists}
    )


def _model(state: State) -> State:
    prepared, y = state["prepared"], state["y"]
    imputer, (choice, scoring, score_by_k, errors) = prepared["imputer"], prepared["tuned"]
    # A group column was listed as ignored, but retuning needs its cells.
    group = state["split_by"].get("group")
    columns = [
        each | {"kind": "identifier"} if each["name"] == group else each for each in prepared["columns"]
    ]
    encoder = {
        "settings": build("Settings", state["settings"]),
        "columns": [column_from(column) for column in columns],
        "imputer": imputer and _picked("GapFiller", imputer, space=_space(imputer["space"])),
        "space": _space(prepared["space"]),
    }
    errors = errors and _named("Errors", *errors, False, np.ones(len(errors[0])))
    tuned = {"choice": _named("Choice", *choice, None), "errors": errors}
    answers = y.astype(np.int64) if state["labels"] else np.column_stack([y, state["trend"]])
    tables = {
        "cells": _picked("Table", state["rows"], labels=None),
        "groups": _picked("Table", state["groups"], labels=None),
    }
    kept = ("target", "task_reason", "labels", "index", "reach", "split_by", "typical_gaps", "class_weights")
    return {name: (state | prepared)[name] for name in kept} | {
        "limits": (float(y.min()), float(y.max())),
        "encoder": build("Encoder", encoder | {"memory": None}),
        "tuned": _picked("Tuned", tuned, scoring=scoring, score_by_k=score_by_k, error_by_k=None),
        "findings": [_named("Finding", *finding) for finding in prepared["findings"]],
        "store": _picked(
            "Store", state | tables, answers=answers, learned=np.empty((len(y), 0)), weights=None
        ),
    }


def _estimator(state: State) -> State:
    fitted = {"model": state["fitted"]["model_"], "is_named": "feature_names_in_" in state["fitted"]}
    return state | {"fitted": build("TableState", fitted)}


UPGRADES: dict[str, Callable[[Any], State]] = {
    "TableModel": _model,
    "TableClassifier": _estimator,
    "TableRegressor": _estimator,
}
