"""CSV and TSV."""

from collections.abc import Iterable
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.source import Source
from nearkin.files.writers.copied import as_texts
from nearkin.tables.arrow import as_text, is_number, matches, to_arrow

_FORMULA = r"(?s)^[\t\r]|^\s*[-+=@].*\S"
_NUMBER = r"^\s*[-+][0-9.,]+([eE][-+]?[0-9]+)?%?\s*$"


def _defused(column: pa.Array) -> pa.Array:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    texts = as_text(column)
    if is_number(column) or not (risky := matches(texts, _FORMULA)).any():
        return texts
    marked = pc.binary_replace_slice(texts, 0, 0, "'")
    return pc.if_else(to_arrow(risky & ~matches(texts, _NUMBER)), marked, texts)


def _quoted(texts: pa.Array, separator: str) -> pa.Array:
    if not matches(texts, f'[{separator}"\r\n]').any():
        return texts
    doubled = pc.replace_substring(texts, '"', '""')
    return pc.replace_substring_regex(doubled, f'(?s)^.*[{separator}"\r\n].*$', r'"\0"')


def write_csv(
    batches: Iterable[pa.Table], file: TextIO, separator: str = ",", like: Source | None = None
) -> None:
    """Write to a text file. Arrow's own writer would quote every text, and the csv module is far slower.

    A copy that is to be `like` a file of text has that file's headings, and its cells gain no apostrophe.
    """

    def cells(column: pa.Array) -> pa.Array:
        return _quoted(_defused(column) if like is None else as_text(column), separator)

    for number, batch in enumerate(map(as_texts, batches)):
        columns = [cells(to_arrow(column)) for column in batch.columns]
        lines = pc.binary_join_element_wise(*columns, to_arrow([separator])[0], null_handling="replace")
        for row in () if number else [batch.column_names] if like is None else like.headings:
            file.write(separator.join(cells(to_arrow(row[: len(columns)])).to_pylist()) + "\n")
        file.write("\n".join([*(line or '""' for line in lines.to_pylist()), ""]))
