"""CSV and TSV."""

from collections.abc import Iterable
from functools import partial
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables.arrow import as_text, matches, to_arrow

_FORMULA = r"(?s)^[\t\r]|^\s*[-+=@].*\S"
_NUMBER = r"^\s*[-+][0-9.,]+([eE][-+]?[0-9]+)?%?\s*$"


def _cells(column: pa.Array, separator: str) -> pa.Array:
    """A column as CSV cells. An apostrophe goes before text that a spreadsheet would run as a formula."""
    texts = as_text(column)
    if pa.types.is_floating(column.type):
        return texts
    risky = matches(texts, _FORMULA)
    if risky.any():
        marked = pc.binary_replace_slice(texts, 0, 0, "'")
        texts = pc.if_else(to_arrow(risky & ~matches(texts, _NUMBER)), marked, texts)
    if matches(texts, f'[{separator}"\r\n]').any():
        doubled = pc.replace_substring(texts, '"', '""')
        texts = pc.replace_substring_regex(doubled, f'(?s)^.*[{separator}"\r\n].*$', r'"\0"')
    return texts


def write_csv(batches: Iterable[pa.Table], file: TextIO, separator: str = ",") -> None:
    """Write to a text file. Arrow's own writer would quote every text, and the csv module is far slower."""
    for number, batch in enumerate(batches):
        columns = [_cells(column.combine_chunks(), separator) for column in batch.columns]
        lines = pc.binary_join_element_wise(*columns, to_arrow([separator])[0], null_handling="replace")
        if number == 0:
            file.write(separator.join(_cells(to_arrow(batch.column_names), separator).to_pylist()) + "\n")
        file.write("\n".join([*lines.to_pylist(), ""]))


write_tsv = partial(write_csv, separator="\t")
