"""Fill gaps from the nearest rows that have the missing value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data
lazy from sklearn.impute import MissingIndicator

from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Estimator
from nearkin.estimators.inputs import naming, unmasked, validated
from nearkin.estimators.parameters import PARAMETERS, VoteWeights, check_parameters
from nearkin.search.index import Index
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.polling import BLOCK_ENTRIES, map_nearest
from nearkin.voting.vote import NumberVote


def _packed(rows: np.ndarray) -> np.ndarray:
    """Index takes NaN only for nan_euclidean, so for a function the gaps travel as extra columns."""
    return np.hstack([np.nan_to_num(rows), np.isnan(rows)])


def _unpacked(rows: np.ndarray) -> np.ndarray:
    values, gaps = np.split(rows, 2, axis=-1)
    return np.where(gaps, np.nan, values)


def _call_with_gaps(metric: Callable[..., float], a: np.ndarray, b: np.ndarray) -> float:
    distance = metric(_unpacked(a), _unpacked(b), missing_values=np.nan)
    return np.inf if np.isnan(distance) else distance


class _Gaps(NamedTuple):
    """Cells of a table, and the vote that should fill them."""

    table: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    k: int
    weights: VoteWeights

    def among(self, chosen: np.ndarray) -> _Gaps:
        return self._replace(rows=self.rows[chosen], columns=self.columns[chosen])


class Donors:
    """The rows that gaps are filled from."""

    def __init__(self, index: Index, feature_names: np.ndarray | None, add_indicator: bool) -> None:
        self.index, self.feature_names, self.add_indicator = index, feature_names, add_indicator
        self.values = _unpacked(index.rows()) if callable(index.metric) else index.rows()
        self.n_features, self.present = self.values.shape[1], ~np.isnan(self.values)
        self.counts = self.present.sum(axis=0)
        self.means = self.values.sum(axis=0, where=self.present, dtype=float) / np.maximum(self.counts, 1)
        pattern = np.where(self.counts < len(index), np.nan, 0)[None]
        self.indicator = MissingIndicator(error_on_new=False).fit(pattern) if add_indicator else None

    def _searchable(self, rows: np.ndarray) -> np.ndarray:
        return _packed(rows) if callable(self.index.metric) else rows

    def fill(self, gaps: _Gaps) -> np.ndarray:
        """The mean of each gap's nearest donors, or NaN. Most gaps of a row are filled from one search."""
        stored, k, donors = len(self.values), gaps.k, self.counts[gaps.columns]
        # A search this wide nearly always holds k donors.
        widths = np.minimum((k + 3 * np.sqrt(k * (1 - donors / stored)) + 1) * stored / donors, stored)
        # Columns with few donors are quicker to search on their own, unless there are many of them.
        alone = widths > 16 * k + stored / 100
        if donors[alone].sum() > 8 * stored * len(gaps.table):
            alone[:] = False
        means = np.empty(len(donors))
        if (shared := np.flatnonzero(~alone)).size:
            width = stored if callable(self.index.metric) else int(np.quantile(widths[shared], 0.9))
            means[shared], alone[shared] = self._fill_by_row(gaps.among(shared), width)
        if alone.any():
            means[alone] = self._fill_by_column(gaps.among(alone))
        return means

    def _fill_by_row(self, gaps: _Gaps, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Look for donors among each row's `width` nearest. Also tell which gaps found too few."""
        rows, cell_rows, columns, k, weights = gaps
        means, settled = np.empty(len(columns)), np.empty(len(columns), bool)
        for start in range(0, len(columns), step := 1 + BLOCK_ENTRIES // width):
            cells = slice(start, start + step)
            asked, inverse = np.unique(cell_rows[cells], return_inverse=True)
            distances, ids = self.index.search(self._searchable(rows[asked]), width)
            distances, ids, wanted = distances[inverse], ids[inverse], columns[cells]
            found = Neighbourhood.of(distances, ids).keep(self.present[ids, wanted[:, None]]).first(k)
            vote = NumberVote(self.values[found.ids, found.spread(wanted)])
            means[cells] = vote.predict(found._replace(ids=np.arange(len(found.ids))), weights)
            complete = found.sizes == np.minimum(k, self.counts[wanted])
            settled[cells] = complete | np.isinf(distances[:, -1])
        return means, ~settled

    def _fill_by_column(self, gaps: _Gaps) -> np.ndarray:
        """Search among a column's donors alone. Columns that have the same donors share the search."""
        rows, cell_rows, columns, k, weights = gaps
        alike: dict[bytes, list[int]] = {}
        for column in np.unique(columns):
            alike.setdefault(np.packbits(self.present[:, column]).tobytes(), []).append(column)
        means = np.empty(len(columns))
        for group in alike.values():
            donors, cells = self.values[self.present[:, group[0]]], np.isin(columns, group)
            asked, inverse = np.unique(cell_rows[cells], return_inverse=True)
            vote = partial(NumberVote(donors[:, group]).predict, weights=weights)
            index = Index(self._searchable(donors), self.index.metric, n_jobs=self.index.n_jobs)
            filled = map_nearest(index, self._searchable(rows[asked]), min(k, len(donors)), vote)
            means[cells] = filled[inverse, np.searchsorted(group, columns[cells])]
        return means


@documented(
    PARAMETERS,
    missing_values="The number that stands for a gap. NaN also covers None and pandas' NA.",
    metric="'nan_euclidean', or a function of two rows and the keyword `missing_values`.",
    copy="If False, fill X in place where that is possible.",
    add_indicator="Append a column of 0 or 1 for each column that had gaps in `fit`.",
    keep_empty_features="Keep, as zeros, the columns that had no value in `fit`.",
)
@dataclass(repr=False, eq=False, kw_only=True)
class KNNImputer(TransformerMixin, Estimator[Donors]):
    """Fill each gap with the mean of the nearest rows that have the value, as scikit-learn's class does."""

    missing_values: Any = np.nan
    n_neighbors: int = 5
    weights: VoteWeights = "uniform"
    metric: Literal["nan_euclidean"] | Callable[..., float] = "nan_euclidean"
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._marker is None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def indicator_(self) -> MissingIndicator | None:
        """The transformer behind `add_indicator`, or None."""
        return self._fitted.indicator

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Store the rows that gaps will be filled from."""
        check_parameters(self.__dict__, needs_k=True)
        if self.metric != "nan_euclidean" and not callable(self.metric):
            raise ValueError(f"metric must be 'nan_euclidean' or a function, not {self.metric!r}")
        if np.iterable(self.missing_values):
            raise ValueError(f"missing_values must be a number or NaN, not {self.missing_values!r}")
        rows, names = validated(self, X, copy=True, **self._checks)
        rows, metric = self._marked(rows), self.metric
        if callable(metric):
            rows, metric = _packed(rows), partial(_call_with_gaps, metric)
        self._state = Donors(Index(rows, metric, n_jobs=self.n_jobs), names, self.add_indicator)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return X with its gaps filled. A gap that no row is near enough to fill takes the column's mean."""
        donors = self._fitted
        with naming("X"):
            rows = self._marked(validate_data(self, unmasked(X), reset=False, copy=self.copy, **self._checks))
        gaps, usable = np.isnan(rows), donors.counts > 0
        if (gaps & usable).any():
            cell_rows, columns = np.nonzero(gaps & usable)
            means = donors.fill(_Gaps(rows, cell_rows, columns, self.n_neighbors, self.weights))
            rows[cell_rows, columns] = np.where(np.isnan(means), donors.means[columns], means)
        if self.keep_empty_features:
            rows[:, ~usable] = 0
        elif not usable.all():
            rows = rows[:, usable]
        return rows if donors.indicator is None else np.hstack([rows, gaps[:, donors.indicator.features_]])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        donors = self._fitted
        with naming("input_features"):
            names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        kept = names[(donors.counts > 0) | self.keep_empty_features]
        return np.append(kept, donors.indicator.get_feature_names_out(names)) if donors.indicator else kept

    def export_state(self) -> dict[str, Any]:
        state = super().export_state()
        if self._marker is None and self.missing_values is not None:  # pandas' NA is no value of a file.
            state["parameters"]["missing_values"] = np.nan
        return state

    @property
    def _marker(self) -> Real | None:
        """The number that stands for a gap, or None if gaps arrive as NaN, as None and pandas' NA also do."""
        value = self.missing_values
        return value if isinstance(value, Real) and value == value else None

    @property
    def _checks(self) -> dict[str, Any]:
        finite = "allow-nan" if self._marker is None else True
        return {"dtype": [np.float64, np.float32], "ensure_all_finite": finite, "force_writeable": True}

    def _marked(self, rows: np.ndarray) -> np.ndarray:
        if self._marker is not None:
            rows[rows == self._marker] = np.nan
        return rows
