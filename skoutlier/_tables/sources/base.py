"""What all sources share, and the source that one process reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from skoutlier._core.chunks import Accumulator, Result
from skoutlier._core.types import Array
from skoutlier._tables.sources.layout import Layout
from skoutlier._tables.sources.lines import BrokenLine, PassedOver

#: A row's id is its position in its partition, plus this for each partition before.
#: So a partition can name its rows without knowing how long the others are.
PARTITION_STRIDE = 2**40
#: New values for some cells, by row position and column. None or "" empties a cell.
Changes = Mapping[tuple[int, Hashable], Any]


class Source(ABC):
    """Rows that can be read again and again.

    A chunk is a DataFrame of ``layout.needed``, indexed by a range of row ids.
    """

    def __init__(self, layout: Layout, n_rows: int | None) -> None:
        self.layout = layout
        #: None until a pass has counted the rows, unless the source knows.
        self.n_rows = n_rows
        self.n_passes = 0
        #: What to call it: a file's name, a database's table, or "standard input".
        self.name = "the table"
        #: In the order of the rows. During a pass, at least those of the chunks so far.
        self.broken_lines: list[BrokenLine] = []
        #: Whole after the first pass, as are the notes.
        self.passed_over: list[PassedOver] = []
        #: Sentences on how the source was read, and on what was passed over.
        self.notes: list[str] = []

    def scan(self, start: Callable[[], Accumulator[Result]], purpose: str) -> Result:
        """Run one pass, with accumulators that ``start`` makes."""
        self.n_passes += 1
        result, lengths = self._run(start, f"Pass {self.n_passes}: {purpose}")
        n_rows = sum(lengths)
        if self.n_rows not in (None, n_rows):
            raise changed(f"it had {self.n_rows:,} rows, and now {n_rows:,}")
        if not n_rows:
            raise ValueError("The source has no rows.")
        self.n_rows, self._first_rows = n_rows, np.cumsum([0, *lengths])
        return result

    def positions(self, ids: Array) -> Array:
        """Turn row ids of the last pass into positions in the whole source."""
        return self._first_rows[ids // PARTITION_STRIDE] + ids % PARTITION_STRIDE

    def expected_rows(self) -> int | None:
        """Return the number of rows, if it is known or worth counting in advance."""
        return self.n_rows

    @abstractmethod
    def _run(
        self, start: Callable[[], Accumulator[Result]], label: str
    ) -> tuple[Result, list[int]]:
        """Return a pass's result, and the number of rows in each partition."""


class StreamSource(Source):
    """One partition, whose chunks ``read`` yields anew at each call."""

    def __init__(
        self,
        read: Callable[[], Generator[pd.DataFrame, None, None]],
        layout: Layout,
        n_rows: int | None = None,
    ) -> None:
        super().__init__(layout, n_rows)
        self._read = read

    def _run(
        self, start: Callable[[], Accumulator[Result]], label: str
    ) -> tuple[Result, list[int]]:
        accumulator, n_rows = start(), 0
        # With disable=None, tqdm draws on a terminal only.
        bar = tqdm(
            desc=label, total=self.n_rows, unit=" rows", unit_scale=True, disable=None
        )
        with bar, closing(self._read()) as chunks:
            for chunk in chunks:
                chunk.index = pd.RangeIndex(n_rows, n_rows + len(chunk))
                accumulator.add(chunk)
                n_rows += len(chunk)
                bar.update(len(chunk))
            return accumulator.finish(), [n_rows]


def read_ahead(
    chunks: Generator[pd.DataFrame, None, None],
) -> Generator[pd.DataFrame, None, None]:
    """Read each chunk in a second thread, while the one before it is used."""
    with closing(chunks), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = thread.submit(next, chunks, None)
            yield chunk


def changed(how: str) -> RuntimeError:
    """Return the error for a source that gives other rows than before."""
    return RuntimeError(
        f"The source changed between passes: {how}. It is read more than once, and "
        "must give the same rows each time: read a snapshot or a copy, and let a "
        "function start afresh at each call."
    )
