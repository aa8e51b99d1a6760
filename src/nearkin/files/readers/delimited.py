"""CSV and its relatives: cells parted by a separator or by spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nearkin.files.layout import HEAD, Layout, Record, find_layout
from nearkin.files.rows import gather, tidy
from nearkin.files.source import Source
from nearkin.files.text import MAX_LINE, Text
from nearkin.tables.table import Spelling, Table

# Any spaces part cells; or only two or more do, so that a cell can hold several words.
_SPACED = {" ": re.compile(r'"([^"]*)"(?!\S)|(\S+)'), "  ": re.compile(r'"([^"]*)"(?! ?\S)|(\S+(?: \S+)*)')}
_SEPARATORS = ("\t", ";", "|", ",", "  ", " ")  # The earlier wins a tie.
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+([eE][-+]?\d+)?\s*")


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if pattern := _SPACED.get(separator):
        return ([quoted or bare for quoted, bare in pattern.findall(line)] for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _fitness(lines: list[str], separator: str) -> tuple[float, float]:
    """The share of rows that the separator gives one width, then the share of cells that it makes numbers."""
    rows = [row for row in _reader(lines, separator) if row]
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))
    if width < 2:
        return 0, 0
    cells = [cell for row in rows[-10:] for cell in row[:100]]
    numbers = sum(_NUMBER.fullmatch(cell) is not None for cell in cells) / len(cells)
    # Words part at spaces too, so spaces need numbers or near-perfect columns to count as a separator.
    if separator in _SPACED and numbers < 0.2 and count < 0.95 * len(rows):
        return 0, 0
    if separator in _SPACED:  # In "5 kg,3 cm" the numbers are no sign that spaces part the cells.
        numbers -= sum("," in cell and not _NUMBER.fullmatch(cell) for cell in cells) / len(cells)
    return count / len(rows), numbers


def _find_separator(head: list[str]) -> str:
    lines = [line for line in head if line.strip() and not line.startswith("# ")][:100] or head
    scores = {separator: _fitness(lines, separator) for separator in _SEPARATORS}
    return max(scores, key=scores.__getitem__) if max(scores.values())[0] else ","


def _records(lines: list[str], more: Iterable[str], separator: str, start: int) -> tuple[list[Record], int]:
    """Split `lines`, taking `more` only to close an open quote. Also returns the next line's number."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in chain(lines, more):
            taken.append(line)
            yield line

    records, done = [], 0
    reader = _reader(feed(), separator)
    try:
        while done < len(lines):
            cells = next(reader)
            if len(taken) > done + 1:  # A stray quote would swallow the rows after it, so look closer.
                list(_reader(taken[done:], separator, strict=True))
            records.append(Record(start + done, cells))
            done = len(taken)
    except csv.Error:
        raise ValueError(f"line {start + done} opens a quote (\") that no cell's end closes") from None
    return records, start + done


def _read_regular(block: str, separator: str, names: list[str], start: int) -> Table | None:
    """Read a block with Arrow, ten times faster, if it has exactly one whole row on each line."""
    last = block[block.rfind("\n", 0, -1) + 1 :]
    if len(separator.encode()) > 1 or separator == " " or block.startswith("\ufeff"):
        return None
    if '"' in block:
        padded_quote = ' "' in block and re.search(f'[{re.escape(separator)}\n] +"', "\n" + block)
        if padded_quote or len(list(_reader([last, "\n"], separator))) < 2:
            return None
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(block.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=8 * len(block) + 64),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    count = block.count("\n") + (not block.endswith("\n"))
    return Table(names, cells.columns, np.arange(start, start + count)) if len(cells) == count else None


def _data(records: list[Record], layout: Layout) -> Iterator[Table]:
    """Gather the records of the table, less comments: lines that start with # and are too short for a row."""
    rows = (record for record in records if record.line >= layout.first_line)
    kept = (r for r in rows if not (0 < len(r.cells) < layout.required and r.cells[0].startswith("#")))
    return gather(kept, layout.names)


def _rest(text: Text, separator: str, layout: Layout, line: int) -> Iterator[Table]:
    while block := text.block():
        if (table := _read_regular(block, separator, layout.names, line)) is None:
            records, line = _records(io.StringIO(block).readlines(), text, separator, line)
            yield from _data(records, layout)
        else:
            line += len(table)
            yield table


def read_delimited(text: Text, source: Source) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    head = list(islice(text, source.skip, source.skip + HEAD))
    separator = source.separator
    if head and (declared := re.fullmatch(r'"?sep=([^"\n])"?\W*', head[0], re.IGNORECASE)):
        separator, head[0] = separator or declared[1], "\n"
    separator = separator or _find_separator(head)
    # Spreadsheets turn to semicolons where the comma is taken.
    decimal = {",": ".", ";": None if re.search(r"\d\.\d", "".join(head)) else ","}.get(separator)
    records, line = _records(head, text, separator, source.skip + 1)
    layout = find_layout(records, source)
    batches = chain(_data(records, layout), _rest(text, separator, layout, line))
    return tidy(batches, layout, source, Spelling(decimal))
