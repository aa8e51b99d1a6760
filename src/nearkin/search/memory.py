"""Refuse a result that would not fit in memory, before the machine swaps."""

lazy import psutil

_ALWAYS_FITS = 1 << 27


def require_memory(size: float, cause: str, advice: str) -> None:
    if size < _ALWAYS_FITS:
        return
    available = psutil.virtual_memory().available
    if size > available:
        raise ValueError(
            f"{cause}, which needs {size / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is free: {advice}"
        )
