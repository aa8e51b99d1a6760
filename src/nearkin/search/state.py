"""Segments as arrays and plain values, for files and pickles."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.search.arrays import is_sparse
from nearkin.search.intake import Intake, checked_ids
from nearkin.search.keys import checked_keys, require_distinct
from nearkin.search.metrics.fitted import Metric
from nearkin.search.segments import Entries, Recipe, Segment, Segments, live_ids, with_rows


def _exported(segment: Segment) -> dict[str, Any]:
    matrix, ids, keys = segment.live_entries()
    state = {"ids": ids, "keys": keys, "rows": matrix, "searcher": segment.searcher.export(segment.members)}
    if is_sparse(matrix):
        state["rows"] = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
    return state


def exported(segments: Segments, metric: Metric) -> list[dict[str, Any]]:
    """Only the live rows, so that nothing of a removed one reaches a file."""
    parts = list(map(_exported, segments))
    if metric.traits.is_precomputed and len(ids := live_ids(segments)) < metric.width:
        is_live = np.isin(np.arange(metric.width), ids)  # A row has a column too.
        return [part | {"rows": part["rows"] * is_live} for part in parts]
    return parts


def restored(
    parts: Iterable[Mapping[str, Any]], recipe: Recipe, intake: Intake, threads: int, *, has_keys: bool
) -> Segments:
    """Checked like any input, since kernels trust shapes and a state may come from a file."""
    segments: Segments = ()
    for part in parts:
        ids, rows, keys = (
            checked_ids(part["ids"]),
            part["rows"],
            checked_keys(part["keys"]) if has_keys else None,
        )
        if intake.holds_sparse:
            rows = csr_array(
                (rows["values"], rows["columns"], rows["starts"]), (len(ids), recipe.metric.width)
            )
        matrix = intake.stored(rows, "the stored rows", threads)
        is_matched = 0 < len(ids) == matrix.shape[0] == len(ids if keys is None else keys)
        if not is_matched or (np.diff(ids, prepend=-1) <= 0).any():
            raise ValueError("the stored ids do not match the stored rows")
        segments += with_rows((), recipe, Entries(matrix, ids, keys), part.get("searcher"))
    if len(segments) > 1 and not np.diff(live_ids(segments)).all():
        raise ValueError("the stored ids do not match the stored rows")
    if all_keys := [segment.keys.values for segment in segments if segment.keys]:
        require_distinct(np.concatenate(all_keys), "key")
    return segments
