"""`similar`: for each row of a table, the rows most like it."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.cli.inputs import find_column, find_columns, read_data, read_like
from nearkin.cli.outputs import check_output, table_with
from nearkin.cli.results import LINE, asked_columns, joined, kept_cells, send
from nearkin.cli.terminal import note, say_json, working
from nearkin.files.source import Source
from nearkin.report.wording import count
from nearkin.tables.matching.matcher import Matcher, Matches
from nearkin.tables.table import Finding, Table

_OWN = ("row", "rank", "match", "distance")


class _Side(NamedTuple):
    """The rows that ask, or those that are found."""

    table: Table
    source: Source
    names: dict[str, str]  # The columns to copy, each with the name to give it.


def _kept(asked: Table, stored: Table, keep: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """A column that both tables have is copied twice: under its name, and as match_NAME."""
    both = Table(
        names := [*stored.names, *(each for each in asked.names if not stored.lookup(each))],
        [[]] * len(names),
    )
    own, found = {}, {}
    for name in asked_columns(both, keep):
        is_line = name == LINE and not both.lookup(LINE)
        if in_asked := name if is_line else asked.lookup(name):
            own[in_asked] = f"{name} (input)" if name in _OWN else name
        if is_line or stored.lookup(name):
            found[name] = f"match_{name}" if in_asked or name in _OWN else name
    return own, {name: f"{new} (match)" if new in own.values() else new for name, new in found.items()}


def _pairs(matches: Matches, within: float, asked: _Side, first: int, before: int, stored: _Side) -> pa.Table:
    """`matches` are for the rows of `asked` from `first` on. Its file has `before` rows before it."""
    rows, ranks = np.nonzero((matches.ids >= 0) & (matches.distances <= within))
    ids, distances = matches.ids[rows, ranks], matches.distances[rows, ranks].round(6)
    own = dict(zip(_OWN, (before + first + rows + 1, ranks + 1, ids + 1, distances), strict=True))
    copies = (
        kept_cells(_columns(side).take(positions), side.names, side.source)
        for side, positions in ((asked, first + rows), (stored, ids))
        if side.names
    )
    return joined(own, *copies)


def _columns(side: _Side) -> Table:
    return side.table.select(
        [name for name in side.table.names if name in side.names] or side.table.names[:1]
    )


def similar(data: str, to: str | None, output: str | None, as_json: bool, k: int, **given: Any) -> None:
    output = None if output == "-" else output
    check_output(output, table_with("a table of matches", *_OWN), data, to)
    pairs = rows = 0
    with working("Matching", show=output is not None or not sys.stdout.isatty()) as progress:
        table, source, settings = read_data(data, given)
        same = find_columns(table, given["same"])
        weights = {find_column(table, name): weight for name, weight in given["weights_by_column"].items()}
        asking, batches = (source, iter([table])) if to is None else read_like(to, table, None, given)
        head = next(batches)
        lacking = [
            name for name in table.names if not head.lookup(name) and name not in (*same, *settings.ignore)
        ]
        if len(lacking) == len(table.names):
            raise ValueError(f"{asking.name} and {source.name} have no column in common.")
        if to is None and len(table) < 2:
            raise ValueError(f"{source.name} has only one row. To match other rows against it, use --to.")
        settings = replace(settings, column_weights=weights, ignore=(*settings.ignore, *lacking))
        matcher, own, found = Matcher.of(table, settings, same), *_kept(head, table, given["keep"])
        stored, k, noticed = _Side(table, source, found), min(k, len(table) - (to is None)), list[Finding]()

        def results() -> Iterator[pa.Table]:
            nonlocal pairs, rows
            reached = 0.0
            for batch in chain([head], batches):
                asked, done = _Side(batch, asking, own), 0
                start, reached = reached, 1.0 if to is None else asking.done
                for matches in matcher.each_batch(None if to is None else batch, k, exact=given["exact"]):
                    lines = _pairs(matches, given["within"], asked, done, rows, stored)
                    pairs, done = pairs + len(lines), done + len(matches.ids)
                    noticed.extend(matches.findings if to else ())
                    progress(start + (reached - start) * done / len(batch))
                    if len(lines):
                        yield lines
                rows += len(batch)
            if not pairs:
                yield lines

        send(results(), output, as_json, "matches")
    notes = [
        *(asking.notes if to else ()),
        *{each[:2]: each.message for each in matcher.findings + noticed}.values(),
    ]
    if not given["exact"] and matcher.may_miss:
        notes.append(
            "Rows were looked up by their rarer words, which can miss a loose match. --exact misses none."
        )
    if lacking:
        notes.append(f"Left out, since {asking.name} lacks them: {', '.join(map(repr, lacking))}.")
    for message in notes:
        note(message)
    if output is not None and as_json:
        say_json({"rows": rows, "pairs": pairs, "output": output, "notes": notes})
    elif output is not None:
        note(f"Wrote {count(pairs, 'pair')} for {count(rows, 'row')} to {output}.")
