"""Helpers for kernels, compiled so that the first run is short.

Numba optimises and assembles every function, and then does both again inside each caller, at every
level of nesting. Here a helper is only translated, and LLVM works on it once, inside the kernel.
Helpers make no arrays, so they also go without reference counts, which cost an atomic write each.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import config, types
from numba.core import compiler
from numba.core.base import BaseContext
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

if config.DISABLE_JIT:
    raise ImportError("nearkin's kernels run only as compiled code: unset NUMBA_DISABLE_JIT")

type Description = tuple[types.Type, Callable[..., ir.Value]]  # a result's type, and how to emit its code
# Explicit, because a function would otherwise inherit the flags of its first caller.
FLAGS: dict[str, Any] = {"nogil": True, "fastmath": False, "error_model": "numpy"}
LEAN_FLAGS = FLAGS | {"_nrt": False, "no_rewrites": True, "no_cfunc_wrapper": True}


class _HelperLibrary(JITCodeLibrary):
    _linking_libraries: list[Any]

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def add_linking_library(self, library: JITCodeLibrary) -> None:
        if isinstance(library, _HelperLibrary):
            self._linking_libraries += library._linking_libraries
        super().add_linking_library(library)

    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(_HelperLibrary):
    def finalize(self) -> None:
        # Callers first, because the linker drops what nothing refers to yet.
        self._linking_libraries = list(reversed(dict.fromkeys(self._linking_libraries)))
        JITCodeLibrary.finalize(self)

    def _optimize_final_module(self) -> None:
        # The loops are vectorised by hand. Unrolled as well, they would only be longer.
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        passes = llvm.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


class LeanPipeline(compiler.Compiler):
    """For the kernels and plug-ins that call helpers."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def instruction(describe: Callable[..., Description]) -> Any:
    """Make a function for compiled code from `describe(*types)`."""

    def stub(*_arguments: object) -> Any:
        raise NotImplementedError(f"{describe.__name__} runs only in compiled code")

    class Template(AbstractTemplate):
        key = stub
        prefer_literal = True

        def generic(self, arguments: tuple[types.Type, ...], _keywords: object) -> Any:
            return describe(*arguments)[0](*arguments)

    stub.__name__, stub.__doc__ = describe.__name__, describe.__doc__
    infer_global(stub, types.Function(Template))
    lower_builtin(stub, types.VarArg(types.Any))(lowering(describe))
    return stub


def lowering(describe: Callable[..., Description]) -> Callable[..., Any]:
    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: ir.Value
    ) -> ir.Value:
        builder.numba = context
        result = describe(*signature.args)[1](builder, *values)
        return context.get_dummy_value() if signature.return_type == types.void else result

    return lower


@cache
def _translate(function: Callable[..., Any], argument_types: tuple[Any, ...], is_inlined: bool) -> Any:
    flags: Any = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, LEAN_FLAGS | {"nopython": True, "forceinline": is_inlined})
    flags.no_compile = flags.no_cpython_wrapper = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _HelperLibrary(target.codegen(), function.__qualname__)
    with ConfigStack().enter(flags.copy()):
        return compiler.compile_extra(typing, target, function, argument_types, None, flags, {}, library)


def _helper(choose: Callable[..., Callable[..., Any]], is_inlined: bool) -> Any:
    def describe(*given: types.Type) -> Description:
        result = _translate(choose(*given), tuple(map(types.unliteral, given)), is_inlined)

        def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
            builder.numba.add_linking_libs([result.library])
            return builder.numba.call_internal(builder, result.fndesc, result.signature, values)

        return result.signature.return_type, emit

    return instruction(describe)


def lean(function: Callable[..., Any]) -> Any:
    """A helper, which only lean kernels, plug-ins and other helpers can call."""
    return _helper(lambda *_: function, is_inlined=False)


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is always merged into its caller."""
    return _helper(lambda *_: function, is_inlined=True)


def method(name: str) -> Any:
    """A helper that calls the method `name` of the named tuple that its first argument refers to."""
    return _helper(lambda owner, *_: getattr(owner.target.instance_class, name), is_inlined=True)
