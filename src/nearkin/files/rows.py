"""From a file's records to batches of a table, without its empty rows, repeated headers and footers."""

import re
from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.layout import Layout, Record, is_quantity
from nearkin.files.source import Source, excerpt
from nearkin.tables.arrow import as_text, matches, to_arrow, to_numpy
from nearkin.tables.table import Spelling, Table, stack

_BATCH_BYTES = 1 << 22
_FOOTER_ROWS = 30
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me|ma)?:?|gesamt:?|average:?|合计|合計|итого", re.IGNORECASE)


def _ragged(place: str, cells: int, expected: int) -> ValueError:
    return ValueError(
        f"{place} has {cells} cell{'s' * (cells != 1)}, but the table has {expected} columns. "
        "Give each row one cell per column, and put quotes around text that holds the separator"
    )


def gather(records: Iterable[Record], names: list[str]) -> Iterator[Table]:
    """Turn records into batches. Cells that a short record lacks become nulls."""
    width = len(names)
    for batch in batched(records, max(100, 500_000 // width), strict=False):
        grid = np.full((len(batch), width), None, dtype=object)
        for row, (line, cells) in zip(grid, batch, strict=True):
            if len(cells) > width and "".join(cells[width:]).strip():
                raise _ragged(f"line {line}", len(cells), width)
            row[: len(cells)] = cells[:width]
        yield Table(names, grid.T, np.array([r.line for r in batch]))


def blank(column: pa.Array) -> np.ndarray:
    return ~matches(as_text(column), r"\S")


def _drop_fillers(table: Table, layout: Layout) -> Table:
    """Drop empty rows, and the headers that joining several files leaves."""
    empty = np.ones(len(table), dtype=bool)
    for name in table.names:
        if not (empty := empty & blank(table[name])).any():
            break
    repeats = np.full(len(table), any(cell and not is_quantity(cell) for cell in layout.header))
    for name, typed in zip(table.names, layout.header, strict=False):
        if not repeats.any():
            break
        repeats &= to_numpy(pc.is_in(pc.utf8_trim_whitespace(table[name]), to_arrow([typed])), bool)
    return table.take(~(empty | repeats)) if empty.any() or repeats.any() else table


def _drop_footer(table: Table, layout: Layout, source: Source) -> Table:
    """Drop the notes and totals below the data."""
    tail = table.take(slice(max(0, len(table) - 10 * _FOOTER_ROWS), None))
    rows = list(zip(*(tail[name].to_pylist() for name in tail.names), strict=True))
    dropped = 0
    while dropped < min(_FOOTER_ROWS, len(rows) - 1):
        *above, row = rows[: len(rows) - dropped]
        (column, first), *others = [(i, cell.strip()) for i, cell in enumerate(row) if (cell or "").strip()]
        alone = not others and column == 0 and (layout.required > 2 or None in row[: layout.required])
        is_total = _TOTAL.fullmatch(first) and all(other[column] != row[column] for other in above)
        # A lone word with all its separators may be the identifier of a row of gaps.
        if not (is_total or (alone and not is_quantity(first) and (None in row or " " in first))):
            break
        dropped += 1
        source.notes.append(f"Skipped {tail.place(-dropped)} ({excerpt(first)}), which is not data.")
    return table.take(slice(0, len(table) - dropped))


def _complete(table: Table, layout: Layout, spelling: Spelling) -> Table:
    """Refuse a short row: there is no telling which of its cells is missing."""
    if (last := table[table.names[layout.required - 1]]).null_count:
        row = int(np.argmax(to_numpy(last.is_null(), bool)))
        raise _ragged(table.place(row), sum(table[n][row].is_valid for n in table.names), layout.required)
    return Table(table.names, table.cells.columns, table.lines, spelling)


def tidy(batches: Iterable[Table], layout: Layout, source: Source, spelling: Spelling) -> Iterator[Table]:
    """Pass on only the rows of data, in batches of a few megabytes."""
    held: list[Table] = []
    for batch in batches:
        cut = sum(map(len, held)) - _FOOTER_ROWS - 1
        if cut > 0 and sum(table.cells.nbytes for table in held) > _BATCH_BYTES:
            table = stack(held)
            yield _complete(table.take(slice(0, cut)), layout, spelling)
            held = [table.take(slice(cut, None))]
        held.append(_drop_fillers(batch, layout))
    if held:
        yield _complete(_drop_footer(stack(held), layout, source), layout, spelling)
