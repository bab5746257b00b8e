"""Telling a resemblance among known outliers from chance.

Any row resembles itself, so both tests leave out one outlier: the one that sets the
pattern which the others repeat.
"""

import numpy as np
from scipy.special import bdtrc, betaincinv

from skoutlier._core.types import Array

#: The significance level of both tests.
_LEVEL = 0.05
#: Resemblance raises alarms where known outliers are this many times as dense as others.
_MIN_LIFT = 5.0


def lift_threshold(of_outliers: Array, of_others: Array) -> float:
    """Return the score that best parts known outliers from other rows, or infinity.

    It maximises a lower confidence bound (Clopper and Pearson's) on the share of the
    outliers above it, less ``_MIN_LIFT`` times the share of the others.
    """
    candidates, of_others = np.sort(of_outliers)[::-1][1:], np.sort(of_others)
    n_above, n_below = (
        np.arange(1, len(candidates) + 1),
        of_others.searchsorted(candidates),
    )
    recalls = betaincinv(n_above, n_above[::-1], _LEVEL)
    gains = recalls - _MIN_LIFT * (1 - n_below / (len(of_others) + 1))
    if not (gains > 0).any():
        return np.inf
    best = gains.argmax()
    return float(candidates[best] + of_others[n_below[best] - 1]) / 2


def is_beyond_chance(
    count: int, n_outliers: int, share: float, n_features: int
) -> bool:
    """Test if so many outliers lie in a range that holds ``share`` of the other rows.

    The range could have been found in any feature and around any outlier, which
    Bonferroni's correction allows for.
    """
    p_value = bdtrc(count - 2, n_outliers - 1, share)
    return bool(p_value * n_outliers * n_features <= _LEVEL)
