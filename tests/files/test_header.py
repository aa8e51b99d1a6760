"""Headers of several rows, and files whose columns are hard to tell."""

import csv

import pytest
from files.samples import HEADER, ROWS, lines, workbook

either_format = pytest.mark.parametrize("save", [lines, workbook])
QUESTIONS = ["Respondent", "Your age?", "Which pets?", "", "Are you happy?"]
OPTIONS = ["", "Open-Ended Response", "Cat", "Dog", "Response"]
NAMES = ["Respondent", "Your age?", "Which pets?: Cat", "Which pets?: Dog", "Are you happy?"]
ANSWERS = [
    [str(900 + i), str(20 + i), "Cat" * (i % 2), "Dog" * (i % 3 > 0), ["Yes", "No"][i % 2]] for i in range(30)
]


@either_format
@pytest.mark.parametrize(("count", "expected"), [(30, ()), (30, ("Are you happy?",)), (1, NAMES), (2, NAMES)])
def test_a_survey_has_one_header_made_from_two_rows(load, save, count, expected):
    found = load(save([QUESTIONS, OPTIONS, *ANSWERS[:count]]), expected=tuple(expected))
    assert (found.names, found.cells) == (NAMES, ANSWERS[:count])


def test_a_survey_of_words_alone(load):
    table = [row[2:] for row in (QUESTIONS, OPTIONS, *ANSWERS)]
    assert load(lines(table)).names == NAMES[2:]
    found = load(lines([["Town?", "Sold?"], ["Response"] * 2, *([row[0], row[3]] for row in ROWS)]))
    assert (found.names, len(found.cells)) == (["Town?", "Sold?"], 12)


def test_a_survey_in_another_language(load):
    found = load(lines([QUESTIONS, ["", "Antwort", "Cat", "Dog", "Antwort"], *ANSWERS]))
    assert (found.names, found.cells) == (NAMES, ANSWERS)


@either_format
@pytest.mark.parametrize("identifiers", [0, 1])
@pytest.mark.parametrize("count", [1, 12])
def test_questions_and_identifiers_below_the_names_are_not_data(load, save, identifiers, count):
    questions = ["Where do you live?", "How large\nis it?", "What did it cost?", "Was it sold?"]
    codes = [f'{{"ImportId":"QID{i}"}}' for i in range(4)]
    content = save([HEADER, questions, *[codes] * identifiers, *ROWS[:count]])
    found = load(content)
    assert (found.names, found.cells) == (HEADER, ROWS[:count])
    assert load(content, expected=("Was it sold?",)).names[-1] == "Was it sold?"


@either_format
def test_group_names_tell_repeated_names_apart(load, save):
    table = [[row[0], *row[1:3], *row[1:3]] for row in ROWS]
    found = load(save([["town", "before", "", "after", ""], ["", "size", "price", "size", "price"], *table]))
    assert found.names == ["town", "before: size", "before: price", "after: size", "after: price"]
    assert found.cells == table


def test_response_as_a_value_is_data(load):
    table = [["Response", *ROWS[0][1:]], *ROWS]
    assert load(lines([HEADER, *table])).cells == table


@either_format
@pytest.mark.parametrize("name", ["", "notes"])
@pytest.mark.parametrize("units", [["", "m2", "EUR", ""], ["-", "(m2)", "(EUR)", "-"]])
@pytest.mark.parametrize("line", [1, 2, 8, 13])
def test_units_are_skipped_beside_a_stray_column(load, save, name, units, line):
    table = [[*row, ""] for row in (HEADER, units, *ROWS)]
    table[0][-1], table[line][-1] = name, "checked by Ann"
    found = load(save(table))
    assert (found.names[:4], [row[:4] for row in found.cells]) == (HEADER, ROWS)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("town", ["New York", "Los Angeles"], ()),
        ("town", ["New York", "Los Angeles"] * 30, ()),
        ("home town", ["New York", "Los Angeles"] * 30, ()),
        ("address", [f"{i} Elm Street" for i in range(40)], ()),
        ("weight", [f"{i} kg" for i in range(40)], ()),
        ("seen at", [f"2024-01-{i} 10:30" for i in range(10, 30)], ("seen at",)),
        ("review", ["Good, but slow", "Fine; no more", "Bad, bad, bad"], ("review", "stars")),
    ],
)
def test_one_column(load, header, cells, expected):
    found = load("\n".join([header, *cells]), expected=expected)
    assert (found.names, found.cells) == ([header], [[cell] for cell in cells])


def test_words_between_spaces_are_still_columns(load):
    assert load("colour kind\n" + "red a\nblue b\n" * 5, expected=("kind",)).names == ["colour", "kind"]
    assert load("town size\n" + "Ayr 1\nCork 2\n" * 5).names == ["town", "size"]


def test_single_quotes_keep_what_they_hold(load):
    table = [["a", "b"], *[["40-49", "x, y"], ["it's", 'say "no"']] * 150]
    assert load(lines(table, quoting=csv.QUOTE_ALL, quotechar="'")).cells == table[1:]


def test_apostrophes_are_not_quotes(load):
    table = [["'t Hooft", "O'Brien"], ["'90s", "dogs'"], ["a", "b"], ["c", "d"], ["e", "f"]]
    assert load(lines([["x", "y"], *table]), expected=("x",)).cells == table


@pytest.mark.parametrize(
    "headings",
    [
        [["Respondent", "Your age?", "Which pets?", "Which pets?", "Are you happy?"], OPTIONS],
        [["", "About you", "", "", "Mood"], QUESTIONS, OPTIONS],
        [
            ["Q0", "Q1", "Q2", "Q3", "Q4"],
            ["Who?", "Your age?", "A cat?", "A dog?", "Are you happy?"],
            OPTIONS,
        ],
    ],
)
def test_no_row_of_a_tall_header_is_data(load, headings):
    assert load(lines([*headings, *ANSWERS])).cells == ANSWERS


@pytest.mark.parametrize(
    "row", [["Paris", "unknown", "", "maybe"], ["Paris", "big", "?", "maybe"], ["", "<18", ">90", ""]]
)
def test_a_first_row_of_rare_values_is_data(load, row):
    assert load(lines([HEADER, row, *ROWS])).cells == [row, *ROWS]
