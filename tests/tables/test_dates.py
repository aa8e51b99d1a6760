"""Dates and times, as programs and people spell them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from tables.cell_helpers import decide, later, seconds

import nearkin
from nearkin import TableRegressor

MOMENTS = [datetime.datetime(2023, 3, 6, 14, 5, 9) + n * datetime.timedelta(9, 4321) for n in range(30)]


@pytest.mark.parametrize(
    "spelling",
    [
        *["%a %b %d %H:%M:%S UTC %Y", "%a %b %e %H:%M:%S %Y", "%a %b %d %H:%M:%S +0000 %Y"],
        *["%Y-%m-%d %H:%M:%S,000", "%a, %d %b %Y %H:%M:%S -0500 (EST)", "%A, %d-%b-%y %H:%M:%S GMT"],
        *[
            "[%d/%b/%Y:%H:%M:%S +0100]",
            "%Y%m%dT%H%M%SZ",
            "%Y%m%d%H%M%S",
            "%Y%m%d_%H%M%S",
            "%Y:%m:%d %H:%M:%S",
        ],
        *[
            "%A, %B %d, %Y %I:%M:%S %p",
            "%B %d, %Y at %I:%M:%S\u202f%p",
            "%d%b%Y:%H:%M:%S",
            "%H:%M:%S %d/%m/%Y",
        ],
        *["%a %b %d %Y %H:%M:%S GMT+0200 (Central European Summer Time)", "%Y-%m-%d %H:%M:%S +0000 UTC"],
        *["%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]", "%Y-%m-%d-%H.%M.%S.000000", "%d-%b-%y %I.%M.%S.000 %p"],
        *["%Y年%m月%d日 %H:%M:%S", "%Y-%m-%dT%H-%M-%S", "%m.%d.%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S PST"],
        *["%a %b %d %H:%M:%S %Y -0800", "%Y-%m-%d %H:%M:%S America/Lima"],
    ],
)
def test_timestamp_spellings(spelling):
    column, values, findings = decide([moment.strftime(spelling) for moment in MOMENTS], "timestamp")
    assert (column.kind, [each for each in findings if each.kind != "date_order"]) == ("date", [])
    assert values.tolist() == [seconds(*moment.timetuple()[:6]) for moment in MOMENTS]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2023-03-06 14:05:09,123", (2023, 3, 6, 14, 5, 9, 123000)),
        ("Montag, 6. März 2023", (2023, 3, 6)),
        ("lundi 6 mars 2023", (2023, 3, 6)),
        ("lunes, 6 de marzo de 2023", (2023, 3, 6)),
        ("6th of March 2023, 3pm", (2023, 3, 6, 15)),
        ("\uff12\uff10\uff12\uff13/\uff10\uff13/\uff10\uff16", (2023, 3, 6)),
        ("Mar  6 14:05:09", (2000, 3, 6, 14, 5, 9)),
        ("Mar-23", (2023, 3, 1)),
        ("2023Q2", (2023, 4, 1)),
        ("1678111509", (2023, 3, 6, 14, 5, 9)),
        ("1678111509500", (2023, 3, 6, 14, 5, 9, 500000)),
        ("0001-01-01", (1, 1, 1)),
        ("09:00-10:00", (1970, 1, 1, 9)),
    ],
)
def test_single_dates(text, moment):
    assert later(decide(["2021-01-01", "2023-01-01"]).column, [text])[0] == [seconds(*moment)]


@pytest.mark.parametrize(
    "spelling",
    ["INV-2023-{:04}", "20230306-{:04}", "1.2.{}", "10.0.0.{}", "555-01-{:04}", "Room {} 2023", "{}-3"],
)
def test_codes_are_no_dates(spelling):
    assert decide([spelling.format(7 * n) for n in range(60)]).column.kind != "date"


def test_offsets_and_zone_names_count():
    noon = ["2022-06-01T12:00:00+00:00", "2022-06-01T14:00:00+02:00", "2022-06-01 08:00 EDT"]
    noon += ["2022-06-01 17:30 +0530", "Wed Jun 01 14:00:00 CEST 2022", "2022-06-01 05:00 GMT-7"]
    column, values, _ = decide([*noon, "2022-06-02T00:00Z"])
    assert set(values[:-1]) == {seconds(2022, 6, 1, 12)}
    local = decide(["2022-06-01T09:00+02:00", "2022-06-02T09:00+02:00"]).column
    assert set(later(local, noon)[0]) == {seconds(2022, 6, 1, 14)}
    assert later(column, [datetime.datetime.fromisoformat(noon[1])])[0] == seconds(2022, 6, 1, 12)


def test_text_with_offsets_finds_typed_moments_across_summer_time():
    times = pd.Series(pd.date_range("2021-03-01", periods=60, freq="17h", tz="Europe/Paris"))
    model = TableRegressor().fit({"at": times}, times.dt.hour)
    text = times.dt.tz_convert("America/New_York").astype(str)
    np.testing.assert_array_equal(model.encode({"at": text}), model.encode({"at": times}))


@pytest.mark.parametrize("far", ["9999-12-31", "2099-12-31", "0001-01-01", "1900-01-01"])
@pytest.mark.parametrize(("scaling", "kind"), [("auto", str), ("standard", datetime.date.fromisoformat)])
def test_ordinary_dates_keep_their_spread_beside_a_far_one(far, scaling, kind, tmp_path):
    rng = np.random.default_rng(0)
    day, is_far, other = rng.integers(1000, size=600), rng.random(600) < 0.9, rng.random(600)
    ends = np.where(is_far, far, (np.datetime64("2020-01-01") + day).astype(str))
    X, y = pd.DataFrame({"end": list(map(kind, ends)), "other": other}), np.where(is_far, 0, day)
    model = TableRegressor(3, scaling=scaling, column_weights=None).fit(X, y)
    assert model.columns_[0].kind == "date"
    assert np.ptp(model.encode(X[~is_far])[:, 0]) > 1
    nearkin.save(model, tmp_path / "model")
    again = nearkin.load(tmp_path / "model").retune()
    np.testing.assert_array_equal(again.encode(X), model.encode(X))
    assert str(again.explain(X[is_far][:1])[0].rows["end"].iloc[0]).startswith(far)


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("x", range(1935, 2003)),
        ("x", range(1995, 2031)),
        ("due", range(2025, 2056)),
        ("dob", range(1922, 1960)),
    ],
)
def test_two_digit_years_lie_together(name, years):
    values = decide([f"25/03/{year % 100:02}" for year in years], name).values
    assert values.tolist() == [seconds(year, 3, 25) for year in years]


def test_two_digit_years_follow_the_training_dates_and_may_come_first():
    assert later(decide(["1940-01-01", "1980-01-01"]).column, ["25/03/55"])[0] == seconds(1955, 3, 25)
    days = (np.datetime64("2021-01-01") + np.arange(500)).tolist()
    for spelling in ("%y-%m-%d", "%d-%m-%y"):
        assert decide([f"{day:{spelling}}" for day in days]).values[40] == seconds(2021, 2, 10)
