"""Writers that take a table in batches: CSV, TSV, JSON, Parquet and Excel."""

import codecs
import gzip
import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.atomic import replacing
from nearkin.tables.arrow import as_text, matches, to_arrow

_FORMULA = r"(?s)^[\t\r]|^\s*[-+=@].*\S"
_NUMBER = r"^\s*[-+][0-9.,]+([eE][-+]?[0-9]+)?%?\s*$"
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384


def _cells(column: pa.Array, separator: str) -> pa.Array:
    """A column as CSV cells. An apostrophe goes before text that a spreadsheet would run as a formula."""
    texts = as_text(column)
    if pa.types.is_floating(column.type):
        return texts
    risky = matches(texts, _FORMULA)
    if risky.any():
        marked = pc.binary_replace_slice(texts, 0, 0, "'")
        texts = pc.if_else(to_arrow(risky & ~matches(texts, _NUMBER)), marked, texts)
    if matches(texts, f'[{separator}"\r\n]').any():
        doubled = pc.replace_substring(texts, '"', '""')
        texts = pc.replace_substring_regex(doubled, f'(?s)^.*[{separator}"\r\n].*$', r'"\0"')
    return texts


def write_csv(batches: Iterable[pa.Table], file: Any, separator: str = ",") -> None:
    """Write to a text file. Arrow's own writer would quote every text, and the csv module is far slower."""
    for number, batch in enumerate(batches):
        columns = [_cells(column.combine_chunks(), separator) for column in batch.columns]
        lines = pc.binary_join_element_wise(*columns, to_arrow([separator])[0], null_handling="replace")
        if number == 0:
            file.write(separator.join(_cells(to_arrow(batch.column_names), separator).to_pylist()) + "\n")
        file.write("\n".join([*lines.to_pylist(), ""]))


def write_json(batches: Iterable[pa.Table], file: Any) -> None:
    """Write to a text file one object, with the list `predictions` and its length `rows`."""
    rows = 0
    for batch in batches:
        file.write(", " if rows else '{"predictions": [')
        file.write(json.dumps(batch.to_pylist(), default=str)[1:-1])
        rows += len(batch)
    file.write(f'], "rows": {rows}}}\n')


def _write_parquet(batches: Iterable[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(batches := iter(batches))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def _write_excel(batches: Iterable[pa.Table], file: BinaryIO) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as workbook:
        sheet, line = workbook.add_worksheet(), 0
        for batch in batches:
            if line + len(batch) + (line == 0) > _EXCEL_ROWS or batch.num_columns > _EXCEL_COLUMNS:
                raise ValueError("The table is too large for an Excel sheet. Write it as .csv or .parquet.")
            rows = zip(*batch.to_pydict().values(), strict=True)
            for row in rows if line else chain([batch.column_names], rows):
                for position, cell in enumerate(row):
                    if isinstance(cell, float):
                        sheet.write_number(line, position, cell)
                    elif cell is not None:  # Typed as text, it is never a formula, and 007 keeps its zeros.
                        sheet.write_string(line, position, str(cell))
                line += 1


def write_table(batches: Iterable[pa.Table], path: str) -> None:
    """Write the whole file or none of it, in the format that its name asks for (else as CSV)."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xls", ".ods"):
        raise ValueError(f"Cannot write {suffix} files. Use .xlsx or .csv.")
    with replacing(path) as draft:
        file: Any = gzip.GzipFile("", "wb", 6, draft) if name.endswith(".gz") else draft
        if suffix == ".parquet":
            _write_parquet(batches, file)
        elif suffix == ".xlsx":
            _write_excel(batches, file)
        elif suffix == ".json":
            write_json(batches, codecs.getwriter("utf-8")(file))
        else:
            write_csv(batches, codecs.getwriter("utf-8")(file), "\t" if suffix == ".tsv" else ",")
        if file is not draft:
            file.close()
