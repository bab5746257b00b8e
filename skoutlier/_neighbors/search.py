"""The protocol that every search back end keeps."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.lists import Neighbors

#: Costs count steps, a step being one multiply-add of whole vectors. A branch that
#: cannot be predicted, or a load from outside the cache, counts as this many.
STALL = 32


class Search(ABC):
    """Finds the nearest of some rows. A back end sets ``rows`` and defines ``query``.

    Its lists hold reduced distances, such as squares, which the metric turns into
    distances. They are the same whatever the threads and the other queries are.
    """

    #: The rows, in the order that the ids refer to.
    rows: Rows
    #: Where each of ``rows`` stood among those given, if the search reordered them.
    order: Array | None = None
    #: The steps that one row's list takes, for back ends that compete with others.
    #: They are counted, never timed, so the same data always gets the same search.
    cost: float
    #: The share of the true neighbours that ``query_rows`` found, on a sample.
    recall = 1.0

    @abstractmethod
    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        """List each query's k nearest rows, without the row ``own[i]`` (-1 for none)."""

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        """List each row's k nearest other rows."""
        return self.query(self.rows, np.arange(self.rows.shape[0]), k, n_jobs)

    @property
    def n_components(self) -> int:
        """The number of columns in which candidates are sought."""
        return self.rows.shape[1]


def as_queries(X: Rows) -> Rows:
    """Copy read-only rows, for which numba would compile each kernel a second time.

    Wide rows are not copied: that would cost more than the compiling.
    """
    if X.shape[1] < 256 and not sparse.issparse(X) and not X.flags.writeable:
        return X.copy()
    return X


def chunk_size(n_queries: int, k: int, cost: float) -> float:
    """The queries in a chunk: enough to pay for a thread, but quick and small in memory."""
    return min(max(n_queries / 32, 5e6 / cost), 5e8 / cost, 3e4 / k)


def spread_sample(n_rows: int, size: int) -> Array:
    """Return up to ``size`` evenly spread positions."""
    size = min(size, n_rows)
    return (2 * np.arange(size) + 1) * n_rows // (2 * size)
