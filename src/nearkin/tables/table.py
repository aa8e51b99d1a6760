"""A table of cells as the user gave them, and the findings that a model reports about one."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy import narwhals

from nearkin.tables.arrow import as_text, is_number, to_arrow


class Finding(NamedTuple):
    """Something that the user should know. `count` is the number of rows concerned."""

    kind: str
    column: str | None
    message: str
    count: int = 0  # type: ignore[assignment]


class CellError(ValueError):
    """A cell that cannot be read. `row` counts from 0 in the table that was given."""

    def __init__(self, message: str, column: str = "", row: int = 0) -> None:
        super().__init__(message)
        self.column, self.row = column, row


class Remembering:
    """Something immutable, about which a question need be answered only once."""

    def once[Answer](self, question: Callable[[Self], Answer]) -> Answer:
        answers = vars(self).setdefault("_answers", {})
        if question not in answers:
            answers[question] = question(self)
        return answers[question]


class Spelling(NamedTuple):
    """What is known of how a file spells its numbers and dates, apart from its cells."""

    decimal: str | None = None  # The mark that its format leads one to expect.
    day_first: bool | None = None  # As the user gave it for this file.
    given_decimal: str | None = None  # Likewise.


NOTHING_KNOWN = Spelling()


def name_key(name: str) -> str:
    """What is left of a column's name once case, spaces and word separators are set aside."""
    return re.sub(r"[\s_\ufeff]+|(?<=[^\W\d])[.-]", "", unicodedata.normalize("NFKC", name).casefold())


class Table(Remembering):
    """Named columns, with each row's line in its file, or its `labels` in a pandas index."""

    def __init__(
        self,
        names: Sequence[str],
        columns: Iterable[Any],
        lines: np.ndarray | None = None,
        spelling: Spelling = NOTHING_KNOWN,
        labels: Table | None = None,
    ) -> None:
        self.names = list(names)
        self._columns = dict(zip(self.names, map(to_arrow, columns), strict=True))
        if len(self._columns) < len(self.names):
            raise ValueError(f"two columns are both named {Counter(self.names).most_common(1)[0][0]!r}")
        if len({len(column) for column in self._columns.values()}) > 1:
            raise ValueError("the columns differ in length")
        self.lines, self.spelling, self.labels = lines, spelling, labels
        self.origins: np.ndarray | None = None  # Of rows taken from another table: their positions there.
        self._keys: dict[str, list[str]] | None = None

    def __len__(self) -> int:
        return len(self[self.names[0]]) if self.names else 0

    def __getitem__(self, name: str) -> pa.Array:
        return self._columns[name]

    def __repr__(self) -> str:
        rows = zip(*(self.take(slice(10)).texts(name) for name in self.names), strict=True)
        return "\n".join("\t".join(row) for row in (self.names, *rows))

    @property
    def cells(self) -> pa.Table:
        return pa.Table.from_arrays(list(self._columns.values()), self.names)

    def take(self, rows: Any) -> Table:
        """The rows at some positions, in a slice, or under a mask."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        positions, lines = to_arrow(rows), None if self.lines is None else self.lines[rows]
        labels = None if self.labels is None else self.labels.take(rows)
        part = Table(
            self.names, (self[name].take(positions) for name in self.names), lines, self.spelling, labels
        )
        part.origins = rows if self.origins is None else self.origins[rows]
        return part

    def select(self, names: Sequence[str]) -> Table:
        return Table(names, (self[name] for name in names), self.lines, self.spelling, self.labels)

    def lookup(self, name: str) -> str | None:
        """This table's spelling of a column's name, or None if it has no such column."""
        if name in self._columns:
            return name
        if self._keys is None:
            self._keys = {}
            for own in self.names:
                self._keys.setdefault(name_key(own), []).append(own)
        found = self._keys.get(name_key(name), [None])
        if len(found) > 1:
            raise ValueError(f"{name!r} could be the column {found[0]!r} or the column {found[1]!r}")
        return found[0]

    def find(self, name: str) -> str:
        """As `lookup`, but a missing column is an error that suggests the nearest name."""
        found = self.lookup(name)
        if found is not None:
            return found
        keys = {name_key(own): own for own in self.names}
        close = difflib.get_close_matches(name_key(name), keys, 1)
        shown = ", ".join(repr(own[:40]) for own in self.names[:12]) + (
            ", ..." if len(self.names) > 12 else ""
        )
        hint = f"Did you mean {keys[close[0]]!r}?" if close else f"The columns are {shown}."
        raise ValueError(f"there is no column {name!r}. {hint}")

    def texts(self, name: str) -> np.ndarray:
        """A column as text for display, with "" for a gap."""
        texts = [text or "" for text in as_text(self[name]).to_pylist()]
        if pa.types.is_timestamp(self[name].type):
            texts = [re.sub(r"( 00:00:00)?(\.0+)?$", "", text) for text in texts]
        return np.array(texts, object)

    def origin(self, row: int) -> int:
        return int(row if self.origins is None else self.origins[row])

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return f"row {self.origin(row) + 1}" if self.lines is None else f"line {self.lines[row]}"

    def export_state(self) -> dict[str, Any]:
        cells, sink = self.cells, pa.BufferOutputStream()
        with pa.ipc.new_stream(
            sink, cells.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
        ) as writer:
            writer.write_table(cells)
        return {"cells": np.frombuffer(sink.getvalue(), np.uint8), "lines": self.lines, "labels": self.labels}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Table:
        cells = pa.ipc.open_stream(pa.py_buffer(state["cells"])).read_all()
        cells.validate(full=True)
        return cls(cells.column_names, cells.columns, state["lines"], labels=state["labels"])


def stack(tables: Sequence[Table]) -> Table:
    """Join tables with the same names, top to bottom. A column whose types differ becomes numbers or text."""

    def joined(parts: list[pa.Array]) -> pa.Array:
        types = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
        if all(map(pa.types.is_dictionary, types)) and len(parts) > 1:
            return _joined_levels(parts)
        if len(types) == 1:
            [kept] = types
            return pa.concat_arrays([p if p.type == kept else pa.nulls(len(p), kept) for p in parts])
        if all(is_number(part) or part.null_count == len(part) for part in parts):
            return pa.concat_arrays([part.cast(pa.float64(), safe=False) for part in parts])
        return pa.concat_arrays([as_text(part) for part in parts])

    names, lines = tables[0].names, [table.lines for table in tables if table.lines is not None]
    columns = (joined([table[name] for table in tables]) for name in names)
    labels = [table.labels for table in tables if table.labels is not None]
    all_labelled = len(labels) == len(tables) and all(each.names == labels[0].names for each in labels)
    all_lines = np.concatenate(lines) if len(lines) == len(tables) else None
    return Table(names, columns, all_lines, tables[0].spelling, stack(labels) if all_labelled else None)


def _joined_levels(parts: list[pa.Array]) -> pa.Array:
    """Categoricals stay one, in the order of their levels if all parts have the same."""
    first = parts[0]
    if all(part.type == first.type and part.dictionary.equals(first.dictionary) for part in parts[1:]):
        return pa.concat_arrays(parts)
    return pa.concat_arrays([as_text(part) for part in parts]).dictionary_encode()


def _records(data: Any) -> list[Mapping[Any, Any]]:
    """The rows, if `data` is a list of dicts, or one row: a pandas Series, or a dict with a single cell."""
    if hasattr(data, "iloc") and data.ndim == 1:
        gaps = data.isna().tolist()
        return [{name: None if gap else cell for (name, cell), gap in zip(data.items(), gaps, strict=True)}]
    if is_one_row(data):
        return [data]
    return data if isinstance(data, list) and all(isinstance(row, Mapping) for row in data) else []


def is_one_row(data: Any) -> bool:
    return isinstance(data, Mapping) and any(map(_is_cell, data.values()))


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def is_named(data: Any) -> bool:
    """Whether `data` brings names for its columns."""
    return isinstance(data, Mapping | Table) or hasattr(type(data), "columns") or bool(_records(data))


def as_table(data: Any) -> Table:
    """Take a pandas, Polars or Arrow table, a dict of columns, records, or a 2-D array (x0, x1 and so on)."""
    if isinstance(data, Table):
        return data
    if hasattr(data, "toarray"):
        raise ValueError("sparse input is not a table: use KNeighborsClassifier or KNeighborsRegressor")
    if records := _records(data):
        data = {name: [record.get(name) for record in records] for name in dict.fromkeys(chain(*records))}
    if isinstance(data, Mapping):
        return Table([str(name) for name in data], map(as_column, data.values()))
    if isinstance(data, pa.Table | pa.RecordBatch):
        return Table(data.column_names, data.columns)
    if hasattr(type(data), "columns"):
        frame = narwhals.from_native(data)
        frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
        return Table([str(name) for name in frame.columns], map(as_column, frame.iter_columns()))
    array = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(f"a table has 2 dimensions, not {array.ndim}. Reshape your data to rows x columns")
    return Table([f"x{position}" for position in range(array.shape[1])], array.T)


def as_column(data: Any) -> pa.Array:
    """Take any library's series, or a 1-D array or list."""
    if _is_cell(data):
        raise ValueError(f"expected a value for each row, not the single value {data!r}")
    if hasattr(data, "to_list") or hasattr(data, "categories"):
        # What Arrow has no type for, such as mixed cells or periods, is read from its text.
        with suppress(pa.ArrowException, OverflowError, TypeError):
            cells = to_arrow(data.to_arrow() if hasattr(data, "to_arrow") else pa.array(data))
            if isinstance(cells, pa.DictionaryArray) and isinstance(cells.dictionary, pa.ExtensionArray):
                levels = as_column(np.array(data.dtype.categories, object).astype(str))
                return pa.DictionaryArray.from_arrays(cells.indices, levels, ordered=cells.type.ordered)
            if not isinstance(cells, pa.ExtensionArray):
                return cells
        gaps = data.is_null() if hasattr(data, "is_null") else data.isna()
        data = [None if gap else str(cell) for cell, gap in zip(data, gaps, strict=True)]
    return to_arrow(data)
