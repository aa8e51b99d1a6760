"""`predict`: a stream of rows in, a stream of answers out."""

import re
import sys
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.cli.inputs import Given, load_model, read_like
from nearkin.cli.outputs import check_output, table_with
from nearkin.cli.results import LINE, asked_columns, joined, kept_cells, send
from nearkin.cli.terminal import note, say_json, working
from nearkin.report.wording import count
from nearkin.tables.arrow import to_arrow
from nearkin.tables.model import TableModel
from nearkin.tables.table import Table

_ALL_PLACES = 22
_ANSWER_CELLS = 1_000_000
_ID_NAME = re.compile(r"(.*[\W_])?(?i:id|key|name|uuid)|.*[a-z]I[dD]")


class Doubts:
    """Counts, over all batches, the rows whose predictions deserve less trust."""

    def __init__(self, hint: bool) -> None:
        self._hint = " To mark them, add --unfamiliar." * hint
        self.rows = self.unfamiliar = 0
        self._first_unfamiliar = ""
        self._counts: Counter[tuple[str, str | None]] = Counter()
        self._messages: dict[tuple[str, str | None], str] = {}

    def count(self, batch: Table, prediction: Any) -> None:
        if prediction.unfamiliar.any() and not self.unfamiliar:
            self._first_unfamiliar = batch.place(int(prediction.unfamiliar.argmax()))
        self.rows += len(batch)
        self.unfamiliar += int(prediction.unfamiliar.sum())
        for finding in prediction.findings:
            self._counts[finding.kind, finding.column] += finding.count
            self._messages.setdefault((finding.kind, finding.column), finding.message)

    def messages(self) -> Iterator[str]:
        for key, message in self._messages.items():
            yield f"{count(self._counts[key], 'row')}: {message}"
        if self.unfamiliar:
            yield (
                f"{count(self.unfamiliar, 'row')} of {self.rows:,}: Unfamiliar, unlike any that the model "
                f"holds (first on {self._first_unfamiliar}).{self._hint}"
            )


def _kept(batch: Table, model: TableModel, keep: tuple[str, ...]) -> dict[str, str]:
    """The columns to copy, each with the name to give it."""
    asked = asked_columns(batch, keep)
    if {*batch.names} <= {*asked}:
        return {name: name for name in asked}
    known = {found: name for name in model.rows.names if (found := batch.lookup(name))}
    unused = {column.name for column in model.columns if not column.used}
    shown = {
        *model.settings.ignore,
        *(column.name for column in model.encoder.columns if column.identifies),
    }

    def is_identifier(name: str) -> bool:
        if name not in known:
            return bool(_ID_NAME.fullmatch(name))
        return known[name] in shown or (known[name] in unused and bool(_ID_NAME.fullmatch(known[name])))

    chosen = {*asked, *filter(is_identifier, batch.names)}
    return {
        name: known.get(name, name)
        for name in [*[LINE] * (LINE not in batch.names), *batch.names]
        if name in chosen
    }


def _apart(name: str, answers: Container[str], others: Container[str]) -> str:
    """A copied column's name, changed if an answer has it."""
    if name not in answers:
        return name
    while (name := f"{name} (input)") in others:
        pass
    return name


def _pieces(batches: Iterator[Table], width: int) -> Iterator[Table]:
    """Cut batches so that `width` answers for each row still take little memory."""
    step = 1 + _ANSWER_CELLS // width
    for batch in batches:
        for start in range(0, len(batch), step):
            yield batch if len(batch) <= step else batch.take(slice(start, start + step))


def _rounded(values: np.ndarray, places: int) -> np.ndarray:
    """Six digits, or `places` after the point if that is more. Never over twelve, which would show noise."""
    with np.errstate(all="ignore"):
        size = np.floor(np.log10(np.abs(values)))
        scale = 10.0 ** np.clip(places, 5 - size, 11 - size)
        return np.where((scale >= 1) & (scale < 1e22), np.rint(values * scale) / scale, values)


def _places(model: TableModel) -> int:
    """The digits after the point that the training answers support. Textbook answers keep all of theirs."""
    if model.settings.textbook:
        return _ALL_PLACES
    if model.classes is not None:
        return 6
    answers = model.y[:: 1 + len(model) // 1000]
    own = (n for n in range(_ALL_PLACES) if np.allclose(np.round(answers, n), answers, rtol=1e-14, atol=0))
    return next(own, _ALL_PLACES)


def _shares(probabilities: np.ndarray, places: int) -> np.ndarray:
    """Rounded so that each row still adds up to 1."""
    if places == _ALL_PLACES:
        return _rounded(probabilities, places)
    shares = np.round(probabilities, places)
    shares[np.arange(len(shares)), shares.argmax(axis=1)] += 1 - shares.sum(axis=1)
    return np.round(shares, places)


def _labels(model: TableModel, prediction: Any) -> pa.Array:
    """Convert each class once, not once for each row."""
    positions = {label: position for position, label in enumerate(model.labels)}
    codes = np.fromiter(map(positions.__getitem__, prediction.values), np.int64)
    return to_arrow(model.labels).take(to_arrow(codes))


def _answers(model: TableModel, prediction: Any, given: Given) -> dict[str, Any]:
    places = _places(model)
    columns = {
        "prediction": _rounded(prediction.values, places)
        if model.classes is None
        else _labels(model, prediction)
    }
    if model.classes is not None and given["probabilities"]:
        shares = _shares(prediction.probabilities, places).T
        columns |= {f"probability_{label}": share for label, share in zip(model.classes, shares, strict=True)}
    if prediction.lower is not None:
        columns |= {"lower": _rounded(prediction.lower, places), "upper": _rounded(prediction.upper, places)}
    for position, level in enumerate(given["quantiles"]):
        columns[f"quantile_{level:g}"] = _rounded(prediction.quantiles[:, position], places)
    if given["unfamiliar"]:
        columns["unfamiliar"] = prediction.unfamiliar
    return columns


def _coverage(model: TableModel, interval: float | None, probabilities: bool) -> float | None:
    if probabilities and model.classes is None:
        raise ValueError(
            "This model predicts numbers, which have no probabilities."
            + " Try --interval 90." * (interval is None)
        )
    if interval is None:
        return None
    if model.classes is not None:
        raise ValueError(
            "This model predicts classes, which have no interval."
            + " Try --probabilities." * (not probabilities)
        )
    if not 0 < interval < 100:
        raise ValueError("--interval must be above 0 and below 100, such as 90.")
    return interval if interval < 1 else interval / 100


def predict(model: str, new: str, output: str | None, as_json: bool, **given: Any) -> None:
    output = None if output == "-" else output
    check_output(output, table_with("a table of predictions", "prediction"), model, new)
    on_screen = output is None and sys.stdout.isatty()
    doubts = Doubts(hint=not given["unfamiliar"])
    with working("Predicting", show=not on_screen) as progress:
        fitted, _ = load_model(model)
        coverage = _coverage(fitted, given["interval"], given["probabilities"])
        levels = [percent / 100 for percent in given["quantiles"]] or None
        if levels and fitted.classes is not None:
            raise ValueError("This model predicts classes, which have no quantiles.")
        source, batches = read_like(new, fitted.rows, fitted.target, given)

        def results() -> Iterator[pa.Table]:
            kept = None
            for batch in _pieces(batches, len(fitted.labels) if given["probabilities"] else 1):
                kept = _kept(batch, fitted, given["keep"]) if kept is None else kept
                prediction = fitted.predict(batch, coverage, given["probabilities"], levels)
                doubts.count(batch, prediction)
                answers = _answers(fitted, prediction, given)
                names = {own: _apart(name, answers, kept.values()) for own, name in kept.items()}
                yield joined(kept_cells(batch, names, source, fitted.encoder.columns), answers)
                progress(source.done)

        send(results(), output, as_json)
    notes = [*source.notes, *doubts.messages()]
    for message in notes:
        note(message)
    if output is not None and as_json:
        say_json({"rows": doubts.rows, "output": output, "unfamiliar": doubts.unfamiliar, "notes": notes})
    elif output is not None:
        note(f"Wrote {count(doubts.rows, 'prediction')} to {output}.")
