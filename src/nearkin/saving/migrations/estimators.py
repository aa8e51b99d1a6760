"""The scikit-learn classes from format 1."""

from collections.abc import Callable
from typing import Any

from nearkin.saving.schemas.estimators import SCHEMAS

UPGRADES: dict[str, Callable[[Any], dict[str, Any]]] = {
    name: (lambda state: {"splitter": None} | state) if name.endswith("CV") else dict for name in SCHEMAS
}
