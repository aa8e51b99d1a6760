"""The bridge to the peers' interpreter. This one stands in for Python 3.14."""

import operator
import os
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def bridge(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    monkeypatch.setenv("NEARKIN_PEERS_PYTHON", sys.executable)
    module = import_module("benchmarks.bridge")
    monkeypatch.setattr(module, "ON_3_14", {"os", "absent_there"})
    module._worker.cache_clear()
    return module


def test_arrays_cross_unchanged_whatever_the_job_prints(bridge):
    rows = np.arange(600_000, dtype=np.float32).reshape(-1, 6)
    bridge.call(os.write, 1, b"noise")
    for given in rows, np.asfortranarray(rows), rows[::2, 1:], rows[:0]:
        np.testing.assert_array_equal(bridge.call(operator.neg, given), -given, strict=True)


def test_the_worker_is_replaced_after_a_crash(bridge):
    with pytest.raises(bridge.Unavailable, match="status 3"):
        bridge.call(os._exit, 3)
    assert bridge.call(os.getppid) == os.getpid()


def run(**peers):
    harness = import_module("benchmarks.harness")
    contest = partial(harness.Contest, {harness.OURS: os.getpid, **peers}, os.getpid().__eq__)
    return harness.run(harness.Case("group", "name", 1, contest))


def test_absent_peers_are_named_and_the_rest_run(bridge):
    outcomes, absent = run(
        here=bridge.Peer("absent_here", id),
        there=bridge.Peer("absent_there", id),
        failing=bridge.Peer("os", len),
        child=bridge.Peer("os", operator.methodcaller("getppid")),
        staged=bridge.Peer("os", operator.attrgetter("getppid")).staged(),
    )
    assert [name for name in outcomes if outcomes[name].is_right] == ["nearkin", "child", "staged"]
    assert "no module absent_here" in absent["here"]
    assert "no module absent_there" in absent["there"]
    assert "TypeError" in absent["failing"]


def test_a_missing_interpreter_is_named(bridge, monkeypatch, tmp_path):
    monkeypatch.setenv("NEARKIN_PEERS_PYTHON", str(tmp_path / "python"))
    outcomes, absent = run(peer=bridge.Peer("os", id))
    assert list(outcomes) == ["nearkin"]
    assert f"no Python at {tmp_path}" in absent["peer"]
