"""Sources that one process reads, piece by piece, and the check that they stay put."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from itertools import chain
from typing import Any, Generic, NamedTuple

import numpy as np
from tqdm import tqdm

from skoutlier._core.lookup import fingerprints
from skoutlier._detectors.cells.source import Chunk, Part, Tally
from skoutlier.external._layout import Layout, Request
from skoutlier.external._pieces import as_piece, chunks_of, names_of


class Contents(NamedTuple):
    """What a pass has read, in whatever order."""

    n_rows: int = 0
    checksum: int = 0

    def plus(self, n_rows: int, checksum: int) -> "Contents":
        return Contents(self.n_rows + n_rows, (self.checksum + checksum) % 2**64)


class Audited(Generic[Part]):
    """A tally whose parts come with their ``Contents``."""

    def __init__(self, tally: Tally[Part], n_jobs: int | None) -> None:
        self._tally, self._n_jobs = tally, n_jobs
        self.contents = Contents()

    def add(self, chunk: Chunk) -> None:
        checksum = fingerprints(chunk.rows, self._n_jobs).sum(dtype=np.uint64)
        self.contents = self.contents.plus(len(chunk.rows), int(checksum))
        self._tally.add(chunk)

    def absorb(self, part: tuple[Part, Contents]) -> None:
        self._tally.absorb(part[0])
        self.contents = self.contents.plus(*part[1])

    def finish(self) -> tuple[Part, Contents]:
        return self._tally.finish(), self.contents


class ExternalSource:
    """What all sources outside memory share: a layout, and a record of the passes."""

    def __init__(self, layout: Layout, n_rows: int | None) -> None:
        self.layout, self.n_rows = layout, n_rows
        self.n_columns = len(layout.columns)
        self.n_passes = 0
        self._checksum: int | None = None

    def scan(self, start: Callable[[], Tally[Part]], purpose: str) -> Part:
        self.n_passes += 1
        part, contents = self._run(start, f"Pass {self.n_passes}: {purpose}")
        if self.n_rows not in (None, contents.n_rows):
            raise _changed(f"it had {self.n_rows:,} rows, and now {contents.n_rows:,}")
        if self._checksum not in (None, contents.checksum):
            raise _changed("it has as many rows as before, but other values")
        if not contents.n_rows:
            raise ValueError("The source has no rows.")
        self.n_rows, self._checksum = contents
        return part

    def _run(
        self, start: Callable[[], Tally[Part]], label: str
    ) -> tuple[Part, Contents]:
        raise NotImplementedError


def _changed(how: str) -> RuntimeError:
    return RuntimeError(
        f"The source changed between passes: {how}. It is read more than once, and "
        "must give the same rows each time: read a snapshot or a copy, and let a "
        "function start afresh at each call."
    )


class StreamSource(ExternalSource):
    """A source from ``read``, which yields its pieces anew at each call."""

    def __init__(
        self,
        read: Callable[[], Generator[Any, None, None]],
        layout: Layout,
        n_rows: int | None,
        n_jobs: int | None,
    ) -> None:
        super().__init__(layout, n_rows)
        self._read, self._n_jobs = read, n_jobs

    def _run(
        self, start: Callable[[], Tally[Part]], label: str
    ) -> tuple[Part, Contents]:
        tally = Audited(start(), self._n_jobs)
        # With disable=None, tqdm draws on a terminal only.
        bar = tqdm(
            desc=label, total=self.n_rows, unit=" rows", unit_scale=True, disable=None
        )
        with bar, closing(self._read()) as pieces:
            for piece in pieces:
                for chunk in chunks_of(piece, self.layout, tally.contents.n_rows):
                    tally.add(chunk)
                    bar.update(len(chunk.rows))
            return tally.finish()


def table_source(table: Any, request: Request, n_jobs: int | None) -> StreamSource:
    """Read a memory map, or any other table that can be sliced."""
    piece = as_piece(table)
    layout = request.resolve(*names_of(piece))
    return StreamSource(lambda: (p for p in [piece]), layout, len(piece), n_jobs)


def function_source(
    function: Callable[[], Iterable[Any]], request: Request, n_jobs: int | None
) -> StreamSource:
    """Read what a function yields. Its first piece tells the columns."""

    def call() -> Generator[Any, None, None]:
        return (piece for piece in map(as_piece, function()) if len(piece))

    begun = call()
    first = next(begun, None)
    if first is None:
        raise ValueError("The source has no rows.")
    names, ids = names_of(first)
    unfinished = [chain([first], begun)]  # The first pass goes on from this look.

    def read() -> Generator[Any, None, None]:
        pieces = unfinished.pop() if unfinished else call()
        for piece in pieces:
            if request.columns is None and set(names_of(piece)[0]) != set(names):
                raise ValueError(
                    f"The first chunk has the columns {names}, but a later one has "
                    f"{names_of(piece)[0]}."
                )
            yield piece

    return StreamSource(read, request.resolve(names, ids), None, n_jobs)
