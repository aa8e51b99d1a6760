"""Which cells are levels and classes of their own."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tables.cell_helpers import decide, later, target

import nearkin
from nearkin import TableClassifier


@pytest.mark.parametrize(
    ("cells", "is_level"),
    [
        (["EU", "AP", "NA"], True),
        (["EMEA", "APAC", "NA"], True),
        (["NO", "ZA", "NA"], True),
        (["K", "Ca", "Na"], True),
        (["M", "F", "NA"], False),
        (["YES", "NO", "NA"], False),
        (["MALE", "FEMALE", "NA"], False),
        (["EU", "AP", "N/A"], False),
        (["EU"] * 9 + ["AP"] * 9 + ["NA"], False),
    ],
)
def test_the_column_shows_whether_na_is_a_level(cells, is_level):
    column, values, _ = decide(cells * 10)
    assert np.isnan([values[-1], *later(column, cells[-1:])[0]]).tolist() == [not is_level] * 2
    read = target(cells * 10)
    assert read.known[-1] == target(cells[-1:], read.classes).known[0] == is_level


def test_na_is_a_level_when_typed_declared_or_listed():
    cells = ["low", "high", "NA", None]
    typed, ordered = (pa.array(pd.Categorical(cells, ordered=ordered)) for ordered in (False, True))
    declared, listed = (decide(cells, kinds={"X": kind}) for kind in ("category", ["NA", "low", "high"]))
    for column, values, _ in (decide(typed), decide(ordered), declared, listed):
        assert np.isnan(values).tolist() == [False, False, False, True]
        assert later(column, ["NA"])[0] == values[2]
    assert target(typed).classes == ["NA", "high", "low"]
    assert np.isnan(decide(typed, missing_values=["NA"]).values[2])
    assert target(typed, missing_values={"y": "NA"}).classes == ["high", "low"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["yes", "no"] * 9 + ["-", "\u2014", "."], ["no", "yes"]),
        (["1", "2", "3", "-"] * 9, ["1", "2", "3"]),
        (["+", "-"], ["+", "-"]),
        (["+", "0", "-"], ["+", "-", "0"]),
        (["x", "-"], ["-", "x"]),
        (["H", "E", "-"], ["-", "E", "H"]),
    ],
)
def test_a_dash_is_no_answer_unless_it_is_a_sign(cells, classes):
    assert target(cells).classes == classes
    assert target(["-"], classes).known[0] == ("-" in classes)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["aB", "Ab", "ab"], 3),
        (["aB", "Ab", "ab", "north", "North"], 4),
        (["AA", "Aa", "aa"], 3),
        (["AaBb", "aabb", "AABB"], 3),
        ([*"abcdefghijklABCDEFGHIJKL"], 24),
        (["north", "North", "NORTH", "south"], 2),
        (["NY", "ny", "Ny", "CA"], 2),
        (["M", "m", "F", "f"], 2),
        (["iOS", "ios", "IOS", "Android"], 2),
        (["iPhone", "iphone", "iPad", "ipad"], 2),
        (["PhD", "phd", "MSc", "msc", "None", "none", "School", "school"], 4),
    ],
)
def test_case_counts_where_the_spellings_show_it(cells, levels):
    column, values, _ = decide(cells * 10)
    assert len(column.levels) == len(target(cells * 10).classes) == levels
    assert [later(column, [cell])[0][0] for cell in cells] == values[: len(cells)].tolist()


def test_case_counts_where_codes_have_targets_of_their_own():
    cells = ["m", "M", "k"] * 40
    assert len(decide(cells, y=[0, 1, 2] * 40).column.levels) == 3
    assert len(decide(cells, y=[0, 1] * 60).column.levels) == 2
    assert decide(["b", "B"], kinds={"x": ["B", "b"]}).values.tolist() == [1, 0]


def test_a_model_remembers_its_levels(tmp_path):
    X = {"code": ["aB", "Ab", "ab"] * 12, "region": pd.Series(["NA", "Mars"] * 18, dtype="category")}
    nearkin.save(TableClassifier().fit(X, list("xyz") * 12), tmp_path / "model")
    model = nearkin.load(tmp_path / "model").partial_fit(
        {"code": ["AB"] * 9, "region": ["NA"] * 9}, ["w"] * 9
    )
    model.retune()
    assert [column.levels for column in model.model_.encoder.columns] == [
        ["AB", "Ab", "aB", "ab"],
        ["mars", "na"],
    ]
    assert model.predict({"code": ["Ab", "AB"], "region": ["NA"] * 2}).tolist() == ["y", "w"]


def test_a_target_of_mostly_unique_text_is_refused():
    names = [f"person {n}" for n in range(3000)]
    with pytest.raises(ValueError, match=r"3,000 different values in 3,000 rows.*unique"):
        target(names)
    with pytest.raises(ValueError, match="mostly unique"):
        TableClassifier().fit({"x": np.sin(np.arange(3000))}, names)
    assert len(target(names * 2).classes) == 3000
    assert len(target(names[:100]).classes) == 100
