"""End quickly and quietly on Ctrl-C, or when the system asks."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def stoppable() -> Iterator[None]:
    """A signal unwinds the block, so that no draft file stays behind, and then ends the process."""
    received: list[int] = []
    report = sys.unraisablehook

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def unraisable(event: Any) -> None:
        if not received:
            report(event)
        elif event.exc_type is KeyboardInterrupt:  # The compiler's callbacks and finalisers swallow it.
            threading.Timer(0.05, _thread.interrupt_main, received[:1]).start()

    sys.unraisablehook = unraisable
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        yield
    finally:
        if received:  # Python would wait for a thread that is compiling, and libraries may have disguised it.
            with suppress(OSError, KeyboardInterrupt):
                sys.stdout.flush()
            os._exit(128 + received[0])
