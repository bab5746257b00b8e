"""What the passes ask of a source of rows, and the source that an array is."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from skoutlier._core.types import Array

Part = TypeVar("Part")


class Chunk(NamedTuple):
    """Some consecutive rows. A tally copies what it keeps of them."""

    #: Finite, C-ordered float64.
    rows: Array
    #: Gives the user's view of the rows at some positions: keys, names and types.
    records: Callable[[Array], Any] | None = None


class Tally(Protocol[Part]):
    """The running state of one pass.

    One tally may be given every chunk. On a cluster each partition has its own, and
    further ones absorb the finished parts, in the order of their rows. A part is
    never changed, since a task may run twice.
    """

    def add(self, chunk: Chunk) -> None: ...

    def absorb(self, part: Part) -> None: ...

    def finish(self) -> Part: ...


class Source(Protocol):
    """Rows that can be read again and again."""

    #: None until a pass has counted them, unless the source knows.
    n_rows: int | None
    n_columns: int

    def scan(self, start: Callable[[], Tally[Part]], purpose: str) -> Part:
        """Run one pass, with tallies that ``start`` makes."""


def chunk_length(n_columns: int) -> int:
    """The number of rows in a chunk: 8 MB, which stay in cache between steps."""
    return max(64, 2**20 // n_columns)


def blocks_of(X: Array) -> Iterator[Array]:
    """Cut an array into the rows of chunks."""
    length = chunk_length(X.shape[1])
    for start in range(0, len(X), length):
        yield np.ascontiguousarray(X[start : start + length], np.float64)


class ArraySource:
    """Validated rows in memory."""

    n_rows: int | None

    def __init__(self, X: Array) -> None:
        self._X = X
        self.n_rows, self.n_columns = X.shape

    def scan(self, start: Callable[[], Tally[Part]], purpose: str) -> Part:
        tally = start()
        for rows in blocks_of(self._X):
            tally.add(Chunk(rows))
        return tally.finish()
