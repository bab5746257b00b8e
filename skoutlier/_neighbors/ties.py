"""The one rule for ties: of rows at the same distance, the lower values come first."""

from itertools import pairwise

import numpy as np

from skoutlier._core.types import TIE, Array, Rows
from skoutlier._neighbors.lists import Neighbors
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.threads import map_chunks


def tabulate(
    lists: Neighbors,
    keys: Array,
    k: int,
    n_jobs: int | None,
    counts: Array | None = None,
    skips: Array | None = None,
) -> tuple[Array, Array]:
    """Return tables of the ids and distances of the first k rows of each list.

    With ``counts``, each row is repeated that often, the first ``skips[i]`` times less.
    Without, no distances are returned. Past a list's end come -1 and infinity.
    """
    n_lists = lists.n_queries
    ids = np.empty((n_lists, k), np.int32)
    distances = np.empty((0 if counts is None else n_lists, k))
    if counts is None or skips is None:
        counts, skips = np.empty(0, np.int32), np.empty(0, np.int64)
    given = lists, keys, counts, skips, ids, distances
    map_chunks(lambda a, b: _tabulate(*given, a, b), n_lists, 3e5 / (k + 1), n_jobs)
    return ids, distances


def sparse_ranks(rows: Rows) -> Array:
    """Rank CSR rows in the lexicographic order of their dense values.

    Each row is written as bytes that sort alike. Where another row holds a zero, a
    negative entry is lower and a positive one higher, and the earlier column decides.
    So an entry starts with its sign times the columns left, and a row ends with a zero.
    """
    rows = rows.sorted_indices().astype(np.float64, copy=False)
    rows.eliminate_zeros()
    n_columns, bits = rows.shape[1], rows.data.view(np.uint64)
    entries = np.empty((rows.nnz, 2), ">u8")
    entries[:, 0] = n_columns + np.sign(rows.data) * (n_columns - rows.indices)
    entries[:, 1] = np.where(rows.data < 0, ~bits, bits)
    end = n_columns.to_bytes(8, "big")
    keys = [entries[a:b].tobytes() + end for a, b in pairwise(rows.indptr)]
    return np.array(keys, object).argsort().argsort().astype(np.float64)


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
def _tabulate(
    lists: Neighbors,
    keys: Array,
    counts: Array,
    skips: Array,
    out_ids: Array,
    out_distances: Array,
    start: int,
    stop: int,
) -> None:
    k, repeats = out_ids.shape[1], len(counts) > 0
    ids, distances = np.empty(k + 1, np.int32), np.empty(k + 1)
    for query in range(start, stop):
        size = 0
        for at in range(lists.starts[query], lists.starts[query + 1]):
            distance = lists.distances[at]
            if size == 0 or distance > distances[size - 1] * (1 + 2 * TIE):
                if size > k:
                    break
                ids[size], distances[size] = lists.ids[at], distance
            else:
                insert_by_value(keys, ids, distances, size, lists.ids[at], distance)
            size = min(size + 1, k + 1)

        place, n_taken = 0, skips[query] if repeats else 0
        for at in range(k):
            if place < size and n_taken >= (counts[ids[place]] if repeats else 1):
                place, n_taken = place + 1, 0
            out_ids[query, at] = ids[place] if place < size else -1
            if repeats:
                out_distances[query, at] = distances[place] if place < size else np.inf
            n_taken += 1
