"""What the public table classes share: how they read a table, and how they warn about its cells."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from sklearn.utils import Tags

from nearkin.estimators.estimator import Estimator
from nearkin.tables.arrow import as_text
from nearkin.tables.settings import Decimal, Kinds, Settings
from nearkin.tables.table import Finding, Table, as_column, as_table, is_named


class TableWarning(UserWarning):
    """Some cells could not be read, or some rows could not be used."""


def warn_of(findings: Iterable[Finding], rows: float = np.inf) -> None:
    """A few of `rows` may well be out of range. If most are, the column is probably in other units."""
    for finding in findings:
        mostly_far = finding.kind == "out_of_range" and finding.count > rows / 2
        if mostly_far or finding.kind in ("stray_word", "unlabelled"):
            warnings.warn(
                finding.message, TableWarning, skip_file_prefixes=(__file__.rpartition("tables")[0],)
            )


def training_table(X: Any) -> Table:
    table = as_table(X)
    if not (table.names and len(table)):
        shape = (len(table), len(table.names)) if is_named(X) else np.shape(X)
        raise ValueError(
            f"X is empty, with {shape[1]} feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    return table


def split_target(table: Table, y: Any) -> tuple[Table, Any, str]:
    """The other columns, the target's cells and its name. `y` may name a column, or have been left in X."""
    if isinstance(y, str):
        name = table.find(y)
        y = table[name]
    else:
        name = y.name if isinstance(getattr(y, "name", None), str) and y.name else "target"
        if name != getattr(y, "name", None) or name not in table.names or not _same(table[name], y):
            while table.lookup(name) is not None:
                name += "'"
    return table.select([own for own in table.names if own != name]), y, name


def _same(cells: pa.Array, y: Any) -> bool:
    return bool(as_text(cells).equals(as_text(as_column(y))))


class KnowsColumns(Protocol):
    @property
    def names(self) -> list[str]: ...
    @property
    def is_named(self) -> bool:
        """Whether the training table brought those names."""


@dataclass(repr=False, eq=False, kw_only=True)
class TableEstimator[State: KnowsColumns](Estimator[State]):
    missing_values: Iterable[object] | Mapping[str, object] | float | None = ()
    ignore: Iterable[str] | None = ()
    kinds: Kinds = None
    day_first: bool | None = None
    decimal: Decimal = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        """The number of columns seen in `fit`."""
        return len(self._fitted.names)

    @property
    def feature_names_in_(self) -> np.ndarray:  # type: ignore[override]
        """The columns' names, if `fit` was given any."""
        if not self._fitted.is_named:
            raise AttributeError("feature_names_in_ is absent, since fit was given no names")
        return np.array(self._fitted.names, object)

    def _settings(self, **fixed: Any) -> Settings:
        seed = self.random_state or 0
        seed = int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed
        given = self.get_params(deep=False) | {"random_state": seed} | fixed
        return Settings(
            **{field.name: given[field.name] for field in fields(Settings) if field.name in given}
        )

    def _table(self, X: Any) -> Table:
        """Columns are matched by name where both tables have names, and otherwise by position."""
        state, table = self._fitted, as_table(X)
        if is_named(X) and state.is_named:
            return table
        if len(table.names) != len(names := state.names):
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input"
            )
        return Table(names, (table[name] for name in table.names))
