"""Excel and OpenDocument workbooks."""

import datetime
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from typing import BinaryIO, cast

import python_calamine as calamine

from nearkin.files.layout.header import HEAD, find_layout
from nearkin.files.layout.records import Record, count_expected, count_filled, gather
from nearkin.files.layout.rows import tidy
from nearkin.files.readers.far_cells import without_gaps
from nearkin.files.source import Source
from nearkin.tables.table import Spelling, Table

type _Sheet = calamine.CalamineSheet


def _text(value: object) -> str:
    if isinstance(value, float):
        # Spreadsheets show 15 digits, and store whole numbers as floats too.
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value.value if isinstance(value, calamine.CellError) else str(value)


def _load(workbook: calamine.CalamineWorkbook, name: str) -> _Sheet:
    with suppress(calamine.MergedCellsNotSupported):
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _records(sheet: _Sheet) -> Iterator[Record]:
    # Rows come from row 1, but cells only from the first column in use. Positions count from column A.
    margin = [""] * (sheet.start or (0, 0))[1]
    # A cell merged down a column belongs to each of its rows, though only the first holds it.
    tall: defaultdict[int, dict[int, int]] = defaultdict(dict)
    with suppress(calamine.MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            if left == right < len(margin) + sheet.width:
                tall[top][left] = bottom
    running: dict[int, int] = {}
    above: list[str] = []
    for number, row in enumerate(cast(Iterator[list[str]], sheet.iter_rows(preserve_errors=True))):
        cells = [*margin, *(row if row.count("") == len(row) else map(_text, row))]
        for column in running:
            cells[column] = above[column]
        running = {column: end for column, end in (running | tall.get(number, {})).items() if end > number}
        above = cells
        yield Record(number + 1, cells)


def _choose_sheet(workbook: calamine.CalamineWorkbook, source: Source) -> _Sheet:
    about = [sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in about]
    shown = [sheet.name for sheet in about if sheet.visible == calamine.SheetVisibleEnum.Visible]
    if (asked := source.sheet or source.table) is not None:
        numbered = {str(position): name for position, name in enumerate(names, 1)}
        name = (numbered | {name.casefold(): name for name in names}).get(asked.casefold())
        if name is None:
            raise ValueError(f"it has no sheet {asked!r}, only {', '.join(map(repr, names))}")
        shown = [name]
    sheets = [sheet for name in shown if (sheet := _load(workbook, name)).height]
    if not sheets:
        hidden = [name for name in names if name not in shown] * (asked is None)
        hint = f", but for hidden sheets. Choose one with --sheet: {', '.join(map(repr, hidden))}"
        raise ValueError("it is empty" + hint * bool(hidden))

    def promise(sheet: _Sheet) -> tuple[int, float]:
        head = list(islice(_records(sheet), source.skip, source.skip + HEAD))
        matches = max((count_expected(record.cells, source.expected) for record in head), default=0)
        # A stray cell far away makes a sheet large, but not its first rows full.
        filled = sum(count_filled(record.cells) for record in head)
        return matches, filled * (sheet.height / HEAD if len(head) == HEAD and any(head[-1].cells) else 1)

    best = max(sheets, key=promise)
    if len(sheets) > 1:
        source.notes.append(f"Sheet {best.name!r} was read, of {len(sheets)}. Choose another with --sheet.")
    return best


def read_excel(stream: BinaryIO, source: Source) -> Iterator[Table]:
    stream, moves = without_gaps(stream)
    stream.seek(0)
    try:
        sheet = _choose_sheet(calamine.CalamineWorkbook.from_filelike(stream), source)
    except calamine.CalamineError as error:
        raise ValueError(f"it is not a workbook that can be opened ({error})") from None
    records = _records(sheet)
    if moved := moves.get((sheet.end or (0, 0))[0] + 1):
        records = (Record(moved.original(line), cells) for line, cells in records)
    records = dropwhile(lambda record: record.line <= source.skip or not any(record.cells), records)
    layout = find_layout(head := list(islice(records, HEAD)), source)
    data = (record for record in chain(head, records) if record.line >= layout.first_line)
    return tidy(gather(data, layout.names), layout, source, Spelling("."))
