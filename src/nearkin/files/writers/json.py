"""JSON."""

import json
from collections.abc import Iterable
from typing import TextIO

import pyarrow as pa


def write_json(batches: Iterable[pa.Table], file: TextIO) -> None:
    """Write to a text file one object, with the list `predictions` and its length `rows`."""
    rows = 0
    for batch in batches:
        file.write(", " if rows else '{"predictions": [')
        file.write(json.dumps(batch.to_pylist(), default=str)[1:-1])
        rows += len(batch)
    file.write(f'], "rows": {rows}}}\n')
