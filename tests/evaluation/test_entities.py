"""Rows about the same patient or device inflate a shuffled score, and `evaluate` says so."""

import numpy as np
import pytest

from nearkin import evaluate
from nearkin.report import wording


def recordings(name, spell, quantity=False):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(40), 6)
    voices = rng.normal(size=(40, 4))[who] + 0.05 * rng.normal(size=(240, 4))
    y = rng.normal(size=40) if quantity else np.array(["ill", "well"])[rng.integers(2, size=40)]
    return {name: [spell(each) for each in who], **dict(zip("abcd", voices.T, strict=True)), "y": y[who]}


@pytest.mark.parametrize(
    ("name", "spell", "quantity"),
    [("speaker", "S{}".format, False), ("horse", int, False), ("rig", int, True)],
)
def test_the_grouped_score_stands_beside_the_shuffled_one(name, spell, quantity):
    table, key = recordings(name, spell, quantity), "r2" if quantity else "accuracy"
    result = evaluate(table, "y", folds=3)
    grouped = result.scores["grouped"]
    assert result.scores[key] > 0.9 > 0.75 > grouped[key]
    assert (result.findings[0].kind, result.findings[0].column) == ("repeated_entity", name)
    assert "--group" in result.findings[0].message
    assert f"for a new {name!r}" in wording.headline(result)
    assert any(name in row[0] for row in wording.score_grid(result).rows)
    if name == "speaker":
        asked = evaluate(table, "y", group=name, folds=3).scores
        assert (asked[key], "grouped" in asked) == (grouped[key], False)


def test_a_quantity_that_predicts_is_no_entity():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 60, 240)
    result = evaluate({"age": age, "x": rng.random(240), "y": age > 40}, "y", folds=2)
    assert "grouped" not in result.scores


@pytest.mark.parametrize(
    ("value", "beside", "text"),
    [
        (3639.08833619, None, "3,639"),
        (9.095e-13, 3639.0, "0"),
        (0.00123456, None, "0.001235"),
        (2.5, None, "2.5"),
    ],
)
def test_amounts_are_rounded(value, beside, text):
    assert wording.amount(value, beside) == text


def test_classes_sort_as_people_sort_them():
    assert wording.in_order(["10", "2", "1"]) == ["1", "2", "10"]
    assert wording.in_order(["Room 10", "room 2", "Hall"]) == ["Hall", "room 2", "Room 10"]
