"""Texts as sets of hashed grams, and those sets as sparse rows in which rare grams weigh most."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.sparse import csr_array

from nearkin.kernels.models import grams as kernels
from nearkin.kernels.models.grams import BUCKETS


class Sets(NamedTuple):
    """Set i holds grams[starts[i]:starts[i + 1]]. Odd grams are words or tags, and even ones letters."""

    starts: np.ndarray
    grams: np.ndarray


class Rows(NamedTuple):
    """Sparse rows, with their entries laid out as in `Sets`."""

    starts: np.ndarray
    slots: np.ndarray
    values: np.ndarray

    @classmethod
    def stacked(cls, parts: Sequence[Rows]) -> Self:
        sizes, slots, values = zip(*((np.diff(starts), *rest) for starts, *rest in parts), strict=True)
        return cls(
            np.append(0, np.concatenate(sizes).cumsum()), np.concatenate(slots), np.concatenate(values)
        )

    def times(self, table: np.ndarray) -> np.ndarray:
        """Unlike a library's product, this rounds a row the same in any batch."""
        sums = np.zeros((len(self.starts) - 1, table.shape[1]), np.float32)
        kernels.multiply(*self, np.require(table, np.float32, ["C", "W"]), sums)
        return sums

    def matrix(self, width: int) -> csr_array:
        # With wider offsets, SciPy would widen the slots too.
        starts = self.starts.astype(np.int32 if len(self.slots) < 2**31 else np.int64)
        return csr_array((self.values, self.slots, starts), (len(starts) - 1, width))


def _buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the texts, and the bytes that they point into."""
    _, offsets, content = texts.buffers()
    if len(texts) == 0:
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    return np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset), np.frombuffer(
        content, np.uint8
    )


def in_batches(texts: pa.Array, size: int = 1 << 18) -> list[pa.Array]:
    """Runs of texts of about `size` bytes, since grams take far more room than their text."""
    offsets = _buffers(texts)[0]
    firsts = np.unique((offsets[:-1] + np.arange(len(texts))) // size, return_index=True)[1].tolist() or [0]
    return [texts[first:last] for first, last in zip(firsts, [*firsts[1:], len(texts)], strict=True)]


def cut(texts: pa.Array, shortest: int, longest: int, *, phrases: bool) -> Sets:
    """Words, and their runs of `shortest` to `longest` letters, whatever their case and accents."""
    offsets, content = (each.copy() for each in _buffers(pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))))
    starts = np.empty(len(offsets), np.int64)
    grams = np.empty(kernels.GRAMS_PER_BYTE * (len(content) + len(offsets)), np.int32)
    seen = np.zeros(BUCKETS // 8, np.uint8)
    kernels.cut_grams(content, offsets, shortest, longest, phrases, seen, starts, grams)
    return Sets(starts, grams[: starts[-1]].copy())


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A slot for each known gram, commonest first. One more slot is for all the others."""

    grams: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        # The kernels check no bounds.
        if self.weights.shape != (len(self.grams) + 1,):
            raise ValueError("a column's vocabulary is malformed")

    @classmethod
    def of(cls, parts: Iterable[Sets], most: int = BUCKETS, word_weight: float = 1) -> Self:
        """The `most` commonest grams, weighed by their inverse document frequency."""
        counts, total = np.zeros(BUCKETS, np.int64), 0
        for part in parts:
            np.add.at(counts, part.grams, 1)
            total += len(part.starts) - 1
        grams = np.flatnonzero(counts)
        grams = grams[np.argsort(-counts[grams], kind="stable")[:most]]
        weights = 1 + np.log((1 + total) / (1 + np.append(counts[grams], 1)))
        weights[:-1][grams & 1 == 1] *= word_weight
        return cls(grams.astype(np.int32), weights.astype(np.float32))

    @cached_property
    def _slot_of(self) -> np.ndarray:
        slots = np.full(BUCKETS, len(self.grams), np.int32)
        slots[self.grams] = np.arange(len(self.grams))
        return slots

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {"grams": self.grams, "weights": self.weights}

    def rows(self, sets: Sets) -> Rows:
        """Rows of length 1. They take over the room of `sets`."""
        values = np.empty(len(sets.grams), np.float32)
        kernels.weigh(*sets, self._slot_of, np.require(self.weights, np.float32, ["C", "W"]), values)
        return Rows(*sets, values)
