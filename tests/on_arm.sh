#!/bin/sh
# Run the exactness tests on an emulated 64-bit Arm CPU. Needs Debian's qemu-user, and micromamba for an
# Arm build of Python. Arguments go to pytest. QEMU_CPU=cortex-a72 tests a CPU without the dot product.
set -eu
env=${ARM_ENV:-$PWD/.venv/arm}
if [ ! -e "$env/ready" ]; then
    micromamba create --yes --quiet --prefix "$env" --platform linux-aarch64 --channel conda-forge \
        python=3.15 libstdcxx sysroot_linux-aarch64=2.28
    "${PYTHON:-python3}" -m pip install --quiet --target "$env/packages" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        'numba>=0.68,<0.69' psutil pytest scipy
    touch "$env/ready"
fi
export QEMU_CPU="${QEMU_CPU:-neoverse-n1}"
# The emulator shows the host's /proc/cpuinfo, so LLVM is told what it runs on.
export NUMBA_CPU_NAME="$QEMU_CPU" NUMBA_CPU_FEATURES=+neon PYTHONPATH="$PWD/src:$env/packages"
exec qemu-aarch64 -L "$env/aarch64-conda-linux-gnu/sysroot" -E LD_LIBRARY_PATH="$env/lib" \
    "$env/bin/python3.15" -m pytest -q tests/search/test_exactness.py "$@"
