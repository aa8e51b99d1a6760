"""Arrow's own files, Feather among them, and what all formats with Arrow's types need."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.files.layout.records import distinct_names
from nearkin.files.source import Source
from nearkin.tables.table import Table


def batch_rows(columns: int) -> int:
    return max(100, 1_000_000 // max(1, columns))


def _plain(column: pa.Array) -> pa.Array:
    """Few of Arrow's functions take its views."""
    return column.cast(pa.binary()) if pa.types.is_binary_view(column.type) else column


def typed_tables(schema: pa.Schema, batches: Iterable[pa.RecordBatch], source: Source) -> Iterator[Table]:
    """Number the rows, and leave out the positions that pandas stores for a frame's unnamed index."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    unnamed = {
        name for name in index if str(name).startswith("__index_level_") and name not in source.expected
    }
    kept = [position for position, name in enumerate(schema.names) if name not in unnamed]
    names, line, step = distinct_names([schema.names[i] for i in kept], source), 1, batch_rows(len(kept))
    source.typed = True
    for batch in batches:
        batch.validate(full=True)
        for start in range(0, len(batch), step):
            part = batch.slice(start, step)
            yield Table(names, (_plain(part[i]) for i in kept), np.arange(line, line := line + len(part)))


def read_feather(stream: BinaryIO, source: Source) -> Iterator[Table]:
    file = pa.ipc.open_file(stream)
    return typed_tables(file.schema, map(file.get_batch, range(file.num_record_batches)), source)


def read_arrow_stream(stream: BinaryIO, source: Source) -> Iterator[Table]:
    file = pa.ipc.open_stream(stream)
    return typed_tables(file.schema, file, source)
