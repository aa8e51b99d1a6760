"""A SIMD vector type for Numba, with the usual operators.

A vector may be wider than a register: LLVM splits it. So the same code, with the same order of
floating-point operations, runs on every CPU. A scalar operand stands for a vector of copies.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.extending import lower_builtin, models, register_model, type_callable

from nearkin.kernels.runtime.compiler import Description, instruction, lowering

INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}x{lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def llvm_type(builder: ir.IRBuilder, numba_type: types.Type) -> ir.Type:
    return builder.numba.get_value_type(numba_type)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _suffix(vector: ir.Type) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _lanewise(builder: ir.IRBuilder, name: str, *values: ir.Value) -> ir.Value:
    return call_llvm(builder, f"llvm.{name}.{_suffix(values[0].type)}", values[0].type, *values)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: Iterable[int]) -> ir.Value:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(picks)), picks))


def _spread(builder: ir.IRBuilder, value: ir.Value, source: types.Type, vector: Vector) -> ir.Value:
    if isinstance(source, Vector):
        return value
    scalar = builder.numba.cast(builder, value, source, vector.dtype)
    single = builder.insert_element(llvm_type(builder, vector)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * vector.lanes)


def _is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def _compare(builder: ir.IRBuilder, symbol: str, vector: Vector, left: ir.Value, right: ir.Value) -> ir.Value:
    if _is_float(vector):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)
    return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(symbol, left, right)


def _apply(builder: ir.IRBuilder, name: str, vector: Vector, left: ir.Value, right: ir.Value) -> ir.Value:
    if name in ("min", "max"):
        return builder.select(
            _compare(builder, "<" if name == "min" else ">", vector, left, right), left, right
        )
    if not name[0].isalpha():
        return _compare(builder, name, vector, left, right)
    return getattr(builder, f"f{name}" if _is_float(vector) else name)(left, right)


def _binary(name: str) -> Callable[..., Any]:
    def describe(left: types.Type, right: types.Type) -> Description:
        vector = left if isinstance(left, Vector) else right

        def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
            return _apply(
                builder, name, vector, _spread(builder, a, left, vector), _spread(builder, b, right, vector)
            )

        return (vector if name[0].isalpha() else Vector(types.boolean, vector.lanes)), emit

    return describe


def _define_operator(function: Callable[..., object], name: str) -> None:
    describe = _binary(name)

    def typer(left: types.Type, right: types.Type) -> Any:
        return describe(left, right)[0] if isinstance(left, Vector) or isinstance(right, Vector) else None

    type_callable(function)(lambda _context: typer)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lowering(describe))


_OPERATORS = {
    "add": "add", "iadd": "add", "sub": "sub", "mul": "mul", "imul": "mul", "truediv": "div",
    "and_": "and_", "xor": "xor", "rshift": "lshr",
    "lt": "<", "le": "<=", "gt": ">", "eq": "==", "ne": "!=",
}  # fmt: skip
for _function, _name in _OPERATORS.items():
    _define_operator(getattr(operator, _function), _name)

# Where either operand is NaN, both give the second.
minimum = instruction(_binary("min"))
maximum = instruction(_binary("max"))


def _unary(name: str) -> Any:
    return instruction(lambda vector: (vector, lambda builder, value: _lanewise(builder, name, value)))


absolute, square_root, nearest_whole, bit_counts = map(_unary, ("fabs", "sqrt", "rint", "ctpop"))


def _ternary(emit: Callable[..., Any], operands: tuple[Any, ...], vector: Vector) -> Description:
    def spread_and_emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        return emit(builder, *(_spread(builder, v, t, vector) for v, t in zip(values, operands, strict=True)))

    return vector, spread_and_emit


@instruction
def power(base: types.Type, exponent: types.Type) -> Description:
    return _ternary(lambda builder, *values: _lanewise(builder, "pow", *values), (base, exponent), base)


@instruction
def multiply_add(left: types.Type, right: types.Type, addend: types.Type) -> Description:
    """Fused where the CPU can, so its rounding varies: for bounds, never for exact distances."""
    return _ternary(
        lambda builder, *values: _lanewise(builder, "fmuladd", *values), (left, right, addend), left
    )


@instruction
def where(mask: Vector, chosen: types.Type, other: types.Type) -> Description:
    vector = chosen if isinstance(chosen, Vector) else other
    return _ternary(lambda builder, *values: builder.select(*values), (mask, chosen, other), vector)


@instruction
def splat(scalar: types.Type, lanes: types.Type) -> Description:
    vector = Vector(types.unliteral(scalar), lanes.literal_value)
    return vector, lambda builder, value, _: _spread(builder, value, scalar, vector)


@instruction
def zeros_like(vector: Vector) -> Description:
    return vector, lambda _builder, value: value.type(None)


def _address(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, vector: Vector) -> ir.Value:
    return builder.bitcast(builder.gep(pointer, [offset]), llvm_type(builder, vector).as_pointer())


@instruction
def load(pointer: types.Type, _offset: types.Type, lanes: types.Type) -> Description:
    vector = Vector(pointer.dtype, lanes.literal_value)
    return vector, lambda builder, base, offset, _: builder.load(
        _address(builder, base, offset, vector), align=1
    )


@instruction
def lane_numbers(lanes: types.Type) -> Description:
    vector = Vector(types.int32, lanes.literal_value)
    return vector, lambda builder, _: llvm_type(builder, vector)(list(range(vector.lanes)))


@instruction
def first_lanes(count_type: types.Type, lanes: types.Type) -> Description:
    counter = Vector(types.int32, lanes.literal_value)

    def emit(builder: ir.IRBuilder, count: ir.Value, _lanes: ir.Value) -> ir.Value:
        positions = llvm_type(builder, counter)(list(range(counter.lanes)))
        return builder.icmp_signed("<", positions, _spread(builder, count, count_type, counter))

    return Vector(types.boolean, counter.lanes), emit


@instruction
def load_where(pointer: types.Type, _offset: types.Type, mask_type: Vector) -> Description:
    """Load some lanes and fill up with zeros, without touching the memory of the others."""
    vector = Vector(pointer.dtype, mask_type.lanes)

    def emit(builder: ir.IRBuilder, base: ir.Value, offset: ir.Value, mask: ir.Value) -> ir.Value:
        zeros = llvm_type(builder, vector)(None)
        name, address = f"llvm.masked.load.{_suffix(zeros.type)}.p0", _address(builder, base, offset, vector)
        return call_llvm(builder, name, zeros.type, address, mask, zeros)

    return vector, emit


@instruction
def store(_pointer: types.Type, _offset: types.Type, vector: Vector) -> Description:
    def emit(builder: ir.IRBuilder, base: ir.Value, offset: ir.Value, value: ir.Value) -> None:
        builder.store(value, _address(builder, base, offset, vector), align=1)

    return types.void, emit


@instruction
def convert(vector: Vector, dtype: types.Type) -> Description:
    """Convert each lane's value. A float that an integer type cannot hold must not get here."""
    source, target = vector.dtype, Vector(dtype.instance_type, vector.lanes)
    signed = getattr(source, "signed", False)
    if source == target.dtype:
        return target, lambda _builder, value, _: value
    widens = getattr(source, "bitwidth", 1) < target.dtype.bitwidth
    if _is_float(vector):
        name = ("fpext" if widens else "fptrunc") if _is_float(target) else "fptosi"
    elif _is_float(target):
        name = "sitofp" if signed else "uitofp"
    else:
        name = ("sext" if signed else "zext") if widens else "trunc"
    return target, lambda builder, value, _: getattr(builder, name)(value, llvm_type(builder, target))


@instruction
def reinterpret(vector: Vector, dtype: types.Type) -> Description:
    """Read the same bits as lanes of another type."""
    target = Vector(dtype.instance_type, vector.lanes * vector.dtype.bitwidth // dtype.instance_type.bitwidth)
    return target, lambda builder, value, _: builder.bitcast(value, llvm_type(builder, target))


def _reduction(name: str) -> Any:
    def describe(vector: Vector) -> Description:
        def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
            while (half := value.type.count // 2) > 0:
                low, high = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
                value = _apply(builder, name, vector, low, high)
            return builder.extract_element(value, INT32(0))

        return vector.dtype, emit

    return instruction(describe)


# Each folds the upper half onto the lower half, until one lane is left.
lane_sum, lane_min, lane_max = map(_reduction, ("add", "min", "max"))


@instruction
def four_sums(vector: Vector, *_others: Vector) -> Description:
    """The sums of the lanes of four vectors of floats, side by side. They share their shuffles."""

    def halved(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, run: int, count: int) -> ir.Value:
        """Fold the upper half of each run of lanes onto its lower half."""
        picks = [i for i in range(count) if i % run < run // 2]
        return builder.fadd(
            *(shuffle(builder, first, second, (i + by for i in picks)) for by in (0, run // 2))
        )

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        lanes = vector.lanes
        left, right = (halved(builder, values[i], values[i + 1], lanes, 2 * lanes) for i in (0, 2))
        sums = halved(builder, left, right, lanes // 2, 2 * lanes)
        while (count := sums.type.count) > 4:
            sums = halved(builder, sums, sums, count // 4, count)
        return sums

    return Vector(vector.dtype, 4), emit


@instruction
def pair_sums(vector: Vector) -> Description:
    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return builder.add(*(shuffle(builder, value, value, range(at, vector.lanes, 2)) for at in (0, 1)))

    return Vector(vector.dtype, vector.lanes // 2), emit


@instruction
def mask_bits(mask: Vector) -> Description:
    """A comparison's result as an int64, with lane 0 in the lowest bit."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64, emit


@instruction
def bits_mask(_bits: types.Type) -> Description:
    """The reverse of `mask_bits`, for 64 lanes."""
    return Vector(types.boolean, 64), lambda builder, bits: builder.bitcast(
        bits, ir.VectorType(ir.IntType(1), 64)
    )


@instruction
def store_bits(_bytes: types.Type, _lane: types.Type, mask: Vector) -> Description:
    """Write a comparison's result into a string of bits, from a multiple of 8 on."""

    def emit(builder: ir.IRBuilder, base: ir.Value, lane: ir.Value, value: ir.Value) -> None:
        bits, address = ir.IntType(mask.lanes), builder.gep(base, [builder.lshr(lane, lane.type(3))])
        builder.store(builder.bitcast(value, bits), builder.bitcast(address, bits.as_pointer()), align=1)

    return types.void, emit


@instruction
def count_bits(_bits: types.Type) -> Description:
    return types.int64, lambda builder, bits: builder.ctpop(bits)


@instruction
def lowest_bit(_bits: types.Type) -> Description:
    return types.int64, lambda builder, bits: builder.cttz(bits, cgutils.true_bit)
