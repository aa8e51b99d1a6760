"""Numbers with units, bounds and other digits, and the markers that stand for gaps among them."""

import numpy as np
import pytest
from tables.cell_helpers import decide, later, target

import nearkin
from nearkin import TableRegressor
from nearkin.tables.table import CellError

NAN = np.nan
MEASURED = np.arange(40) * 2.25 + 3


@pytest.mark.parametrize(
    "spelling",
    [
        *[
            "{} bhp",
            "{}kmpl",
            "{} l/100km",
            "{} m/s²",
            "{} µg/m³",
            "{}°C",
            '{}"',
            "{} sq. ft.",
            "${}/hr",
            "{} V",
        ],
        *["{}A", "{} €/kg", "{}/100", "{}歳", "{} % vol", "Rs. {}", "pH {}", "{} kg per day"],
    ],
)
def test_any_shared_unit_is_dropped(spelling):
    column, values, findings = decide([spelling.format(each) for each in MEASURED])
    assert (column.kind, findings, values.tolist()) == ("number", [], MEASURED.tolist())
    assert later(column, [spelling.format(7).upper(), "8"])[0].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["< 1 year", "2 years", "5 Years", "10+ years", "n/a"], [1, 2, 5, 10, NAN]),
        (["1.200,5 kg", "3,5 kg", "1.000 kg", "70"], [1200.5, 3.5, 1000, 70]),
        (["950", "1.1K", "$3M", "2bn"], [950, 1100, 3e6, 2e9]),
        (
            ["<1.5", "2.5", "> 90", "≤2", "40", ">=80", "7", "~9", "8", "11"],
            [1.5, 2.5, 90, 2, 40, 80, 7, 9, 8, 11],
        ),
        (
            ["\uff11\uff12\uff0e\uff15", "\uff0d\uff13", "\uff11\uff0c\uff12\uff10\uff10", "٤٢", "५"],
            [12.5, -3, 1200, 42, 5],
        ),
        (["12%", "0.5", "0.25", "40%", "0.1"], [0.12, 0.5, 0.25, 0.4, 0.1]),
        (["28:54", "1:02:03", "59:00.5"], [1734, 3723, 3540.5]),
        (["-1:30", "30:00", "0:45"], [-5400, 108000, 2700]),
        (["999-", "3", "1.5-"], [-999, 3, -1.5]),
        (["36:15:00", "-1:30:00", "2 days 00:00:01", "0:00:30"], [130500, -5400, 172801, 30]),
        (["-1:30:00", *[f"{hour}:00:00" for hour in range(22)]], [-5400, *range(0, 22 * 3600, 3600)]),
    ],
)
def test_measurements(cells, expected):
    column, values, findings = decide(cells)
    assert (column.kind, findings) == ("number", [])
    np.testing.assert_array_equal(values, expected)
    np.testing.assert_array_equal(later(column, cells)[0], expected)


def test_a_few_cells_in_another_unit_are_named():
    column, values, [finding] = decide([*(f"{each} kmpl" for each in MEASURED), "17.3 km/kg"])
    assert column.kind == "number"
    assert np.isnan(values[-1])
    assert "'17.3 km/kg'" in finding.message


@pytest.mark.parametrize(
    "cells",
    [
        *[["12B", "14B", "15B"], ["4th", "5th", "6th"], ["4th grade", "5th grade", "6th grade"]],
        *[
            ["12B", "14K", "15M"],
            ["<5", ">=5"],
            ["1", "2+", "2", "2-"],
            ["<=50K", ">50K"],
            ["<18", "18-64", "65+"],
            ["1", "2", ">2"],
        ],
        *[
            ["Town 1", "Town 2", "Town 3"],
            ["1 Elm St", "2 Oak Rd", "3 Ash Ave"],
            ["500", "750", "1 l", "2 l", "3 l"],
        ],
    ],
)
def test_codes_and_bands_stay_categories(cells):
    assert len(decide(cells * 10).column.levels) == len(cells)
    assert len(target(cells * 10).classes) == len(cells)


def test_a_target_may_have_a_unit():
    assert target([f"{each} bhp" for each in MEASURED]).numbers.tolist() == MEASURED.tolist()
    assert target(["0.5 mg", "1.5 mg", "2.5 mg"] * 9).task == "classification"


@pytest.mark.parametrize("kind", [float, str])
def test_a_huge_number_is_called_too_large(kind):
    cells = [kind(each) for each in (1.5, 2.5, 1e200)]
    for read in (decide, target, lambda cells: later(decide(MEASURED).column, cells)):
        with pytest.raises(CellError, match="too large") as caught:
            read(cells)
        assert caught.value.row == 2
    assert np.isnan(decide(cells, missing_values=[1e200]).values[2])


@pytest.mark.parametrize("kind", [int, str])
def test_a_marker_for_every_column_spares_two_valued_ones(kind, tmp_path):
    X = {"pressure": [0, 70, 80, 95] * 5, "smoker": [0, 1, 1, 0, -9] * 4, "told": ["no", "yes"] * 10}
    X, y = X | {name: list(map(kind, X[name])) for name in ("pressure", "smoker")}, [0, 1, 1, 0] * 5
    assert target(list(map(kind, y)), missing_values=[0]).classes == [kind(0), kind(1)]
    assert target([*map(str, y), "-", "lost"], missing_values=[0]).classes == ["0", "1", "lost"]
    nearkin.save(TableRegressor(missing_values=[0, -9, "no"]).fit(X, y), tmp_path / "model")
    model = nearkin.load(tmp_path / "model").partial_fit({name: X[name][:1] for name in X}, [0]).retune()
    assert len(model.model_) == 21
    values = model.model_.encoder.read(nearkin.tables.table.as_table({name: X[name][0] for name in X}))[0]
    np.testing.assert_array_equal(values, [[NAN, 0, 0]])


def test_a_marker_may_name_its_column():
    assert np.isnan(decide([0, 1, 1], missing_values={"X": [0]}).values[0])
    assert decide([0, 1, 2], missing_values={"plain": [0]}).values[0] == 0
    assert target(["0", "1", "1"], missing_values={"y": 0}).classes == ["1"]
    assert np.isnan(decide(np.float32([-99.9, 1, 2]), missing_values=[-99.9]).values[0])
    with pytest.raises(ValueError, match="no column 'plian'"):
        decide([0, 1, 2], missing_values={"plian": [0]})
