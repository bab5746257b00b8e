"""Which rows stand out so far that they deserve an alarm.

Every table has rows at its edge, and those should get none. ``benchmarks.quality``
measures what these limits flag: ``alarms`` in clean tables, and ``oddbench`` in real ones.
"""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.calibration import group_threshold
from skoutlier._core.types import TIE, Array

#: The share of the training rows that may be flagged, besides a group.
MAX_SHARE = 0.01
#: How many standard deviations the limit of ``distance`` lies above the 90th percentile,
#: by ``novelty``, at these numbers of rows. Among more rows, normal ones reach further.
_MARGINS, _ROWS = {False: (1.9, 6.0), True: (1.9, 2.5)}, (300, 30_000)
#: The limit of ``local``, as a multiple of the 99th percentile, or of 1 if that is more.
_LOCAL = 1.5
#: The limit of the square of ``far`` is a fence this wide. Its unit is at least that of two
#: normal columns, as a smaller one would magnify chance.
_FENCE, _LEAST_UNIT = 3.0, 0.55
#: More rows than this beyond a gap are a regular minority, and no group of outliers.
_LARGEST_GROUP = 200


class Limits(NamedTuple):
    """The scores above which a row is flagged."""

    far: float
    local: float
    distance: float
    #: The ``far`` at which the tails begin. They are sparse, so ``local`` passes them.
    tails: float

    @classmethod
    def of(cls, scores: Array, novelty: bool) -> Self:
        """Set them by the training rows' ``far``, ``local`` and ``distance``."""
        far, local, distance = np.sort(scores) * (1 + TIE)
        n_allowed, usual_share = int(MAX_SHARE * len(far)), 0.9
        gap = group_threshold(far**2) ** 0.5
        # However far a group of clean rows lies out, it is normal.
        if np.count_nonzero(far > gap) > (0 if novelty else _LARGEST_GROUP):
            gap, usual_share = np.inf, 1 - MAX_SHARE
        median, high = np.quantile(far, [0.5, usual_share]) ** 2
        fence = (high + _FENCE * max(high - median, _LEAST_UNIT)) ** 0.5
        margin = np.interp(np.log(len(far)), np.log(_ROWS), _MARGINS[novelty])
        self = cls(
            far=min(max(fence, far[-1 - n_allowed]), gap),
            local=_LOCAL * max(local[-1 - n_allowed], 1),
            distance=np.quantile(distance, usual_share) + margin,
            tails=far[-1 - n_allowed],
        )
        is_flagged = (self.ratios(scores)[:2] > 1).any(axis=0)
        last = -1 - max(n_allowed - int(is_flagged.sum()), 0)
        passed = np.partition(scores[2] * ~is_flagged, last)[last] * (1 + TIE)
        return self._replace(distance=max(self.distance, passed))

    def ratios(self, scores: Array) -> Array:
        """Divide each score by its limit."""
        far, local, distance = scores
        local = local * (far <= self.tails)
        return np.array([far / self.far, local / self.local, distance / self.distance])
