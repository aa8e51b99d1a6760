"""The saved forms of the column kinds."""

from nearkin.saving.schemas.schema import Schema

COLUMN = {"name": "as in the training table", "note": "why it is of this kind"}
_RANGE = COLUMN | {"low": "the least stored value", "high": "the greatest"}
_LEVELS = COLUMN | {"levels": "their keys, in the order of their positions; capitals where case counts"}

SCHEMAS = {
    "NumberColumn": Schema(
        "tables.columns.number:Number",
        _RANGE
        | {
            "decimal": "the mark in training",
            "file_decimal": "the mark that the format of the training file led one to expect",
            "percent": "whether cells had a percent sign",
            "unit": "the key of what followed them; `k, M or B` for multipliers; `h:m` or `m:s` for times",
            "spared": "the values of `missing_values` that are no gaps here",
        },
    ),
    "DateColumn": Schema(
        "tables.columns.date:Date",
        _RANGE
        | {
            "style": "a DateStyle",
            "far": "for each far end, the moment where it begins and the one that stands in",
        },
    ),
    "DateStyle": Schema(
        "tables.columns.date_styles:Style",
        {
            "day_first": "in 03/04/2021, or null",
            "dotted": "whether 03.04.21 begins with the `day` or the `month`, or is a `time`",
            "year_first": "in 21-03-04",
            "first_year": "of the hundred that two digits can mean",
            "zone": "the time zone on whose clock moments are read, or null",
        },
    ),
    "CategoryColumn": Schema("tables.columns.category:Category", _LEVELS),
    "OrderedColumn": Schema("tables.columns.category:Ordered", _LEVELS),
    "BooleanColumn": Schema("tables.columns.boolean:Boolean", COLUMN),
    "PresenceColumn": Schema("tables.columns.identifier:Presence", COLUMN),
    "IdentifierColumn": Schema("tables.columns.identifier:Identifier", COLUMN),
    "ConstantColumn": Schema("tables.columns.kinds:Constant", COLUMN),
    "FaintColumn": Schema("tables.screening:Faint", COLUMN),
    "IgnoredColumn": Schema("tables.columns.kinds:Ignored", COLUMN),
}
