"""Parquet, whose columns keep their types."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow.parquet

from nearkin.files.readers.arrow import batch_rows, typed_tables
from nearkin.files.source import Source
from nearkin.tables.table import Table


def read_parquet(stream: BinaryIO, source: Source) -> Iterator[Table]:
    # As nanoseconds, an INT96 time outside the years 1677 to 2262 would silently wrap around.
    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, coerce_int96_timestamp_unit="us")
    schema = file.schema_arrow
    return typed_tables(schema, file.iter_batches(batch_rows(len(schema))), source)
