"""Random files must be read as a plain reference reads them, or be refused with a ValueError."""

import csv
import gzip
import io
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.files import text
from nearkin.files.layout import rows
from nearkin.files.read import read_table
from nearkin.files.readers import delimited
from nearkin.files.source import Source

fuzz = settings(derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "table"

    def read(content, **options):
        path.write_bytes(content)
        table = read_table(Source(str(path), **options))
        assert len(table) == len(table.lines) > 0
        cells = [[cell.strip() for cell in row] for row in zip(*map(table.texts, table.names), strict=True)]
        return table.names, cells, table.lines.tolist()

    return read


def in_small_blocks(size):
    """Bring block ends, and the change from the head to the fast path, into a tiny file."""
    return mock.patch.object(text, "BLOCK", size), mock.patch.object(delimited, "HEAD", 4)


cell = st.text(st.sampled_from("a1.,;\t|\"\n #é\\'"), max_size=5)


@fuzz
@given(
    st.lists(st.tuples(cell, cell), max_size=50),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(1, 80),
)
def test_written_cells_come_back_with_their_lines(read, pairs, separator, end, quoting, block):
    table = [["0", "a", "b"]] * 3 + [[str(i), *pair] for i, pair in enumerate(pairs)]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerow(["n", "x", "y"])
    lines = []
    for row in table:
        lines.append(file.getvalue().count("\n") + 1)
        writer.writerow(row)
    blocks, head = in_small_blocks(block)
    with blocks, head, mock.patch.object(rows, "_BATCH_BYTES", block):
        found = read(file.getvalue().encode(), encoding="utf-8")
    assert found == (["n", "x", "y"], [[cell.strip() for cell in row] for row in table], lines)


@fuzz
@given(
    st.lists(st.tuples(*[st.text(st.sampled_from('a1" \n,#'), max_size=3)] * 2), max_size=5),
    st.integers(1, 30),
)
def test_the_fast_path_changes_nothing_even_in_broken_files(read, pairs, block):
    content = "x,y\n1,2\n3,4\n5,6\n" + "".join(f"{a},{b}\n" for a, b in pairs)

    def outcome():
        try:
            return read(content.encode())
        except ValueError as error:
            return str(error)

    blocks, head = in_small_blocks(block)
    with blocks, head:
        fast = outcome()
        with mock.patch.object(delimited, "_read_regular", return_value=None):
            assert outcome() == fast


SEEDS = [
    b'Title\n\nsep=;\nid;x;y\n;cm;kg\n1;2,5;"a"\n2;3;b\nTotal;5;\n',
    b'1  2.5\t"a b"\n2  ?\t"c"\n',
    b"@relation r\n@attribute a real\n@attribute 'b c' {x,'y z'}\n@data\n1,x\n{0 2,1 'y z'}\n",
    b"+1 1:0.5 3:2\n-1 2:1e3 # c\n",
    "a,b\né,1\n".encode("utf-16"),
    gzip.compress(b"a,b\n1,2\n", mtime=0),
]
PIECES = [bytes([c]) for c in b"\"',;\t|{}:%#@ \n\r\\?09-\0\xff"] + [
    b"",
    b"9" * 5000,
    "²\ufeff".encode(),
    b"''",
]
REFUSALS = r": (line \d+|it is|it has|it holds|not all of it)"
edits = st.tuples(st.integers(0, 90), st.integers(0, 12), st.sampled_from(PIECES))


@fuzz
@given(st.sampled_from(SEEDS), st.lists(edits, max_size=5), st.sampled_from([None, True, False]))
def test_a_damaged_file_gives_a_table_or_our_own_message(read, content, changes, header):
    for start, length, piece in changes:
        start %= len(content) + 1
        content = content[:start] + piece + content[start + length :]
    try:
        read(content, header=header)
    except ValueError as error:
        if not re.search(REFUSALS, str(error)):
            raise
