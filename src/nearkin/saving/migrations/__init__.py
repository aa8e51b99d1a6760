"""Read format 1, by turning each object's state into the fields of its present schema."""

from typing import Any

from nearkin.saving import schemas
from nearkin.saving.migrations import estimators, search, tables

_UPGRADES = search.UPGRADES | estimators.UPGRADES | tables.UPGRADES


def build_from_format_1(name: str, state: dict[str, Any]) -> Any:
    return schemas.build(name, _UPGRADES[name](state))
