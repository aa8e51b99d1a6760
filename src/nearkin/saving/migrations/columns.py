"""A column from format 1, which gave every kind the same fields."""

from typing import Any

from nearkin.saving.schemas import SCHEMAS, build


def column_from(state: dict[str, Any]) -> Any:
    name = ("UnusedText" if state["kind"] == "text" else state["kind"].title()) + "Column"
    fields = state | {"decimal": state["spelling"], "day_first": state["spelling"]}
    return build(name, {field: fields[field] for field in SCHEMAS[name].fields})
