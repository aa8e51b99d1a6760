"""Excel workbooks."""

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import xlsxwriter

_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384


def write_excel(batches: Iterable[pa.Table], file: BinaryIO) -> None:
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
