"""A table or view of an SQLite database, which is opened read-only."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from nearkin.files.readers.values import Rows, value_tables
from nearkin.files.source import Source, choose_table
from nearkin.tables.table import Table

_TABLES = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"


def _connect(stream: BinaryIO, source: Source) -> sqlite3.Connection:
    if getattr(stream, "raw", None) and stream.name == source.path:  # By its path, recent commits are seen.
        return sqlite3.connect(f"{Path(source.path).resolve().as_uri()}?mode=ro", uri=True)
    content = bytearray(stream.read())
    content[18:20] = b"\1\1"  # A copy in memory can have no write-ahead log.
    database = sqlite3.connect(":memory:")
    database.deserialize(content)
    return database


def read_sqlite(stream: BinaryIO, source: Source) -> Iterator[Table]:
    try:
        with closing(_connect(stream, source)) as database:
            database.execute("BEGIN")  # Both passes see the same rows.
            name = choose_table([name for (name,) in database.execute(_TABLES)], source)

            def rows() -> Rows:
                cursor = database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
                names = [column[0] for column in cursor.description]
                return ((line, dict(zip(names, row, strict=True))) for line, row in enumerate(cursor, 1))

            yield from value_tables(rows, source)
    except sqlite3.Error as error:
        raise ValueError(f"it is not a database that can be read ({error})") from None
