"""Each column's part in the distances from a row to its nearest other rows."""

import numpy as np
from scipy import sparse

from skoutlier._core.sparse_rows import Csr, csr_parts
from skoutlier._core.types import TIE, Array, Rows
from skoutlier._neighbors import Neighbors, Space
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_chunks


def column_offsets(
    space: Space,
    rows: Rows,
    counts: Array,
    points: Rows,
    neighbors: Neighbors,
    k: int,
    n_jobs: int | None,
) -> Rows:
    """Sum the offsets to the k nearest rows, column by column.

    Offsets are squared, which makes them the terms of a Euclidean distance; under the
    Manhattan distance they are not. A gap in a column adds nothing.
    """
    squared = not space.is_manhattan
    n_points = neighbors.n_queries
    weights = np.empty(len(neighbors.ids))
    _weigh(neighbors, counts, k, weights)
    if not sparse.issparse(rows):
        parts = np.zeros(points.shape)
        map_chunks(
            lambda a, b: _add_offsets(
                points, rows, neighbors, weights, squared, a, b, parts
            ),
            n_points,
            1e6 / (k * points.shape[1]),
            n_jobs,
        )
    else:
        chunks = map_chunks(
            lambda a, b: _sparse_offsets(
                points[a:b], rows, neighbors, weights, squared, a
            ),
            n_points,
            max(1e4 / k, points.shape[1] / 1e3),
            n_jobs,
        )
        parts = sparse.vstack(chunks, "csr")
    return (
        parts * _column_weights(space.params, points.shape[1])
        if space.params
        else parts
    )


def _sparse_offsets(
    points: Rows,
    rows: Rows,
    neighbors: Neighbors,
    weights: Array,
    squared: bool,
    first: int,
) -> Rows:
    starts = neighbors.starts[first : first + points.shape[0] + 1]
    ids = neighbors.ids[starts[0] : starts[-1]]
    room = points.nnz + (rows.indptr[ids + 1] - rows.indptr[ids]).sum() + 1
    index = np.int32 if max(room, points.shape[1]) < 2**31 else np.int64
    out = np.zeros(len(starts), index), np.empty(room, index), np.empty(room)
    given = (
        csr_parts(points),
        csr_parts(rows),
        neighbors._replace(starts=starts),
        weights,
    )
    _add_sparse_offsets(*given, squared, points.shape[1], out)
    end = out[0][-1]
    return sparse.csr_array((out[2][:end], out[1][:end], out[0]), shape=points.shape)


def _column_weights(params: dict, n_columns: int) -> Array:
    """The weights that scikit-learn's weighted metrics give to the columns."""
    if params.get("w") is not None:
        return np.asarray(params["w"], float)
    if "V" in params and np.ndim(params["V"]) == 1:
        return 1 / np.asarray(params["V"], float)
    return np.diag(params["VI"]) if "VI" in params else np.ones(n_columns)


@kernel
def _weigh(neighbors: Neighbors, counts: Array, k: int, weights: Array) -> None:
    """Weigh each location by its rows, up to the one that completes k and its ties."""
    starts, ids, distances = neighbors
    for query in range(len(starts) - 1):
        n_rows, reach = 0, np.inf
        for at in range(starts[query], starts[query + 1]):
            weights[at] = counts[ids[at]] if distances[at] <= reach * (1 + TIE) else 0
            n_rows += counts[ids[at]]
            if n_rows >= k:
                reach = min(reach, distances[at])


@kernel
def _add_offsets(
    points: Array,
    rows: Array,
    neighbors: Neighbors,
    weights: Array,
    squared: bool,
    start: int,
    stop: int,
    parts: Array,
) -> None:
    for query in range(start, stop):
        for at in range(neighbors.starts[query], neighbors.starts[query + 1]):
            row, weight = neighbors.ids[at], weights[at]
            for column in range(points.shape[1]):
                offset = abs(np.float64(points[query, column]) - rows[row, column])
                part = weight * (offset * offset if squared else offset)
                parts[query, column] += part if part > 0 else 0.0


@kernel
def _add_sparse_offsets(
    points: Csr,
    rows: Csr,
    neighbors: Neighbors,
    weights: Array,
    squared: bool,
    n_columns: int,
    out: Csr,
) -> None:
    (point_starts, point_columns, point_values), (starts, columns, values) = (
        points,
        rows,
    )
    out_starts, out_columns, out_values = out
    # For each column: the point's value, its offsets' sum, and the weight of the
    # neighbours that hold a value there.
    own, sums, held = np.zeros(n_columns), np.zeros(n_columns), np.zeros(n_columns)
    end = 0
    for point in range(len(out_starts) - 1):
        for at in range(point_starts[point], point_starts[point + 1]):
            if point_values[at] != 0:
                own[point_columns[at]], out_columns[end] = (
                    point_values[at],
                    point_columns[at],
                )
                end += 1
        total = 0.0
        for entry in range(neighbors.starts[point], neighbors.starts[point + 1]):
            row, weight = neighbors.ids[entry], weights[entry]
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
            part = (total - held[column]) * (offset * offset if squared else offset)
            out_values[at] = sums[column] + part
            own[column] = sums[column] = held[column] = 0
        out_starts[point + 1] = end
