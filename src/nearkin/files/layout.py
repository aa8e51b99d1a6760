"""Where the table lies among a file's first rows: its titles, header and units."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from nearkin.files.source import Source, check_width, excerpt
from nearkin.tables.columns.cells import GAPS, QUANTITY_GAPS
from nearkin.tables.table import name_key

HEAD = 200  # Rows that are examined.
_TOP = 60  # The header is among these.
_QUANTITY = re.compile(r"[-+\u2212(]?[$€£¥]?\s?[.,]?\d[\d\s.,:/'+TZeE-]*[%)$€£¥]?")
_GAP = re.compile("|".join([*map(re.escape, GAPS + QUANTITY_GAPS), "none", "#[a-z/0]+[!?]"]), re.IGNORECASE)
_PLAIN = re.compile(r"[0-9]+(\.[0-9]+)?")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
_RULE = re.compile(r"[-=:+| ]*(---|===)[-=:+| ]*")


class Record(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    names: list[str]
    header: list[str]  # As typed; empty if there is none.
    required: int  # Cells that each row must have. Any further columns are unnamed and may be left off.
    first_line: int


def is_quantity(cell: str) -> bool:
    """Whether a cell looks like a number, date or time, and so unlike a name."""
    return _QUANTITY.fullmatch(cell) is not None


def count_expected(cells: list[str], expected: tuple[str, ...]) -> int:
    return len({*map(name_key, cells)} & {*map(name_key, expected)} - {""})


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


class _Body:
    """What the columns hold, judged from the later half of the first rows."""

    def __init__(self, rows: list[list[str]]) -> None:
        body = rows[min(len(rows) // 2, _TOP) :]
        self.width = Counter(map(len, body)).most_common(1)[0][0]
        full = [row for row in rows if len(row) >= self.width]
        self.counts = [Counter(column) for column in zip(*full, strict=False)]
        self.rows = len(rows)
        self.filled = max(_filled(row) for row in body)
        self.numeric, self.repeating = [], []
        later = [row for row in body if len(row) >= self.width]
        for counts, column in zip(self.counts, zip(*later, strict=False), strict=False):
            values = [cell for cell in column[:20] if not _GAP.fullmatch(cell)]
            self.numeric.append(2 * sum(map(is_quantity, values)) > len(values))
            self.repeating.append(len(column) >= 4 and all(counts[cell] > 1 for cell in column))

    def header_votes(self, row: list[str]) -> int:
        """Cells that are unlike their columns, less the cells that are like them."""
        words, numbers = 0, []
        columns = zip(row, self.numeric, self.repeating, self.counts, strict=False)
        for cell, numeric, repeating, counts in columns:
            if _GAP.fullmatch(cell):
                continue
            if not numeric:
                words += -1 if counts[cell] > 2 else repeating and counts[cell] < 2
            elif is_quantity(cell):
                numbers.append((cell, counts[cell]))
            else:
                words += 1
        named = words > 0 or (row[0] == "" and self.numeric[0])
        return words + len(numbers) * (1 if self._is_axis(numbers, named) else -1)

    def _is_axis(self, numbers: list[tuple[str, int]], beside_a_name: bool) -> bool:
        """Whether numbers (with their counts in their columns) are headings, such as years or wavelengths."""
        if len(numbers) < 2 or self.rows < 10 or not all(_PLAIN.fullmatch(cell) for cell, _ in numbers):
            return False
        steps = {float(after[0]) - float(before[0]) for before, after in pairwise(numbers)}
        unseen = all(count == 1 for _, count in numbers)
        counting = len(steps) == 1 and len(numbers) > 2
        telling = (counting and (unseen or len(numbers) > 5)) or (beside_a_name and unseen and steps == {1})
        return min(steps) > 0 and (telling or (beside_a_name and len(numbers) > 5))

    def is_units(self, row: list[str]) -> bool:
        """Whether a row has short words, found nowhere below, in place of all its numbers."""
        cells = [c for c in zip(row, self.numeric, self.counts, strict=False) if not _GAP.fullmatch(c[0])]
        units = [cell for cell, numeric, _ in cells if numeric]
        others = [cell for cell, numeric, _ in cells if not numeric and not _BRACKETED.fullmatch(cell)]
        marker = len(set(units)) == 1 and units[0].isalpha() and len(units[0]) > 6  # Such as "missing".
        unseen = all(counts[cell] < 2 for cell, _, counts in cells)
        return unseen and not marker and not any(map(is_quantity, units)) and len(units) > 2 * len(others)


def _find_header(records: list[Record], body: _Body, source: Source) -> int | None:
    merits = {}
    for i, (line, row) in enumerate(records[:_TOP]):
        matches = count_expected(row, source.expected) if source.expected else 0
        votes, filled = body.header_votes(row), _filled(row)
        wide = filled > 1 or body.filled == 1
        if matches or (wide and (votes > 0 or (votes == 0 and not any(map(is_quantity, row))))):
            # A row of group names has fewer distinct cells than the names below it, of which the first may
            # be blank. Details of an export often end with an empty line.
            after_gap = i > 0 and votes > 0 and line > records[i - 1].line + 1
            merits[i] = (matches, len({"", *row[1:]}), after_gap)
        elif filled >= body.filled and len(row) >= body.width:
            if source.header and not merits:
                return i
            break
    return max(merits, key=merits.__getitem__, default=None)


def distinct_names(header: list[str], source: Source) -> list[str]:
    """Name unnamed columns by their position, and number repeated names."""
    check_width(len(header))
    names: dict[str, None] = {}
    repeated = []
    for position, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"column {position}"
        while name in names:
            name = f"{name} ({position})"
            repeated.append(name)
        names[name] = None
    if repeated:
        source.notes.append(f"Repeated column names got their position added, as in {excerpt(repeated[0])}.")
    return list(names)


def _fit_header(header: list[str], below: list[list[str]], width: int) -> list[str]:
    """Give the header one cell per column."""
    used = max((len(row) for row in below if row[-1]), default=0)
    if header[0] == "#" and len(header) == width + 1:  # NumPy writes the header as a comment.
        return header[1:]
    keys = [row[0] for row in below]
    row_names = len(set(keys)) == len(keys) > 2 and (keys[:3] == ["1", "2", "3"] or not is_quantity(keys[0]))
    if len(header) == width - 1 == used - 1 and row_names:  # R gives its row names no heading.
        return ["", *header]
    return header + [""] * (width - len(header) if used < width else 0)


def find_layout(head: list[Record], source: Source) -> Layout:
    """Find the table in a file's first records, and note what is passed over."""
    stripped = (Record(line, [cell.strip() for cell in cells]) for line, cells in head)
    records = [r for r in stripped if any(r.cells) and not _RULE.fullmatch("".join(r.cells))]
    if not records:
        raise ValueError("it is empty")
    rows = [record.cells for record in records]
    check_width(max(map(len, rows)))
    body = _Body(rows)
    found = None if source.header is False else _find_header(records, body, source)
    if found is None:
        titles = (_filled(row) == 1 < body.filled and not any(map(is_quantity, row)) for row in rows)
        top = start = next((i for i, is_title in enumerate(titles) if not is_title), 0)
        header, typed, required = [""] * body.width, [], body.width
        source.named = False
        if source.header is None:
            source.notes.append("No header was found, so columns go by position. Use --header if it has one.")
    else:
        top, start, typed = found, found + 1, rows[found]
        header = _fit_header(typed, rows[start:], body.width)
        required = max(i for i, name in enumerate(header, 1) if name)
        if start + 1 < len(rows) and body.is_units(rows[start]):
            source.notes.append(f"Line {records[start].line} holds units, not data, and was skipped.")
            start += 1
    if top:
        source.notes.append(
            f"The table starts on line {records[top].line}. "
            f"The text above it ({excerpt(next(filter(None, rows[0])))}) was skipped."
        )
    first_line = records[start].line if start < len(records) else head[-1].line + 1
    return Layout(distinct_names(header, source), typed, required, first_line)
