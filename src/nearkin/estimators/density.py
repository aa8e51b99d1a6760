"""Kernel density estimation."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc
from sklearn.utils import Tags, check_random_state

from nearkin.estimators.docstrings import documented
from nearkin.estimators.estimator import Estimator, Learned
from nearkin.estimators.inputs import first_rows, later_rows, naming
from nearkin.estimators.parameters import PARAMETERS, Algorithm, Metric, MetricParams, Seed, check_parameters
from nearkin.estimators.trees import BallTree, KDTree, Tree
from nearkin.search.metrics.traits import traits_of
from nearkin.voting.density import Kernel


class Smoothing(NamedTuple):
    tree: Tree
    bandwidth: float
    feature_names: np.ndarray | None

    @property
    def n_features(self) -> int:
        return self.tree._index.n_features


@documented(
    PARAMETERS,
    bandwidth="The kernel's width, or the rule 'scott' or 'silverman', which assume a variance of 1.",
    kernel="'gaussian', 'tophat', 'epanechnikov', 'exponential', 'linear' or 'cosine'.",
    metric="A metric's name, or a function of two rows. The density integrates to 1 only for 'euclidean'.",
    atol="The absolute error allowed in a density. More is quicker.",
    rtol="The relative error allowed in a density. More is quicker.",
    breadth_first="Accepted for scikit-learn's sake, and ignored.",
)
@dataclass(repr=False, eq=False, kw_only=True)
class KernelDensity(Estimator[Smoothing]):
    """The mean of a kernel around each row, with the interface of scikit-learn's class of this name."""

    bandwidth: float | Literal["scott", "silverman"] = 1.0
    algorithm: Algorithm = "auto"
    kernel: Kernel = "gaussian"
    metric: Metric = "euclidean"
    atol: float = 0
    rtol: float = 0
    breadth_first: bool = True
    leaf_size: int = 40
    metric_params: MetricParams = None

    tree_ = Learned[Tree]("tree", "The rows and their weights, as a KDTree or BallTree.")
    bandwidth_ = Learned[float]("bandwidth", "The kernel's width, as given or by the rule.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.metric, str) and traits_of(self.metric).allows_nan
        return tags

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Store the rows. `sample_weight` scales their kernels."""
        check_parameters(self.__dict__)
        (rows, names), bandwidth = first_rows(self, X), self.bandwidth
        if isinstance(bandwidth, str):
            size, width = rows.shape
            bandwidth = (size * ((width + 2) / 4 if bandwidth == "silverman" else 1)) ** (-1 / (width + 4))
        kind = BallTree if self.algorithm == "ball_tree" else KDTree
        tree = kind(rows, self.leaf_size, self.metric, sample_weight, **(self.metric_params or {}))
        self._state = Smoothing(tree, bandwidth, names)
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of the density at each row of X."""
        tree, bandwidth, _ = state = self._fitted
        Q, total = later_rows(self, state, X), tree.sum_weight
        logs = tree.kernel_density(Q, bandwidth, self.kernel, self.atol * total, self.rtol, return_log=True)
        return logs - np.log(total)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The log-likelihood of all the rows of X."""
        return np.sum(self.score_samples(X))

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """Draw rows from a 'gaussian' or 'tophat' density. A seed gives the rows that scikit-learn draws."""
        tree, bandwidth, _ = self._fitted
        check_parameters({"n_samples": n_samples})
        if self.kernel not in ("gaussian", "tophat"):
            raise NotImplementedError(f"sample needs the kernel 'gaussian' or 'tophat', not {self.kernel!r}")
        with naming("random_state"):
            random = check_random_state(random_state)
        places = random.uniform(size=int(n_samples))
        if tree.sample_weight is None:
            centres = tree.data[(places * len(tree.data)).astype(np.int64)]
        else:
            ends = np.cumsum(tree.sample_weight)
            centres = tree.data[np.searchsorted(ends, places * ends[-1])]
        steps = random.normal(size=centres.shape)
        if self.kernel == "tophat":
            # A normal step's squared length is chi-squared, so its quantile is a uniform share of the ball.
            squares, width = np.square(steps).sum(axis=1, keepdims=True), centres.shape[1]
            steps *= gammainc(width / 2, squares / 2) ** (1 / width) / np.sqrt(squares)
        return centres + bandwidth * steps
