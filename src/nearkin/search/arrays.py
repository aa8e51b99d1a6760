"""Check users' matrices, and bring them into the few forms that kernels read."""

import math
import mmap
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
lazy import scipy.sparse

from nearkin.search.threads import map_chunks

# A C-ordered NumPy array, or a SciPy CSR array of float64 with sorted, distinct columns. SciPy has no types.
type Matrix = np.ndarray | scipy.sparse.csr_array
type MatrixLike = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix

_SWAPPED = (
    "a latitude must lie within ±π/2 radians. The columns may be swapped: haversine takes latitude first, "
    "then longitude"
)
_PIECE_BYTES = 1 << 19


class Domain(NamedTuple):
    """The values that a metric accepts."""

    lowest: float = -sys.float_info.max
    highest: float = sys.float_info.max
    allows_nan: bool = False
    keeps_integers: bool = False  # whether to refuse integers that float64 would round
    hint: str = ""  # for a finite value that is refused
    has_latitudes: bool = False  # whether the first column must lie within ±π/2


FINITE = Domain()


@dataclass(eq=False)
class BadValueError(ValueError):
    """A value that the metric does not accept. Whoever cut the rows from a larger array corrects `row`."""

    name: str
    what: str
    row: int | str
    column: int
    hint: str

    def __str__(self) -> str:
        return f"{self.name} contains {self.what} at row {self.row}, column {self.column}: {self.hint}"


def is_sparse(matrix: object) -> TypeGuard[scipy.sparse.csr_array]:
    # Whoever holds a sparse matrix has imported SciPy; everyone else is spared the wait.
    return "scipy.sparse" in sys.modules and scipy.sparse.issparse(matrix)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line, since a vector load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def _unnested(column: np.ndarray) -> np.ndarray:
    """A column that has a list in each cell, as the matrix of those lists. Any other, as it is."""
    cells = column.ravel().tolist()
    lengths = [len(cell) if isinstance(cell, list | tuple | np.ndarray) else -1 for cell in cells]
    if max(lengths) < 0:
        return column
    usual = next(length for length in lengths if length >= 0)
    for row, length in enumerate(lengths):
        if length != usual:
            raise ValueError(f"row {row} has {length if length >= 0 else 'no list of'} values, not {usual}")
    return np.array(cells)


def to_dense(values: MatrixLike, name: str) -> np.ndarray:
    """Any array-like as a NumPy array of real numbers, without a copy where possible."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = values.toarray() if is_sparse(values) else np.asarray(values)
        if array.dtype.kind == "O" and array.size and array.shape[1:] in ((), (1,)):
            array = _unnested(array)
        if array.dtype.kind == "O":
            if "pandas" in sys.modules:  # Its nullable columns mark a gap with NA, which is no number.
                array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be rows of numbers, all equally long: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold real numbers, not {array.dtype}; the table models take text and dates"
        )
    return array


@cache
def _stored_dtype(dtype: np.dtype) -> np.dtype:
    size = min(max(dtype.itemsize, 4), 8) if dtype.kind == "f" else dtype.itemsize
    return dtype if size == dtype.itemsize and dtype.isnative else np.dtype(f"{dtype.kind}{size}")


def is_read_only_map(array: np.ndarray) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap) and memoryview(owner).readonly


def _has_no_bad_float(values: np.ndarray, domain: Domain) -> bool:
    if values.size < 4096 and math.isfinite(np.vdot(values, values)):  # the quickest test of a few values
        return True
    return not np.isinf(values).any() if domain.allows_nan else bool(np.isfinite(values).all())


def _first_outside(values: np.ndarray, domain: Domain) -> int | None:
    """The flat position of the first value that the metric does not accept."""
    lowest, highest = domain[:2]
    if domain.keeps_integers and values.dtype.itemsize == 8 and values.dtype.kind != "f":
        lowest, highest = 1 - 2**53, 2**53 - 1
    if lowest > FINITE.lowest:
        if values.size == 0 or lowest <= values.min().item() <= values.max().item() <= highest:
            return None
    elif values.dtype.kind != "f" or _has_no_bad_float(values, domain):
        return None
    wide = values.astype(np.float64).ravel()
    return int(((wide >= lowest) & (wide <= highest) | (np.isnan(wide) & domain.allows_nan)).argmin())


def _refuse(name: str, value: float, row: int, column: int, domain: Domain) -> ValueError:
    what, hint = str(value), domain.hint
    if math.isnan(value):
        what, hint = "NaN", "fill or drop the gaps, or use metric='nan_euclidean'"
    elif math.isinf(value):
        what, hint = "infinity", "distances need finite numbers"
    return BadValueError(name, what, row, column, hint)


def past_the_poles(rows: np.ndarray) -> np.ndarray:
    return np.abs(rows[:, 0]) > math.pi / 2 + 1e-6  # float32 rounds π/2 up.


def _check_piece(piece: np.ndarray, name: str, domain: Domain, first_row: int) -> None:
    if (position := _first_outside(piece, domain)) is not None:
        row, column = divmod(position, piece.shape[1])
        raise _refuse(name, piece[row, column].item(), first_row + row, column, domain)
    if domain.has_latitudes and (is_beyond := past_the_poles(piece)).any():
        row = int(is_beyond.argmax())
        raise BadValueError(name, str(piece[row, 0]), first_row + row, 0, _SWAPPED)


def checked_dense(
    array: np.ndarray, name: str, domain: Domain, threads: int, *, own: bool, first_row: int = 0
) -> np.ndarray:
    """Check every value. With `own`, the result shares no memory that the caller could change."""
    dtype = _stored_dtype(array.dtype)
    is_usable = array.flags.c_contiguous and array.flags.aligned
    must_copy = not is_usable or dtype != array.dtype or (own and not is_read_only_map(array))
    if array.nbytes <= _PIECE_BYTES:
        result = array.astype(dtype, order="C") if must_copy else array
        _check_piece(result, name, domain, first_row)
        return result
    result = np.empty(array.shape, dtype) if must_copy else array
    step = max(1, _PIECE_BYTES // (array.shape[1] * dtype.itemsize))

    def copy_and_check(start: int, stop: int) -> None:
        # Piece by piece, so that the check finds the copy still in the cache.
        for first in range(start, stop, step):
            piece = result[first : min(first + step, stop)]
            if must_copy:
                piece[...] = array[first : first + len(piece)]
            _check_piece(piece, name, domain, first_row + first)

    map_chunks(copy_and_check, len(array), 8 * step, threads)
    return result


def checked_sparse(values: Matrix, name: str, domain: Domain) -> Matrix:
    """A private CSR copy, without stored zeros or repeated entries."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}")
    if values.shape[1] >= 2**31:
        raise ValueError(f"{name} has {values.shape[1]:,} columns; the limit is {2**31 - 1:,}")
    matrix = scipy.sparse.csr_array(values, dtype=np.float64, copy=True)
    matrix.check_format()
    if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this check if the last entry is 0.
        raise ValueError(f"{name} is a damaged sparse matrix: its rows do not start in order")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if (position := _first_outside(matrix.data, domain)) is not None:
        row = int(np.searchsorted(matrix.indptr, position, side="right")) - 1
        raise _refuse(name, matrix.data[position].item(), row, int(matrix.indices[position]), domain)
    return matrix


def stack(matrices: Sequence[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if is_sparse(matrices[0]):
        return scipy.sparse.vstack(matrices, format="csr")
    return np.concatenate(matrices)
