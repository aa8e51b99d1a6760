"""`nearkin similar`."""

import pandas as pd
import pytest

from nearkin import TableNeighbors
from nearkin.tables.matching import matcher

HOUSES = [["A", 50, 100], ["A", 52, 110], ["A", 90, 200], ["B", 51, 300], ["B", 91, 420], ["C", 70, 150]]


@pytest.fixture(autouse=True)
def houses(write):
    write("sold.csv", "district,area,price", HOUSES)
    write("listed.csv", "Area,district,street", [[89, "a", "Elm"], [50, "Z", "Oak"], [49, "B", "Ash"]])


def test_rows_are_matched_against_the_others_as_in_python(nearkin, monkeypatch):
    monkeypatch.setattr(matcher, "BATCH_ROWS", 100)
    nearkin("similar penguins.csv -k 3 --weight island=2 -o pairs.csv")
    pairs = pd.read_csv("pairs.csv")
    distances, ids = (
        TableNeighbors(3, column_weights={"island": 2}).fit(pd.read_csv("penguins.csv")).kneighbors()
    )
    assert list(pairs) == ["row", "rank", "match", "distance"]
    assert pairs[["row", "rank"]].to_numpy().tolist() == [
        [row, rank] for row in range(1, 345) for rank in (1, 2, 3)
    ]
    assert (pairs["match"] == ids.ravel() + 1).all()
    assert (pairs["match"] != pairs["row"]).all()
    assert pairs["distance"].to_numpy() == pytest.approx(distances.ravel(), abs=1e-6)


def test_comparable_houses_in_the_same_district(nearkin):
    done = nearkin("similar sold.csv --to listed.csv -k 2 --same district --keep area,price --keep street")
    assert list(done.rows[0])[4:] == ["area", "street", "match_area", "price"]
    found = [[row[name] for name in ("row", "match", "street", "price")] for row in done.rows]
    assert found == [
        ["1", "3", "Elm", "200"],
        ["1", "2", "Elm", "110"],
        ["3", "4", "Ash", "300"],
        ["3", "5", "Ash", "420"],
    ]
    assert "listed.csv lacks them: 'price'" in done.err


def test_duplicates(nearkin):
    done = nearkin("similar customers.csv -k 1 --within 0.35 --keep line --json").json
    assert {(pair["row"], pair["match"]) for pair in done["matches"] if pair["row"] > pair["match"]} == {
        (9, 2),
        (12, 5),
        (14, 7),
    }
    assert all(
        pair["line"] == pair["row"] + 1 and pair["match_line"] == pair["match"] + 1
        for pair in done["matches"]
    )
    assert nearkin("similar sold.csv --within 0").out == "row,rank,match,distance\n"


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.json", "pairs.xlsx"])
def test_only_an_earlier_result_is_written_over(nearkin, name):
    for _ in range(2):
        assert "30 pairs for 6 rows" in nearkin(f"similar sold.csv -k 9 --keep all -o {name}").err
    nearkin("similar sold.csv -o listed.csv", status=1)


def test_mistakes_are_named(nearkin):
    assert "Did you mean 'district'" in nearkin("similar sold.csv --same distrct", status=1).err
    assert "no column in common" in nearkin("similar sold.csv --to iris.csv", status=1).err
    assert "'price'" in nearkin("similar sold.csv --to listed.csv --same price", status=1).err
    assert "COL=NUMBER" in nearkin("similar sold.csv --weight area", status=2).err
