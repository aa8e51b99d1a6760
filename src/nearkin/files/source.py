"""A table file: how the user asks for it to be read, and what reading it reveals."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from nearkin.tables.table import Table

MAX_COLUMNS = 100_000


@dataclass
class Source:
    """`path` is a file's name, or "-" for standard input. Options left at None are worked out."""

    path: str
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    expected: tuple[str, ...] = ()  # Column names that the caller hopes for: they mark the header and sheet.
    table: str | None = None  # Which to read, of a database, an archive or a JSON object that has several.
    every_row: bool = False  # Keep totals and empty rows too, as when each row needs an answer.
    like: Table | None = None  # Rows read earlier, whose columns of codes should be read the same way now.

    # Set while reading.
    notes: list[str] = field(default_factory=list)
    named: bool = True  # False when the columns have only positions.
    parted_by: str | None = None  # The separator, if it is a file of delimited text.
    headings: list[list[str]] = field(default_factory=list)  # Its rows of names and units, as typed.
    typed: bool = False  # Whether the format gives cells their types, so that text is meant as text.
    target: str | None = None  # The column that the format itself marks as the answer.
    done: float = 0.0  # Share of the file read so far.

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def choose_table(names: list[str], source: Source) -> str:
    """The table that the user named, or else the only one."""
    if not names:
        raise ValueError("it holds no table")
    listed = ", ".join(map(excerpt, names[:20])) + ", ..." * (len(names) > 20)
    if source.table is None:
        if len(names) > 1:
            raise ValueError(f"it holds several tables. Choose one with --table: {listed}")
        return names[0]
    for short in (str, str.casefold, lambda name: PurePosixPath(name).stem.casefold()):
        if len(found := [name for name in names if short(name) == short(source.table)]) == 1:
            return found[0]
    raise ValueError(f"it has no table {source.table!r}, only {listed}")


def excerpt(text: str) -> str:
    """Quote the start of a user's text for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
