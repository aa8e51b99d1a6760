"""Exact, fast k-nearest-neighbour classification, regression and search."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.files.saving import load as load
    from nearkin.files.saving import save as save
    from nearkin.search.index import Index as Index

__version__ = "0.1.0"

# Names load on first use, so that `import nearkin` pays for neither Numba nor scikit-learn.
_HOMES = {
    "Index": "search.index",
    "load": "files.saving",
    "save": "files.saving",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
