"""Fill gaps from the nearest rows that have the missing value."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from nearkin.estimators.estimator import Estimator, afresh
from nearkin.estimators.inputs import check_parameters, unmasked
from nearkin.search.index import Index
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import BLOCK_ENTRIES, map_nearest
from nearkin.voting.vote import NumberVote, Weights


def _call_with_gaps(metric: Callable[..., float], a: np.ndarray, b: np.ndarray) -> float:
    """Undo `KNNImputer._searchable`, and call the user's metric."""
    a, b = (np.where(gaps, np.nan, values) for values, gaps in (np.split(a, 2), np.split(b, 2)))
    distance = metric(a, b, missing_values=np.nan)
    return np.inf if np.isnan(distance) else distance


class KNNImputer(TransformerMixin, Estimator):
    """Fill each gap with the mean of the nearest rows that have the value, as scikit-learn's class does."""

    _saved: ClassVar[tuple[str, ...]] = ("_index",)

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._marker is None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _marker(self) -> Any:
        """The number that stands for a gap, or None if gaps arrive as NaN, as None and pandas' NA also do."""
        value = self.missing_values
        return value if isinstance(value, Real) and value == value else None

    @afresh
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows that gaps will be filled from."""
        check_parameters(self.__dict__, needs_k=True)
        if self.metric != "nan_euclidean" and not callable(self.metric):
            raise ValueError(f"metric must be 'nan_euclidean' or a function, not {self.metric!r}")
        if isinstance(self.missing_values, str):
            raise ValueError(f"missing_values must be a number or NaN, not {self.missing_values!r}")
        rows = self._rows(X, reset=True, copy=True)
        self._describe(rows)
        self._index = self._new_index(rows)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return X with its gaps filled. A gap that no row is near enough to fill takes the column's mean."""
        self._check_fitted()
        rows = self._rows(X, reset=False, copy=self.copy)
        gaps = np.isnan(rows)
        usable = self._donor_counts > 0
        if (gaps & usable).any():
            cell_rows, columns = np.nonzero(gaps & usable)
            means = self._fill(rows, cell_rows, columns)
            rows[cell_rows, columns] = np.where(np.isnan(means), self._means[columns], means)
        if self.keep_empty_features:
            rows[:, ~usable] = 0
        elif not usable.all():
            rows = rows[:, usable]
        return rows if self.indicator_ is None else np.hstack([rows, gaps[:, self.indicator_.features_]])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        self._check_fitted()
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        kept = names[(self._donor_counts > 0) | self.keep_empty_features]
        return (
            kept if self.indicator_ is None else np.append(kept, self.indicator_.get_feature_names_out(names))
        )

    def export_state(self) -> dict[str, Any]:
        state = super().export_state()
        if self._marker is None and self.missing_values is not None:  # pandas' NA is no value of a file.
            state["parameters"]["missing_values"] = np.nan
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        model._describe(model._index.rows())
        return model

    def _rows(self, X: Any, reset: bool, copy: bool) -> np.ndarray:
        """Return X as floats, with NaN in the gaps."""
        finite = "allow-nan" if self._marker is None else True
        X, floats = unmasked(X), [np.float64, np.float32]
        rows = validate_data(
            self, X, reset=reset, dtype=floats, ensure_all_finite=finite, copy=copy, force_writeable=True
        )
        if self._marker is not None:
            rows[rows == self._marker] = np.nan
        return rows

    def _describe(self, rows: np.ndarray) -> None:
        self._values, self._present = rows, ~np.isnan(rows)
        self._donor_counts = self._present.sum(axis=0)
        self._means = rows.sum(axis=0, where=self._present, dtype=float) / np.maximum(self._donor_counts, 1)
        self.indicator_ = None
        if self.add_indicator:
            gap_pattern = np.where(self._donor_counts < len(rows), np.nan, 0)
            self.indicator_ = MissingIndicator(error_on_new=False).fit(gap_pattern[None])

    def _searchable(self, rows: np.ndarray) -> np.ndarray:
        """Index takes NaN only for nan_euclidean, so for a function the gaps travel as extra columns."""
        return np.hstack([np.nan_to_num(rows), np.isnan(rows)]) if callable(self.metric) else rows

    def _new_index(self, rows: np.ndarray) -> Index:
        metric = partial(_call_with_gaps, self.metric) if callable(self.metric) else self.metric
        return Index(self._searchable(rows), metric, n_jobs=self.n_jobs)

    def _fill(self, rows: np.ndarray, cell_rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The mean of each gap's nearest donors, or NaN. Most gaps of a row are filled from one search."""
        stored, k, donors = len(self._values), self.n_neighbors, self._donor_counts[columns]
        # A search this wide nearly always holds k donors.
        widths = np.minimum((k + 3 * np.sqrt(k * (1 - donors / stored)) + 1) * stored / donors, stored)
        # Columns with few donors are quicker to search on their own, unless there are many of them.
        alone = widths > 16 * k + stored / 100
        if donors[alone].sum() > 8 * stored * len(rows):
            alone[:] = False
        means = np.empty(len(columns))
        if (shared := np.flatnonzero(~alone)).size:
            width = stored if callable(self.metric) else int(np.quantile(widths[shared], 0.9))
            means[shared], alone[shared] = self._fill_by_row(rows, cell_rows[shared], columns[shared], width)
        if alone.any():
            means[alone] = self._fill_by_column(rows, cell_rows[alone], columns[alone])
        return means

    def _fill_by_row(
        self, rows: np.ndarray, cell_rows: np.ndarray, columns: np.ndarray, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Look for donors among each row's `width` nearest. Also tell which gaps found too few."""
        k, means, settled = self.n_neighbors, np.empty(len(columns)), np.empty(len(columns), bool)
        for start in range(0, len(columns), step := 1 + BLOCK_ENTRIES // width):
            cells = slice(start, start + step)
            asked, inverse = np.unique(cell_rows[cells], return_inverse=True)
            distances, ids = self._index.search(self._searchable(rows[asked]), width)
            distances, ids, wanted = distances[inverse], ids[inverse], columns[cells]
            found = Neighbourhood.of(distances, ids).keep(self._present[ids, wanted[:, None]]).first(k)
            vote = NumberVote(self._values[found.ids, found.spread(wanted)])
            means[cells] = vote.predict(found._replace(ids=np.arange(len(found.ids))), self.weights)
            complete = found.sizes == np.minimum(k, self._donor_counts[wanted])
            settled[cells] = complete | np.isinf(distances[:, -1])
        return means, ~settled

    def _fill_by_column(self, rows: np.ndarray, cell_rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Search among a column's donors alone. Columns that have the same donors share the search."""
        alike: dict[bytes, list[int]] = {}
        for column in np.unique(columns):
            alike.setdefault(np.packbits(self._present[:, column]).tobytes(), []).append(column)
        means = np.empty(len(columns))
        for group in alike.values():
            donors, cells = self._values[self._present[:, group[0]]], np.isin(columns, group)
            asked, inverse = np.unique(cell_rows[cells], return_inverse=True)
            vote = partial(NumberVote(donors[:, group]).predict, weights=self.weights)
            k = min(self.n_neighbors, len(donors))
            filled = map_nearest(self._new_index(donors), self._searchable(rows[asked]), k, vote)
            means[cells] = filled[inverse, np.searchsorted(group, columns[cells])]
        return means
