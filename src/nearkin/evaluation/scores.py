"""Figures that compare predictions with the truth and with a constant guess."""

from typing import Any

import numpy as np

from nearkin.tables.table import Finding
from nearkin.voting.scores import accuracy, balanced_accuracy, mae, r2, rmse

MAX_MATRIX_CLASSES = 1000


def _interval(share: float, rows: float) -> list[float]:
    """Wilson's 95% interval."""
    z2 = 1.96**2 / rows
    spread = float(np.sqrt(z2 * share * (1 - share) + z2**2 / 4))
    return [min(1.0, max(0.0, (share + z2 / 2 + sign * spread) / (1 + z2))) for sign in (-1, 1)]


def _accuracies(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> dict[str, float]:
    return {
        "accuracy": accuracy(truth, predicted, weights),
        "balanced_accuracy": balanced_accuracy(truth, predicted, weights),
    }


def class_scores(
    truth: np.ndarray,
    predicted: np.ndarray,
    guess: np.ndarray,
    classes: list[Any],
    weights: np.ndarray | None = None,
) -> dict[str, Any]:
    """Labels come as positions in `classes`. In `confusion`, a row is a true class.

    The weights count in the accuracies. The figures by class count rows.
    """
    size, right = len(classes), truth == predicted
    actual, called, found = (np.bincount(v, minlength=size) for v in (truth, predicted, truth[right]))
    # Unequal weights leave the evidence of fewer rows.
    evidence = (
        len(truth) if weights is None else (shares := weights / weights.max()).sum() ** 2 / (shares @ shares)
    )
    confusion = None
    if size <= MAX_MATRIX_CLASSES:
        confusion = np.bincount(truth * size + predicted, minlength=size**2).reshape(size, size).tolist()
    return {
        **_accuracies(truth, predicted, weights),
        "accuracy_interval": _interval(accuracy(truth, predicted, weights), evidence),
        "baseline": _accuracies(truth, guess, weights),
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


def _errors(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> dict[str, float]:
    return {
        "r2": r2(truth, predicted, weights),
        "mae": mae(truth, predicted, weights),
        "rmse": rmse(truth, predicted, weights),
    }


def number_scores(
    truth: np.ndarray, predicted: np.ndarray, guess: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, Any]:
    return {**_errors(truth, predicted, weights), "baseline": _errors(truth, guess, weights)}


def beats_guessing(scores: dict[str, Any]) -> bool:
    if "r2" in scores:
        return bool(scores["rmse"] < 0.99 * scores["baseline"]["rmse"])
    return bool(scores["accuracy_interval"][0] > scores["baseline"]["accuracy"])


def inflation(shuffled: dict[str, Any], grouped: dict[str, Any], rows: int) -> list[Finding]:
    """Say so if holding out whole groups scores worse, by more than chance would."""
    key = "r2" if "r2" in shuffled else "accuracy"
    if shuffled[key] - grouped[key] < max(0.05, 1 / rows**0.5):
        return []
    high, low = (f"{each[key]:.3f}" if key == "r2" else f"{each[key]:.1%}" for each in (shuffled, grouped))
    message = (
        f"Several rows share each {grouped['column']!r}, which inflates the score. For a new one, "
        f"{'R2' if key == 'r2' else key} is {low}, not {high}. "
        "To score and tune for that, give that column to --group."
    )
    return [Finding("repeated_entity", grouped["column"], message)]


def score_findings(scores: dict[str, Any], has_class_weights: bool = False) -> list[Finding]:
    """What a single score would hide."""
    findings = []
    if "classes" in scores:
        missed = sorted(
            (c for c in scores["classes"] if c["rows"] and c["recall"] < 0.5), key=lambda c: -c["rows"]
        )
        if missed:
            named = ", ".join(
                f"{str(c['label'])!r} ({round(c['recall'] * c['rows']):,} of {c['rows']:,} found)"
                for c in missed[:5]
            )
            more = f" and {len(missed) - 5:,} more" * (len(missed) > 5)
            hint = " To favour rare classes, use --class-weight balanced." * (not has_class_weights)
            message = f"Mostly missed: {named}{more}.{hint}"
            findings.append(Finding("missed_class", None, message, len(missed)))
    if not beats_guessing(scores):
        findings.append(
            Finding("baseline", None, "The score is not clearly better than always guessing the same.")
        )
    return findings
