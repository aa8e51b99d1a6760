"""Write a table in the format that a file's name asks for."""

import codecs
import gzip
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from nearkin.files.atomic import replacing
from nearkin.files.writers.delimited import write_csv, write_tsv
from nearkin.files.writers.json import write_json
lazy from nearkin.files.writers.excel import write_excel
lazy from nearkin.files.writers.parquet import write_parquet


def write_table(batches: Iterable[pa.Table], path: str) -> None:
    """Write the whole file or none of it, in the format that its name asks for (else as CSV)."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xls", ".ods"):
        raise ValueError(f"Cannot write {suffix} files. Use .xlsx or .csv.")
    packed: Any = partial(gzip.GzipFile, "", "wb", 6) if name.endswith(".gz") else nullcontext
    with replacing(path) as draft, packed(draft) as file:
        if suffix in (".parquet", ".xlsx"):
            (write_parquet if suffix == ".parquet" else write_excel)(batches, file)
        else:
            write: Any = {".json": write_json, ".tsv": write_tsv}.get(suffix, write_csv)
            write(batches, codecs.getwriter("utf-8")(file))
