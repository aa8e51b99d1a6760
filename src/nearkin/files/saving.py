"""Save and load indexes and models, as arrays and JSON. Nothing in a file is ever run."""

import datetime
import json
import math
import os
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np

from nearkin.files import container
from nearkin.files.atomic import replacing

# The only classes that a file can name, and the modules to import them from.
SAVABLE = {
    "Index": "search.index",
    "TableModel": "tables.model",
    "TableClassifier": "tables.estimators",
    "TableRegressor": "tables.estimators",
    "KNeighborsClassifier": "estimators.classification",
    "RadiusNeighborsClassifier": "estimators.classification",
    "KNeighborsRegressor": "estimators.regression",
    "RadiusNeighborsRegressor": "estimators.regression",
    "NearestNeighbors": "estimators.unsupervised",
    "KNeighborsTransformer": "estimators.unsupervised",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "KNNImputer": "estimators.imputer",
    "LocalOutlierFactor": "estimators.outliers",
    "KNeighborsClassifierCV": "estimators.tuning",
    "KNeighborsRegressorCV": "estimators.tuning",
}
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


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an index or a fitted model to one file. If that fails, a file already there stays whole."""
    if not hasattr(model, "export_state"):
        raise ValueError(f"only a nearkin index or model can be saved, not a {type(model).__name__}")
    arrays: dict[str, np.ndarray] = {}
    state = json.dumps(_encode(model, arrays), separators=(",", ":"))
    arrays["state"] = np.frombuffer(state.encode(), np.uint8)
    with replacing(path) as file:
        container.write_arrays(file, arrays)


def load(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    """Read what `save` wrote. With `mmap`, arrays stay in the file, where processes can share them."""
    saved = load_as_saved(path, mmap)
    # The command line saves a bare table model, which spares it the import of scikit-learn.
    return (
        import_module("nearkin.tables.estimators").wrap(saved)
        if type(saved).__name__ == "TableModel"
        else saved
    )


def load_as_saved(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    with open(path, "rb") as file:
        try:
            container.verify(file)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)} {error}") from None
        try:
            arrays = container.read_arrays(file, mmap)
            state = json.loads(arrays["state"].tobytes())
            return _decode({"object": state["object"]}, arrays)
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # The checksum shows only that the file is as its writer left it.
            raise ValueError(f"{os.fspath(path)} does not hold a valid nearkin model: {error!r}") from error


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Turn a value into JSON, in which every object is {kind: content}, and move its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"scalar": _encode_array(np.array([value]), arrays)}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode(list(item), arrays) for item in value.items()]}
    if isinstance(value, range) and len(value) <= _LONGEST_RANGE:
        return {"range": [value.start, value.stop, value.step]}
    if getattr(value, "format", None) == "csr":
        return {"csr": _encode([value.data, value.indices, value.indptr, value.shape], arrays)}
    if hasattr(value, "to_numpy") and hasattr(value, "shape"):  # Such as variances given as frame.var().
        return _encode_array(value.to_numpy(), arrays)
    for kind, (text_type, write, _) in _TEXTS.items():
        if isinstance(value, text_type):
            return {kind: write(value)}
    name = type(value).__name__
    if name in SAVABLE and type(value) is _savable(name):
        return {"object": [name, _encode(value.export_state(), arrays)]}
    what = "a callable" if callable(value) else f"a {name}"
    raise ValueError(
        f"cannot save a model that holds {what}, because a model file holds only data: {value!r}"
    )


def _encode_array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> Any:
    kind = array.dtype.kind
    if kind in "OT":
        return {"objects": [array.shape, _encode(array.ravel().tolist(), arrays)]}
    name = str(len(arrays))
    if kind in _STORED_AS:
        dtype = array.dtype.newbyteorder("<")
        arrays[name] = array.astype(dtype, copy=False).ravel().view(_STORED_AS[kind])
        return {"view": [name, dtype.str, array.shape]}
    if kind not in "biuf" or array.itemsize > 8:
        raise ValueError(f"cannot save an array of dtype {array.dtype}")
    arrays[name] = array
    return {"array": name}


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    [(kind, content)] = node.items()
    match kind, _decode(content, arrays):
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
            matrix = import_module("scipy.sparse").csr_array((values, columns, offsets), shape)
            matrix.check_format()
            return matrix
        case "object", [name, state] if name in SAVABLE:
            return _savable(name).from_state(state)
        case _, str(text) if kind in _TEXTS:
            return _TEXTS[kind][2](text)
    raise ValueError(f"unknown or malformed {kind}")


def _savable(name: str) -> Any:
    return getattr(import_module(f"nearkin.{SAVABLE[name]}"), name)
