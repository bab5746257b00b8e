"""Each column's contribution to the distances from a point to its nearest rows."""

import numpy as np
from scipy import sparse

from skoutlier._core.sparse_rows import Csr, csr_parts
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
        some, ids = points[start:stop], lists.ids[starts[0] : starts[-1]]
        room = some.nnz + (rows.indptr[ids + 1] - rows.indptr[ids]).sum() + 1
        dtype = np.int32 if max(room, rows.shape[1]) < 2**31 else np.int64
        out = np.zeros(len(starts), dtype), np.empty(room, dtype), np.empty(room)
        given = csr_parts(some), csr_parts(rows), lists._replace(starts=starts), weights
        _add_sparse_offsets(*given, squared, rows.shape[1], out)
        end = out[0][-1]
        return sparse.csr_array((out[2][:end], out[1][:end], out[0]), shape=some.shape)

    size = max(1e4 / k, points.shape[1] / 1e3)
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


@kernel
def _add_sparse_offsets(
    points: Csr,
    rows: Csr,
    lists: Neighbors,
    weights: Array,
    squared: bool,
    n_columns: int,
    out: Csr,
) -> None:
    """Fill ``out``. Subtracting SciPy's arrays pair by pair takes four times as long."""
    point_starts, point_columns, point_values = points
    starts, columns, values = rows
    out_starts, out_columns, out_values = out
    # For each column: the point's value, its offsets' sum, and the weight of the
    # neighbours that hold a value there.
    own, sums, held = np.zeros(n_columns), np.zeros(n_columns), np.zeros(n_columns)
    end = 0
    for point in range(len(out_starts) - 1):
        for at in range(point_starts[point], point_starts[point + 1]):
            column = out_columns[end] = point_columns[at]
            own[column] = point_values[at]
            end += own[column] != 0
        total = 0.0
        for entry in range(lists.starts[point], lists.starts[point + 1]):
            row, weight = lists.ids[entry], weights[entry]
            total += weight
            for at in range(starts[row], starts[row + 1] if weight else 0):
                column = out_columns[end] = columns[at]
                end += (held[column] == 0) & (own[column] == 0)
                offset = abs(values[at] - own[column])
                sums[column] += weight * (offset * offset if squared else offset)
                held[column] += weight
        for at in range(out_starts[point], end):
            column = out_columns[at]
            offset = abs(own[column])
            term = (total - held[column]) * (offset * offset if squared else offset)
            out_values[at] = sums[column] + term
            own[column] = sums[column] = held[column] = 0
        out_starts[point + 1] = end
