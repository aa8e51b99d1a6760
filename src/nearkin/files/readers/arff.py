"""Weka's ARFF format, with dense or sparse rows."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.layout import Record, distinct_names
from nearkin.files.rows import blank, gather
from nearkin.files.source import Source, excerpt
from nearkin.files.text import Text
from nearkin.tables.arrow import to_arrow
from nearkin.tables.table import Spelling, Table

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[,{{}}'"]|[^,{{}}\s]+""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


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


def _attributes(lines: Iterator[tuple[int, list[str]]]) -> list[tuple[str, str | None]]:
    """Each attribute's name and, if it is nominal, its first level."""
    attributes: list[tuple[str, str | None]] = []
    for number, (keyword, *rest) in lines:
        if keyword.lower() == "@data" and attributes:
            return attributes
        if keyword.lower() == "@relation":
            continue
        if keyword.lower() != "@attribute" or len(rest) < 2:
            raise ValueError(f"line {number} should be '@attribute NAME TYPE'")
        if rest[1].lower() == "relational":
            raise ValueError(f"line {number} declares a relational attribute, which a flat table cannot hold")
        attributes.append((_value(rest[0]), " ".join(_fields(rest[2:-1])[0]) if rest[1] == "{" else None))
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


def _categories(texts: pa.Array) -> pa.Array:
    return pc.if_else(to_arrow(blank(texts)), pa.nulls(len(texts), texts.type), texts).dictionary_encode()


def read_arff(text: Text, source: Source) -> Iterator[Table]:
    lines = ((number, tokens) for number, line in enumerate(text, 1) if (tokens := _tokens(number, line)))
    attributes = _attributes(lines)
    names = distinct_names([name for name, _ in attributes], source)
    source.target = names[-1]
    # A sparse row leaves out zeros, and a nominal attribute's zero is its first level.
    defaults = ["0" if level is None else level for _, level in attributes]
    nominal = {name for name, (_, level) in zip(names, attributes, strict=True) if level is not None}
    records = (Record(number, _cells(number, tokens, defaults)) for number, tokens in lines)
    for batch in gather(records, names):
        columns = (_categories(batch[name]) if name in nominal else batch[name] for name in names)
        yield Table(names, columns, batch.lines, Spelling("."))
