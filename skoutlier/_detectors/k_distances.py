"""Distances to the k nearest rows, duplicates counted, and the k that is safe to use."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors import Neighbors
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_chunks

#: A distance this many times the usual one is blatant. The detectors depart from their
#: published formulas only where such a distance would otherwise go unflagged.
BLATANT = 10


def knn_distances(
    lists: Neighbors,
    counts: Array,
    n_duplicates: Array,
    k: int,
    n_jobs: int | None,
    *,
    mean: bool = False,
) -> Array:
    """Return each query's distance to its k-th nearest row, or the mean over all k.

    ``n_duplicates`` counts the rows at distance zero that each list leaves out.
    """
    out = np.empty(lists.n_queries)
    given = lists, counts, n_duplicates, k, mean, out
    map_chunks(lambda a, b: _knn_distances(*given, a, b), len(out), 5e5 / k, n_jobs)
    return out


def guarded_k(lists: Neighbors, counts: Array, k: int) -> int:
    """Return k, or half the rows if far rows would be among most rows' k neighbours.

    Those would raise all k-distances alike, so that no row stood out.
    """
    half = int(counts.sum()) // 2
    if k <= half:
        return k
    at_half, at_k = (
        np.sort(knn_distances(lists, counts, counts - 1, j, 1).repeat(counts))[half]
        for j in (half, k)
    )
    return half if at_k / BLATANT > at_half else k


@kernel
def is_nearly_all(count: int, n_rows: int, k: int) -> bool:
    """Whether a row's copies leave no more than k other rows, and a tenth of the table.

    Those are outliers, so the distance to them must not pass for a usual one.
    """
    return count > k and n_rows - count <= min(k, n_rows // 10)


@kernel
def _knn_distances(
    lists: Neighbors,
    counts: Array,
    n_duplicates: Array,
    k: int,
    mean: bool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for query in range(start, stop):
        n_missing, distance, average = k - n_duplicates[query], 0.0, 0.0
        for at in range(lists.starts[query], lists.starts[query + 1]):
            if n_missing <= 0:
                break
            n_taken = min(counts[lists.ids[at]], n_missing)
            distance = lists.distances[at]
            average += n_taken / k * distance
            n_missing -= n_taken
        out[query] = average if mean else distance
