"""The saved forms of the table models."""

from nearkin.saving.schemas.schema import Schema

_MODEL = {"parameters": "the constructor's", "fitted": "what fit learned", "output": "what set_output chose"}
SCHEMAS = {
    "TableClassifier": Schema("tables.estimators:TableClassifier", _MODEL),
    "TableRegressor": Schema("tables.estimators:TableRegressor", _MODEL),
    "TableModel": Schema(
        "tables.model:TableModel",
        {
            "task": "classification or regression",
            "task_reason": "why that task was chosen",
            "target": "the name of the column to predict",
            "labels": "the classes, from lowest to highest",
            "y": "by id, the quantity or the position in `labels`",
            "trend": "by id, a rough prediction",
            "reach": "the distance beyond which a row is unfamiliar",
            "added_since_tuning": "how many rows came after the last tuning",
            "origins": "by id, the position among all rows given",
            "rows_at_fit": "how many rows the first table had",
            "rows_given": "how many rows were given in all",
            "split_by": "the group or time column that tuning respects",
            "index": "the encoded rows",
            "settings": "what the user fixed",
            "prepared": "the columns, their encoding and the vote",
            "rows": "the stored cells",
            "groups": "each stored row's group",
        },
    ),
}
