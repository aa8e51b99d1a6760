"""Read a table file, whole or in batches."""

import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Generator, Iterable
from compression.zstd import ZstdError
from contextlib import ExitStack
from typing import BinaryIO

import pyarrow as pa
lazy import psutil

from nearkin.files.formats import read_stream
from nearkin.files.layout.records import blank
from nearkin.files.layout.totals import without_totals
from nearkin.files.source import Source
from nearkin.tables.table import Table, stack

_DAMAGED = (EOFError, OSError, zlib.error, lzma.LZMAError, ZstdError, zipfile.BadZipFile, pa.ArrowException)


def _open(source: Source, opened: ExitStack) -> BinaryIO:
    stream = sys.stdin.buffer if source.path == "-" else opened.enter_context(open(source.path, "rb"))  # noqa: SIM115
    if stream.seekable() and source.path != "-":
        return stream
    # Finding the format and the encoding takes more than one look, which a pipe does not allow.
    copy = opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def read_batches(source: Source) -> Generator[Table]:
    """The file's rows, a few megabytes at a time. A file that is not a table raises ValueError."""
    rows = 0
    with ExitStack() as opened:
        stream = _open(source, opened)
        size = stream.seek(0, 2)
        try:
            for batch in read_stream(stream, source, opened):
                source.done = 1.0 if stream.closed else stream.tell() / size
                rows += len(batch)
                if len(batch):
                    yield batch
        except UnicodeError:
            advice = "set --encoding" if source.encoding is None else "choose another"
            problem = (
                f"not all of it is in {source.encoding or 'one text encoding'}. Save it as UTF-8, or {advice}"
            )
        except _DAMAGED as error:
            problem = f"it is damaged or cut short ({error})"
        except RecursionError:
            problem = "it is nested too deeply to be a table"
        except ValueError as error:
            problem = str(error)
        else:
            problem = "" if rows else "it has no rows"
    if problem:
        raise ValueError(f"Cannot read {source.name}: {problem}.")


def whole_table(batches: Iterable[Table], source: Source) -> Table:
    """Join a file's batches, and leave out its totals unless the source asks for every row."""
    limit, size, held = psutil.virtual_memory().total // 4, 0, []
    for batch in batches:
        held.append(batch)
        if (size := size + batch.cells.nbytes) > limit:
            raise ValueError(f"Cannot read {source.name}: its cells take over a quarter of the memory.")
    table = held[0] if len(held) == 1 else stack(held)
    held.clear()
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow holds on to.
    return table if source.every_row else without_totals(table, source)


def read_table(source: str | os.PathLike[str] | Source, *, every_row: bool = False) -> Table:
    """Read a whole table file, such as CSV, Excel, Parquet, JSON or SQLite, compressed or not.

    `source` is the file's path, "-" for standard input, or a `Source`, which also sets how to read it.
    The format, encoding, separator and header are worked out from the content.

    By default the table is read for learning, without its totals, notes and empty rows. With `every_row`
    those stay, so that predictions line up with the rows of the file.

    Returns a `Table`, which every table model and `evaluate` take. Raises ValueError, with the cause, for a
    file that is no table.
    """
    source = source if isinstance(source, Source) else Source(os.fspath(source))
    source.every_row |= every_row
    return without_margin(whole_table(read_batches(source), source))


def without_margin(table: Table) -> Table:
    """Less the unnamed, empty columns after the last."""
    names = list(table.names)
    while len(names) > 1 and names[-1] == f"column {len(names)}" and blank(table[names[-1]]).all():
        names.pop()
    return table if len(names) == len(table.names) else table.select(names)
