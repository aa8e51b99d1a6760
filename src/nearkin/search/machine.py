"""The cores and the memory that this process may use, within its container's limits."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

lazy import joblib
lazy import psutil

_CGROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of cgroups: its folder, its limit, and the uses of memory that cannot be reclaimed.
_MEMORY_FILES = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


@cache
def _has_cpu_quota() -> bool:
    return any(_read(_CGROUPS / name)[:1].isdecimal() for name in ("cpu.max", "cpu/cpu.cfs_quota_us"))


def usable_cores() -> int:
    # Importing joblib takes longer than a small job, so it is asked only where its answer could differ.
    return joblib.cpu_count() if _has_cpu_quota() else os.process_cpu_count() or 1


def _room_in_cgroups() -> Iterator[int]:
    """What is left under the limit of this process's group, and of each group above it."""
    for line in _read(_MEMBERSHIPS).splitlines():
        _, controller, group = line.split(":", 2)
        if controller in _MEMORY_FILES:
            (limit_file, uses), own = _MEMORY_FILES[controller], PurePosixPath(group.lstrip("/"))
            for folder in (_CGROUPS / controller / part for part in (own, *own.parents)):
                if (limit := _read(folder / limit_file).strip()).isdecimal():
                    used = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                    yield max(int(limit) - sum(int(used.get(use, 0)) for use in uses), 0)


def free_memory() -> int:
    """psutil sees only the host's."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups()])
