"""Rows of Python values as typed columns, for the formats in which any cell may have any type."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import batched

import numpy as np
import pyarrow as pa

from nearkin.files.layout.records import distinct_names
from nearkin.files.readers.arrow import batch_rows
from nearkin.files.source import Source, check_width
from nearkin.tables.arrow import TEXT, to_arrow
from nearkin.tables.table import Spelling, Table

type Rows = Iterable[tuple[int, Mapping[str, object]]]  # Each with its line.
type _Kind = type | tuple[type] | None  # That of a cell, or of an item in a cell's list.

_TYPES = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({bytes}): pa.binary(),
}


def _survey(rows: Rows) -> dict[str, set[_Kind]]:
    """The kinds of value in each column. All batches must agree on its type."""
    kinds: dict[str, set[_Kind]] = {}
    for _, row in rows:
        for name, value in row.items():
            if (seen := kinds.get(name)) is None:
                check_width(len(kinds) + 1)
                seen = kinds[name] = set()
            if type(value) is list:
                seen.update([list], ((kind,) for kind in set(map(type, value))))
            else:  # A float would lose the last digits of a long identifier.
                seen.add(str if type(value) is int and abs(value) > 2**53 else type(value))
    return kinds


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=repr)


def _converter(kinds: set[_Kind]) -> Callable[[list], pa.Array]:
    cells = frozenset(kind for kind in kinds if isinstance(kind, type)) - {type(None)}
    items = frozenset(kind[0] for kind in kinds if isinstance(kind, tuple)) - {type(None)}

    def texts(values: list) -> pa.Array:
        return to_arrow(list(map(_text, values)))

    def lists(values: list) -> pa.Array:
        if items in _TYPES and not any(type(x) is int and abs(x) > 2**53 for v in values for x in v or ()):
            return pa.array(values, pa.large_list(_TYPES[items]))
        return pa.array([value and list(map(_text, value)) for value in values], pa.large_list(TEXT))

    if cells == {list}:
        return lists
    return (lambda values: pa.array(values, _TYPES[cells])) if cells in _TYPES else texts


def value_tables(rows: Callable[[], Rows], source: Source) -> Iterator[Table]:
    """`rows` is called twice: to find the columns and their types, and then to fill them."""
    converters = {name: _converter(kinds) for name, kinds in _survey(rows()).items()}
    names = distinct_names(list(converters), source)
    source.typed = True
    for batch in batched(rows(), batch_rows(4 * len(names)), strict=False):
        columns = (convert([row.get(key) for _, row in batch]) for key, convert in converters.items())
        yield Table(names, columns, np.array([line for line, _ in batch]), Spelling("."))
