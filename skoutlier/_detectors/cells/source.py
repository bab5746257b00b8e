"""Chunks of numbers, and an array as a source of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import joblib
import numpy as np

from skoutlier._core.chunks import Accumulator, Result, chunk_length
from skoutlier._core.types import Array
from skoutlier._numba.threads import thread_count

#: A partition has at least this many values: joblib takes milliseconds to start.
_LEAST_PARTITION = 2**20


class Chunk(NamedTuple):
    """Some consecutive rows."""

    #: Finite, C-ordered float64.
    rows: Array
    #: The rows' ids count up from this one.
    first_id: int = 0
    #: The same rows as the user has them, with their key, for the result.
    frame: Any = None


class ArraySource:
    """Validated rows in memory. Their ids are their positions."""

    def __init__(self, X: Array) -> None:
        self._X = X
        self.n_rows, self.n_columns = X.shape

    def chunks(self) -> Iterator[Chunk]:
        """Yield chunks of growing length: the first ones let a pass skip later rows."""
        first = 0
        while first < self.n_rows:
            length = min(max(first, 2**15), chunk_length(self.n_columns))
            rows = self._X[first : first + length]
            yield Chunk(np.ascontiguousarray(rows, np.float64), first)
            first += length

    def scan(
        self, start: Callable[[], Accumulator[Result]], purpose: str = ""
    ) -> Result:
        accumulator = start()
        for chunk in self.chunks():
            accumulator.add(chunk)
        return accumulator.finish()

    def scan_in_parallel(
        self, start: Callable[[int | None], Accumulator[Result]], n_jobs: int | None
    ) -> Result:
        """Give each of joblib's threads a partition, for a pass that needs no row ids.

        ``start`` takes the number of threads that its accumulator may use.
        """
        n_partitions = self._X.size // _LEAST_PARTITION
        if n_partitions < 2:
            return self.scan(lambda: start(n_jobs))
        n_threads = min(thread_count(n_jobs), n_partitions)
        results = joblib.Parallel(n_threads, require="sharedmem")(
            joblib.delayed(ArraySource(rows).scan)(lambda: start(1))
            for rows in np.array_split(self._X, n_threads)
        )
        accumulator = start(n_jobs)
        for result in results:
            accumulator.merge(result)
        return accumulator.finish()
