"""Hand rows back in the kind of frame that the user brought."""

from contextlib import suppress
from typing import Any

import narwhals
import numpy as np

from nearkin.tables.table import Table, as_column


def row_labels(data: Any) -> Table | None:
    """The index of a pandas frame, one column for each level."""
    if not (hasattr(type(data), "columns") and hasattr(index := getattr(data, "index", None), "nlevels")):
        return None
    names = [f"{level} {'' if name is None else name}" for level, name in enumerate(index.names)]
    return Table(names, (as_column(index.get_level_values(level)) for level in range(index.nlevels)))


def frame_like(data: Any, rows: Table, positions: np.ndarray) -> Any:
    """`rows` in the library of `data`, or else in Arrow. In pandas, rows without labels go by `positions`."""
    backend = getattr(narwhals.from_native(data, pass_through=True), "implementation", None)
    if backend is None and hasattr(data, "iloc"):
        backend = narwhals.Implementation.PANDAS
    if backend is None:
        return rows.cells
    frame: Any = narwhals.from_arrow(rows.cells, backend=backend).to_native()
    if not backend.is_pandas():
        return frame
    if rows.labels is None:
        frame.index = positions
    else:
        levels = rows.labels.cells.to_pandas()
        names = [name.partition(" ")[2] or None for name in levels.columns]
        frame.index = levels.set_index(list(levels.columns)).index.set_names(names)
    # Arrow has one type for several of pandas', such as int64 and Int64.
    for name, dtype in data.dtypes.items() if data.ndim == 2 else ():
        if name in frame and frame[name].dtype != dtype:
            with suppress(TypeError, ValueError):
                cast, known = frame[name].astype(dtype), frame[name].notna()
                if cast.notna().equals(known) and cast[known].tolist() == frame[name][known].tolist():
                    frame[name] = cast
    return frame
