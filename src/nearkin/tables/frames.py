"""Hand rows back in the kind of frame that the user brought."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import narwhals

from nearkin.tables import arrow
from nearkin.tables.table import Table, as_column, is_named, is_one_row

type Fills = dict[str, tuple[np.ndarray, pa.Array]]  # By column: some rows, and the cells to put there.


def row_labels(data: Any) -> Table | None:
    """The index of a pandas frame, one column for each level."""
    if not (hasattr(data, "iloc") and data.ndim == 2):
        return None
    index = data.index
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


def with_fills(table: Table, fills: Fills) -> Table:
    """`table` with those cells put in. Every column keeps its type, unless it was wholly empty."""

    def filled(own: pa.Array, rows: np.ndarray, cells: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(own.type):
            texts = arrow.as_text(cells).cast(own.dictionary.type)
            levels = pa.concat_arrays([own.dictionary, texts]).unique()
            codes = pc.index_in(filled(own.dictionary_decode(), rows, texts), levels)
            return pa.DictionaryArray.from_arrays(
                codes.cast(own.type.index_type), levels, ordered=own.type.ordered
            )
        own = pa.nulls(len(own), cells.type) if own.null_count == len(own) and arrow.is_text(own) else own
        positions = np.arange(len(own))
        positions[rows] = len(own) + np.arange(len(rows))
        return pa.concat_arrays([own, _as_type(cells, own.type)]).take(arrow.to_arrow(positions))

    columns = [filled(table[n], *fills[n]) if n in fills else table[n] for n in table.names]
    return Table(table.names, columns, table.lines, table.spelling)


def _as_type(cells: pa.Array, wanted: pa.DataType) -> pa.Array:
    if wanted == arrow.TEXT:
        return arrow.as_text(cells)
    if pa.types.is_integer(wanted) and pa.types.is_floating(cells.type):
        cells = pc.round(cells)
    return cells.cast(wanted, safe=False)


def with_cells(data: Any, table: Table, fills: Fills) -> Any:
    """A copy of `data`, which `table` was made from, with those cells put in and all others as they were."""
    positions = {name: position for position, name in enumerate(table.names)}
    if isinstance(data, Table):
        return with_fills(table, fills)
    if isinstance(data, pa.Table | pa.RecordBatch):
        for name, cells in zip(
            fills, with_fills(table, fills).select(list(fills)).cells.columns, strict=True
        ):
            own = data.schema.field(name)
            own = own.with_type(cells.type) if own.type == pa.null() else own
            data = data.set_column(positions[name], own, cells.combine_chunks().cast(own.type))
        return data
    if hasattr(type(data), "columns") and not hasattr(data, "iloc"):
        frame = narwhals.from_native(data).lazy().collect()
        filled = narwhals.from_arrow(
            with_fills(table, fills).select(list(fills)).cells, backend=frame.implementation
        )
        kept = {name: frame.schema[name] for name in fills if frame.schema[name] != narwhals.Unknown}
        return frame.with_columns(filled[n].cast(kept.get(n, filled[n].dtype)) for n in fills).to_native()
    result: Any = copy.deepcopy(
        data if is_named(data) else np.array(data, None if hasattr(data, "dtype") else object)
    )
    for name, (rows, cells) in fills.items():
        values = cells.to_pylist()
        if not hasattr(result, "iloc"):
            result = _put(result, name, positions[name], rows, values)
        elif result.ndim == 1:
            result.iloc[positions[name]] = values[0]
        else:
            result.isetitem(positions[name], _pandas_with(result.iloc[:, positions[name]], rows, values))
    return result


def _pandas_with(series: Any, rows: np.ndarray, values: list[Any]) -> Any:
    if hasattr(series, "cat"):
        series = series.cat.add_categories(
            [each for each in dict.fromkeys(values) if each not in series.cat.categories]
        )
    filled = series.copy()
    try:
        filled.iloc[rows] = type(series)(values, dtype=series.dtype).array
    except TypeError, ValueError:  # A column that is wholly empty may have come as floats.
        (filled := series.astype(object)).iloc[rows] = values
    return filled


def _put(data: Any, name: str, position: int, rows: np.ndarray, values: list[Any]) -> Any:
    """Into an array, records, one record or a dict of columns."""
    if isinstance(data, np.ndarray):
        data[rows, position] = np.fromiter(values, object, len(values))
        return data
    pairs = zip(rows.tolist(), values, strict=True)
    if isinstance(data, list):
        for row, value in pairs:
            data[row] = {**data[row], name: value}
        return data
    key = list(data)[position]
    if is_one_row(data):
        return {**data, key: values[0]}
    cells = list(data[key])
    for row, value in pairs:
        cells[row] = value
    return {**data, key: cells}
