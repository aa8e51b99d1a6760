"""The project's Numba decorators, and the disk cache behind them."""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from nearkin.kernels.compiler import FLAGS, LEAN_FLAGS, LeanPipeline


@cache
def _sources_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    toolchain = f"{numba.__version__} {sys.version} {numba.config.BOUNDSCHECK}"
    return hashlib.sha256(sources + toolchain.encode()).hexdigest()[:16]


class _KernelCache(FunctionCache):
    """One file per compiled signature, named by a digest of all kernel sources.

    Numba's own cache misses edits to helpers in other files, and numbers its files through a shared
    index, which processes that compile at the same time can mix up.
    """

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = (self._py_func.__module__, tuple(getattr(signature, "args", signature)), codegen.magic_tuple())
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._py_func.__name__}.{_sources_digest()}.{variant}.nbc")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # Loading needs only the allocator. A full refresh of the context imports most of Numba and SciPy.
        rtsys.initialize(target_context)
        return self._impl.rebuild(target_context, stored)

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        with suppress(OSError), tempfile.TemporaryDirectory(dir=self.cache_path) as folder:
            draft = Path(folder, "kernel")
            draft.write_bytes(serialize.dumps(self._impl.reduce(data)))
            os.replace(draft, self._path(data.signature, data.codegen))


def _with_cache(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # Raised when no folder is writable: compile in each process then.
        compiled._cache = _KernelCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: on first use, without the GIL, and cached on disk."""
    return _with_cache(numba.njit(no_cfunc_wrapper=True, **FLAGS)(function), function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. Having no Python entry point, it compiles sooner."""
    return numba.extending.register_jitable(**FLAGS)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays."""
    return _with_cache(numba.njit(pipeline_class=LeanPipeline, **LEAN_FLAGS)(function), function)


def with_fixed_types(compiled: Any) -> Callable[..., Any]:
    """Skip Numba's typing of the arguments after the first call, which takes longer than a small search.

    Only for kernels whose arguments the engine makes itself, always with the same types.
    """
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = compiled.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return call


class Plugin:
    """A small function that kernels call by its address.

    Metrics, dtypes and tiles are plug-ins, so the large kernels compile once for all of them.
    """

    def __init__(self, signature: Any, function: Any, name: str | None = None) -> None:
        if name:  # Functions from one factory need names of their own, for the cache and the linker.
            function.__name__ = function.__qualname__ = name
        self.signature, self.function = signature, function

    def dispatcher(self) -> Any:
        return numba.njit(pipeline_class=LeanPipeline, no_cpython_wrapper=True, **LEAN_FLAGS)(self.function)

    @cached_property
    def address(self) -> int:
        dispatcher = _with_cache(self.dispatcher(), self.function)
        dispatcher.compile(self.signature)
        (compiled,) = dispatcher.overloads.values()
        _LOADED.append(compiled)
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


_LOADED: list[Any] = []  # Keeps the code behind every address alive.


def plugin(signature: Any) -> Callable[[Callable[..., Any]], Plugin]:
    return lambda function: Plugin(signature, function)
