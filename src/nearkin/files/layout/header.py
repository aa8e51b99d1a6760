"""Find a table among a file's first rows: past its titles, and below its rows of headings and units."""

import re
from collections import Counter
from itertools import pairwise, zip_longest
from typing import NamedTuple

from nearkin.files.layout.body import TOP, Body
from nearkin.files.layout.records import Record, count_expected, count_filled, distinct_names, is_quantity
from nearkin.files.source import Source, check_width, excerpt

HEAD = 200  # Rows that are examined.
_MOST_HEADINGS = 4
_RULE = re.compile(r"[-=:+| ]*(---|===)[-=:+| ]*")
_RESPONSE = re.compile(r"(open-ended )?response", re.IGNORECASE)  # What surveys put below a plain question.
_IMPORT_ID = re.compile(r"\{\W*ImportId\W*:")


class Layout(NamedTuple):
    names: list[str]
    headings: list[list[str]]  # The rows of names and units, as typed.
    required: int  # Cells that a whole row has. Any further columns are unnamed.
    first_line: int


def _find_header(records: list[Record], body: Body, source: Source) -> int | None:
    merits = {}
    for i, (line, row) in enumerate(records[:TOP]):
        matches, votes, filled = (
            count_expected(row, source.expected),
            body.header_votes(row),
            count_filled(row),
        )
        wide = filled > 1 or body.filled == 1
        if matches or (wide and (votes > 0 or (votes == 0 and not any(map(is_quantity, row))))):
            # A row of group names has fewer distinct cells than the names below it, of which the first may
            # be blank. Details of an export often end with an empty line.
            after_gap = i > 0 and votes > 0 and line > records[i - 1].line + 1 and not _joins(records, i)
            merits[i] = (matches, len({"", *row[1:]}), after_gap)
        elif filled >= body.filled and len(row) >= body.width:
            if source.header and not merits:
                return i
            break
    return max(merits, key=merits.__getitem__, default=None)


def _joins(records: list[Record], i: int) -> bool:
    """Whether a record comes straight after the one before, whose cells may hold line breaks."""
    line, cells = records[i - 1]
    return i > 0 and records[i].line <= line + 1 + "".join(cells).count("\n")


def _spanning(row: list[str]) -> list[str]:
    """With a heading that is repeated across its columns only above the first of them."""
    return [cell if cell != left else "" for left, cell in pairwise(["", *row])]


def _is_survey(questions: list[str], row: list[str]) -> bool:
    """Whether a row has "Response" below plain questions, and options below those that span columns."""
    questions = _spanning(questions)
    cells = list(zip_longest(row, questions, [*questions[1:], "."], fillvalue=""))
    others = [
        cell for cell, name, after in cells if cell and name and after and not _RESPONSE.fullmatch(cell)
    ]
    marks = sum(map(bool, map(_RESPONSE.fullmatch, row)))
    return marks > (4 * len(others) >= len(cells)) and not any(map(is_quantity, others))


def _merged(upper: list[str], lower: list[str], questions: bool) -> list[str]:
    """One name for each column. An upper heading also covers the columns without one to its right.

    Upper headings that are `questions` are always kept. Others only tell repeated lower ones apart.
    """
    upper = _spanning(upper) + [""] * (len(lower) - len(upper))
    names, above, counts = [], "", Counter(lower)
    for own, after, cell in zip_longest(upper, [*upper[1:], "."], lower, fillvalue=""):
        above = own or above
        if not cell or (questions and own and (after or _RESPONSE.fullmatch(cell))):
            names.append(own)
        else:
            names.append(f"{above}: {cell}" if above and (questions or counts[cell] > 1) else cell)
    return names


def _lacks_names(row: list[str]) -> bool:
    """Whether a row alone cannot tell the columns apart."""
    last = max((i for i, cell in enumerate(row) if cell), default=0)
    return len({"", *row[1 : last + 1]}) <= last


def _headings(records: list[Record], found: int, body: Body, source: Source) -> tuple[int, int, list[str]]:
    """The first row of headings, the row after the last, and the names that they give the columns."""
    rows, top = [record.cells for record in records], found
    if found and _joins(records, found):
        upper, row = rows[found - 1], rows[found]
        complete = body.is_named_by(upper) and not _lacks_names(upper)
        if complete and body.is_units(row, upper) and not count_expected(row, source.expected):
            top = found = found - 1
        elif _continues(upper, row, body):
            top -= 1
    names, end = rows[top], top + 1
    while end < min(top + _MOST_HEADINGS, len(rows) - 1):
        if any(map(_IMPORT_ID.match, rows[end])):
            end += 1
            break
        coded = end == top + 1 and any(map(_IMPORT_ID.match, rows[end + 1]))
        if not (
            end <= found or coded or (_joins(records, end) and _is_second(names, rows[end], body, source))
        ):
            break
        upper, lower = names, rows[end]
        questions = end > found or _is_survey(upper, lower)
        choices = [_merged(upper, lower, questions), _merged(upper, lower, not questions), upper, lower]
        names = max(choices, key=lambda choice: count_expected(distinct_names(choice), source.expected))
        end += 1
    if end > top + 1:
        source.notes.append(f"Lines {records[top].line} to {records[end - 1].line} were read as one header.")
    if end < len(rows) - 1 and body.is_units(rows[end], names):
        source.notes.append(f"Line {records[end].line} holds units, not data, and was skipped.")
        end += 1
    return top, end, names


def _continues(upper: list[str], row: list[str], body: Body) -> bool:
    """Whether the row that looks most like the header needs the one above it."""
    if len(upper) < body.width - 2 or count_filled(upper[1:]) == 0 or any(map(is_quantity, upper[:1])):
        return False
    pairs = list(zip(upper, row, strict=False))
    fills_a_gap = any(above and not cell for above, cell in pairs) and any(upper[2:])
    repeats = max(Counter(filter(None, row)).values()) > 1
    return _is_survey(upper, row) or (
        (fills_a_gap or repeats) and not _lacks_names(_merged(upper, row, questions=False))
    )


def _is_second(header: list[str], row: list[str], body: Body, source: Source) -> bool:
    """Whether the row below the header is a part of it."""
    both, alone = (count_expected(names, source.expected) for names in (_merged(header, row, True), header))
    if both > alone or _is_survey(header, row):
        return True
    return (_lacks_names(header) or not body.is_units(row, header)) and body.is_heading(
        row, _spanning(header)
    )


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
    stripped = [Record(line, [cell.strip() for cell in cells]) for line, cells in head]
    rules = {line for line, cells in stripped if _RULE.fullmatch("".join(cells))}
    records = [record for record in stripped if any(record.cells) and record.line not in rules]
    if not records:
        raise ValueError("it is empty")
    rows = [record.cells for record in records]
    check_width(max(map(len, rows)))
    body = Body(rows)
    found = None if source.header is False else _find_header(records, body, source)
    if found is None:
        titles = (count_filled(row) == 1 < body.filled and not any(map(is_quantity, row)) for row in rows)
        top = start = next((i for i, is_title in enumerate(titles) if not is_title), 0)
        header, required, source.named = [""] * body.width, body.width, False
        if source.header is None:
            source.notes.append("No header was found, so columns go by position. Use --header if it has one.")
    else:
        top, start, header = _headings(records, found, body, source)
        header = _fit_header(header, rows[start:], body.width)
        required = max(i for i, name in enumerate(header, 1) if name)
    if top:
        source.notes.append(
            f"The table starts on line {records[top].line}. "
            f"The text above it ({excerpt(next(filter(None, rows[0])))}) was skipped."
        )
    # Rows of empty cells between the header and the first filled row belong to the table.
    first_filled = records[start].line if start < len(records) else head[-1].line + 1
    above = [line for line in rules if line < first_filled] + [record.line for record in records[:start]]
    first_line = first_filled if found is None and above else max(above, default=0) + 1
    return Layout(distinct_names(header, source), rows[top:start], required, first_line)
