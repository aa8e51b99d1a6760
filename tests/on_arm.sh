#!/bin/sh
# Run the exactness tests on an emulated 64-bit Arm CPU. Needs Debian's qemu-user, and micromamba for an
# Arm build of Python. Arguments go to pytest. QEMU_CPU=cortex-a72 tests a CPU without the dot product.
set -eu
env=${ARM_ENV:-$PWD/.venv/arm}
if [ ! -e "$env/ready" ]; then
    micromamba create --yes --prefix "$env" --platform linux-aarch64 --channel conda-forge --no-pyc \
        python=3.14 libstdcxx sysroot_linux-aarch64=2.28
    "${PYTHON:-python3}" -m pip install --quiet --target "$env/packages" --only-binary :all: --no-compile \
        --python-version 3.14 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        'numba>=0.68,<0.69' 'dask[array]' joblib psutil pytest rich scipy
    touch "$env/ready"
fi

# We found no Python 3.15 for Arm on conda-forge, so the search runs from a copy without lazy imports.
copy=$env/copy/nearkin
rm -rf "$copy" && mkdir -p "$copy" && cp -r src/nearkin/kernels src/nearkin/search "$copy"
find "$copy" -name '*.py' -exec sed -i 's/^lazy //' {} +
echo 'from nearkin.search.index import Index' >"$copy/__init__.py"

export QEMU_CPU="${QEMU_CPU:-neoverse-n1}" PYTHONPATH="$env/copy:$env/packages" NUMBA_CACHE_DIR="$env/cache"
# The emulator shows the host's /proc/cpuinfo, so LLVM is told what it runs on.
export NUMBA_CPU_NAME="$QEMU_CPU" NUMBA_CPU_FEATURES=+neon
exec qemu-aarch64 -L "$env/aarch64-conda-linux-gnu/sysroot" -E LD_LIBRARY_PATH="$env/lib" \
    "$env/bin/python3.14" -m pytest -q --noconftest tests/search/test_exactness.py "$@"
