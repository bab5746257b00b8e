"""Each column's part in the distances from a row to its nearest other rows."""

import numpy as np
from scipy import sparse

from skoutlier._locations import Locations
from skoutlier._neighbors import Neighbors
from skoutlier._parallel import kernel, map_chunks
from skoutlier._types import TIE, Array, Rows


def column_offsets(
    locations: Locations, points: Rows, neighbors: Neighbors, k: int, n_jobs: int | None
) -> Rows:
    """Sum the offsets to the k nearest rows, column by column.

    Offsets are squared, which makes them the terms of a Euclidean distance; under the
    Manhattan distance they are not. A gap in a column adds nothing.
    """
    space, rows = locations.space, locations.search.rows
    squared = space.metric not in ("manhattan", "l1", "cityblock")
    n_points = neighbors.n_queries
    weights = np.empty(len(neighbors.ids))
    _weigh(neighbors, locations.counts, k, weights)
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

        def sparse_chunk(start: int, stop: int) -> Rows:
            starts = neighbors.starts[start : stop + 1]
            entries = slice(starts[0], starts[-1])
            owners = np.repeat(np.arange(start, stop), np.diff(starts))
            offsets = abs(points[owners] - rows[neighbors.ids[entries]])
            summing = sparse.csr_array(
                (weights[entries], np.arange(len(owners)), starts - starts[0]),
                shape=(stop - start, len(owners)),
            )
            return summing @ (offsets * offsets if squared else offsets)

        parts = sparse.vstack(
            map_chunks(sparse_chunk, n_points, 1e4 / k, n_jobs), "csr"
        )
    return (
        parts * _column_weights(space.params, points.shape[1])
        if space.params
        else parts
    )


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
