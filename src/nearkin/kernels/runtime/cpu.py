"""What the CPU that Numba compiles for can do."""

from numba.core.registry import cpu_target

# Taken from the compiler's target, so that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES hold for us too.
_TRIPLE, _NAME, _FEATURES = cpu_target.target_context.codegen().magic_tuple()


def has(feature: str) -> bool:
    return f"+{feature}" in _FEATURES.split(",")


REGISTER_BYTES = 64 if has("avx512bw") else 32 if has("avx2") else 16
# LLVM does not list every Arm system's features, but these cores' names imply the instruction.
HAS_ARM_DOT = _TRIPLE.startswith(("aarch64", "arm64")) and (
    has("dotprod") or _NAME.startswith(("apple-m", "neoverse-n", "neoverse-v"))
)
HAS_BYTE_DOT = HAS_ARM_DOT or (has("avx512vnni") if REGISTER_BYTES == 64 else has("avx2") and has("avxvnni"))
# Without one, x86 still multiplies bytes, but sums them in only 16 bits.
SUMS_BYTE_PAIRS = has("avx2") and not HAS_BYTE_DOT
# Six queries' accumulators and one set of rows must fit in the registers: 32 of 64 bytes with AVX-512,
# 16 of 32 bytes with AVX2, 32 of 16 bytes on Arm.
TILE_BYTES = 256 if REGISTER_BYTES == 64 else 64
