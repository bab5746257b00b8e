"""Combining the base detectors' scores into one."""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array

# These are fitted over many real tables, by ``python -m benchmarks.fit_weights``.
#: By ``novelty``: each base detector's weight in a narrow table, and in a wide one.
WEIGHTS = {
    False: {
        "mahalanobis": (0.36, 0.3),
        "residual": (0.0, 0.3),
        "density": (0.36, 0.0),
        "low": (0.28, 0.2),
        "pattern": (0.0, 0.2),
    },
    True: {"distance": (0.4, 0.4), "density": (0.32, 0.32), "low": (0.28, 0.28)},
}
#: The conditional score that counts as 0, and what each further nat adds.
CONDITIONAL = 6.0, 0.5

#: Tables are narrow and wide at these numbers of features, and a blend in between.
_NARROW, _WIDE = 4, 16
_DISTANCES = "mahalanobis", "residual", "distance"
#: Standard scores are damped from about here on, so that none outweighs all the others.
_DAMPED = 3.0
#: The share of a member's score that is its own, and of the conditional's that is not.
_MIXED = 0.1
#: A conditional score that about one clean row in a hundred reaches.
_USUAL_SURPRISE = 8.0


class Combination(NamedTuple):
    """How the scores of a table's base detectors are scaled and weighted."""

    #: Added to a distance before its logarithm is taken; NaN for other scores.
    shifts: Array
    means: Array
    spreads: Array
    weights: Array
    #: The conditional score that counts as 0, and what each further nat adds.
    conditional: Array

    @classmethod
    def of(
        cls,
        scores: Array,
        surprises: Array,
        n_features: int,
        weights: dict[str, tuple[float, float]],
        conditional: tuple[float, float] = CONDITIONAL,
    ) -> Self:
        """Learn the scales from training rows.

        ``scores`` has a column for each weight; ``surprises`` are conditional scores.
        """
        # Outliers must not set the scale, so the highest tenth counts as its least.
        high = np.sort(scores, axis=0)[(len(scores) - 1) * 9 // 10]
        capped = np.minimum(scores, high)
        is_distance = [name in _DISTANCES for name in weights]
        shifts = np.where(is_distance, 0.3 * capped.mean(axis=0) + 1e-6, np.nan)
        capped = _with_logarithms(capped, shifts)
        widths = np.log([_NARROW, _WIDE])
        blended = [np.interp(np.log(n_features), widths, w) for w in weights.values()]
        # Wrong values are rare. Where many rows seem to have one, each counts for less.
        n_wrong = min(50 + len(surprises) // 100, -(-len(surprises) // 10))
        excess = max(np.sort(surprises)[-1 - n_wrong] / _USUAL_SURPRISE, 1)
        return cls(
            shifts,
            capped.mean(axis=0),
            capped.std(axis=0) + 0.02,
            np.array(blended),
            np.multiply(conditional, [excess, 1 / excess]),
        )

    def member_scores(self, scores: Array, surprises: Array) -> Array:
        """Return the rows' scores by each base detector, the conditional one last."""
        z_scores = (_with_logarithms(scores, self.shifts) - self.means) / self.spreads
        z_scores = _DAMPED * np.arcsinh(z_scores / _DAMPED)
        consensus = np.einsum("ij,j->i", z_scores, self.weights)
        zero, slope = self.conditional
        backed = (1 - _MIXED) * consensus[:, None] + _MIXED * z_scores
        return np.column_stack(
            [backed, (surprises - zero) * slope + _MIXED * consensus]
        )


def _with_logarithms(scores: Array, shifts: Array) -> Array:
    return np.where(np.isnan(shifts), scores, np.log(scores + shifts))
