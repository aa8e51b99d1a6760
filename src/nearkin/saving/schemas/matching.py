"""The saved forms of TableNeighbors. Its points and lists are made again from the rows."""

from nearkin.saving.schemas.schema import Schema

_FACET = {
    "column": "one of the column kinds",
    "weight": "as a share of the heaviest column's",
    "has_gaps": "whether any stored cell is blank",
}

SCHEMAS = {
    "TableNeighbors": Schema(
        "tables.matching.neighbors:TableNeighbors",
        {"parameters": "the constructor's", "fitted": "a Matcher", "output": "what set_output chose"},
    ),
    "Matcher": Schema(
        "tables.matching.matcher:Matcher",
        {
            "settings": "the Settings",
            "columns": "one of the column kinds for each",
            "facets": "how each column in the distance is compared",
            "same": "the names of the columns that must be equal",
            "rows": "a Table of the columns that are compared or must be equal",
            "findings": "each Finding of fitting",
            "is_named": "whether X had names",
        },
    ),
    "ScaleFacet": Schema("tables.matching.facets:Scale", _FACET | {"curve": "a Curve"}),
    "LevelsFacet": Schema(
        "tables.matching.facets:Levels",
        _FACET
        | {
            "common": "the levels that are points",
            "slips": "rare levels, each with the common one that it stands for",
        },
    ),
    "VectorFacet": Schema("tables.matching.facets:Vector", _FACET | {"scale": "the factor on its numbers"}),
    "GramsFacet": Schema(
        "tables.matching.facets:Grams",
        _FACET | {"vocabulary": "a Vocabulary", "by_letters": "whether runs of letters count"},
    ),
}
