"""Notice when Numba compiles a kernel, as opposed to loading it from the cache."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event


class _FirstCompile(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._pending = [callback]

    def on_start(self, _: event.Event) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


def on_first_compile(callback: Callable[[], None]) -> AbstractContextManager[object]:
    """Within this context, call `callback` once, just before anything is compiled."""
    return event.install_listener("numba:compile", _FirstCompile(callback))
