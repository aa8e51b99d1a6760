"""Everything that a user can fix about a table model. What is left at "auto" is learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

KINDS = ("number", "category", "ordered", "boolean", "date", "presence", "ignore")
_SUMS_OF_DIFFERENCES = ("auto", "manhattan", "cityblock", "l1", "euclidean", "l2", "sqeuclidean", "minkowski")
_ON_RAW_VALUES = ("hamming", "jaccard", "dice", "weighted_jaccard", "haversine", "canberra", "braycurtis")
_OPTIONS = {
    "task": ("auto", "classification", "regression"),
    "weights": ("auto", "uniform", "distance", "inverse_square", "gaussian"),
    "tie_break": ("auto", "nearest", "lowest", "random"),
    "scaling": ("auto", "standard", "minmax", "robust", "none"),
    "missing": ("auto", "impute", "neighbors", "exclude"),
    "decimal": (None, ".", ","),
    "day_first": (None, True, False),
}


@dataclass(frozen=True)
class Settings:
    task: str = "auto"
    n_neighbors: int | str = "auto"
    weights: str = "auto"
    metric: str = "auto"
    p: float | None = None
    tie_break: str = "auto"
    scaling: str = "auto"
    missing: str = "auto"
    missing_values: Sequence[Any] = ()
    class_weight: str | Mapping[Any, float] | None = None
    scoring: str | None = None
    ignore: Sequence[str] = ()
    kinds: Mapping[str, str | Sequence[Any]] | None = None
    day_first: bool | None = None
    decimal: str | None = None
    column_weights: str | Mapping[str, float] | None = "auto"
    max_columns: int | None = None
    pca: float | None = None
    textbook: bool = False
    random_state: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        for name in ("missing_values", "ignore"):
            given = getattr(self, name)
            items = () if given is None else (given,) if isinstance(given, str | Real) else given
            object.__setattr__(self, name, tuple(map(str, items)))
        for name, options in _OPTIONS.items():
            self._require(name, getattr(self, name) in options, f"one of {', '.join(map(repr, options))}")
        k, most, pca, p = self.n_neighbors, self.max_columns, self.pca, self.p
        self._require("n_neighbors", k == "auto" or _is_count(k), "'auto' or a whole number from 1 up")
        self._require("max_columns", most is None or _is_count(most), "a whole number from 1 up")
        fraction = isinstance(pca, Real) and 0 < pca < 1
        self._require("pca", pca is None or _is_count(pca) or fraction, "a count, or a fraction below 1")
        self._require(
            "metric", isinstance(self.metric, str) and self.metric != "precomputed", "a distance's name"
        )
        self._require("p", p is None or (isinstance(p, Real) and p > 0), "a number above 0")
        self._require("p", p is None or self.metric in ("auto", "minkowski"), "unset for this metric")
        self._require("scoring", isinstance(self.scoring, str | None), "a scorer's name")
        seed = self.random_state
        self._require("random_state", isinstance(seed, Integral) and seed >= 0, "a whole number from 0 up")
        for name, word in (("class_weight", "balanced"), ("column_weights", "auto")):
            given = getattr(self, name)
            self._require(
                name, given in (None, word) or _is_weights(given), f"None, {word!r} or weights >= 0"
            )
        kinds = self.kinds or {}
        known = isinstance(kinds, Mapping) and all(
            kind in KINDS
            if isinstance(kind, str)
            else hasattr(kind, "__len__") and not isinstance(kind, type)
            for kind in kinds.values()
        )
        self._require("kinds", known, f"{', '.join(KINDS)} or a list of levels for each column")
        if self.textbook and self.max_columns is not None:
            raise ValueError("max_columns needs learned column weights, which textbook turns off")

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {what}, not {getattr(self, name)!r}")

    @property
    def learns_weights(self) -> bool:
        """Whether the distance itself is learned. Unscaled columns and special metrics are taken as meant."""
        plain = self.textbook or self.scaling == "none" or self.metric not in _SUMS_OF_DIFFERENCES
        return self.column_weights == "auto" and not plain

    @property
    def fixed_scaling(self) -> str:
        """The scaling in force, once the metric and `textbook` have had their say on "auto"."""
        if self.scaling != "auto":
            return self.scaling
        if self.metric == "gower":
            return "minmax"
        return "none" if self.textbook or self.metric in _ON_RAW_VALUES else "auto"


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(w, Real) and 0 <= float(w) < 1e300 for w in value.values()
    )
