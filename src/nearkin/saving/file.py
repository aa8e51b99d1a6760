"""Save and load indexes and models, as arrays and JSON. Nothing in a file is ever run."""

import json
import os
from typing import Any

import numpy as np

from nearkin.files.atomic import replacing
from nearkin.saving import container, schemas
from nearkin.saving.values import decode, encode
lazy from nearkin.saving import migrations
lazy from nearkin.tables.estimators import wrap


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an index or a fitted model to one file. If that fails, a file already there stays whole."""
    if schemas.name_of(model) is None or not (hasattr(model, "export_state") or hasattr(model, "predict")):
        raise ValueError(f"only a nearkin index or model can be saved, not a {type(model).__name__}")
    arrays: dict[str, np.ndarray] = {}
    state = json.dumps(encode(model, arrays), separators=(",", ":"))
    arrays["state"] = np.frombuffer(state.encode(), np.uint8)
    with replacing(path) as file:
        container.write_arrays(file, arrays)


def load(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    """Read what `save` wrote. With `mmap`, arrays stay in the file, where processes can share them."""
    saved = load_as_saved(path, mmap)
    # The command line saves a bare table model, which spares it the import of scikit-learn.
    return wrap(saved) if schemas.name_of(saved) == "TableModel" else saved


def load_as_saved(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    with open(path, "rb") as file:
        try:
            version = container.verify(file)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)} {error}") from None
        try:
            arrays = container.read_arrays(file, mmap)
            state = json.loads(arrays["state"].tobytes())
            build = schemas.build if version == container.VERSION else migrations.build_from_format_1
            return decode({"object": state["object"]}, arrays, build)
        except MemoryError, ImportError:
            raise
        except Exception as error:  # The checksum shows only that the file is as its writer left it.
            raise ValueError(f"{os.fspath(path)} does not hold a valid nearkin model: {error!r}") from error
