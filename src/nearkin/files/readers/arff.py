"""Weka's ARFF format, with dense or sparse rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.files.layout.records import Record, distinct_names, gather
from nearkin.files.source import Source, excerpt
from nearkin.files.text import Text
from nearkin.tables.arrow import distinct, to_arrow, with_gaps
from nearkin.tables.table import Spelling, Table

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[,{{}}'"]|(?:[^,{{}}\s%]|(?<=\d)%(?=[,}}]|\s*$))+""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# The fields of Java's date patterns, as strptime spells them.
_DATE_FIELDS = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"},
    **{"Z": "%z", "X": "%z"},
}


class _Attribute(NamedTuple):
    name: str
    levels: list[str] | None = None
    dates: str | None = None  # Their declared pattern.


def _tokens(number: int, line: str) -> list[str]:
    tokens = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
    if "'" in tokens or '"' in tokens:
        raise ValueError(f"line {number} opens a quote that is never closed")
    return tokens


def _value(token: str) -> str:
    if token[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return "" if token == "?" else token


def _fields(tokens: list[str]) -> list[list[str]]:
    fields: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            fields.append([])
        else:
            fields[-1].append(_value(token))
    return fields


def _attributes(lines: Iterator[tuple[int, list[str]]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, (keyword, *rest) in lines:
        if keyword.lower() == "@data" and attributes:
            return attributes
        if keyword.lower() == "@relation":
            continue
        if keyword.lower() != "@attribute" or len(rest) < 2:
            raise ValueError(f"line {number} should be '@attribute NAME TYPE'")
        if rest[1].lower() == "relational":
            raise ValueError(f"line {number} declares a relational attribute, which a flat table cannot hold")
        levels = [" ".join(field) for field in _fields(rest[2:-1])] if rest[1] == "{" else None
        dates = " ".join(map(_value, rest[2:])) if rest[1].lower() == "date" else None
        attributes.append(_Attribute(_value(rest[0]), levels, dates))
    raise ValueError("it has no @data section")


def _cells(number: int, tokens: list[str], defaults: list[str]) -> list[str]:
    if "{" in tokens[1:]:
        raise ValueError(f"line {number} gives its row a weight, which is not supported")
    if tokens[0] != "{":
        fields = _fields(tokens) if "," in tokens else [[_value(token)] for token in tokens]
        if len(fields) != len(defaults):
            raise ValueError(f"line {number} has {len(fields)} values for {len(defaults)} attributes")
        return [" ".join(field) for field in fields]
    if tokens[-1] != "}":
        raise ValueError(f"line {number} does not end its sparse row with }}")
    cells = defaults.copy()
    for index, *value in filter(None, _fields(tokens[1:-1])):
        if not (value and re.fullmatch(r"[0-9]{1,9}", index) and int(index) < len(cells)):
            raise ValueError(f"line {number}: {excerpt(index)} is not an attribute's index and then a value")
        cells[int(index)] = " ".join(value)
    return cells


def _categories(texts: pa.Array, levels: list[str]) -> pa.Array:
    """Each value in its declared spelling, whatever its case."""
    codes, found = distinct(texts)
    spellings = {level.casefold(): level for level in levels} | {level: level for level in levels}
    cells = [
        spellings.get(text) or spellings.get(text.casefold(), text) or None for text in found.to_pylist()
    ]
    return to_arrow(cells).take(to_arrow(codes)).dictionary_encode()


def _strptime_pattern(java: str) -> str | None:
    """None for a time alone, or a field that strptime lacks: such cells are read as any other text is."""
    parts = []
    for match in re.finditer(r"'([^']*)'|([A-Za-z])\2*|.", java):
        if not match[2]:
            parts.append((match[0] if match[1] is None else match[1] or "'").replace("%", "%%"))
        elif field := _DATE_FIELDS.get(match[0][:4]) or _DATE_FIELDS.get(match[2]):
            parts.append(field)
        else:
            return None
    return "".join(parts) if {"%y", "%Y"} & {*parts} else None


def _dates(batch: Table, name: str, java: str) -> pa.Array:
    if (pattern := _strptime_pattern(java)) is None:
        return batch[name]
    codes, texts = distinct(batch[name])

    def moment(code: int, text: str) -> datetime | None:
        with suppress(ValueError, re.PatternError):
            return datetime.strptime(text, pattern) if text else None
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        place = batch.place(int((codes == code).argmax()))
        raise ValueError(f"{place} has {excerpt(text)}, which is not a date as declared ({excerpt(java)})")

    moments = [moment(*each) for each in enumerate(texts.to_pylist())]
    seconds = np.array(
        [each.replace(tzinfo=each.tzinfo or UTC).timestamp() if each else 0 for each in moments]
    )
    gaps = np.array([each is None for each in moments])[codes]
    ticks = np.rint(seconds * 1e3).astype(np.int64)[codes]
    return with_gaps(ticks, gaps, pa.timestamp("ms", "UTC" if "%z" in pattern else None))


def _column(batch: Table, name: str, attribute: _Attribute) -> pa.Array:
    if attribute.levels is not None:
        return _categories(batch[name], attribute.levels)
    return _dates(batch, name, attribute.dates) if attribute.dates else batch[name]


def read_arff(text: Text, source: Source) -> Iterator[Table]:
    lines = ((number, tokens) for number, line in enumerate(text, 1) if (tokens := _tokens(number, line)))
    attributes = _attributes(lines)
    names = distinct_names([attribute.name for attribute in attributes], source)
    source.target = names[-1]
    # A sparse row leaves out zeros, and a nominal attribute's zero is its first level.
    defaults = [each.levels[0] if each.levels else "0" if each.dates is None else "" for each in attributes]
    records = (Record(number, _cells(number, tokens, defaults)) for number, tokens in lines)
    for batch in gather(records, names):
        columns = (_column(batch, *each) for each in zip(names, attributes, strict=True))
        yield Table(names, columns, batch.lines, Spelling("."))
