"""Predict classes from the k nearest rows, or from those within a radius."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import base, queries
from nearkin.estimators.docstrings import documented
from nearkin.estimators.inputs import as_target, as_weights, by_row, computed, naming
from nearkin.estimators.parameters import PARAMETERS, ClassWeight, Rows, Seed, VoteWeights
from nearkin.voting.scores import accuracy
from nearkin.voting.targets import Classes, Labels, as_labels, is_text
from nearkin.voting.vote import ClassVote, Question, TieBreak


def _side_by_side(tallies: list[Callable[..., np.ndarray]], *asked: Any) -> np.ndarray:
    return np.column_stack([tally(*asked) for tally in tallies]) if tallies[1:] else tallies[0](*asked)


def _one_or_all(per_output: list[Any]) -> Any:
    return per_output if len(per_output) > 1 else per_output[0]


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, base.IndexedEstimator[Classes]):
    weights: VoteWeights = "uniform"
    tie_break: TieBreak = "lowest"
    class_weight: ClassWeight = None
    random_state: Seed = None

    __metadata_request__fit = __metadata_request__partial_fit = base.WEIGHTS_ON_REQUEST
    remove = base.remove

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> Any:
        """The labels, sorted. A list of arrays for several outputs."""
        return _one_or_all([labels.classes for labels in self._fitted.learnt.outputs])

    @property
    def outputs_2d_(self) -> bool:
        """Whether y had several columns."""
        return len(self._fitted.learnt.outputs) > 1

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Store rows and labels. `sample_weight` scales votes; a row of weight 0 is no neighbour."""
        self._state = self._begun(X, partial(self._learn, y, sample_weight, None))
        return self

    @available_if(base.can_grow)
    def partial_fit(
        self, X: Rows, y: ArrayLike, classes: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Store more rows, under the next ids. New classes may come at any time, listed or not."""
        return self._grow(X, partial(self._learn, y, sample_weight, classes))

    def predict(self, X: Rows | None) -> np.ndarray:
        """The class that wins each row's vote. With None, each stored row's, itself left out."""
        return queries.poll(self, X, Classifier._ask_predict)

    def predict_proba(self, X: Rows | None) -> Any:
        """Each class's part of the vote, in the order of `classes_`. A list of arrays for several outputs."""
        return queries.poll(self, X, Classifier._ask_predict_proba)

    def score(self, X: Rows | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The fraction of rows predicted right. With X None, by leave-one-out."""
        n_rows = len(predicted := computed(self.predict(X)))
        y, weights = by_row("y", y, n_rows), by_row("sample_weight", sample_weight, n_rows)
        actual = as_labels(y)
        alike = actual.dtype.kind == predicted.dtype.kind != "f" and actual.shape == predicted.shape
        # On text labels accuracy_score's checks take longer than the search.
        if alike and actual.ndim == 1 and weights is None and is_text(actual) == is_text(predicted):
            return accuracy(actual, predicted)
        with naming("y" if weights is None else "y or sample_weight"):
            return accuracy_score(y, predicted, sample_weight=weights)

    def _learn(
        self, y: Any, sample_weight: Any, listed: Any, known: Classes | None, n_rows: int
    ) -> tuple[Classes, Any]:
        columns = as_target(self, y, n_rows, known and (len(known.outputs),)).reshape(n_rows, -1)
        weights = as_weights(sample_weight, n_rows)
        targets = self._first_targets(columns, weights) if known is None else known.extended(columns, weights)
        if listed is not None:
            with naming("classes"):
                pairs = zip(targets.outputs, listed if len(targets.outputs) > 1 else [listed], strict=True)
                targets = targets._replace(outputs=[labels.announcing(classes) for labels, classes in pairs])
        return targets, weights

    def _first_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> Classes:
        outputs = [Labels.of(column, weights) for column in columns.T]
        if isinstance(self.class_weight, list) and len(self.class_weight) != len(outputs):
            raise ValueError(f"class_weight lists {len(self.class_weight)} outputs, but y has {len(outputs)}")
        for output, labels in enumerate(outputs):
            labels.class_weights(given := self._class_weight(output))
            if isinstance(given, Mapping):
                named, classes = set(given), set(labels.classes)
                if named - classes and classes - named:
                    raise ValueError(f"class_weight names {named - classes}, which y does not hold")
        draws = self.tie_break == "random" and not isinstance(self.random_state, Integral)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1)) if draws else 0
        return Classes(outputs, weights, seed)

    def _class_weight(self, output: int) -> Any:
        return self.class_weight[output] if isinstance(self.class_weight, list) else self.class_weight

    def _votes(self, targets: Classes) -> list[ClassVote]:
        rule, given, votes = self.tie_break, self.random_state, []
        seed = int(given) if rule == "random" and isinstance(given, Integral) else targets.seed
        for output, labels in enumerate(targets.outputs):
            scales = None if self.class_weight is None else labels.class_weights(self._class_weight(output))
            votes.append(ClassVote(labels.codes, len(labels.classes), targets.weights, scales, rule, seed))
        return votes

    def _ask_predict(self, targets: Classes) -> Question:
        votes = self._votes(targets)
        if len(votes) == 1:
            return votes[0].predict, lambda codes: self._winners(targets, 0, codes)
        return partial(_side_by_side, [vote.predict for vote in votes]), lambda codes: np.column_stack(
            [self._winners(targets, output, column) for output, column in enumerate(codes.T)]
        )

    def _ask_predict_proba(self, targets: Classes) -> Question:
        tally = partial(_side_by_side, [vote.predict_proba for vote in self._votes(targets)])
        return tally, lambda tallies: self._probabilities(targets, tallies)

    def _winners(self, targets: Classes, output: int, codes: np.ndarray) -> np.ndarray:
        classes = targets.outputs[output].classes
        if codes.size and codes[codes.argmin()] < 0:
            classes = np.append(classes, self._label_without_votes(targets, output, codes < 0))
        return classes[codes]

    def _probabilities(self, targets: Classes, tallies: np.ndarray) -> Any:
        parts, stop = [], 0
        for output, labels in enumerate(targets.outputs):
            parts.append(part := tallies[:, stop : (stop := stop + len(labels.classes))])
            if not (voted := part.any(axis=1)).all():
                part[~voted] = labels.classes == self._label_without_votes(targets, output, ~voted)
        return _one_or_all(parts)

    def _label_without_votes(self, targets: Classes, output: int, unanswered: np.ndarray) -> Any:
        raise ValueError(
            f"nobody votes for the samples {np.flatnonzero(unanswered)}: "
            "their neighbors all have zero weights or are infinitely far"
        )


@documented(PARAMETERS)
@dataclass(repr=False, eq=False)
class KNeighborsClassifier(Classifier):
    """A vote of the k nearest rows, with the interface of scikit-learn's class of this name."""

    n_neighbors: int = 5
    _: KW_ONLY
    include_ties: bool = False
    recall: float | None = None

    _takes_dask = True
    kneighbors = queries.kneighbors
    kneighbors_graph = queries.kneighbors_graph


@documented(
    PARAMETERS,
    outlier_label="The class of a query without neighbours: a label, 'most_frequent', or None for an error.",
)
@dataclass(repr=False, eq=False)
class RadiusNeighborsClassifier(Classifier):
    """A vote of the rows within a radius, with the interface of scikit-learn's class of this name."""

    radius: float = 1.0
    _: KW_ONLY
    outlier_label: Any = None

    radius_neighbors = queries.radius_neighbors
    radius_neighbors_graph = queries.radius_neighbors_graph

    @property
    def outlier_label_(self) -> list[Any] | None:
        """For each output, the label that `outlier_label` stands for."""
        return self._outlier_labels(self._fitted.learnt.outputs)

    def _outlier_labels(self, targets: list[Labels]) -> list[Any] | None:
        given = self.outlier_label
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [labels.heaviest() for labels in targets] if len(targets[0].classes) else None
        chosen = [given] * len(targets) if np.isscalar(given) or not np.iterable(given) else list(given)
        if len(chosen) != len(targets):
            raise ValueError(f"outlier_label has {len(chosen)} labels, but y has {len(targets)} outputs")
        for label, labels in zip(chosen, targets, strict=True):
            differs = len(labels.classes) and isinstance(label, str | bytes) != is_text(labels.classes)
            if differs or not np.isscalar(label):
                raise TypeError(f"outlier_label must be one label like {labels.classes}, not {label!r}")
        return chosen

    def _first_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> Classes:
        targets = super()._first_targets(columns, weights)
        self._outlier_labels(targets.outputs)
        return targets

    def _label_without_votes(self, targets: Classes, output: int, unanswered: np.ndarray) -> Any:
        if (labels := self._outlier_labels(targets.outputs)) is None:
            raise ValueError(
                f"No neighbors found for the samples {np.flatnonzero(unanswered)}: "
                "widen the radius, or set outlier_label to the class that they should get"
            )
        if (label := labels[output]) not in targets.outputs[output].classes:
            message = f"Outlier label {label} is not in training classes, so outliers have no probabilities"
            warnings.warn(message, stacklevel=2)
        return label
