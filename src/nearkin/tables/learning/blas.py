"""Hold BLAS to one thread while a model learns. The matrices are small, and our threads need the cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

lazy from threadpoolctl import threadpool_limits

_limiting = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, and only the thread that set it can lift it. So of overlapping
    fits, only the first touches it."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _limiting.release()
