"""JSON."""

import json
from collections.abc import Iterable
from typing import TextIO

import pyarrow as pa

from nearkin.files.writers.copied import as_texts


def write_json(batches: Iterable[pa.Table], file: TextIO, key: str = "predictions") -> None:
    """Write to a text file one object, with the list of records under `key` and its length `rows`."""
    rows = 0
    for batch in batches:
        file.write(", " if rows else f'{{"{key}": [')
        file.write(json.dumps(as_texts(batch, keep_lists=True).to_pylist(), default=str)[1:-1])
        rows += len(batch)
    file.write(f'], "rows": {rows}}}\n')
