"""The saved forms of the table models."""

from nearkin.saving.schemas.schema import Schema

_ESTIMATOR = {"parameters": "the constructor's", "fitted": "a TableState", "output": "what set_output chose"}
_SETTINGS = """task n_neighbors weights metric p tie_break scaling missing missing_values class_weight scoring
ignore kinds day_first decimal column_weights max_columns pca textbook random_state n_jobs"""
_BLOCK = {"variable": "its position among the values of the columns in use"}

SCHEMAS = {
    "TableClassifier": Schema("tables.estimators:TableClassifier", _ESTIMATOR),
    "TableRegressor": Schema("tables.estimators:TableRegressor", _ESTIMATOR),
    "TableState": Schema(
        "tables.estimators:TableState", {"model": "a TableModel", "is_named": "whether X had names"}
    ),
    "TableModel": Schema(
        "tables.model:TableModel",
        {
            "target": "the name of the column to predict",
            "task_reason": "why it is taken for classes or for a quantity",
            "labels": "the classes, from lowest to highest; none for a quantity",
            "limits": "the least and the greatest stored quantity",
            "encoder": "an Encoder",
            "tuned": "a Tuned",
            "store": "a Store",
            "index": "an Index of the stored rows",
            "typical_gaps": "what each variable adds to the distance between two random rows",
            "class_weights": "by the label's text; other classes weigh 1",
            "findings": "each Finding of training",
            "reach": "the distance beyond which a row is unfamiliar",
            "split_by": "the group or time column that tuning respects",
        },
    ),
    "Store": Schema(
        "tables.store:Store",
        {
            "cells": "a Table of the stored rows",
            "groups": "a Table of each one's group",
            "origins": "each one's position among all rows given",
            "answers": "each one's position among the labels, or its quantity and rough prediction",
            "learned": "its values of the variables that were learned from the target",
            "weights": "its sample weight, if any row has one",
            "rows_at_fit": "how many rows the first table had",
            "rows_given": "how many were given in all",
            "added_since_tuning": "how many stored rows came after the last tuning",
        },
    ),
    "Table": Schema(
        "tables.table:Table",
        {
            "cells": "an Arrow IPC stream",
            "lines": "each row's line in its file",
            "labels": "a Table of its pandas index",
        },
    ),
    "Finding": Schema(
        "tables.table:Finding", {"kind": "a word", "column": "a name", "message": "text", "count": "rows"}
    ),
    "Settings": Schema("tables.settings:Settings", dict.fromkeys(_SETTINGS.split(), "as the parameter")),
    "Encoder": Schema(
        "tables.encoding.encoder:Encoder",
        {
            "settings": "the Settings",
            "columns": "one of the column kinds for each",
            "imputer": "a GapFiller, if neighbours fill the gaps",
            "space": "a Space",
            "memory": "a Memory, if any column has scores",
        },
    ),
    "GapFiller": Schema(
        "tables.encoding.imputing:Imputer",
        {
            "donors": "the values of some rows",
            "space": "the Space to search them in",
            "averaged": "which get a mean",
        },
    ),
    "Space": Schema(
        "tables.encoding.space:Space",
        {
            "own": "blocks with axes of their own",
            "shared": "blocks that add up along the learned directions",
            "trend": "blocks that add up to a rough prediction",
            "novel": "blocks for categories added later",
            "learned": "whether the target shaped it",
            "sparse": "whether vectors are",
            "projection": "a last matrix",
            "noise": "a row's own variance, as learning found it",
        },
    ),
    "Curve": Schema(
        "tables.encoding.blocks:Curve",
        _BLOCK
        | {
            "cycle": "the part of a date",
            "knots": "rising values",
            "table": "their points",
            "gap": "a gap's point",
        },
    ),
    "Lookup": Schema(
        "tables.encoding.blocks:Lookup", _BLOCK | {"table": "each level's point, a gap's, any other's"}
    ),
    "OneHot": Schema(
        "tables.encoding.blocks:OneHot",
        _BLOCK
        | {
            "levels": "how many",
            "height": "the value on a level's axis",
            "gap": "the level that stands in for a gap",
        },
    ),
    "Tuned": Schema(
        "tables.learning.tuning:Tuned",
        {
            "choice": "a Choice",
            "scoring": "the score's name",
            "score_by_k": "ks and scores",
            "errors": "the Errors",
            "error_by_k": "the error that chose k, for each of those ks",
        },
    ),
    "Choice": Schema(
        "tables.learning.voter:Choice",
        {
            "n_neighbors": "k",
            "weights": "of votes",
            "metric": "its name",
            "correction": "the trend's share",
            "kriging": "a Kriging, unless the vote is plain",
        },
    ),
    "Kriging": Schema(
        "tables.learning.kriging:Kriging",
        {
            "noise": "a row's own variance",
            "shared": "the part of it that copies have in common",
            "sharpness": "the power that probabilities are raised to",
        },
    ),
    "Errors": Schema(
        "tables.learning.intervals:Errors",
        {
            "predictions": "of held-out rows, rising",
            "relative": "their errors over spread",
            "floor": "added to spread",
            "is_signed": "whether the errors have kept their signs",
            "weights": "the rows' weights",
        },
    ),
}
