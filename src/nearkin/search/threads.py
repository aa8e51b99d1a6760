"""Run GIL-free kernels over chunks of work on all cores."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from numbers import Integral

import numpy as np

from nearkin.search.machine import usable_cores

NEVER_STOP = np.zeros(1, np.uint8)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every usable core, capped by OMP_NUM_THREADS; -1 is all, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = usable_cores()
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, because a pool's threads do not survive a fork. Threads start on demand.
    return ThreadPoolExecutor(256, thread_name_prefix="nearkin")


def _start(work: Callable[[], object]) -> Future[object]:
    """Run `work` on the pool. With no thread to be had, as once the main one has ended, it is cancelled."""
    future: Future[object] = Future()  # Not the pool's own, since a failed submit may still leave it queued.

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    try:
        _pool(os.getpid()).submit(run)
    except RuntimeError:
        future.cancel()
    return future


class ProcessLock(dict[int, threading.RLock]):
    """A lock that a forked child finds free, since the thread that held it is not there to release it."""

    def __enter__(self) -> None:
        self.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *_: object) -> None:
        self[os.getpid()].release()


def map_chunks[Result](
    work: Callable[[int, int], Result], total: int, chunk: int, threads: int
) -> list[Result]:
    """Call `work(start, stop)` over range(total) in steps of `chunk`, and return the results in order.

    The calling thread works too, so Ctrl-C takes effect when its current chunk ends.
    """
    if total <= chunk or threads == 1:
        return [work(start, min(start + chunk, total)) for start in range(0, total, chunk)]
    starts = range(0, total, chunk)
    waiting = list(reversed(starts))
    results: dict[int, Result] = {}

    def drain() -> None:
        try:
            while True:
                try:
                    start = waiting.pop()
                except IndexError:
                    return
                results[start] = work(start, min(start + chunk, total))
        finally:
            waiting.clear()

    helpers = [_start(drain) for _ in range(min(threads, len(starts)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[start] for start in starts]


def run_stoppable(work: Callable[[np.ndarray], object], *, may_take_long: bool) -> None:
    """Call `work(stop)`, where kernels return early once `stop[0]` is set.

    Python cannot raise KeyboardInterrupt inside a kernel, so long work moves to another thread.
    """
    if not may_take_long:
        work(NEVER_STOP)
        return
    stop = np.zeros(1, np.uint8)
    try:
        running = _start(lambda: work(stop))
        if running.cancelled():
            work(stop)
            return
        while not wait([running], timeout=0.1).done:  # On Windows, only a timed wait notices Ctrl-C.
            pass
        running.result()
    finally:
        stop[0] = 1
