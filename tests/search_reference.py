"""A slow, obvious search in NumPy, and the awkward data that the engine is compared with it on."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

SHAPES = (
    "normal",
    "offset",
    "heavy",
    "tiny",
    "huge",
    "extreme",
    "copies",
    "constant",
    "grid",
    "clumps",
    "sorted",
    "dominant",
    "far",
    "sentinel",
    "zeros",
)
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=1)[::-1, ::2][::-1],
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
}


def make_values(random, shape, rows, queries, columns):
    size = (rows + queries, columns)
    values = random.normal(size=size)
    match shape:
        case "offset":
            values[:, : columns // 2 + 1] += 1.7e9
        case "heavy":
            values = random.standard_cauchy(size) ** 3
        case "tiny" | "huge":
            values *= 1e-60 if shape == "tiny" else 1e60
        case "extreme":
            values *= random.choice([1e-300, 1e-170, 1e-145, 1e145, 1e170, 1e300])
        case "copies":
            values = values[random.integers(min(len(values), random.integers(1, 60)), size=len(values))]
        case "constant":
            values[:, random.random(columns) < 0.7] = 3.25
        case "grid":
            values = random.integers(random.choice([2, 3, 300]), size=size).astype(float)
        case "clumps":
            values = 1e-7 * values + 100 * values[random.integers(min(len(values), 4), size=len(values))]
        case "sorted":
            values += np.linspace(0, 500, len(values))[:, None]
        case "dominant":
            values[:, 0] *= 1e6
        case "far":
            values[rows:] += random.choice([30, 1e5, 1e13, 1e20]) * values[0]
        case "sentinel":
            values[random.random(size) < 0.02 / columns] = random.choice([-9999, 1e16, 3e38])
        case "zeros":
            values *= random.random(size) < min(0.3, 2 / columns)
    return values[:rows], values[rows:]


def _norm(gaps, p):
    peak = gaps.max(axis=-1)
    if p == np.inf:
        return peak
    return peak * ((gaps / np.where(peak > 0, peak, 1)[..., None]) ** p).sum(axis=-1) ** (1 / p)


def _unit(rows):
    length = _norm(np.abs(rows), 2)[..., None]
    return rows / np.where(length > 0, length, 1)


def _one_query(x, q, metric, p=2, w=1.0, V=None, VI=None):
    gaps = np.abs(x - q)
    in_one, in_both = ((x != 0) != (q != 0)).sum(axis=1), ((x != 0) & (q != 0)).sum(axis=1)
    match metric:
        case "euclidean" | "manhattan" | "chebyshev" | "minkowski":
            p = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}.get(metric, p)
            return _norm(gaps * np.where(np.asarray(w) > 0, np.asarray(w) ** (1 / p), 0), p)
        case "sqeuclidean":
            return (gaps**2).sum(axis=1)
        case "seuclidean":
            return _norm(gaps / np.sqrt(V), 2)
        case "mahalanobis":
            return _norm(np.abs((x - q) @ np.linalg.cholesky(VI)), 2)
        case "cosine":
            return np.where(x.any(axis=1) & q.any(), ((_unit(x) - _unit(q)) ** 2).sum(axis=1) / 2, 1)
        case "correlation":
            x, q = x - x[:, :1], q - q[0]
            return _one_query(x - x.mean(axis=1, keepdims=True), q - q.mean(), "cosine")
        case "inner_product":
            return np.nan_to_num(-(x * q).sum(axis=1), nan=np.inf, posinf=np.inf, neginf=-np.inf)
        case "hamming":
            return (x != q).mean(axis=1)
        case "jaccard" | "dice":
            return in_one / np.maximum(in_one + in_both * (2 if metric == "dice" else 1), 1)
        case "weighted_jaccard":
            union = np.maximum(x, q).sum(axis=1)
            return gaps.sum(axis=1) / np.where(union > 0, union, 1)
        case "haversine":
            halves = np.sin(gaps / 2) ** 2
            return 2 * np.arcsin(
                np.sqrt((halves[:, 0] + np.cos(x[:, 0]) * np.cos(q[0]) * halves[:, 1]).clip(0, 1))
            )
        case "nan_euclidean":
            shared = (~np.isnan(gaps)).sum(axis=1)
            return np.where(shared > 0, _norm(np.nan_to_num(gaps), 2) * np.sqrt(x.shape[1] / shared), np.inf)
        case "rogerstanimoto" | "russellrao" | "sokalsneath" | "yule":
            return np.nan_to_num(cdist([q != 0], x != 0, metric)[0])
        case "braycurtis":
            return np.where(gaps.any(axis=1), gaps.sum(axis=1) / np.abs(x + q).sum(axis=1), 0)
        case "jensenshannon":
            x, q = x / x.sum(axis=1, keepdims=True), q / q.sum()
            divergence = (rel_entr(x, (x + q) / 2) + rel_entr(q, (x + q) / 2)).sum(axis=1)
            return np.nan_to_num(np.sqrt(np.maximum(divergence, 0) / 2), nan=np.inf)
        case "canberra":
            return np.nan_to_num(gaps / (np.abs(x) + np.abs(q))).sum(axis=1)
    raise ValueError(metric)


@np.errstate(all="ignore")
def all_distances(X, Q, metric="euclidean", **params):
    rows = np.asarray(X, np.float64)
    return np.array([_one_query(rows, query, metric, **params) for query in np.asarray(Q, np.float64)])


def nearest(distances, k):
    ids = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, ids, axis=1), ids


def assert_exact(index, X, Q, k, metric, **params):
    """The index's distances are the reference's, up to its rounding, and its answers are exactly
    the head of its own complete ranking, in which no filter can drop anything."""
    distances, ids = index.search(Q, k)
    ranked_distances, ranked_ids = index.search(Q, len(index))
    expected = np.take_along_axis(all_distances(X, Q, metric, **params), ranked_ids, axis=1)
    # Rounding a unit vector moves it by 1e-16, which is not small beside a small angle.
    root = np.sqrt if metric in ("cosine", "correlation") else np.asarray
    slack = {"cosine": 1e-14, "correlation": 1e-12, "haversine": 1e-14, "jensenshannon": 3e-8}.get(
        metric, 1e-305
    )
    if metric == "inner_product":  # Its terms cancel, and their sum may overflow in one order only.
        sizes = np.take_along_axis(-all_distances(np.abs(X), np.abs(Q), metric), ranked_ids, axis=1)
        with np.errstate(all="ignore"):
            is_near = np.isinf(sizes) | (np.abs(ranked_distances - expected) <= 1e-13 * sizes)
        expected = np.where(is_near, ranked_distances, expected)
    np.testing.assert_allclose(
        root(ranked_distances), root(expected), rtol=1e-7 if metric == "haversine" else 1e-10, atol=slack
    )
    for row_distances, row_ids in zip(ranked_distances, ranked_ids, strict=True):
        np.testing.assert_array_equal(np.lexsort((row_ids, row_distances)), np.arange(len(index)))
        np.testing.assert_array_equal(np.sort(row_ids), np.arange(len(index)))
    np.testing.assert_array_equal(ids, ranked_ids[:, :k])
    np.testing.assert_array_equal(distances, ranked_distances[:, :k])
    near_distances, near_ids, offsets = index.within(Q, distances[:, -1])
    is_near = ranked_distances <= distances[:, -1:]
    np.testing.assert_array_equal(np.diff(offsets), is_near.sum(axis=1))
    np.testing.assert_array_equal(near_ids, ranked_ids[is_near])
    np.testing.assert_array_equal(near_distances, ranked_distances[is_near])
