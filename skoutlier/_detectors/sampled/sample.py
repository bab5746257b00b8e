"""The rows that the members learn from, and which of them are typical."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skoutlier._core.calibration import MOST_COPIES
from skoutlier._core.lookup import count_copies, fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.sampled.scaling import SAME, Scaling, fit_scaling
from skoutlier._detectors.sampled.whitening import Whitening, total_costs
from skoutlier._neighbors import Blocks
from skoutlier._numba.compiling import read_only
from skoutlier._numba.threads import map_chunks, map_rows, take_rows

#: The rows that a neighbour search looks among.
N_REFERENCES = 1024
# Each row of a sample keeps its distance to each reference, in 4 kB.
_LARGEST_SAMPLE = 200_000
# The shares of rows that count as the core, and as typical.
_CORE, _TYPICAL = 0.7, 0.65


def draw_sample(X: Array, most: int, random_state: Any, n_jobs: int | None) -> "Sample":
    """Return up to ``most`` rows of a table."""
    if len(X) < 2:
        raise ValueError("A single row has no others to differ from: n_samples = 1.")
    if min(len(X), most) > _LARGEST_SAMPLE:
        raise ValueError(
            f"max_samples ({most:,}) is more than the limit of {_LARGEST_SAMPLE:,}. "
            "A smaller sample learns as much, and every row is still scored."
        )
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    positions = np.arange(len(X))
    if len(X) > most:
        positions = rng.choice(len(X), most, replace=False)
        X = take_rows(X, positions, n_jobs)
    if len(kept := _without_surplus_copies(X, n_jobs)) < len(X):
        X, positions = X[kept], positions[kept]
    scaling = fit_scaling(X, n_jobs)
    rows = scaling.standardise(X, n_jobs)
    order = rng.permutation(_order_by_value(rows, scaling.spread > 0, n_jobs))
    return Sample(take_rows(rows, order, n_jobs), scaling, positions[order], n_jobs)


def _without_surplus_copies(X: Array, n_jobs: int | None) -> Array:
    """Keep a machine's idle reading from crowding out the rows of its work.

    Where few rows differ from the repeated ones, they are the outliers, and all stay.
    """
    earlier, total = count_copies(fingerprints(read_only(X), n_jobs))
    n_varied = np.count_nonzero(total <= MOST_COPIES)
    most = n_varied // 2 if n_varied >= max(100, len(X) / 20) else len(X)
    return np.flatnonzero(earlier < most)


def _order_by_value(rows: Array, varies: Array, n_jobs: int | None) -> Array:
    """Sort by a mix of the columns, so that the order of a small table does not matter.

    Unlike a fingerprint, the mix stays as it is when the columns' units change.
    """
    weights = np.zeros(len(varies))
    weights[varies] = np.random.default_rng(0).uniform(1, 2, varies.sum())

    def mix(block: Array) -> Array:
        filled = np.where(np.isnan(block), math.e, block)  # No column's common value.
        return np.einsum("ij,j->i", filled, weights)

    return map_rows(mix, rows, n_jobs).argsort()


class Sample:
    """Standardised rows without gaps, in random order.

    Outliers in the sample would hide their like, so the members learn from its typical
    rows. Finding those takes two views, each of which mends the other's blind spot.
    """

    def __init__(
        self, rows: Array, scaling: Scaling, positions: Array, n_jobs: int | None
    ) -> None:
        self.rows, self.scaling, self.n_jobs = rows, scaling, n_jobs
        #: Where each row stands in the table.
        self.positions = positions

    def map(self, work: Callable[[Array], Array], n_made: int = 0) -> Array:
        """Stack ``work(block)`` for blocks of the rows."""
        return map_rows(work, self.rows, self.n_jobs, n_made)

    def take(self, chosen: Array) -> Array:
        """Return a copy of the marked rows."""
        return take_rows(self.rows, np.flatnonzero(chosen), self.n_jobs)

    @cached_property
    def earlier_copies(self) -> Array:
        """Count the rows before each that equal it."""
        steps = 1 / (self.scaling.span * SAME)
        prints = self.map(lambda block: fingerprints(np.rint(block * steps), 1))
        return count_copies(prints)[0]

    @cached_property
    def _squared_distances(self) -> Array:
        """From each row to each reference row, with ranges as the units."""
        references = Blocks(self.rows[:N_REFERENCES] / self.scaling.span)
        references.get(self.n_jobs)
        return self.map(
            lambda block: references.distances(block / self.scaling.span).astype("f4"),
            len(references.rows) // 4,
        )

    def map_distances(
        self, work: Callable[[Array, int], Any], among: Array, n_rows: int | None = None
    ) -> list[Any]:
        """Call ``work(squares, first_row)`` on blocks of the rows' squared distances.

        Those to the references that ``among`` does not mark are infinite.
        """
        squares = self._squared_distances[:n_rows]
        unmarked = np.full(squares.shape[1], np.inf, np.float32)
        unmarked[np.flatnonzero(among)] = 0
        return map_chunks(
            lambda a, b: work(squares[a:b] + unmarked, a),
            len(squares),
            200,
            self.n_jobs,
        )

    def _mean_distances(self, among: Array, k: int, n_rows: int | None = None) -> Array:
        """From each row to its k nearest others among the marked references."""
        k = max(1, min(k, among.sum() - 1))

        def mean_distance(squares: Array, first_row: int) -> Array:
            np.fill_diagonal(squares[:, first_row:], np.inf)
            squares.partition(k - 1)
            return np.sqrt(squares[:, :k]).mean(axis=1, dtype=float)

        return np.concatenate(self.map_distances(mean_distance, among, n_rows))

    @cached_property
    def _central(self) -> Array:
        """Mark the rows that lie near to many others.

        The first, wider look takes away a clump of outliers, or its rows would be each
        other's neighbours in the second, which is close enough to follow clusters.
        """
        n = min(len(self.rows), N_REFERENCES)
        among = _lowest(self._mean_distances(np.ones(n, bool), n // 4, n), 0.88)
        return _lowest(self._mean_distances(among, n // 8), _CORE)

    @cached_property
    def _core_costs(self) -> Array:
        """Each row's cost against the core, which three steps of refitting settle."""
        core = self._central
        totals = self._costs_against(core)
        for _ in range(3):
            core, before = _lowest(totals, _CORE), core
            if (core == before).all():
                break
            totals = self._costs_against(core)
        return totals

    @cached_property
    def typical(self) -> Array:
        """Mark the rows that fit the core's covariance and lie near central rows."""
        near = self._mean_distances(self._central[:N_REFERENCES], 3)
        both = np.maximum(_z_scores(self._core_costs), _z_scores(near))
        return _lowest(both, _TYPICAL)

    def _costs_against(self, chosen: Array) -> Array:
        whitening = Whitening(self.rows, chosen, self.scaling, self.n_jobs)
        return self.map(lambda block: total_costs(whitening(block)))


def _lowest(scores: Array, share: float) -> Array:
    """Mark a share of the scores, with their ties, and three at least."""
    last = min(max(2, int(share * len(scores))), len(scores) - 1)
    return scores <= np.partition(scores, last)[last] + 100 * SAME


def _z_scores(scores: Array) -> Array:
    return (scores - scores.mean()) / (scores.std() + SAME)
