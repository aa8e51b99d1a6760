"""A file's rows of text, and the little that finding a table among them needs to know about a cell."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.files.source import Source, check_width, excerpt
from nearkin.tables.arrow import as_text, matches
from nearkin.tables.columns.cells import GAPS, QUANTITY_GAPS
from nearkin.tables.table import Table, name_key

QUANTITY = r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d\s.,:/'+TZeE-]*[%)$€£¥]?"  # noqa: RUF001
GAP = "(?i:" + "|".join([*map(re.escape, (*GAPS, *QUANTITY_GAPS)), "none", "#[a-z/0]+[!?]"]) + ")"
_is_quantity, _is_gap = re.compile(QUANTITY).fullmatch, re.compile(GAP).fullmatch


class Record(NamedTuple):
    line: int
    cells: list[str]


def is_quantity(cell: str) -> bool:
    """Whether a cell looks like a number, date or time, and so unlike a name."""
    return _is_quantity(cell) is not None


def is_gap(cell: str) -> bool:
    return _is_gap(cell) is not None


def blank(column: pa.Array) -> np.ndarray:
    return ~matches(as_text(column), r"\S")


def count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


@lru_cache(1)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(name_key, names)) - {""}


def count_expected(cells: Iterable[str], expected: tuple[str, ...]) -> int:
    return len(_keys(expected).intersection(map(name_key, set(cells)))) if expected else 0


def distinct_names(header: list[str], source: Source | None = None) -> list[str]:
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
    if repeated and source:
        source.notes.append(f"Repeated column names got their position added, as in {excerpt(repeated[0])}.")
    return list(names)


def ragged(place: str, cells: int, expected: int) -> ValueError:
    return ValueError(
        f"{place} has {cells} cell{'s' * (cells != 1)}, but the table has {expected} "
        f"column{'s' * (expected != 1)}. "
        "Give each row one cell per column, and put quotes around text that holds the separator"
    )


def gather(records: Iterable[Record], names: list[str]) -> Iterator[Table]:
    """Turn records into batches. Cells that a short record lacks become nulls."""
    width = len(names)
    for batch in batched(records, max(100, 500_000 // width), strict=False):
        grid = np.full((len(batch), width), None, dtype=object)
        for row, (line, cells) in zip(grid, batch, strict=True):
            if len(cells) > width and "".join(cells[width:]).strip():
                raise ragged(f"line {line}", len(cells), width)
            row[: len(cells)] = cells[:width]
        yield Table(names, grid.T, np.array([record.line for record in batch]))
