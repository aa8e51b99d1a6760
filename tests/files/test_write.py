import csv
import gzip
import io
import json

import pyarrow as pa
import pytest

from nearkin.files.read import read_table
from nearkin.files.source import Source
from nearkin.files.write import write_csv, write_table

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
    write_table([pa.table({"text": ["=1+1"], "n": [1.0]})], str(tmp_path / "a.xlsx"))
    assert read_table(Source(str(tmp_path / "a.xlsx"))).texts("text").tolist() == ["=1+1"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.json"])
def test_a_failure_leaves_the_old_file_whole(tmp_path, name):
    def batches():
        yield BATCH
        raise ValueError("bad row")

    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match="bad row"):
        write_table(batches(), str(tmp_path / name))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
