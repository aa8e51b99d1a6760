"""A column from format 1, which gave every kind the same fields."""

from typing import Any

from nearkin.saving.schemas import SCHEMAS, build
lazy from nearkin.tables.columns.units import unit_key


def _number(state: dict[str, Any]) -> dict[str, Any]:
    unit = state["unit"] and unit_key(state["unit"])
    return {"decimal": state["spelling"], "file_decimal": None, "unit": unit, "spared": []}


def _date(state: dict[str, Any]) -> dict[str, Any]:
    dotted = "time" if 0 <= state["low"] <= state["high"] <= 24 * 3600 else "day"
    style = {"day_first": state["spelling"], "dotted": dotted, "year_first": False, "first_year": 1969}
    return {"style": build("DateStyle", style | {"zone": state["zone"]}), "far": []}


def column_from(state: dict[str, Any]) -> Any:
    name = ("UnusedText" if state["kind"] == "text" else state["kind"].title()) + "Column"
    fields = state | {"number": _number, "date": _date}.get(state["kind"], dict)(state)
    return build(name, {field: fields[field] for field in SCHEMAS[name].fields})
