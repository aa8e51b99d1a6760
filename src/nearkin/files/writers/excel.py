"""Excel workbooks."""

import datetime
import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from nearkin.files.source import excerpt
from nearkin.files.writers.copied import as_texts, with_types

_ROWS, _COLUMNS, _CHARACTERS = 1_048_576, 16_384, 32_767
_INSTEAD = "Write it as .csv or .parquet."
_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class _Archive(io.BytesIO):
    def close(self) -> None:
        """Stay open: after a failure, the library's own ZIP file writes here as it is discarded."""


def _within_limits(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    rows = 1
    for batch in batches:
        if (rows := rows + len(batch)) > _ROWS or batch.num_columns > _COLUMNS:
            raise ValueError(f"The table is too large for an Excel sheet. {_INSTEAD}")
        yield batch


def _values(typed: pa.ChunkedArray, texts: pa.ChunkedArray) -> list[object]:
    """A column's typed values, and its texts wherever a cell could not hold the value."""
    if getattr(typed.type, "unit", None) == "ns":
        coarser = {pa.TimestampType: pa.timestamp, pa.DurationType: pa.duration}.get(
            type(typed.type), pa.time64
        )
        typed = typed.cast(coarser("us", *filter(None, [getattr(typed.type, "tz", None)])), safe=False)

    def fits(value: object) -> bool:
        if isinstance(value, datetime.date):
            return value.year > 1900 and getattr(value, "tzinfo", None) is None
        if isinstance(value, int | Decimal):
            return -(10**15) < value < 10**15
        return isinstance(value, datetime.time | datetime.timedelta) or (
            isinstance(value, float) and value - value == 0
        )

    pairs = zip(typed.to_pylist(), texts.to_pylist(), strict=True)
    return [value if fits(value) else None if text is None else str(text) for value, text in pairs]


def _fill(workbook: xlsxwriter.Workbook, batches: Iterable[pa.Table]) -> None:
    sheet, line = workbook.add_worksheet(), 0
    formats = {kind: workbook.add_format({"num_format": text}) for kind, text in _FORMATS.items()}
    for typed, batch in with_types(_within_limits(batches), mixed=True):
        rows = zip(*map(_values, typed.columns, as_texts(batch).columns, strict=True), strict=True)
        if line == 0:  # Too narrow a column shows its dates as ####.
            for position, field in enumerate(typed.schema):
                if pa.types.is_temporal(field.type):
                    sheet.set_column(position, position, 20)
        for row in rows if line else chain([batch.column_names], rows):
            for position, cell in enumerate(row):
                if not isinstance(cell, str):
                    sheet.write(line, position, cell, formats.get(type(cell)))
                elif len(cell) > _CHARACTERS // 2 and len(cell.encode("utf-16-le")) > 2 * _CHARACTERS:
                    raise ValueError(
                        f"Column {excerpt(batch.column_names[position])} has a text of {len(cell):,} "
                        f"characters in row {line}, and an Excel cell holds {_CHARACTERS:,}. {_INSTEAD}"
                    )
                elif cell:  # Typed as text, it is never a formula, and 007 keeps its zeros.
                    _write_text(sheet, line, position, cell)
            line += 1


def _write_text(sheet: xlsxwriter.worksheet.Worksheet, line: int, position: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # The library would take it for its own markup.
        sheet.write_rich_string(line, position, text[0], text[1], text[2:])
    else:
        sheet.write_string(line, position, text)


def write_excel(batches: Iterable[pa.Table], file: BinaryIO) -> None:
    # After a failure the library leaves its drafts behind, and its archive open: so both are ours.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as drafts:
        options = {"constant_memory": True, "tmpdir": drafts, "use_zip64": True}
        workbook = xlsxwriter.Workbook(archive := _Archive(), options)
        try:
            _fill(workbook, batches)
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in workbook.worksheets():
                for draft in (sheet.row_data_fh, sheet.fh):
                    with suppress(OSError):
                        draft.close()
    file.write(archive.getbuffer())
