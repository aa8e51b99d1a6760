"""Search from a memory map, on one machine and on Dask workers. Prints the figures of docs/scale.md."""

import math
import multiprocessing
import platform
import tempfile
import time
import timeit
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import nearkin
from benchmarks import machine, peers
from benchmarks.bridge import Peer
from benchmarks.harness import OURS, Case, Contest, Unavailable
from benchmarks.truth import nearest_check

SMALL, LARGE, WIDTH, K = 1_000_000, 10_000_000, 128, 10
PARTITION_ROWS = 500_000
Q = np.random.default_rng(1).standard_normal((2000, WIDTH), np.float32)


def _report(name: str, detail: str, ratio: float | None = None, most: float = math.inf) -> None:
    """One more row of the table, for a figure that is no contest."""
    cells = ("", "") if ratio is None else (f"{ratio:.2f}x", f"at most {most:g}x{' MISSED' * (ratio > most)}")
    print(f"| scale: {name} | {' | '.join(cells)} | {detail} | |", flush=True)


def _write_rows(stack: ExitStack, rows: int) -> Path:
    if not psutil.LINUX:
        raise Unavailable("private memory and traffic are read from Linux's counters")
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "rows.npy")
    values, random = (
        np.lib.format.open_memmap(path, "w+", np.float32, (rows, WIDTH)),
        np.random.default_rng(7),
    )
    random.standard_normal(dtype=np.float32, out=values)
    values.flush()
    return path


def _mapped(path: Path, start: int = 0, stop: int | None = None) -> np.ndarray:
    return np.load(path, mmap_mode="r")[start:stop]


def _search(path: Path, rows: int) -> tuple[np.ndarray, np.ndarray]:
    return nearkin.Index(_mapped(path, 0, rows)).search(Q, K)


def _best_seconds(work: Callable[[], Any], runs: int = 3) -> float:
    return min(timeit.repeat(work, number=1, repeat=runs))


def _private_peak(path: Path, rows: int) -> tuple[int, int]:
    """The bits of a code, and the most that a search adds to the memory that no file backs."""
    from nearkin.kernels.filters import tiles

    def private() -> int:
        memory = psutil.Process().memory_info()
        return memory.rss - memory.shared

    _search(path, 20_000)
    peak = before = private()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(_search, path, rows)
        while not running.done():
            peak = max(peak, private())
            time.sleep(0.002)
        running.result()
    return tiles.DOT.value_bits, peak - before


def _report_memory(path: Path, avx2_only: bool) -> None:
    peaks, context = [], multiprocessing.get_context("spawn")
    for rows in SMALL, LARGE:
        with ProcessPoolExecutor(1, context, partial(machine.configure, avx2_only=avx2_only)) as fresh:
            bits, peak = fresh.submit(_private_peak, path, rows).result()
        peaks.append(peak)
        name, most = (
            f"private memory over the file, {rows:,} rows, {bits}-bit codes",
            0.4 if bits == 8 else 0.65,
        )
        _report(name, f"{peak / 1e6:.0f} MB, {peak / rows:.0f} bytes a row", peak / (4 * WIDTH * rows), most)
    _report(f"growth of private memory, {bits}-bit codes", "", peaks[1] / peaks[0], LARGE / SMALL)


def _against_faiss(stack: ExitStack, rows: int) -> Contest:
    path = _write_rows(stack, rows)
    if rows == LARGE:
        for avx2_only in (False, True) if platform.machine() == "x86_64" else (False,):
            _report_memory(path, avx2_only)
        small, large = (_best_seconds(partial(_search, path, size)) for size in (SMALL, LARGE))
        _report("growth of time", f"{small:.2f} s, then {large:.2f} s", large / small, LARGE / SMALL)
    runners = {
        OURS: lambda: _search(path, rows)[1],
        "faiss": Peer("faiss", lambda faiss: peers.faiss_flat(faiss, _mapped(path), Q, K, "euclidean", 2)),
    }
    return Contest(runners, nearest_check(_mapped(path), Q, K, "euclidean"))


def _partitions(path: Path, rows: int, size: int) -> Any:
    import dask
    import dask.array as da

    parts = [dask.delayed(_mapped)(path, start, start + size) for start in range(0, rows, size)]
    return da.concatenate([da.from_delayed(part, (size, WIDTH), np.float32) for part in parts])


def _report_costs(client: Any, path: Path) -> None:
    def traffic() -> int:
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    tiny = nearkin.distributed.Index(_partitions(path, 1000 * K, K), client=client)
    task = _best_seconds(partial(tiny.search, Q[0], K)) / 1000
    del tiny
    time.sleep(1)  # Freeing its partitions is traffic too.

    def build() -> Any:
        index = nearkin.distributed.Index(
            _partitions(path, LARGE, PARTITION_ROWS), client=client, method="scan"
        )
        index.search(Q[0], K)  # Codes the rows.
        return index

    row, before = 2 * _best_seconds(build) / LARGE, traffic()
    index, built = build(), traffic()
    pair = 2 * _best_seconds(lambda: index.search(Q, K)) / (LARGE * len(Q))
    moved = (traffic() - built) / (3 * 2 * len(Q))
    _report(
        "building, on one core", f"{row * 1e9:.0f} ns a row; {(built - before) / 1e6:.1f} MB moved in all"
    )
    _report("searching, on one core", f"{pair * 1e9:.2f} ns a row and query")
    _report("bytes moved", f"{moved:.0f} for each query and worker")
    _report("Dask's overhead", f"{task * 1e3:.2f} ms for each partition and search")
    rows, workers = 1e9, 100
    search, overhead = pair * rows / workers * len(Q), task * rows / PARTITION_ROWS
    _report(
        "ESTIMATE for 1,000,000,000 rows on 100 one-core workers",
        f"build {row * rows / workers:.1f} s; search {search:.1f} s + overhead {overhead:.1f} s; "
        f"{moved * workers * len(Q) / 1e6:.0f} MB moved",
    )


def _on_two_workers(stack: ExitStack, rows: int) -> Contest:
    from distributed import Client, LocalCluster

    path = _write_rows(stack, rows)
    expected = _search(path, rows)

    @cache  # Started by our untimed first run, so that it takes nothing from the single process.
    def client() -> Client:
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        started = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        started.run(_search, path, 20_000)
        if rows == LARGE:
            _report_costs(started, path)
        return started

    def on_workers() -> tuple[np.ndarray, np.ndarray]:
        return nearkin.distributed.Index(_partitions(path, rows, PARTITION_ROWS), client=client()).search(
            Q, K
        )

    runners = {
        "one two-thread process": lambda: nearkin.Index(_mapped(path), n_jobs=2).search(Q, K),
        OURS: on_workers,
    }
    return Contest(runners, lambda found: all(map(np.array_equal, found, expected, strict=False)))


def _tidied(prepare: Callable[[ExitStack, int], Contest], rows: int) -> Contest:
    """The file and the cluster last as long as the contest."""
    stack = ExitStack()
    contest = prepare(stack, rows)
    weakref.finalize(contest.runners[OURS], stack.close)
    return contest


def cases() -> Iterator[Case]:
    for what, target, prepare in ("a memory map", 3, _against_faiss), ("two workers", 0.75, _on_two_workers):
        for rows in SMALL, LARGE:
            name = f"{what}, {rows:,} x {WIDTH}, {len(Q):,} queries"
            yield Case("scale", name, target, partial(_tidied, prepare, rows), is_long=True)
