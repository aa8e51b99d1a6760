"""What the stored rows vote for, by id. Each change makes a new object, so readers keep a steady view."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nearkin.voting.growing import appended


def _more_weights(known: np.ndarray | None, held: int, new: np.ndarray | None, added: int) -> Any:
    if known is None and new is None:
        return None
    return appended(np.ones(held) if known is None else known, np.ones(added) if new is None else new)


def _blanked(array: np.ndarray | None, is_present: np.ndarray) -> Any:
    return None if array is None else np.ascontiguousarray(np.where(is_present, array.T, 0).T)


def as_labels(y: Any) -> np.ndarray:
    if np.ma.is_masked(y):
        raise ValueError("Input y contains masked, that is missing, values")
    # NumPy would turn a NaN or number among text into text.
    is_mixed = isinstance(y, list | tuple) and len(kinds := set(map(type, y))) > 1 and str in kinds
    labels = np.asarray(list(y) if isinstance(y, set | frozenset) else y, object if is_mixed else None)
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes and each label's position among them, without sorting the labels."""
    kind = labels.dtype.kind
    if kind == "i" and labels.min() >= 0 and labels.max() <= len(labels):
        present = np.bincount(labels) > 0
        return np.flatnonzero(present).astype(labels.dtype), (np.cumsum(present) - 1)[labels]
    if kind not in "OUS":
        classes = np.unique(labels)
        _check_classes(classes.tolist())
        return classes, np.searchsorted(classes, labels)
    items = labels.tolist()
    try:
        distinct = set(items)
        _check_classes(distinct)
        positions = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError:
        kinds = ", ".join(sorted({type(label).__name__ for label in items}))
        raise ValueError(f"Unknown label type: y holds labels that cannot be sorted ({kinds})") from None
    classes = np.fromiter(positions, object, len(positions)).astype(labels.dtype)
    return classes, np.fromiter(map(positions.__getitem__, items), np.int64, len(items))


def _check_classes(classes: Any) -> None:
    for label in classes:
        # NaN is unequal to itself, and pandas' NA answers any comparison with NA.
        if label is None or str(label == label) != "True":
            raise ValueError(f"Input y contains NaN or a missing label ({label!r})")
        if isinstance(label, float | np.floating) and not label.is_integer():
            cause = "infinity" if np.isinf(label) else "continuous values, which need a regressor,"
            raise ValueError(f"Unknown label type: y contains {cause} such as {label}")


def is_text(labels: np.ndarray) -> bool:
    return isinstance(labels.flat[0], str | bytes)


class Labels(NamedTuple):
    """One output's classes, in sorted order, and the code of each row's class."""

    classes: np.ndarray
    codes: np.ndarray
    counts: np.ndarray  # Rows present per class. A class that was announced counts one more, so it stays.
    totals: np.ndarray  # Their summed sample weights.

    @classmethod
    def of(cls, labels: np.ndarray, weights: np.ndarray | None) -> Labels:
        classes, codes = encode_labels(labels)
        return cls(classes, codes, np.bincount(codes), np.bincount(codes, weights).astype(float))

    def extended(self, labels: np.ndarray, weights: np.ndarray | None) -> Labels:
        classes, codes = encode_labels(labels)
        known, positions = self._knowing(classes)
        codes = positions[codes]
        return known._counting(codes, weights, 1)._replace(codes=appended(known.codes, codes))._pruned()

    def announcing(self, classes: Any) -> Labels:
        if not len(classes):
            return self
        known, positions = self._knowing(encode_labels(as_labels(classes))[0])
        return known._counting(positions, np.zeros(len(positions)), 1)

    def without(self, ids: np.ndarray) -> Labels:
        return self._counting(self.codes[ids], None, -1)._pruned()

    def weighing(self, ids: np.ndarray, weights: np.ndarray) -> Labels:
        """Sum the weights of `ids` afresh, since subtracting a heavy row would take light ones with it."""
        totals = np.bincount(self.codes[ids], weights[ids], len(self.classes))
        return self._replace(totals=totals.astype(float))

    def heaviest(self) -> Any:
        """The first of the classes with most weight, whatever the order in which it was summed."""
        return self.classes[np.argmax(self.totals >= self.totals.max() * (1 - 1e-12))]

    def _pruned(self) -> Labels:
        """Drop the classes that have no rows."""
        if (left := self.counts > 0).all():
            return self
        codes = np.maximum(np.cumsum(left) - 1, 0)[self.codes]
        classes = self.classes[left]
        if classes.dtype.kind in "US":  # Or their width would tell how long a removed label was.
            classes = np.array(classes.tolist(), classes.dtype.kind)
        return Labels(classes, codes, self.counts[left], self.totals[left])

    def _counting(self, codes: np.ndarray, weights: np.ndarray | None, sign: int) -> Labels:
        return self._replace(
            counts=self.counts + sign * np.bincount(codes, minlength=len(self.classes)),
            totals=self.totals + sign * np.bincount(codes, weights, len(self.classes)),
        )

    def _knowing(self, classes: np.ndarray) -> tuple[Labels, np.ndarray]:
        """Add whichever of `classes` are new, and return their codes too."""
        if not len(self.classes):
            blank = np.zeros(len(classes), np.int64)
            return Labels(classes, self.codes, blank, blank.astype(float)), np.arange(len(classes))
        kinds = {classes.dtype.kind, self.classes.dtype.kind}
        if is_text(classes) != is_text(self.classes) or (len(kinds) == 2 and kinds & {"m", "M"}):
            raise ValueError(f"the label {classes[0]!r} differs in type from the class {self.classes[0]!r}")
        if kinds == {"i", "u"} and np.result_type(classes, self.classes).kind == "f":  # It would round them.
            labels = classes.tolist() + self.classes.tolist()
            whole = np.int64 if max(labels) < 2**63 else np.uint64 if min(labels) >= 0 else object
            return self._replace(classes=self.classes.astype(whole))._knowing(classes.astype(whole))
        positions = np.searchsorted(self.classes, classes)
        if (self.classes.take(positions, mode="clip") == classes).all():
            return self, positions
        merged = np.union1d(self.classes, classes)
        moved = np.searchsorted(merged, self.classes)
        counts, totals = np.zeros(len(merged), np.int64), np.zeros(len(merged))
        counts[moved], totals[moved] = self.counts, self.totals
        return Labels(merged, moved[self.codes], counts, totals), np.searchsorted(merged, classes)

    def class_weights(self, class_weight: Any) -> np.ndarray | None:
        if class_weight is None:
            return None
        if class_weight == "balanced":
            totals = self.totals
            return np.divide(totals.max(initial=0), totals, out=np.ones(len(totals)), where=totals > 0)
        if not isinstance(class_weight, Mapping):
            raise ValueError(f"class_weight must be 'balanced' or a dict by label, not {class_weight!r}")
        weights = np.array([class_weight.get(label, 1) for label in self.classes], float)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class weights must be finite and not negative: {class_weight}")
        return weights


class Classes(NamedTuple):
    """A classifier's targets."""

    outputs: list[Labels]
    weights: np.ndarray | None
    seed: int  # For tied votes, unless the user gives one.

    def extended(self, columns: np.ndarray, weights: np.ndarray | None) -> Classes:
        outputs = [each.extended(new, weights) for each, new in zip(self.outputs, columns.T, strict=True)]
        held = len(self.outputs[0].codes)
        return Classes(outputs, _more_weights(self.weights, held, weights, len(columns)), self.seed)

    def without(self, ids: np.ndarray, index: Any) -> Classes:
        """Forget the rows `ids`, which have left `index`."""
        outputs = [labels.without(ids) for labels in self.outputs]
        if self.weights is not None:
            outputs = [labels.weighing(index.ids, self.weights) for labels in outputs]
        return self._replace(outputs=outputs)

    def only(self, is_present: np.ndarray) -> Classes:
        outputs = [
            labels._replace(codes=_blanked(labels.codes, is_present))._pruned() for labels in self.outputs
        ]
        return Classes(outputs, _blanked(self.weights, is_present), self.seed)

    def covers(self, n_ids: int, n_live: int) -> bool:
        return (self.weights is None or self.weights.shape == (n_ids,)) and all(
            codes.shape == (n_ids,)
            and codes.dtype == np.int64
            and 0 <= codes.min() <= codes.max() < max(len(classes), n_live == 0)
            for classes, codes, _, _ in self.outputs
        )


class Numbers(NamedTuple):
    """A regressor's targets."""

    values: np.ndarray  # One number, or one row of numbers, per id.
    weights: np.ndarray | None

    def extended(self, columns: np.ndarray, weights: np.ndarray | None) -> Numbers:
        values = appended(self.values, columns.reshape(-1, *self.values.shape[1:]))
        return Numbers(values, _more_weights(self.weights, len(self.values), weights, len(columns)))

    def only(self, is_present: np.ndarray) -> Numbers:
        return Numbers(*(_blanked(array, is_present) for array in self))

    def covers(self, n_ids: int, n_live: int) -> bool:
        return len(self.values) == n_ids and (self.weights is None or self.weights.shape == (n_ids,))
