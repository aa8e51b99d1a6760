"""Let many threads read a model while another changes it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")


class Guard:
    """Readers take no lock. One that a change overtakes starts again, this time holding the writers' lock."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._version = 0  # Odd during a change.

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, ()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.lock:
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
