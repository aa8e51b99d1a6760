"""Refuse a result that would not fit in memory, before the machine swaps."""

from nearkin.search.machine import free_memory

_ALWAYS_FITS = 1 << 27


def require_memory(size: float, cause: str, advice: str) -> None:
    if size >= _ALWAYS_FITS and size > (available := free_memory()):
        raise ValueError(
            f"{cause}, which needs {size / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is free: {advice}"
        )


def require_room_for_answers(count: int, k: int) -> None:
    if 16 * count * k >= _ALWAYS_FITS:
        require_memory(
            16 * count * k, f"{count:,} queries ask for {k:,} rows each", "ask for fewer at a time"
        )
