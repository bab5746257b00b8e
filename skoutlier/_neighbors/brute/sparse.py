"""Exact Euclidean neighbours of sparse rows, through the rows that share a column."""

import numpy as np

from skoutlier._core.sparse_rows import Csr, as_csr, csr_parts
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.rerank import sparse_squared_distance
from skoutlier._neighbors.lists import Neighbors, in_chunks
from skoutlier._neighbors.search import STALL, Search, chunk_size
from skoutlier._neighbors.selection import (
    FAR,
    Best,
    append_list,
    clear,
    entry_bound,
    insert,
)
from skoutlier._numba.compiling import kernel
from skoutlier._numba.memory import whole_vectors
from skoutlier._numba.simd import (
    LANES,
    add,
    add_product,
    bits_below,
    load,
    lowest_bit,
    splat,
    store,
)

#: A squared distance from norms and a product is kept if it is at least this share of
#: the squared norms. Below that, cancellation has eaten digits, and it is measured.
_TRUSTED = 1e-3
#: Exceeds the relative rounding error of a sum of a million terms.
_ERROR = 2e-10


class SparseSearch(Search):
    """It also takes dense rows that are mostly zeros."""

    def __init__(self, rows: Rows, k: int) -> None:
        n_rows = rows.shape[0]
        self.rows, rows = rows, as_csr(rows)
        self._rows, self._columns = csr_parts(rows), csr_parts(rows.tocsc())
        self._norms = np.full(whole_vectors(n_rows), np.inf)
        self._norms[:n_rows] = rows.multiply(rows).sum(axis=1)
        n_products = (np.diff(self._columns[0]).astype(float) ** 2).sum()
        self.cost = 4 * n_products / n_rows + n_rows + k * (16 * STALL + 5 * k)

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        queries, known = as_csr(queries), (self._rows, self._columns, self._norms)

        def query_chunk(a: int, b: int) -> Neighbors:
            best = Best.empty(1, k, self.rows.shape[0])
            out = best.output(b - a)
            _search(*known, csr_parts(queries, a, b), own[a:b], k, best, out)
            return out.trimmed()

        return in_chunks(
            query_chunk, len(own), chunk_size(len(own), k, self.cost), n_jobs
        )


@kernel
def _search(
    rows: Csr,
    columns: Csr,
    norms: Array,
    queries: Csr,
    own: Array,
    k: int,
    best: Best,
    out: Neighbors,
) -> None:
    column_starts, column_rows, column_values = columns
    products = np.zeros(len(norms))
    for query in range(len(own)):
        norm = 0.0
        for at in range(queries[0][query], queries[0][query + 1]):
            column, value = queries[1][at], queries[2][at]
            norm += value * value
            # Unsigned positions spare numba's check for negative ones.
            for entry in range(
                np.uint64(column_starts[column]), np.uint64(column_starts[column + 1])
            ):
                products[np.uint64(column_rows[entry])] += value * column_values[entry]

        clear(best)
        bound = FAR
        for first in range(0, len(norms), LANES):
            lower = add_product(
                add_product(splat(0), splat(-2), load(products, first)),
                splat(1 - _ERROR),
                add(load(norms, first), splat(norm)),
            )
            hits = bits_below(lower, splat(bound))
            while hits:
                row = first + lowest_bit(hits)
                hits &= hits - 1
                square = norm + norms[row] - 2 * products[row]
                if square < _TRUSTED * (norm + norms[row]):
                    square = sparse_squared_distance(queries, query, rows, row)
                if square < bound:
                    insert(best, 0, square, row, bound)
                    bound = entry_bound(best, 0, k + (own[query] >= 0))
            store(products, first, splat(0))
        append_list(best, 0, own[query], k, out, query)
