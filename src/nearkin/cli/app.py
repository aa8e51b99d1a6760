"""The commands, their help, and how a mistake ends. Their work loads lazily, to keep --help quick."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from nearkin import __version__
from nearkin.cli import options
from nearkin.cli.stopping import stoppable
from nearkin.cli.terminal import note
lazy from nearkin.cli import evaluating, explaining, filling, models, predicting, similar


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  nearkin {line}" for line in lines)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=_examples(
        "evaluate flowers.csv --target species --report report.html",
        "fit flowers.csv --target species -o flowers.model",
        "predict flowers.model new.xlsx -o predictions.csv",
        "explain flowers.model new.xlsx --row 3",
    ),
)
@click.version_option(__version__, prog_name="nearkin", message="%(prog)s %(version)s")
def nearkin() -> None:
    """Predict a column of a table from the rows most like each row.

    Reads CSV, Excel, Parquet, JSON, SQLite and more. Give - as a table's name to read standard input.
    """


@nearkin.command(
    epilog=_examples(
        "evaluate flowers.csv --target species",
        "evaluate visits.xlsx --target outcome --group patient --report report.html",
        "evaluate sales.csv --target amount --time date --missing-value -999",
    )
)
@click.argument("data")
@options.training
@click.option("--test", metavar="FILE", help="Score on this table, not by cross-validation.")
@click.option("--folds", type=click.IntRange(2), metavar="N", help="Score all of N folds. Default: up to 5.")
@click.option("--report", metavar="FILE.html", help="Also write a page with pictures.")
@options.as_json
@options.reading
@options.spelling
def evaluate(**given: Any) -> None:
    """Measure how well a column can be predicted."""
    evaluating.evaluate(**given)


@nearkin.command(
    epilog=_examples(
        "fit flowers.csv --target species -o flowers.model",
        "fit houses.xlsx --target price --ignore address -k 7 -o houses.model",
    )
)
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@options.training
@options.as_json
@options.reading
@options.spelling
def fit(**given: Any) -> None:
    """Learn from a table, and save a model."""
    models.fit(**given)


@nearkin.command(
    epilog=_examples(
        "predict flowers.model new.csv --probabilities",
        "predict houses.model new.xlsx --interval 90 --keep address -o prices.xlsx",
    )
)
@click.argument("model")
@click.argument("new")
@click.option(
    "-o", "--output", metavar="FILE", help="Write .csv, .tsv, .xlsx, .parquet or .json. Default: print CSV."
)
@click.option("--probabilities", is_flag=True, help="Add each class's share of the vote.")
@click.option(
    "--interval", type=float, metavar="PERCENT", help="Add bounds that hold this many answers, such as 90."
)
@click.option(
    "--quantiles",
    callback=options.percents,
    metavar="PERCENTS",
    help="Add these quantiles, such as 10,50,90.",
)
@click.option("--unfamiliar", is_flag=True, help="Add a column that marks rows unlike any that were learned.")
@click.option("--keep", multiple=True, metavar="COL", help="Copy these columns too: or 'all', or 'line'.")
@options.as_json
@options.reading
@options.spelling
def predict(**given: Any) -> None:
    """Predict the answer for each row of a table."""
    predicting.predict(**given)


@nearkin.command(
    epilog=_examples("explain flowers.model new.csv", "explain flowers.model new.csv --row 3 --plot why.png")
)
@click.argument("model")
@click.argument("new")
@click.option(
    "--row",
    "rows",
    multiple=True,
    type=click.IntRange(1),
    metavar="N",
    help="A row, from 1. Default: the first 10.",
)
@click.option("--plot", metavar="FILE", help="Draw the row and its neighbours, as .png, .svg or .pdf.")
@options.as_json
@options.reading
@options.spelling
def explain(**given: Any) -> None:
    """Show the neighbours behind a prediction."""
    explaining.explain(**given)


@nearkin.command(epilog=_examples("add flowers.model more.csv", "add flowers.model more.csv --retune"))
@click.argument("model")
@click.argument("more")
@click.option("--retune", is_flag=True, help="Then make every choice afresh, from all stored rows.")
@options.as_json
@options.reading
@options.spelling
def add(**given: Any) -> None:
    """Add rows with known answers to a model."""
    models.add(**given)


@nearkin.command(epilog=_examples("info flowers.model"))
@click.argument("model")
@options.as_json
def info(**given: Any) -> None:
    """Describe a model and what it does with each column."""
    models.info(**given)


@nearkin.command(
    epilog=_examples(
        "fill survey.csv -o filled.csv", "fill houses.xlsx --column area --missing-value 0 -o filled.xlsx"
    )
)
@click.argument("data")
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="Write .csv, .tsv, .xlsx, .parquet or .json."
)
@click.option(
    "--column", "columns", multiple=True, metavar="COL", help="Fill only these columns. Default: all."
)
@options.learning
@options.as_json
@options.reading
@options.spelling
def fill(**given: Any) -> None:
    """Fill a table's gaps from its most similar rows."""
    filling.fill(**given)


def _weights(context: Any, parameter: Any, values: tuple[str, ...]) -> dict[str, float]:
    try:
        return {name: float(weight) for name, weight in (value.rsplit("=", 1) for value in values)}
    except ValueError:
        raise click.BadParameter("give COL=NUMBER, such as area=2.") from None


@nearkin.command(
    "similar",
    epilog=_examples(
        "similar sold.csv --to listed.csv -k 5 --same district --keep address,price",
        "similar customers.xlsx -k 1 --within 0.3 --keep name -o duplicates.xlsx",
    ),
)
@click.argument("data")
@click.option("--to", metavar="NEW", help="Match this table's rows against DATA. Default: DATA's own.")
@click.option(
    "-k", "--k", "k", type=click.IntRange(1), default=5, metavar="N", help="Matches for each row. Default 5."
)
@click.option("--same", multiple=True, metavar="COL", help="Match only rows that are equal in these columns.")
@click.option(
    "--weight",
    "weights_by_column",
    multiple=True,
    callback=_weights,
    metavar="COL=N",
    help="Weigh a column. Default 1.",
)
@click.option(
    "--within",
    type=click.FloatRange(0),
    default=float("inf"),
    metavar="D",
    help="List only pairs this near. Equal rows are at 0, unrelated ones near 1.",
)
@click.option("--keep", multiple=True, metavar="COL", help="Copy these columns of both rows, or 'all'.")
@click.option(
    "--exact", is_flag=True, help="Search text exactly among over 50,000 rows too. It is much slower."
)
@click.option(
    "-o", "--output", metavar="FILE", help="Write .csv, .tsv, .xlsx, .parquet or .json. Default: print CSV."
)
@options.learning
@options.as_json
@options.reading
@options.spelling
def find_similar(**given: Any) -> None:
    """Find each row's most similar rows, or its duplicates."""
    similar.similar(**given)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, or 1 for bad input, or 2 for bad usage."""
    try:
        status = nearkin.main(arguments, "nearkin", standalone_mode=False, windows_expand_args=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        note(
            f"Error: {error.filename}: {error.strerror}."
            if error.filename
            else f"Error: {error.strerror or error}."
        )
        return 1
    except MemoryError:
        note("Error: There is not enough memory for this table.")
        return 1
    except ValueError as error:
        note(f"Error: {error}")
        return 1
    return status or 0


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Redirected output is a file, and must lose no letter.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    # Importing and unloading the libraries would otherwise spend a tenth of a second looking for garbage.
    gc.set_threshold(200_000)
    with stoppable():
        status = run()
    gc.freeze()
    sys.exit(status)
