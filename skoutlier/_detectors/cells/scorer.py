"""Scores, labels and explanations for any rows, against training rows in memory."""

from functools import cached_property
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.grid import CellGrid, colour, count_cells
from skoutlier._detectors.cells.nearest import MAX_VISITS_PER_ROW, distances_to
from skoutlier._detectors.cells.probabilistic import RedShares
from skoutlier._detectors.cells.rule import Rule
from skoutlier._detectors.cells.source import ArraySource
from skoutlier._detectors.k_distances import knn_distances
from skoutlier._neighbors import Metric, NeighborIndex, SearchOptions
from skoutlier._neighbors.kdtree.within import Balls, RadiusCounter, query_blocks
from skoutlier._neighbors.offsets import neighbor_offsets

#: For fewer rows than this, a tree for counting saves less than it costs to build.
_WORTH_COUNTING = 2000
#: Indexing all training rows costs about as much as this many scans of them.
_MOST_SCANS = 10


class Scorer:
    """Builds its indexes on first use. A pickle leaves them out."""

    def __init__(
        self, X: Array, rule: Rule, red_shares: RedShares | None, n_jobs: int | None
    ) -> None:
        self.X, self.rule, self.red_shares, self.n_jobs = X, rule, red_shares, n_jobs
        self._count = min(rule.max_count, len(X) + 1)  # Any larger M scores the same.
        self._n_scans = 0

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = "_index", "_index_outside_red", "_counter", "grid"
        return {name: part for name, part in vars(self).items() if name not in rebuilt}

    @cached_property
    def training_scores(self) -> Array:
        if self.red_shares or not 0 < self._count < len(self.X):
            return self.scores(self.X)
        scores = self._own_distances(np.arange(len(self._index)), self._count)
        return self.rule.snap(scores[self._index.inverse])

    @cached_property
    def calibration_scores(self) -> Array:
        """The scores that the training rows would have as new rows, rising.

        They differ for rows with duplicates. Held out, such a row would still equal a
        training row, and would be counted in its place rather than beside it.
        """
        scores = self.training_scores.copy()
        if not self.red_shares and 0 < self._count < len(self.X):
            ids = np.flatnonzero(self._index.counts > 1)
            held_out = np.zeros(len(self._index))
            held_out[ids] = self._own_distances(ids, self._count + 1)
            scores = np.maximum(scores, held_out[self._index.inverse])
        return np.sort(scores)

    @cached_property
    def grid(self) -> CellGrid:
        cells = count_cells(ArraySource(self.X), self.rule.radius, self.n_jobs)
        return colour(cells, self.rule.max_count)

    def scores(self, X: Array) -> Array:
        """Return each row's distance to its M-th nearest other. A new row counts itself."""
        if self.red_shares:
            return self.rule.snap(self._estimated_scores(X, self.red_shares))
        index, k, n_jobs = self._index_for(X), self._count + 1, self.n_jobs
        scores = np.empty(len(X))
        for block in query_blocks(len(X), k):
            lists = index.query(index.transform(X[block]), k, n_jobs)
            is_new = (lists.distances[lists.starts[:-1]] > 0).astype(np.int32)
            scores[block] = knn_distances(lists, index.counts, is_new, k, n_jobs)
            scores[block][k - is_new > len(self.X)] = np.inf
        return self.rule.snap(scores)

    def flags(self, X: Array) -> Array:
        """Say which rows are outliers, scoring only those that a count cannot clear."""
        if self.red_shares or len(X) < max(_WORTH_COUNTING, len(self.X) // 20):
            return self.scores(X) > self.rule.radius
        flags = ~self._counter.has_enough(X, self.n_jobs)
        flags[flags] = self.scores(X[flags]) > self.rule.radius
        return flags

    def contributions(self, X: Array) -> Array:
        """Sum the squared offsets to each row's M nearest other rows, by column."""
        index, k = self._index_for(X), self._count + 1
        contributions = np.empty(X.shape)
        for block in query_blocks(len(X), k):
            points = index.transform(X[block])
            lists = index.query(points, k, self.n_jobs)
            is_new = lists.distance_at(0) > 0
            # A training row is the first in its own list, so it takes one more.
            for group, n_nearest in [(is_new, max(k - 1, 1)), (~is_new, k)]:
                if len(which := np.flatnonzero(group)):
                    contributions[block][which] = neighbor_offsets(
                        index, points[which], lists.take(which), n_nearest, self.n_jobs
                    )
        return contributions

    def _own_distances(self, ids: Array, k: int) -> Array:
        """Return some unique rows' distances to their k-th nearest other row."""
        index, n_jobs, distances = self._index, self.n_jobs, np.empty(len(ids))
        for block in query_blocks(len(ids), k):
            own = ids[block]
            if len(own) == len(index):  # This measures each pair only once.
                lists = index.query_self(k, n_jobs)
            else:
                lists = index.query(index.points[own], k, n_jobs, own)
            n_duplicates = index.counts[own] - 1
            distances[block] = knn_distances(
                lists, index.counts, n_duplicates, k, n_jobs
            )
        return distances

    def _estimated_scores(self, X: Array, red_shares: RedShares) -> Array:
        index, scores, k = self._index_outside_red, np.empty(len(X)), self._count + 1
        for block in query_blocks(len(X), k):
            rows = X[block].astype(np.float64)
            distances = np.full((len(rows), k), np.inf)
            if index is not None:
                distances = distances_to(index, rows, k, self.n_jobs)
            scores[block] = red_shares.scores(rows, distances, self.n_jobs)
        return scores

    def _index_for(self, X: Array) -> NeighborIndex:
        """Return an index that holds the nearest rows of ``X``.

        For the first few new rows, a scan for the rows near them is much quicker than
        indexing all. Every ``step``-th row bounds the distances, and about ``k * step``
        rows lie within each bound.
        """
        k, n_jobs = self._count + 1, self.n_jobs
        step = int((len(self.X) / (k * len(X) + 1000)) ** 0.5)
        is_early = "_index" not in vars(self) and self._n_scans < _MOST_SCANS
        # The scan squares distances, so it cannot take rows that the metric must rescale.
        if not (is_early and step >= 8 and len(X) and self._metric.scale == 1):
            return self._index
        self._n_scans += 1
        X = self._metric.transform(X.astype(np.float64))
        bounds = distances_to(self._new_index(self.X[::step]), X, k, n_jobs)
        balls = Balls(X, n_jobs)
        limits = balls.limits(bounds[:, -1])
        near = [
            rows.compress(balls.cover(rows, limits, MAX_VISITS_PER_ROW, n_jobs), axis=0)
            for rows, _, _ in ArraySource(self.X).chunks()
        ]
        return self._new_index(np.concatenate(near))

    def _new_index(self, rows: Array) -> NeighborIndex:
        options = SearchOptions(n_jobs=self.n_jobs)
        return NeighborIndex(rows, self._count + 1, self._metric, options)

    @cached_property
    def _metric(self) -> Metric:
        return Metric(self.X, "euclidean", {})

    @cached_property
    def _index(self) -> NeighborIndex:
        return self._new_index(self.X)

    @cached_property
    def _index_outside_red(self) -> NeighborIndex | None:
        assert self.red_shares is not None
        cells = self.red_shares.cells.find(self.X.astype(np.float64), self.n_jobs)
        rows = self.X[cells < 0].astype(np.float64)
        return self._new_index(rows) if len(rows) else None

    @cached_property
    def _counter(self) -> RadiusCounter:
        radius, max_count = self.rule.padded_radius, self.rule.max_count
        return RadiusCounter(self.X, radius, max_count, self.n_jobs)
