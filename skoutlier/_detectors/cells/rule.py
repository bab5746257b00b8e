"""The definition of a DB(p, D) outlier, and of its score."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import TIE, Array
from skoutlier._detectors.cells.estimate import RedShares


class Rule(NamedTuple):
    """An outlier has at most ``max_count`` rows within ``radius``, itself included."""

    radius: float
    max_count: int

    @property
    def sure_radius(self) -> float:
        """A distance up to this ties with the radius, however it is rounded."""
        return self.radius * (1 + TIE / 2)

    def scores(
        self,
        rows: Array,
        distances: Array,
        red_shares: RedShares | None,
        n_jobs: int | None,
    ) -> Array:
        """Score rows from the distances to their ``max_count + 1`` nearest rows.

        A row that is not among those counts itself.
        """
        if self.max_count == 0:
            return np.zeros(len(rows))
        is_new = distances[:, 0] > 0
        if red_shares is None:
            scores = np.where(is_new, distances[:, -2], distances[:, -1])
        else:
            is_new &= red_shares.outside(rows, n_jobs)
            scores = red_shares.scores(rows, distances, self.max_count - is_new, n_jobs)
        return self.snap(scores)

    def snap(self, scores: Array) -> Array:
        """Set scores that tie with the radius to it, so that 0.4 is within 0.3 of 0.1."""
        scores[(scores > self.radius) & (scores <= self.radius * (1 + TIE))] = (
            self.radius
        )
        return scores
