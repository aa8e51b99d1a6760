import numpy as np
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier


def kinds(result):
    return {finding["kind"] for finding in result["findings"]}


def test_iris(nearkin):
    result = nearkin("evaluate iris.csv --target species --json").json
    assert (result["rows"], result["scored_rows"], result["task"]) == (150, 150, "classification")
    assert result["accuracy"] == np.trace(result["confusion"]) / 150 > 0.9
    assert result["baseline"]["accuracy"] <= 1 / 3
    text = nearkin("evaluate iris.csv --target 5").out
    assert all(part in text for part in (f"{result['accuracy']:.1%}", "Balanced", "actual \\ predicted"))


def test_regression_leaves_out_and_counts_rows_without_a_target(nearkin):
    result = nearkin("evaluate penguins.csv --target body_mass_g --json").json
    assert result["rows"] == 342
    assert result["r2"] > 0.8
    assert 150 < result["mae"] < result["rmse"] < 400 < result["baseline"]["mae"]
    assert "unlabelled" in kinds(result)


def test_a_test_file_is_scored_as_scikit_learn_scores_textbook_knn(nearkin, write):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 5, 2]
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + rng.normal(size=300), [0, 1.5])]
    rows = [[*row, label] for row, label in zip(X, y, strict=True)]
    write("train.csv", "u,v,w,y", rows[:200])
    write("test.csv", "Y,W,V,U", [row[::-1] for row in rows[200:]], delimiter=";")
    result = nearkin("evaluate train.csv -t y --test test.csv --textbook -k 7 --json").json
    expected = KNeighborsClassifier(7).fit(X[:200], y[:200]).predict(X[200:])
    assert (result["rows"], result["scored_rows"]) == (200, 100)
    assert result["confusion"] == metrics.confusion_matrix(y[200:], expected).tolist()
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y[200:], expected))


@pytest.fixture
def subjects():
    rng = np.random.default_rng(1)
    return rng, rng.normal(size=(60, 4)).repeat(10, 0), rng.choice(["a", "b"], 60).repeat(10)


def test_groups_are_held_out_together(nearkin, write, subjects):
    rng, X, y = subjects
    X = X + 0.01 * rng.normal(size=X.shape)
    write("visits.csv", "who,a,b,c,d,y", [[f"p{i // 10}", *X[i], y[i]] for i in range(600)])
    assert nearkin("evaluate visits.csv -t y --ignore who --json").json["accuracy"] > 0.9
    assert nearkin("evaluate visits.csv -t y --group who --json").json["accuracy"] < 0.7


def test_copies_are_held_out_together(nearkin, write, subjects):
    _, X, y = subjects
    write("copies.csv", "id,a,b,c,d,y", [[i, *X[i], y[i]] for i in range(600)])
    result = nearkin("evaluate copies.csv -t y --json").json
    assert result["accuracy"] < 0.7
    assert "copies" in kinds(result)


def test_repeats_that_come_of_few_possible_rows_are_not_copies(nearkin, write):
    pairs = np.random.default_rng(0).integers(0, [2, 3], (300, 2))
    write("few.csv", "sex,class,y", [["fm"[a], "ABC"[b], "ny"[(a + b) % 2]] for a, b in pairs])
    assert nearkin("evaluate few.csv -t y --json").json["accuracy"] == 1


def test_time_is_suggested_and_never_looks_ahead(nearkin, write):
    rng = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + np.arange(400)
    write(
        "walk.csv", "day,x,y", zip(days, rng.normal(size=400), rng.normal(0.2, 1, 400).cumsum(), strict=True)
    )
    shuffled = nearkin("evaluate walk.csv -t y --json").json
    forward = nearkin("evaluate walk.csv -t y --time day --json").json
    assert "date_order" in kinds(shuffled) - kinds(forward)
    assert forward["rmse"] > 2 * shuffled["rmse"]
    assert forward["scored_rows"] < forward["rows"] == 400


def test_shuffled_labels_score_at_chance(nearkin, write):
    rng = np.random.default_rng(0)
    rows = [[f"c{rng.integers(150)}", *rng.normal(size=8), rng.choice(["a", "b"])] for _ in range(500)]
    write("noise.csv", "code,a,b,c,d,e,f,g,h,y", rows)
    result = nearkin("evaluate noise.csv -t y --json").json
    assert result["accuracy"] < 0.57
    assert "baseline" in kinds(result)


def test_what_would_mislead_is_named(nearkin, write, penguins):
    header, rows = penguins
    rows = [[*row, row[0].upper()[:3]] for row in rows]
    rows[5][2] = "about 40"
    for row in rows[10:300:9]:
        row[4] = "-999"
    write("odd.csv", header + ",code", rows)
    text = nearkin("evaluate odd.csv -t species").out
    assert all(part in text for part in ("'about 40' in line 7", "-999", "--missing-value", "'code'"))
    assert "-999" not in nearkin("evaluate odd.csv -t species --missing-value -999 --ignore code").out


def test_a_class_that_is_mostly_missed_is_named(nearkin, write):
    X = np.random.default_rng(0).normal(size=(200, 2))
    write("rare.csv", "a,b,y", [[*row, "usual" if i % 20 else "rare"] for i, row in enumerate(X)])
    assert "Mostly missed: 'rare'" in nearkin("evaluate rare.csv -t y").out


def test_options_reach_the_model(nearkin):
    line = "evaluate penguins.csv -t year --json -k 3 --metric minkowski -p 3 --weights distance --folds 2"
    result = nearkin(line, "--task", "regression", "--ignore", "island,7", "--kind", "species=category").json
    assert (result["task"], result["choices"]["n_neighbors"]) == ("regression", 3)
    assert result["choices"]["weights"] == "distance"
    assert [column["name"] for column in result["columns"] if column["kind"] == "ignored"] == [
        "island",
        "sex",
    ]


@pytest.mark.parametrize(
    ("name", "options", "rows", "score", "floor"),
    [
        ("breast-cancer-wisconsin.data", "-t 11", 699, "accuracy", 0.94),
        ("winequality-red.csv", "-t quality", 1599, "accuracy", 0.53),
        ("Hitters.csv", "-t Salary", 263, "r2", 0.35),
        ("AirQualityUCI.csv", "-t C6H6(GT) --missing-value -200", 9357 - 366, "r2", 0.9),
        ("titanic_train.csv", "-t Survived", 891, "accuracy", 0.77),
        ("ENB2012_data.xlsx", "-t Y1 --ignore Y2", 768, "r2", 0.9),
        ("credit-g.arff", "-t class", 1000, "accuracy", 0.7),
        ("heart_scale", "-t 1", 270, "accuracy", 0.75),
    ],
)
def test_published_files(nearkin, shared, name, options, rows, score, floor):
    result = nearkin(f"evaluate --json --folds 3 {options}", shared / "files" / name).json
    assert result["rows"] == rows
    assert result[score] > floor


def test_the_published_optdigits_result(nearkin, shared):
    train, test = (shared / "published" / f"optdigits.{part}" for part in ("tra", "tes"))
    result = nearkin("evaluate -t 65 --textbook -k 3 --json", train, "--test", test).json
    assert np.trace(result["confusion"]) == 1758


def test_a_class_keeps_its_spelling_in_every_fold(nearkin, write):
    labels = ["yes", "Yes", "yes", "YES", "No", "no", "no", "No"]
    write("typed.csv", "x,y", [(i + 20.5 * (i > 3), label) for i, label in enumerate(labels)])
    result = nearkin("evaluate typed.csv -t y --json").json
    assert result["accuracy"] == 1
    assert len(result["classes"]) == 2


@pytest.mark.parametrize(
    ("name", "step", "labelled", "options"),
    [("sample", 1, 1, "--folds 2"), ("sample", 1, 2, ""), ("Invoice No", 3, 1, "")],
)
def test_row_numbers_never_predict_a_sorted_file(nearkin, write, name, step, labelled, options):
    rows = [(step * i, i * 37 % 11 / 3, "ab"[i // 30] * (i % labelled == 0)) for i in range(60)]
    write("sorted.csv", f"{name},noise,y", rows)
    result = nearkin(f"evaluate sorted.csv -t y --json {options}").json
    assert result["columns"][0]["kind"] == "identifier"
    assert result["accuracy"] < 0.75


def test_test_rows_that_were_learned_from_are_counted(nearkin, write, penguins):
    header, rows = penguins
    write("train.csv", header, rows[:300])
    write("test.csv", header, rows[290:])
    findings = nearkin("evaluate train.csv -t species --test test.csv --json").json["findings"]
    assert [finding["count"] for finding in findings if finding["kind"] == "test_copies"] == [10]


def test_a_tiny_table_has_classes_and_identifiers(nearkin, write):
    write("tiny.csv", "name,age,tier", zip("ABCDE", [30, 41, 43, 60, 62], [1, 2, 2, 3, 3], strict=True))
    assert nearkin("fit tiny.csv -t tier -o tiny.model --json").json["task"] == "classification"
    write("new.csv", "name,age", [("F", 31)])
    assert nearkin("predict tiny.model new.csv").rows == [{"name": "F", "prediction": "1"}]


def test_a_trend_in_time_is_no_leak(nearkin, write):
    write(
        "sales.csv",
        "day,shop,sales",
        [(f"2023-01-{i:02}", "ab"[i % 2], 9 * i) for i in range(1, 32)]
        + [(f"2023-03-{i:02}", "ab"[i % 2], 300 + 9 * i) for i in range(1, 32)],
    )
    findings = nearkin("fit sales.csv -t sales -o sales.model --json").json["findings"]
    assert [finding["kind"] for finding in findings] == ["date_order"]
