"""Which rows stand out so far that they deserve an alarm.

Every table has rows at its edge, and those get none. ``benchmarks.quality alarms``
measures what these limits flag, in clean tables and in OddBench's.
"""

import numpy as np

from skoutlier._core.calibration import group_threshold
from skoutlier._core.types import TIE, Array

#: The share of the training rows that may be flagged, besides a group.
MAX_SHARE = 0.01
#: Among more rows, normal ones reach further. So from the first of these numbers of rows
_ROWS = 300, 30_000
#: to the second, a row stands out if its distance is so many standard deviations beyond
#: the 90th percentile (by ``novelty``, as the nearest of all clean rows is nearer),
_MARGINS = {False: (1.9, 6.0), True: (1.9, 2.5)}
#: or its ``local`` score is this many times the 99.9th, as the 90th and 99th predict it,
_LOCAL = 1.25
#: or the square of ``far`` lies beyond a fence. Its unit is at least that of two normal
#: columns, as a smaller one would magnify chance.
_FENCE, _LEAST_UNIT = 3.0, 0.55
#: More rows than this beyond a gap are a regular minority, and no group of outliers.
_LARGEST_GROUP = 200


def alarm_limits(scores: Array, novelty: bool) -> Array:
    """Return the limits of ``far``, ``local`` and ``distance``, given a row of each."""
    far, local, distance = np.sort(scores)
    n_allowed, usual_share = int(MAX_SHARE * len(far)), 0.9
    gap = group_threshold(far**2) ** 0.5
    # However far a group of clean rows lies out, it is normal.
    if np.count_nonzero(far > gap) > (0 if novelty else _LARGEST_GROUP):
        gap, usual_share = np.inf, 1 - MAX_SHARE
    median, high = np.quantile(far, [0.5, usual_share]) ** 2
    fence = (high + _FENCE * max(high - median, _LEAST_UNIT)) ** 0.5
    margin = np.interp(np.log(len(far)), np.log(_ROWS), _MARGINS[novelty])
    top = local[-1 - n_allowed]
    limits = [
        min(max(fence, far[-1 - n_allowed]), gap),
        _LOCAL * max(top**2 / np.quantile(local, 0.9), _LOCAL),
        np.quantile(distance, usual_share) + margin,
    ]
    is_flagged = (scores[0] > limits[0]) | (scores[1] > limits[1])
    n_left = max(n_allowed - np.count_nonzero(is_flagged), 0)
    limits[2] = max(
        limits[2], np.partition(scores[2] * ~is_flagged, -1 - n_left)[-1 - n_left]
    )
    return np.array(limits) * (1 + TIE)
