"""Scale quantities, and encode a table with no help from its target."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearkin.tables.columns.column import Variable
from nearkin.tables.columns.date import cycle_of
from nearkin.tables.encoding.blocks import Block, Curve, OneHot
from nearkin.tables.encoding.space import Space
from nearkin.tables.settings import Settings

WIDEST_DENSE = 256
WILD = 20.0  # Interquartile ranges from the median.
_SPARSE_METRICS = ("auto", "gower", "manhattan", "cityblock", "l1", "euclidean", "l2", "cosine", "jaccard")
_QUANTILES = np.array([0, 0.005, *np.arange(1, 32) / 32, 0.995, 1])


def quantities(variable: Variable, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The variable's own values, and then those of its cycles that vary, each with the cycle's name."""
    yield "", values
    for cycle in variable.cycles:
        drawn = cycle_of(values, cycle)
        if np.fmin.reduce(drawn) < np.fmax.reduce(drawn):
            yield cycle, drawn


def filled(values: np.ndarray) -> np.ndarray:
    """The values other than gaps, sorted; a lone zero if there are none."""
    kept = np.sort(values[~np.isnan(values)])
    return kept if len(kept) else np.zeros(1)


def knots_of(ordered: np.ndarray) -> np.ndarray:
    return np.unique(ordered[np.rint(_QUANTILES * (len(ordered) - 1)).astype(np.int64)])


def _standardised(at_knots: np.ndarray, knots: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    spread = np.interp(ordered, knots, at_knots)
    return (at_knots - spread.mean()) / (spread.std() or 1)


def ranked(knots: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """The knots' standardised ranks."""
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    return _standardised(ranks.astype(float), knots, ordered)


def soften(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Pull in values far beyond the bulk of `ordered`, keeping their order, so that no outlier rules."""
    tail = max(len(ordered) // 100, int(len(ordered) >= 8))
    low, high = ordered[tail], ordered[-1 - tail]
    if low == high:
        return values
    inside = np.clip(values, low, high)
    beyond = (values - inside) / (high - low)
    return inside + (high - low) * beyond / (1 + 2 * np.abs(beyond))


def softened(knots: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """The knots' standardised values, with soft tails."""
    return _standardised(soften(knots, ordered), knots, ordered)


def scaled(position: int, cycle: str, ordered: np.ndarray, scaling: str) -> Curve:
    """One quantity's scale. A gap goes where the median goes."""
    knots, median = knots_of(ordered), np.median(ordered)
    if scaling == "auto" and len(knots) > 1:
        # Ranks spread out a skewed column, and values keep the gaps that ranks would close.
        blend = (ranked(knots, ordered) + softened(knots, ordered)) / 2
        line = np.array([-1.0, 1.0]) if len(knots) == 2 else _standardised(blend, knots, ordered)
        return Curve(position, cycle, knots, line[:, None], np.interp([median], knots, line))
    centre, spread = 0.0, 1.0
    if scaling == "standard":
        centre, spread = ordered.mean(), ordered.std()
    elif scaling == "minmax":
        centre, spread = ordered[0], np.ptp(ordered)
    elif scaling == "robust":
        centre, spread = median, np.ptp(np.quantile(ordered, [0.25, 0.75])) or soften(ordered, ordered).std()
    slope = np.array([1 / (spread or 1)])
    fences = centre + np.array([-WILD, WILD]) * spread
    if scaling == "robust" and fences[0] < fences[1] and (ordered[0] < fences[0] or ordered[-1] > fences[1]):
        # A value that far out would swamp all other distances while the weights are learned.
        return Curve(position, cycle, fences, np.array([[-WILD], [WILD]]), np.zeros(1))
    return Curve(position, cycle, np.array([centre]), slope[None], (median - centre) * slope)


def commonest(codes: np.ndarray) -> int:
    return int(np.bincount(codes[codes >= 0].astype(np.int64), minlength=1).argmax())


def plain_space(
    variables: Sequence[Variable], values: np.ndarray, settings: Settings, weights: np.ndarray
) -> Space:
    """Scaled quantities and one axis per category, each variable times its given weight."""
    gower, scaling = settings.metric == "gower", settings.fixed_scaling
    weights = weights / weights.sum() if gower else weights
    own: list[Block] = []
    for position in map(int, np.flatnonzero(weights)):
        variable, weight = variables[position], float(weights[position])
        if variable.levels is not None and settings.metric != "hamming":
            gap = None if settings.missing == "auto" else commonest(values[:, position])
            own.append(OneHot(position, variable.levels, weight / 2 if gower else weight, gap))
            continue
        for cycle, drawn in quantities(variable, values[:, position]):
            curve = scaled(position, cycle, filled(drawn), scaling).times(np.array([[weight]]))
            own.append(
                curve._replace(gap=np.array([np.nan])) if settings.metric == "nan_euclidean" else curve
            )
            if scaling != "auto":
                break
    wide = sum(block.width for block in own if isinstance(block, OneHot)) > WIDEST_DENSE
    return Space(own, sparse=wide and settings.metric in _SPARSE_METRICS and settings.p is None)
