"""The user's own names for rows."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat

import numpy as np

from nearkin.search.arrays import Matrix

type Key = str | int
type KeysLike = Key | Iterable[Key] | np.ndarray


def as_flat_array(values: KeysLike) -> np.ndarray:
    """Python's values stay objects, since NumPy would turn numbers into text beside text."""
    if hasattr(values, "__array__"):
        return np.asarray(values).ravel()
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]
    return np.fromiter(items, object, len(items))


def checked_keys(keys: KeysLike) -> np.ndarray:
    """A private array of int64 or, for strings and larger integers, of Python's objects."""
    array = as_flat_array(keys)
    if array.dtype.kind == "i":
        return array.astype(np.int64)
    items = array.tolist() if array.dtype.kind in "OTUbuf" else list(array)
    kinds = set(map(type, items))
    for kind in kinds:
        if issubclass(kind, bool | np.timedelta64) or not issubclass(kind, str | int | np.integer):
            odd = next(item for item in items if type(item) is kind)
            raise ValueError(f"keys must be strings or integers, but one is {odd!r}")
    are_text = {issubclass(kind, str) for kind in kinds}
    if len(are_text) > 1:
        raise ValueError("keys must be all strings or all integers, not some of each")
    if not kinds <= {str, int}:
        items = list(map(str.__str__ if True in are_text else int, items))
    fits = True not in are_text and -(2**63) <= min(items, default=0) <= max(items, default=0) < 2**63
    return np.fromiter(items, np.int64 if fits else object, len(items))


def require_distinct(keys: np.ndarray, noun: str) -> None:
    if len(set(items := keys.tolist())) < len(items):
        repeated = next(key for key, count in Counter(items).items() if count > 1)
        raise ValueError(f"the {noun} {repeated!r} is given more than once")


def check_one_each(keys: np.ndarray, rows: Matrix, noun: str) -> None:
    if len(keys) != rows.shape[0]:
        raise ValueError(f"there are {len(keys):,} {noun}s for {rows.shape[0]:,} rows")
    require_distinct(keys, noun)


class Keys:
    """The key of each row of a segment."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @cached_property
    def _rows(self) -> dict[Key, int]:
        return dict(zip(self.values.tolist(), range(len(self.values)), strict=True))

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """-1 for a key that is not here."""
        return np.fromiter(map(self._rows.get, keys.tolist(), repeat(-1), strict=False), np.int64, len(keys))
