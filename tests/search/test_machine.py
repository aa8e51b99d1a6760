"""A container's limits, from cgroup files that the tests write."""

import joblib
import numpy as np
import pytest

from nearkin import Index
from nearkin.search import machine
from nearkin.search.threads import thread_count


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine, "_has_cpu_quota", machine._has_cpu_quota.__wrapped__)
    return write


@pytest.mark.parametrize(("files", "threads"), [
    ({}, 64), ({"cpu.max": "max 100000"}, 64), ({"cpu/cpu.cfs_quota_us": "-1"}, 64),
    ({"cpu.max": "300000 100000"}, 3), ({"cpu/cpu.cfs_quota_us": "300000"}, 3),
])  # fmt: skip
def test_threads_follow_a_quota(write, monkeypatch, files, threads):
    write(files)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(machine.os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    assert (thread_count(None), thread_count(-2), thread_count(5)) == (threads, threads - 1, 5)


@pytest.mark.parametrize("files", [
    {"memberships": "0::/", "memory.max": "300000000", "memory.stat": "anon 100000000\nfile 190000000"},
    {"memberships": "0::/pod/job", "pod/job/memory.max": "max", "pod/memory.max": "200000000"},
    {
        "memberships": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
        "memory/memory.limit_in_bytes": "300000000", "memory/memory.stat": "total_rss 100000000",
    },
])  # fmt: skip
def test_a_result_must_fit_under_the_memory_limit(write, files):
    write(files)
    with pytest.raises(ValueError, match=r"needs 0.4 GB of memory, but 0.2 GB is free"):
        Index(np.zeros((5001, 1))).search(None, 5000)
