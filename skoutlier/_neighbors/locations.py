"""The distinct training rows, each with the number of its copies, ready to search."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors import (
    Neighbors,
    PrecomputedSearch,
    Search,
    Space,
    spread_sample,
)
from skoutlier._numba.threads import map_chunks, take_rows

# Two rows are copies if each column differs by rounding alone, and they lie far closer
# than neighbours usually do. The second test keeps data with a huge offset apart. It
# stands alone, and is stricter, under a metric whose rounding is unknown.
_COPY_GAP, _BLIND_COPY_GAP = 1e-4, 1e-7
# A value that should be zero rounds to about this share of the neighbours' distance.
_NOISE = 1e-13


class Locations:
    """Training rows, with those at distance zero collapsed into one.

    Locations are numbered by their values alone, so nothing that is computed from
    them depends on the order of the rows.

    Attributes
    ----------
    space : Space
        The metric.
    search : Search
        Its ``rows`` are the locations' points.
    members : ndarray of shape (n_locations,)
        The training row that stands for each location.
    counts : ndarray of shape (n_locations,)
        The number of training rows at each location.
    of_row : ndarray of shape (n_samples,)
        The location of each training row.
    """

    def __init__(self, space: Space) -> None:
        self.space = space

    def __len__(self) -> int:
        return len(self.members)

    def fit(
        self,
        X: Rows,
        k: int,
        build_search: Callable[[Rows], Search],
        n_jobs: int | None,
    ) -> Neighbors:
        """Find the locations, and return the k nearest others of each."""
        self._lookup, groups = RowLookup.of(fingerprints(X, n_jobs))
        members = self._lookup.rows
        if self.space.metric == "precomputed":  # Equal rows of a graph may be apart.
            members = groups = np.arange(X.shape[0], dtype=np.int32)
        while True:
            if self.space.metric == "precomputed":
                self.search: Search = PrecomputedSearch(X, members, groups, k)
            else:
                picked = take_rows(X, members, n_jobs)
                self.search = build_search(self.space.points(picked, in_range=True))
                del picked
            self._number_as_searched(members, groups)
            neighbors = self.nearest_others(k, n_jobs)
            self._copy_gap = self._find_copy_gap(neighbors)
            merged = self._merge_copies(neighbors, n_jobs)
            if merged is None:
                return neighbors
            # Of each group of copies, the first in the order of the values stays.
            labels = merged[self.of_row[members]]
            firsts = np.unique(labels, return_index=True)[1]
            kept, renumbered = np.unique(firsts[labels], return_inverse=True)
            members, groups = members[kept], renumbered[groups]

    def nearest_others(self, k: int, n_jobs: int | None) -> Neighbors:
        """List each location's k nearest others, or all if there are fewer."""
        return self._in_distances(
            self.search.query_rows(min(k, len(self)), n_jobs), n_jobs
        )

    def nearest(
        self, points: Rows, k: int, n_jobs: int | None, own: Array | None = None
    ) -> Neighbors:
        """List each point's k nearest locations, but for the location ``own[i]``."""
        own = np.full(points.shape[0], -1) if own is None else own.astype(np.int64)
        lists = self.search.query(points, own, min(k, len(self)), n_jobs)
        return self._in_distances(lists, n_jobs)

    def find(self, prints: Array) -> Array:
        """Return the location of each fingerprint of a training row, else -1."""
        rows = self._lookup.find(prints)
        return np.where(rows >= 0, self.of_row[rows], -1)

    def find_copies(
        self, points: Rows, neighbors: Neighbors, n_jobs: int | None
    ) -> Array:
        """Return the location of which each point is a copy, else -1."""
        nearest = neighbors.distance_at(0)
        copies = np.flatnonzero(nearest <= self._copy_gap)
        locations = np.full(len(nearest), -1)
        if len(copies):
            ids = neighbors.ids[neighbors.starts[copies]]
            locations[copies] = np.where(
                self._alike(points, copies, ids, n_jobs), ids, -1
            )
        return locations

    def find_twins(self, neighbors: Neighbors) -> Array:
        """Return the location that each point all but equals, else -1."""
        twins = np.full(neighbors.n_queries, -1)
        near = np.flatnonzero(neighbors.distance_at(0) <= self._copy_gap)
        first, last = neighbors.starts[near], neighbors.starts[near + 1] - 1
        is_twin = neighbors.distances[first] <= _COPY_GAP * neighbors.distances[last]
        twins[near[is_twin]] = neighbors.ids[first[is_twin]]
        return twins

    def _in_distances(self, lists: Neighbors, n_jobs: int | None) -> Neighbors:
        keys = lists.distances
        map_chunks(
            lambda a, b: self.space.to_distances(keys[a:b]).size, len(keys), 5e5, n_jobs
        )
        return lists

    def _number_as_searched(self, members: Array, groups: Array) -> None:
        """Take over the search's order, in which neighbours are near in memory too."""
        if self.search.order is not None:
            numbers = np.empty(len(members), np.int32)
            numbers[self.search.order] = np.arange(len(members), dtype=np.int32)
            members, groups = members[self.search.order], numbers[groups]
            self.search.order = None
        self.members, self.of_row = members, groups.astype(np.int32)
        self.counts = np.bincount(groups).astype(np.int32)

    def _find_copy_gap(self, neighbors: Neighbors) -> float:
        sample = spread_sample(
            len(self), 32 + min(224, 50_000 // self.search.rows.shape[1])
        )
        sample = sample[neighbors.starts[sample + 1] > neighbors.starts[sample]]
        reaches = neighbors.distances[neighbors.starts[sample + 1] - 1]
        if len(reaches) == 0:
            return 0.0
        if self.space.norm is None:
            # Rows with a huge code for "no data" must not pass for the usual ones.
            return _BLIND_COPY_GAP * min(_high(reaches), max(np.median(reaches), 1))
        rows = self.search.rows
        if reaches.min() > self.space.rounding(rows[sample[[reaches.argmin()]]])[0]:
            return _COPY_GAP * _high(reaches)
        # Lists that hold nothing but copies do not tell what is usual.
        roundings = self.space.rounding(rows[sample])
        if (real := reaches > roundings).any():
            return _COPY_GAP * _high(reaches[real])
        # All do. Chance pairs tell, but overstate it: so allow only the last few bits.
        apart = self.space.between(rows[sample], rows[sample[::-1]])
        return min(_COPY_GAP * _high(apart), _high(roundings) * self.space.last_bits)

    def _alike(
        self, points: Rows, which: Array, ids: Array, n_jobs: int | None
    ) -> Array:
        """Whether some points, which lie near these locations, differ by rounding alone."""
        if self.space.norm is None:
            return np.ones(len(ids), bool)
        rows = self.search.rows
        left = map_chunks(
            lambda a, b: self.space.beyond_rounding(points[which[a:b]], rows[ids[a:b]]),
            len(ids),
            1e5 * rows.shape[0] / max(rows.size, 1),
            n_jobs,
        )
        # A huge code for "no data" can fill the lists, but seldom most of the cells.
        cell = self.space.usual_size(rows[spread_sample(len(self), 64)])
        return np.concatenate(left) <= _NOISE * min(self._copy_gap / _COPY_GAP, cell)

    def _merge_copies(self, neighbors: Neighbors, n_jobs: int | None) -> Array | None:
        """Give copies of each other the same number; None if there are none."""
        owners = np.flatnonzero(
            self.find_copies(self.search.rows, neighbors, n_jobs) >= 0
        )
        if len(owners) == 0:
            return None
        from scipy.sparse.csgraph import connected_components

        lists = neighbors.take(owners)
        near = np.flatnonzero(lists.distances <= self._copy_gap)
        owners, ids = owners[lists.owners()[near]], lists.ids[near]
        alike = self._alike(self.search.rows, owners, ids, n_jobs)
        graph = sparse.coo_matrix(
            (alike[alike], (owners[alike], ids[alike])), shape=(len(self), len(self))
        )
        return connected_components(graph, directed=False)[1]


def _high(values: Array) -> float:
    return float(np.sort(values)[len(values) * 9 // 10])
