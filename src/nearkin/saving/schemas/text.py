"""The saved forms of the columns of text, tags and embeddings."""

from nearkin.saving.schemas.columns import COLUMN
from nearkin.saving.schemas.schema import Schema

_SUMMARISED = COLUMN | {
    "axes": "the table that takes a cell's grams or numbers to its main axes",
    "spreads": "the standard deviation along each axis",
    "scores": "the table that takes them to scores for the target",
}
_SETS = _SUMMARISED | {"vocabulary": "a Vocabulary"}

SCHEMAS = {
    "TextColumn": Schema(
        "tables.columns.text:Text",
        _SETS
        | {
            "identifies": "whether it names its row",
            "runs": "the fewest and most letters in a gram",
        },
    ),
    "TagsColumn": Schema(
        "tables.columns.tags:Tags", _SETS | {"separator": "what stands between tags in text"}
    ),
    "EmbeddingColumn": Schema(
        "tables.columns.embedding:Embedding", _SUMMARISED | {"centre": "the mean cell"}
    ),
    "UnusedTextColumn": Schema("tables.columns.text:UnusedText", COLUMN),
    "Memory": Schema(
        "tables.encoding.memory:Memory",
        {
            "keys": "the variables by which a training row is known",
            "learned": "the variables that hold scores",
            "hashes": "of the rows' keys, rising",
            "scores": "those that the rows were stored with",
        },
    ),
    "Vocabulary": Schema(
        "tables.columns.grams:Vocabulary",
        {"grams": "their hashes, commonest first", "weights": "of each, and then of any other"},
    ),
}
