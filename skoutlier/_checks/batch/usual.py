"""How far a figure varies within the reference, and when a batch is well beyond that."""

import math
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array

# These were set on the tuning tables of benchmarks/batches.py.
#: Standard errors by which a batch's figure must pass the usual range.
SURE = 4.0
#: A share must also pass it by this angle, which is from 0 to 4%, or from 30 to 50%.
_LEAST_ANGLE = 0.2
#: And by this many times the distance from the reference's mean to its highest parts.
_SWINGS = 1.5
_PARTS_PER_BAD_ONE = 40


class Usual(NamedTuple):
    """A figure, such as the share of blanks, in each part of the reference."""

    parts: Array
    #: The number of values behind each figure.
    sizes: Array

    def bounds(self, deviation: float) -> tuple[float, float]:
        """Return the usual range, without what single values of this deviation add."""
        mean, noise = self.mean(), deviation / np.sqrt(self.sizes)
        offsets = self.parts - mean
        shrunk = np.sort(mean + np.sign(offsets) * np.fmax(abs(offsets) - noise, 0))
        # One bad day in a month of reference is no excuse for the next.
        n_bad = round(len(shrunk) / _PARTS_PER_BAD_ONE)
        return float(shrunk[n_bad]), float(shrunk[-1 - n_bad])

    def mean(self) -> float:
        """Return the figure of the whole reference."""
        return float(np.average(self.parts, weights=self.sizes))

    def is_passed_by(self, share: float, n_values: float) -> bool:
        """Whether a batch's share of its values lies well above these shares."""
        if not could_be_high(share, n_values):
            return False
        angles = Usual(_angle(self.parts), self.sizes)
        high = angles.bounds(0.5)[1]
        noise = SURE * 0.5 * np.sqrt(1 / n_values + 1 / self.sizes.sum())
        swing = min(_SWINGS * (high - angles.mean()), (np.pi / 2 - high) / 2)
        return bool(_angle(share) - high > math.hypot(noise, _LEAST_ANGLE, swing))


def could_be_high(share: float, n_values: float, usual: float = 0) -> bool:
    """Whether a share is so far above a usual one that the parts are worth a look."""
    excess = _angle(share) - _angle(usual)
    return bool(excess > _LEAST_ANGLE and excess * np.sqrt(n_values) > SURE * 0.5)


def _angle(share: Any) -> Any:
    """Put shares on the scale on which one value's standard deviation is always 0.5."""
    return np.arcsin(np.sqrt(np.clip(share, 0, 1)))
