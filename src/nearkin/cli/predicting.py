"""`predict`: a stream of rows in, a stream of answers out."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.cli.inputs import check_output, find_columns, load_model, read_like
from nearkin.cli.terminal import note, say_json, working
from nearkin.files.write import write_csv, write_json, write_table
from nearkin.report.text import printable
from nearkin.report.wording import count
from nearkin.tables.arrow import is_text, to_arrow
from nearkin.tables.model import TableModel
from nearkin.tables.table import Table

_ANSWER_CELLS = 1_000_000
_ID_NAME = re.compile(r"(.*[\W_])?(?i:id|key|name|uuid)|.*[a-z]I[dD]")


class Doubts:
    """Counts, over all batches, the rows whose predictions deserve less trust."""

    def __init__(self) -> None:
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
                f"holds (first on {self._first_unfamiliar}). To mark them, use predict --unfamiliar."
            )


def _kept(batch: Table, model: TableModel, keep: tuple[str, ...]) -> dict[str, str]:
    """The columns to copy, each with the name to give it."""
    if keep == ("all",) and not batch.lookup("all"):
        return {name: name for name in batch.names}
    known = {batch.find(name): name for name in model.rows.names if batch.lookup(name)}
    unused = {column.name for column in model.columns if not column.used}
    identifiers = [column.name for column in model.columns if column.kind == "identifier"]
    asked = find_columns(batch, keep)

    def is_identifier(name: str) -> bool:
        if name not in known:
            return bool(_ID_NAME.fullmatch(name))
        return known[name] in (*identifiers, *model.settings.ignore) or (
            known[name] in unused and bool(_ID_NAME.fullmatch(known[name]))
        )

    return {name: known.get(name, name) for name in batch.names if name in asked or is_identifier(name)}


def _pieces(batches: Iterator[Table], width: int) -> Iterator[Table]:
    """Cut batches so that `width` answers for each row still take little memory."""
    step = 1 + _ANSWER_CELLS // width
    for batch in batches:
        for start in range(0, len(batch), step):
            yield batch if len(batch) <= step else batch.take(slice(start, start + step))


def _copied(batch: Table, name: str) -> Any:
    return pc.utf8_trim_whitespace(batch[name]) if is_text(batch[name]) else batch.texts(name)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Twelve digits: enough for any measurement, and free of tails such as 0.30000000000000004."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (11 - np.floor(np.log10(np.abs(values))))
        return np.where((scale >= 1) & (scale < 1e22), np.rint(values * scale) / scale, values)


def _labels(model: TableModel, prediction: Any) -> pa.Array:
    """Convert each class once, not once for each row."""
    positions = {label: position for position, label in enumerate(model.labels)}
    codes = np.fromiter(map(positions.__getitem__, prediction.values), np.int64)
    return to_arrow(model.labels).take(to_arrow(codes))


def _answers(model: TableModel, prediction: Any, probabilities: bool, unfamiliar: bool) -> dict[str, Any]:
    columns = {
        "prediction": _rounded(prediction.values) if model.classes is None else _labels(model, prediction)
    }
    if model.classes is not None and probabilities:
        shares = _rounded(prediction.probabilities).T
        columns |= {f"probability_{label}": share for label, share in zip(model.classes, shares, strict=True)}
    if prediction.lower is not None:
        columns |= {"lower": _rounded(prediction.lower), "upper": _rounded(prediction.upper)}
    if unfamiliar:
        columns["unfamiliar"] = prediction.unfamiliar
    return columns


def _coverage(model: TableModel, interval: float | None, probabilities: bool) -> float | None:
    if probabilities and model.classes is None:
        raise ValueError("This model predicts numbers, which have no probabilities. Try --interval 90.")
    if interval is None:
        return None
    if model.classes is not None:
        raise ValueError("This model predicts classes, which have no interval. Try --probabilities.")
    if not 0 < interval < 100:
        raise ValueError("--interval must be above 0 and below 100, such as 90.")
    return interval if interval < 1 else interval / 100


def predict(model: str, new: str, output: str | None, as_json: bool, **given: Any) -> None:
    output = None if output == "-" else output
    check_output(output, model, new)
    on_screen = output is None and sys.stdout.isatty()
    doubts = Doubts()
    with working("Predicting", show=not on_screen) as progress:
        fitted, _ = load_model(model)
        coverage = _coverage(fitted, given["interval"], given["probabilities"])
        source, batches = read_like(new, fitted.rows, fitted.target, given)

        def results() -> Iterator[pa.Table]:
            for batch in _pieces(batches, len(fitted.labels) if given["probabilities"] else 1):
                kept = _kept(batch, fitted, given["keep"])
                prediction = fitted.predict(batch, coverage, given["probabilities"])
                doubts.count(batch, prediction)
                answers = _answers(fitted, prediction, given["probabilities"], given["unfamiliar"])
                names = [f"{name} (input)" if name in answers else name for name in kept.values()]
                columns = [*(_copied(batch, name) for name in kept), *answers.values()]
                yield pa.Table.from_arrays([*map(to_arrow, columns)], [*names, *answers])
                progress(source.done)

        if output is not None:
            write_table(results(), output)
        else:
            screen: Any = SimpleNamespace(write=lambda text: sys.stdout.write(printable(text, keep="\n")))
            (write_json if as_json else write_csv)(results(), screen if on_screen else sys.stdout)
    notes = [*source.notes, *doubts.messages()]
    for message in notes:
        note(message)
    if output is not None and as_json:
        say_json({"rows": doubts.rows, "output": output, "unfamiliar": doubts.unfamiliar, "notes": notes})
    elif output is not None:
        note(f"Wrote {count(doubts.rows, 'prediction')} to {output}.")
