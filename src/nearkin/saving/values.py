"""Python values as JSON and arrays."""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.saving import schemas

# Values stored as text. A datetime is also a date, so it comes first.
_TEXTS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, str, float),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
}
# Text and time arrays are stored as the integers that they are made of.
_STORED_AS = {"U": "<u4", "S": "u1", "M": "<i8", "m": "<i8"}
_LONGEST_RANGE = 2**20  # A few bytes of a file must not stand for more values than memory holds.


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Turn a value into JSON, in which every object is {kind: content}, and move its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"scalar": _encode_array(np.array([value]), arrays)}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if name := schemas.name_of(value):
        return {"object": [name, encode(schemas.fields_of(name, value), arrays)]}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": [encode(list(item), arrays) for item in value.items()]}
    if isinstance(value, range) and len(value) <= _LONGEST_RANGE:
        return {"range": [value.start, value.stop, value.step]}
    if getattr(value, "format", None) == "csr":
        return {"csr": encode([value.data, value.indices, value.indptr, value.shape], arrays)}
    if hasattr(value, "to_numpy") and hasattr(value, "shape"):  # Such as variances given as frame.var().
        return _encode_array(value.to_numpy(), arrays)
    for kind, (text_type, write, _) in _TEXTS.items():
        if isinstance(value, text_type):
            return {kind: write(value)}
    what = "a callable" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(
        f"cannot save a model that holds {what}, because a model file holds only data: {value!r}"
    )


def _encode_array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> Any:
    kind = array.dtype.kind
    if kind in "OT":
        return {"objects": [array.shape, encode(array.ravel().tolist(), arrays)]}
    name = str(len(arrays))
    if kind in _STORED_AS:
        dtype = array.dtype.newbyteorder("<")
        arrays[name] = array.astype(dtype, copy=False).ravel().view(_STORED_AS[kind])
        return {"view": [name, dtype.str, array.shape]}
    if kind not in "biuf" or array.itemsize > 8:
        raise ValueError(f"cannot save an array of dtype {array.dtype}")
    arrays[name] = array
    return {"array": name}


def decode(node: Any, arrays: dict[str, np.ndarray], build: Callable[[str, Any], Any]) -> Any:
    if isinstance(node, list):
        return [decode(item, arrays, build) for item in node]
    if not isinstance(node, dict):
        return node
    [(kind, content)] = node.items()
    match kind, decode(content, arrays, build):
        case "array", name:
            return arrays[name]
        case "view", [name, dtype, shape] if np.dtype(dtype).kind in _STORED_AS:
            return arrays[name].view(dtype).reshape(shape)
        case "objects", [shape, list(items)]:
            return np.fromiter(items, object, len(items)).reshape(shape)
        case "scalar", array:
            return array[0]
        case "tuple", list(items):
            return tuple(items)
        case "dict", list(items):
            return dict(items)
        case "range", [start, stop, step] if len(range(start, stop, step)) <= _LONGEST_RANGE:
            return range(start, stop, step)
        # SciPy's own check overlooks falling offsets when the last one is not positive.
        case "csr", [values, columns, offsets, shape] if (offsets[1:] >= offsets[:-1]).all():
            matrix = csr_array((values, columns, offsets), shape)
            matrix.check_format()
            return matrix
        case "object", [str(name), fields]:
            return build(name, fields)
        case _, str(text) if kind in _TEXTS:
            return _TEXTS[kind][2](text)
    raise ValueError(f"unknown or malformed {kind}")
