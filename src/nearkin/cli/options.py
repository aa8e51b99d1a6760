"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _all(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _choice(*names: str, choices: str, help: str) -> Callable[[Any], Any]:
    return click.option(*names, type=click.Choice(choices.split(), case_sensitive=False), help=help)


def _separator(context: Any, parameter: Any, value: str | None) -> str | None:
    if value is not None and (
        len(value := _SEPARATOR_NAMES.get(value.lower(), value)) != 1 or value in '"\r\n'
    ):
        raise click.BadParameter("give one character, or 'tab' or 'space'.")
    return value


def _kinds(context: Any, parameter: Any, values: tuple[str, ...]) -> dict[str, Any] | None:
    kinds: dict[str, Any] = {}
    for value in values:
        name, _, kind = value.rpartition("=")
        if not name:
            raise click.BadParameter(f"{value!r} should look like COL=KIND.")
        kinds[name] = kind.split(",") if "," in kind else kind
    return kinds or None


def _class_weight(context: Any, parameter: Any, values: tuple[str, ...]) -> Any:
    if values in ((), ("balanced",)):
        return values[0] if values else None
    try:
        return {label: float(weight) for label, weight in (value.rsplit("=", 1) for value in values)}
    except ValueError:
        raise click.BadParameter("give 'balanced', or LABEL=NUMBER once for each class.") from None


def percents(context: Any, parameter: Any, value: str | None) -> tuple[float, ...]:
    """Percentages with commas between them. If all are below 1, they are shares."""
    try:
        levels = dict.fromkeys(float(item.removesuffix("%")) for item in value.split(",")) if value else {}
    except ValueError:
        levels = {-1.0: None}
    if not all(0 < level < 100 for level in levels):
        raise click.BadParameter("give percentages above 0 and below 100, such as 10,50,90.")
    return tuple(level * (100 if max(levels) < 1 else 1) for level in levels)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")

# Named as the fields of Source.
reading = _all(
    click.option(
        "--separator", callback=_separator, metavar="CHAR", help="What parts the cells of a text file."
    ),
    click.option("--encoding", metavar="NAME", help="A text file's encoding, such as utf-8 or cp1252."),
    click.option("--header/--no-header", default=None, help="Whether the columns have names."),
    click.option("--skip", type=click.IntRange(0), metavar="N", help="Skip the first N lines."),
    click.option("--sheet", metavar="NAME", help="The Excel sheet, by name or position."),
    click.option("--table", metavar="NAME", help="The table in a database, or the file in a ZIP archive."),
)

# Named as the fields of Settings.
spelling = _all(
    _choice("--decimal", choices=". ,", help="The decimal mark, where numbers such as 1.234 leave it open."),
    click.option("--day-first/--month-first", default=None, help="How to read dates such as 01/02/2024."),
)

# For every command that learns from a table.
learning = _all(
    click.option(
        "--ignore", multiple=True, metavar="COL", help="Leave columns out. Repeat, or list with commas."
    ),
    click.option(
        "--missing-value",
        "missing_values",
        multiple=True,
        metavar="[COL=]TEXT",
        help="A cell that means a gap, in one column or in all. Repeatable.",
    ),
    click.option(
        "--kind",
        "kinds",
        multiple=True,
        callback=_kinds,
        metavar="COL=KIND",
        help="Read a column as number, category, ordered, boolean, date, text, tags, embedding "
        "or identifier, "
        "or as levels: size=low,mid,high.",
    ),
    click.option(
        "--seed", "random_state", type=click.IntRange(0), metavar="N", help="Fixes all chance. Default 0."
    ),
)

training = _all(
    click.option(
        "-t", "--target", metavar="COL", help="The column to predict: its name, or position from 1."
    ),
    _choice("--task", choices="classification regression", help="Predict a class, or a number."),
    click.option(
        "--group", metavar="COL", help="Keep together the rows that share this, such as one patient's."
    ),
    click.option("--weight", metavar="COL", help="How much each row counts, such as a survey's weight."),
    click.option("--time", metavar="COL", help="Tune and score only on rows later than those learned from."),
    click.option(
        "-k", "--k", "n_neighbors", type=click.IntRange(1), metavar="N", help="How many neighbours vote."
    ),
    click.option(
        "--metric", metavar="NAME", help="The distance: manhattan, euclidean, gower, cosine and more."
    ),
    click.option("-p", "--p", "p", type=float, metavar="P", help="The power of the minkowski metric."),
    click.option("--weights", metavar="NAME", help="Vote weights, such as kriging, uniform or distance."),
    _choice("--tie-break", choices="nearest lowest random", help="Who wins a tied vote."),
    _choice(
        "--scaling", choices="auto standard minmax robust none", help="How numbers are brought to one scale."
    ),
    _choice(
        "--gaps", "missing", choices="auto impute neighbors exclude", help="What to do about empty cells."
    ),
    click.option(
        "--class-weight",
        multiple=True,
        callback=_class_weight,
        metavar="WEIGHT",
        help="'balanced' to favour rare classes, or LABEL=NUMBER. Repeatable.",
    ),
    click.option("--scoring", metavar="NAME", help="The score to tune for, such as balanced_accuracy."),
    click.option("--textbook", is_flag=True, help="Plain KNN: learn nothing and scale nothing."),
    learning,
)
