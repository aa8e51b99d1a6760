"""Everything that a user can fix about a table model. What is left at "auto" is learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

from nearkin.search.metrics.traits import MetricName, traits_of
from nearkin.tables.table import name_key

type Kind = Literal[
    "number",
    "category",
    "ordered",
    "boolean",
    "date",
    "text",
    "tags",
    "embedding",
    "presence",
    "identifier",
    "ignore",
]
type Task = Literal["auto", "classification", "regression"]
type Weighting = Literal["auto", "kriging", "uniform", "distance", "inverse_square", "gaussian"]
type TieBreak = Literal["auto", "nearest", "lowest", "random"]
type Scaling = Literal["auto", "standard", "minmax", "robust", "none"]
type Missing = Literal["auto", "impute", "neighbors", "exclude"]
type Metric = Literal["auto", "gower"] | MetricName
type Decimal = Literal[".", ",", None]
type Kinds = Mapping[str, Kind | list[Any] | tuple[Any, ...]] | None

KINDS = get_args(Kind.__value__)
_SUMS_OF_DIFFERENCES = ("auto", "manhattan", "cityblock", "l1", "euclidean", "l2", "sqeuclidean", "minkowski")
_ON_RAW_VALUES = ("hamming", "jaccard", "dice", "weighted_jaccard", "haversine", "canberra", "braycurtis")
_OPTIONS = {"task": Task, "weights": Weighting, "tie_break": TieBreak, "scaling": Scaling, "missing": Missing}

PARAMETERS = {
    "n_neighbors": "How many rows vote. By default the best of several on held-out rows.",
    "weights": 'How votes weigh: "kriging", "uniform", "distance", "inverse_square" or "gaussian".',
    "metric": '"gower", or any metric of `Index`. By default the better of "manhattan" and "euclidean".',
    "p": "The power of the Minkowski metric.",
    "tie_break": 'Who wins a tied vote: the "nearest" class, the "lowest" label, or one at "random".',
    "scaling": '"standard", "minmax", "robust" or "none". By default a blend of ranks and values.',
    "missing": 'Gaps: "impute", fill from "neighbors", or "exclude" the row. By default they are marked.',
    "missing_values": "Further cells that stand for a gap, such as [-200], or a dict of them by column.",
    "ignore": "Columns to leave out. They are neither saved nor shown.",
    "kinds": f"By column name: one of {', '.join(KINDS)}, or a list of levels in order.",
    "day_first": "Whether 03/04/2021 is in April, where the cells do not show it.",
    "decimal": 'The decimal mark, "." or ",", where the cells do not show it.',
    "column_weights": "None for equal weights, or a weight by column name. By default they are learned.",
    "max_columns": "Keep only this many of the most important columns.",
    "pca": "Reduce the vectors to this many components, or to this share of their variance.",
    "scoring": "The name of the scikit-learn scorer to tune for. By default the Brier score, or R².",
    "class_weight": '"balanced", or a weight by label, to scale the votes of each class.',
    "cv": "A scikit-learn splitter, whose test rows are held out together in tuning.",
    "textbook": "Learn and scale nothing, as KNeighborsClassifier and KNeighborsRegressor do.",
    "random_state": "The seed of samples and folds.",
    "n_jobs": "The number of threads. None uses every core.",
}


@dataclass(frozen=True)
class Settings:
    task: Task = "auto"
    n_neighbors: int | Literal["auto"] = "auto"
    weights: Weighting = "auto"
    metric: Metric = "auto"
    p: float | None = None
    tie_break: TieBreak = "auto"
    scaling: Scaling = "auto"
    missing: Missing = "auto"
    missing_values: Any = ()  # Becomes texts, or a dict of them by column, with None for every column.
    class_weight: str | Mapping[Any, float] | None = None
    scoring: str | None = None
    ignore: Sequence[str] = ()
    kinds: Kinds = None
    day_first: bool | None = None
    decimal: Decimal = None
    column_weights: str | Mapping[str, float] | None = "auto"
    max_columns: int | None = None
    pca: float | None = None
    textbook: bool = False
    random_state: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        gaps = self.missing_values
        by_column = isinstance(gaps, Mapping) and {
            None if key is None else str(key): _texts(gaps[key]) for key in gaps
        }
        object.__setattr__(self, "missing_values", by_column or _texts(gaps))
        object.__setattr__(self, "ignore", _texts(self.ignore))
        choices = {name: get_args(kind.__value__) for name, kind in (_OPTIONS | {"decimal": Decimal}).items()}
        for name, options in (choices | {"day_first": (None, True, False)}).items():
            self._require(name, getattr(self, name) in options, f"one of {', '.join(map(repr, options))}")
        k, most, pca, p = self.n_neighbors, self.max_columns, self.pca, self.p
        self._require("n_neighbors", k == "auto" or _is_count(k), "'auto' or a whole number from 1 up")
        self._require("max_columns", most is None or _is_count(most), "a whole number from 1 up")
        fraction = isinstance(pca, Real) and 0 < pca < 1
        self._require("pca", pca is None or _is_count(pca) or fraction, "a count, or a fraction below 1")
        self._require(
            "metric",
            isinstance(self.metric, str) and not traits_of(self.metric).is_precomputed,
            "a distance's name",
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
        if self.weights == "kriging" and not self.allows_kriging:
            raise ValueError(
                'weights="kriging" needs the learned Manhattan distance: '
                "leave metric, p, column_weights and textbook unset"
            )
        if self.textbook and self.max_columns is not None:
            raise ValueError("max_columns needs learned column weights, which textbook turns off")

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {what}, not {getattr(self, name)!r}")

    def gaps_in(self, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The texts that stand for a gap in every column, and those that were named for this one."""
        if not isinstance(gaps := self.missing_values, dict):
            return gaps, ()
        named = (texts for key, texts in gaps.items() if key is not None and name_key(key) == name_key(name))
        return gaps.get(None, ()), sum(named, ())

    def keeping_aside(self, name: str) -> Settings:
        """With that column out of the distance. It is still kept for display, unless it is ignored."""
        return replace(self, kinds={**(self.kinds or {}), name: "identifier"})

    @property
    def learns_weights(self) -> bool:
        """Whether the distance itself is learned. Unscaled columns and special metrics are taken as meant."""
        plain = self.textbook or self.scaling == "none" or self.metric not in _SUMS_OF_DIFFERENCES
        return self.column_weights == "auto" and not plain

    @property
    def allows_kriging(self) -> bool:
        """Kriging needs the learned Manhattan distance."""
        return (
            self.learns_weights and self.p is None and self.metric in ("auto", "manhattan", "cityblock", "l1")
        )

    @property
    def fixed_scaling(self) -> str:
        """The scaling in force, once the metric and `textbook` have had their say on "auto"."""
        if self.scaling != "auto":
            return self.scaling
        if self.metric == "gower":
            return "minmax"
        return "none" if self.textbook or self.metric in _ON_RAW_VALUES else "auto"


def _texts(given: Any) -> tuple[str, ...]:
    return tuple(map(str, () if given is None else (given,) if isinstance(given, str | Real) else given))


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(w, Real) and 0 <= float(w) < 1e300 for w in value.values()
    )
