"""The metrics' names, and what the layers above need to know of each."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args
lazy from difflib import get_close_matches

from nearkin.search.arrays import FINITE, Domain

type MetricName = Literal[
    "braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "dice", "dot", "euclidean",
    "hamming", "haversine", "infinity", "inner_product", "ip", "jaccard", "jensenshannon", "l1", "l2",
    "mahalanobis", "manhattan", "matching", "minkowski", "nan_euclidean", "p", "precomputed",
    "rogerstanimoto", "russellrao", "seuclidean", "sokalmichener", "sokalsneath", "sqeuclidean",
    "weighted_jaccard", "yule",
]  # fmt: skip
type MetricLike = MetricName | Callable[..., float]

NAMES: tuple[MetricName, ...] = get_args(MetricName.__value__)
_ALIASES: dict[str, MetricName] = {name: name for name in NAMES} | {
    "l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev", "p": "minkowski",
    "matching": "hamming", "sokalmichener": "rogerstanimoto", "ip": "inner_product", "dot": "inner_product",
}  # fmt: skip
# Equal to a name that a caller writes, but never the same object.
DEFAULT_METRIC: MetricName = type("Default", (str,), {})("euclidean")


class Traits(NamedTuple):
    domain: Domain = FINITE
    is_precomputed: bool = False  # whether a row holds its distances to the first rows
    learns_from_rows: bool = False
    may_be_negative: bool = False
    is_boolean: bool = False  # whether all values other than 0 count alike

    @property
    def allows_nan(self) -> bool:
        return self.domain.allows_nan


_TURN = 2 * math.pi + 1e-6
_TRAITS = {
    "precomputed": Traits(
        Domain(0.0, hint="Negative values in data passed to precomputed distance matrix"), is_precomputed=True
    ),
    "haversine": Traits(
        Domain(
            -_TURN, _TURN, hint="haversine needs radians, not degrees (see numpy.radians)", has_latitudes=True
        )
    ),
    "hamming": Traits(
        Domain(keeps_integers=True, hint="codes beyond 2**53 would be confused; renumber them")
    ),
    "weighted_jaccard": Traits(
        Domain(0.0, 1e290, hint="Negative values, and those above 1e290, are not allowed by this metric")
    ),
    "jensenshannon": Traits(Domain(0.0, hint="Negative values are not allowed by this metric")),
    "inner_product": Traits(may_be_negative=True),
    "nan_euclidean": Traits(Domain(allows_nan=True)),
    **dict.fromkeys(["seuclidean", "mahalanobis"], Traits(learns_from_rows=True)),
    **dict.fromkeys(["rogerstanimoto", "russellrao", "sokalsneath", "yule"], Traits(is_boolean=True)),
}


def traits_of(metric: object) -> Traits:
    """Takes any spelling or a callable. What is no metric has the usual traits, and is refused elsewhere."""
    if callable(metric):
        return Traits(Domain(allows_nan=True))
    return _TRAITS.get(_ALIASES.get(str(metric).lower(), ""), Traits())


def canonical_name(metric: object, p: float = 2) -> MetricLike:
    if callable(metric):
        return metric
    if metric is DEFAULT_METRIC and p != 2:
        return "minkowski"
    if (name := metric.lower() if isinstance(metric, str) else "") in NAMES:
        return _ALIASES[name]
    close = get_close_matches(name, NAMES, 1)
    advice = f"did you mean {close[0]!r}?" if close else f"choose a callable or one of {', '.join(NAMES)}"
    raise ValueError(f"unknown metric {metric!r}: {advice}")
