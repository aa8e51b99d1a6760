"""Figures that compare predictions with the truth and with a constant guess."""

from typing import Any

import numpy as np

from nearkin.tables.table import Finding
from nearkin.voting.scores import accuracy, balanced_accuracy, mae, r2, rmse

MAX_MATRIX_CLASSES = 1000


def _interval(share: float, rows: int) -> list[float]:
    """Wilson's 95% interval."""
    z2 = 1.96**2 / rows
    spread = float(np.sqrt(z2 * share * (1 - share) + z2**2 / 4))
    return [min(1.0, max(0.0, (share + z2 / 2 + sign * spread) / (1 + z2))) for sign in (-1, 1)]


def _accuracies(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {"accuracy": accuracy(truth, predicted), "balanced_accuracy": balanced_accuracy(truth, predicted)}


def class_scores(
    truth: np.ndarray, predicted: np.ndarray, guess: np.ndarray, classes: list[Any]
) -> dict[str, Any]:
    """Labels come as positions in `classes`. In `confusion`, a row is a true class."""
    size, right = len(classes), truth == predicted
    actual, called, found = (np.bincount(v, minlength=size) for v in (truth, predicted, truth[right]))
    confusion = None
    if size <= MAX_MATRIX_CLASSES:
        confusion = np.bincount(truth * size + predicted, minlength=size**2).reshape(size, size).tolist()
    return {
        **_accuracies(truth, predicted),
        "accuracy_interval": _interval(float(right.mean()), len(right)),
        "baseline": _accuracies(truth, guess),
        "classes": [
            {
                "label": label,
                "rows": rows,
                "recall": hits / rows if rows else None,
                "precision": hits / calls if calls else None,
            }
            for label, rows, calls, hits in zip(
                classes, actual.tolist(), called.tolist(), found.tolist(), strict=True
            )
        ],
        "confusion": confusion,
    }


def _errors(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {"r2": r2(truth, predicted), "mae": mae(truth, predicted), "rmse": rmse(truth, predicted)}


def number_scores(truth: np.ndarray, predicted: np.ndarray, guess: np.ndarray) -> dict[str, Any]:
    return {**_errors(truth, predicted), "baseline": _errors(truth, guess)}


def score_findings(scores: dict[str, Any]) -> list[Finding]:
    """What a single score would hide."""
    findings = []
    if "r2" in scores:
        useless = scores["rmse"] >= 0.99 * scores["baseline"]["rmse"]
    else:
        useless = scores["accuracy_interval"][0] <= scores["baseline"]["accuracy"]
        missed = sorted(
            (c for c in scores["classes"] if c["rows"] and c["recall"] < 0.5), key=lambda c: -c["rows"]
        )
        if missed:
            named = ", ".join(
                f"{str(c['label'])!r} ({round(c['recall'] * c['rows']):,} of {c['rows']:,} found)"
                for c in missed[:5]
            )
            more = f" and {len(missed) - 5:,} more" * (len(missed) > 5)
            message = f"Mostly missed: {named}{more}. To favour rare classes, use --class-weight balanced."
            findings.append(Finding("missed_class", None, message, len(missed)))
    if useless:
        findings.append(
            Finding("baseline", None, "The score is not clearly better than always guessing the same.")
        )
    return findings
