"""Pointers for kernels: into arrays, to named tuples, and to separately compiled functions."""

import hashlib
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from nearkin.kernels.runtime.compiler import Description, instruction
from nearkin.kernels.runtime.vectors import INT32, call_llvm, llvm_type

Floats = types.CPointer(types.float64)
Singles = types.CPointer(types.float32)
Bytes = types.CPointer(types.uint8)


class Reference(types.Type):
    """A pointer to a named tuple. By value, each call would copy seven words for every array in it."""

    def __init__(self, target: types.Type) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Reference{hashlib.sha256(self.name.encode()).hexdigest()[:12]}", ()

    def field(self, name: str) -> tuple[int, Any]:
        position = self.target.fields.index(name)
        member = self.target[position]
        return position, Reference(member) if isinstance(member, types.BaseNamedTuple) else member


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return reference.field(name)[1] if name in reference.target.fields else None


@lower_getattr_generic(Reference)
def _read_field(
    _context: BaseContext, builder: ir.IRBuilder, reference: Reference, value: ir.Value, name: str
) -> ir.Value:
    position, member = reference.field(name)
    address = cgutils.gep_inbounds(builder, value, 0, position)
    return address if isinstance(member, Reference) else builder.load(address)


@instruction
def by_reference(named_tuple: types.Type) -> Description:
    """Valid until the calling function returns."""
    return Reference(named_tuple), cgutils.alloca_once_value


@instruction
def at(source: types.Type, *_index: types.Type) -> Description:
    """A pointer to `source[index]`, for a pointer or a C-ordered array. Trailing indices default to 0."""

    def emit(builder: ir.IRBuilder, value: ir.Value, *index: ir.Value) -> ir.Value:
        context = builder.numba
        index = tuple(context.cast(builder, i, t, types.int64) for i, t in zip(index, _index, strict=True))
        if isinstance(source, types.CPointer):
            return builder.gep(value, index)
        array = context.make_array(source)(context, builder, value)
        full_index = [*index, *[ir.IntType(64)(0)] * (source.ndim - len(index))]
        checked = context.enable_boundscheck and bool(index)
        return cgutils.get_item_pointer(context, builder, source, array, full_index, boundscheck=checked)

    return types.CPointer(source.dtype), emit


@instruction
def pointing_to(_pointer: types.Type, dtype: types.Type) -> Description:
    target = types.CPointer(dtype.instance_type)
    return target, lambda builder, value, _: builder.bitcast(value, llvm_type(builder, target))


@instruction
def prefetch(_pointer: types.Type) -> Description:
    def emit(builder: ir.IRBuilder, pointer: ir.Value) -> None:
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    return types.void, emit


@instruction
def is_set(_flag: types.Type) -> Description:
    """Read a byte that another thread may write."""

    def emit(builder: ir.IRBuilder, flag: ir.Value) -> ir.Value:
        return cgutils.is_true(builder, builder.load_atomic(flag, "monotonic", 1))

    return types.boolean, emit


def caller(signature: Signature) -> Any:
    """Make `call(address, *arguments)`, which calls a plug-in of this signature."""

    def describe(_address: types.Type, *given: types.Type) -> Description:
        def emit(builder: ir.IRBuilder, address: ir.Value, *values: ir.Value) -> ir.Value:
            pairs = zip(values, given, signature.args, strict=True)
            arguments = [builder.numba.cast(builder, value, has, wants) for value, has, wants in pairs]
            convention = builder.numba.call_conv
            function_type = convention.get_function_type(signature.return_type, signature.args)
            function = builder.inttoptr(address, function_type.as_pointer())
            # Plug-ins raise nothing, so their status is not looked at.
            return convention.call_function(
                builder, function, signature.return_type, signature.args, arguments
            )[1]

        return signature.return_type, emit

    return instruction(describe)
