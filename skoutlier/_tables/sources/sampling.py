"""Keeping a bounded number of a source's rows: a fair sample, or the worst."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.sources.base import Source


class LowestRows:
    """Keeps the ``size`` rows with the lowest priorities. Of equal ones, the first win.

    Its result is the rows, in the order of the source, and their priorities.
    """

    def __init__(self, size: int, cutoff: float = np.inf) -> None:
        self._size, self._cutoff = size, cutoff
        self._parts: list[tuple[pd.DataFrame, Array]] = []

    def merge(self, result: tuple[pd.DataFrame, Array]) -> None:
        rows, priorities = result
        if len(kept := np.flatnonzero(priorities <= self._cutoff)):
            self._parts.append((rows.take(kept), priorities[kept]))
        if sum(len(rows) for rows, _ in self._parts) > 2 * self._size:
            self._parts = [self.finish()]
            self._cutoff = np.nextafter(self._parts[0][1].max(), -np.inf)

    def finish(self) -> tuple[pd.DataFrame, Array]:
        if not self._parts:
            return pd.DataFrame(), np.empty(0)
        frames, parts = zip(*self._parts, strict=True)
        priorities = np.concatenate(parts)
        kept = np.sort(priorities.argsort(kind="stable")[: self._size])
        return join_rows(frames).take(kept), priorities[kept]


class _RandomSampler(LowestRows):
    """Gives each row a random priority, which depends on the seed and its id alone."""

    def __init__(self, size: int, cutoff: float, seed: int) -> None:
        super().__init__(size, cutoff)
        self._seed = seed

    def add(self, chunk: pd.DataFrame) -> None:
        bits = np.random.PCG64(self._seed).advance(int(chunk.index[0]))
        self.merge((chunk, np.random.Generator(bits).random(len(chunk))))


def sample_rows(source: Source, size: int, seed: int = 0) -> pd.DataFrame:
    """Draw ``size`` rows, or all if there are fewer, indexed by their positions."""
    # Priorities are uniform, so the highest in the sample is near size / n_rows. Rows
    # ten standard deviations above that are dropped at once, and stay on their worker.
    n_rows = source.expected_rows()
    cutoff = (size + 10 * size**0.5 + 50) / n_rows if n_rows else 1.0
    sampler = partial(_RandomSampler, size, cutoff, seed)
    rows, _ = source.scan(sampler, "drawing a sample")
    return rows.set_axis(source.positions(rows.index.to_numpy()))


def join_rows(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack rows of several chunks. A categorical column stays one, whatever each held."""
    rows = pd.concat(frames)
    for name in frames[0].select_dtypes("category"):
        rows[name] = rows[name].astype("category")
    return rows


def row_names(rows: pd.DataFrame, key: Any) -> pd.Index:
    """Return the key's values as an index, or without a key the rows' own index."""
    if key is None:
        return rows.index
    # pandas would turn integers beside a null into floats, and round large ones.
    names = pd.Index(rows[key], rows[key].dtype, name=key)
    return names if names.hasnans else names.infer_objects()
