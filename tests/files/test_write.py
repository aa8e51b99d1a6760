import csv
import datetime
import gzip
import io
import json
import os
import stat
import tempfile

import pyarrow as pa
import pyarrow.parquet
import pytest
import python_calamine

from nearkin.files.read import read_table
from nearkin.files.source import Source
from nearkin.files.write import write_csv, write_table
from nearkin.files.writers.copied import copied
from nearkin.tables.arrow import to_arrow
from nearkin.tables.table import Spelling

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "=\n1", "-1e3+cmd|x"]
HARMLESS = ["+1", "-1", "-2.5e3", "-5%", "-", "007", "a=b", "<=50K", 'say "hi", twice', "two\nlines"]
BATCH = pa.table({"id": ["007", "東京"], "prediction": [1.5, -2.0]})


def test_text_never_becomes_a_formula():
    file = io.StringIO()
    write_csv([pa.table({"=name": [*FORMULAS, *HARMLESS, "a\r=1"]})], file)
    cells = [cell for [cell] in csv.reader(io.StringIO(file.getvalue(), newline=""))]
    assert cells == ["'=name", *("'" + text for text in FORMULAS), *HARMLESS, "a\r=1"]


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.parquet", "a.xlsx", "a"])
def test_every_format_reads_back(tmp_path, name):
    write_table([BATCH, BATCH], str(tmp_path / name))
    table = read_table(Source(str(tmp_path / name)))
    assert table.texts("id").tolist() == ["007", "東京"] * 2
    assert table.texts("prediction").tolist() == ["1.5", "-2"] * 2


def test_the_name_chooses_the_format(tmp_path):
    for name in ("a.tsv.gz", "a.json"):
        write_table([BATCH, BATCH], str(tmp_path / name))
    assert gzip.decompress((tmp_path / "a.tsv.gz").read_bytes()).startswith(b"id\tprediction\n007\t1.5\n")
    assert json.loads((tmp_path / "a.json").read_text()) == {"predictions": BATCH.to_pylist() * 2, "rows": 4}


def test_excel_stores_formulas_as_text(tmp_path):
    texts = ["=1+1", "<r>a & b</r>", "x" * 32_767]
    write_table([pa.table({"text": texts, "n": [1.0] * 3})], str(tmp_path / "a.xlsx"))
    assert read_table(Source(str(tmp_path / "a.xlsx"))).texts("text").tolist() == texts


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.json"])
def test_a_failure_leaves_the_old_file_whole(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def batches():
        yield BATCH
        raise ValueError("bad row")

    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match="bad row"):
        write_table(batches(), str(tmp_path / name))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("text", ["x" * 32_768, "😀" * 16_384], ids=["letters", "emoji"])
def test_text_too_long_for_a_cell_is_refused(tmp_path, monkeypatch, text):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(ValueError, match=r"'note' has a text of .* in row 2"):
        write_table([pa.table({"note": ["a", text]})], str(tmp_path / "a.xlsx"))
    assert list(tmp_path.iterdir()) == []


def written(tmp_path, name, *parts, spelling=Spelling(".")):  # noqa: B008
    """The cells that a copied column becomes. Each part is a batch."""
    arrays = map(to_arrow, parts)
    batches = (pa.table([cells], schema=pa.schema([copied("a", cells, spelling)])) for cells in arrays)
    write_table(batches, str(path := tmp_path / name))
    if name.endswith(".parquet"):
        return pyarrow.parquet.read_table(path)["a"].to_pylist()
    sheet = python_calamine.load_workbook(path).get_sheet_by_index(0, load_merged_cells=False)
    return [cell for [cell] in sheet.to_python()[1:]]


typed_formats = pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
DAY, MOMENT = datetime.date(2024, 2, 13), datetime.datetime(2024, 2, 13, 9, 30)


@typed_formats
@pytest.mark.parametrize(
    ("parts", "cells"),
    [
        ([["12", "-3"], ["4.5"]], [12, -3, 4.5]),
        ([["$1,234.50", "$7"]], [1234.5, 7]),
        ([["1,5", "2,25"]], [1.5, 2.25]),
        ([["2024-02-13"]], [DAY]),
        ([["01/02/2024"], ["13/02/2024"]], [DAY.replace(day=1), DAY]),
        ([["2024-02-13 09:30:00"]], [MOMENT]),
        ([["09:30:00"]], [MOMENT.time()]),
        ([["TRUE", "false"]], [True, False]),
    ],
)
def test_copied_cells_get_their_types(tmp_path, name, parts, cells):
    assert written(tmp_path, name, *parts) == cells


@typed_formats
@pytest.mark.parametrize(
    "texts",
    [
        ["12", "007"],
        ["1", "1234567890123456789"],
        ["+4412345", "+3312345"],
        ["5%", "7%"],
        ["5 kg", "<1.5"],
        ["$5", "€5"],
        ["192.168.100.200", "1.2.20"],
        ["01/02/2024", "03/04/2024"],
        ["2024-02-13T09:30:00+02:00", "2024-02"],
    ],
)
def test_what_a_typed_cell_would_change_stays_text(tmp_path, name, texts):
    assert written(tmp_path, name, texts[:1], texts[1:]) == texts


def test_a_stray_word_is_never_lost(tmp_path):
    assert written(tmp_path, "a.xlsx", ["1", "2", "NA"], ["about 3"]) == [1, 2, "NA", "about 3"]
    assert written(tmp_path, "a.parquet", ["1", "2"], ["about 3"]) == ["1", "2", "about 3"]
    assert written(tmp_path, "a.parquet", ["1", "NA", ""]) == [1, None, None]


@typed_formats
def test_typed_input_keeps_its_types(tmp_path, name):
    for cells in (["12"], [DAY], [MOMENT], [1.5], [True], [datetime.timedelta(hours=30)]):
        assert written(tmp_path, name, cells, spelling=None) == cells


def test_what_excel_cannot_hold_is_text(tmp_path):
    assert written(tmp_path, "a.xlsx", [2**60], spelling=None) == [str(2**60)]
    assert written(tmp_path, "a.xlsx", ["1850-01-02", "2024-02-13"]) == ["1850-01-02", DAY]
    assert written(tmp_path, "a.xlsx", pa.array([MOMENT], pa.timestamp("ns")), spelling=None) == [MOMENT]


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither /dev/fd nor a way to flush a folder")
def test_an_open_file_is_added_to_and_a_folder_is_flushed(tmp_path, monkeypatch):
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        write_table([BATCH], f"/dev/fd/{log.fileno()}")
    assert (tmp_path / "log").read_text().startswith("earlier\nid,prediction\n")
    folders = []
    monkeypatch.setattr(os, "fsync", lambda file: folders.append(stat.S_ISDIR(os.fstat(file).st_mode)))
    write_table([BATCH], str(tmp_path / "a.csv"))
    assert folders == [False, True]
