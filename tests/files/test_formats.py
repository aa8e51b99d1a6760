"""What is particular to each format other than delimited text."""

import datetime
import gzip
import io
import json
import sqlite3
import sys
import zipfile
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import python_calamine
import xlsxwriter
from files.samples import CLEAN, HEADER, ROWS, workbook

from nearkin.files.read import read_table
from nearkin.files.readers import values
from nearkin.files.readers.far_cells import without_gaps
from nearkin.files.source import Source

FRAME = pd.DataFrame(ROWS, columns=HEADER).astype({"size": int, "price": float})


def saved(write, *arguments, **options):
    write(*arguments, file := io.BytesIO(), **options)
    return file.getvalue()


def archive(**files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return file.getvalue()


def database(**frames):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False)
        return connection.serialize()


def arrow_stream():
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


RECORDS = FRAME.to_dict("records")
SAME = {
    **{f"JSON {how}": FRAME.to_json(orient=how) for how in ("records", "columns", "index", "split")},
    "indented JSON": json.dumps(RECORDS, indent=2),
    "JSON in an envelope": json.dumps({"count": 12, "data": RECORDS}),
    "JSON lists": json.dumps(FRAME.to_dict("list")),
    "JSON Lines": FRAME.to_json(orient="records", lines=True),
    "JSON Lines from Windows": ("\r\n\r\n".join(map(json.dumps, RECORDS))).encode("utf-16"),
    "pasted JSON": f"```json\n{json.dumps(RECORDS)}\n```\n",
    "JSON Lines with a comment": "// exported\n" + FRAME.to_json(orient="records", lines=True),
    "Feather": saved(FRAME.to_feather),
    "Arrow stream": arrow_stream(),
    "ZIP": archive(**{"a/b.csv": CLEAN, "README.txt": "About", "__MACOSX/a/._b.csv": "x", "a/": ""}),
    "ZIP of a workbook": archive(**{"b.xlsx": workbook()}),
    "ZIP of gzip": archive(b=gzip.compress(CLEAN.encode())),
    "SQLite": database(**{'odd "name': FRAME}),
    "compressed SQLite": gzip.compress(database(houses=FRAME)),
    "filtered frame": saved(FRAME.set_axis([1, 5, *range(7, 17)]).to_parquet),
}


@pytest.mark.parametrize("name", SAME)
def test_formats_give_the_same_cells(load, name):
    found = load(SAME[name])
    assert (found.names, found.cells) == (HEADER, ROWS)


@pytest.mark.parametrize("pack", [database, archive])
def test_one_of_several_tables_is_chosen_by_name(load, pack):
    content = (
        pack(houses=FRAME, towns=FRAME[["town"]]) if pack is database else pack(houses=CLEAN, towns="a\n1")
    )
    assert load(content, table="Houses").cells == ROWS
    with pytest.raises(ValueError, match="--table: 'houses', 'towns'"):
        load(content)
    with pytest.raises(ValueError, match="no table 'x', only 'houses', 'towns'"):
        load(content, table="x")


def test_a_database_is_read_while_in_use_and_left_unchanged(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a ?#.db")) as connection:
        connection.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE t(a); INSERT INTO t VALUES (1), ('x')"
        )
        before = path.read_bytes()
        assert read_table(path).texts("a").tolist() == ["1", "x"]
        assert path.read_bytes() == before


def test_json_keeps_lists_and_spreads_objects(load, monkeypatch):
    monkeypatch.setattr(values, "batch_rows", lambda columns: 1)
    found = load(
        '{"id": 12345678901234567891, "tags": [], "v": [1, 2], "at": {"x": 1}, "odd": 1}\n\n'
        '{"id": 2, "tags": ["a", "b"], "v": [0.5, 2], "odd": [true], "late": false}\n'
    )
    assert found.lines == [1, 3]
    assert found.table.cells.to_pydict() == {
        "id": ["12345678901234567891", "2"],
        "tags": [[], ["a", "b"]],
        "v": [[1.0, 2.0], [0.5, 2.0]],
        "at.x": [1, None],
        "odd": ["1", "[true]"],
        "late": [None, False],
    }


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": \n', "line 3 is not valid JSON"),
        ('[{"a": 1},\n{"a" 2}]', "line 2 is not valid JSON"),
        ("[[1, 2], [3, 4]]", "item 1 is not a JSON record"),
        ("[]", "no rows"),
        (b"SQLite format 3\0" + b"x" * 200, "not a database"),
        (archive(), "no table"),
    ],
)
def test_broken_files_are_refused(load, content, problem):
    with pytest.raises(ValueError, match=problem):
        load(content)


def test_a_named_index_is_a_column(load):
    assert sorted(load(saved(FRAME.set_index("town").to_parquet)).names) == sorted(HEADER)


def test_parquet_times_far_ahead_and_views_of_bytes(load):
    table = pa.table(
        {
            "end": [datetime.datetime(9999, 12, 31)],
            "code": pa.array([b"ab"], pa.binary_view()),
            "plain": [b"ab"],
        }
    )
    found = load(saved(pyarrow.parquet.write_table, table, use_deprecated_int96_timestamps=True))
    assert found.cells == [["9999-12-31", "ab", "ab"]]
    assert found.table.take([0])["code"] == found.table["plain"]


def test_a_hidden_sheet_is_read_only_by_name(load):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet("Shown").write_column(0, 0, ["a", 1, 2])
        (hidden := book.add_worksheet("Old")).write_column(0, 0, ["a", *range(50)])
        hidden.hide()
    assert len(load(file.getvalue(), expected=("a",)).cells) == 2
    assert len(load(file.getvalue(), sheet="old").cells) == 50


def test_durations_keep_their_sign(load):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        cells = ["late", -1.5 / 24, 30 / 24, -0.5 / 24]
        book.add_worksheet().write_column(0, 0, cells, book.add_format({"num_format": "[h]:mm"}))
    assert load(file.getvalue()).cells == [["-1:30:00"], ["30:00:00"], ["-0:30:00"]]


@pytest.mark.parametrize("every_row", [False, True])
@pytest.mark.parametrize("place", [(99_000, 999), (1_048_575, 16_383)])
def test_a_far_stray_cell_costs_nothing(load, place, every_row):
    content = workbook(strays=[(*place, "x")])
    sheet = python_calamine.load_workbook(without_gaps(io.BytesIO(content))[0])
    assert sheet.get_sheet_by_index(0, load_merged_cells=False).end < (2000, 0)
    found = load(content, every_row=every_row)
    assert (found.names, found.cells) == (HEADER, ROWS)


def test_far_rows_keep_their_cells_and_lines(load):
    found = load(workbook(strays=[(900_000, column, cell) for column, cell in enumerate(ROWS[0])]))
    assert (found.cells, found.lines[-2:]) == ([*ROWS, ROWS[0]], [13, 900_001])


def test_scattered_cells_are_refused(load):
    with pytest.raises(ValueError, match="scattered"):
        load(workbook(strays=[(200 * i, 3 * i, 1) for i in range(10, 3000)]))


def test_arff_as_its_manual_allows(load):
    found = load(
        "@Relation r\n@ATTRIBUTE d DATE \"dd.MM.yy\" % day\n@attribute t date 'MM/dd/yyyy HH:mm Z'\n"
        "@attribute p STRING\n@ATTRIBUTE c {NA, EU} % it's a region\n@DATA\n"
        "03.02.21,'01/02/2021 14:00 +0200',5%,NA% a remark, it's odd\n?,?,x,eu %\n"
    )
    assert found.table.cells.to_pydict() == {
        "d": [datetime.datetime(2021, 2, 3), None],
        "t": [datetime.datetime(2021, 1, 2, 12, tzinfo=datetime.UTC), None],
        "p": ["5%", "x"],
        "c": ["NA", "EU"],
    }
    with pytest.raises(ValueError, match="line 4 has '31/31/2021'"):
        load("@relation r\n@attribute d date dd/MM/yyyy\n@data\n31/31/2021\n")


def test_libsvm_counts_take_one_byte_each(load):
    assert load("1 1:2 3:127\n0 2:1\n").table["feature 3"].type == pa.int8()
    assert load("1 1:2 3:128\n0 2:0.1\n").cells == [["1", "2", "0", "128"], ["0", "0", "0.1", "0"]]


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_value_labels_replace_codes(tmp_path, kind):
    write = getattr(pytest.importorskip("pyreadstat"), f"write_{kind}")
    day = datetime.date(2024, 2, 1)
    frame = pd.DataFrame(
        {"region": [2, 1, None], "score": [1, 4, 7], "name": ["a", "", "é"], "day": [day] * 3}
    )
    labels = {"region": {1: "NA", 2: "EU"}, "score": {1: "poor", 7: "fine"}}
    write(frame, tmp_path / "all", variable_value_labels=labels)
    table = read_table(tmp_path / "all")
    assert [table.texts(name).tolist() for name in table.names] == [
        ["EU", "NA", ""],
        ["1", "4", "7"],
        ["a", "", "é"],
        ["2024-02-01"] * 3,
    ]
    assert pa.types.is_dictionary(table["region"].type)
    write(frame[:1], tmp_path / "one", variable_value_labels=labels)
    one = read_table(Source(str(tmp_path / "one"), like=table))
    assert (one.texts("region")[0], one.texts("score")[0]) == ("EU", "1")


def test_sas_transport(tmp_path):
    pytest.importorskip("pyreadstat").write_xport(FRAME, tmp_path / "a")
    assert read_table(tmp_path / "a").texts("price").tolist() == [row[2] for row in ROWS]


def test_a_missing_extra_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ValueError, match=r"nearkin\[stats\]"):
        load(b"$FL2@(#) SPSS DATA FILE")
