"""The rows that the members learn from, and which of them are typical."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skoutlier._members._scaling import SAME, Scaling, fit_scaling
from skoutlier._members._whitening import Whitening, costs
from skoutlier._types import Array

#: The rows that a neighbour search looks among.
N_REFERENCES = 1024
# The shares of rows that count as the core, and as typical.
_CORE, _TYPICAL = 0.7, 0.65


def draw_rows(X: Array, most: int, random_state: Any) -> tuple[Array, Scaling]:
    """Return up to ``most`` standardised rows in random order, and their scaling."""
    if len(X) < 2:
        raise ValueError("A single row has no others to differ from: n_samples = 1.")
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    if len(X) > most:
        X = X[rng.choice(len(X), most, replace=False)]
    scaling = fit_scaling(X)
    rows = scaling.standardise(X)
    # Sorted first, so that the order in which a small table comes does not matter.
    order = np.lexsort(rows[:, scaling.spread > 0].T) if scaling.spread.any() else None
    return rng.permutation(rows if order is None else rows[order]), scaling


class Sample:
    """Standardised rows without gaps, in random order.

    Outliers in the sample would hide their like, so the members learn from its typical
    rows. Finding those takes two views, each of which mends the other's blind spot.
    """

    def __init__(self, rows: Array, scaling: Scaling) -> None:
        self.rows, self.scaling = rows, scaling

    @cached_property
    def earlier_copies(self) -> Array:
        """Count the rows before each that equal it."""
        seen: dict[bytes, Iterator[int]] = defaultdict(count)
        cells = np.rint(self.rows / self.scaling.span / SAME).astype(np.int64)
        return np.array([next(seen[cell.tobytes()]) for cell in cells])

    @cached_property
    def _squared_distances(self) -> Array:
        """From each row to each reference row but itself, with ranges as the units."""
        points = self.rows / self.scaling.span
        norms = np.einsum("ij,ij->i", points, points)
        squares = points @ (-2 * points[:N_REFERENCES].T)
        squares += norms[:, None]
        squares += norms[:N_REFERENCES]
        squares = np.maximum(squares, 0, out=squares).astype(np.float32)
        np.fill_diagonal(squares, np.inf)
        return squares

    @cached_property
    def _central(self) -> Array:
        """Mark the rows that lie near to many others.

        The first, wider look takes away a clump of outliers, or its rows would be each
        other's neighbours in the second, which is close enough to follow clusters.
        """
        squares = self._squared_distances
        n_references = squares.shape[1]
        wide = _mean_distance(squares[:n_references], n_references // 4)
        squares = squares.compress(_lowest(wide, 0.88), axis=1)
        return _lowest(_mean_distance(squares, n_references // 8), _CORE)

    @cached_property
    def _core_costs(self) -> Array:
        """Each row's cost against the core, which three steps of refitting settle."""
        totals = self._costs_against(self._central)
        for _ in range(3):
            totals = self._costs_against(_lowest(totals, _CORE))
        return totals

    @cached_property
    def typical(self) -> Array:
        """Mark the rows that fit the core's covariance and lie near central rows."""
        squares = self._squared_distances
        near = _mean_distance(squares.compress(self._central[:N_REFERENCES], axis=1), 3)
        both = np.maximum(_z_scores(self._core_costs), _z_scores(near))
        return _lowest(both, _TYPICAL)

    def _costs_against(self, chosen: Array) -> Array:
        whitening = Whitening(self.rows[chosen], self.scaling)
        return costs(whitening(self.rows, np.matmul)).sum(axis=1)


def _mean_distance(squares: Array, k: int) -> Array:
    k = max(1, min(k, squares.shape[1] - 1))
    return np.sqrt(np.partition(squares, k - 1)[:, :k]).mean(axis=1, dtype=float)


def _lowest(scores: Array, share: float) -> Array:
    """Mark a share of the scores, with their ties, and three at least."""
    last = min(max(2, int(share * len(scores))), len(scores) - 1)
    return scores <= np.partition(scores, last)[last] + 100 * SAME


def _z_scores(scores: Array) -> Array:
    return (scores - scores.mean()) / (scores.std() + SAME)
