"""A table file: how the user asks for it to be read, and what reading it reveals."""

from dataclasses import dataclass, field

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

    # Set while reading.
    notes: list[str] = field(default_factory=list)
    named: bool = True  # False when the columns have only positions.
    target: str | None = None  # The column that the format itself marks as the answer.
    done: float = 0.0  # Share of the file read so far.

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def excerpt(text: str) -> str:
    """Quote the start of a user's text for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
