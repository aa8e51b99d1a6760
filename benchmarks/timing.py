"""The best time and the peak memory of a job. Both interpreters use this, so it keeps to Python 3.14."""

import ctypes
import gc
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

_SECONDS_A_CONTENDER = 1.5
_MOST_RUNS = 15


class Timing(NamedTuple):
    seconds: float
    peak_bytes: float  # above what the process held before; NaN where Linux's counters are missing
    answer: Any


def _memory(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024.0 * int(line.split()[1]) for line in lines if line.startswith(field))


def _run_once(runner: Callable[[], Any], *, returns_free_memory: bool) -> tuple[float, float, Any]:
    gc.collect()
    if returns_free_memory and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # Memory that malloc reuses would not show.
    peak_reset = Path("/proc/self/clear_refs")
    if is_measured := peak_reset.exists():
        peak_reset.write_text("5")
    before = _memory("VmRSS") if is_measured else math.nan
    start = time.perf_counter()
    answer = runner()
    seconds = time.perf_counter() - start
    return seconds, _memory("VmHWM") - before if is_measured else math.nan, answer


def best_of(runner: Callable[[], Any], *, compiles: bool = False) -> Timing:
    """The best time and the highest peak of several runs; of one, if it is slow."""
    time.sleep(0.3)  # The last contender's idle threads spin for a while.
    if compiles:
        runner()
    times: list[float] = []
    peak = 0.0
    while len(times) < _MOST_RUNS and sum(times) < _SECONDS_A_CONTENDER * (2 if len(times) == 1 else 1):
        answer = None  # Freed before the next run is measured.
        seconds, memory, answer = _run_once(runner, returns_free_memory=not times)
        times.append(seconds)
        peak = max(memory, peak)
    return Timing(min(times), peak, answer)
