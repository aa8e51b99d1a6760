"""From a file's batches of records to those of its table: without repeated headers, padding and notes."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from nearkin.files.layout.header import Layout
from nearkin.files.layout.records import blank, is_quantity
from nearkin.files.layout.short_rows import ShortRows
from nearkin.files.source import Source, excerpt
from nearkin.tables.arrow import to_arrow, to_numpy
from nearkin.tables.table import Spelling, Table, stack

_BATCH_BYTES = 1 << 22
_FOOTER_ROWS = 30
_REMARK = re.compile(r"\W+|.*(: |\S+ \S+ \S).*|[*#(].*", re.DOTALL)  # As no name or identifier would be.


def _empty(table: Table, layout: Layout) -> np.ndarray:
    """The rows with nothing in the table's own columns. A note in the margin does not make a row."""
    empty = np.ones(len(table), dtype=bool)
    for name in table.names[: layout.required]:
        if not (empty := empty & blank(table[name])).any():
            break
    return empty


def _repeated_headings(table: Table, layout: Layout) -> np.ndarray:
    """The rows that joining several files leaves."""
    found = np.zeros(len(table), dtype=bool)
    for row in layout.headings:
        same = np.full(len(table), any(cell and not is_quantity(cell) for cell in row))
        for name, typed in zip(table.names, row, strict=False):
            if not same.any():
                break
            same &= to_numpy(pc.is_in(pc.utf8_trim(table[name], " \t\ufeff"), to_arrow([typed])), bool)
        found |= same
    return found


def _without(table: Table, rows: np.ndarray) -> Table:
    return table.take(~rows) if rows.any() else table


def _is_note(row: list[str | None], after_gap: bool, layout: Layout, source: Source) -> bool:
    """Whether a row below the data is a remark about it."""
    first = (row[0] or "").strip()
    if is_quantity(first) or any(cell and cell.strip() for cell in row[1:]) or layout.required == 1:
        return False
    if row[1] is None:  # It has no separator, so it was never a row of cells.
        return (
            after_gap
            or _REMARK.fullmatch(first) is not None
            or (layout.required > 2 and not source.every_row)
        )
    # A lone word with all its separators may be the identifier of a row of gaps.
    return layout.required > 2 and " " in first and not source.every_row


def _drop_footer(table: Table, layout: Layout, source: Source) -> Table:
    """Drop the notes below the data, and the empty rows that pad a spreadsheet."""
    filled, lines, end = np.flatnonzero(~_empty(table, layout)), np.asarray(table.lines), len(table)
    for above, row in zip(filled[-2::-1][:_FOOTER_ROWS], filled[::-1], strict=False):
        cells = [table[name][row].as_py() for name in table.names[: layout.required]]
        if not _is_note(cells, lines[row] > lines[above] + 1, layout, source):
            break
        source.notes.append(f"Skipped {table.place(row)} ({excerpt(cells[0].strip())}), which is not data.")
        end = above + 1
    # A program writes a last row of missing values as one row of empty cells. Several such rows are a
    # spreadsheet's padding, as is one in a file with a title or a margin, and so is an empty line.
    last = filled[-1] + 1 if len(filled) else 0
    is_plain = layout.first_line <= 2 and layout.required == len(layout.names)
    if end > last and not (is_plain and end == last + 1 and table[table.names[0]][last].is_valid):
        end = last
    return table if end == len(table) else table.take(slice(end))


def tidy(
    batches: Iterable[Table], layout: Layout, source: Source, spelling: Spelling, aligned: bool = False
) -> Iterator[Table]:
    """Pass on only the rows of the table, in batches of a few megabytes."""
    short_rows = ShortRows(layout.required, aligned)

    def finished(table: Table) -> Table:
        short_rows.check(table)
        return Table(table.names, table.cells.columns, table.lines, spelling)

    held: list[Table] = []
    padding: list[Table] = []  # Batches of empty rows, which count only if more data follows.
    for batch in batches:
        empty = _empty(batch, layout)
        dropped = _repeated_headings(batch, layout) | (empty & (not source.every_row))
        if (empty | dropped).all():
            padding.append(_without(batch, dropped))
            continue
        cut = sum(map(len, held)) - _FOOTER_ROWS - 1
        if cut > 0 and sum(table.cells.nbytes for table in held) > _BATCH_BYTES:
            table = stack(held)
            yield finished(table.take(slice(0, cut)))
            held = [table.take(slice(cut, None))]
        held, padding = [*held, *padding, _without(batch, dropped)], []
    if held := held + padding[:2]:
        yield finished(_drop_footer(stack(held), layout, source))
