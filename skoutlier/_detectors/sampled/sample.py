"""The rows that a detector learns from, and their inlier support."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skoutlier._core.lookup import fingerprints, without_surplus_duplicates
from skoutlier._core.types import Array
from skoutlier._detectors.sampled.scaling import SAME, fit_scaling
from skoutlier._detectors.sampled.whitening import Whitening, damped_sums
from skoutlier._neighbors import Blocks
from skoutlier._numba.compiling import read_only
from skoutlier._numba.threads import map_chunks, map_rows, take_rows

#: Neighbours are sought among this many rows of the sample, its *references*.
N_REFERENCES = 1024
# Each row of a sample keeps its distance to each reference, in 4 kB.
_LARGEST_SAMPLE = 200_000
# The shares of the rows that give the first covariance, and that form the support.
_FIRST_SHARE, _SUPPORT_SHARE = 0.7, 0.65


class Sample:
    """Up to ``size`` rows of a table, standardised and in random order."""

    def __init__(
        self, X: Array, size: int, random_state: Any, n_jobs: int | None
    ) -> None:
        if len(X) < 2:
            raise ValueError(
                "A single row has no others to differ from: n_samples = 1."
            )
        if min(len(X), size) > _LARGEST_SAMPLE:
            raise ValueError(
                f"max_samples ({size:,}) is more than the limit of {_LARGEST_SAMPLE:,}. "
                "A smaller sample learns as much, and every row is still scored."
            )
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
        positions = np.arange(len(X))
        if len(X) > size:
            positions = rng.choice(len(X), size, replace=False)
            X = take_rows(X, positions, n_jobs)
        max_gross = math.ceil(len(X) / 10)
        kept = without_surplus_duplicates(fingerprints(read_only(X), n_jobs))
        if len(kept) < len(X):
            X, positions = X[kept], positions[kept]
        self.scaling, self.columns = fit_scaling(X, max_gross, n_jobs)
        rows = self.scaling.standardise(X, n_jobs)
        order = rng.permutation(_order_by_value(rows, self.scaling.spread > 0))
        self.rows, self.n_jobs = take_rows(rows, order, n_jobs), n_jobs
        #: Where each row stands in the table.
        self.positions = positions[order]

    def map(self, work: Callable[[Array], Array], n_made: int = 0) -> Array:
        """Stack ``work(block)`` for blocks of the rows."""
        return map_rows(work, self.rows, self.n_jobs, n_made)

    @cached_property
    def support(self) -> Array:
        """Mark the rows that are surely inliers, so that outliers cannot mask each other.

        They must both fit a robust covariance and lie near dense rows: the first test
        misses rows between clusters, and the second those that break a correlation.
        """
        dense = self._dense_rows()
        near = self._mean_distances(dense[:N_REFERENCES], 3)
        # Concentration steps, as in the minimum covariance determinant.
        chosen, distances = dense, self._damped_distances(dense)
        for _ in range(3):
            chosen, before = _lowest(distances, _FIRST_SHARE), chosen
            if (chosen == before).all():
                break
            distances = self._damped_distances(chosen)
        return _lowest(
            np.maximum(_z_scores(distances), _z_scores(near)), _SUPPORT_SHARE
        )

    def inlier_references(self) -> Array:
        """Return the references in the support, or in a large group apart from it.

        A row is in such a group if a seventh of all references lie within half of its
        distance to the support.
        """
        n = min(len(self.rows), N_REFERENCES)
        is_inlier, k = self.support[:n].copy(), max(n // 7, 20)
        if k < n:
            squares = self._squared_distances[:n, :n][~is_inlier]
            limits = squares.min(axis=1, where=is_inlier, initial=np.inf) / 4
            is_inlier[~is_inlier] = (squares < limits[:, None]).sum(1, np.int16) > k
        return self.rows[:n][is_inlier]

    def whitening(
        self, rows: Array, chosen: Array, shrinkage: float = 0.0
    ) -> Whitening:
        """Fit a whitening to the chosen ones of the sample's rows, or of its residuals."""
        n_varying = max(1, int(np.count_nonzero(self.scaling.spread)))
        tie_rate = self.columns.tie_rate
        return Whitening.of(rows, chosen, tie_rate, n_varying, shrinkage, self.n_jobs)

    def _dense_rows(self) -> Array:
        """Mark the rows that lie near to many others.

        The distance to the nearest quarter of the references first removes clumps of
        outliers. That to the nearest eighth of the rest is local enough to follow clusters.
        """
        n = min(len(self.rows), N_REFERENCES)
        among = _lowest(self._mean_distances(np.ones(n, bool), n // 4, n), 0.88)
        return _lowest(self._mean_distances(among, n // 8), _FIRST_SHARE)

    def _damped_distances(self, chosen: Array) -> Array:
        whiten = self.whitening(self.rows, chosen)
        return self.map(lambda block: damped_sums(whiten(block)))

    @cached_property
    def _squared_distances(self) -> Array:
        """The table from each row to each reference, with ranges as the units."""
        references = Blocks(self.rows[:N_REFERENCES] / self.scaling.span)
        references.get(self.n_jobs)
        return self.map(
            lambda block: references.distances(block / self.scaling.span).astype("f4"),
            len(references.rows) // 4,
        )

    def _mean_distances(self, among: Array, k: int, n_rows: int | None = None) -> Array:
        """Return the first rows' mean distances to their k nearest marked references.

        With k in the hundreds, partitioning a table is quicker than any search.
        """
        k, table = max(1, min(k, among.sum() - 1)), self._squared_distances[:n_rows]
        unmarked = np.full(table.shape[1], np.inf, np.float32)
        unmarked[np.flatnonzero(among)] = 0

        def mean_distance(start: int, stop: int) -> Array:
            squares = table[start:stop] + unmarked
            np.fill_diagonal(squares[:, start:], np.inf)
            squares.partition(k - 1)
            return np.sqrt(squares[:, :k]).mean(axis=1, dtype=float)

        return np.concatenate(map_chunks(mean_distance, len(table), 200, self.n_jobs))


def _order_by_value(rows: Array, varies: Array) -> Array:
    """Sort along a fixed direction, so that a small table's order does not matter.

    Unlike an order by hash, this one stays the same when the columns' units change.
    """
    weights = np.zeros(len(varies))
    weights[varies] = np.random.default_rng(0).uniform(1, 2, varies.sum())
    return np.einsum("ij,j->i", rows, weights).argsort()


def _lowest(scores: Array, share: float) -> Array:
    """Mark a share of the scores, with their ties, and three at least."""
    last = min(max(2, int(share * len(scores))), len(scores) - 1)
    return scores <= np.partition(scores, last)[last] + 100 * SAME


def _z_scores(scores: Array) -> Array:
    return (scores - scores.mean()) / (scores.std() + SAME)
