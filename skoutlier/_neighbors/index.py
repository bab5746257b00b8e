"""The neighbour index: unique rows with their counts, over any search back end."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.choice import SearchOptions, choose_search
from skoutlier._neighbors.lists import Neighbors
from skoutlier._neighbors.metric import Metric
from skoutlier._neighbors.near_duplicates import Tolerance
from skoutlier._neighbors.precomputed import PrecomputedSearch
from skoutlier._neighbors.search import Search, as_queries, spread_sample
from skoutlier._neighbors.ties import sparse_ranks, tabulate
from skoutlier._numba.threads import map_chunks, take_rows


class NeighborTable(NamedTuple):
    """Exactly k rows for each query, nearest first; -1 and infinity if rows run out."""

    #: Positions in the index's ``points``. A repeated row may appear several times.
    ids: Array
    distances: Array


class NeighborIndex:
    """Finds the nearest of some rows. Each unique row is stored once, with its count.

    Unique rows are numbered by their values alone, so no result depends on the order of
    the rows. Queries are *points*: rows that have been through :meth:`transform`.

    Parameters
    ----------
    X : array or CSR array of shape (n_rows, n_columns)
        Finite floats. No reference to them is kept.
    k : int
        The number of neighbours to tune the search for. A query may ask for any.
    metric : Metric, default=None
        Euclidean by default.
    options : SearchOptions, default=None
        The back end, and the threads that build it.
    precision : dtype, default=None
        The coarsest type that the values may have been rounded to: X's by default.

    Attributes
    ----------
    points : array or CSR array of shape (n_unique, n_dimensions)
        The unique rows, transformed.
    counts : ndarray of shape (n_unique,)
        How often each occurs.
    positions : ndarray of shape (n_unique,)
        Where each stands in ``X``.
    inverse : ndarray of shape (n_rows,)
        The unique row of each row of ``X``.
    lookup : RowLookup
        Finds the position in ``X`` of an equal row.
    """

    def __init__(
        self,
        X: Rows,
        k: int,
        metric: Metric | None = None,
        options: SearchOptions | None = None,
        precision: DTypeLike | None = None,
    ) -> None:
        self.metric = metric or Metric(X, "euclidean", {})
        self._k, self._options = k, options or SearchOptions()
        self._precision = np.dtype(precision or X.dtype) if self.metric.norm else None
        self.lookup, inverse = RowLookup.of(fingerprints(X, self._options.n_jobs))
        if self.metric.name == "precomputed":  # Equal rows of a graph may be apart.
            self._build(X, *[np.arange(X.shape[0], dtype=np.int32)] * 2)
        else:
            self._build(X, self.lookup.rows, inverse)

    @classmethod
    def with_lists(
        cls,
        X: Rows,
        k: int,
        metric: Metric | None = None,
        options: SearchOptions | None = None,
        precision: DTypeLike | None = None,
    ) -> tuple["NeighborIndex", Neighbors]:
        """Return an index and its ``query_self(k)``, with near-duplicates merged.

        Near-duplicates are found from the lists. The constructor merges only equal rows.
        """
        index = cls(X, k, metric, options, precision)
        while True:
            lists = index.query_self(k, index._options.n_jobs)
            sample = index._sample()
            index._tolerance = Tolerance.of(
                index.points, sample, lists.take(sample), index._precision
            )
            groups = index._group_near_duplicates(lists)
            if groups is None:
                return index, lists
            # Of each group, the row with the lowest fingerprint stays.
            positions = index.lookup.rows
            if index.metric.name == "precomputed":
                positions = index.positions
            groups, inverse = groups[index.inverse[positions]], groups[index.inverse]
            firsts = np.unique(groups, return_index=True)[1]
            kept, renumbered = np.unique(firsts, return_inverse=True)
            index._build(X, positions[kept], renumbered[inverse])

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def points(self) -> Rows:
        return self.search.rows

    @property
    def rows(self) -> Rows:
        """The unique rows as they were given."""
        return self.points if self._rows is None else self._rows

    @cached_property
    def tie_keys(self) -> Array:
        """Of unique rows at one distance, those with the lower keys come first."""
        if sparse.issparse(self.points):
            return sparse_ranks(self.points)[:, None]
        return self.points

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "tie_keys"}

    def transform(self, X: Rows, n_jobs: int | None = 1) -> Rows:
        """Return rows as points. This may be ``X`` itself."""
        return self.metric.transform(as_queries(X), n_jobs)

    def find(self, X: Rows, n_jobs: int | None) -> Array:
        """Return the unique row that each row equals exactly, or -1."""
        positions = self.lookup.find(fingerprints(X, n_jobs))
        return np.where(positions >= 0, self.inverse[positions], -1)

    def query(
        self, points: Rows, k: int, n_jobs: int | None, own: Array | None = None
    ) -> Neighbors:
        """List each point's k nearest unique rows and their ties, without ``own[i]``."""
        own = np.full(points.shape[0], -1) if own is None else own.astype(np.int64)
        lists = self.search.query(points, own, min(k, len(self)), n_jobs)
        return self._in_distances(lists, n_jobs)

    def query_self(self, k: int, n_jobs: int | None) -> Neighbors:
        """List each unique row's k nearest others and their ties."""
        lists = self.search.query_rows(min(k, len(self)), n_jobs)
        return self._in_distances(lists, n_jobs)

    def k_nearest(
        self, points: Rows, k: int, n_jobs: int | None, leave_out: Array | int = 0
    ) -> NeighborTable:
        """Return exactly k rows for each point, counting duplicates.

        For a point that is a near-duplicate of a unique row, ``leave_out`` of that
        row's occurrences are skipped: 1 keeps a row from being its own neighbour.
        """
        leaves_out = bool(np.count_nonzero(leave_out))
        lists = self.query(points, k + leaves_out, n_jobs)
        skips = np.zeros(lists.n_queries, np.int64)
        if leaves_out:
            skips += (self.match(points, lists, n_jobs) >= 0) * leave_out
        tables = tabulate(lists, self.tie_keys, k, n_jobs, self.counts, skips)
        return NeighborTable(*tables)

    def first_k(self, lists: Neighbors, k: int, n_jobs: int | None) -> Array:
        """Return a table of the ids of exactly k unique rows from each list."""
        return tabulate(lists, self.tie_keys, k, n_jobs)[0]

    def match(self, points: Rows, lists: Neighbors, n_jobs: int | None) -> Array:
        """Return the nearest row in each list if it is a near-duplicate, else -1."""
        tolerance = self._tolerance
        distances, matches = lists.distance_at(0), np.full(lists.n_queries, -1)
        near = np.flatnonzero(distances <= tolerance.distance)
        matches[near] = lists.ids[lists.starts[near]]
        doubtful = near[distances[near] > 0]
        if len(doubtful):
            pairs = points, doubtful, self.points, matches[doubtful]
            matches[doubtful[~tolerance.allows(*pairs, n_jobs)]] = -1
        return matches

    def radii_of_copies(self, k: int) -> Array | None:
        """Return how near to each unique row a float32 point counts as a copy of it.

        Beside k copies or more, distances are measured against zero, so that rounding
        would make an outlier. If no row has so many, there are no radii.
        """
        is_repeated = self.counts >= max(k, 2)
        return is_repeated * self._tolerance.distance if is_repeated.any() else None

    def _build(self, X: Rows, positions: Array, inverse: Array) -> None:
        self._rows = None
        if self.metric.name == "precomputed":
            self.search: Search = PrecomputedSearch(X, positions, inverse, self._k)
        else:
            n_jobs, k = self._options.n_jobs, min(self._k, len(positions))
            rows = take_rows(X, positions, n_jobs)
            points = self.metric.transform(rows, n_jobs, in_range=True)
            self.search = choose_search(points, self.metric, k, self._options)
            if points is not rows:
                order = self.search.order
                self._rows = rows if order is None else take_rows(rows, order, n_jobs)
        # Take over the search's order, in which neighbours are near in memory too.
        if (order := self.search.order) is not None:
            numbers = np.empty(len(order), np.int32)
            numbers[order] = np.arange(len(order), dtype=np.int32)
            positions, inverse = positions[order], numbers[inverse]
        self.positions, self.inverse = positions, inverse.astype(np.int32, copy=False)
        self.counts = np.bincount(inverse).astype(np.int32)

    def _in_distances(self, lists: Neighbors, n_jobs: int | None) -> Neighbors:
        reduced, convert = lists.distances, self.metric.to_distances
        map_chunks(lambda a, b: convert(reduced[a:b]).size, len(reduced), 5e5, n_jobs)
        return lists

    def _sample(self) -> Array:
        return spread_sample(len(self), 16 + min(112, 10_000 // self.points.shape[1]))

    @cached_property
    def _tolerance(self) -> Tolerance:
        sample = self._sample()
        lists = self.query(self.points[sample], self._k, 1, sample)
        return Tolerance.of(self.points, sample, lists, self._precision)

    def _group_near_duplicates(self, lists: Neighbors) -> Array | None:
        """Give near-duplicates of each other one number; None if there are none."""
        n_jobs, tolerance = self._options.n_jobs, self._tolerance
        owners = np.flatnonzero(self.match(self.points, lists, n_jobs) >= 0)
        if len(owners) == 0:
            return None
        from scipy.sparse.csgraph import connected_components

        lists = lists.take(owners)
        near = np.flatnonzero(lists.distances <= tolerance.distance)
        owners, ids = owners[lists.owners()[near]], lists.ids[near]
        linked = tolerance.allows(self.points, owners, self.points, ids, n_jobs)
        linked |= lists.distances[near] == 0
        edges = linked[linked], (owners[linked], ids[linked])
        graph = sparse.coo_matrix(edges, shape=(len(self), len(self)))
        return connected_components(graph, directed=False)[1]
