"""An index from format 1."""

from collections.abc import Callable
from typing import Any

UPGRADES: dict[str, Callable[[Any], dict[str, Any]]] = {
    "Index": lambda state: {"has_keys": False, "recall": None, **state}
}
