"""Every kind of model survives saving, and files from earlier releases still open."""

import json
from pathlib import Path

import numpy as np
import pytest
from saving.kinds import FRAME, KINDS, NUMBERS, X, changed_classifier

import nearkin

FORMAT_1 = Path(__file__).with_name("format-1")
ANSWERS = json.loads((FORMAT_1 / "answers.json").read_text())


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_round_trip(kind, mmap, tmp_path):
    make, ask = KINDS[kind]
    nearkin.save(model := make(), tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model", mmap=mmap)
    assert type(loaded) is type(model)
    assert set(dir(loaded)) == set(dir(model))
    np.testing.assert_array_equal(ask(loaded), ask(model))


@pytest.mark.parametrize("kind", ANSWERS)
def test_files_of_format_1_give_the_answers_that_they_gave(kind, tmp_path):
    nearkin.save(model := nearkin.load(FORMAT_1 / f"{kind}.nearkin"), tmp_path / "again")
    for each in (model, nearkin.load(tmp_path / "again")):
        np.testing.assert_allclose(KINDS[kind][1](each), ANSWERS[kind], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_loaded_model_grows_with_the_same_ids(mmap, tmp_path):
    nearkin.save(changed_classifier(), tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model", mmap=mmap).partial_fit(FRAME[:1] + 50, ["far"])
    assert loaded.kneighbors(FRAME[:1] + 50, 1)[1] == 17
    nearkin.save(loaded, tmp_path / "model")
    assert nearkin.load(tmp_path / "model").remove(17).classes_.tolist() == ["a", "b", "c", "new"]


def test_unfitted_models_and_functions_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        nearkin.save(nearkin.KNeighborsRegressor(), tmp_path / "model")
    with pytest.raises(ValueError, match="callable"):
        nearkin.save(nearkin.KNeighborsRegressor(weights=np.exp).fit(X, NUMBERS), tmp_path / "model")
    assert not list(tmp_path.iterdir())
