"""Let many threads read a model while another changes it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from nearkin.search.threads import ProcessLock

Result = TypeVar("Result")

# A fork waits for changes under way, so that the child gets no half-changed model.
_CHANGING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_CHANGING.acquire, after_in_parent=_CHANGING.release, after_in_child=_CHANGING.release
    )


class Guard:
    """Readers take no lock. One that a change overtakes starts again, this time holding the writers' lock."""

    def __init__(self) -> None:
        self.lock = ProcessLock()
        self._version = 0  # Odd during a change.

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, ()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.lock, _CHANGING:
            self._version += 1
            try:
                yield
            finally:
                self._version += 1

    def read(self, work: Callable[[Callable[[], None]], Result]) -> Result:
        """Run `work(check)`, which must call `check()` before it trusts that index and targets agree."""
        version = self._version

        def check() -> None:
            if self._version != version:
                raise InterruptedError

        if version % 2 == 0:
            try:
                result = work(check)
                check()
                return result
            except Exception:
                if self._version == version:
                    raise
        with self.lock:
            return work(lambda: None)
