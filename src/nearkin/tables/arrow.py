"""Move between NumPy and Arrow. Arrow's own conversions import pandas, which is slow to load."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


def to_arrow(cells: Any) -> pa.Array:
    """One Arrow array from an Arrow or NumPy array or a list. Cells of mixed types become text."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if isinstance(cells, pa.Array):
        return cells.cast(TEXT) if cells.type in (pa.string(), pa.string_view(), pa.null()) else cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "OUST":
        return _from_typed(cells)
    cells = cells.tolist() if isinstance(cells, np.ndarray) else list(cells)
    if all(cell is None or isinstance(cell, str) for cell in cells):
        return _from_texts(cells)
    try:
        return to_arrow(pa.array(cells, from_pandas=True))
    except pa.ArrowException, OverflowError, TypeError:
        return _from_texts([None if cell is None else str(cell) for cell in cells])


def _from_typed(cells: np.ndarray) -> pa.Array:
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported: give the real and imaginary parts as two columns")
    if cells.dtype.kind == "b":
        return pa.Array.from_buffers(pa.bool_(), len(cells), [None, _bits(cells)])
    if cells.dtype.kind not in "iuf":
        return pa.array(cells, from_pandas=True)
    cells = np.array(cells, cells.dtype.newbyteorder("="), order="C")
    return pa.Array.from_buffers(pa.from_numpy_dtype(cells.dtype), len(cells), [None, pa.py_buffer(cells)])


def _from_texts(cells: list[str | None]) -> pa.Array:
    parts = [cell.encode(errors="replace") if cell else b"" for cell in cells]
    offsets = np.cumsum([0, *map(len, parts)], dtype=np.int64)
    filled = _bits(np.array([cell is not None for cell in cells], bool))
    return pa.Array.from_buffers(TEXT, len(cells), [filled, *map(pa.py_buffer, (offsets, b"".join(parts)))])


def _bits(mask: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def with_gaps(values: np.ndarray, gaps: np.ndarray, arrow_type: pa.DataType) -> pa.Array:
    """An Arrow array laid over `values`, with nulls at `gaps`."""
    return pa.Array.from_buffers(arrow_type, len(values), [_bits(~gaps), pa.py_buffer(values.copy())])


def to_numpy(cells: pa.Array, dtype: Any = np.float64, gap: Any = np.nan) -> np.ndarray:
    """A new NumPy array of numbers or booleans, with `gap` for each null."""
    stored = np.dtype(np.uint8 if dtype is bool else dtype)
    if len(cells) == 0:
        return np.empty(0, dtype)
    cells = cells.cast(pa.from_numpy_dtype(stored), safe=False)
    values = np.frombuffer(cells.buffers()[1], stored, len(cells), cells.offset * stored.itemsize).astype(
        dtype
    )
    if cells.null_count:
        values[to_numpy(cells.is_null(), bool)] = gap
    return values


def is_text(cells: pa.Array) -> bool:
    return bool(cells.type == TEXT)


def is_number(cells: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(is_kind(cells.type) for is_kind in kinds)


def as_text(cells: pa.Array) -> pa.Array:
    """Any column as text; NaN becomes null."""
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_floating(cells.type):
        numbers = to_numpy(cells, np.float32 if cells.type == pa.float32() else np.float64)
        gaps = np.isnan(numbers)
        # Arrow would write large whole numbers, such as codes, with an exponent.
        whole = (np.abs(numbers) < 2**53) & (numbers == np.rint(numbers))
        texts = with_gaps(np.where(whole, numbers, 0).astype(np.int64), ~whole, pa.int64()).cast(TEXT)
        if (gaps | whole).all():
            return texts
        return pc.coalesce(texts, with_gaps(numbers, gaps, pa.from_numpy_dtype(numbers.dtype)).cast(TEXT))
    try:
        return cells.cast(TEXT)
    except pa.ArrowException:
        return _from_texts([None if cell is None else str(cell) for cell in cells.to_pylist()])


def distinct(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each cell's position among the column's distinct texts (-1 for a null), and those texts."""
    encoded = pc.dictionary_encode(cells if pa.types.is_integer(cells.type) else as_text(cells))
    return to_numpy(encoded.indices, np.int64, -1), as_text(encoded.dictionary)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts hold the regular expression."""
    return to_numpy(pc.match_substring_regex(texts, pattern), bool, False)
