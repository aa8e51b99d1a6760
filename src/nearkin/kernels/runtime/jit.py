"""The project's Numba decorators, and the disk cache behind them."""

import hashlib
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.typing import Signature
from numba.misc.appdirs import user_cache_dir

from nearkin.kernels.runtime.compiler import FLAGS, LEAN_FLAGS, LeanPipeline

_KERNELS = Path(__file__).parents[1]

if hasattr(os, "register_at_fork"):  # A child forked while another thread compiles could never compile.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def _sources_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(_KERNELS.rglob("*.py")))
    toolchain = f"{numba.__version__} {sys.version} {numba.config.BOUNDSCHECK}"
    return hashlib.sha256(sources + toolchain.encode()).hexdigest()[:16]


def _cache_folders() -> list[Path]:
    """All are read, so a cache that another user filled still serves. The first writable one is written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "nearkin")]
    users = Path(user_cache_dir("nearkin", appauthor=False))  # Relative for a user who has no home.
    return [_KERNELS / "__pycache__", *[users] * users.is_absolute()]


class _KernelCache(NullCache):
    """One checksummed file per compiled signature, named by a digest of all kernel sources.

    Numba's own cache misses edits to helpers in other files, runs damaged machine code, and numbers its
    files through a shared index, which processes that compile at the same time can mix up.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _paths(self, signature: Signature, codegen: Codegen) -> list[Path]:
        key = (self._function.__module__, tuple(getattr(signature, "args", signature)), codegen.magic_tuple())
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        name = f"{self._function.__name__}.{_sources_digest()}.{variant}.nbc"
        return [folder / name for folder in _cache_folders()]

    def load_overload(self, sig: Signature, target_context: BaseContext) -> CompileResult | None:
        for path in self._paths(sig, target_context.codegen()):
            try:
                stored = path.read_bytes()
            except OSError:
                continue
            if stored[-4:] == _checksum(stored[:-4]):
                # Loading needs only the allocator. Refreshing the context imports most of Numba and SciPy.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *pickle.loads(stored[:-4]))
        return None

    def save_overload(self, sig: Signature, data: CompileResult) -> None:
        if data.library.has_dynamic_globals:  # It holds addresses that only this process can use.
            return
        content = serialize.dumps(data._reduce())
        for path in self._paths(data.signature, data.codegen):
            with suppress(OSError):  # With no folder to write to, each process compiles.
                path.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                    draft = Path(folder, "kernel")
                    draft.write_bytes(content + _checksum(content))
                    draft.replace(path)
                return


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(4)  # Started from 1, so that a run of zeros does not pass.


def _with_cache(compiled: Dispatcher, function: Callable[..., Any]) -> Dispatcher:
    compiled._cache = _KernelCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Dispatcher:
    """Compile a function that Python calls: on first use, without the GIL, and cached on disk."""
    return _with_cache(numba.njit(no_cfunc_wrapper=True, **FLAGS)(function), function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. Having no Python entry point, it compiles sooner."""
    return numba.extending.register_jitable(**FLAGS)(function)


def lean_kernel(function: Callable[..., Any]) -> Dispatcher:
    """A kernel that makes no arrays."""
    return _with_cache(numba.njit(pipeline_class=LeanPipeline, **LEAN_FLAGS)(function), function)


def with_fixed_types(compiled: Dispatcher) -> Callable[..., Any]:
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

    def __init__(self, signature: Signature, function: Callable[..., Any], name: str | None = None) -> None:
        if name:  # Functions from one factory need names of their own, for the cache and the linker.
            function.__name__ = function.__qualname__ = name
        self.signature, self.function = signature, function

    def dispatcher(self) -> Dispatcher:
        return numba.njit(pipeline_class=LeanPipeline, no_cpython_wrapper=True, **LEAN_FLAGS)(self.function)

    @cached_property
    def address(self) -> int:
        dispatcher = _with_cache(self.dispatcher(), self.function)
        dispatcher.compile(self.signature)
        (compiled,) = dispatcher.overloads.values()
        _LOADED.append(compiled)
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


_LOADED: list[CompileResult] = []  # Keeps the code behind every address alive.


def plugin(signature: Signature) -> Callable[[Callable[..., Any]], Plugin]:
    return lambda function: Plugin(signature, function)
