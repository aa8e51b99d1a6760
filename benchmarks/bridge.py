"""Run a peer where it has a build: in this process, or in a Python 3.14 worker, which cannot import nearkin.

The worker imports this module and those that hold its jobs, so they keep to Python 3.14: no `lazy import`.
"""

__lazy_modules__ = ["numpy"]  # machine.configure must come first.

import atexit
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from benchmarks.timing import Timing, best_of

# The packages of requirements-3.14.txt that have no build for Python 3.15, by the name that imports them.
ON_3_14 = {"catboost", "onnxruntime", "pykdtree", "rabitqlib", "sklearnex"}
_ROOT = Path(__file__).parents[1]


class Unavailable(Exception):
    """A case's data is not on this machine, or a peer did not run. The message says why."""


class Peer:
    """The job `job(module, *args, **kwargs)`, where `module` is `library`, imported before any clock starts.

    For a library in ON_3_14, the job, its arguments and its answer are pickled, which is not timed either.
    That job is a top-level function of a module that Python 3.14 can import, other than `__main__`.
    A Peer is not callable, so that no stopwatch can be put around the hand-over by mistake.
    """

    def __init__(self, library: str, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.library, self.job, self.args, self.kwargs, self.is_staged = library, job, args, kwargs, False

    def given(self, *args: Any, **kwargs: Any) -> Self:
        """The same job with more arguments."""
        peer = copy(self)
        peer.args, peer.kwargs = self.args + args, self.kwargs | kwargs
        return peer

    def staged(self) -> Self:
        """The job only sets the stage, as by building an index, and returns the function to time."""
        peer = copy(self)
        peer.is_staged = True
        return peer

    def call(self) -> Any:
        """The answer of one run. Raises Unavailable if the peer is missing or fails."""
        return self._dispatch(is_timed=False)

    def time(self) -> Timing:
        """The best of several runs, measured where they happen. Raises Unavailable as `call` does."""
        return self._dispatch(is_timed=True)

    def _dispatch(self, *, is_timed: bool) -> Any:
        run = call if self.library.partition(".")[0] in ON_3_14 else _attempt
        return run(self._run, is_timed)

    def _run(self, is_timed: bool) -> Any:
        runner = partial(self.job, import_module(self.library), *self.args, **self.kwargs)
        runner = runner() if self.is_staged else runner
        return best_of(runner) if is_timed else runner()


def call[T](function: Callable[..., T], /, *args: Any) -> T:
    """`function(*args)` on Python 3.14. Raises Unavailable if that is missing, or the function fails."""
    request, worker = _pack((function, args)), _worker()
    try:
        _send(worker.stdin, *request)
        body, buffers = _receive(worker.stdout)
    except OSError, EOFError:
        _stop(worker)
        raise Unavailable(f"Python 3.14 ended with status {worker.returncode}") from None
    answer = pickle.loads(body, buffers=buffers)
    if isinstance(answer, Unavailable):
        raise answer
    return answer


def _attempt[T](function: Callable[..., T], /, *args: Any) -> T:
    version = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    try:
        return function(*args)
    except Unavailable:
        raise
    except ModuleNotFoundError as error:
        raise Unavailable(f"{version} has no module {error.name}") from None
    except Exception as error:
        traceback.print_exc()
        summary = str(error).strip().partition("\n")[0]
        raise Unavailable(f"it failed on {version} with {type(error).__name__}: {summary}") from None


@cache  # One for the whole run, so that its libraries are as warm as those of this process.
def _worker() -> subprocess.Popen:
    python = os.environ.get("NEARKIN_PEERS_PYTHON") or _ROOT / ".venv/peers/bin/python"
    command = [python, "-P", "-c", "from benchmarks.bridge import _serve; _serve()"]
    try:
        worker = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(_ROOT)},
        )
    except OSError:
        raise Unavailable(
            f"there is no Python at {python}; install python3.14 and run make bench, "
            "or set NEARKIN_PEERS_PYTHON"
        ) from None
    atexit.register(_stop, worker)
    return worker


def _stop(worker: subprocess.Popen) -> None:
    _worker.cache_clear()
    with suppress(OSError), worker:  # Closes its pipes, and waits.
        worker.kill()


def _pack(value: Any) -> tuple[bytes, list[memoryview]]:
    buffers: list[pickle.PickleBuffer] = []
    return pickle.dumps(value, 5, buffer_callback=buffers.append), [buffer.raw() for buffer in buffers]


def _send(pipe: IO[bytes], body: bytes, buffers: list[memoryview]) -> None:
    pickle.dump((body, [buffer.nbytes for buffer in buffers]), pipe)
    pipe.writelines(buffers)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> tuple[bytes, list[np.ndarray]]:
    body, sizes = pickle.load(pipe)
    # NumPy asks for huge pages, and pickle does not. A peer's rows must be as quick to read as ours.
    buffers = [np.empty(size, np.uint8) for size in sizes]
    if [pipe.readinto(buffer) for buffer in buffers] != sizes:
        raise EOFError
    return body, buffers


def _answer(body: bytes, buffers: list[np.ndarray]) -> tuple[bytes, list[memoryview]]:
    function, args = pickle.loads(body, buffers=buffers)
    return _pack(function(*args))


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as replies, suppress(EOFError, KeyboardInterrupt):
        os.dup2(2, 1)  # What a peer prints must stay out of the replies.
        while True:
            try:
                _send(replies, *_attempt(_answer, *_receive(sys.stdin.buffer)))
            except Unavailable as reason:
                _send(replies, *_pack(reason))
