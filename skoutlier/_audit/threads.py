"""Working on several chunks of a pass at once."""

import math
from collections.abc import Callable
from typing import Generic

import joblib
import pandas as pd

from skoutlier._core.chunks import Accumulator, Result
from skoutlier._numba.threads import map_threads, thread_count

#: At most this many chunks are held and worked on together.
_MOST_CHUNKS = 8
#: Longer chunks are cut: the system takes their arrays back, and gives them anew each time.
#: On the table of benchmarks/command.py, 100,000 rows cost a sixth more, as do 12,000.
_MOST_ROWS = 55_000


class InThreads(Generic[Result]):
    """Gives each chunk an accumulator of its own, as Dask does each partition."""

    def __init__(self, start: Callable[[], Accumulator[Result]]) -> None:
        self._start, self._total = start, start()
        self._size = min(2 * thread_count(None), _MOST_CHUNKS)
        self._waiting: list[pd.DataFrame] = []

    def add(self, chunk: pd.DataFrame) -> None:
        length = math.ceil(len(chunk) / math.ceil(len(chunk) / _MOST_ROWS))
        self._waiting += [
            chunk.iloc[i : i + length] for i in range(0, len(chunk), length)
        ]
        if len(self._waiting) >= self._size:
            self._catch_up()

    def merge(self, result: Result) -> None:
        self._catch_up()
        self._total.merge(result)

    def finish(self) -> Result:
        self._catch_up()
        return self._total.finish()

    def _catch_up(self) -> None:
        chunks, self._waiting = self._waiting, []
        if len(chunks) == 1:  # The detector may use the threads itself.
            self._total.add(chunks[0])
            return
        for result in map_threads(self._alone, chunks, None):
            self._total.merge(result)

    def _alone(self, chunk: pd.DataFrame) -> Result:
        with joblib.parallel_config(n_jobs=1):
            accumulator = self._start()
            accumulator.add(chunk)
            return accumulator.finish()
