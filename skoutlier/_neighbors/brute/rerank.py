"""Squared Euclidean distances taken directly, to put candidates in their true order."""

import numpy as np
from scipy import sparse

from skoutlier._core.sparse_rows import Csr, csr_parts
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.lists import Neighbors, in_chunks
from skoutlier._neighbors.search import STALL, chunk_size
from skoutlier._neighbors.selection import select_nearest
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import (
    LANES,
    add,
    add_product,
    lane_sum,
    load,
    prefetch,
    splat,
    subtract,
)

#: Wide rows are measured this many columns at a time, which several queries then find
#: in the cache.
_SLAB = 512


def rerank(
    queries: Rows | None,
    rows: Rows,
    candidates: Neighbors,
    own: Array,
    k: int,
    n_jobs: int | None,
) -> Neighbors:
    """Keep each query's k nearest candidates and their ties, by true distance.

    Without ``queries``, they are the rows ``own``.
    """

    def rerank_chunk(start: int, stop: int) -> Neighbors:
        starts, ids, _ = candidates.part(start, stop)
        measured = Neighbors(starts, ids, np.zeros(len(ids)))
        some = rows[own[start:stop]] if queries is None else queries[start:stop]
        if sparse.issparse(rows):
            _measure_sparse(csr_parts(some), csr_parts(rows), measured)
        else:
            _measure_dense(some, rows, measured)
        return select_nearest(measured, own[start:stop], k)

    cost = rerank_cost(rows, 1 + len(candidates.ids) / len(own))
    size = max(
        chunk_size(len(own), k, cost),
        min(len(own) / 2, rows.shape[1] / 100, 5e8 / cost),
    )
    return in_chunks(rerank_chunk, len(own), size, n_jobs)


def rerank_cost(rows: Rows, n_candidates: float) -> float:
    per_value = STALL / 2 if sparse.issparse(rows) else 1
    return n_candidates * (3 * STALL + per_value * rows.size / rows.shape[0])


@inlined
def squared_distance(a: Array, i: int, b: Array, j: int) -> float:
    """Between ``a[i]`` and ``b[j]``, in float64."""
    return _sum_of_squares(a, i, b, j, np.int64(0), a.shape[1], j)


@inlined
def _sum_of_squares(
    a: Array, i: int, b: Array, j: int, start: int, stop: int, ahead: int
) -> float:
    """Sum over some columns, and fetch the same ones of ``b[ahead]`` meanwhile."""
    n_columns = a.shape[1]
    in_vectors = stop - (stop - start) % (2 * LANES)
    first = second = splat(0)
    for column in range(start, in_vectors, 2 * LANES):
        prefetch(b, ahead * n_columns + column)
        at_a, at_b = i * n_columns + column, j * n_columns + column
        gap = subtract(load(a, at_a), load(b, at_b))
        first = add_product(first, gap, gap)
        gap = subtract(load(a, at_a + LANES), load(b, at_b + LANES))
        second = add_product(second, gap, gap)
    total = lane_sum(add(first, second))
    for column in range(in_vectors, stop):
        total += (np.float64(a[i, column]) - b[j, column]) ** 2
    return total


@inlined
def sparse_squared_distance(a: Csr, i: int, b: Csr, j: int) -> float:
    """Between row ``i`` of ``a`` and row ``j`` of ``b``, whose columns are sorted."""
    (a_starts, a_columns, a_values), (b_starts, b_columns, b_values) = a, b
    at_a, at_b = a_starts[i], b_starts[j]
    total = 0.0
    while at_a < a_starts[i + 1] and at_b < b_starts[j + 1]:
        in_a, in_b = (
            a_columns[at_a] <= b_columns[at_b],
            b_columns[at_b] <= a_columns[at_a],
        )
        total += (a_values[at_a] * in_a - b_values[at_b] * in_b) ** 2
        at_a += in_a
        at_b += in_b
    for at in range(at_a, a_starts[i + 1]):
        total += a_values[at] ** 2
    for at in range(at_b, b_starts[j + 1]):
        total += b_values[at] ** 2
    return total


@kernel
def _measure_dense(queries: Array, rows: Array, lists: Neighbors) -> None:
    starts, ids, distances = lists
    for first in range(0, rows.shape[1], _SLAB):
        last = min(first + _SLAB, rows.shape[1])
        for query in range(len(starts) - 1):
            for at in range(starts[query], starts[query + 1]):
                ahead = ids[min(at + 4, len(ids) - 1)]
                distances[at] += _sum_of_squares(
                    queries, query, rows, ids[at], first, last, ahead
                )


@kernel
def _measure_sparse(queries: Csr, rows: Csr, lists: Neighbors) -> None:
    for query in range(len(lists.starts) - 1):
        for at in range(lists.starts[query], lists.starts[query + 1]):
            lists.distances[at] = sparse_squared_distance(
                queries, query, rows, lists.ids[at]
            )
