"""The saved forms of text columns."""

from nearkin.saving.schemas.columns import COLUMN
from nearkin.saving.schemas.schema import Schema

SCHEMAS = {
    "UnusedTextColumn": Schema("tables.columns.text:UnusedText", COLUMN),
}
