import bz2
import csv
import datetime
import gzip
import io
import lzma
from compression import zstd
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from files.samples import BODY, CLEAN, HEADER, ROWS, lines

from nearkin.files import read, text
from nearkin.files.layout import rows
from nearkin.files.read import read_batches, read_table
from nearkin.files.source import Source

SAME = {
    "semicolons": lines(separator=";"),
    "tabs": lines(separator="\t"),
    "bars": lines(separator="|"),
    "spaces and quotes": lines(separator=" "),
    "aligned": "".join("".join(cell.ljust(11) for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "space after separator": lines(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "space around quotes": lines(quoting=csv.QUOTE_ALL).replace(",", " , "),
    "windows": lines(end="\r\n"),
    "old mac": lines(end="\r"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 4),
    "no final end": CLEAN.rstrip(),
    "empty rows": lines([[], HEADER, *ROWS[:3], [], [" "], [""] * 4, *ROWS[3:], [""] * 4, []]),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": lines([HEADER]) + BODY.replace("\n", ",\n"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\nRows,12,,\nBy,Ann,,\n" + CLEAN,
    "details as wide as the table": "Station,Ayr,Scotland,UK\n\n" + CLEAN,
    "group names": "place,place,money,money\n" + CLEAN,
    "units": lines([HEADER, ["", "m2", "EUR", ""], *ROWS]),
    "comments": "# made, at last\n" + lines([HEADER, *ROWS[:4], ["# checked"], *ROWS[4:]]),
    "separator line": "sep=;\n" + lines(separator=";"),
    "fence": f"```csv\n{CLEAN}```\n",
    "footer": CLEAN + "Total,702,84,\n\nSource: the land registry,,,\n",
    "joined files": lines([HEADER, *ROWS[:5], HEADER, *ROWS[5:]]),
    "padding with NUL": CLEAN.replace("Ayr", "Ayr\0\0"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{f"bzip2 -{level}": bz2.compress(CLEAN.encode(), level) for level in (1, 5, 9)},
    "zstd": zstd.compress(CLEAN.encode()),
    "single quotes": lines(quoting=csv.QUOTE_ALL, quotechar="'"),
    "single quotes, spaced": lines(quoting=csv.QUOTE_ALL, quotechar="'").replace(",", ", "),
    "single quotes and spaces": lines(separator=" ", quotechar="'"),
    "single quotes where needed": CLEAN.replace("Old Bath", "'Old Bath'"),
    "xz": lzma.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
}


@pytest.mark.parametrize("name", SAME)
def test_ways_of_saving_give_the_same_cells(load, name):
    found = load(SAME[name])
    assert (found.names, found.cells) == (HEADER, ROWS)


@pytest.mark.parametrize("name", ["title", "padded title", "units", "footer"])
def test_skipped_text_is_reported(load, name):
    assert "skipped" in load(SAME[name]).notes.lower()


@pytest.mark.parametrize(
    ("encoding", "town"),
    [
        *[("utf-8", town) for town in ("é", "東京 👨‍🔬", "\x1b[31mred")],
        *[("cp1252", town) for town in ("Zürich", "São Paulo", "Besançon \u2013 l\u2019été", "Århus")],
        *[("cp1251", "Москва"), ("cp1250", "Łódź"), ("cp932", "東京"), ("gbk", "北京"), ("cp949", "서울")],
    ],
)
def test_one_foreign_word_far_down_decides_the_encoding(load, monkeypatch, encoding, town):
    monkeypatch.setattr(text, "BLOCK", 1000)
    assert load(lines([HEADER, *ROWS * 30, [town, "1", "2", "y"]]).encode(encoding)).cells[-1][0] == town


def test_a_plain_path_is_enough(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    assert read_table(tmp_path / "a.csv").names == read_table(str(tmp_path / "a.csv")).names == HEADER


def test_options_override_what_is_worked_out(load):
    assert load("a:b\nñ:2\n".encode("cp850"), separator=":", encoding="cp850").cells == [["ñ", "2"]]
    assert load("3,9\n1,2\n4,5\n", header=True).names == ["3", "9"]
    assert load("a,b\n1,2\n", header=False).cells == [["a", "b"], ["1", "2"]]
    found = load("x,y\nwhat,ever\na,b\n1,2\n", skip=2)
    assert (found.names, found.lines) == (["a", "b"], [4])


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        ROWS[:1],
        [["Ayr", "NA", "?", "y"], *ROWS],
        [["Ayr", "about 20", "2.5", "y"], *ROWS],
        [["", "3", "", ""], *ROWS],
        [[row[0], f"{row[1]} m", row[3]] for row in ROWS],
        [[row[0], row[3]] for row in ROWS],
    ],
)
def test_a_first_row_of_data_is_never_taken_for_a_header_or_for_units(load, table):
    assert load(lines(table)).cells == table
    assert load(lines([HEADER[: len(table[0])], *table])).cells == table


@pytest.mark.parametrize("header", [["town", "2019", "2020", "2021"], ["0", "1", "2", "3"]])
def test_numbered_columns_are_a_header(load, header):
    assert load(lines([header, *[[*row[:3], row[1]] for row in ROWS]])).names == header


def test_numbers_beside_a_name_are_a_header(load):
    rows = [[f"{i}.5", f"{i}.7", "ab"[i % 2]] for i in range(20)]
    assert load(lines([["0", "1", "target"], *rows])).names == ["0", "1", "target"]
    bands = ["400.5", "401.7", "403.1", "404", "405.2", "406.9", "kind"]
    assert load(lines([bands, *(row[:2] * 3 + row[2:] for row in rows)])).names == bands


@pytest.mark.parametrize("row", [["Ayr", "high", "low", "y"], ["", "missing", "missing", ""]])
def test_words_in_the_first_row_are_not_units(load, row):
    assert load(lines([HEADER, row, *ROWS])).cells[0] == row


def test_a_header_in_a_comment(load):
    assert load("# a b c\n1 2 3\n4 5 6\n").names == ["a", "b", "c"]


def test_expected_names_find_a_header_that_looks_like_data(load):
    assert load("y,400,417\n1,2,3\n4,5,6\n", expected=("Y",)).names == ["y", "400", "417"]


def test_unnamed_and_repeated_columns_get_names(load):
    assert load(",a,a\nx,1,2\n").names == ["column 1", "a", "a (3)"]
    assert load('"a" "b"\n"r1" 1 2\n"r2" 3 4\n"r3" 5 6\n').names == ["column 1", "a", "b"]


def test_spaces_and_tabs_align_five_columns(load):
    found = load('4.5   2   ?    17.\t"old mill road"\n3.0   4   8    12.\t"high street"\n')
    assert found.cells[0] == ["4.5", "2", "?", "17.", "old mill road"]


def test_decimal_commas_are_not_separators(load):
    assert load("1,5;2,5;3\n4,1;5,2;6\n").cells[0] == ["1,5", "2,5", "3"]
    assert load("1,5  2,5\n4,1  5,2\n").cells[0] == ["1,5", "2,5"]


def test_one_column(load):
    assert load("town\nOld Bath\nNew York\nAyr\n").cells == [["Old Bath"], ["New York"], ["Ayr"]]


def test_rows_that_only_resemble_footers_and_comments_are_kept(load):
    table = [
        *ROWS,
        ["#7", "1", "2", "y"],
        ["Total", "1", "2", "y"],
        ["Total", "3", "4", "n"],
        ["x9", "", "", ""],
    ]
    assert load(lines([HEADER, *table])).cells == table


def test_lines_count_breaks_inside_cells_and_empty_rows(load):
    assert load('a,b\n"x\ny",1\n\nz,2\n').lines == [2, 5]


@pytest.mark.parametrize("before", [1, 30])
@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("Ayr,1,2", "has 3 cells"),
        ("Ayr", "has 1 cell,"),
        ("Ayr,1,2,5,y", "has 5 cells"),
        ('Ayr,1,2,"y', "opens a quote"),
        ('"Ayr,1,2,y\n"Cork",1,2,y', "opens a quote"),
    ],
)
def test_a_broken_row_is_named_by_its_line(load, before, line, problem):
    with pytest.raises(ValueError, match=f"line {12 * before + 2} {problem}"):
        load(lines([HEADER]) + BODY * before + line + "\n" + BODY)


@pytest.mark.parametrize(
    ("content", "options", "problem"),
    [
        (b"", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        (CLEAN + "Ayr,1", {}, "line 14 has 2 cells"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "cut short"),
        (b"PAR1\x15junk", {}, "damaged"),
        (b"PK\x03\x04junk", {}, "damaged"),
        (b"\xd0\xcf\x11\xe0junk", {}, "not a workbook"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, {}, "not text"),
        ("<html><table>", {}, "web page"),
        ("1,3 1:0.5 7:1\n2 2:1\n", {}, "line 1 has several labels.*multi-label"),
        ("2 2:1\n" * 9 + "1,3 1:0.5\n", {}, "line 10 has several labels.*multi-label"),
        ("a,b\né,1\n".encode("cp1252"), {"encoding": "utf-8"}, "not all of it is in utf-8"),
        (CLEAN, {"encoding": "klingon"}, "not a known text encoding"),
        ("1," * 100_001, {}, "the limit is 100,000"),
        ("1 1:2\n0 2:3\n1 1:x\n", {}, "line 3: '1:x'"),
        ("a,b\n1,2,x\n3,4,y\n5,7,x\n", {}, "line 2 has 3 cells"),
        ("x\n1,5\n2,5\n", {"expected": ("x",)}, "line 2 has 2 cells"),
        ("1 1:2 1:3\n", {}, "line 1 gives feature 1 twice"),
        ("@relation r\n@attribute a real\n", {}, "no @data"),
        ("@relation r\n@attribute a real\n@data\n1,2\n", {}, "line 4 has 2 values"),
        ("@relation r\n@attribute a real\n@data\n{1 2}\n", {}, "line 4: '1'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_is_no_table_is_refused(load, content, options, problem):
    with pytest.raises(ValueError, match=problem):
        load(content, **options)


def test_oversized_input_is_refused(load, monkeypatch):
    with pytest.raises(ValueError, match="longer than the limit"):
        load(gzip.compress(b"x" * (text.MAX_LINE + 1)))
    monkeypatch.setattr(read.psutil, "virtual_memory", lambda: SimpleNamespace(total=400))
    with pytest.raises(ValueError, match="memory"):
        load(CLEAN)


def test_a_long_file_comes_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 1000)
    monkeypatch.setattr(rows, "_BATCH_BYTES", 10_000)
    (tmp_path / "long").write_text(CLEAN + BODY * 500 + "Source: the land registry\n")
    batches = list(read_batches(Source(str(tmp_path / "long"))))
    assert max(map(len, batches)) < 400
    assert [line for batch in batches for line in batch.lines] == list(range(2, 12 * 501 + 2))


def test_excel(load):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Notes").write_column(0, 0, ["Read me"] * 30)
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Sales")
        sheet.write_row(3, 1, ["code", "n", "x", "day", "sold"])
        sheet.write_row(4, 1, ["007", 12, 0.1 + 0.2, datetime.date(2024, 2, 1), True])
        sheet.write_row(6, 1, ["008", None, None, datetime.datetime(2024, 2, 1, 9, 30), False])
        sheet.write_formula(6, 3, "=1/0", None, "#DIV/0!")
    found = load(file.getvalue(), expected=("sold",))
    assert found.names == ["column 1", "code", "n", "x", "day", "sold"]
    assert found.cells == [
        ["", "007", "12", "0.3", "2024-02-01", "TRUE"],
        ["", "008", "", "#DIV/0!", "2024-02-01 09:30:00", "FALSE"],
    ]
    assert found.lines == [5, 7]
    assert "Sheet 'Data'" in found.notes
    assert load(file.getvalue(), sheet="2").cells == load(file.getvalue(), sheet="data").cells == found.cells
    with pytest.raises(ValueError, match=r"no sheet 'x'.*'Notes', 'Data'"):
        load(file.getvalue(), sheet="x")


def test_excel_cells_merged_down_a_column_fill_their_rows(load):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["town", "size"])
        sheet.write_column(1, 1, [1, 2, 3, 4])
        sheet.merge_range(1, 0, 3, 0, "Ayr")
    assert load(file.getvalue()).cells == [["Ayr", "1"], ["Ayr", "2"], ["Ayr", "3"], ["", "4"]]


def test_parquet(load):
    file = io.BytesIO()
    table = pa.table(
        {"code": ["007", None], "x": [1.5, None], "kind": pa.array(["a", "b"]).dictionary_encode()}
    )
    pyarrow.parquet.write_table(table, file, row_group_size=1)
    assert load(file.getvalue()).cells == [["007", "1.5", "a"], ["", "", "b"]]


def test_arff(load):
    found = load(
        "% about\n@RELATION r\n@attribute 'a b' real\n@attribute note string\n@attribute c{1,2}\n@data\n"
        "1.5, 'it\\'s, 5%', 2 % remark\n\n?,\"x\",1\n{1 y}\n"
    )
    assert found.names == ["a b", "note", "c"]
    assert found.cells == [["1.5", "it's, 5%", "2"], ["", "x", "1"], ["0", "y", "1"]]
    assert (found.lines, found.source.target) == ([7, 9, 10], "c")
    assert pa.types.is_dictionary(found.table["c"].type)


def test_libsvm(load):
    found = load("+1 qid:3 1:0.5 9000000000:2 # remark\n-1\n\n2:3\n", expected=("feature 5",))
    assert found.names == ["label", "feature 1", "feature 2", "feature 5", "feature 9000000000"]
    assert found.cells == [["+1", "0.5", "0", "0", "2"], ["-1", "0", "0", "0", "0"], ["", "0", "3", "0", "0"]]


def test_times_of_day_are_not_libsvm(load):
    assert load("1 1:10 2:20\n").cells == [["1", "10", "20"]]
    assert load("2024-01-01 10:30,5\n2024-01-02 11:30,6\n").cells[0] == ["2024-01-01 10:30", "5"]


def test_parquet_text_that_is_not_unicode_is_refused(tmp_path):
    broken = pa.array([b"fine", b"\xff\xfe"]).view(pa.string())
    pyarrow.parquet.write_table(pa.table({"town": broken}), tmp_path / "towns.parquet")
    with pytest.raises(ValueError, match=r"Cannot read .*towns\.parquet"):
        read_table(Source(str(tmp_path / "towns.parquet")))
