"""From what was typed on the command line to tables, settings and models."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from typing import Any

from nearkin.cli.terminal import note
from nearkin.files.layout import is_quantity
from nearkin.files.read import read_batches, read_table, without_margin
from nearkin.files.source import Source
from nearkin.saving.file import load_as_saved
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.table import Table

Given = dict[str, Any]  # A command's options, by name.


def _pick(given: Given, kind: Any) -> Given:
    return {
        f.name: given[f.name] for f in fields(kind) if given.get(f.name) is not None and f.name != "target"
    }


def check_output(path: str | None, *inputs: str | None) -> None:
    """Refuse, before any long work, a path that cannot be written or that is one of the inputs."""
    if path is None:
        return
    if os.path.isdir(path) or not path:
        raise ValueError(f"{path!r} is a folder. Give the name of a file to write.")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise ValueError(f"Cannot write {path}: there is no folder {folder}.")
    for name in filter(None, inputs):
        with suppress(OSError):
            if os.path.isfile(path) and os.path.samefile(path, sys.stdin.fileno() if name == "-" else name):
                raise ValueError(
                    f"{path} is also an input, and would be lost. Choose another name to write to."
                )


def find_column(table: Table, given: str) -> str:
    """A column by its name or else by its position, counted from 1."""
    if table.lookup(given) or not given.strip().isdecimal():
        return table.find(given)
    if not 1 <= int(given) <= len(table.names):
        raise ValueError(f"There is no column {int(given)}: positions run from 1 to {len(table.names)}.")
    return table.names[int(given) - 1]


def find_columns(table: Table, given: Iterable[str]) -> tuple[str, ...]:
    """Each item is a column, or several with commas between them."""
    names = (name for item in given for name in ([item] if table.lookup(item) else item.split(",")))
    return tuple(find_column(table, name) for name in names)


def read_training(path: str, given: Given) -> tuple[Table, Source, Given]:
    """The table, its source, and the target, settings, group and time that the options ask for."""
    hints = tuple(name for name in [given["target"]] if name and not name.strip().isdecimal())
    source = Source(path, expected=hints, **_pick(given, Source))
    table = read_table(source)
    for message in source.notes:
        note(message)
    if (asked := given["target"] or source.target) is None:
        names = ", ".join(table.names[:30]) + ", ..." * (len(table.names) > 30)
        raise ValueError(f"Say which column to predict, with --target. The columns are: {names}.")
    target = find_column(table, asked)
    chosen: Given = _pick(given, Settings) | {"ignore": find_columns(table, given["ignore"])}
    if given["kinds"]:
        chosen["kinds"] = {find_column(table, name): kind for name, kind in given["kinds"].items()}
    splitting = {key: find_column(table, given[key]) for key in ("group", "time") if given[key]}
    return (
        table,
        source,
        {"target": target, "settings": Settings(**chosen), **splitting},
    )


def load_model(path: str) -> tuple[TableModel, Any]:
    """The table model in a file, and the saved object that holds it."""
    saved = load_as_saved(path)
    model = getattr(saved, "model_", saved)
    if not isinstance(model, TableModel):
        raise ValueError(f"{path} holds a {type(saved).__name__}. The command line needs a table model.")
    return model, saved


def _by_position(batch: Table, layouts: list[list[str]], source: Source) -> list[str]:
    widths = (len(batch.names), len(without_margin(batch).names))
    for names in (names for width in widths for names in layouts if len(names) == width):
        return names
    expected = " or ".join(map(str, sorted({len(names) for names in layouts})))
    raise ValueError(
        f"Columns are matched by position when a table has no header, but {source.name} has "
        f"{widths[1]} of them, and not {expected}."
    )


def read_like(path: str, known: Table, target: str, given: Given) -> tuple[Source, Iterator[Table]]:
    """Batches of a table that should have the columns of `known`, perhaps without the target."""
    names = known.names
    unnamed = names == [f"column {i}" for i in range(1, len(names) + 1)]
    source = Source(path, expected=tuple(names), **_pick(given, Source))
    first = known.take(slice(1))
    if unnamed and source.header is None and not any(is_quantity(first.texts(name)[0]) for name in names):
        source.header = False  # Among words alone, a few rows cannot show that the first is not a header.

    def batches() -> Iterator[Table]:
        matched = None
        for number, batch in enumerate(read_batches(source)):
            if number == 0 and (not source.named or (unnamed and not any(map(batch.lookup, names)))):
                matched = _by_position(batch, [names, [name for name in names if name != target]], source)
            # --decimal and --day-first hold for this file, without becoming part of the model.
            spelling = batch.spelling._replace(day_first=given["day_first"], given_decimal=given["decimal"])
            own = matched or batch.names
            yield Table(own, batch.cells.columns[: len(own)], batch.lines, spelling)

    return source, batches()
