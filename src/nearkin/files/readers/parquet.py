"""Parquet, whose columns keep their types."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow.parquet

from nearkin.files.layout import distinct_names
from nearkin.files.source import Source
from nearkin.tables.table import Table


def read_parquet(stream: BinaryIO, source: Source) -> Iterator[Table]:
    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
    names, start = distinct_names(file.schema_arrow.names, source), 1
    for batch in file.iter_batches(batch_size=max(100, 1_000_000 // max(1, len(names)))):
        batch.validate(full=True)
        yield Table(names, batch.columns, np.arange(start, start := start + len(batch)))
