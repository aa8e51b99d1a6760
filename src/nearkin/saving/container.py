"""Named arrays in one checksummed file, in the safetensors layout.

The layout is written here because the safetensors package neither checksums a file nor returns memory maps.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

VERSION = 2
_OPENING = '{"__metadata__":{"format":"nearkin","version":"%d","sha256":"'
_ANY_OPENING = re.compile(re.escape(_OPENING).replace("%d", r"(\d{1,9})").encode())
_DIGEST_LENGTH = 64
_CHUNK_BYTES = 2**22
_DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in {"i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8)}.items()
    for size in sizes
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def write_arrays(file: BinaryIO, arrays: dict[str, np.ndarray]) -> None:
    # The layout allows no gaps, so putting the widest items first is what keeps every array aligned.
    arrays = dict(sorted(arrays.items(), key=lambda item: -item[1].itemsize))
    entries, end = {}, 0
    for name, array in arrays.items():
        dtype = _DTYPE_NAMES[array.dtype.newbyteorder("<")]
        entries[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [end, end + array.nbytes]}
        end += array.nbytes
    opening = (_OPENING % VERSION).encode()
    listing = b'"},' + json.dumps(entries, separators=(",", ":"))[1:].encode()
    listing += b" " * (-(8 + len(opening) + _DIGEST_LENGTH + len(listing)) % 64)
    before = (len(opening) + _DIGEST_LENGTH + len(listing)).to_bytes(8, "little") + opening
    digest = hashlib.sha256(before + listing)
    # The checksum comes first, so that a pipe, which cannot be rewound, can take the file too.
    for array in arrays.values():
        for chunk in _chunks(array):
            digest.update(chunk)
    file.write(before + digest.hexdigest().encode() + listing)
    for array in arrays.values():
        for chunk in _chunks(array):
            file.write(chunk)


def _chunks(array: np.ndarray) -> Iterator[bytes]:
    """The array's bytes, little-endian and row by row, without ever copying it whole."""
    array = np.atleast_1d(array)
    step = 1 + _CHUNK_BYTES * len(array) // max(1, array.nbytes)
    for start in range(0, len(array), step):
        yield array[start : start + step].astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def verify(file: Any) -> int:
    """Its version. Raises ValueError, with the rest of a sentence, unless the file is ours and whole."""
    start = file.read(128)
    opening = _ANY_OPENING.match(start, 8)
    if opening is None:
        raise ValueError("is not a nearkin file, or its start is damaged")
    file.seek(opening.end())
    expected = file.read(_DIGEST_LENGTH)
    digest = hashlib.file_digest(file, lambda: hashlib.sha256(start[: opening.end()]))
    if digest.hexdigest().encode() != expected:
        raise ValueError("is damaged: its checksum does not match, so it was truncated or altered")
    if int(opening[1]) > VERSION:
        raise ValueError(
            f"has format version {int(opening[1])}, newer than the {VERSION} known here: upgrade nearkin"
        )
    return int(opening[1])


def read_arrays(file: Any, mmap: bool) -> dict[str, np.ndarray]:
    size = file.seek(0, 2)
    file.seek(0)
    start = 8 + int.from_bytes(file.read(8), "little")
    entries = json.loads(file.read(min(start, size) - 8))
    del entries["__metadata__"]
    whole = np.memmap(file, mode="r") if mmap else None
    arrays, last = {}, start
    for name, entry in entries.items():
        dtype, shape = _DTYPES[entry["dtype"]], entry["shape"]
        count = math.prod(map(int, shape))
        first, last = last, last + count * dtype.itemsize
        in_place = entry["data_offsets"] == [first - start, last - start] and first % dtype.itemsize == 0
        if not (in_place and first <= last <= size):
            raise ValueError(f"array {name} is out of place")
        file.seek(first)
        flat = np.empty(count, dtype) if whole is None else whole[first:last].view(dtype)
        if whole is None:
            file.readinto(flat.view(np.uint8))
        arrays[name] = flat.reshape(shape)
    return arrays
