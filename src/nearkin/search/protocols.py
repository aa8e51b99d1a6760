"""The two seams of the search: what any index answers, and what searches one segment's rows."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from nearkin.kernels.traversal.collector import Members
from nearkin.search.arrays import Matrix, MatrixLike
from nearkin.search.request import Request


class Plan(NamedTuple):
    """How a search runs, and why."""

    method: str
    reason: str
    query_seconds: float = 0.0  # a rough estimate, for one query on one core
    leaf_rows: int = 0  # of the tree
    has_fine_codes: bool = False  # 16 bits where 8 would be usual
    glances: bool = False  # whether the stored rows are filtered as they are, without codes


class Searcher(Protocol):
    """An index in memory, over Dask or over a graph. See `nearkin.Index` for the meanings."""

    @property
    def ids(self) -> np.ndarray: ...
    def __len__(self) -> int: ...
    def search(self, Q: MatrixLike | None, k: int) -> tuple[np.ndarray, np.ndarray]: ...
    def within(self, Q: MatrixLike | None, radius: float | np.ndarray) -> tuple[np.ndarray, ...]: ...


class SegmentSearcher(Protocol):
    def plan(self, queries: Matrix, k: int) -> Plan: ...
    def search(self, request: Request, members: Members) -> None:
        """Merge the live rows of the segment into `request.answers`."""

    def build(self, threads: int) -> None:
        """Do now what steady use would do later, beyond what any first search does."""
        return

    def export(self, members: Members) -> dict[str, Any] | None:
        """What must be saved with the live rows, if rebuilding would take long or change the answers."""
        return None
