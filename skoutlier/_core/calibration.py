"""From out-of-sample scores to a threshold and p-values.

A row is an outlier if its score is above the threshold.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import TIE, Array

#: Equal scores count at most this often in a percentile, so that a machine's idle
#: reading does not pass for the whole spread of the data.
_MOST_TIES = 20
#: The share of a clean table that the automatic threshold may flag.
MAX_SHARE = 0.025
#: The fence's distance from the 90th percentile, in that one's distance from the median.
FENCE = 1.25
#: Where normal rows come in groups, one more group needs a gap this much wider.
_AMONG_GROUPS = 20


class ScoreScale(NamedTuple):
    """What a detector declares of its scores, so that one rule can set its threshold."""

    #: The rule is for lengths. This power of the scores is one.
    power: float = 1.0
    #: Or the scores are this multiple of the logarithm of a length.
    per_log: float = 0.0
    #: The share of the rows that may be flagged, unless a gap sets more apart.
    max_share: float = MAX_SHARE
    #: A gap sets only scores above this apart. Lower ones may be two ratings.
    clear: float = -math.inf
    #: How far the fence lies above the 90th percentile. With 0 only the share counts.
    fence: float = FENCE
    #: No score up to ``passed`` is flagged, and any above ``sure`` is.
    passed: float = -math.inf
    sure: float = math.inf

    @np.errstate(over="ignore")  # An infinite gap is never wide, which is right.
    def threshold(self, scores: Array) -> float:
        """Return the threshold for out-of-sample scores, which come in rising order."""
        if self.passed >= self.sure:
            return self.passed
        scores = scores.astype(np.float64, copy=False)
        if self.fence:  # However many the sure outliers are, they do not raise it.
            scores = scores[: max(scores.searchsorted(self.sure, "right"), 1)]
        if self.per_log:
            middle = _percentile(scores, 50)
            lengths = np.exp(np.minimum((scores - middle) / self.per_log, 600))
            length = automatic_threshold(lengths, self.max_share, self.fence)
            found = middle + self.per_log * math.log(length) + TIE
        else:
            length = automatic_threshold(scores**self.power, self.max_share, self.fence)
            found = length ** (1 / self.power)
        found = max(
            found, min(scores[-1 - int(self.max_share * len(scores))], self.clear)
        )
        return max(min(_past_ties(scores, found), self.sure), self.passed)


def automatic_threshold(
    scores: Array, max_share: float = MAX_SHARE, fence: float = FENCE
) -> float:
    """Return the threshold for out-of-sample scores, which come in rising order.

    It is a fence above the 90th percentile, at a multiple of that percentile's distance
    from the median, but high enough to flag at most ``max_share`` of the rows. Up to a
    tenth of the rows are flagged all the same if a wide gap parts them from the rest.
    """
    scores = scores.astype(np.float64, copy=False)
    n_rows, n_allowed = len(scores), int(max_share * len(scores))
    n_below = _count_below_gap(scores, n_allowed)
    usual = _without_surplus_ties(scores[:n_below])
    median, high = _percentile(usual, 50), _percentile(usual, 90)
    # Among more rows, normal ones reach further by chance alone.
    multiplier = fence * min(max(math.log10(len(usual) / 200), 1), 2)
    threshold = max(high + multiplier * (high - median), scores[-1 - n_allowed])
    if n_below < n_rows:
        highest = scores[n_below - 1]  # Stay near it, however far off the others are.
        threshold = min(threshold, highest + (highest - _percentile(scores, 50)))
    return _past_ties(scores, threshold)


def group_threshold(scores: Array, width: float = 1.0) -> float:
    """Return a score in a wide gap below three rows or more; infinity if there is none."""
    n_below = _count_below_gap(scores, 0, width)
    if len(scores) - n_below < 3:
        return math.inf
    highest = scores[n_below - 1]
    return float(highest + width / 2 * (highest - _percentile(scores, 50)))


def contamination_threshold(scores: Array, contamination: float) -> float:
    """Flag a share of the scores by scikit-learn's percentile, keeping ties whole."""
    threshold = _past_ties(scores, -np.percentile(-scores, 100 * contamination))
    if contamination > 0 and threshold >= scores.max():
        below = scores[scores < threshold - TIE * abs(threshold)]
        if 2 * len(below) > len(scores):
            return float(below.max())
    return threshold


def highest_significant(p_counts: Any, fdr: float) -> float:
    """Return the highest p-value that Benjamini and Hochberg's rule flags, or else 0.

    ``p_counts`` is a Series of the number of rows with each p-value, in rising order.
    """
    ranks = p_counts.cumsum()
    return max(ranks.index[ranks.index <= fdr * ranks / p_counts.sum()], default=0.0)


def conformal_p_values(reference: Array, scores: Array) -> Array:
    """Return each score's p-value among out-of-sample ones in rising order.

    It is the share of them, with the score itself, that are at least as high.
    """
    n_lower = reference.searchsorted(scores - TIE * np.abs(scores))
    return (len(reference) - n_lower + 1) / (len(reference) + 1)


def _count_below_gap(scores: Array, n_allowed: int, width: float = 1.0) -> int:
    """Count the scores below the first wide gap in the top tenth, or else all of them.

    A gap is wide if it is ``width`` times the distance up to it from the median of the
    rest. A few stragglers may lie within it.
    """
    n_rows = len(scores)
    first = max(0, n_rows - 2 - n_rows // 10)
    starts = scores[first:-1]
    n_above = np.arange(len(starts), 0, -1)
    ends = scores[n_rows - n_above + np.minimum(n_above // 10, n_rows // 300)]
    # More alarms than are allowed need better evidence. Below a few rows, wide gaps also
    # arise by chance, and where most scores tie, any step looks wide.
    is_many = n_above > max(1, n_allowed)
    widths = np.where(is_many, np.clip(60 / n_above, width, 3), width)
    widths[is_many] *= _AMONG_GROUPS if _fall_in_groups(scores[: first + 2]) else 1
    needed = widths * (starts - scores[first // 2]) + TIE * np.abs(ends)
    is_wide = ends - starts > needed
    is_wide &= ~is_many | (starts > _percentile(_without_surplus_ties(scores), 75))
    return first + 1 + int(is_wide.argmax()) if is_wide.any() else n_rows


def _fall_in_groups(scores: Array) -> bool:
    """Whether some step of 2% above the median doubles the rise from the first quartile."""
    steps = scores[np.arange(50, 101, 2) * (len(scores) - 1) // 100]
    rises = steps[:-1] - _percentile(scores, 25)
    return bool((np.diff(steps) > rises + TIE * np.abs(steps[1:])).any())


def _without_surplus_ties(scores: Array) -> Array:
    later = scores[_MOST_TIES:]
    is_surplus = later - scores[:-_MOST_TIES] <= TIE * np.abs(later)
    return np.concatenate([scores[:_MOST_TIES], later[~is_surplus]])


def _percentile(scores: Array, percent: int) -> float:
    return scores[percent * (len(scores) - 1) // 100]


def _past_ties(scores: Array, threshold: float) -> float:
    ties = scores <= threshold + TIE * abs(threshold)
    return float(scores.max(where=ties, initial=threshold))
