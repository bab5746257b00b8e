"""Combining the base detectors' scores into one.

Most base detectors vote: the consensus is a weighted mean of their standard scores.
Two are specialists, which rank ordinary rows poorly but are right when they are sure.
Such a score keeps its magnitude, and replaces the consensus where it is higher.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.calibration import automatic_threshold
from skoutlier._core.types import Array

Weights = dict[str, tuple[float, float]]

#: By ``novelty``, each voter's weight in a narrow table and in a wide one. They are
#: fitted over many real tables by ``python -m benchmarks.fit_weights``.
WEIGHTS: dict[bool, Weights] = {
    False: {
        "mahalanobis": (0.3, 0.45),
        "density": (0.33, 0.0),
        "low": (0.3, 0.08),
        "pattern": (0.0, 0.57),
    },
    True: {"distance": (0.5, 0.25), "density": (0.4, 0.45), "low": (0.3, 0.35)},
}
#: For each specialist: its score for the top rows of a clean table, the score at which
#: it is sure, and how fast the outlier score rises with its own.
SPECIALISTS = {"local": (0.55, 1.5, 5.0), "conditional": (9.1, 13.0, 0.42)}
#: The outlier score of sure evidence. Clean rows hardly ever reach it.
SURE = 3.5
#: The share of a clean table that may be flagged.
MAX_SHARE = 0.01

#: Tables are narrow and wide at these numbers of features, and a blend in between.
_NARROW, _WIDE = 4, 13
#: Standard scores are damped from about here on, so that none outweighs all the others.
_DAMPED = 3.0
#: A voter's score is the consensus, with this share of its own vote.
_OWN_VOTE = 0.1
#: Sure evidence, of a specialist or of a group, gets this much of the consensus added.
_BACKING = 0.3
#: The top rows of a clean table have about this standard score as a group, or more if
#: its tails are long. That counts as ``_GROUP``.
_USUAL_GROUP, _GROUP = 4.5, 2.0
#: What this many rows of a table share is regular. Their votes are scaled to ``SURE``.
_REGULAR = 200


class Combination(NamedTuple):
    """How the scores of one table's base detectors are scaled and weighted.

    Scores come as a column for each of ``names``. The first is the voter that measures
    distances, and the specialists are last.
    """

    names: list[str]
    #: Each voter's mean and standard deviation, and those of the distances' logarithms.
    moments: Array
    log_moments: Array
    weights: Array
    #: The specialists' slopes and intercepts.
    lines: Array
    group_factor: float
    vote_factor: float

    @classmethod
    def of(cls, scores: Array, shape: tuple[int, ...], weights: Weights) -> Self:
        """Learn the scales from the scores of a sample of a table with this shape."""
        n_rows, voters = len(scores), scores[:, : len(weights)]
        # Outliers must not set the scale, so the highest tenth counts as its least.
        capped = np.minimum(voters, np.sort(voters, axis=0)[(n_rows - 1) * 9 // 10])
        moments = _moments(capped)
        wideness = np.interp(np.log(shape[1]), np.log([_NARROW, _WIDE]), [0, 1])
        blended = np.array(list(weights.values())) @ [1 - wideness, wideness]

        # A long tail shades into the other rows, where a group stands apart.
        groups = np.sort(_group((voters - moments[0]) / moments[1], list(weights)))
        highest = groups[groups <= automatic_threshold(groups, MAX_SHARE)][-1]
        group_factor = float(_GROUP / max(highest, _USUAL_GROUP))
        combination = cls(
            [*weights, *SPECIALISTS],
            moments,
            _moments(_logarithms(capped, moments)),
            blended / blended.sum(),
            _lines(scores[:, len(weights) :], shape[0]),
            group_factor,
            vote_factor=1.0,
        )
        votes = combination.member_scores(scores)[:, : len(weights)].max(axis=1)
        share = np.clip(_REGULAR / shape[0], MAX_SHARE / 3, 0.1)
        regular = np.sort(votes)[-1 - math.ceil(share * n_rows)]
        return combination._replace(vote_factor=float(SURE / max(regular, SURE)))

    def member_scores(self, scores: Array) -> Array:
        """Return each base detector's scores on the common scale."""
        voters, specialists = np.hsplit(scores, [len(self.weights)])
        standard = (voters - self.moments[0]) / self.moments[1]
        groups = self.group_factor * _group(standard, self.names)
        mean, deviation = self.log_moments
        standard[:, 0] = (_logarithms(voters, self.moments) - mean) / deviation
        votes = _DAMPED * np.arcsinh(standard / _DAMPED)
        consensus = np.einsum("ij,j->i", votes, self.weights)[:, None]
        votes = (1 - _OWN_VOTE) * consensus + _OWN_VOTE * votes
        backing, (slopes, intercepts) = _BACKING * consensus, self.lines
        votes[:, 0] = np.maximum(votes[:, 0], groups + backing[:, 0])
        sure = slopes * specialists + intercepts + backing
        # A ratio of distances can be huge by chance, and must not outrank a wrong value.
        sure[:, 0] = np.minimum(sure[:, 0], SURE + np.tanh(sure[:, 0] - SURE).clip(0))
        return np.hstack([self.vote_factor * votes, sure])


def _lines(scores: Array, n_table_rows: int) -> Array:
    """Return the slopes and intercepts that put the specialists on the common scale."""
    n_rows, ordered = len(scores), np.sort(scores, axis=0)
    usual, sure, slopes = np.transpose(list(SPECIALISTS.values()))
    # The more columns, the more surprising is the usual row's most surprising value.
    shifts = np.maximum(ordered[n_rows // 2] - 0.6 * usual, 0)
    # A specialist that is sure of many rows does not fit the table, and counts less.
    n_top = min(50 + n_rows // 100, math.ceil(n_rows / 10))
    # The longer the table, the more such rows would crowd the top of its ranking.
    most = np.interp(n_table_rows, [5000, 20_000], [2.3, 3.5])
    excess = np.interp((ordered[-1 - n_top] - shifts) / usual, [1, 1.2], [1, most])
    slopes, intercepts = slopes / excess, SURE - slopes * (sure + shifts / excess)
    # Long tails are full of local outliers, so those alone must stay below ``MAX_SHARE``,
    # also with the backing of a high consensus.
    high = ordered[-1 - int(0.75 * MAX_SHARE * n_rows), 0]
    intercepts[0] = min(intercepts[0], (1 - _BACKING) * SURE - slopes[0] * high)
    return np.array([slopes, intercepts])


def _moments(scores: Array) -> Array:
    """Return means and standard deviations, which stay positive if most scores tie."""
    return np.array([scores.mean(axis=0), scores.std(axis=0) + 0.02])


def _logarithms(voters: Array, moments: Array) -> Array:
    """Return those of the distances, shifted so that tiny ones do not differ much."""
    return np.log(voters[:, 0] + (0.3 * moments[0, 0] + 1e-6))


def _group(standard: Array, names: list[str]) -> Array:
    """Measure how far out rows are, in the worst rows' pattern if there are outliers.

    The rows of a group make each other look common to the other base detectors.
    """
    if "pattern" not in names:  # The ranks in its coordinates shorten long distances.
        return 1.5 * standard[:, 0]
    return np.minimum(standard[:, 0], 2 * standard[:, names.index("pattern")])
