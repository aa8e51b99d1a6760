"""The parameters that estimators share: their types, their rules and their meaning."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import DistanceMetric

from nearkin.search.arrays import MatrixLike
from nearkin.search.metrics.traits import MetricLike, traits_of
from nearkin.voting.density import KERNELS
from nearkin.voting.vote import TIE_BREAKS, WEIGHTS, Weighting

type Rows = MatrixLike
type Algorithm = Literal["auto", "ball_tree", "kd_tree", "brute"]
type Mode = Literal["connectivity", "distance"]
type Metric = MetricLike | Literal["pyfunc"] | DistanceMetric
type MetricParams = Mapping[str, Any] | None
type VoteWeights = Weighting | Callable[[np.ndarray], ArrayLike] | None
type ClassWeight = Literal["balanced"] | Mapping[Any, float] | list[Mapping[Any, float]] | None
type Seed = int | np.random.RandomState | None
type _Rule = tuple[Callable[[Any], bool], str]

PARAMETERS = frozendict(
    n_neighbors="How many of the nearest rows are a query's neighbours.",
    radius="The largest distance at which a row is a query's neighbour.",
    weights="""The weight of a neighbour at distance d: 'uniform', 'distance' (1 / d), 'inverse_square',
        'gaussian' (falling to e⁻² at the farthest), or a function of an array of distances.""",
    algorithm="'auto', 'ball_tree', 'kd_tree' or 'brute'. It is ignored: nearkin picks the method.",
    leaf_size="Accepted for scikit-learn's sake, and ignored.",
    metric="A metric's name as for `nearkin.Index`, 'precomputed', or a function of two rows.",
    p="The exponent of 'minkowski': 1 is Manhattan, and 2 is Euclidean.",
    metric_params="`w` (column weights), `V` (variances), `VI` (inverse covariance), or the function's.",
    n_jobs="The number of threads. None uses every core that the process may use.",
    tie_break="Who wins a tied vote: the 'lowest' label, the 'nearest' neighbour's class, or a 'random' one.",
    include_ties="Let all rows tied at the k-th distance share the places left, whatever their order.",
    class_weight="Scales each class's votes: 'balanced', a mapping by label, or a list of those by output.",
    random_state="The seed for `tie_break='random'`. With None, each fit draws one.",
    recall="""The share of the true neighbours to find on average, such as 0.95. None is exact, as are
        radius searches, small or sparse data, and metrics but Euclidean, cosine and inner product.""",
    mode="What the graph holds: 'connectivity' (ones) or 'distance'.",
)


def one_of(*names: str) -> _Rule:
    return (lambda value: isinstance(value, str) and value in names), f"one of {', '.join(map(repr, names))}"


def _or(rule: _Rule, accepts: Callable[[Any], bool], meaning: str) -> _Rule:
    return (lambda value: rule[0](value) or accepts(value)), f"{rule[1]} or {meaning}"


def _optional(rule: _Rule) -> _Rule:
    return _or(rule, lambda value: value is None, "None")


def _is_seed(value: object) -> bool:
    return isinstance(value, Integral | np.random.RandomState) or value is np.random


_COUNT: _Rule = (lambda value: isinstance(value, Integral) and int(value) >= 1), "a whole number from 1 up"
_FLAG: _Rule = (lambda value: isinstance(value, bool | np.bool_)), "True or False"
_POSITIVE: _Rule = (lambda value: isinstance(value, Real) and 0 < float(value) < math.inf), "a number above 0"
_FROM_ZERO: _Rule = (lambda value: isinstance(value, Real) and float(value) >= 0), "a number from 0 up"
_RULES: dict[str, _Rule] = {
    "n_neighbors": _optional(_COUNT),
    "radius": _optional(_FROM_ZERO),
    "random_state": _optional((_is_seed, "a whole number or a numpy.random.RandomState")),
    "bandwidth": _or(one_of("scott", "silverman"), *_POSITIVE),
    "h": _POSITIVE,
    "kernel": one_of(*KERNELS),
    "atol": _FROM_ZERO,
    "rtol": _FROM_ZERO,
    "n_samples": (lambda value: isinstance(value, Integral) and int(value) >= 0, "a whole number from 0 up"),
    "weights": _optional(_or(one_of(*WEIGHTS), callable, "a function")),
    "algorithm": one_of(*get_args(Algorithm.__value__)),
    "leaf_size": _COUNT,
    "p": _optional((lambda value: isinstance(value, Real) and float(value) > 0, "a number above 0")),
    "metric_params": _optional((lambda value: isinstance(value, Mapping), "a dict")),
    "n_jobs": _optional((lambda value: isinstance(value, Integral) and value != 0, "a whole number but 0")),
    "tie_break": one_of(*TIE_BREAKS),
    "class_weight": _optional(_or(one_of("balanced"), lambda v: isinstance(v, Mapping | list), "a dict")),
    "mode": one_of(*get_args(Mode.__value__)),
    "contamination": _or(
        one_of("auto"), lambda v: isinstance(v, Real) and 0 < float(v) <= 0.5, "in (0, 0.5]"
    ),
    **dict.fromkeys(
        ["include_ties", "novelty", "breadth_first", "copy", "add_indicator", "keep_empty_features"], _FLAG
    ),
}


def check_parameters(parameters: Mapping[str, Any], *, needs_k: bool = False) -> None:
    rules = _RULES | {"n_neighbors": _COUNT} if needs_k else _RULES
    if traits_of(parameters.get("metric")).may_be_negative:
        rules = rules | {"radius": _optional((lambda value: isinstance(value, Real), "a number"))}
    check_weights(parameters.get("weights"), parameters.get("metric"))
    for name, value in parameters.items():
        if name in rules and not rules[name][0](value):
            raise ValueError(f"{name} must be {rules[name][1]}, not {value!r}")


def check_flags(**flags: Any) -> None:
    """A method's switches. Anything else there is most likely an argument in the wrong place."""
    for name, value in flags.items():
        if value is not True and value is not False and not (np.ndim(value) == 0 and value in (0, 1, None)):
            raise ValueError(f"{name} must be True or False, not {value!r}")


def require_true_distances(metric: object, user: str) -> None:
    if traits_of(metric).may_be_negative:
        raise ValueError(
            f"{user} needs distances of at least 0, but those of metric={metric!r} can be negative"
        )


def check_weights(weights: object, metric: object) -> None:
    if isinstance(weights, str) and weights != "uniform":
        require_true_distances(metric, f"weights={weights!r}")
