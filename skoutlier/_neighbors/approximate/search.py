"""Approximate neighbours: another search's candidates, ranked by true distance."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.rerank import rerank
from skoutlier._neighbors.brute.sparse import SparseSearch
from skoutlier._neighbors.brute.tiles import TileSearch
from skoutlier._neighbors.lists import Neighbors, from_pairs
from skoutlier._neighbors.search import Search
from skoutlier._numba.threads import take_rows


class ApproximateSearch(Search):
    """Its keys are exact, but a list may miss some of the nearest rows.

    ``candidates`` searches for ``surplus`` times k rows: among ``project(exact.rows)``,
    or without a projection among ``exact.rows`` in their own order.
    """

    def __init__(
        self,
        exact: Search,
        candidates: Search,
        n_jobs: int | None,
        surplus: float = 1.0,
        project: Callable[[Rows, int | None], Array] | None = None,
    ) -> None:
        self.rows, self.order = exact.rows, exact.order
        if project and (order := candidates.order) is not None:
            self.rows = take_rows(self.rows, order, n_jobs)
            self.order = order if self.order is None else self.order[order]
        self.candidates, self.surplus, self._project = candidates, surplus, project

    @property
    def n_components(self) -> int:
        return self.candidates.n_components

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        images = self._project(queries, n_jobs) if self._project else queries
        found = self.candidates.query(images, own, self._n_candidates(k), n_jobs)
        return self._finish(queries, found, own, k, n_jobs)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        found = self.candidates.query_rows(self._n_candidates(k), n_jobs)
        return self._finish(self.rows, found, np.arange(self.rows.shape[0]), k, n_jobs)

    def look_again(
        self, lists: Neighbors, which: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        """Return better lists for some rows, from the neighbours of their neighbours."""
        near = lists.take(which)
        next_near = lists.take(near.ids)
        owners = near.owners()
        owners = np.concatenate([owners, owners[next_near.owners()]])
        ids = np.concatenate([near.ids, next_near.ids])
        candidates = from_pairs(owners, ids, None, len(which))
        return rerank(self.rows[which], self.rows, candidates, which, k, n_jobs)

    def _n_candidates(self, k: int) -> int:
        return min(round(self.surplus * k), self.rows.shape[0])

    def _finish(
        self, queries: Rows, found: Neighbors, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        """Rank the candidates. A query with too few of them is searched exactly."""
        lists = rerank(queries, self.rows, found, own, k, n_jobs)
        expected = np.minimum(k, self.rows.shape[0] - (own >= 0))
        short = np.flatnonzero(np.diff(lists.starts) < expected)
        if len(short) == 0:
            return lists
        exact = (SparseSearch if sparse.issparse(self.rows) else TileSearch)(
            self.rows, k
        )
        return lists.replace(short, exact.query(queries[short], own[short], k, n_jobs))
