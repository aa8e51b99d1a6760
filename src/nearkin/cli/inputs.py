"""From what was typed on the command line to tables, settings and models."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from nearkin.cli.terminal import note
from nearkin.files.layout.records import is_quantity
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


def _missing_values(table: Table, given: Iterable[str]) -> tuple[str, ...] | dict[str | None, list[str]]:
    """Each item is TEXT, for every column, or COL=TEXT."""
    texts: dict[str | None, list[str]] = {}
    for item in given:
        cuts = [(item[:i], item[i + 1 :]) for i, letter in enumerate(item) if letter == "=" and i]
        named = next((cut for cut in cuts if table.lookup(cut[0])), None)
        if named is None and cuts and not any(item in table.texts(name) for name in table.names):
            named = cuts[0]
        column, text = (None, item) if named is None else (find_column(table, named[0]), named[1])
        texts.setdefault(column, []).append(text)
    return texts if texts.keys() - {None} else tuple(texts.get(None, ()))


def open_source(path: str, given: Given, **fixed: Any) -> Source:
    """A file, to be read as the options ask."""
    return Source(path, **_pick(given, Source), **fixed)


def settings_for(table: Table, given: Given) -> Settings:
    """The settings that the options ask for, with each column spelled as the table does."""
    chosen: Given = _pick(given, Settings) | {"ignore": find_columns(table, given.get("ignore", ()))}
    chosen["missing_values"] = _missing_values(table, given.get("missing_values", ()))
    if given.get("kinds"):
        chosen["kinds"] = {find_column(table, name): kind for name, kind in given["kinds"].items()}
    return Settings(**chosen)


def read_data(path: str, given: Given) -> tuple[Table, Source, Settings]:
    """Every row of a table that has no column to predict, its source, and the settings asked for."""
    table = read_table(source := open_source(path, given, every_row=True))
    for message in source.notes:
        note(message)
    return table, source, settings_for(table, given)


def read_training(path: str, given: Given) -> tuple[Table, Source, Given]:
    """The table, its source, and the target, settings, group, time and weight that the options ask for."""
    hints = tuple(name for name in [given["target"]] if name and not name.strip().isdecimal())
    source = open_source(path, given, expected=hints)
    table = read_table(source)
    for message in source.notes:
        note(message)
    if (asked := given["target"] or source.target) is None:
        names = ", ".join(table.names[:30]) + ", ..." * (len(table.names) > 30)
        raise ValueError(f"Say which column to predict, with --target. The columns are: {names}.")
    target = find_column(table, asked)
    splitting = {key: find_column(table, given[key]) for key in ("group", "time", "weight") if given[key]}
    return table, source, {"target": target, "settings": settings_for(table, given), **splitting}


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


def read_like(
    path: str, known: Table, target: str | None, given: Given, every_row: bool = True
) -> tuple[Source, Iterator[Table]]:
    """Batches of a table that should have the columns of `known`, perhaps without the target."""
    names = known.names
    unnamed = names == [f"column {i}" for i in range(1, len(names) + 1)]
    source = open_source(path, given, expected=tuple(names), every_row=every_row, like=known)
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
