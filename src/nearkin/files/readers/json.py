"""JSON records, as one list or one on each line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from nearkin.files.layout.records import count_expected
from nearkin.files.readers.values import Rows, value_tables
from nearkin.files.source import Source, choose_table
from nearkin.files.text import REMARKS, Text
from nearkin.tables.table import Table

_REMARK = re.compile(r"^[ \t]*(```|//|#).*", re.MULTILINE)


def _parse(text: str, line: int = 1) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {line + error.lineno - 1} is not valid JSON ({error.msg})") from None


def _flat(record: object, place: str) -> dict[str, object]:
    """Each field of a nested object becomes a column, such as `address.town`."""
    if not isinstance(record, dict):
        raise ValueError(f'{place} is not a JSON record, such as {{"name": value}}')
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, object] = {}
    for name, value in record.items():
        inner = _flat(value, place) if isinstance(value, dict) else None
        flat |= {name: value} if inner is None else {f"{name}.{key}": cell for key, cell in inner.items()}
    return flat


def _lines(text: Text) -> Rows:
    text.rewind()
    for number, line in enumerate(text, 1):
        if not (line.isspace() or _REMARK.match(line)):
            yield number, _flat(_parse(line.rstrip(), number), f"line {number}")


def _records(document: object, source: Source) -> list[object]:
    """The records of a list, of an object that holds such a list, or of a table stored column by column."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if isinstance(names := document.get("columns"), list) and isinstance(rows := document.get("data"), list):
        with suppress(TypeError, ValueError):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    lists = {key: v for key, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    if lists and (source.table or not count_expected(document, source.expected)):
        return lists[choose_table(list(lists), source)]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        # As pandas writes by default, the outer keys name the columns, unless it is they that number rows.
        if all(key.isdecimal() for key in document) and not all(key.isdecimal() for key in values[0]):
            return values
        rows = dict.fromkeys(key for column in values for key in column)
        return [{name: column.get(row) for name, column in document.items()} for row in rows]
    return [document]


def read_json(text: Text, source: Source) -> Iterator[Table]:
    if text.starts_with(REMARKS + r"\s*\{[^\n]*\}[ \t]*\n\s*\{"):
        return value_tables(lambda: _lines(text), source)
    records = _records(_parse(_REMARK.sub("", text.whole())), source)
    return value_tables(lambda: ((n, _flat(each, f"item {n}")) for n, each in enumerate(records, 1)), source)
