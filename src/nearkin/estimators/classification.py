"""Predict classes from the k nearest rows, or from those within a radius."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.base import can_grow
from nearkin.estimators.on_dask import ClassifiesOnDask
from nearkin.estimators.queries import RadiusQueries
from nearkin.estimators.supervised import SupervisedEstimator
from nearkin.estimators.targets import Labels, as_labels, is_text
from nearkin.voting.neighbourhood import Neighbourhood
from nearkin.voting.vote import ClassVote, Weights


class _Classifier(ClassifierMixin, SupervisedEstimator):
    _saved: ClassVar[tuple[str, ...]] = (*SupervisedEstimator._saved, "_seed")
    _flattens_column = True
    _targets: list[Labels]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> Any:
        self._check_fitted()
        return self._one_or_all([labels.classes for labels in self._targets])

    @property
    def outputs_2d_(self) -> bool:
        return bool(self._output_shape)

    @available_if(can_grow)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Store more rows, under the next ids. New classes may come at any time, listed or not."""

        def announce(targets: list[Labels]) -> list[Labels]:
            if classes is None:
                return targets
            pairs = zip(targets, classes if self.outputs_2d_ else [classes], strict=True)
            return [labels.announcing(known) for labels, known in pairs]

        return self._grow(X, y, sample_weight, announce)

    def predict(self, X: Any) -> np.ndarray:
        """The class that wins each row's vote. With None, each stored row's, itself left out."""

        def answer(run: Any) -> np.ndarray:
            votes, weights = self._votes(), self.weights
            if len(votes) == 1:
                return self._winners(0, run(lambda found: votes[0].predict(found, weights)))
            codes = run(lambda found: np.column_stack([vote.predict(found, weights) for vote in votes]))
            return np.column_stack([self._winners(output, column) for output, column in enumerate(codes.T)])

        return self._poll(X, answer)

    def predict_proba(self, X: Any) -> Any:
        """Each class's part of the vote, in the order of `classes_`. A list of arrays for several outputs."""

        def answer(run: Any) -> Any:
            votes = self._votes()

            def side_by_side(found: Neighbourhood) -> np.ndarray:
                parts = [vote.predict_proba(found, self.weights) for vote in votes]
                return parts[0] if len(parts) == 1 else np.hstack(parts)

            parts = [run(side_by_side)]
            if len(votes) > 1:
                parts = np.hsplit(parts[0], np.cumsum([vote.n_classes for vote in votes[:-1]]))
            for output, part in enumerate(parts):
                if not (voted := part.any(axis=1)).all():
                    label = self._label_without_votes(output, ~voted)
                    part[~voted] = self._targets[output].classes == label
            return self._one_or_all(parts)

        return self._poll(X, answer)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of rows predicted right. With X None, by leave-one-out."""
        predicted, actual = self.predict(X), as_labels(y)
        alike = actual.dtype.kind == predicted.dtype.kind and actual.shape == predicted.shape == (
            len(actual),
        )
        # On text labels accuracy_score's checks take longer than the search.
        if (
            alike
            and sample_weight is None
            and actual.dtype.kind != "f"
            and is_text(actual) == is_text(predicted)
        ):
            return np.count_nonzero(predicted == actual) / len(actual)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def _one_or_all(self, per_output: list[Any]) -> Any:
        return per_output if self._output_shape else per_output[0]

    def _class_weight(self, output: int) -> Any:
        return self.class_weight[output] if isinstance(self.class_weight, list) else self.class_weight

    def _votes(self) -> list[ClassVote]:
        seed = int(self.random_state) if self.tie_break == "random" and self._has_seed() else self._seed
        return [
            ClassVote(
                labels.codes.array,
                len(labels.classes),
                self._weights_by_id,
                None if self.class_weight is None else labels.class_weights(self._class_weight(output)),
                self.tie_break,
                seed,
            )
            for output, labels in enumerate(self._targets)
        ]

    def _has_seed(self) -> bool:
        return isinstance(self.random_state, Integral)

    def _winners(self, output: int, codes: np.ndarray) -> np.ndarray:
        classes = self._targets[output].classes
        if codes[codes.argmin()] < 0:
            classes = np.append(classes, self._label_without_votes(output, codes < 0))
        return classes[codes]

    def _label_without_votes(self, output: int, unanswered: np.ndarray) -> Any:
        raise ValueError(
            f"nobody votes for the samples {np.flatnonzero(unanswered)}: "
            "their neighbors all have zero weights or are infinitely far"
        )

    def _first_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> list[Labels]:
        targets = [Labels.of(column, weights) for column in columns.T]
        if isinstance(self.class_weight, list) and len(self.class_weight) != len(targets):
            raise ValueError(f"class_weight lists {len(self.class_weight)} outputs, but y has {len(targets)}")
        for output, labels in enumerate(targets):
            labels.class_weights(given := self._class_weight(output))
            if isinstance(given, dict):
                named, classes = set(given), set(labels.classes)
                if named - classes and classes - named:
                    raise ValueError(f"class_weight names {named - classes}, which y does not hold")
        draws = self.tie_break == "random" and not self._has_seed()
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1)) if draws else 0
        return targets

    def _more_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> list[Labels]:
        return [
            labels.extended(column, weights) for labels, column in zip(self._targets, columns.T, strict=True)
        ]

    def _drop_targets(self, ids: np.ndarray) -> None:
        self._targets = [labels.without(ids) for labels in self._targets]
        if (weights := self._weights_by_id) is not None:
            self._targets = [labels.weighing(self._index.ids, weights) for labels in self._targets]

    def _export_targets(self) -> list[dict[str, np.ndarray]]:
        return [labels._asdict() | {"codes": labels.codes.array} for labels in self._targets]

    def _import_targets(self, outputs: list[dict[str, Any]]) -> list[Labels]:
        targets = [
            Labels(**output)._replace(codes=self._by_id(output["codes"], np.int64)) for output in outputs
        ]
        for classes, codes, _, _ in targets:
            if codes.array.min() < 0 or codes.array.max() >= len(classes):
                raise ValueError("a row's class is not among the classes")
        return targets


class KNeighborsClassifier(ClassifiesOnDask, _Classifier):
    """A vote of the k nearest rows, with the interface of scikit-learn's class of this name.

    `weights` may also be "inverse_square" or "gaussian". `tie_break` settles a tied vote: "lowest" label,
    "nearest" neighbour, or "random" by `random_state`. With `include_ties`, the rows tied at the k-th
    distance share the places left. `class_weight` ("balanced" or a dict) scales each class's votes.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        include_ties: bool = False,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())


class RadiusNeighborsClassifier(RadiusQueries, _Classifier):
    """A vote of the rows in a radius, or `outlier_label` if there are none. See KNeighborsClassifier."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    @property
    def outlier_label_(self) -> list[Any] | None:
        return self._outlier_labels(self._targets)

    def _outlier_labels(self, targets: list[Labels]) -> list[Any] | None:
        given = self.outlier_label
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [labels.heaviest() for labels in targets]
        chosen = [given] * len(targets) if np.isscalar(given) else list(given)
        if len(chosen) != len(targets):
            raise ValueError(f"outlier_label has {len(chosen)} labels, but y has {len(targets)} outputs")
        for label, labels in zip(chosen, targets, strict=True):
            if not np.isscalar(label) or isinstance(label, str | bytes) != is_text(labels.classes):
                raise TypeError(
                    f"outlier_label must be one label of the kind of {labels.classes}, not {label!r}"
                )
        return chosen

    def _first_targets(self, columns: np.ndarray, weights: np.ndarray | None) -> list[Labels]:
        targets = super()._first_targets(columns, weights)
        self._outlier_labels(targets)
        return targets

    def _label_without_votes(self, output: int, unanswered: np.ndarray) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for the samples {np.flatnonzero(unanswered)}: "
                "widen the radius, or set outlier_label to the class that they should get"
            )
        label = self.outlier_label_[output]
        if label not in self._targets[output].classes:
            message = f"Outlier label {label} is not in training classes, so outliers have no probabilities"
            warnings.warn(message, stacklevel=2)
        return label
