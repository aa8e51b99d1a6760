"""Columns that are copied from an input: as text into text, and with their types into a format with types."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables.arrow import is_text, matches, to_arrow, to_numpy, with_gaps
from nearkin.tables.columns.cells import Cells, Quantities
from nearkin.tables.columns.date import date_style, read_dates
from nearkin.tables.columns.date_spellings import DAY
from nearkin.tables.columns.number import study_numbers
from nearkin.tables.settings import Settings
from nearkin.tables.table import Spelling, Table

_COPIED = b"nearkin.copied"
# Only what a typed cell can hold whole: no unit, bound, percent sign, time zone or missing day.
_SHAPES = {
    "truth": r"(?i)^(true|false)$",
    "number": r"^[-(]?(\p{Sc} ?)?-?[.,]?\d[\d.,\x{a0}\x{202f}]*([eE][-+]?\d{1,3})?( ?\p{Sc})?\)?$",
    "time": r"(?i)^([01]?\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?( ?[ap]m)?$",
    "date": r"(?i)^([a-z]+,? )?(\d{1,4}[-/]\w+[-/]\d+|\d+\. ?\d+\. ?\d{4}|\d{4}\.\d+\.\d+"
    r"|\d+\w* [a-z]+\.?,? \d{4}|[a-z]+\.? \d+\w*,? \d{4})"
    r"((t|,? )\d\d?:\d\d(:\d\d(\.\d{1,6})?)?( ?[ap]m)?)?$",
}
_CODE = r"^0\d|^-?\d{16,}$|^(\d+\.){3}\d+$|^\d+E\d+$"  # As numbers, these would not read the same.


def copied(name: str, cells: pa.Array, spelling: Spelling | None) -> pa.Field:
    """The field for a copied column. `spelling` is None if its cells came with their types."""
    return pa.field(name, cells.type, metadata={_COPIED: json.dumps(spelling and spelling._asdict())})


def _spelling(field: pa.Field) -> Spelling | None:
    found = json.loads((field.metadata or {}).get(_COPIED, "null"))
    return Spelling(**found) if found and field.type == pa.large_string() else None


def as_texts(batch: pa.Table, keep_lists: bool = False) -> pa.Table:
    """With each copied column as text."""
    for position, field in enumerate(batch.schema):
        if _COPIED in (field.metadata or ()) and not (keep_lists and pa.types.is_nested(field.type)):
            table = Table([field.name], [batch[position]])
            if not is_text(table[field.name]):
                batch = batch.set_column(position, field.name, to_arrow(table.texts(field.name)))
    return batch


@dataclass
class _Reading:
    """One way to read a column of text, and what all its batches have shown of that."""

    kind: str
    spelling: Spelling
    settled: Any = None  # The decimal mark, or whether the day comes first.
    fitting: int = 0
    others: int = 0
    doubtful: bool = False
    whole: bool = True
    currency: str | None = None

    def _read(self, texts: pa.Array) -> tuple[Quantities, np.ndarray, str | bool | None]:
        """The values of the cells of this kind, which are neither that nor gaps, and what they settle."""
        texts = pc.utf8_trim_whitespace(texts)
        filled = Cells(Table([""], [texts]), "", Settings()).distinct[0] >= 0
        shaped = pc.if_else(
            to_arrow(matches(texts, _SHAPES[self.kind])), texts, pa.nulls(len(texts), texts.type)
        )
        open_question = "decimal" if self.kind == "number" else "day_first"
        spelling = self.spelling._replace(**{} if self.settled is None else {open_question: self.settled})
        cells = Cells(Table([""], [shaped], None, spelling), "", Settings())
        shown: str | bool | None = None
        if self.kind == "truth" or shaped.null_count == len(shaped):
            read = Quantities(
                np.where(to_numpy(shaped.is_valid(), bool), matches(shaped, "(?i)true"), np.nan)
            )
        elif self.kind == "number":
            column, read = study_numbers(cells)
            shown = column.decimal
        else:
            read, shown = read_dates(cells), cells.once(date_style).day_first
        return read, filled & np.isnan(read.values), shown

    def examine(self, texts: pa.Array) -> None:
        read, others, shown = self._read(texts)
        self.fitting, self.others = self.fitting + len(read.filled), self.others + int(others.sum())
        self.settled = shown if self.settled is None and not read.doubt else self.settled
        self.doubtful = (self.doubtful or bool(read.doubt)) and self.settled is None
        self.whole &= bool((read.filled % (DAY if self.kind == "date" else 1) == 0).all())
        if self.kind == "number":
            self.whole &= bool((np.abs(read.filled) < 2**53).all())
            signs = (
                pc.extract_regex(texts, r"(?P<sign>\p{Sc})").drop_null().field("sign").unique().to_pylist()
            )
            self.currency = self.currency or next(iter(signs), None)
            if matches(pc.utf8_trim_whitespace(texts), _CODE).any() or {*signs} - {self.currency}:
                self.others += 1 << 60

    def holds(self, mixed: bool) -> bool:
        return not self.doubtful and self.others <= mixed * self.fitting / 2 and self.fitting > 0

    def typed(self, texts: pa.Array) -> pa.Array:
        values = self._read(texts)[0].values
        gaps, values = np.isnan(values), np.nan_to_num(values)
        if self.kind == "truth":
            return with_gaps(values, gaps, pa.float64()).cast(pa.bool_())
        if self.kind == "number":
            return with_gaps(values, gaps, pa.float64()).cast(pa.int64() if self.whole else pa.float64())
        stored = pa.time64("us") if self.kind == "time" else pa.timestamp("us")
        ticks = with_gaps(np.rint(values * 1e6).astype(np.int64), gaps, stored)
        return ticks.cast(pa.date32()) if self.kind == "date" and self.whole else ticks


def with_types(batches: Iterable[pa.Table], mixed: bool) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Each batch with its copied numbers and dates typed, and as it was.

    If columns may be `mixed`, a few words do not keep one from being typed, and are nulls in it.
    A column's type depends on all its cells, so the batches wait in a temporary file.
    """
    with tempfile.TemporaryFile() as file:
        readings: dict[int, list[_Reading]] = {}
        sizes = []
        for batch in batches:
            for position, field in enumerate(batch.schema):
                if spelling := _spelling(field):
                    ways = readings.setdefault(position, [_Reading(kind, spelling) for kind in _SHAPES])
                    for way in ways:
                        way.examine(to_arrow(batch[position]))
                    ways[:] = [way for way in ways if way.others <= mixed * (1000 + way.fitting)]
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
                writer.write_table(batch)
            sizes.append(file.write(sink.getvalue()))
        file.seek(0)
        for size in sizes:
            typed = batch = pa.ipc.open_stream(file.read(size)).read_all()
            for position, field in enumerate(batch.schema):
                best = next((way for way in readings.get(position, ()) if way.holds(mixed)), None)
                cells = best.typed(to_arrow(batch[position])) if best else batch[position]
                typed = typed.set_column(position, field.name, cells)
            yield typed, batch
