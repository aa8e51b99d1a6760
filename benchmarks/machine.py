"""Give the peers their best BLAS kernel, and describe what the timings ran on."""

import os
import platform
from contextlib import suppress
from pathlib import Path

import llvmlite.binding as llvm
from threadpoolctl import threadpool_info

from benchmarks import bridge


def configure(*, avx2_only: bool) -> None:
    """Call before NumPy or Numba is imported, and before a peer runs: Python 3.14 inherits the settings."""
    features = llvm.get_host_cpu_features()
    # Some bundled OpenBLAS builds do not recognise recent CPUs, and fall back to a slow kernel.
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if features.get("avx2"):
        os.environ["OPENBLAS_CORETYPE"] = (
            "SkylakeX" if features.get("avx512bw") and not avx2_only else "Haswell"
        )
    if avx2_only:
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma,+bmi,+bmi2,+popcnt")


def describe() -> str:
    from nearkin.kernels.filters import tiles
    from nearkin.kernels.runtime import cpu
    from nearkin.search.threads import thread_count

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.processor()
    )
    step = f"{tiles.DOT.value_bits}-bit step on {8 * cpu.REGISTER_BYTES}-bit vectors"
    return f"CPU: {name} ({llvm.get_host_cpu_name()}), {thread_count(None)} cores; nearkin uses the {step}"


def describe_pools() -> str:
    """The BLAS kernels and thread pools that the peers have loaded so far, in each interpreter."""

    def listed(pools: list[dict]) -> str:
        names = {
            f"{pool['prefix']} ({pool.get('architecture', 'threads only')}, {pool['num_threads']} threads)"
            for pool in pools
        }
        return ", ".join(sorted(names)) or "none"

    lines = [f"Peers' pools: {listed(threadpool_info())}"]
    with suppress(bridge.Unavailable):
        lines.append(f"Peers' pools on Python 3.14: {listed(bridge.call(threadpool_info))}")
    return "\n".join(lines)
