"""The fitted state of an estimator that holds rows. Each change makes a new one."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from nearkin.estimators.graph import GraphIndex, sorted_graph
from nearkin.search.metrics.traits import traits_of
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.targets import Classes, Numbers


class IdleRows(NamedTuple):
    """Rows of weight 0. They have ids, but are not in the index."""

    ids: np.ndarray
    rows: Any


def _only_columns(distances: Any, is_kept: np.ndarray) -> Any:
    is_sparse = scipy.sparse.issparse(distances)
    return sorted_graph(distances, np.flatnonzero(is_kept)) if is_sparse else np.where(is_kept, distances, 0)


@dataclass(frozen=True, eq=False)
class Stored[Learnt]:
    index: Any  # An Index, local or distributed, or a GraphIndex. Only copies of it are ever changed.
    feature_names: np.ndarray | None
    metric: Any
    metric_params: dict[str, Any]
    learnt: Learnt  # What goes with the rows, by id.
    next_id: int = 0
    idle: tuple[IdleRows, ...] = ()

    @property
    def n_features(self) -> int:
        return self.index.n_features

    @property
    def n_rows(self) -> int:
        return len(self.index) + sum(len(block.ids) for block in self.idle)

    @property
    def is_distributed(self) -> bool:
        return hasattr(self.index, "nearest_to")

    def extended(self, rows: Any, learnt: Learnt, weights: np.ndarray | None) -> Self:
        """Give `rows` the next ids. The first rows come with the index."""
        index, idle = copy.copy(self.index), self.idle
        if self.next_id and index.add(rows)[0] != self.next_id:
            raise ValueError("the index holds ids that the model never gave out")
        if weights is not None and not weights.all():
            positions = np.flatnonzero(weights == 0)
            index.remove(self.next_id + positions)
            idle += (IdleRows(self.next_id + positions, rows[positions]),)
        return replace(self, index=index, learnt=learnt, next_id=self.next_id + rows.shape[0], idle=idle)

    def without(self, ids: np.ndarray) -> Self:
        index, active, idle = copy.copy(self.index), ids, []
        for block in self.idle:
            active, kept = np.setdiff1d(active, block.ids), ~np.isin(block.ids, ids)
            if kept.any():
                idle.append(block if kept.all() else IdleRows(block.ids[kept], block.rows[kept]))
        if len(active):
            index.remove(active)
        learnt: Any = self.learnt.without(ids, index) if isinstance(self.learnt, Classes) else self.learnt
        return replace(self, index=index, learnt=learnt, idle=tuple(idle))

    def ask(self, Q: Any, find: Callable[[Any], Any]) -> Any:
        """Call `find(Q)`. None stands for the stored rows, which also take in those of weight 0."""
        if Q is not None or not self.idle:
            return find(Q)
        ids, blocks = zip(*self.idle, strict=True)
        order = np.argsort(np.concatenate([self.index.ids, *ids]))
        if any(map(scipy.sparse.issparse, blocks)):
            rows = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, blocks)), "csr")
        else:
            rows = np.vstack(blocks)
        if isinstance(self.index, GraphIndex):
            rows = sorted_graph(rows, self.index.ids)
        active, idle = find(None), find(rows)
        if isinstance(active, Neighbourhood):
            return active.followed_by(idle).select(order)
        return np.concatenate([active, idle])[order]

    def export_state(self) -> dict[str, Any]:
        if self.is_distributed:
            self.index.export_state()  # It says why that cannot be.
        state = dict(vars(self))
        if self.n_rows == self.next_id:
            return state
        # Removed rows linger in memory, by id, so that a removal is quick. Nothing of them may be written.
        is_present = np.zeros(self.next_id, bool)
        is_present[np.concatenate([self.index.ids, *(block.ids for block in self.idle)])] = True
        if isinstance(self.learnt, Classes | Numbers):
            state["learnt"] = self.learnt.only(is_present)
        if traits_of(self.metric).is_precomputed:
            state["idle"] = tuple(IdleRows(ids, _only_columns(rows, is_present)) for ids, rows in self.idle)
        return state

    __getstate__ = export_state

    @classmethod
    def from_state(cls, fields: Mapping[str, Any]) -> Self:
        """Checked, since the vote looks up targets by id without checking."""
        state = cls(**fields)
        if not (np.diff(state.index.ids, prepend=-1, append=state.next_id) > 0).all():
            raise ValueError("the index holds ids that the model never gave out")
        if isinstance(state.learnt, Classes | Numbers) and not state.learnt.covers(
            state.next_id, len(state.index)
        ):
            raise ValueError("the targets do not match the rows")
        return state
