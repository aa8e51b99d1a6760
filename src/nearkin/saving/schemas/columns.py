"""The saved forms of the column kinds."""

from nearkin.saving.schemas.schema import Schema

COLUMN = {"name": "as in the training table", "note": "why it is of this kind"}
_RANGE = COLUMN | {"low": "the least stored value", "high": "the greatest"}
_LEVELS = COLUMN | {"levels": "their keys, in the order of their positions"}

SCHEMAS = {
    "NumberColumn": Schema(
        "tables.columns.number:Number",
        _RANGE
        | {
            "decimal": "the mark in training",
            "percent": "whether cells had a percent sign",
            "unit": "what followed them",
        },
    ),
    "DateColumn": Schema(
        "tables.columns.date:Date", _RANGE | {"day_first": "as in training", "zone": "the time zone"}
    ),
    "CategoryColumn": Schema("tables.columns.category:Category", _LEVELS),
    "OrderedColumn": Schema("tables.columns.category:Ordered", _LEVELS),
    "BooleanColumn": Schema("tables.columns.boolean:Boolean", COLUMN),
    "PresenceColumn": Schema("tables.columns.identifier:Presence", COLUMN),
    "IdentifierColumn": Schema("tables.columns.identifier:Identifier", COLUMN),
    "ConstantColumn": Schema("tables.columns.kinds:Constant", COLUMN),
    "IgnoredColumn": Schema("tables.columns.kinds:Ignored", COLUMN),
}
