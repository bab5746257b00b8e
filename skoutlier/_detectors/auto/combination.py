"""Combining the base detectors' scores into one.

Most base detectors vote: the consensus is a weighted mean of their standard scores.
Two are specialists, which rank ordinary rows poorly but are right when they are sure.
Such a score keeps its magnitude, and replaces the consensus where it is higher.
"""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array

Weights = dict[str, tuple[float, float]]

#: By ``novelty``: each voter's weight in a narrow table and in a wide one, and each
#: specialist's slope and intercept. ``python -m benchmarks.fit_weights`` fits them.
WEIGHTS: dict[bool, Weights] = {
    False: {
        "mahalanobis": (0.36, 0.5),
        "density": (0.36, 0.0),
        "low": (0.28, 0.15),
        "pattern": (0.0, 0.3),
        "local": (1.6, -1.0),
        "conditional": (4.0, -3.0),
    },
    True: {
        "distance": (0.4, 0.4),
        "density": (0.32, 0.32),
        "low": (0.28, 0.28),
        "local": (1.6, -1.0),
        "conditional": (4.0, -3.0),
    },
}
#: The specialists, with a score that about one clean row in a hundred reaches.
SPECIALISTS = {"local": 0.5, "conditional": 8.0}
#: The automatic threshold flags at most this share of the rows, or those that score
#: above ``SURE``: clean rows hardly ever do, whatever the table's length.
MAX_SHARE, SURE = 0.01, 3.5

#: Tables are narrow and wide at these numbers of features, and a blend in between.
_NARROW, _WIDE = 4, 16
#: The standard scores of distances are those of their logarithms.
_DISTANCES = "mahalanobis", "distance"
#: Standard scores are damped from about here on, so that none outweighs all the others.
_DAMPED = 3.0
#: A voter's score is the consensus with this share of its own, and a specialist's is
#: its own with this share of the consensus.
_MIXED = 0.1
#: What a standard deviation counts for a row that is far out in the worst rows' way.
_GROUP = 0.45


class Combination(NamedTuple):
    """How the scores of one table's base detectors are scaled and weighted."""

    names: list[str]
    #: Each voter's mean and standard deviation, and those of its logarithm.
    moments: Array
    log_moments: Array
    weights: Array
    #: Each specialist's slope and intercept.
    lines: Array

    @classmethod
    def of(cls, scores: Array, n_features: int, weights: Weights) -> Self:
        """Learn the scales from training rows' scores, a column for each weight."""
        n_rows, n_voters = len(scores), len(weights) - len(SPECIALISTS)
        ordered, pairs = np.sort(scores.T), np.array(list(weights.values()))
        # Outliers must not set the scale, so the highest tenth counts as its least.
        high = ordered[:n_voters, (n_rows - 1) * 9 // 10, None]
        capped = np.minimum(ordered[:n_voters], high).T
        moments = _moments(capped)
        wideness = np.interp(np.log(n_features), np.log([_NARROW, _WIDE]), [0, 1])
        blended = pairs[:n_voters] @ [1 - wideness, wideness]
        # A specialist that is sure of many rows does not fit the table, and counts less.
        n_sure = min(50 + n_rows // 100, -(-n_rows // 10))
        units = np.maximum(ordered[n_voters:, -1 - n_sure], list(SPECIALISTS.values()))
        return cls(
            list(weights),
            moments,
            _moments(_logarithms(capped, moments)),
            blended / blended.sum(),
            np.array([pairs[n_voters:, 0] / units, pairs[n_voters:, 1]]),
        )

    def member_scores(self, scores: Array) -> Array:
        """Return each base detector's scores on the common scale."""
        voters, specialists = np.hsplit(scores, [len(self.weights)])
        plain = (voters - self.moments[0]) / self.moments[1]
        logarithms = _logarithms(voters, self.moments) - self.log_moments[0]
        is_distance = [name in _DISTANCES for name in self.names[: len(self.weights)]]
        votes = np.where(is_distance, logarithms / self.log_moments[1], plain)
        votes = _DAMPED * np.arcsinh(votes / _DAMPED)
        consensus = np.einsum("ij,j->i", votes, self.weights)[:, None]
        votes = (1 - _MIXED) * consensus + _MIXED * votes
        if "pattern" in self.names:
            # A group's rows make each other look common to most voters, but not to these.
            far, alike = (self.names.index(name) for name in ("mahalanobis", "pattern"))
            group = _GROUP * np.minimum(plain[:, far], 2 * plain[:, alike])
            votes[:, far] = np.maximum(votes[:, far], group + _MIXED * consensus[:, 0])
        slopes, intercepts = self.lines
        return np.hstack(
            [votes, slopes * specialists + intercepts + _MIXED * consensus]
        )


def _moments(scores: Array) -> Array:
    """Return means and standard deviations, which stay positive if most scores tie."""
    return np.array([scores.mean(axis=0), scores.std(axis=0) + 0.02])


def _logarithms(scores: Array, moments: Array) -> Array:
    return np.log(scores + (0.3 * moments[0] + 1e-6))
