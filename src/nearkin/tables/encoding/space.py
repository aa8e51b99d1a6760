"""A frozen encoding from variables to the vectors that are searched."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from nearkin.search.arrays import Matrix
from nearkin.tables.encoding.blocks import Block, Lookup, OneHot

_CHUNK = 2**15


def _dense(coordinates: Matrix) -> np.ndarray:
    return coordinates if isinstance(coordinates, np.ndarray) else coordinates.toarray()


@dataclass(frozen=True, eq=False)
class Space:
    """Each `own` block has axes to itself. The `shared` blocks add up, along the learned directions."""

    own: list[Block]
    shared: list[Block] = field(default_factory=list)
    trend: list[Block] = field(default_factory=list)  # For regression: they add up to a rough prediction.
    novel: list[Lookup] = field(default_factory=list)  # They tell apart categories that came after learning.
    learned: bool = False
    sparse: bool = False
    projection: np.ndarray | None = None
    noise: float = 1.0  # A row's own variance, as the kriging that shaped a learned space found it.

    @property
    def live_variables(self) -> set[int]:
        """Those that can change a vector or the trend."""
        return {block.variable for block in (*self.own, *self.shared, *self.trend, *self.novel)}

    def encode(self, values: np.ndarray) -> Matrix:
        """The rows' vectors: an array, or a sparse one where categories make it very wide."""
        if self.sparse:
            wide = hstack([csr_array(block(values)) for block in self.own], format="csr")
            return wide if self.projection is None else wide @ self.projection
        parts = [self._encode(values[start : start + _CHUNK]) for start in range(0, len(values) or 1, _CHUNK)]
        return np.concatenate(parts)

    def _encode(self, values: np.ndarray) -> np.ndarray:
        parts = [_dense(block(values)) for block in self.own]
        if self.shared:
            parts.append(sum(block(values) for block in self.shared))  # type: ignore[arg-type]
        parts = parts or [np.zeros((len(values), 1))]
        if self.projection is not None:
            # Unlike a matrix product, this rounds a row the same in any batch.
            parts = [np.einsum("ij,jk->ik", np.ascontiguousarray(np.hstack(parts)), self.projection)]
        parts += [block(values) for block in self.novel]
        return np.hstack(parts, dtype=np.float32 if self.learned else np.float64)

    def trend_of(self, values: np.ndarray) -> np.ndarray:
        return sum((block(values)[:, 0] for block in self.trend), np.zeros(len(values)))

    def gaps(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        """How much each variable adds to the distance between paired rows."""
        gaps, along = np.zeros(these.shape), np.zeros(these.shape)
        for block in (*self.own, *self.novel):
            gaps[:, block.variable] += np.nan_to_num(abs(block(these) - block(those)).sum(axis=1))
        net: Any = np.zeros((len(these), 1))
        for block in self.shared:
            step = block(these) - block(those)
            along[:, block.variable] += np.abs(step).sum(axis=1)
            net = net + step
        # Steps along a direction partly cancel, so the columns share what is left of them.
        left = np.abs(net).sum(axis=1) / np.maximum(along.sum(axis=1), 1e-300)
        return gaps + along * left[:, None]

    def typical_gaps(self, values: np.ndarray) -> np.ndarray:
        """How much each variable adds to the distance between two rows, on average. `values` are shuffled."""
        these = values[: min(2000, 1 + 500_000 // values.shape[1])]
        others = (np.roll(these, 1 + len(these) * step // 5, axis=0) for step in range(5))
        if these.size > 100_000:  # One at a time takes less memory, and all at once less time.
            return np.mean([self.gaps(these, those).mean(axis=0) for those in others], axis=0)
        return self.gaps(np.tile(these, (5, 1)), np.concatenate(list(others))).mean(axis=0)

    def grown(self, position: int, known: int, new: list[str], size: float) -> tuple[Space, bool]:
        """With room for a category's `new` levels after the `known`, and whether stored vectors change."""
        for at, block in enumerate(self.own):
            if isinstance(block, OneHot) and block.variable == position and self.projection is None:
                wider = block._replace(levels=known + len(new))
                return replace(self, own=[*self.own[:at], wider, *self.own[at + 1 :]]), True
        if size == 0 or any(isinstance(block, OneHot) for block in self.own):
            return self, False
        novel = {block.variable: block for block in self.novel}
        table = novel[position].table[:-2] if position in novel else np.zeros((known, 4))
        # A place drawn from the name does not depend on the order in which categories arrive.
        draws = [np.random.default_rng(zlib.crc32(key.encode())).normal(size=4) for key in new]
        places = [size * draw / np.abs(draw).sum() for draw in draws]
        grown = novel | {position: Lookup(position, np.vstack([table, *places, np.zeros((2, 4))]))}
        return replace(self, novel=list(grown.values())), position not in novel
