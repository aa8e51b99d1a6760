"""From a file's bytes to its lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import chardet
lazy import psutil

from nearkin.files.source import Source

BLOCK = 1 << 22
MAX_LINE = 1 << 24
REMARKS = r"(?:\s*(?:```|//|#).*\n)*+"  # Lines of comment, or the fence around a table that was pasted.
NOT_TEXT = "it is not text, nor a table in a format that nearkin reads"
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc-jp", "cp949", "gb18030", "big5"),
)


def _sample(stream: BinaryIO) -> bytes:
    """The distinct cells that are not ASCII: among thousands of numbers, a detector would overlook them."""
    block = stream.read(BLOCK)
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or 0 in block[:8]:
        return block
    while block and block.isascii():
        block = stream.read(BLOCK)
    lines = (line for line in (block + stream.readline(MAX_LINE)).splitlines() if not line.isascii())
    cells = dict.fromkeys(re.split(rb'[,;\t\0"]', b",".join(islice(lines, 5000))))
    return b" ".join(cell for cell in cells if not cell.isascii())


class Text:
    """A file's text, with every kind of line end as "\\n". Iterating gives lines."""

    def __init__(self, stream: BinaryIO, source: Source) -> None:
        if (encoding := source.encoding) is None:
            encoding = chardet.detect(_sample(stream), include_encodings=_ENCODINGS)["encoding"]
            if encoding is None:
                raise ValueError(NOT_TEXT)
            if not encoding.lower().startswith("utf"):
                source.notes.append(f"Text was read as {encoding}. If letters look wrong, set --encoding.")
        try:
            self._text = io.TextIOWrapper(stream, encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known text encoding") from None
        self.rewind()

    def rewind(self) -> None:
        self._text.seek(0)
        if self._text.read(1) != "\ufeff":
            self._text.seek(0)

    def line(self) -> str:
        if len(line := self._text.readline(MAX_LINE)) == MAX_LINE:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE:,} characters")
        return line.replace("\0", " ")

    def starts_with(self, pattern: str) -> bool:
        self.rewind()
        start = self._text.read(BLOCK)
        self.rewind()
        return re.match(pattern, start) is not None

    def whole(self) -> str:
        """All the text, if the values that it spells will fit in memory."""
        limit = psutil.virtual_memory().total // 40
        text = "".join(islice(iter(lambda: self._text.read(BLOCK), ""), limit // BLOCK + 1))
        if len(text) > limit:
            raise ValueError("it is too large to be read at once. Save it with one record on each line")
        return text

    def block(self) -> str:
        """The next few megabytes, in whole lines."""
        return self._text.read(BLOCK).replace("\0", " ") + self.line()

    def __iter__(self) -> Iterator[str]:
        return iter(self.line, "")
