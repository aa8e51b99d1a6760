"""TableNeighbors: similar rows, behind scikit-learn's protocol."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Learned
from nearkin.search.intake import check_k
from nearkin.tables.base import TableEstimator, training_table, warn_of
from nearkin.tables.matching.matcher import Matcher
from nearkin.tables.results import Decision
from nearkin.tables.settings import PARAMETERS
from nearkin.tables.table import Finding, is_named

_PARAMETERS = PARAMETERS | {
    "n_neighbors": "How many rows `kneighbors` finds unless it is told.",
    "column_weights": "A weight by column name. Other columns weigh 1.",
    "same": "Columns in which a match must equal the row that asks. A blank equals only a blank.",
    "exact": "Whether to search text exactly among more than 50,000 rows too, which takes much longer.",
    "random_state": "The seed of the pairs of rows from which `columns_` takes its importances.",
}


@documented(_PARAMETERS)
@dataclass(repr=False, eq=False)
class TableNeighbors(TableEstimator[Matcher]):
    """Find the most similar rows in a table as it is, or match another table against it.

    A distance is a weighted mean over the columns: 0 for equal rows, and about 1 for unrelated ones.
    """

    n_neighbors: int = 5
    _: KW_ONLY
    column_weights: Mapping[str, float] | None = None
    same: str | Iterable[str] | None = ()
    exact: bool = False

    columns_ = Learned[list[Decision]]("decisions", "Each column's name, kind, use and importance.")
    findings_ = Learned[list[Finding]]("findings", "What might mislead, such as a column that is left out.")

    def fit(self, X: Any, y: object = None) -> Self:
        """Store a table. `y` is not used."""
        same = (
            [self.same] if isinstance(self.same, str) else [*map(str, () if self.same is None else self.same)]
        )
        self._state = Matcher.of(training_table(X), self._settings(), same, is_named=is_named(X))
        warn_of(self._state.findings)
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """The distances of each row's nearest stored rows, and their positions, as two arrays of rows x k.

        Without `X`, each stored row is matched against the others. Where `same` leaves fewer than k rows, or
        a row is all blanks, the rest of its positions are -1, at an infinite distance.
        """
        matcher, k = self._fitted, self.n_neighbors if n_neighbors is None else n_neighbors
        check_k(k, len(matcher) - (X is None))
        distances, ids, findings = matcher.search(
            None if X is None else self._table(X), int(k), exact=self.exact
        )
        warn_of([] if X is None else findings, len(ids))
        return (distances, ids) if return_distance else ids
