"""Cells as people type them become the values that they mean."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables.cell_helpers import decide, seconds

from nearkin.tables.columns.target import read_column, read_target
from nearkin.tables.settings import Settings
from nearkin.tables.table import Table

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "12,0", "1.000"], [1234.5, 12, 1000]),
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1,234", "950", "12,000"], [1234, 950, 12000]),
        (["1 234 567,5", "1\u00a0000", "2\u202f500"], [1234567.5, 1000, 2500]),
        (["1'234.50", "12,34,567", "3"], [1234.5, 1234567, 3]),
        (["$1,200", "-$30,000", "($5,000)"], [1200, -30000, -5000]),
        (["12,50 €", "EUR 3", "€ -4"], [12.5, 3, -4]),
        (["12%", "7.5 %", "-1%"], [12, 7.5, -1]),
        ([" 17.", "+.5", "\u22123", "1E3"], [17, 0.5, -3, 1000]),
        (["1.234", "2.500", "0.125"], [1.234, 2.5, 0.125]),
        (["2.5", "3,5", "4.25"], [2.5, 3.5, 4.25]),
        (["1", "NA", "?", " ", None, "-", "#N/A", "nan", "2"], [1, *[NAN] * 7, 2]),
    ],
)
def test_number_spellings(cells, expected):
    column, values, findings = decide(cells)
    assert (column.kind, findings) == ("number", [])
    np.testing.assert_array_equal(values, expected)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=2, max_size=8, unique=True),
    st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]),
    st.sampled_from(["{}", " {} ", "{} €", "{}%"]),
)
def test_any_spelling_gives_the_same_numbers(cents, marks, frame):
    texts = [f"{each / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]}) for each in cents]
    assert decide([frame.format(text) for text in texts])[1].tolist() == [each / 100 for each in cents]


def test_a_doubtful_mark_is_settled_by_the_file_or_refused():
    cells = ["1,234", "5,100"]
    assert decide(cells, others={"z": ["0,5", "1,25"]})[1].tolist() == [1.234, 5.1]
    assert decide(cells, others={"z": ["0.5", "1.25"]})[1].tolist() == [1234, 5100]
    assert decide(["1.234", "950"], others={"z": ["0,5", "1,25"]})[1].tolist() == [1234, 950]
    assert decide(cells, decimal=",")[1].tolist() == [1.234, 5.1]
    with pytest.raises(ValueError, match=r"'1,234' in line 2.*decimal or thousands"):
        decide(cells)
    with pytest.raises(ValueError, match="decimal or thousands"):
        decide([f"{n * 170 + 100:,}".replace(",", ".") for n in range(20)])
    with pytest.raises(ValueError, match="decimal or thousands"):
        decide([f"{n * 170 + 100:,}" for n in range(20)], others={"z": ["0,5"] * 20})


@pytest.mark.parametrize("stray", ["twelve", "inf", "1.2.3", "1e999"])
def test_a_stray_word_is_named_and_leaves_numbers_as_numbers(stray):
    column, values, [finding] = decide(["1.5", "2.5", stray, "4"])
    assert column.kind == "number"
    np.testing.assert_array_equal(values, [1.5, 2.5, NAN, 4])
    assert f"{stray!r} in line 4" in finding.message


def test_many_words_among_numbers_make_categories_but_not_silently():
    column, _, [finding] = decide(["2", "4", "more"] * 10)
    assert column.levels == ["2", "4", "more"]
    assert "'more' in line 4" in finding.message


def test_markers_from_the_user_match_any_spelling():
    _, values, findings = decide(["-200", "-200,0", "1,5", "Skipped", "2"], missing_values=[-200, "skipped"])
    np.testing.assert_array_equal(values, [NAN, NAN, 1.5, NAN, 2])
    assert findings == []
    assert np.isnan(decide(np.array([-200, 1, 2]), missing_values="-200")[1][0])


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m-%d-%y", "%Y%m%d"],
        *["%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M"],
        *["%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S.%f+02:00"],
    ],
)
def test_date_spellings(spelling):
    moments = [(2021, 3, 4, 0, 5), (2020, 2, 29, 12, 30), (1999, 9, 13, 23, 59)]
    moments = moments if "%M" in spelling else [moment[:3] for moment in moments]
    column, values, _ = decide([datetime.datetime(*each).strftime(spelling) for each in moments], "date")
    assert column.kind == "date"
    assert values.tolist() == [seconds(*moment) for moment in moments]


def test_times_and_typed_dates():
    assert decide(["18.00.00", "09.10.04", "01.00.30"])[1].tolist() == [64800, 33004, 3630]
    assert decide(["6:00 PM", "12:30 am"])[1].tolist() == [64800, 1800]
    assert decide([datetime.time(18), datetime.time(0, 30)])[1].tolist() == [64800, 1800]
    days = decide([datetime.date(2021, 3, 4), None, datetime.date(1960, 1, 1)])[1]
    np.testing.assert_array_equal(days, [seconds(2021, 3, 4), NAN, seconds(1960, 1, 1)])


def test_a_column_known_to_hold_dates_may_come_as_spreadsheet_serials():
    assert decide(["45024", "45025.5"], kinds={"x": "date"})[1].tolist() == [
        seconds(2023, 4, 8),
        seconds(2023, 4, 9, 12),
    ]
    with pytest.raises(ValueError, match="nor is any other cell"):
        decide(list("abcde"), kinds={"x": "date"})


def test_day_and_month_are_settled_by_the_file_or_refused():
    cells = ["03/04/2021", "05/04/2021"]
    with pytest.raises(ValueError, match=r"'03/04/2021' in line 2.*day_first"):
        decide(cells)
    assert decide(cells, day_first=False)[1][0] == seconds(2021, 3, 4)
    assert decide(cells, others={"z": ["25/12/2020", "01/01/2021"]})[1][0] == seconds(2021, 4, 3)


def test_an_impossible_date_is_named():
    _, _, [finding] = decide(["2021-02-28", "2021-02-30", "2021-03-01"])
    assert "'2021-02-30' in line 3" in finding.message


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("Id", np.arange(1, 6), "identifier"),
        ("x", np.arange(1, 41), "identifier"),
        ("year", np.arange(1980, 2020), "number"),
        ("paid", np.arange(40) ** 2, "number"),
        ("storeId", np.arange(40) % 5, "category"),
        ("zip", 10_000 + np.arange(40) % 5, "category"),
        ("x", ["007", "012", "100"] * 9, "category"),
        ("x", [f"user{n}@example.org" for n in range(40)], "identifier"),
        ("x", [f"the parcel came {n % 15} days later than promised" for n in range(40)], "text"),
        ("Ticket", [f"{n * 7919}" if n % 4 else f"PC {n}" for n in range(80)], "identifier"),
        ("Cabin", [None if n % 4 else f"C{n}" for n in range(100)], "presence"),
        ("x", ["Yes", "no", "TRUE"], "boolean"),
        ("x", ["f", "n", "t"], "category"),
        ("x", [3.0, 3.0], "constant"),
        ("x", [None, "NA"], "constant"),
        ("x", [[1, 2], [3]], "tags"),
        ("x", pa.DictionaryArray.from_arrays([1, 0], ["low", "high"], ordered=True), "ordered"),
    ],
)
def test_kinds(name, cells, kind):
    assert decide(cells, name)[0].kind == kind


def test_categories():
    assert decide(["None", "Mild", "Severe", "NA"])[0].levels == ["mild", "none", "severe"]
    assert decide([" Male", "male", "FEMALE ", "Female."])[1].tolist() == [1, 1, 0, 0]


def test_kinds_can_be_overridden():
    assert decide(np.arange(40), kinds={"X": "number"})[0].kind == "number"
    assert decide([1, 2, 1], kinds={"x": "category"})[0].levels == ["1", "2"]
    assert decide(["L", "s", "M"], kinds={"x": ["S", "M", "L"]})[1].tolist() == [2, 0, 1]
    assert decide([1, 2, 1], ignore=["x"])[0].kind == "ignored"
    with pytest.raises(ValueError, match=r"no column 'plian'. Did you mean 'plain'"):
        decide([1, 2], ignore=["plian"])


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["007", "7", "012", "007"], ["007", "7", "012"]),
        (["10", "2", "2.0", "2", "10", "10"], ["2", "10"]),
        (["+1", "-1"], ["-1", "+1"]),
        (["Yes", " yes", "Yes", "No", "", "NA"], ["No", "Yes"]),
        (["hid", "hId", "had", "hAd"], ["hAd", "hId", "had", "hid"]),
        ([1.0, 2.0, NAN], [1, 2]),
        (["1,5", "2,5", "7"], []),
        (list(range(100)), []),
    ],
)
def test_targets(cells, classes):
    target = read_target(Table(["Y"], [cells]), "y", Settings())
    assert target.task == ("classification" if classes else "regression")
    assert target.classes == classes


def test_text_is_no_regression_target():
    with pytest.raises(ValueError, match="'a' in row 1, but regression needs numbers"):
        read_target(Table(["y"], [["a", "b"]]), "y", Settings(task="regression"))


def test_a_time_column_is_read_before_any_fit():
    table = Table(["when", "what"], [["2021-03-04", None], ["a", "b"]])
    np.testing.assert_array_equal(read_column(table, "When", Settings()), [seconds(2021, 3, 4), NAN])
    with pytest.raises(ValueError, match="neither a number nor a date"):
        read_column(table, "what", Settings())
