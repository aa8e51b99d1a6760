"""Parquet."""

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

import pyarrow.parquet


def write_parquet(batches: Iterable[pyarrow.Table], file: BinaryIO) -> None:
    first = next(batches := iter(batches))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)
