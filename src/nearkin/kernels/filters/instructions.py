"""The instructions of particular CPUs that tiles use, and that LLVM would not find by itself."""

from llvmlite import ir
from numba import int16, int32, int64, types, uint16

from nearkin.kernels.runtime import cpu
from nearkin.kernels.runtime import vectors as vec
from nearkin.kernels.runtime.compiler import Description, inline, instruction
from nearkin.kernels.runtime.hints import Lanes
from nearkin.kernels.runtime.vectors import Vector


def _cut(builder: ir.IRBuilder, value: ir.Value, count: int) -> list[ir.Value]:
    size = value.type.count // count
    return [vec.shuffle(builder, value, value, range(i * size, (i + 1) * size)) for i in range(count)]


def _by_register(name: str, result: Vector) -> Description:
    """Apply a CPU's own instruction to each register's worth of wider vectors."""

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        count = cpu.TILE_BYTES // cpu.REGISTER_BYTES
        part_type = ir.VectorType(ir.IntType(result.dtype.bitwidth), result.lanes // count)
        pieces = zip(*(_cut(builder, value, count) for value in values), strict=True)
        parts = [vec.call_llvm(builder, name, part_type, *operands) for operands in pieces]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [vec.shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return result, emit


@instruction
def add_byte_products(total: Vector, _rows: Vector, _query: Vector) -> Description:
    x86 = f"llvm.x86.avx512.vpdpbusd.{8 * cpu.REGISTER_BYTES}"
    return _by_register("llvm.aarch64.neon.sdot.v4i32.v16i8" if cpu.HAS_ARM_DOT else x86, total)


@instruction
def byte_pair_products(unsigned: Vector, _signed: Vector) -> Description:
    name = "llvm.x86.avx512.pmaddubs.w.512" if cpu.REGISTER_BYTES == 64 else "llvm.x86.avx2.pmadd.ub.sw"
    return _by_register(name, Vector(int16, unsigned.lanes // 2))


@instruction
def short_pair_products(left: Vector, _right: Vector) -> Description:
    name = "llvm.x86.avx512.pmaddw.d.512" if cpu.REGISTER_BYTES == 64 else "llvm.x86.avx2.pmadd.wd"
    return _by_register(name, Vector(int32, left.lanes // 2))


@instruction
def _x86_byte_gap_sums(left: types.Type, right: types.Type) -> Description:
    name = "llvm.x86.avx512.psad.bw.512" if cpu.REGISTER_BYTES == 64 else "llvm.x86.avx2.psad.bw"
    return _by_register(name, Vector(int64, left.lanes // 8))


@inline
def _portable_byte_gap_sums(left: Lanes, right: Lanes) -> Lanes:
    pairs = vec.pair_sums(vec.convert(vec.maximum(left, right) - vec.minimum(left, right), uint16))
    return vec.pair_sums(vec.convert(vec.pair_sums(vec.convert(pairs, int32)), int64))


byte_gap_sums = _x86_byte_gap_sums if cpu.has("avx2") else _portable_byte_gap_sums
