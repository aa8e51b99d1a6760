"""Read the column to predict, and decide whether it holds classes or quantities."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.tables import arrow
from nearkin.tables.columns.cells import QUANTITY_GAPS, Cells, category_key
from nearkin.tables.columns.date import read_dates
from nearkin.tables.columns.levels import (
    dashes_without_meaning,
    gaps_that_are_levels,
    listed_case,
    shown_case,
    spelling_counts,
)
from nearkin.tables.columns.number import has_leading_zeros, read_numbers, study_measures, study_numbers
from nearkin.tables.settings import Settings, Task
from nearkin.tables.table import Finding, Table

FEW_CLASSES = 15
# How many classes may be mostly of one row. More are allowed where the labels were declared to be classes.
_MOST_UNIQUE = {False: 200, True: 1000}


class Target(NamedTuple):
    name: str
    task: Task
    reason: str
    numbers: np.ndarray  # The quantities, or positions in `classes`; NaN for a gap.
    classes: list[Any]
    findings: list[Finding]
    exact: bool = False  # Declared as categories, and so taken to the letter: "Aa" and "AA" are two classes.

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.numbers)

    @property
    def values(self) -> np.ndarray:
        """The quantities, or the labels as typed with None for a gap."""
        if self.task == "regression":
            return self.numbers
        return np.array([*self.classes, None], object)[np.nan_to_num(self.numbers, nan=-1).astype(np.int64)]


def read_target(
    table: Table, name: str, settings: Settings, classes: Sequence[Any] = (), limits: Sequence[float] = ()
) -> Target:
    """Read a target. A fitted model gives its `classes`, or the `limits` of its quantities.

    Labels that match one of `classes` take its spelling, and new ones are listed after.
    """
    cells = Cells(table, table.find(name), settings)
    task, reason, exact = settings.task, "as asked", pa.types.is_dictionary(cells.cells.type)
    if task == "auto":
        task, reason = _infer_task(cells)
    labels: list[Any]
    if task == "regression":
        column, read = study_measures(cells, fewest=1)
        if limits:  # A marker at either end of the stored quantities was kept as one of two values.
            read = study_numbers(cells, column.unit, spared=limits).read
        if len(read.strays) > len(read.filled):
            raise cells.error(read.strays[0], "but regression needs numbers")
        numbers, labels, findings = read.values, [], cells.accept(read, "a number")
    else:
        numbers, labels, findings = _read_labels(cells, list(classes), exact)
    if gaps := int(np.isnan(numbers).sum()):
        message = f"Left out {gaps:,} of {len(numbers):,} rows, which have no value for {cells.name!r}."
        findings.append(Finding("unlabelled", cells.name, message, gaps))
    return Target(cells.name, task, reason, numbers, labels, findings, exact)


def read_column(table: Table, name: str, settings: Settings) -> np.ndarray:
    """A column that puts rows in order: its numbers, or its dates in seconds, with NaN for a gap."""
    cells = Cells(table, table.find(name), settings)
    for reader in (read_dates,) if pa.types.is_temporal(cells.cells.type) else (read_numbers, read_dates):
        read = reader(cells)
        if cells.hold(read):
            cells.accept(read, "a number or date")
            return read.values
    raise cells.error(read.strays[0], "which is neither a number nor a date")


def _infer_task(cells: Cells) -> tuple[Task, str]:
    if pa.types.is_dictionary(cells.cells.type) or pa.types.is_boolean(cells.cells.type):
        return "classification", "it holds categories"
    read = read_numbers(cells)
    # A few doses or sizes with their unit are classes.
    if len(read.strays) and len(cells.distinct[1]) > FEW_CLASSES:
        read = study_measures(cells).read
    if not cells.hold(read):
        return "classification", "it holds text"
    values = read.filled
    levels = np.unique(values)
    whole = np.array_equal(levels, np.rint(levels))
    if whole and has_leading_zeros(cells):
        return "classification", "its numbers have leading zeros"
    # In a tiny table classes hardly repeat, but they are still numbered without holes.
    repeated = len(levels) <= len(values) / 2 or (len(values) > len(levels) == np.ptp(levels) + 1)
    if len(levels) <= 2 or (whole and repeated and len(levels) <= FEW_CLASSES):
        return "classification", f"it holds only {len(levels)} different {'whole ' * whole}numbers"
    return "regression", f"it holds {len(levels):,} different numbers"


def _label_codes(cells: Cells, classes: list[Any], exact: bool) -> tuple[np.ndarray, int]:
    """Each row's position among the distinct labels (-1 for a gap), and the length up to which case counts.

    A fitted model's classes are its memory of both.
    """
    known = {category_key(str(label)) for label in classes}
    if exact:
        codes, spellings = cells.written
    else:
        cells = cells.sparing(known or gaps_that_are_levels(cells))
        codes, spellings = cells.distinct
    _refuse_unique(cells, codes, len(spellings) - len(classes), _MOST_UNIQUE[exact])
    if exact:
        gaps, cased = set(map(category_key, cells.own_markers)), 0
    elif classes:
        gaps = {*cells.gap_keys, *map(category_key, QUANTITY_GAPS)} - known
        cased = listed_case(label for label in classes if isinstance(label, str))
    else:
        counts = spelling_counts(codes, spellings)
        gaps, cased = {*cells.gap_keys, *dashes_without_meaning(counts)}, shown_case(counts, letters=5)
    filled = np.array([category_key(text) not in gaps for text in spellings.to_pylist()], bool)
    return np.append(np.where(filled, np.cumsum(filled) - 1, -1), -1)[codes], cased


def _refuse_unique(cells: Cells, codes: np.ndarray, new: int, most: int) -> None:
    """Learning takes memory for each pair of a row and a class, and single rows teach it nothing."""
    if new > most and new > 0.6 * (rows := np.count_nonzero(codes >= 0)):
        advice = "Predict it by regression" if arrow.is_number(cells.cells) else "Choose another target"
        raise ValueError(
            f"the target {cells.name!r} has {new:,} different values in {rows:,} rows. They are mostly "
            f"unique, like identifiers or free text, so they make too many classes to learn. {advice}."
        )


def _read_labels(
    cells: Cells, classes: list[Any], exact: bool
) -> tuple[np.ndarray, list[Any], list[Finding]]:
    codes, cased = _label_codes(cells, classes, exact)
    present, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    firsts, counts = firsts[present >= 0], counts[present >= 0]
    labels = cells.cells.take(arrow.to_arrow(firsts)).to_pylist()
    labels = labels if exact else list(map(_plain, labels))
    truths = any(isinstance(label, bool) for label in (*labels, *classes))  # In Python, True is 1.

    def key_of(label: Any) -> str:
        if isinstance(label, str) and exact:
            return label
        key = category_key(str(label), cased)
        return {"0": "false", "1": "true"}.get(key, key) if truths else key

    spelled = {str(label): position for position, label in enumerate(classes)}
    keyed = {key_of(label): position for position, label in enumerate(classes)}
    # A spreadsheet turns the class "007" into 7.
    keyed = {key.lstrip("0") or "0": at for key, at in keyed.items() if key.isdecimal() and not exact} | keyed
    if classes and not exact and all(type(label) is int for label in classes):
        labels = [int(label) if re.fullmatch(r"-?[1-9]\d*|0", str(label)) else label for label in labels]
    new: dict[str, Any] = {}
    for _, _, label in sorted(zip(-counts, map(str, labels), labels, strict=True), key=lambda each: each[:2]):
        if str(label) not in spelled and key_of(label) not in keyed:
            new.setdefault(key_of(label), label)  # The commonest spelling names the class.
    ordered = sort_labels(list(new.values()), exact)
    keyed |= {key_of(label): position for position, label in enumerate(ordered, len(classes))}
    positions = [spelled[str(label)] if str(label) in spelled else keyed[key_of(label)] for label in labels]
    classes, findings = classes + ordered, []
    respelled = [at for at, label in enumerate(labels) if str(label) != str(classes[positions[at]])]
    if respelled:
        first = respelled[0]
        message = (
            f"{cells.quote(int(firsts[first]))}, which counts as the class {classes[positions[first]]!r}."
        )
        findings.append(Finding("respelled", cells.name, message, int(counts[respelled].sum())))
    return np.array([*positions, np.nan], float)[codes], classes, findings


def _plain(label: Any) -> Any:
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label.strip() if isinstance(label, str) else label


def sort_labels(labels: list[Any], exact: bool) -> list[Any]:
    """Labels from lowest to highest. Numbers that were read as text keep the order of numbers."""
    if not exact:
        with suppress(ValueError, TypeError):
            return sorted(labels, key=lambda label: (float(label), str(label)))
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=str)
