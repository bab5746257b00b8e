"""The one interface that every way of finding neighbours offers."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.lists import Neighbors


class Search(ABC):
    """Finds the nearest of some rows. Its lists hold keys, which grow with distance.

    A search gives the same lists whatever the threads and the other queries are.
    """

    #: The rows, in the order that the ids refer to.
    rows: Rows
    #: Where each of ``rows`` stood among those given, if the search reordered them.
    order: Array | None = None
    #: A rough count of nanoseconds for one row's list. It comes from counting work,
    #: never from a clock, so that the same data always gets the same search.
    cost: float
    #: The share of the true neighbours that ``query_rows`` found, on a sample.
    recall = 1.0

    @property
    def n_components(self) -> int:
        """The number of columns in which candidates are sought."""
        return self.rows.shape[1]

    @abstractmethod
    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        """List each query's k nearest rows, but for the row ``own[i]`` (-1 for none)."""

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        """List each row's k nearest other rows."""
        return self.query(self.rows, np.arange(self.rows.shape[0]), k, n_jobs)


def as_queries(X: Rows) -> Rows:
    """Copy narrow rows that are read-only, or the kernels would be compiled again.

    For wide ones, a copy at each call costs more than compiling once.
    """
    return (
        X.copy()
        if X.shape[1] < 256 and not sparse.issparse(X) and not X.flags.writeable
        else X
    )


def chunk_size(n_queries: int, k: int, cost: float) -> float:
    """Queries for one piece of work: worth a thread, yet short and small in memory."""
    return min(max(n_queries / 32, 1e6 / cost), 1e8 / cost, 3e4 / k)


def spread_sample(n_rows: int, size: int) -> Array:
    """Return up to ``size`` evenly spread positions."""
    size = min(size, n_rows)
    return (2 * np.arange(size) + 1) * n_rows // (2 * size)
