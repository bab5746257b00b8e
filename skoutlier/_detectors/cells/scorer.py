"""Scores, labels and explanations for any rows, against training rows in memory."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.colours import CellGrid, Census, colour
from skoutlier._detectors.cells.estimate import RedShares
from skoutlier._detectors.cells.rule import Rule
from skoutlier._detectors.cells.search import NearestRows
from skoutlier._detectors.cells.settings import AUTO_SAMPLE, auto_radius
from skoutlier._detectors.cells.source import ArraySource, blocks_of
from skoutlier._detectors.cells.survey import Survey
from skoutlier._neighbors import as_queries
from skoutlier._neighbors.kdtree.within import WithinCounter, query_blocks
from skoutlier._neighbors.offsets import column_offsets

#: For fewer rows than this, a tree for counting saves less than it costs to build.
_WORTH_COUNTING = 2000


class Scorer:
    """Builds each of its parts on first use. A pickle keeps only the main index."""

    def __init__(
        self, X: Array, rule: Rule, red_shares: RedShares | None, n_jobs: int | None
    ) -> None:
        self._X, self._rule, self._red_shares = X, rule, red_shares
        self._k = min(rule.max_count, len(X) + 1) + 1  # Any larger M scores the same.
        self.n_jobs = n_jobs

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("_clipped_index", "_index_outside_red", "_counter", "grid")
        return {name: part for name, part in vars(self).items() if name not in rebuilt}

    @cached_property
    def training_scores(self) -> Array:
        if self._red_shares:
            return self.scores(self._X)
        index, max_count = self._index, self._rule.max_count
        order = index.search.order  # Near rows in a row read the same leaves.
        if index.can_list_own(max_count):
            scores = self._rule.snap(index.own_distances(max_count, self.n_jobs))
        else:
            scores = self.scores(self._X if order is None else self._X.take(order, 0))
        if order is not None:
            scores[order] = scores.copy()
        return scores

    @cached_property
    def grid(self) -> CellGrid:
        census = Census(self._rule.radius, self._X.shape[1], np.inf, self.n_jobs)
        cells = ArraySource(self._X).scan(lambda: census, "counting the cells")
        return colour(cells, self._rule.max_count)

    def auto_radius(self, seed: int) -> float:
        """Return the radius that the passes would choose, from the same sample."""
        survey = Survey(AUTO_SAMPLE, seed, 1, self.n_jobs)
        survey.draw(self._X, self.training_scores[:, np.newaxis])
        sample = survey.finish()
        return auto_radius(sample.rows[:, 0], sample.weights, len(self._X))

    def cut_at(self, rule: Rule) -> Array:
        """Take over another radius, and return the training outliers, worst first."""
        self._rule = rule
        scores = rule.snap(self.training_scores)
        return np.argsort(-scores, kind="stable")[: (scores > rule.radius).sum()]

    def scores(self, X: Array) -> Array:
        index = self._index_outside_red if self._red_shares else self._index
        scores = np.empty(len(X))
        for block, rows in self._blocks(X):
            if index is None:
                distances = np.full((len(rows), self._k), np.inf)
            else:
                distances = index.distances(rows, self._k, self.n_jobs)
            scores[block] = self._rule.scores(
                rows, distances, self._red_shares, self.n_jobs
            )
        return scores

    def flags(self, X: Array) -> Array:
        """Say which rows are outliers, scoring only those that a count cannot clear."""
        if self._red_shares or len(X) < max(_WORTH_COUNTING, len(self._X) // 20):
            return self.scores(X) > self._rule.radius
        flags = ~self._counter.crowded(X, self.n_jobs)
        flags[flags] = self.scores(X[flags]) > self._rule.radius
        return flags

    def offsets(self, X: Array) -> Array:
        """Sum the squared offsets to each row's M nearest other rows, by column."""
        index = self._clipped_index if self._index.lists_are_blurred else self._index
        parts = np.empty(X.shape)
        for block, rows in self._blocks(X):
            points = index.space.points(rows)
            lists = index.lists(points, self._k, self.n_jobs)
            is_new = lists.distance_at(0) > 0
            for chosen, k in (is_new, self._k - 1), (~is_new, self._k):
                if len(which := np.flatnonzero(chosen)):
                    parts[block][which] = column_offsets(
                        index.space,
                        index.search.rows,
                        index.counts,
                        points[which],
                        lists.take(which),
                        k,
                        self.n_jobs,
                    )
        return parts

    def _blocks(self, X: Array) -> Iterator[tuple[slice, Array]]:
        dtype = np.float64 if self._red_shares else X.dtype  # Only cells need float64.
        for block in query_blocks(len(X), self._k):
            yield block, as_queries(X[block].astype(dtype, copy=False))

    @cached_property
    def _index(self) -> NearestRows:
        return NearestRows(self._X, self._k, self.n_jobs)

    @cached_property
    def _clipped_index(self) -> NearestRows:
        return NearestRows(self._X, self._k, self.n_jobs, clip=True)

    @cached_property
    def _index_outside_red(self) -> NearestRows | None:
        assert self._red_shares is not None
        outside = self._red_shares.outside
        rows = np.concatenate([r[outside(r, self.n_jobs)] for r in blocks_of(self._X)])
        return NearestRows(rows, self._k, self.n_jobs, self._X) if len(rows) else None

    @cached_property
    def _counter(self) -> WithinCounter:
        return WithinCounter(
            self._X, self._rule.sure_radius, self._rule.max_count, self.n_jobs
        )
