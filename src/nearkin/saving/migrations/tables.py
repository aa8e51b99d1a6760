"""The table models from format 1."""

from collections.abc import Callable
from typing import Any

UPGRADES: dict[str, Callable[[Any], dict[str, Any]]] = dict.fromkeys(
    ("TableModel", "TableClassifier", "TableRegressor"), dict
)
