"""Combining the base detectors' scores into one.

Most base detectors vote, and the consensus is a weighted mean of their standard scores.
Specialists rank ordinary rows poorly, but are right when they are sure. Each gives a
bonus, and a row's score is the consensus plus its highest bonus, if that is positive.
"""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.tails import UNREADABLE

Weights = dict[str, tuple[float, float]]

#: By ``novelty``, each voter's weight in a narrow table and in a wide one. They are
#: fitted over many real tables, and ``benchmarks.fit_weights`` searches for better ones.
WEIGHTS: dict[bool, Weights] = {
    False: {
        "mahalanobis": (0.75, 0.65),
        "density": (0.55, 0.0),
        "low": (0.4, 0.0),
        "floor": (0.3, 0.15),
        "pattern": (0.0, 0.6),
        "local": (0.15, 0.05),
    },
    True: {
        "distance": (0.45, 0.35),
        "density": (0.55, 0.4),
        "low": (0.3, 0.35),
        "local": (0.1, 0.0),
    },
}
#: Scores come as a column for each voter, and then for these. The last voter, ``local``,
#: is a specialist too.
SPECIALISTS = ["far", "group", "conditional"]
#: Any row above this score is flagged.
SURE = 4.0
#: The share of a clean table that may be flagged.
MAX_SHARE = 0.01

#: Tables are narrow and wide at these numbers of features, and a blend in between.
_NARROW, _WIDE = 5.5, 13
#: Standard scores are damped from about here on, so that none outweighs all the others.
_DAMPED = 3.0
#: Evidence that a long tail can give by chance counts for at most this.
_LIKELY = 2.7
#: A bonus is ``SURE`` at the specialist's limit, and rises by this with the logarithm.
_SLOPE = 11.0
#: What more rows than this share is no error, and raises the limits.
_N_ERRORS = 250


class Combination(NamedTuple):
    """How the scores of one table's base detectors are scaled and weighted."""

    names: list[str]
    #: Added to the first voter's distances before their logarithm is taken, so that
    #: tiny ones do not differ much.
    shift: float
    #: Each voter's mean, standard deviation and weight.
    means: Array
    deviations: Array
    weights: Array
    #: Those of ``local``, ``far`` and ``conditional``.
    limits: Array

    @classmethod
    def of(cls, scores: Array, shape: tuple[int, ...], weights: Weights) -> Self:
        """Learn the scales from the scores of a sample of a table with this shape."""
        # Outliers must not set the scale, so the highest tenth counts as its least.
        capped = np.minimum(scores, _top(scores, 0.1))
        shift = float(0.3 * capped[:, 0].mean() + 1e-6)
        voters = _voters(capped, shift)
        wideness = np.interp(np.log(shape[1]), np.log([_NARROW, _WIDE]), [0, 1])
        blended = np.array(list(weights.values())) @ [1 - wideness, wideness]
        blended /= blended.sum()
        combination = cls(
            [*weights, *SPECIALISTS],
            shift,
            voters.mean(axis=0),
            voters.std(axis=0) + 0.02,  # It stays positive if most scores tie.
            blended,
            _limits(scores, shape[0]),
        )
        # A consensus that more than a few rows reach is a long tail or a regular minority.
        high = _top(combination._votes(scores) @ blended, MAX_SHARE / 2)
        return combination._replace(weights=blended * _LIKELY / max(high, _LIKELY))

    def member_scores(self, scores: Array) -> Array:
        """Return each base detector's scores on the common scale."""
        votes = self._votes(scores)
        consensus = np.einsum("ij,j->i", votes, self.weights)
        local, far, group, conditional = scores[:, -4:].T
        ratios = np.array([local, far, conditional]) / self.limits[:, None]
        bonuses = SURE + _SLOPE * np.log(np.maximum(ratios, 0.5))
        bonuses[:2] = np.minimum(bonuses[:2], _LIKELY)
        local, far, conditional = consensus + bonuses
        # A group is flagged whatever the consensus, which only orders its rows.
        group = np.where(group > 0, SURE + np.logaddexp(consensus, 0), consensus - SURE)
        # The highest voter shows the consensus, and the others a little less.
        voters = consensus[:, None] + 0.1 * (votes - votes.max(axis=1, keepdims=True))
        voters[:, -1] = np.maximum(voters[:, -1], local)
        return np.column_stack([voters, far, group, conditional])

    def _votes(self, scores: Array) -> Array:
        standard = (_voters(scores, self.shift) - self.means) / self.deviations
        return _DAMPED * np.arcsinh(standard / _DAMPED)


def _voters(scores: Array, shift: float) -> Array:
    """Return the voters' scores, with logarithms of the distances and of their ratios."""
    voters = scores[:, : -len(SPECIALISTS)].copy()
    voters[:, 0], voters[:, -1] = np.log(voters[:, 0] + shift), np.log(voters[:, -1])
    return voters


def _limits(scores: Array, n_table_rows: int) -> Array:
    """Return where the specialists are sure: higher if the table often surprises them."""
    local, far, group, conditional = scores[:, -4:].T
    share = np.clip(_N_ERRORS / n_table_rows, MAX_SHARE, 0.1)
    # Plain errors say nothing of how well the other rows can be predicted.
    conditional = np.where((group > 0) | (conditional >= UNREADABLE), 0, conditional)
    # Where predictions fit, the top scores stay near 9. In a wide table they stay about
    # 3 above the median, which grows with the number of columns.
    median = _top(conditional, 0.5)
    misfit = np.clip((_top(conditional, share) - max(median, 6)) / 3.3, 1, 2) ** 2
    return np.array(
        [
            max(6, 3.8 * _top(local, 0.75 * MAX_SHARE)),
            max(5, 1.5 * _top(far, share)),
            max(14.5 * misfit, 2 * median),
        ]
    )


def _top(scores: Array, share: float) -> Array:
    """Return each column's highest score but for a share of them."""
    position = int((1 - share) * (len(scores) - 1))
    return np.partition(scores, position, axis=0)[position]
