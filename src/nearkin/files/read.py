"""One reader for every table format, told apart by content and not by the file's name."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
lazy import psutil

from nearkin.files.readers.delimited import read_delimited
from nearkin.files.readers.libsvm import is_libsvm, read_libsvm
from nearkin.files.rows import blank
from nearkin.files.source import Source
from nearkin.files.text import NOT_TEXT, Text
from nearkin.tables.table import Table, stack
lazy from nearkin.files.readers.arff import read_arff
lazy from nearkin.files.readers.excel import read_excel
lazy from nearkin.files.readers.parquet import read_parquet

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15"
_DAMAGED = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def _open(source: Source, stack: ExitStack) -> BinaryIO:
    stream = sys.stdin.buffer if source.path == "-" else stack.enter_context(open(source.path, "rb"))  # noqa: SIM115
    if stream.seekable() and source.path != "-":
        return stream
    # Finding the format and the encoding takes more than one look, which a pipe does not allow.
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _magic(stream: BinaryIO) -> bytes:
    stream.seek(0)
    magic = stream.read(8)
    stream.seek(0)
    return magic


def _read_text(text: Text, source: Source) -> Iterator[Table]:
    head = list(islice((line for line in text if line.strip() and line.lstrip()[0] not in "%#"), 5))
    text.rewind()
    if 50 * len(re.findall(r"[\x01-\x06\x0e-\x19]", "".join(head))) > len("".join(head)):
        raise ValueError(NOT_TEXT)
    if head and re.match(r"\s*@relation\b", head[0], re.IGNORECASE):
        return read_arff(text, source)
    if head and head[0].lstrip().startswith(('{"', "[{", "{\n", "[\n", "<!", "<?xml", "<html")):
        raise ValueError("it holds JSON, XML or a web page. Save the table as CSV, Excel or Parquet")
    if source.separator is None and is_libsvm(head):
        return read_libsvm(text, source)
    return read_delimited(text, source)


def _read_stream(stream: BinaryIO, source: Source, stack: ExitStack) -> Iterator[Table]:
    for magic, opener in _COMPRESSED.items():
        if _magic(stream).startswith(magic):
            stream = stack.enter_context(opener(stream))
    if (magic := _magic(stream)).startswith(_PARQUET):
        return read_parquet(stream, source)
    if magic.startswith((_ZIP, _OLD_EXCEL)):
        return read_excel(stream, source)
    if bytes(4) in magic:
        raise ValueError(NOT_TEXT)
    return _read_text(Text(stream, source), source)


def read_batches(source: Source) -> Iterator[Table]:
    """The file's rows, a few megabytes at a time. A file that is not a table raises ValueError."""
    rows = 0
    with ExitStack() as stack:
        stream = _open(source, stack)
        size = stream.seek(0, 2)
        try:
            for batch in _read_stream(stream, source, stack):
                source.done = 1.0 if stream.closed else stream.tell() / size
                rows += len(batch)
                if len(batch):
                    yield batch
        except UnicodeError:
            problem = "not all of it is in one text encoding. Save it as UTF-8, or set --encoding"
        except _DAMAGED as error:
            problem = f"it is damaged or cut short ({error})"
        except ValueError as error:
            problem = str(error)
        else:
            problem = "" if rows else "it has column names but no rows"
    if problem:
        raise ValueError(f"Cannot read {source.name}: {problem}.")


def read_table(source: str | os.PathLike[str] | Source) -> Table:
    """Read a whole table file, such as CSV, Excel, Parquet, ARFF or LIBSVM, compressed or not.

    `source` is the file's path, "-" for standard input, or a `Source`, which also sets how to read it.
    The format, encoding, separator and header are worked out from the content. Returns a `Table`, which
    every table model and `evaluate` take. Raises ValueError, with the cause, for a file that is no table.
    """
    source = source if isinstance(source, Source) else Source(os.fspath(source))
    limit = psutil.virtual_memory().total // 4
    batches, size = [], 0
    for batch in read_batches(source):
        batches.append(batch)
        if (size := size + batch.cells.nbytes) > limit:
            raise ValueError(f"Cannot read {source.name}: its cells take over a quarter of the memory.")
    return without_margin(stack(batches))


def without_margin(table: Table) -> Table:
    names = list(table.names)
    while len(names) > 1 and names[-1] == f"column {len(names)}" and blank(table[names[-1]]).all():
        names.pop()
    return table.select(names)
