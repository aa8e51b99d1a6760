"""No row is lost on the way through a command, and no file is lost to its output."""

import datetime
import errno
import os
import sqlite3
import tempfile
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import pyarrow.parquet
import pytest
import python_calamine
from files.samples import workbook

from nearkin.cli import app, models
from nearkin.cli.inputs import settings_for
from nearkin.files.atomic import taking_turns
from nearkin.files.read import read_table

IRIS = "sepal_length,sepal_width,petal_length,petal_width"


@pytest.fixture
def model(nearkin):
    nearkin("fit iris.csv -t species -o m --textbook")


def test_predict_answers_and_add_learns_every_row(nearkin, write):
    rows = [[["Good", "Poor", "Average"][i % 3], i % 7, i % 5, "ab"[i % 2]] for i in range(30)]
    write("a.csv", "grade,x,z,y", rows)
    write("b.csv", "grade,x,z,y", [rows[0], [""] * 4, rows[1], ["Average", 0.5, 0.5, "a"]])
    write("c.csv", "grade,x,z,y", [rows[0], ["Ann Lee", "", "", ""]])
    nearkin("fit a.csv -t y -o m --textbook")
    answers = nearkin("predict m b.csv --unfamiliar --keep line")
    assert answers.column("line") == ["2", "3", "4", "5"]
    assert answers.column("unfamiliar")[:2] == ["false", "true"]
    assert "--unfamiliar" not in answers.err
    assert list(nearkin("predict m c.csv --keep all,line").rows[1].values())[:2] == ["3", "Ann Lee"]
    assert nearkin("add m b.csv --json").json["added"] == 3


def test_subtotals_do_not_change_the_model(nearkin, write):
    blocks = [[[region, 3 * i + len(region), i * i + 0.5] for i in range(9)] for region in ("North", "East")]
    totals = [["Subtotal", *(sum(row[i] for row in block) for i in (1, 2))] for block in blocks]
    write("a.csv", "region,units,amount", [*blocks[0], *blocks[1]])
    write("b.csv", "region,units,amount", [*blocks[0], totals[0], *blocks[1], totals[1]])
    answers = []
    for name in ("a.csv", "b.csv"):
        nearkin(f"fit {name} -t amount -o m --textbook")
        answers.append(nearkin("predict m a.csv").out)
    assert answers[0] == answers[1]


@pytest.mark.parametrize(
    ("line", "content"),
    [
        ("fit iris.csv -t 5 -o budget.xlsx", workbook()),
        ("fit iris.csv -t 5 -o notes.txt", b"call Ann"),
        ("predict m iris.csv -o birds.model", None),
        ("predict m iris.csv -o birds.csv", None),
        ("predict m iris.csv -o budget.xlsx", workbook()),
        ("predict m iris.csv -o sales.csv", b"town,size\nAyr,3\n"),
        ("predict m iris.csv -o run.py", b"prediction = 1\nprint(prediction)\n"),
        ("evaluate iris.csv -t 5 --report index.html", b"<!DOCTYPE html><p>Welcome"),
        ("explain m iris.csv --plot thesis.pdf", b"%PDF-1.7\n1 0 obj"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_output_never_replaces_a_file_of_another_kind(nearkin, model, line, content):
    path = Path(line.split()[-1])
    path.write_bytes(content := content or Path("m").read_bytes())
    assert "would be lost" in nearkin(line, status=1).err
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "line",
    [
        "fit iris.csv -t 5 --textbook -o other",
        *(f"predict m iris.csv -o out{end}" for end in ("", ".tsv.gz", ".json", ".xlsx", ".parquet")),
        *(f"explain m iris.csv --plot out.{end}" for end in ("png", "svg", "pdf", "jpg")),
        "evaluate iris.csv -t 5 --textbook --report out.html",
    ],
)
def test_an_output_replaces_an_empty_file_and_an_earlier_output(nearkin, model, line):
    Path(line.split()[-1]).touch()
    nearkin(line)
    nearkin(line)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/stdout")
def test_a_redirected_stream_is_added_to(model, start):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log, start("predict m iris.csv -o /dev/stdout", stdout=log) as process:
        process.communicate()
    assert Path("log").read_text().splitlines()[:3] == ["earlier", "prediction", "setosa"]
    with (
        open("piped", "ab") as file,
        start("fit iris.csv -t 5 --textbook -o /dev/stdout", stdout=file) as process,
    ):
        process.communicate()
    assert len(models.load_model("piped")[0]) == 150


def test_fit_waits_for_whoever_is_adding(nearkin, model, monkeypatch):
    waiting, before = threading.Event(), Path("m").read_bytes()
    monkeypatch.setattr(models, "taking_turns", lambda path: waiting.set() or taking_turns(path))
    fit = threading.Thread(target=app.run, args=[["fit", "iris.csv", "-t", "1", "-o", "m", "--textbook"]])
    with taking_turns("m"):
        fit.start()
        assert waiting.wait(60)
        fit.join(0.3)
        assert Path("m").read_bytes() == before
    fit.join()
    assert Path("m").read_bytes() != before


def test_a_full_disk_leaves_one_message_and_no_draft(nearkin, model, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    os.mkdir("drafts")
    monkeypatch.setattr(tempfile, "tempdir", "drafts")
    monkeypatch.setattr(zipfile.ZipFile, "write", full)
    before = sorted(Path().rglob("*"))
    assert (
        nearkin("predict m iris.csv -o a.xlsx", status=1).err == "Error: a.xlsx: No space left on device.\n"
    )
    assert sorted(Path().rglob("*")) == before


def test_copied_cells_keep_their_types(nearkin, model, write):
    write("new.csv", f"code,price,day,{IRIS}", [["007", "1,234.50", "13/02/2024", 5.1, 3.5, 1.4, 0.2]])
    expected = ["007", 1234.5, datetime.date(2024, 2, 13), 5.1, 3.5, 1.4, 0.2, "setosa"]
    nearkin("predict m new.csv --keep all -o a.xlsx")
    sheet = python_calamine.load_workbook("a.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1] == expected
    nearkin("predict m a.xlsx --keep all -o a.parquet")
    nearkin("predict m a.parquet --keep all -o b.parquet")
    assert list(pyarrow.parquet.read_table("b.parquet").to_pylist()[0].values())[:8] == expected
    assert nearkin("predict m b.parquet --keep day").column("day") == ["2024-02-13"]


def test_a_missing_value_may_name_its_column(nearkin, write):
    write("a.csv", "a=b,z,y", [[i % 9, "n=0" if i < 3 else i % 9, i * 1.5] for i in range(45)])
    settings = settings_for(read_table("a.csv"), {"missing_values": ["A=B=0", "n=0"]})
    assert settings.missing_values == {"a=b": ("0",), None: ("n=0",)}
    columns = nearkin("fit a.csv -t y -o m --missing-value a=b=0 --json").json["columns"]
    assert "5 gaps" in columns[0]["note"]
    assert "no column 'zz'" in nearkin("fit a.csv -t y -o m --missing-value zz=0", status=1).err


def test_a_table_is_chosen_from_a_database(nearkin, model):
    with closing(sqlite3.connect("a.db")) as database:
        database.executescript(
            f"CREATE TABLE a(x); CREATE TABLE b({IRIS}); INSERT INTO b VALUES (5, 3, 1, 0.2)"
        )
    assert nearkin("predict m a.db --table b").column() == ["setosa"]


def test_windows_does_not_expand_stars(nearkin, monkeypatch):
    seen = {}
    monkeypatch.setattr(app.nearkin, "main", lambda *_, **options: seen.update(options))
    app.run()
    assert seen["windows_expand_args"] is False
