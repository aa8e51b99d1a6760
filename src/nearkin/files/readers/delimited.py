"""CSV and its relatives: cells parted by a separator or by spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nearkin.files.layout.header import HEAD, Layout, find_layout
from nearkin.files.layout.records import Record, count_expected, gather, is_quantity
from nearkin.files.layout.rows import tidy
from nearkin.files.source import Source
from nearkin.files.text import MAX_LINE, Text
from nearkin.tables.table import Spelling, Table

# Any spaces part cells; or only two or more do, so that a cell can hold several words.
_SPACED = {" ": re.compile(r'"([^"]*)"(?!\S)|(\S+)'), "  ": re.compile(r'"([^"]*)"(?! ?\S)|(\S+(?: \S+)*)')}
_SEPARATORS = ("\t", ";", "|", ",", "  ", " ")  # The earlier wins a tie.
_WHOLE_LINES = "\x1f"  # As a separator, it parts nothing.
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+([eE][-+]?\d+)?\s*")


def _reader(
    lines: Iterable[str], separator: str, strict: bool = False, padded: bool = True
) -> Iterator[list[str]]:
    if pattern := _SPACED.get(separator):
        return ([quoted or bare for quoted, bare in pattern.findall(line)] for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)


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


def _is_one_column(lines: list[str], separator: str, expected: tuple[str, ...]) -> bool:
    """Whether each line is one cell, although a separator would part many of them."""
    whole = count_expected([lines[0].strip().strip('"')], expected)
    if not whole and separator != " ":
        return False
    rows = [row for row in _reader(lines, separator) if row]
    if any(count_expected(row, expected) for row in rows if len(row) > 1):
        return False
    if whole:  # But in 1,5 the comma may well part two cells.
        return separator in _SPACED or not all(is_quantity(line.strip()) for line in lines[1:])
    cells = [cell for row in rows[1:] for cell in row]
    words = 3 * sum(map(is_quantity, cells)) <= len(cells) or len(rows[0]) == 1 < len(cells) <= 2 * len(rows)
    few = len(cells) <= 3 * len(rows) and not any('"' in line for line in lines)
    named = len(rows[0]) == 1 or not any(map(is_quantity, cells))
    return separator == " " and words and few and named and not all(map(is_quantity, cells))


def _find_separator(head: list[str], expected: tuple[str, ...]) -> str:
    lines = [line for line in head if line.strip() and not line.startswith("# ")][:100]
    if not lines:
        return ","
    scores = {separator: _fitness(lines, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__) if max(scores.values())[0] else ","
    return _WHOLE_LINES if _is_one_column(lines, best, expected) else best


def _requoting(head: str, separators: str) -> Callable[[str], str]:
    """A function that puts double quotes for the single ones around cells, if that is the file's habit."""
    start, end = f"(?<![^{separators}\n])( *)", f"(?= *(?:[{separators}]|$))"
    cell = re.compile(rf"""{start}(?:"(?:[^"]|"")*+"|'((?:''|\\'|[^\n])*?)'{end})""", re.MULTILINE)
    singles = [match[2] is not None for match in cell.finditer(head)] if "'" in head else []
    if 5 * sum(singles) <= max(head.count("\n"), 2.5 * len(singles)):
        return str

    def requoted(match: re.Match[str]) -> str:
        if match[2] is None:
            return match[0]
        return '{}"{}"'.format(match[1], re.sub(r"['\\]'", "'", match[2]).replace('"', '""'))

    return lambda text: cell.sub(requoted, text)


def _has_padded_quotes(block: str, separator: str) -> bool:
    return ' "' in block and re.search(f'[{re.escape(separator)}\n] +"', "\n" + block) is not None


def _records(lines: list[str], more: Iterable[str], separator: str, start: int) -> tuple[list[Record], int]:
    """Split `lines`, taking `more` only to close an open quote. Also returns the next line's number."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in chain(lines, more):
            taken.append(line)
            yield line

    records, done = [], 0
    padded = _has_padded_quotes("".join(lines), separator)  # Otherwise, spaces belong to their cells.
    reader = _reader(feed(), separator, padded=padded)
    try:
        while done < len(lines):
            cells = next(reader)
            if len(taken) > done + 1:  # A stray quote would swallow the rows after it, so look closer.
                list(_reader(taken[done:], separator, strict=True, padded=padded))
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
    if '"' in block and (
        _has_padded_quotes(block, separator) or len(list(_reader([last, "\n"], separator))) < 2
    ):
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


def _is_row(cells: list[str], layout: Layout) -> bool:
    """Empty lines and comments are not, but a row may start with #7, and in one column it may be empty."""
    if layout.required == 1 or len(cells) >= layout.required:
        return True
    if len(cells) < 2:
        return any(cell.strip() and not cell.lstrip().startswith("#") for cell in cells)
    return not cells[0].startswith("#") or (" " not in cells[0] != "#" and 2 * len(cells) > layout.required)


def _data(records: list[Record], layout: Layout) -> Iterator[Table]:
    kept = (
        record for record in records if record.line >= layout.first_line and _is_row(record.cells, layout)
    )
    return gather(kept, layout.names)


def _rest(
    text: Text, requote: Callable[[str], str], separator: str, layout: Layout, line: int
) -> Iterator[Table]:
    while block := requote(text.block()):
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
    start = "".join(head)
    if separator is None:
        marks = ",;\t|" if re.search("[,;\t|]", start) else " "
        separator = _find_separator(list(map(_requoting(start, marks), head)), source.expected)
    requote = _requoting(start, re.escape(separator[0]))
    # Spreadsheets turn to semicolons where the comma is taken.
    decimal = {",": ".", _WHOLE_LINES: ".", ";": None if re.search(r"\d\.\d", start) else ","}.get(separator)
    records, line = _records(io.StringIO(requote(start)).readlines(), text, separator, source.skip + 1)
    layout = find_layout(records, source)
    source.parted_by, source.headings = separator, layout.headings
    batches = chain(_data(records, layout), _rest(text, requote, separator, layout, line))
    return tidy(batches, layout, source, Spelling(decimal), aligned=separator in _SPACED)
