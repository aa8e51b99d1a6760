"""One HTML page, with nothing outside it, that shows an evaluation."""

import base64
import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from nearkin import __version__
from nearkin.evaluation.held_out import Evaluation
from nearkin.files.atomic import replacing
from nearkin.report import plots, wording
from nearkin.report.canvas import render
from nearkin.report.text import printable, shorten


def _data_url(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(figure, "svg")).decode()


def _visible(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def write_report(
    evaluation: Evaluation, path: str | os.PathLike[str], source: str = "a table", notes: Sequence[str] = ()
) -> None:
    """Write the result of `evaluate` to `path`, as one HTML page that needs nothing outside it.

    `source` names the table, and `notes` are listed with the evaluation's findings.
    """
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_url=_data_url, shorten=shorten)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        evaluation=evaluation,
        model=evaluation.model,
        source=Path(source).name,
        notes=[*(finding.message for finding in evaluation.findings), *notes],
        plots=plots,
        wording=wording,
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode())
