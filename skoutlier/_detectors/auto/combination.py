"""Combining the base detectors' scores into one."""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array

# Fitted over many real tables by ``python -m benchmarks.fit_weights``.
#: Each base detector's weight in a narrow table, and in a wide one.
WEIGHTS = {
    False: {
        "mahalanobis": (0.26, 0.46),
        "residual": (0.0, 0.33),
        "density": (0.42, 0.04),
        "low": (0.32, 0.17),
    },
    True: {"distance": (0.4, 0.4), "density": (0.32, 0.32), "low": (0.28, 0.28)},
}
#: The conditional detector's score takes over from about this many nats on.
SURE = 12.0

#: Tables are narrow and wide at these numbers of features, and a blend in between.
_NARROW, _WIDE = 4, 16
_DISTANCES = "mahalanobis", "residual", "distance"
#: What a base detector adds to the consensus when it is the highest.
_LEAD = 0.1


class Combination(NamedTuple):
    """How the scores of a table's base detectors are scaled and weighted."""

    #: Added to a distance before its logarithm is taken; NaN for other scores.
    shifts: Array
    means: Array
    spreads: Array
    weights: Array

    @classmethod
    def of(cls, scores: Array, weights: dict, n_features: int) -> Self:
        """Learn the scales from training rows' scores, a column for each weight."""
        # Outliers must not set the scale, so the highest tenth counts as its least.
        capped = np.minimum(
            scores, np.sort(scores, axis=0)[(len(scores) - 1) * 9 // 10]
        )
        is_distance = [name in _DISTANCES for name in weights]
        shifts = np.where(is_distance, 0.3 * capped.mean(axis=0) + 1e-6, np.nan)
        capped = _with_logarithms(capped, shifts)
        widths = np.log([_NARROW, _WIDE])
        blended = [np.interp(np.log(n_features), widths, w) for w in weights.values()]
        spreads = capped.std(axis=0) + 0.02
        return cls(shifts, capped.mean(axis=0), spreads, np.array(blended))

    def standardise(self, scores: Array) -> Array:
        """Return scores in standard deviations above their training means."""
        return (_with_logarithms(scores, self.shifts) - self.means) / self.spreads

    def member_scores(self, scores: Array, conditional: Array) -> Array:
        """Return the row's score according to each base detector, the conditional last."""
        z_scores = self.standardise(scores)
        consensus = np.einsum("ij,j->i", z_scores, self.weights)
        backed = consensus[:, None] + _LEAD * z_scores
        return np.column_stack([backed, (conditional - SURE) / 2 + 4])


def _with_logarithms(scores: Array, shifts: Array) -> Array:
    return np.where(np.isnan(shifts), scores, np.log(scores + shifts))
