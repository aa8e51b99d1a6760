from pathlib import Path

import pyarrow.parquet
import pytest

ROWS = [
    [f"{i:03}", [" Ayr", "=Cork"][i % 2], f"{i % 2 * 10 + i % 5},50", str(i % 2 * 50 + i % 7)]
    for i in range(40)
]


def text(rows):
    return "".join(";".join(row) + "\n" for row in rows)


@pytest.mark.parametrize("header", [[["code", "town", "size", "size"]], []])
def test_only_the_gaps_change(nearkin, header):
    rows = [row.copy() for row in ROWS]
    rows[3][1] = rows[8][2] = ""
    Path("a.csv").write_text(text([*header, *rows]))
    for _ in range(2):
        result = nearkin("fill a.csv -o b.csv")
    assert "Filled 2 cells in 2 columns" in result.out
    filled = [line.split(";") for line in Path("b.csv").read_text().splitlines()]
    rows[3][1], rows[8][2] = "=Cork", filled[8 + len(header)][2]
    assert filled == [*header, *rows]
    assert rows[8][2] in {row[2] for row in ROWS[::2]}


def test_every_row_stays_and_types_are_kept(nearkin):
    Path("a.csv").write_text(text([["code", "town", "size", "n"], *ROWS[:9], [""] * 4, *ROWS[9:]]))
    summary = nearkin("fill a.csv --column size -o b.parquet --json").json
    assert (summary["rows"], [column["column"] for column in summary["columns"]]) == (41, ["size"])
    rows = pyarrow.parquet.read_table("b.parquet").to_pylist()
    assert rows[1] == {"code": "001", "town": "=Cork", "size": 11.5, "n": 51}
    assert (rows[9]["size"] > 0, rows[9]["n"]) == (True, None)
    for name in ("a.csv", "iris.csv"):
        assert "would be lost" in nearkin(f"fill a.csv -o {name}", status=1).err
