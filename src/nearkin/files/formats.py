"""Choose a file's reader by its content, and not by its name."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from nearkin.files.readers.delimited import read_delimited
from nearkin.files.readers.libsvm import is_libsvm, read_libsvm
from nearkin.files.source import Source, choose_table
from nearkin.files.text import NOT_TEXT, REMARKS, Text
from nearkin.tables.table import Table
lazy from nearkin.files.readers import arff, arrow, excel, json, parquet, sqlite, statistics

# Each is keyed by how its files start. Readers are named inside functions, so that only the one in use loads.
_COMPRESSED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_BINARY: dict[bytes, Callable[[BinaryIO, Source], Iterator[Table]]] = {
    rb"PAR1\x15": lambda *file: parquet.read_parquet(*file),
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": lambda *file: excel.read_excel(*file),
    rb"ARROW1\0": lambda *file: arrow.read_feather(*file),
    rb"\xff{4}": lambda *file: arrow.read_arrow_stream(*file),
    rb"SQLite format 3\0": lambda *file: sqlite.read_sqlite(*file),
    rb"\$FL[23]@": lambda *file: statistics.read_statistics("sav", *file),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": lambda *file: statistics.read_statistics("dta", *file),
    rb"\0{12}\xc2\xea\x81\x60": lambda *file: statistics.read_statistics("sas7bdat", *file),
    rb"HEADER RECORD\*{7}LIB": lambda *file: statistics.read_statistics("xport", *file),
}
_WRAPPINGS = 3
_TABLE_NAME = re.compile(
    r"(?i).*\.(csv|tsv|tab|data?|xls\w?|ods|parquet|feather|arff|svm|jsonl?|db|sqlite3?|sav|dta)\b.*"
)


def _match[T](stream: BinaryIO, choices: dict[bytes, T]) -> T | None:
    stream.seek(0)
    start = stream.read(32)
    stream.seek(0)
    return next((choice for magic, choice in choices.items() if re.match(magic, start)), None)


def _unzipped(stream: BinaryIO, source: Source, opened: ExitStack) -> BinaryIO | None:
    """The table in a ZIP archive, or None for an archive that is a workbook."""
    archive = opened.enter_context(zipfile.ZipFile(stream))
    if {"[Content_Types].xml", "mimetype", "xl/workbook.xml"} & set(archive.namelist()):
        return None
    paths = (PurePosixPath(part.filename) for part in archive.infolist() if not part.is_dir())
    names = [
        str(path) for path in paths if not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    ]
    if source.table is None:  # Notes and licences often come with the table.
        names = list(filter(_TABLE_NAME.fullmatch, names)) or names
    try:
        member: Any = archive.open(name := choose_table(names, source))
    except RuntimeError:
        raise ValueError(f"{name} in it is locked or packed in a rare way. Unpack it first") from None
    source.table = None  # It has been used, and does not also name a table within that file.
    return opened.enter_context(member)


def unwrapped(stream: BinaryIO, source: Source, opened: ExitStack) -> BinaryIO:
    """The content of a compressed file or an archive, and otherwise the file itself."""
    for _ in range(_WRAPPINGS):
        if opener := _match(stream, _COMPRESSED):
            stream = opened.enter_context(opener(stream))
        elif _match(stream, {rb"PK(\x03\x04|\x05\x06)": True}) and (
            inner := _unzipped(stream, source, opened)
        ):
            stream = inner
        else:
            break
    return stream


def _read_text(text: Text, source: Source) -> Iterator[Table]:
    if text.starts_with(REMARKS + r'(?:\s*(\[\s*)?\{\s*("[^\n]*?"\s*:|\})|\s*\[\s*(\[|\]\s*$))'):
        return json.read_json(text, source)
    if text.starts_with(r"(?i)\s*<(!|\?xml|html)"):
        raise ValueError("it holds XML or a web page. Save the table as CSV, Excel or Parquet")
    head = list(islice((line for line in text if line.strip() and line.lstrip()[0] not in "%#"), 5))
    text.rewind()
    if 50 * len(re.findall(r"[\x01-\x06\x0e-\x19]", "".join(head))) > len("".join(head)):
        raise ValueError(NOT_TEXT)
    if head and re.match(r"(?i)\s*@relation\b", head[0]):
        return arff.read_arff(text, source)
    if source.separator is None and is_libsvm(head):
        return read_libsvm(text, source)
    return read_delimited(text, source)


def read_stream(stream: BinaryIO, source: Source, opened: ExitStack) -> Iterator[Table]:
    stream = unwrapped(stream, source, opened)
    if reader := _match(stream, _BINARY):
        return reader(stream, source)
    if _match(stream, {rb"(?s).{0,4}\0{4}|%PDF-": True}):
        raise ValueError(NOT_TEXT)
    return _read_text(Text(stream, source), source)
