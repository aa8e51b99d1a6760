"""The saved forms of TableImputer and TableEncoder."""

from nearkin.saving.schemas.schema import Schema

_ESTIMATOR = {"parameters": "the constructor's", "fitted": "its state", "output": "what set_output chose"}
_NAMED = {"is_named": "whether the training table had names"}

SCHEMAS = {
    "TableImputer": Schema("tables.transformers:TableImputer", _ESTIMATOR),
    "TableEncoder": Schema("tables.transformers:TableEncoder", _ESTIMATOR),
    "Filling": Schema(
        "tables.filling:Filling",
        _NAMED
        | {
            "table": "the training cells",
            "settings": "the Settings",
            "columns": "one of the column kinds for each",
            "fillers": "by name, a Filler for each column that had gaps",
        },
    ),
    "Filler": Schema(
        "tables.filling:Filler",
        {
            "model": "the TableModel that predicts the column, if any can",
            "values": "the column's distinct values, rising",
            "donors": "for each, a training row that holds it",
            "usual": "the mean or commonest value",
        },
    ),
    "Encoding": Schema(
        "tables.transformers:Encoding",
        _NAMED
        | {
            "encoder": "an Encoder",
            "decisions": "a Decision for each column",
            "axes": "what each axis stands for",
        },
    ),
    "Decision": Schema(
        "tables.results:Decision",
        dict.fromkeys(("name", "kind", "used", "note", "importance"), "as in `columns_`"),
    ),
}
