"""Save and load indexes and models, as arrays and JSON. Nothing in a file is ever run."""

import io
import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from nearkin.files.atomic import replacing
from nearkin.saving import container, schemas
from nearkin.saving.values import decode, encode
lazy from nearkin.saving import migrations
lazy from nearkin.tables.estimators import wrap


def _named_or_open(path: Any, method: str, opener: Callable[[Any], Any]) -> AbstractContextManager[BinaryIO]:
    if isinstance(path, str | os.PathLike):
        return opener(path)
    if not hasattr(path, method) or isinstance(path, io.TextIOBase):
        raise TypeError(f"path must be a file's name or a file opened to {method} bytes, not {path!r}")
    return nullcontext(path)


def save(model: Any, path: str | os.PathLike[str] | BinaryIO) -> None:
    """Write an index or a fitted `model` to `path`: a file's name, or a file opened for writing bytes.

    If that fails, a file of that name stays whole.
    """
    if schemas.name_of(model) is None or not (hasattr(model, "export_state") or hasattr(model, "predict")):
        raise ValueError(f"only a nearkin index or model can be saved, not a {type(model).__name__}")
    arrays: dict[str, np.ndarray] = {}
    state = json.dumps(encode(model, arrays), separators=(",", ":"))
    arrays["state"] = np.frombuffer(state.encode(), np.uint8)
    with _named_or_open(path, "write", replacing) as file:
        container.write_arrays(file, arrays)


def load(path: str | os.PathLike[str] | BinaryIO, mmap: bool = False) -> Any:
    """Read what `save` wrote, from `path`: a file's name, or a file opened for reading bytes.

    With `mmap`, arrays stay in the named file, where processes can share them.
    """
    saved = load_as_saved(path, mmap)
    # The command line saves a bare table model, which spares it the import of scikit-learn.
    return wrap(saved) if schemas.name_of(saved) == "TableModel" else saved


def load_as_saved(path: str | os.PathLike[str] | BinaryIO, mmap: bool = False) -> Any:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else "the file"
    with _named_or_open(path, "read", partial(open, mode="rb")) as file:
        if file is path:
            if mmap:
                raise ValueError("mmap needs the name of a file as path, not an open one")
            file = io.BufferedReader(io.BytesIO(file.read()))
        try:
            version = container.verify(file)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        try:
            arrays = container.read_arrays(file, mmap)
            state = json.loads(arrays["state"].tobytes())
            build = schemas.build if version == container.VERSION else migrations.build_from_format_1
            return decode({"object": state["object"]}, arrays, build)
        except MemoryError, ImportError:
            raise
        except Exception as error:  # The checksum shows only that the file is as its writer left it.
            raise ValueError(f"{name} does not hold a valid nearkin model: {error!r}") from error
