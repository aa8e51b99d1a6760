"""Append to an array that others may still be reading."""

from weakref import WeakValueDictionary

import numpy as np

# The arrays that have spare room after their end. Only one successor may take it.
_EXTENSIBLE = WeakValueDictionary[int, np.ndarray]()


def appended(array: np.ndarray, items: np.ndarray) -> np.ndarray:
    """A longer array, in amortised constant time. `array` stays as it is."""
    start, size = len(array), len(array) + len(items)
    room = array.base if _EXTENSIBLE.pop(id(array), None) is array else None
    if room is None or size > len(room):
        room = np.empty((size + start // 2, *array.shape[1:]), array.dtype)
        room[:start] = array
    room[start:size] = items
    longer = room[:size]
    _EXTENSIBLE[id(longer)] = longer
    return longer
