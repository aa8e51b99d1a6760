"""The only kinds of object that a file can name, and the fields of each."""

from pkgutil import resolve_name
from typing import Any

from nearkin.saving.schemas import columns, estimators, matching, search, tables, text, transformers

SCHEMAS = (
    search.SCHEMAS
    | estimators.SCHEMAS
    | tables.SCHEMAS
    | columns.SCHEMAS
    | text.SCHEMAS
    | matching.SCHEMAS
    | transformers.SCHEMAS
)
_NAMES = {f"nearkin.{schema.home}": name for name, schema in SCHEMAS.items()}


def name_of(value: Any) -> str | None:
    return _NAMES.get(f"{type(value).__module__}:{type(value).__qualname__}")


def fields_of(name: str, value: Any) -> dict[str, Any]:
    if hasattr(value, "export_state"):
        return _checked(name, value.export_state())
    return {field: getattr(value, field) for field in SCHEMAS[name].fields}


def build(name: str, fields: dict[str, Any]) -> Any:
    if name not in SCHEMAS:
        raise ValueError(f"unknown or malformed object {name!r}")
    kind, fields = resolve_name(f"nearkin.{SCHEMAS[name].home}"), _checked(name, fields)
    return kind.from_state(fields) if hasattr(kind, "from_state") else kind(**fields)


def _checked(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    if odd := fields.keys() ^ SCHEMAS[name].fields.keys():
        raise ValueError(f"the fields of {name} differ from its schema in {', '.join(sorted(odd))}")
    return fields
