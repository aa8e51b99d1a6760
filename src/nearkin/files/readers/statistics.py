"""SPSS, Stata and SAS files, with their value labels."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, Literal

import numpy as np
import pyarrow as pa

from nearkin.files.layout.records import QUANTITY
from nearkin.files.readers.arrow import typed_tables
from nearkin.files.source import Source
from nearkin.tables.arrow import TEXT, as_text, matches, to_arrow
from nearkin.tables.table import Table


def _labels_count(name: str, values: list[object], labels: Mapping[object, str], source: Source) -> bool:
    """Whether labels stand for a column's values, and do not merely mark a few, such as a scale's ends."""
    if source.like is not None and (known := source.like.lookup(name)):
        texts = as_text(source.like[known][:1000]).drop_null()
        return not matches(texts, f"^({QUANTITY})?$").all() or {*texts.to_pylist()} <= {*labels.values()}
    filled = [value for value in values if value is not None and value == value and value != ""]
    return sum(value in labels for value in filled) >= 0.95 * len(filled)


def _labelled(values: list[object], labels: Mapping[object, str], ordered: bool) -> pa.Array:
    texts = as_text(to_arrow(values)).to_pylist()
    cells = [labels.get(value, text) or None for value, text in zip(values, texts, strict=True)]
    in_order = sorted(labels, key=lambda code: (isinstance(code, str), code))
    levels = {
        level: i for i, level in enumerate(dict.fromkeys([*map(labels.get, in_order), *cells])) if level
    }
    positions = {level: i for i, level in enumerate(levels)}
    codes = np.array([positions.get(cell, -1) for cell in cells], np.int32)
    return pa.DictionaryArray.from_arrays(codes, pa.array(levels, TEXT), mask=codes < 0, ordered=ordered)


def _catalogue(pyreadstat: ModuleType, source: Source) -> Mapping[str, Mapping[object, str]]:
    """SAS keeps value labels in a file of their own."""
    data = Path(source.path)
    for path in (data.with_name(f"{data.stem}.sas7bcat"), data.with_name("formats.sas7bcat")):
        if path.is_file():
            return pyreadstat.read_sas7bcat(path, source.encoding, output_format="dict")[1].value_labels
    return {}


def read_statistics(
    kind: Literal["sav", "dta", "sas7bdat", "xport"], stream: BinaryIO, source: Source
) -> Iterator[Table]:
    try:
        pyreadstat = import_module("pyreadstat")
    except ImportError:
        raise ValueError(
            "SPSS, Stata and SAS files need one more library: install 'nearkin[stats]'"
        ) from None
    try:
        data, about = getattr(pyreadstat, f"read_{kind}")(
            stream, encoding=source.encoding, output_format="dict"
        )
        formats = _catalogue(pyreadstat, source) if kind == "sas7bdat" else about.value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None

    def column(name: str, values: list[object]) -> pa.Array:
        labels = formats.get(about.variable_to_label.get(name))
        if labels and _labels_count(name, values, labels, source):
            return _labelled(values, labels, about.variable_measure.get(name) == "ordinal")
        return to_arrow(values)

    batch = pa.record_batch([column(name, list(values)) for name, values in data.items()], list(data))
    return typed_tables(batch.schema, [batch], source)
