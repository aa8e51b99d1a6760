import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nearkin as library
from nearkin.cli import predicting
from nearkin.files import text
from nearkin.files.layout import rows as batching


@pytest.fixture
def expected(nearkin):
    nearkin("fit penguins.csv --target species -o m")
    return nearkin("predict m penguins.csv --probabilities").out


def test_identifiers_order_and_spelling_are_kept(nearkin, write):
    write(
        "a.csv",
        "Id,x,code",
        [[i + 1, i // 20 * 9 + i * 7 % 5, ["007", "=2+2", "+1"][i // 20]] for i in range(60)],
    )
    write("b.csv", "x,note,ID", [[20, "u", "0903"], [1, "v", "@b"], [11, "w", "901"]])
    nearkin("fit a.csv -t code -o m")
    assert nearkin("predict m b.csv").out == "Id,prediction\n0903,+1\n'@b,007\n901,'=2+2\n"
    assert nearkin("predict m b.csv --keep note").column("note") == ["u", "v", "w"]
    assert list(nearkin("predict m b.csv --keep all").rows[0]) == ["x", "note", "ID", "prediction"]
    assert nearkin("predict m b.csv --json").json["predictions"][2] == {"Id": "901", "prediction": "=2+2"}


def test_a_table_saved_another_way_gives_the_same_answers(nearkin, write, penguins, expected):
    header, rows = penguins
    rows = [[cell.replace(".", ",").replace("male", "male ") for cell in row[::-1]] for row in rows]
    names = header.upper().replace("_", " ").split(",")[::-1]
    write("other.csv", "", [["Penguins"], [], names, *rows, [""] * 8], delimiter=";")
    assert nearkin("predict m other.csv --probabilities").out == expected
    nearkin("fit other.csv -t species -o other")
    assert nearkin("predict other penguins.csv").column() == nearkin("predict m penguins.csv").column()


def test_batches_change_nothing(nearkin, write, penguins, expected, monkeypatch):
    header, rows = penguins
    write("one.csv", header, rows[200:201])
    assert nearkin("predict m one.csv --probabilities").out.split()[1] == expected.split()[201]
    monkeypatch.setattr(text, "BLOCK", 500)
    monkeypatch.setattr(batching, "_BATCH_BYTES", 500)
    monkeypatch.setattr(predicting, "_ANSWER_CELLS", 100)
    assert nearkin("predict m penguins.csv --probabilities").out == expected
    assert nearkin("explain m penguins.csv --row 300 --json").json["explanations"][0]["line"] == 301


def test_tables_without_a_header_match_by_position(nearkin, write, penguins):
    _, rows = penguins
    write("full.csv", "", rows)
    write("new.csv", "", [row[1:] for row in rows[::100]])
    write("narrow.csv", "", [row[2:] for row in rows])
    nearkin("fit full.csv -t 1 -o m")
    assert nearkin("predict m new.csv").column() == nearkin("predict m full.csv").column()[::100]
    assert "has 6 of them, and not 7 or 8" in nearkin("predict m narrow.csv", status=1).err


def test_a_lone_row_of_words_is_not_a_header(nearkin, write):
    write("words.csv", "", [["red", "big", "a"], ["blue", "small", "b"]] * 9)
    write("new.csv", "", [["blue", "small"]])
    nearkin("fit words.csv -t 3 -o m")
    assert nearkin("predict m new.csv").column() == ["b"]


def test_doubts_are_counted_on_standard_error(nearkin, write, penguins):
    header, rows = penguins
    rows = [[row[0], "Atlantis", *row[2:5], int(row[5]) / 1000, *row[6:]] for row in rows[:3]]
    write("kg.csv", header, rows)
    nearkin("fit penguins.csv -t species -o m --scaling standard")
    result = nearkin("predict m kg.csv --unfamiliar")
    assert result.column("unfamiliar") == ["true"] * 3
    for word in ("island", "body_mass_g", "Unfamiliar"):
        assert any(line.startswith("3 rows") and word in line for line in result.err.splitlines())


def test_probabilities_and_intervals(nearkin, expected):
    for row in nearkin("predict m penguins.csv --probabilities").rows:
        shares = {name: float(row[f"probability_{name}"]) for name in ("Adelie", "Chinstrap", "Gentoo")}
        assert sum(shares.values()) == pytest.approx(1)
        assert shares[row["prediction"]] == max(shares.values())
    nearkin("fit penguins.csv -t body_mass_g -o mass")
    result = nearkin("predict mass penguins.csv --interval 90")
    assert result.out == nearkin("predict mass penguins.csv --interval 0.9").out
    assert all(float(row["lower"]) <= float(row["prediction"]) <= float(row["upper"]) for row in result.rows)
    assert "--interval" in nearkin("predict mass penguins.csv --probabilities", status=1).err


def test_an_ambiguous_date_is_named_and_can_be_settled(nearkin, write):
    days = np.datetime64("2024-01-01") + np.arange(0, 360, 3)
    write("a.csv", "day,season", [[day, "early" if i < 60 else "late"] for i, day in enumerate(days)])
    write("b.csv", "day", [["02/11/2024"]])
    nearkin("fit a.csv -t season -o m")
    assert "--day-first" in nearkin("predict m b.csv", status=1).err
    assert nearkin("predict m b.csv --day-first").column() == ["late"]
    assert nearkin("predict m b.csv --month-first").column() == ["early"]


def test_standard_input_without_slow_imports(start, expected):
    process = start("predict m - --probabilities", "-X", "importtime", stdin=subprocess.PIPE)
    out, err = process.communicate(Path("penguins.csv").read_bytes())
    assert out.decode().splitlines() == expected.splitlines()
    imported = {line.split("|")[-1].strip() for line in err.decode().splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"pandas", "sklearn", "matplotlib"}


def test_explain_shows_the_stored_rows_behind_the_vote(nearkin, penguins, expected):
    header, rows = penguins
    [case] = nearkin("explain m penguins.csv --row 200 --json").json["explanations"]
    assert case["prediction"] == nearkin("predict m penguins.csv").column()[199]
    assert sum(neighbor["share"] for neighbor in case["neighbors"]) == pytest.approx(1)
    for neighbor in case["neighbors"]:
        assert neighbor["cells"] == dict(zip(header.split(","), rows[neighbor["line"] - 2], strict=True))
    assert "Row 200 (line 201): Gentoo" in nearkin("explain m penguins.csv --row 200 --plot why.png").out
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")
    assert "10 of 344" in nearkin("explain m penguins.csv").err


def test_two_adds_at_once_lose_no_rows(nearkin, start, write, penguins, expected):
    header, rows = penguins
    write("new.csv", header, [["Emperor", "Ross", 80, 20, 350, 30000 + i, "male", 2009] for i in range(20)])
    processes = [start(f"add m {name} --json") for name in ("new.csv", "penguins.csv")]
    assert [json.loads(process.communicate()[0])["added"] for process in processes] == [20, len(rows)]
    info = nearkin("info m --json").json
    assert (info["rows"], info["added_since_tuning"]) == (708, 364)
    assert nearkin("predict m new.csv").column() == ["Emperor"] * 20
    assert nearkin("add m new.csv --retune --json").json["added_since_tuning"] == 0


def test_a_model_saved_from_python(nearkin):
    import pandas as pd

    frame = pd.read_csv("penguins.csv")
    model = library.TableClassifier().fit(frame.drop(columns="species"), frame["species"])
    library.save(model, "m")
    assert nearkin("predict m penguins.csv").column() == model.predict(frame).tolist()
    frame.rename(columns={"species": model.model_.target}).to_csv("more.csv", index=False)
    nearkin("add m more.csv")
    assert isinstance(library.load("m"), library.TableClassifier)
    assert "688 rows" in nearkin("info m").out


def test_titanic(nearkin, shared):
    nearkin("fit -t Survived -o m", shared / "files/titanic_train.csv")
    result = nearkin("predict m", shared / "files/titanic_test.csv")
    assert result.column("PassengerId") == [str(i) for i in range(892, 892 + 418)]
    assert set(result.column()) == {"0", "1"}


def test_explain_marks_added_rows_and_lists_only_so_many_ties(nearkin, write):
    write("poll.csv", "answer,y", [("ab"[i % 2], "uvw"[i % 3]) for i in range(2400)])
    write("more.csv", "answer,y", [("c", "u")])
    nearkin("fit poll.csv -t y -k 1 -o poll.model")
    nearkin("add poll.model more.csv")
    assert "added line 2" in nearkin("explain poll.model more.csv").out
    [why] = nearkin("explain poll.model poll.csv --row 1 --json").json["explanations"]
    assert (why["voters"], len(why["neighbors"])) == (1200, 1000)


def test_a_fitted_file_opens_in_python_as_an_estimator(nearkin):
    import pandas as pd

    import nearkin as library

    nearkin("fit penguins.csv -t species -k 3 -o m")
    model = library.load("m")
    assert model.n_neighbors == 3
    assert model.predict(pd.read_csv("penguins.csv")).tolist() == nearkin("predict m penguins.csv").column()


def test_added_labels_join_the_classes_that_they_spell(nearkin, write):
    import nearkin as library

    write("codes.csv", "x0,target", [(0.5, "007"), (1.5, "010"), (2.5, "010")])
    write("more.csv", "x0,target", [(0.6, 7), (9.5, 12)])
    nearkin("fit codes.csv -t target -o m")
    assert nearkin("add m more.csv --json").json["labels"] == ["007", "010", "12"]
    library.save(library.TableClassifier().fit([[0.5], [1.5]], [7, 10]), "m")
    nearkin("add m more.csv")
    assert library.load("m").classes_.tolist() == [7, 10, 12]


@pytest.mark.parametrize("option", ["--group island", "--time year"])
def test_retuning_splits_the_rows_as_fit_did(nearkin, write, penguins, option):
    header, rows = penguins
    write("first.csv", header, rows[::2])
    write("more.csv", header, rows[1::2])
    nearkin(f"fit first.csv -t sex {option} -o grown")
    nearkin("add grown more.csv --retune")
    nearkin(f"fit penguins.csv -t sex {option} -o whole")
    grown, whole = (nearkin(f"predict {name} penguins.csv --probabilities") for name in ("grown", "whole"))
    assert grown.out == whole.out


@pytest.mark.parametrize(("write_frame", "labels"), [("to_csv", ["identifier"]), ("to_parquet", [])])
def test_the_row_labels_of_pandas_are_left_out(nearkin, write_frame, labels):
    import pandas as pd

    getattr(pd.read_csv("iris.csv").sample(50, random_state=0), write_frame)("sample")
    columns = nearkin("fit sample -t species -o m --json").json["columns"]
    assert sorted(column["kind"] for column in columns) == [*labels, *["number"] * 4]
    assert len(nearkin("predict m iris.csv").rows) == 150


def test_answers_have_the_digits_that_the_data_supports(nearkin, write):
    write("a.csv", "x,y,z", [[i % 17 + i / 50, 3000 + i * 37 % 900, f"{1e6 + i / 7:.3f}"] for i in range(60)])
    write("b.csv", "x", [[i + 0.123] for i in range(9)])
    for target, other, places in (("y", "z", 2), ("z", "y", 3)):
        nearkin(f"fit a.csv -t {target} --ignore {other} -k 3 -o m")
        assert max(len(text.partition(".")[2]) for text in nearkin("predict m b.csv").column()) == places


def test_quantiles(nearkin):
    nearkin("fit iris.csv -t petal_width -o m")
    rows = nearkin("predict m iris.csv --quantiles 10,50,90").rows
    assert all(float(r["quantile_10"]) <= float(r["quantile_50"]) <= float(r["quantile_90"]) for r in rows)
    assert nearkin("predict m iris.csv --quantiles .1,.5,.9").rows == rows
    assert "such as 10,50,90" in nearkin("predict m iris.csv --quantiles 0,x", status=2).err


def test_weights_count_in_fit_and_add(nearkin, write):
    write("a.csv", "x,w,y", [[0, 1, 10], [1, 3, 20], [9, 1, 50], [20, 1, 70], [31, 1, 90]])
    write("b.csv", "x,w,y", [[0.5, 4, 40], ["", "", ""]])
    write("new.csv", "x", [[0.4]])
    nearkin("fit a.csv -t y --weight w -k 3 --textbook -o m")
    assert nearkin("predict m new.csv").column() == ["24"]
    nearkin("add m b.csv")
    assert nearkin("predict m new.csv").column() == ["28.75"]


def test_rows_without_their_group_or_weight_can_be_added_and_retuned(nearkin, write, penguins):
    nearkin("fit penguins.csv -t sex --group island --weight year -o m")
    names = penguins[0].split(",")
    kept = [i for i, name in enumerate(names) if name not in ("island", "year")]
    write("more.csv", ",".join(names[i] for i in kept), [[row[i] for i in kept] for row in penguins[1][:3]])
    assert nearkin("add m more.csv --retune --json").json["added"] == 3
