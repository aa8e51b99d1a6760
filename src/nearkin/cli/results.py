"""Tables of results: the input's columns that go into them, and where they are sent."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.cli.inputs import find_columns
from nearkin.files.source import Source
from nearkin.files.write import write_csv, write_json, write_table
from nearkin.files.writers.copied import copied
from nearkin.report.text import printable
from nearkin.tables.arrow import is_text, to_arrow
from nearkin.tables.columns.column import Column
from nearkin.tables.table import Table, name_key
lazy from nearkin.tables.columns.date import Date

LINE = "line"  # Unless the table has a column of that name, it stands for each row's line in its file.

type Cells = list[tuple[pa.Field, pa.Array]]


def asked_columns(table: Table, keep: Iterable[str]) -> list[str]:
    """The columns that --keep names, in the table's order, after LINE if that is asked for."""
    items = [name for item in keep for name in ([item] if table.lookup(item) else item.split(","))]
    words = {item for item in items if item in ("all", LINE) and not table.lookup(item)}
    asked = {*find_columns(table, (item for item in items if item not in words))}
    return [*words & {LINE}, *(name for name in table.names if name in asked or "all" in words)]


def kept_cells(
    table: Table, names: Mapping[str, str], source: Source, learned: Iterable[Column] = (), trim: bool = True
) -> Cells:
    """Columns to copy, under new `names`. Where their cells have two readings, the `learned` one holds."""
    known = {name_key(column.name): column for column in learned} if names else {}

    def kept(own: str, name: str) -> tuple[pa.Field, pa.Array]:
        if own == LINE and table.lookup(LINE) is None:
            return pa.field(name, pa.int64()), to_arrow(table.lines).cast(pa.int64())
        cells = pc.utf8_trim_whitespace(table[own]) if trim and is_text(table[own]) else table[own]
        column, spelling = known.get(name_key(own)), table.spelling
        usual = column.style.day_first if isinstance(column, Date) else None
        spelling = spelling._replace(
            decimal=spelling.decimal or getattr(column, "decimal", None),
            day_first=usual if spelling.day_first is None else spelling.day_first,
        )
        return copied(name, cells, None if source.typed else spelling), cells

    return [kept(own, name) for own, name in names.items()]


def joined(*parts: Cells | Mapping[str, Any]) -> pa.Table:
    """One table from copied columns, and from new ones by name."""
    columns: Cells = []
    for part in parts:
        if isinstance(part, Mapping):
            part = [(pa.field(name, (cells := to_arrow(part[name])).type), cells) for name in part]
        columns += part
    return pa.Table.from_arrays(
        [cells for _, cells in columns], schema=pa.schema(field for field, _ in columns)
    )


def send(batches: Iterable[pa.Table], output: str | None, as_json: bool, key: str = "predictions") -> None:
    """Write to a file, or else print. JSON has its records under `key`."""
    if output is not None:
        write_table(batches, output, key=key)
        return
    screen: Any = SimpleNamespace(write=lambda text: sys.stdout.write(printable(text, keep="\n")))
    write: Any = partial(write_json, key=key) if as_json else write_csv
    write(batches, screen if sys.stdout.isatty() else sys.stdout)
