"""Approximate neighbours: another search's candidates, ranked by true distance."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.approximate.links import link_rows, with_linked_rows
from skoutlier._neighbors.approximate.projection import Projection
from skoutlier._neighbors.brute.rerank import rerank
from skoutlier._neighbors.brute.sparse import SparseSearch
from skoutlier._neighbors.brute.tiles import TileSearch
from skoutlier._neighbors.lists import Neighbors, from_pairs
from skoutlier._neighbors.search import Search, spread_sample
from skoutlier._neighbors.selection import select_nearest
from skoutlier._numba.threads import map_chunks

#: The share of the rows that are searched again, and the factor on their candidates.
_SECOND_LOOK, _MORE_CANDIDATES = 0.02, 3


def search_once(
    rows: Rows, queries: Rows, own: Array, k: int, n_jobs: int | None
) -> Neighbors:
    """Search exactly, a range of rows at a time, so that no copy of all is made."""

    def search_range(start: int, stop: int) -> tuple[Array, Array, Array]:
        if sparse.issparse(rows):
            search: Search = SparseSearch(rows[start:stop], k)
        else:
            search = TileSearch(np.ascontiguousarray(rows[start:stop]), k)
        lists = search.query(
            queries, np.full(len(own), -1), min(k + 1, stop - start), 1
        )
        return lists.owners(), lists.ids + start, lists.distances

    size = max(4096, 2**21 * rows.shape[0] / max(rows.size, 1))
    found = zip(*map_chunks(search_range, rows.shape[0], size, n_jobs), strict=True)
    owners, ids, distances = map(np.concatenate, found)
    return select_nearest(from_pairs(owners, ids, distances, len(own)), own, k)


class ExactNeighbors(NamedTuple):
    """A sample of the rows, and the exact lists of their k nearest others."""

    sample: Array
    k: int
    lists: Neighbors

    @classmethod
    def of(cls, rows: Rows, k: int, n_jobs: int | None) -> "ExactNeighbors":
        sample = spread_sample(rows.shape[0], 256)
        return cls(sample, k, search_once(rows, rows[sample], sample, k, n_jobs))

    def recall(self, found: Neighbors) -> float:
        """Return the share of the exact neighbours that other lists of the sample hold."""
        pairs = [lists.owners() << 32 | lists.ids for lists in (found, self.lists)]
        n_found = np.bincount(found.owners(), np.isin(*pairs), len(self.sample))
        n_wanted = np.minimum(np.diff(self.lists.starts), self.k)
        return 1 - float(np.maximum(n_wanted - n_found, 0).mean() / self.k)


class ApproximateSearch(Search):
    """Its distances are exact, but a list may miss some of the nearest rows.

    ``candidates`` searches for ``surplus`` times k rows, among ``exact.rows`` or their
    images under ``projection``. With ``refine``, the rows' own lists are then improved.
    """

    def __init__(
        self,
        exact: Search,
        candidates: Search,
        known: ExactNeighbors,
        projection: Projection | None = None,
        surplus: float = 1.0,
        refine: bool = False,
    ) -> None:
        self.rows, self.order, self.candidates = exact.rows, exact.order, candidates
        self._known, self._projection = known, projection
        self._surplus, self._refine = surplus, refine
        #: The id here of each of the candidate search's rows.
        self._ids = np.arange(self.rows.shape[0], dtype=np.int32)
        if projection and candidates.order is not None:
            self._ids = candidates.order.astype(np.int32)

    @property
    def n_components(self) -> int:
        return self.candidates.n_components

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        # One more candidate makes up for a query's own row.
        found = self._find(queries, self._n_candidates(k) + 1, n_jobs, np.float64)
        lists = rerank(queries, self.rows, found, own, k, n_jobs)
        return self._completed(lists, queries, own, k, n_jobs)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        rows, ids = self.rows, self._ids.astype(np.int64)
        # In the candidate search's order, consecutive rows share their candidates.
        found = self._renumbered(
            self.candidates.query_rows(self._n_candidates(k), n_jobs)
        )
        lists = rerank(None, rows, found, ids, k, n_jobs).take(ids.argsort())
        lists = self._completed(lists, rows, np.arange(len(ids)), k, n_jobs)
        if self._refine:
            lists = self._look_again(lists, k, n_jobs)
        if k == self._known.k:
            self.recall = self._known.recall(lists.take(self._known.sample))
        return lists

    def _look_again(self, lists: Neighbors, k: int, n_jobs: int | None) -> Neighbors:
        """Give isolated rows more candidates, and the neighbours of their neighbours."""
        n_top = math.ceil(_SECOND_LOOK * lists.n_queries)
        top = np.sort(_isolation(lists).argsort()[-n_top:])
        found = self._find(
            self.rows[top], self._n_candidates(_MORE_CANDIDATES * k), n_jobs, np.float32
        )
        found = with_linked_rows(found, top, link_rows(lists))
        return lists.replace(top, rerank(None, self.rows, found, top, k, n_jobs))

    def _find(
        self, queries: Rows, length: int, n_jobs: int | None, sum_in: type
    ) -> Neighbors:
        images = (
            self._projection(queries, n_jobs, sum_in) if self._projection else queries
        )
        nobody, length = np.full(queries.shape[0], -1), min(length, len(self._ids))
        return self._renumbered(self.candidates.query(images, nobody, length, n_jobs))

    def _n_candidates(self, k: int) -> int:
        return min(round(self._surplus * k), len(self._ids))

    def _renumbered(self, found: Neighbors) -> Neighbors:
        return found._replace(ids=self._ids.take(found.ids))

    def _completed(
        self, lists: Neighbors, queries: Rows, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        """Search exactly for each query that had too few candidates."""
        expected = np.minimum(k, len(self._ids) - (own >= 0))
        if len(short := np.flatnonzero(np.diff(lists.starts) < expected)) == 0:
            return lists
        exact = search_once(self.rows, queries[short], own[short], k, n_jobs)
        return lists.replace(short, exact)


def _isolation(lists: Neighbors) -> Array:
    """Compare each row's mean reachability distance with those of its neighbours.

    A missed neighbour makes a row look isolated, so the errors gather at the top.
    """
    starts, distances = lists.starts, np.sqrt(lists.distances)
    sizes = np.diff(starts)
    reachabilities = np.maximum(distances, distances[starts[1:] - 1][lists.ids])
    means = np.add.reduceat(reachabilities, starts[:-1]) / sizes + 1e-150
    return means * np.add.reduceat((1 / means)[lists.ids], starts[:-1]) / sizes
