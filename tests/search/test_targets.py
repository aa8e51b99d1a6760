"""Every step that this machine can run is run, and the portable ones compile for Arm."""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import llvmlite.binding as llvm
import numpy as np
import pytest

from nearkin import Index

TARGETS = {
    "AVX-512 without VNNI": ("skylake-avx512", "avx2 fma avx512f avx512bw avx512dq avx512vl", "64 False"),
    "AVX-VNNI": ("alderlake", "avx2 fma avxvnni", "32 True"),
    "AVX2": ("haswell", "avx2 fma", "32 False"),
    "portable": ("generic", "", "16 False"),
}
METRICS = ("euclidean", "cosine", "manhattan", "chebyshev", "hamming", "jaccard", "nan_euclidean", "ip")


def answers():
    random = np.random.default_rng(0)
    for columns in 3, 37, 3000:
        rows = random.standard_t(2, size=(1300 if columns < 100 else 150, columns))
        rows[:, ::2] = rows[:, ::2].round()
        for metric in METRICS:
            yield Index(rows[20:], metric, method="tree" if columns == 3 else "scan").search(rows[:20], 9)
    signs = np.where(random.random((300, 200)) < random.random((300, 1)), 1.0, -1.0)  # The largest sums.
    for metric in "euclidean", "ip":
        yield Index(signs, metric, method="scan").search(signs[:20], 9)
    glanced = Index(np.tile(signs[:, :37], (9, 1)).astype("f4"))
    yield np.hstack(
        [Index.from_state(glanced.export_state()).search(two, 9) for two in np.split(signs[:20, :37], 10)]
    )


def compile_for_arm():
    from nearkin.kernels.filters import tiles

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(features="+neon")
    for step in tiles.DOT, tiles.SUM, tiles.MAX, tiles.GAPS, tiles.BITS, tiles.CATEGORIES:
        for plugin in step.tile, step.encode_row:
            dispatcher = plugin.dispatcher()
            dispatcher.compile(plugin.signature)
            source = dispatcher.inspect_llvm(plugin.signature.args)
            assert "llvm.x86" not in source
            module = llvm.parse_assembly(source)
            module.triple, module.data_layout = "aarch64-linux-gnu", str(arm.target_data)
            assert ".4s" in arm.emit_assembly(module) or step is tiles.BITS  # vector registers are in use


def run_on(cpu, features, code):
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in features.split())}
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); from test_targets import *; "
    done = subprocess.run(
        [sys.executable, "-c", prelude + code], env=os.environ | target, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("target", TARGETS)
def test_other_cpus_give_the_same_bits(target, tmp_path):
    cpu, features, expected_step = TARGETS[target]
    host = llvm.get_host_cpu_features()
    if features and not (platform.machine() in ("x86_64", "AMD64") and all(map(host.get, features.split()))):
        pytest.skip(f"this CPU lacks {target}")
    saved = tmp_path / "answers.npy"
    code = f"np.save({str(saved)!r}, list(answers())); from nearkin.kernels.runtime import cpu; "
    assert run_on(cpu, features, code + "print(cpu.REGISTER_BYTES, cpu.HAS_BYTE_DOT)") == expected_step
    np.testing.assert_array_equal(np.load(saved), list(answers()))


def test_the_portable_steps_compile_for_arm():
    assert run_on("generic", "", "compile_for_arm(); print('compiled')") == "compiled"


def calls_that_llvm_upgrades():
    from nearkin.kernels.filters import tiles
    from nearkin.kernels.metrics.points import reader

    written, parse = [], llvm.parse_assembly
    llvm.parse_assembly = lambda text, *more: written.append(text) or parse(text, *more)
    for plugin in tiles.DOT.pair_tile, tiles.SUM.pair_tile, reader(np.dtype("f4")):
        plugin.dispatcher().compile(plugin.signature)
    declared = {line for text in written for line in text.splitlines() if re.match('declare .*@"llvm', line)}
    assert any("masked.load" in line for line in declared)

    def operands(text):
        return re.findall(r"<\d+ x \w+>(?!\*)|\bi32\b(?!>|\*)", text[text.index("declare") :])

    return [line for line in declared if operands(line) != operands(str(parse(line)))]


def test_intrinsics_have_the_signatures_that_llvm_wants():
    code = f"import runpy; print(runpy.run_path({__file__!r})['calls_that_llvm_upgrades']())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_arm_multiplies_sixteen_bytes_in_one_instruction():
    code = """
from nearkin.kernels.runtime import cpu
cpu.HAS_ARM_DOT = cpu.HAS_BYTE_DOT = True
print(arm_loop("+dotprod"))"""
    loop = run_on("generic", "", "pass" + code)
    assert loop.count("sdot") == 24  # 16 rows x 6 queries x 4 columns
    assert "sp" not in loop  # All sums stay in registers.


def arm_loop(features):
    """The assembly of the Euclidean tile's innermost loop."""
    from nearkin.kernels.filters import tiles

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(features=features)
    # The host must not assemble Arm's instruction, so the optimised module is taken just before that.
    modules = []

    def stop(library):
        modules.append(str(library._final_module))
        raise StopAsyncIteration

    with (
        patch("nearkin.kernels.runtime.compiler._KernelLibrary._finalize_final_module", stop),
        suppress(StopAsyncIteration),
    ):
        tiles.BYTE_DOT.tile.dispatcher().compile(tiles.BYTE_DOT.tile.signature)
    module = llvm.parse_assembly(modules[-1])
    module.triple, module.data_layout = "aarch64-linux-gnu", str(arm.target_data)
    return max(
        re.split(r"\.LBB\d+_\d+:", arm.emit_assembly(module)), key=lambda block: block.count("sdot")
    ).split("\tb.")[0]
