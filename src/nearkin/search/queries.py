"""The queries of one search, handed out in blocks so that converting them takes bounded memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix, MatrixLike
from nearkin.search.intake import Intake
from nearkin.search.lookup import take_rows
from nearkin.search.request import NO_IDS
from nearkin.search.segments import Segments, live_ids

_BLOCK_VALUES = 1 << 24


class Queries(NamedTuple):
    total: int
    block: int  # the most to take at once
    # From a slice or an array of positions to those queries, and for each the id to leave out.
    take: Callable[[slice | np.ndarray], tuple[Matrix, np.ndarray]]


def _block(intake: Intake, total: int) -> int:
    return max(total, 1) if intake.holds_sparse else max(256, _BLOCK_VALUES // intake.metric.width)


def given_queries(intake: Intake, Q: MatrixLike, threads: int) -> Queries:
    shaped = intake.shaped(Q, "Q")
    total = shaped.shape[0]
    block = _block(intake, total)
    if total <= block:
        matrix = intake.checked(shaped, "Q", threads, own=False)
        return Queries(total, block, lambda which: (matrix[which], NO_IDS))
    for start in range(0, total, block):  # A bad value must not end a search that has run for an hour.
        intake.checked(shaped[start : start + block], "Q", threads, own=False, first_row=start)
    return Queries(
        total, block, lambda which: (intake.checked(shaped[which], "Q", threads, own=False), NO_IDS)
    )


def stored_queries(intake: Intake, segments: Segments) -> Queries:
    if not segments:
        return given_queries(intake, [], 1)
    ids = live_ids(segments)
    if len(segments) == 1 and len(ids) == len(segments[0].members.ids):
        return Queries(len(ids), len(ids), lambda which: (segments[0].matrix[which], ids[which]))
    block = _block(intake, len(ids))
    return Queries(len(ids), block, lambda which: (take_rows(segments, ids[which]), ids[which]))
