"""Decide each column's kind from its type, its cells and its name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.cells import TRUTHS, Cells, Quantities, category_key
from nearkin.tables.columns import Column
from nearkin.tables.settings import Settings
from nearkin.tables.table import Finding, Table

# With fewer rows, values that all differ or count up are no sign of an identifier.
ENOUGH_ROWS = 20
_OWNERS = (
    "account|client|customer|employee|item|member|order|passenger|patient|product|record|store|student|user"
    "|invoice|receipt|transaction|serial|sample|case|policy|phone|ref|reference"
)
_ID_NAME = re.compile(
    rf"(^|[\W_])(id|uuid|guid)$|^id[\W_]|({_OWNERS})id$"
    r"|^(unnamed.*|__index_level_\d+__|index|row ?(no|num|number|names?)?|no\.?|#)?$"
    rf"|(^|[\W_])({_OWNERS})[\s_.-]*(no\.?|nr\.?|number|#)$"
)
_LABEL_NAME = re.compile(r"(^|[\W_])((sur|first|last|user)?name|e-?mail)$")
_CODE_NAME = re.compile(r"(^|[\W_])(zip|zipcode|postcode|plz|fips|(zip|post|postal|area)[\W_]?code)$")
_YEAR_NAME = re.compile(r"year|\byr\b|\bage\b")

Decided = tuple[Column, np.ndarray | None, list[Finding]]


def decide_columns(table: Table, whole: Table, target: str, settings: Settings) -> list[Decided]:
    """For each column but the target: what it is, its values unless it is left out, and what was noticed.

    `table` holds the rows of `whole` that are learned from.
    """
    fixed = {table.find(str(name)): kind for name, kind in (settings.kinds or {}).items()}
    fixed |= {table.find(name): "ignore" for name in settings.ignore}
    names = [name for name in table.names if name != target]
    # Dates that settle the order of day and month do so for the whole file.
    for name in names:
        if arrow.is_text(table[name]) and arrow.matches(table[name][:20], r"^\s*\d\d?[-/]\d\d?[-/]").any():
            Cells(table, name, settings).dates()
    decided = [_decide(Cells(table, name, settings), fixed.get(name)) for name in names]
    for position, (column, values, _) in enumerate(decided):
        # In a part of the table, numbers that count the rows have holes, and would pass for a quantity.
        unsure = len(table) < len(whole) and column.kind == "number" and column.name not in fixed
        if unsure and values is not None and _all_differ(values):
            in_whole = _guess(Cells(whole, column.name, settings))[0]
            if in_whole.note == _COUNTS_UP:
                decided[position] = in_whole, None, []
    if not any(column.used for column, _, _ in decided):
        # Numbers that count up are the quantity itself when there is nothing else.
        for position, (column, _, _) in enumerate(decided):
            if column.note == _COUNTS_UP:
                decided[position] = _decide(Cells(table, column.name, settings), "number")
    return decided


def _decide(cells: Cells, fixed: str | Sequence[Any] | None) -> Decided:
    unit = cells.unit() if fixed is None or (isinstance(fixed, str) and fixed == "number") else None
    cells = cells.without(unit)
    kind = "number" if unit else fixed
    column, read = _guess(cells) if kind is None else _obey(cells, kind)
    column.unit = unit
    if not column.used:
        return column, None, []
    if read is not None and column.kind in ("number", "date"):
        values, findings = read.values, cells.accept(read, f"a {column.kind}")
        column.spelling, column.percent = read.spelling, read.percent
        column.zone = getattr(cells.cells.type, "tz", None)
    else:
        values, findings = column.read(cells)
        if read is not None and column.kind == "category":
            advice = "so it is read as categories: kinds (--kind) can make it numbers"
            message = f"{cells.quote(int(read.strays[0]))} and more words among its numbers, {advice}."
            findings.append(Finding("stray_word", column.name, message, len(read.strays)))
    filled = values[~np.isnan(values)]
    if len(filled) == 0:
        return Column(column.name, "constant", "it is empty"), None, findings
    column.low, column.high = float(filled.min()), float(filled.max())
    # A textbook distance counts every column, even one in which only the query differs.
    if column.low == column.high and len(filled) == len(values) and not (fixed or cells.settings.textbook):
        return Column(column.name, "constant", "it has one value"), None, findings
    return column, values, findings


def _obey(cells: Cells, kind: str | Sequence[Any]) -> tuple[Column, Quantities | None]:
    if not isinstance(kind, str):
        return Column(cells.name, "ordered", levels=[category_key(str(level)) for level in kind]), None
    if kind == "ignore":
        return Column(cells.name, "ignored", "as asked"), None
    if kind in ("number", "date"):
        return Column(cells.name, kind), cells.numbers() if kind == "number" else cells.dates()
    levels = cells.keys[1] if kind in ("category", "ordered") else []
    if kind == "ordered":
        with suppress(ValueError):
            levels = sorted(levels, key=float)
    return Column(cells.name, kind, levels=levels), None


def _guess(cells: Cells) -> tuple[Column, Quantities | None]:
    name, arrow_type = cells.name, cells.cells.type
    if pa.types.is_dictionary(arrow_type):
        if not arrow_type.ordered:
            return _words(cells), None
        levels = map(category_key, arrow.as_text(cells.cells.dictionary).drop_null().to_pylist())
        return Column(name, "ordered", levels=list(dict.fromkeys(levels))), None
    if pa.types.is_boolean(arrow_type):
        return Column(name, "boolean"), None
    if pa.types.is_temporal(arrow_type) and not pa.types.is_duration(arrow_type):
        return Column(name, "date"), cells.dates()
    if pa.types.is_nested(arrow_type):
        return Column(name, "text", "it holds lists or records"), None
    numbers = cells.numbers()
    if holds_quantities(cells, numbers):
        return _numbers(cells, numbers)
    # Few texts decide whether the slower reading of dates is worth a try.
    if arrow.matches(cells.distinct[1][:200], r"\d\d").mean() > 0.4:
        dates = cells.dates()
        if holds_quantities(cells, dates):
            return Column(name, "date"), dates
    mixed = np.count_nonzero(~np.isnan(numbers.values)) >= len(numbers.strays)
    return _words(cells), numbers if mixed else None


def holds_quantities(cells: Cells, read: Quantities) -> bool:
    """Whether the cells that could not be read are slips or notes, and not a sign of codes or categories."""
    strays, good = len(read.strays), read.values[~np.isnan(read.values)]
    if strays == 0 or not arrow.is_text(cells.cells):
        return strays == 0 or arrow.is_number(cells.cells)
    if strays <= max(len(good) > 1, len(good) / 20):
        return True
    words = len(np.unique(cells.distinct[0][read.strays]))
    return words <= 4 and strays <= 4 * len(good) and len(np.unique(good)) > 10


def has_leading_zeros(cells: Cells) -> bool:
    """Whether a column of whole numbers spells some of them as 007."""
    return arrow.is_text(cells.cells) and bool(arrow.matches(cells.cells, r"^\s*0\d+\s*$").any())


_COUNTS_UP = "its numbers count the rows"


def _all_differ(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < 3 or np.ptp(values) < len(values) - 1:
        return False
    return np.array_equal(values, np.rint(values)) and len(np.unique(values)) == len(values)


def _words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip()).casefold()


def _numbers(cells: Cells, read: Quantities) -> tuple[Column, Quantities | None]:
    values, name = read.values[~np.isnan(read.values)], cells.name
    if len(values) == 0 or not np.array_equal(values, np.rint(values)):
        return Column(name, "number"), read
    words = _words_of(name)
    # pandas and R write their row labels as a first column without a name.
    row_labels = name == "column 1" and "column 2" not in cells.table.names
    named_id, many = _ID_NAME.search(words), len(values) >= ENOUGH_ROWS
    # A sample of a numbered table still takes up much of its range, with no number twice.
    dense = many and len(values) > 0.7 * (np.ptp(values) + 1) and not _YEAR_NAME.search(words)
    if (named_id or row_labels or dense) and _all_differ(values):
        return Column(name, "identifier", "every row has its own value" if named_id else _COUNTS_UP), None
    if "date" in words and values.min() > 1e7 and len((dates := cells.dates()).strays) == len(read.strays):
        return Column(name, "date"), dates
    if (named_id and re.search(r"id$|^id", words)) or _CODE_NAME.search(words) or has_leading_zeros(cells):
        return _words(cells), None
    return Column(name, "number"), read


def _words(cells: Cells) -> Column:
    codes, texts = cells.distinct
    filled, name = np.count_nonzero(codes >= 0), cells.name
    named_id = _ID_NAME.search(_words_of(name)) or _LABEL_NAME.search(_words_of(name))
    many = filled >= ENOUGH_ROWS or (named_id and len(texts) == filled > 2)
    sentences = (
        len(texts) > 0 and np.mean(arrow.to_numpy(pc.count_substring_regex(texts[:1000], r"\S+"))) >= 6
    )
    # Counting keys is slow where there are very many, and spelling then changes little.
    levels = len(texts) if len(texts) > 50_000 else len(cells.keys[1])
    if many and levels > filled * (0.3 if sentences else 0.6):
        kind, why = (
            ("text", "it is free text") if sentences else ("identifier", "most rows have their own value")
        )
        if filled < 0.95 * len(codes) and not cells.settings.textbook:
            return Column(name, "presence", f"{why}, so only whether it is filled is used")
        return Column(name, kind, why)
    keys = cells.keys[1]
    # Single letters could as well be codes, as in "f", "n" and "t", unless they make a pair.
    words = {"true", "false", "yes", "no"} & set(keys) or keys in (["n", "y"], ["f", "t"])
    if words and set(keys) <= {*TRUTHS, "0", "1"}:
        return Column(name, "boolean")
    return Column(name, "category", levels=keys)
