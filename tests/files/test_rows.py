"""Which of a file's rows are data: when it is read for learning, and when every row needs an answer."""

import numpy as np
import pytest
from files.samples import CLEAN, HEADER, ROWS, lines, workbook

from nearkin.files import text
from nearkin.files.layout import rows as batching
from nearkin.files.layout import totals

EMPTY = [""] * 4
either_format = pytest.mark.parametrize("save", [lines, workbook])


@either_format
@pytest.mark.parametrize("every_row", [False, True])
@pytest.mark.parametrize(
    "last", [["Average", "30", "2.5", "y"], ["Summa", "30", "2.5", "y"], ["Ann", "", "", ""]]
)
def test_a_last_row_that_only_resembles_a_footer_stays(load, save, last, every_row):
    assert load(save([HEADER, *ROWS, last]), every_row=every_row).cells == [*ROWS, last]


@either_format
@pytest.mark.parametrize(
    "table",
    [
        [*ROWS, ["Ann Lee", "", "", ""]],
        [*ROWS, ["Total", "702", "84", ""]],
        [ROWS[0], EMPTY, ROWS[1]],
        [EMPTY, *ROWS[:5], EMPTY, EMPTY, *ROWS[5:]],
    ],
)
def test_every_row_is_kept_on_request(load, save, table):
    found = load(save([HEADER, *table]), every_row=True, expected=tuple(HEADER))
    assert (found.cells, found.lines) == (table, list(range(2, len(table) + 2)))


def test_empty_lines_and_padding_are_never_rows(load):
    assert load("a,b\n1,2\n\n \n3,4\n\n", every_row=True).lines == [2, 5]
    assert load("a,b\n1,2\n,\n", every_row=True).lines == [2, 3]
    assert load("a,b\n1,2\n,\n,\n,\n", every_row=True).lines == [2]
    assert load(CLEAN + ",,,\nSource: the registry\n", every_row=True).cells == ROWS


def test_an_empty_line_among_one_column_is_a_row(load):
    assert load("a\n1\n\n3\n\n", every_row=True).cells == [["1"], [""], ["3"]]
    assert load('a\n1\n""\n', every_row=True).cells == [["1"], [""]]


def test_a_last_name_without_separators_is_not_lost(load):
    with pytest.raises(ValueError, match="line 14 has 1 cell"):
        load(CLEAN + "Ann\n", every_row=True)


def test_long_runs_of_empty_rows_cross_batches(load, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 300)
    monkeypatch.setattr(batching, "_BATCH_BYTES", 1000)
    table = [*ROWS * 20, *[EMPTY] * 400, *ROWS]
    assert load(lines([HEADER, *table, *[EMPTY] * 400]), every_row=True).cells == table


def sales(regions=("North", "South", "East"), size=6):
    random = np.random.default_rng(0)
    return [
        [
            [region, f"shop {i}", "2024", str(random.integers(5, 90)), f"{random.uniform(100, 900):.2f}"]
            for i in range(size)
        ]
        for region in regions
    ]


def summary(rows, first, second="", how=np.sum):
    units, amount = how(np.array([row[3:] for row in rows], float), axis=0)
    return [first, second, "", f"{units:.0f}", f"{amount:.2f}"]


SALES_HEADER, BLOCKS = ["region", "shop", "year", "units", "amount"], sales()
SALES = [row for block in BLOCKS for row in block]


def below(*makers):
    return [row for block in BLOCKS for row in (*block, *(make(block) for make in makers))]


WITH_TOTALS = {
    "subtotals": below(lambda block: summary(block, "Subtotal")),
    "named subtotals": below(lambda block: summary(block, f"{block[0][0]} Total")),
    "label in another column": below(lambda block: summary(block, block[0][0], "Sub-total:")),
    "no labels": [*below(lambda block: summary(block, "")), summary(SALES, "")],
    "labels in any language": [*below(lambda block: summary(block, "Välisumma")), summary(SALES, "Yhteensä")],
    "grand total": [*below(lambda block: summary(block, "Subtotal")), summary(SALES, "Grand Total")],
    "sums and means": below(
        lambda block: summary(block, "Total"), lambda block: summary(block, "Mean", how=np.mean)
    ),
    "above each block": [row for block in BLOCKS for row in (summary(block, "Total"), *block)],
    "first": [summary(SALES, "All regions"), *SALES],
    "sorted into the middle": [*SALES[:7], summary(SALES, "World"), *SALES[7:]],
    "average": [*SALES, summary(SALES, "Average", how=np.mean)],
}


@pytest.mark.parametrize("name", WITH_TOTALS)
def test_totals_are_dropped_wherever_they_stand(load, name):
    found = load(lines([SALES_HEADER, *WITH_TOTALS[name]]))
    assert found.cells == SALES
    assert "totals" in found.notes


def test_totals_are_found_in_any_spelling(load):
    content = lines([SALES_HEADER, *WITH_TOTALS["grand total"]], ";").replace(".", ",")
    assert (
        len(load(content).cells) == len(load(workbook([SALES_HEADER, *WITH_TOTALS["subtotals"]])).cells) == 18
    )


def test_a_word_for_a_total_may_be_a_level(load):
    random = np.random.default_rng(1)
    table = [[random.choice(["Good", "Average", "Total"]), str(random.integers(1, 6))] for _ in range(600)]
    assert load(lines([["grade", "stars"], *table])).cells == table
    table = [row for block in sales(("Total", "Shell", "Total", "Esso")) for row in block]
    assert load(lines([SALES_HEADER, *table, summary(table, "Total")])).cells == table


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_add_up_by_chance_stay(load, seed):
    table = np.random.default_rng(seed).integers(0, 2 + seed, (300, 1 + seed)).astype(str).tolist()
    assert load(lines([list("abcde")[: 1 + seed], *table])).cells == table


def left_off(table):
    return "".join(line.rstrip(",") + "\n" for line in lines(table).splitlines())


def with_last(values, every):
    return [[*row, values(i) if i % every == 1 else ""] for i, row in enumerate(ROWS * 5)]


@pytest.mark.parametrize(
    "table",
    [
        with_last(lambda i: f"seen {i} times today", 2),
        with_last(lambda i: f"call back {i}", 25),
        with_last(lambda i: "late", 3),
        with_last(lambda i: str(i), 3),
        with_last(str, 100)[2:],
        [[*row, f"note {i}" * (i != 7)] for i, row in enumerate(ROWS)],
        [[*row[:3], row[3] * (i % 4 > 0), f"note {i}" * (i % 4 > 2)] for i, row in enumerate(ROWS * 5)],
        [[row[0], row[3], *row[1:3], f"0.{i}" * (i % 2)] for i, row in enumerate(ROWS * 5)],
    ],
)
@pytest.mark.parametrize("every_row", [False, True])
def test_empty_last_cells_may_be_left_off(load, table, every_row):
    found = load(left_off([[*HEADER, "comment"], *table]), every_row=every_row)
    assert (found.names, found.cells) == ([*HEADER, "comment"], table)


@pytest.mark.parametrize(
    "row", ["Ayr,2.5,y,seen at the gate", "20,2.5,y,late", "Ayr,20,2.5,seen at the gate", "Ayr,2.5,y"]
)
def test_a_row_that_is_short_in_the_middle_is_still_refused(load, row):
    content = left_off([[*HEADER, "comment"], *with_last(lambda i: f"seen {i} times today", 2)])
    with pytest.raises(ValueError, match=r"line 62 has [34] cells"):
        load(f"{content}{row}\nAyr,1,2,y\n")


def test_a_short_row_may_start_with_a_number_sign(load):
    table = [[f"#{i}", *row[1:]] for i, row in enumerate(with_last(lambda i: f"note {i}", 2))]
    assert load(left_off([[*HEADER, "comment"], *table])).cells == table


def test_a_rare_value_does_not_make_a_row_short_in_the_middle(load):
    table = with_last(lambda i: f"seen {i} times today", 2)
    table[0], table[2] = ["Ayr", "unknown", "2.5", "y", ""], ["y", "20", "60", "n", ""]
    assert load(left_off([[*HEADER, "comment"], *table])).cells == table


def test_a_file_that_was_cut_off_is_refused(load):
    with pytest.raises(ValueError, match="line 14 has 4 cells"):
        load(lines([[*HEADER, "owner"], *([*row, f"Ann {i}"] for i, row in enumerate(ROWS)), ROWS[0]]))


@pytest.mark.parametrize("name", ["no labels", "first"])
def test_a_long_table_is_searched_for_sums_on_a_sign_of_them(load, monkeypatch, name):
    monkeypatch.setattr(totals, "_LONG", 10)
    assert load(lines([SALES_HEADER, *WITH_TOTALS[name]]).replace("All regions", "World")).cells == SALES
