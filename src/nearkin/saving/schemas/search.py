"""The saved form of an index."""

from nearkin.saving.schemas.schema import Schema

SCHEMAS = {
    "Index": Schema(
        "search.index:Index",
        {
            "metric": "the metric's name",
            "metric_params": "its parameters, with those learned from the first rows",
            "n_features": "the width of a row",
            "method": "auto, scan or tree",
            "recall": "the share of true neighbours to find, or null for all",
            "n_jobs": "the threads asked for",
            "sparse": "whether the rows are sparse",
            "next_id": "the id of the next row to be added",
            "has_keys": "whether the rows have keys",
            "segments": "for each, `ids`, `keys`, what its `searcher` keeps, and `rows`: an array, "
            "or `values`, `columns` and `starts`",
        },
    ),
}
