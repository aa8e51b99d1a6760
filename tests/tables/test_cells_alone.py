"""A fitted column reads each cell by itself, whatever else is in the batch."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables.cell_helpers import decide, later, seconds

from nearkin import TableRegressor, TableWarning
from nearkin.tables.table import CellError, Spelling

TRAINING = {
    "dots": ["0.5", "1,200.25", "3000"],
    "commas": ["0,5", "1.200,25", "3000"],
    "whole": [5, 900, 4000],
    "fractions": [0.1, 0.5, 0.9],
    "percent": ["10%", "55%", "90%"],
    "flags": [0, 1, 1],
    "units": ["74 bhp", "103.5 bhp", "90 bhp"],
    "magnitudes": ["950", "1.2k", "3M", "40k"],
    "durations": ["36:15:00", "1:00:00", "-0:30:00"],
    "day first": ["25/12/2021", "03/02/2022", "31/12/9999"],
    "month first": ["12/25/21", "03/02/22"],
    "iso": ["2021-12-25", "2022-02-03"],
    "offsets": ["2022-06-01T12:00:00+02:00", "2022-06-02T13:00:00+02:00"],
    "times": ["18.00.00", "09.10.04"],
    "truths": ["yes", "no"],
    "regions": ["EU", "NA", "AP"],
    "codes": ["aB", "Ab", "ab"],
    "towns": ["north", "North", "south"],
}
CELLS = [
    *("1,234", "1.234", "2,5", "2.5", "1.234,5", "1,234.5", "950", "$1,200", "12%", "0.12", "0", "1", "-200"),
    *(
        "yes",
        "No",
        "true",
        "74 bhp",
        "1,234 bhp",
        "3 kW",
        "2k",
        "<1.5",
        "\uff11\uff12\uff0e\uff15",
        "inf",
        "1e200",
        "0:30:00",
    ),
    *("03/02/2022", "05/13/2022", "13/05/2022", "03/02/55", "45024", "45025.5", "20220203", "9999-12-31"),
    *("18.00.00", "18.10.04", "2022-06-01T12:00:00Z", "2022-06-01 12:00", "26:00:00", "1654084800"),
    *("NA", "na", "EU", "aB", "AB", "ab", "NORTH", "007", "a", "b", "c", "d", "e", "-", "", None),
]
SPELLINGS = [Spelling(), Spelling("."), Spelling(","), Spelling(day_first=True, given_decimal=",")]


@cache
def fitted(name):
    return decide(TRAINING[name] * 8).column


def reading(name, cells, spelling, markers):
    try:
        values, findings = later(fitted(name), cells, spelling, missing_values=markers)
    except CellError as error:
        return error.row
    return values, sum(finding.count for finding in findings)


@cache
def alone(name, cell, spelling, markers):
    return reading(name, [cell], spelling, markers)


@pytest.mark.parametrize("name", TRAINING)
@settings(derandomize=True, max_examples=8, deadline=None)
@given(
    st.lists(st.sampled_from(CELLS), min_size=2, max_size=12),
    st.sampled_from(SPELLINGS),
    st.sampled_from([(), ("0", "-200", "no")]),
)
def test_a_cell_is_read_alike_alone_and_in_any_batch(name, cells, spelling, markers):
    each = [alone(name, cell, spelling, markers) for cell in cells]
    if refused := [row for row, read in enumerate(each) if isinstance(read, int)]:
        assert reading(name, [None, cells[refused[0]], *cells[:1]], spelling, markers) == 1
    kept = [row for row in range(len(cells)) if row not in refused]
    values, named = reading(name, pa.array([cells[row] for row in kept], pa.string()), spelling, markers)
    np.testing.assert_array_equal(values, [each[row][0][0] for row in kept])
    assert named == sum(each[row][1] for row in kept)


def test_a_stray_date_is_named_and_flips_no_other():
    days = np.datetime64("2022-01-01") + np.arange(0, 360, 2)
    model = TableRegressor(1).fit({"day": [f"{day:%d/%m/%Y}" for day in days.tolist()]}, np.arange(0, 360, 2))
    with pytest.warns(TableWarning, match="'05/13/2022' in row 2.*day first"):
        beside = model.predict({"day": ["03/02/2022", "05/13/2022"]})
    assert beside[0] == model.predict({"day": ["03/02/2022"]})[0] == pytest.approx(33, abs=2)


def test_what_training_does_not_settle_is_refused_unless_the_table_is_clear():
    clear = ["03/02/2022", "25/12/2021", "26/12/2021"]
    assert later(fitted("iso"), clear)[0][0] == seconds(2022, 2, 3)
    assert later(fitted("iso"), ["03/02/2022"], day_first=False)[0] == seconds(2022, 3, 2)
    typed = decide([0.5, 3000.5]).column
    assert later(typed, ["1,234", "2,5", "3,5"])[0][0] == 1.234
    for column, cells in ((fitted("iso"), [*clear, "12/25/2021"]), (typed, ["1,234", "2,5"])):
        with pytest.raises(CellError, match="could have"):
            later(column, cells)
    with pytest.raises(CellError, match="day_first") as caught:
        later(fitted("iso"), ["25/12/2021", "03/02/2022"])
    assert (caught.value.column, caught.value.row) == ("x", 1)
    assert later(fitted("iso"), ["25/12/2021", "12/25/2021"])[0].tolist() == [seconds(2021, 12, 25)] * 2
    assert later(fitted("day first"), ["03/02/2022"], Spelling(day_first=False))[0] == seconds(2022, 3, 2)


@pytest.mark.parametrize(
    ("name", "file", "cells", "expected"),
    [
        ("dots", None, ["1,234", "1.234", "2,5"], [1234, 1.234, 2.5]),
        ("commas", None, ["1,234", "1.234", "2.5"], [1.234, 1234, 2.5]),
        ("commas", ".", ["1.234"], [1.234]),
        ("whole", ",", ["1.234"], [1234]),
        ("whole", None, ["1,234", "1.234"], [1234, 1.234]),
        ("fractions", None, ["12%", "0.12", "1,001"], [0.12, 0.12, 1.001]),
        ("percent", None, ["12%", "12"], [12, 12]),
        ("flags", None, ["yes", "0", "0.5", "N"], [1, 0, 0.5, 0]),
        ("iso", None, ["45024", "2023-04-08"], [seconds(2023, 4, 8)] * 2),
        ("times", None, ["18.10.04", "26:00:00"], [65404, 93600]),
        ("iso", None, ["18.10.04"], [seconds(2004, 10, 18)]),
    ],
)
def test_the_fitted_column_decides(name, file, cells, expected):
    assert later(fitted(name), cells, Spelling(file))[0].tolist() == expected


def test_dots_between_semicolons_stay_as_training_had_them():
    column = decide(["0.5", "1,200.25", "3000"], spelling=Spelling(",")).column
    assert later(column, ["1.234", "1,234"], Spelling(","))[0].tolist() == [1.234, 1234]
