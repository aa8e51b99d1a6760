"""Score a table model on rows that none of its choices were made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.evaluation.entities import repeated_entity
from nearkin.evaluation.folds import Split, forward_splits, shuffled_splits
from nearkin.evaluation.scores import class_scores, inflation, number_scores, score_findings
from nearkin.evaluation.training import Training, weights_in
from nearkin.tables.explaining import explain
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table, as_table

FOLDS = 5
_ENOUGH_ROWS = 20_000  # With this many rows scored, further folds would hardly change the figure.
_MISTAKES = 6
_MOST_SHARES = 10_000_000  # Rows x classes of probabilities held at once.


class Mistake(NamedTuple):
    badness: float
    row: Table
    truth: Any
    explanation: Any


class _Scored(NamedTuple):
    truth: np.ndarray
    predicted: np.ndarray
    guess: np.ndarray
    weights: np.ndarray
    mistakes: list[Mistake]
    findings: list[Finding]


@dataclass
class Evaluation:
    """`model` is fitted on all `rows` labelled rows. `truth` and `predicted` are of the held-out ones."""

    model: TableModel
    rows: int
    method: str
    truth: np.ndarray
    predicted: np.ndarray
    scores: dict[str, Any]
    findings: list[Finding]
    mistakes: list[Mistake]


def _codes(labels: np.ndarray, classes: list[Any]) -> np.ndarray:
    """Each label's position in `classes`, which grows to hold any that it lacks."""
    positions = {label: position for position, label in enumerate(classes)}
    codes = np.array([positions.setdefault(label, len(positions)) for label in labels.tolist()])
    classes[:] = positions
    return codes


def _score(model: TableModel, rows: Table, truth: np.ndarray, weights: np.ndarray | None) -> _Scored:
    """Predict `rows`. The constant guess comes from the rows that the model learned from."""
    prediction = model.predict(rows, probabilities=False)
    if model.classes is None:
        guess = np.average(model.y, weights=model.store.weights)
        badness = np.abs(prediction.values - truth)
    else:
        classes = model.classes.tolist()
        guess = classes[np.bincount(model.y, model.store.weights).argmax()]
        badness = np.zeros(len(rows))
        wrong = np.flatnonzero(prediction.values != truth)[: 1 + _MOST_SHARES // len(classes)]
        if len(wrong):  # The worst mistakes are the surest ones.
            badness[wrong] = np.asarray(model.predict(rows.take(wrong)).probabilities).max(axis=1)
    worst = np.argsort(-badness, kind="stable")[: min(_MISTAKES, np.count_nonzero(badness))]
    explanations = explain(model, rows.take(worst))
    mistakes = [
        Mistake(badness[row], rows.take(slice(row, row + 1)), truth[row], explanation)
        for row, explanation in zip(worst, explanations, strict=True)
    ]
    guesses, weights = (
        np.full(len(truth), guess, truth.dtype),
        np.ones(len(truth)) if weights is None else weights,
    )
    return _Scored(truth, prediction.values, guesses, weights, mistakes, prediction.findings)


def _splits(training: Training, model: TableModel, folds: int) -> tuple[list[Split], str]:
    """Splits of the labelled rows, and how they were made."""
    rows, values = training.labelled, training.target.values[training.labelled]
    if training.time is not None:
        splits = forward_splits(training.times[rows], folds)
        if not splits:
            raise ValueError(f"All rows have the same {training.time!r}, so none is later than another.")
        return splits, f"later rows predicted from earlier ones, by {training.time!r}"
    if training.group is None:
        units, together = model.copy_groups(training.table.take(rows)), "copies of a row"
    else:
        units, together = training.groups[rows], f"rows of one {training.group!r}"
    strata = np.zeros(len(rows)) if model.classes is None else _codes(values, [])
    splits = shuffled_splits(units, strata, folds, training.settings.random_state or 0)
    if len(splits) < 2:
        raise ValueError(f"No rows can be held out, because they are all {together}.")
    kept = f", {together} kept together" * (len(np.unique(units)) < len(rows))
    return splits, f"shuffled {len(splits)}-fold cross-validation{kept}"


def _cross_validate(
    training: Training, model: TableModel, folds: int | None, progress: Callable[[float], None]
) -> tuple[list[_Scored], str]:
    splits, method = _splits(training, model, folds or FOLDS)
    needed = len(splits)
    if folds is None:
        needed = min(
            needed, 1 + int(np.searchsorted(np.cumsum([len(test) for _, test in splits]), _ENOUGH_ROWS))
        )
    parts, values = [], training.target.values
    for done, split in enumerate(splits[:needed], 1):
        progress(done / (needed + 1))
        train, test = (training.labelled[part] for part in split)
        try:
            fitted = training.fit(train)
        except ValueError as error:
            raise ValueError(
                f"With {len(test):,} of {len(training.labelled):,} rows held out: {error}"
            ) from error
        rows = training.table.take(test)
        weights = None if training.weights is None else training.weights[test]
        parts.append(_score(fitted, rows, values[test], weights)._replace(findings=[]))
    return parts, method + f" ({needed} of {len(splits)} folds were enough)" * (needed < len(splits))


def _test(training: Training, model: TableModel, test: Table) -> _Scored:
    truth = model.read_target(test)
    if not truth.known.any():
        raise ValueError(f"No row of the test table has a value for {model.target!r}.")
    weights = weights_in(test, training.weight and test.lookup(training.weight), model.settings, truth.known)
    if weights is not None and not weights.any():
        raise ValueError(f"Every row of the test table has a weight of zero in {training.weight!r}.")
    scored = _score(
        model,
        test.take(truth.known),
        truth.values[truth.known],
        None if weights is None else weights[truth.known],
    )
    findings = [
        Finding(f.kind, f.column, f"Test rows: {f.message}", f.count)
        for f in truth.findings + scored.findings
    ]
    groups = model.copy_groups(model.rows, test.take(truth.known))
    if seen := int(np.isin(groups[len(model) :], groups[: len(model)]).sum()):
        message = f"{seen:,} of the test rows also stand in the training table, so the score may be too high."
        findings.append(Finding("test_copies", None, message, seen))
    return scored._replace(findings=findings)


def _scores(parts: list[_Scored], model: TableModel) -> dict[str, Any]:
    truth, predicted, guess, weights = (np.concatenate([part[i] for part in parts]) for i in range(4))
    if model.classes is None:
        return number_scores(truth, predicted, guess, weights)
    classes = model.classes.tolist()
    return class_scores(
        _codes(truth, classes), _codes(predicted, classes), _codes(guess, classes), classes, weights
    )


def _grouped(training: Training, model: TableModel, folds: int | None) -> dict[str, Any] | None:
    """The scores that `group` would give, if a column looks like one that should be grouped by."""
    rows = training.labelled
    if (column := repeated_entity(model, training.table.take(rows), training.target.numbers[rows])) is None:
        return None
    # The name may be all there is to predict from, and then nothing is known of a new one.
    alone = [each.name for each in model.encoder.spans] == [column]
    parts, _ = _cross_validate(
        training.grouped_by(column, set_aside=not alone), model, folds, lambda share: None
    )
    scores = _scores(parts, model)
    return {"column": column} | {key: scores[key] for key in scores.keys() - {"classes", "confusion"}}


def evaluate(
    data: Any,
    target: str,
    settings: Settings | None = None,
    *,
    test: Any = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    folds: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """Score a table model on held-out rows. Every choice is made again inside each fold.

    Parameters
    ----------
    data : a pandas, Polars or Arrow table, or the result of `read_table`
    target : the name of the column to predict
    settings : what to fix about the model, as a `nearkin.tables.settings.Settings`
    test : a table to score on, in place of cross-validation
    group : a column whose rows are held out together, such as a patient's
    time : a column by which later rows are predicted from earlier ones
    weight : a column of sample weights, which count in learning and in the scores
    folds : how many folds to score. By default 5, or fewer once 20,000 rows are scored.
    progress : called with the share of the work that is done
    """
    training = Training(data, target, settings or Settings(), group, time, weight)
    model = training.fit()
    if test is None:
        parts, method = _cross_validate(training, model, folds, progress)
    else:
        parts, method = [_test(training, model, as_table(test))], "a separate test table"
    truth, predicted = (np.concatenate([part[i] for part in parts]) for i in range(2))
    scores, inflated = _scores(parts, model), list[Finding]()
    if test is None and group is None and time is None and (grouped := _grouped(training, model, folds)):
        inflated = inflation(scores, grouped, len(truth))
        scores |= {"grouped": grouped} if inflated else {}
    findings = inflated + [f for f in model.findings if f.kind != "date_order" or test is None]
    findings += [*parts[0].findings, *score_findings(scores, model.settings.class_weight is not None)]
    mistakes = sorted((m for part in parts for m in part.mistakes), key=lambda m: -m.badness)[:_MISTAKES]
    return Evaluation(model, len(training.labelled), method, truth, predicted, scores, findings, mistakes)
