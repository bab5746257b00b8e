"""Taking exactly k neighbours: of rows that tie, those with the lower values come first."""

import numpy as np

from skoutlier._core.types import TIE, Array
from skoutlier._neighbors.lists import Neighbors
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.threads import map_chunks


def first_k(neighbors: Neighbors, rows: Array, k: int, n_jobs: int | None) -> Array:
    """Return a table of the first k ids of each list, which must be that long."""
    table = np.empty((neighbors.n_queries, k), np.int32)
    map_chunks(
        lambda a, b: _first_k(neighbors, rows, a, b, table),
        len(table),
        3e5 / (k + 1),
        n_jobs,
    )
    return table


@inlined
def insert_by_value(
    rows: Array, ids: Array, distances: Array, size: int, new_id: int, distance: float
) -> None:
    """Add an entry to the ``size`` sorted ones. If ``ids`` is full, the last drops out."""
    at = size
    while at > 0 and _precedes(rows, new_id, distance, ids[at - 1], distances[at - 1]):
        if at < len(ids):
            ids[at], distances[at] = ids[at - 1], distances[at - 1]
        at -= 1
    if at < len(ids):
        ids[at], distances[at] = new_id, distance


@inlined
def _precedes(
    rows: Array, a: int, a_distance: float, b: int, b_distance: float
) -> bool:
    if abs(a_distance - b_distance) > TIE * b_distance:
        return a_distance < b_distance
    for column in range(rows.shape[1]):
        if rows[a, column] != rows[b, column]:
            return rows[a, column] < rows[b, column]
    return False


@kernel
def _first_k(
    neighbors: Neighbors, rows: Array, start: int, stop: int, table: Array
) -> None:
    k = table.shape[1]
    ids, distances = np.empty(k, np.int32), np.empty(k)
    for query in range(start, stop):
        first = neighbors.starts[query]
        for at in range(first, neighbors.starts[query + 1] if k else first):
            size, distance = min(at - first, k), neighbors.distances[at]
            if size == k and distance > distances[-1] * (1 + 2 * TIE):
                break
            insert_by_value(rows, ids, distances, size, neighbors.ids[at], distance)
        for place in range(k):
            table[query, place] = ids[place]
