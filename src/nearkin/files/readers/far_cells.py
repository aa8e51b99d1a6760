"""Close the wide gaps in a workbook's sheets before it is opened.

The library that reads them takes 32 bytes for every place in the rectangle around a sheet's cells, so one
stray cell far from a small table would cost gigabytes.
"""

import io
import re
import zipfile
from functools import cache
from typing import BinaryIO, NamedTuple

import numpy as np

_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,7})["'][^>]*(?<!/)>""")
_PLACE = re.compile(rb"([A-Z]{1,3})?(\d{1,7})")
_PLACED = re.compile(rb"""(<(?:\w+:)?(?:c|row|mergeCell|dimension)\s[^>]*?\b(?:r|ref)=["'])([A-Z\d:]+)""")
_SPARE, _MOST_SPARE = 2_000_000, 10_000_000  # Empty places that are not worth closing, and that are refused.
_ROW_GAP, _COLUMN_GAP = 1000, 2


class Axis(NamedTuple):
    """The rows or columns in use, from 1, and where each goes. Both start with 0."""

    old: np.ndarray
    new: np.ndarray

    @classmethod
    def closing(cls, used: set[int], gap: int) -> Axis:
        old = np.array(sorted({0, *used}))
        return cls(old, np.minimum(np.diff(old, prepend=0), gap).cumsum())

    def moved(self, position: int) -> int:
        i = int(self.old.searchsorted(position, "right")) - 1
        room = self.new[i + 1] - self.new[i] - 1 if i + 1 < len(self.new) else 1
        return int(self.new[i] + min(position - self.old[i], room))

    def original(self, position: int) -> int:
        return Axis(self.new, self.old).moved(position)


@cache
def _number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _letters(number: int) -> bytes:
    return _letters((number - 1) // 26) + bytes([65 + (number - 1) % 26]) if number else b""


def _is_full(book: zipfile.ZipFile, sheet: zipfile.ZipInfo) -> bool:
    """Whether a sheet says that it is about as large as its cells. That spares a large one the search."""
    with book.open(sheet) as file:
        size = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
    return size is not None and 10 * _number(size[1]) * int(size[2]) < sheet.file_size > 1 << 20


def _closed(xml: bytes) -> tuple[bytes, Axis] | None:
    used_rows, used_columns, cells = set(), set(), 0
    for cell in _FILLED.finditer(xml):
        used_columns.add(_number(cell[1]))
        used_rows.add(int(cell[2]))
        cells += 1
    rows, columns = Axis.closing(used_rows, _ROW_GAP), Axis.closing(used_columns, _COLUMN_GAP)
    area = int(rows.new[-1] * columns.new[-1])
    if area > _MOST_SPARE + 100 * cells:
        raise ValueError(f"it has a sheet whose {cells:,} cells are scattered too widely to be a table")
    if rows.old[-1] * columns.old[-1] < area + _SPARE:
        return None

    def moved(place: re.Match[bytes]) -> bytes:
        column = _letters(max(1, columns.moved(_number(place[1])))) if place[1] else b""
        return b"%s%d" % (column, max(1, rows.moved(int(place[2]))))

    return _PLACED.sub(lambda tag: tag[1] + _PLACE.sub(moved, tag[2]), xml), rows


def without_gaps(stream: BinaryIO) -> tuple[BinaryIO, dict[int, Axis]]:
    """The workbook to open, and how the rows have moved in each changed sheet, by the sheet's last row."""
    if not zipfile.is_zipfile(stream):
        return stream, {}
    with zipfile.ZipFile(stream) as book:
        sheets = (part for part in book.infolist() if _SHEET.fullmatch(part.filename))
        found = {part.filename: _closed(book.read(part)) for part in sheets if not _is_full(book, part)}
        if not (changed := {name: sheet for name, sheet in found.items() if sheet}):
            return stream, {}
        with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
            for name in book.namelist():
                new.writestr(name, changed[name][0] if name in changed else book.read(name))
    copy.seek(0)
    return copy, {int(rows.new[-1]): rows for _, rows in changed.values()}
