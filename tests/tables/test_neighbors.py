"""Similar rows in a table that has no target."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import nearkin
from nearkin import TableNeighbors
from nearkin.tables.matching import facets, matcher
from nearkin.tables.matching.layout import BLANK
from nearkin.tables.table import as_table


def customers(rows=600, gaps=0.0, seed=0):
    random = np.random.default_rng(seed)

    def words(count):
        return random.choice(
            ["".join(each) for each in random.choice(list("abcdeghiklmnoprstu"), (count, 6))], rows
        ).astype(object)

    frame = pd.DataFrame(
        {
            "name": words(80) + " " + words(200),
            "street": words(60) + " Road",
            "town": random.choice(["Leeds", "Bristol", "Norwich"], rows),
            "zip": random.integers(1000, 1100, rows).astype(str),
            "spent": random.lognormal(5, 1, rows).round(2),
            "member": random.choice(["yes", "no"], rows),
            "likes": ["|".join(random.choice(list("abcdefg"), 2, replace=False)) for _ in range(rows)],
            "taste": list(random.normal(size=(rows, 3))),
        }
    )
    return frame.mask(random.random(frame.shape) < gaps)


def reference(model, asked):
    """All distances, a column at a time."""
    state, total, told = model._fitted, 0, 0
    for facet, own, stored in zip(
        state.facets, state._placed(as_table(asked), asking=True), state._placed(state.rows), strict=True
    ):
        apart = np.nansum(np.abs(own.points[:, None] - stored.points), axis=2)
        if own.sets is not None:
            lengths = [[np.square(row).sum()] for row in np.split(own.sets.data, own.sets.indptr[1:-1])]
            apart += lengths - (own.sets @ stored.sets.T).toarray()
        total += facet.weight * (apart + BLANK * (own.gaps[:, None] != stored.gaps))
        told += facet.weight * ~own.gaps
    return total / told[:, None]


@pytest.mark.parametrize("stored_gaps", [0, 0.1])
@pytest.mark.parametrize(
    "options",
    [{}, {"same": "town", "column_weights": {"spent": 3}}, {"ignore": ["name", "street", "likes", "zip"]}],
)
def test_the_search_is_exact(stored_gaps, options):
    stored, asked = customers(gaps=stored_gaps), customers(80, 0.1, seed=1)
    model = TableNeighbors(7, **options).fit(stored)
    for rows, (distances, ids) in ((asked, model.kneighbors(asked)), (stored, model.kneighbors())):
        expected = reference(model, rows)
        if "same" in options:
            expected[rows["town"].fillna("").to_numpy()[:, None] != stored["town"].fillna("").to_numpy()] = (
                np.inf
            )
        if rows is stored:
            np.fill_diagonal(expected, np.inf)
        assert np.allclose(distances, np.sort(expected)[:, :7], atol=1e-5)
        assert np.allclose(distances[ids >= 0], np.take_along_axis(expected, ids, 1)[ids >= 0], atol=1e-5)
    alone = [model.kneighbors(asked[at : at + 1]) for at in range(8)]
    assert np.array_equal(np.hstack(alone), np.array(model.kneighbors(asked))[:, :8])


def test_distances_by_hand():
    frame = pd.DataFrame({"colour": ["red", "blue", "green"] * 2, "big": [True, False] * 3})
    distances, ids = TableNeighbors(6, column_weights={"colour": 3}).fit(frame).kneighbors(frame[:1])
    assert ids.tolist() == [[0, 3, 2, 4, 1, 5]]
    assert np.allclose(distances, [0, 0.25, 0.75, 0.75, 1, 1])


def mistyped(frame):
    random, copies = np.random.default_rng(2), frame.copy()
    for name in ("name", "street", "town"):
        places = random.integers(1, 5, len(frame))
        copies[name] = [
            text[:at] + "x" + text[at + 1 :] for text, at in zip(frame[name], places, strict=True)
        ]
    copies["spent"] = copies["spent"].round(-1)
    return copies.mask(random.integers(frame.shape[1], size=(len(frame), 1)) == np.arange(frame.shape[1]))


@pytest.mark.parametrize("is_large", [False, True])
def test_mistyped_copies_find_their_originals(is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(matcher, "ALWAYS_EXACT", 0)
        monkeypatch.setattr(matcher, "BUDGET", 200)
    frame = customers(2000)[["name", "street", "town", "zip", "spent"]]
    copies, model = mistyped(frame[:300]), TableNeighbors(3).fit(frame)
    distances, ids = model.kneighbors(copies)
    assert np.mean(ids[:, 0] == np.arange(300)) >= 0.97
    assert np.allclose(distances, np.take_along_axis(reference(model, copies), ids, 1), atol=1e-5)
    assert np.allclose(
        model.set_params(exact=True).kneighbors(copies)[0],
        np.sort(reference(model, copies))[:, :3],
        atol=1e-5,
    )
    ids = TableNeighbors(1).fit(pd.concat([frame, copies])).kneighbors(return_distance=False)
    assert np.mean(ids[2000:, 0] == np.arange(300)) >= 0.97


def test_equal_rows_are_at_zero_and_never_their_own_match():
    frame = customers(200, 0.1)
    distances, ids = TableNeighbors(1).fit(pd.concat([frame, frame])).kneighbors()
    assert (distances == 0).all()
    assert np.array_equal(ids[:, 0], (np.arange(400) + 200) % 400)


def test_too_few_matches_are_marked():
    frame = pd.DataFrame({"town": ["a", "A ", "b"], "size": [1.5, 2.5, 3.5]})
    model = TableNeighbors(2, same=["town"]).fit(frame)
    assert model.kneighbors()[1].tolist() == [[1, -1], [0, -1], [-1, -1]]
    distances, ids = model.kneighbors({"town": ["c", "a"], "size": [1.0, None]})
    assert np.isinf(distances).all()
    assert (ids == -1).all()


def test_rare_levels_count_like_common_ones(monkeypatch):
    frame = customers()[["zip", "spent"]]
    expected = TableNeighbors().fit(frame).kneighbors()[0]
    monkeypatch.setattr(facets, "MOST_CORNERS", 4)
    assert np.allclose(TableNeighbors().fit(frame).kneighbors()[0], expected)


def test_columns_saving_and_cloning(tmp_path):
    frame = customers(200, 0.05).assign(
        id=range(200), secret="hunter2", phone=[f"555-{at**3 % 9973}" for at in range(200)]
    )
    model = TableNeighbors(ignore="secret", same="member", column_weights={"zip": 0}).fit(frame)
    described = {each.name: (each.kind, each.importance > 0) for each in model.columns_}
    assert described == {
        "name": ("text", True),
        "street": ("text", True),
        "town": ("category", True),
        "zip": ("category", False),
        "spent": ("number", True),
        "member": ("boolean", False),
        "likes": ("tags", True),
        "taste": ("embedding", True),
        "id": ("identifier", False),
        "secret": ("ignored", False),
        "phone": ("text", True),
    }
    assert sum(each.importance for each in model.columns_) == pytest.approx(1)
    asked = frame.drop(columns=["id", "secret", "zip"])
    expected = model.kneighbors(asked)
    nearkin.save(model, tmp_path / "model")
    assert b"hunter2" not in (tmp_path / "model").read_bytes()
    for other in (
        nearkin.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(frame),
    ):
        assert np.array_equal(other.kneighbors(asked), expected)
        assert other.columns_ == model.columns_


def test_mistakes_are_named():
    frame = customers(30)
    for options, message in (
        ({"same": "twon"}, "Did you mean 'town'"),
        ({"column_weights": {"spent": -1}}, "column_weights"),
        ({"same": "town", "ignore": "town"}, "both ignored"),
        ({"ignore": list(frame)}, "no column to compare"),
    ):
        with pytest.raises(ValueError, match=message):
            TableNeighbors(**options).fit(frame)
    model = TableNeighbors().fit(frame)
    with pytest.raises(ValueError, match="no column 'spent'"):
        model.kneighbors(frame.drop(columns="spent"))
    with pytest.raises(ValueError, match="29"):
        model.kneighbors(None, 30)
    assert model.kneighbors(frame[:0])[1].shape == (0, 5)


def test_a_slip_is_near_its_level_but_another_word_is_not():
    frame = pd.DataFrame({"state": ["allowed"] * 50 + ["alowed", "disallowed"]})
    distances, ids = TableNeighbors(1).fit(frame).kneighbors()
    assert distances[-2, 0] == pytest.approx(0.2)
    assert distances[-1, 0] > 0.8
    assert ids[-2, 0] == 0
