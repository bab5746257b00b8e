"""Candidate neighbours from pynndescent's graph."""

import os
import threading
import warnings
from contextlib import suppress

import numba
import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.products import LARGEST, AffineTransform
from skoutlier._neighbors.lists import Neighbors
from skoutlier._neighbors.search import Search

# pynndescent runs on numba's own thread pool, which may abort if two threads enter it.
_ONE_AT_A_TIME = threading.Lock()
_pool_is_lost = False


def _after_fork() -> None:
    """numba kills a child that enters the OpenMP pool which its parent has started."""
    global _pool_is_lost
    _pool_is_lost = _ONE_AT_A_TIME.locked()
    with suppress(ValueError):  # No pool has started.
        _pool_is_lost |= numba.threading_layer() == "omp"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class DescentSearch(Search):
    """Its lists have no distances, and may be short: rerank them.

    Only the training rows' neighbours come from the graph. ``exact`` searches for new
    rows, as pynndescent's answer would depend on the queries before, and its index
    would triple the size of a pickle. It also stands in where a fork has broken
    numba's thread pool.
    """

    def __init__(self, exact: Search, seed: int) -> None:
        self.rows, self.order, self.cost = exact.rows, exact.order, exact.cost
        self._exact, self._seed = exact, seed

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        return self._exact.query(queries, own, k, n_jobs)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        n_rows = self.rows.shape[0]
        length = max(k + 1, 30)  # Shorter lists give the descent too little to go on.
        if n_rows <= 2 * length or _pool_is_lost:
            return self._exact.query_rows(k, n_jobs)
        from pynndescent import NNDescent

        with _ONE_AT_A_TIME, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to correctly find n_neighbors")
            ids, _ = NNDescent(
                _in_float32(self.rows),
                n_neighbors=length,
                random_state=self._seed,
                n_jobs=1,  # Its graph depends on the number of threads.
            ).neighbor_graph
        found = ids >= 0
        starts = np.concatenate([[0], found.sum(axis=1).cumsum()])
        return Neighbors(starts, ids[found].astype(np.int32), np.empty(0))


def _in_float32(rows: Rows) -> Rows:
    """pynndescent works in float32, where an offset or a scale must not eat the digits."""
    if not sparse.issparse(rows):
        return AffineTransform.around(rows)(rows).values[: len(rows)]
    # Only a column without zeros can be moved and stay sparse.
    origin = np.zeros(rows.shape[1])
    full = np.flatnonzero(np.bincount(rows.indices) == rows.shape[0])
    origin[full] = np.median(rows[:, full].toarray(), axis=0)
    values = rows.data - origin[rows.indices]
    usual = np.median(abs(values[values != 0]))
    values = values.clip(-LARGEST * usual, LARGEST * usual) / usual
    # Its kernels are compiled for 32-bit indices, which this constructor picks.
    parts = values.astype(np.float32), rows.indices.copy(), rows.indptr.copy()
    return sparse.csr_matrix(parts, rows.shape)
