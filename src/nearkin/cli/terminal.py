"""Results go to standard output; notes and progress go to standard error."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

lazy from rich import console, progress

from nearkin.report.text import printable, shorten, width
lazy from nearkin.kernels.runtime.compiling import on_first_compile

_FIGURE = str.maketrans("", "", "0123456789.,%+-e ")


def _write(text: str, stream: TextIO, indent: str = "") -> None:
    text = printable(text)
    if stream.isatty():
        columns = min(shutil.get_terminal_size().columns, 110) - 1
        text = textwrap.fill(text, max(columns, 20), subsequent_indent=indent, break_on_hyphens=False)
    print(text, file=stream)


def say(text: str = "") -> None:
    _write(text, sys.stdout, "  " * text.startswith("- "))


def note(text: str) -> None:
    _write(text, sys.stderr)


def say_list(title: str, items: Iterable[str]) -> None:
    for number, item in enumerate(items):
        if number == 0:
            say()
            say(title)
        say(f"- {item}")


def say_json(value: Any) -> None:
    print(
        json.dumps(
            value, indent=2, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
        )
    )


def say_grid(
    header: list[str],
    rows: list[list[str]],
    limit: int = 32,
    most: int = 40,
    hint: str = "--json lists them all",
) -> None:
    """Print aligned columns, with figures to the right. The last column is never shortened."""
    cells = [
        [*(shorten(cell, limit) for cell in row[:-1]), printable(row[-1])] for row in [header, *rows[:most]]
    ]
    columns = list(zip(*cells, strict=True))
    widths = [max(map(width, column)) for column in columns]
    figures = [
        i > 0 and not "".join(c[1:]).replace("to", "").translate(_FIGURE) for i, c in enumerate(columns)
    ]
    print()
    for row in cells:
        padded = (
            " " * (size - width(cell)) + cell if right else cell + " " * (size - width(cell))
            for cell, size, right in zip(row, widths, figures, strict=True)
        )
        print("  ".join(padded).rstrip())
    if len(rows) > most:
        print(f"...and {len(rows) - most:,} more ({hint})")


@contextmanager
def working(task: str, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Show a progress bar on a terminal, and say why a first run is slow. Yields the bar's setter."""
    with on_first_compile(
        lambda: note("Compiling for this computer. It takes a few seconds, only the first time.")
    ):
        if not (show and sys.stderr.isatty()):
            yield lambda share: None
            return
        columns = (task, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
        screen = console.Console(stderr=True)
        with progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
            job = bar.add_task(task, total=None)
            yield lambda share: bar.update(job, total=1, completed=share)
