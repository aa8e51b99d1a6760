"""Parquet."""

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

import pyarrow.parquet

from nearkin.files.writers.copied import with_types


def write_parquet(batches: Iterable[pyarrow.Table], file: BinaryIO) -> None:
    first = next(typed := (batch for batch, _ in with_types(batches, mixed=False)))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], typed):
            writer.write_table(batch)
