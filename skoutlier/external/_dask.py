"""A Dask DataFrame or array as a source: a task for each partition, then a tree."""

import math
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import dask
import distributed
from tqdm.dask import TqdmCallback

from skoutlier._detectors.cells.source import Part, Tally
from skoutlier.external._layout import Layout, Request
from skoutlier.external._pieces import as_piece, chunks_of, names_of
from skoutlier.external._stream import Audited, Contents, ExternalSource

#: The number of parts that one task merges.
_FAN_IN = 8


class DaskSource(ExternalSource):
    """Runs each pass on the current client, or without one on Dask's own threads.

    Tasks have no side effects, so Dask can repeat those of a lost worker.
    """

    def __init__(self, collection: Any, request: Request, n_jobs: int | None) -> None:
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
        self._n_jobs = n_jobs

    def _run(
        self, start: Callable[[], Tally[Part]], label: str
    ) -> tuple[Part, Contents]:
        # As one task's result, the job reaches each worker once.
        job = dask.delayed(_Job(start, self.layout, self._n_jobs), traverse=False)
        parts = [
            dask.delayed(_tally_partition)(job, partition, number)
            for number, partition in enumerate(self._partitions)
        ]
        while len(parts) > 1:
            parts = [
                dask.delayed(_merge_parts)(job, *parts[first : first + _FAN_IN])
                for first in range(0, len(parts), _FAN_IN)
            ]
        return _compute(parts[0], label)


class _Job:
    def __init__(
        self, start: Callable[[], Tally[Any]], layout: Layout, n_jobs: int | None
    ) -> None:
        self._start, self.layout, self._n_jobs = start, layout, n_jobs

    def start(self) -> Audited[Any]:
        return Audited(self._start(), self._n_jobs)


def _tally_partition(job: _Job, partition: Any, number: int) -> Any:
    tally = job.start()
    try:
        for chunk in chunks_of(as_piece(partition), job.layout):
            tally.add(chunk)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error
    return tally.finish()


def _merge_parts(job: _Job, *parts: Any) -> Any:
    tally = job.start()
    for part in parts:
        tally.absorb(part)
    return tally.finish()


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
