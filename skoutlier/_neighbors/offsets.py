"""Each column's contribution to the distances from a point to its nearest rows."""

import numpy as np
from scipy import sparse

from skoutlier._core.types import TIE, Array, Rows
from skoutlier._neighbors.index import NeighborIndex
from skoutlier._neighbors.lists import Neighbors
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_chunks


def neighbor_offsets(
    index: NeighborIndex, points: Rows, lists: Neighbors, k: int, n_jobs: int | None
) -> Rows:
    """Sum each point's offsets from its k nearest rows and their ties, by column.

    Offsets are squared, which makes them the terms of a Euclidean distance; under the
    Manhattan distance they are not. A missing value adds nothing.
    """
    weights = np.empty(len(lists.ids))
    _weigh(lists, index.counts, k, weights)
    rows = index.points
    if len(lists.ids) < len(index):  # Convert only the rows that are needed.
        rows = rows[lists.ids]
        lists = lists._replace(ids=np.arange(len(lists.ids), dtype=np.int32))
    rows, points = index.metric.in_columns(rows), index.metric.in_columns(points)
    squared = not index.metric.is_manhattan
    if not sparse.issparse(rows):
        sums = np.zeros(points.shape)
        given = points, rows, lists, weights, squared, sums
        size = 1e6 / (k * points.shape[1])
        map_chunks(lambda a, b: _add_offsets(*given, a, b), len(sums), size, n_jobs)
        return sums

    def sparse_sums(start: int, stop: int) -> Rows:
        starts = lists.starts[start : stop + 1]
        pairs = slice(starts[0], starts[-1])
        owners = np.arange(start, stop).repeat(np.diff(starts))
        offsets = points[owners] - rows[lists.ids[pairs]]
        offsets.data = offsets.data**2 if squared else abs(offsets.data)
        summing = weights[pairs], np.arange(len(owners)), starts - starts[0]
        return sparse.csr_array(summing, (stop - start, len(owners))) @ offsets

    size = max(1e4, points.shape[1] / 50) / k
    return sparse.vstack(map_chunks(sparse_sums, points.shape[0], size, n_jobs), "csr")


@kernel
def _weigh(lists: Neighbors, counts: Array, k: int, weights: Array) -> None:
    """Weigh each unique row by its count, up to the one that completes k, and its ties."""
    starts, ids, distances = lists
    for query in range(len(starts) - 1):
        n_rows, k_distance = 0, np.inf
        for at in range(starts[query], starts[query + 1]):
            weights[at] = counts[ids[at]] * (distances[at] <= k_distance * (1 + TIE))
            n_rows += counts[ids[at]]
            if n_rows >= k:
                k_distance = min(k_distance, distances[at])


@kernel
def _add_offsets(
    points: Array,
    rows: Array,
    lists: Neighbors,
    weights: Array,
    squared: bool,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    for query in range(start, stop):
        point, total = points[query], sums[query]
        for at in range(lists.starts[query], lists.starts[query + 1]):
            row, weight = rows[lists.ids[at]], weights[at]
            for column in range(len(point)):
                offset = abs(np.float64(point[column]) - row[column])
                term = weight * (offset * offset if squared else offset)
                total[column] += term if term > 0 else 0.0


def column_offsets(metric, rows, counts, *given):  # type: ignore[no-untyped-def]
    index = type("Index", (), {"__len__": lambda _: len(counts)})()
    index.metric, index.points, index.counts = metric, rows, counts
    return neighbor_offsets(index, *given)
