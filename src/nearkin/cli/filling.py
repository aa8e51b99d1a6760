"""`fill`: a table in, and the same table out with its gaps filled."""

from typing import Any

from nearkin.cli.inputs import find_columns, read_data
from nearkin.cli.outputs import check_output, table_with
from nearkin.cli.results import joined, kept_cells
from nearkin.cli.terminal import note, say, say_grid, say_json, working
from nearkin.files.atomic import is_stdout
from nearkin.files.write import write_table
from nearkin.report.wording import count, percent
from nearkin.tables.filling import Filling, Quality
from nearkin.tables.frames import with_fills


def _how_well(quality: Quality | None) -> str:
    if quality is None:
        return "not measured"
    if quality.measure == "accuracy":
        return f"{percent(quality.score)} right; the commonest value gets {percent(quality.baseline)}"
    return f"{max(quality.score, 0):.0%} of the variation explained; the mean explains none"


def fill(data: str, output: str, columns: tuple[str, ...], as_json: bool, **given: Any) -> None:
    with working("Filling") as progress:
        table, source, settings = read_data(data, given)
        check_output(output, table_with("a table with the same columns", *table.names), data)
        asked = find_columns(table, columns) or None
        filling = Filling.of(table, settings, only=asked, progress=lambda share: progress(share / 2))
        fills, summary = filling.fills(table, asked), dict[str, tuple[int, Quality | None]]()
        for column in filling.fillable(fills):
            progress((1 + len(summary) / len(fills)) / 2)
            summary[column.name] = len(fills[column.name][0]), filling.quality(column)
        names = {name: name for name in table.names}
        cells = kept_cells(with_fills(table, fills), names, source, filling.columns, trim=False)
        write_table([joined(cells)], output, like=source)
    left = filling.unfilled(asked)
    if as_json:
        filled = [
            {"column": name, "filled": cells, "held_out": quality and quality._asdict()}
            for name, (cells, quality) in summary.items()
        ]
        say_json({"rows": len(table), "output": output, "columns": filled, "not_filled": left})
        return
    tell = note if is_stdout(output) else say
    total = sum(cells for cells, _ in summary.values())
    tell(f"Filled {count(total, 'cell')} in {count(len(summary), 'column')}.")
    if summary and tell is say:
        rows = [[name, f"{cells:,}", _how_well(quality)] for name, (cells, quality) in summary.items()]
        say_grid(["column", "filled", "on known cells that were held out"], rows)
    for name, reason in left.items():
        note(f"The gaps in {name!r} stay: {reason}.")
    note(f"Wrote {count(len(table), 'row')} to {output}.")
