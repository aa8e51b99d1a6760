"""Hold BLAS to one thread while a model learns. The matrices are small, and our threads need the cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock, _limit, _holders = threading.Lock(), ExitStack(), set[object]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so of overlapping fits the first sets it and the last lifts it."""
    from threadpoolctl import threadpool_limits

    with _lock:
        if not _holders:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders.add(holder := object())
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                _limit.close()
