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
from nearkin.files.source import Source
from nearkin.files.writers.delimited import write_csv
from nearkin.files.writers.json import write_json
lazy from nearkin.files.writers.excel import write_excel
lazy from nearkin.files.writers.parquet import write_parquet


def write_table(
    batches: Iterable[pa.Table], path: str, like: Source | None = None, key: str = "predictions"
) -> None:
    """Write the whole file or none of it, in the format that its name asks for (else as CSV).

    `like` is the file that the table is a copy of, if it is one. A copy of a CSV file keeps its style.
    """
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xls", ".ods"):
        raise ValueError(f"Cannot write {suffix} files. Use .xlsx or .csv.")
    packed: Any = partial(gzip.GzipFile, "", "wb", 6) if name.endswith(".gz") else nullcontext
    with replacing(path) as draft, packed(draft) as file:
        text: Any = codecs.getwriter("utf-8")(file)
        if suffix in (".parquet", ".xlsx"):
            (write_parquet if suffix == ".parquet" else write_excel)(batches, file)
        elif suffix == ".json":
            write_json(batches, text, key if like is None else "data")
        else:
            like = like if like and like.parted_by else None
            own = like.parted_by if like and like.parted_by in (";", "|", "\t") else None
            write_csv(batches, text, "\t" if suffix == ".tsv" else own or ",", like)
