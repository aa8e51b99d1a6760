"""Refuse, before any long work, an output that cannot be written or that would replace something else."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from nearkin.files.atomic import is_stream
from nearkin.files.read import read_batches
from nearkin.files.source import Source

_START = 1 << 20
_PLACEHOLDER = re.compile(rb"[A-Za-z .-]{0,40}\r?\n?")


class Output(NamedTuple):
    """A kind of file that a command writes."""

    noun: str
    suffixes: tuple[str, ...]
    is_one: Callable[[str, bytes], bool]  # Judges a file by its path and its start.


def _is_picture(path: str, start: bytes) -> bool:
    if start.startswith(b"\xff\xd8"):  # JPEG names no maker, but a camera's has EXIF data.
        return start[6:11] == b"JFIF\0" and start[14:18] == b"\0\x96\0\x96" and b"Exif" not in start[:100]
    return start.startswith((b"\x89PNG", b"%PDF", b"<?xml")) and b"Matplotlib v" in start


MODEL = Output("a model", (".model", ".nearkin"), lambda _, start: b'"format":"nearkin"' in start[:64])
REPORT = Output(
    "a report",
    (".html", ".htm"),
    lambda _, start: (
        start.lstrip().startswith(b"<!DOCTYPE html>") and b"default-src 'none'; img-src data:" in start
    ),
)
PICTURE = Output("a picture from nearkin", (".png", ".svg", ".pdf", ".jpg", ".jpeg"), _is_picture)


def table_with(noun: str, *columns: str) -> Output:
    """A table, in any format, that is known by having these columns."""

    def is_one(path: str, start: bytes) -> bool:
        if start.startswith(b'{"predictions": ['):
            return "prediction" in columns
        if start.startswith((b"PK", b"SQLite")) and not path.lower().endswith(".xlsx"):
            return False
        with (
            suppress(ValueError),
            closing(read_batches(Source(path, expected=columns, every_row=True))) as rows,
        ):
            return all(map(next(rows).lookup, columns))
        return False

    return Output(noun, (".csv", ".tsv", ".json", ".gz", ".parquet", ".xlsx"), is_one)


def check_output(path: str | None, kind: Output, *inputs: str | None) -> None:
    if path is None:
        return
    if os.path.isdir(path) or not path:
        raise ValueError(f"{path!r} is a folder. Give the name of a file to write.")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise ValueError(f"Cannot write {path}: there is no folder {folder}.")
    if not os.path.isfile(path):
        return
    for name in filter(None, inputs):
        with suppress(OSError):
            if os.path.samefile(path, sys.stdin.fileno() if name == "-" else name):
                raise ValueError(
                    f"{path} is also an input, and would be lost. Choose another name to write to."
                )
    if is_stream(path):
        return
    with open(path, "rb") as file:
        start = file.read(_START)
    # Scripts often make the file first, empty or with a word in it.
    is_placeholder = not start or (
        Path(path).suffix.lower() in kind.suffixes and _PLACEHOLDER.fullmatch(start)
    )
    if not (is_placeholder or kind.is_one(path, start)):
        raise ValueError(
            f"{path} is not {kind.noun}, and would be lost. Write to another name, or delete it first."
        )
