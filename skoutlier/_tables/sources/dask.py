"""A Dask DataFrame or array as a source: a task for each partition, then a tree."""

import math
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import dask
import distributed
import joblib
import pandas as pd
from tqdm.dask import TqdmCallback

from skoutlier._core.chunks import Accumulator, Result
from skoutlier._tables.sources.base import PARTITION_STRIDE, Source
from skoutlier._tables.sources.layout import Layout, Request
from skoutlier._tables.sources.pieces import as_piece, chunks_of, names_of

#: The number of results that one task merges.
_FAN_IN = 8


class DaskSource(Source):
    """Runs each pass on the current client, or without one on Dask's own threads.

    Tasks have no side effects, so Dask can repeat those of a lost worker. Dask keeps
    the cores busy, so a task uses one thread unless an ``n_jobs`` says otherwise.
    """

    def __init__(self, collection: Any, request: Request) -> None:
        if getattr(collection, "ndim", None) != 2:
            raise ValueError("A Dask source must be a DataFrame or a 2-D array.")
        if hasattr(collection, "columns"):
            sample = collection._meta  # Dask documents it, despite the underscore.
            layout = request.resolve(*names_of(sample))
            collection = collection[[name for name in layout.needed if name in sample]]
            self._partitions = collection.to_delayed()
        else:
            if math.isnan(collection.shape[1]):
                raise ValueError(
                    "The Dask array's number of columns is unknown: call its "
                    "compute_chunk_sizes() first."
                )
            if collection.numblocks[1] > 1:
                collection = collection.rechunk({1: -1})
            layout = request.resolve(range(collection.shape[1]))
            self._partitions = list(collection.to_delayed().ravel())
        super().__init__(layout, None)
        self._collection = collection

    def expected_rows(self) -> int | None:
        """Count the rows. Dask can often tell from metadata."""
        if self.n_rows is None:
            (n_rows,) = dask.compute(self._collection.shape[0])
            if math.isnan(n_rows):
                n_rows = sum(dask.compute(*map(dask.delayed(len), self._partitions)))
            self.n_rows = int(n_rows)
        return self.n_rows

    def _run(
        self, start: Callable[[], Accumulator[Result]], label: str
    ) -> tuple[Result, list[int]]:
        # As one task's result, the job reaches each worker once.
        job = dask.delayed(_Job(start, self.layout), traverse=False)
        tasks = [
            dask.delayed(_scan_partition)(job, partition, number)
            for number, partition in enumerate(self._partitions)
        ]
        while len(tasks) > 1:
            tasks = [
                dask.delayed(_merge)(job, *tasks[first : first + _FAN_IN])
                for first in range(0, len(tasks), _FAN_IN)
            ]
        return _compute(tasks[0], label)


class _Job:
    """What every task of a pass needs. Dask sends it as one opaque object."""

    def __init__(self, start: Callable[[], Accumulator[Any]], layout: Layout) -> None:
        self.start, self.layout = start, layout


def _scan_partition(job: _Job, partition: Any, number: int) -> tuple[Any, list[int]]:
    with joblib.parallel_config(n_jobs=1):
        accumulator, first_id = job.start(), number * PARTITION_STRIDE
        try:
            for chunk in chunks_of(as_piece(partition), job.layout):
                chunk.index = pd.RangeIndex(first_id, first_id + len(chunk))
                accumulator.add(chunk)
                first_id += len(chunk)
        except ValueError as error:
            raise ValueError(f"In partition {number}: {error}") from error
        return accumulator.finish(), [len(partition)]


def _merge(job: _Job, *parts: tuple[Any, list[int]]) -> tuple[Any, list[int]]:
    with joblib.parallel_config(n_jobs=1):
        accumulator = job.start()
        for result, _ in parts:
            accumulator.merge(result)
        return accumulator.finish(), [n for _, lengths in parts for n in lengths]


def _compute(task: Any, label: str) -> Any:
    if sys.stderr is None or not sys.stderr.isatty():
        return task.compute()
    with TqdmCallback(desc=label, unit=" tasks"):  # Only local schedulers call it.
        task = task.persist()
    if distributed.futures_of(task):
        print(label, file=sys.stderr)
        with redirect_stdout(sys.stderr):
            distributed.progress(task, notebook=False)
    return task.compute()
