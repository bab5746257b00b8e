"""How far a figure varies within the reference, and when a batch is well beyond that."""

import math
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array

#: Standard errors by which a batch's figure must pass the usual range.
SURE = 4.0
#: A share must also pass it by this angle: from 0 to 4%, or from 30 to 50%. Both were
#: chosen on the tuning tables of benchmarks/batches.py.
_LEAST_ANGLE = 0.2
#: And by this many times the distance from the reference's mean to its highest parts.
_SWINGS = 1.5


class Usual(NamedTuple):
    """A figure, such as the share of blanks, in each part of the reference."""

    parts: Array
    #: The number of values behind each figure.
    sizes: Array

    def bounds(self, deviation: float) -> tuple[float, float]:
        """Return the usual range, without what single values of this deviation add."""
        mean, noise = self.mean(), deviation / np.sqrt(self.sizes)
        shrunk = mean + np.sign(self.parts - mean) * np.fmax(
            abs(self.parts - mean) - noise, 0
        )
        # One bad day in the reference is no excuse for the next.
        low = np.quantile(shrunk, 0.02, method="lower")
        return float(low), float(np.quantile(shrunk, 0.98, method="higher"))

    def mean(self) -> float:
        """Return the figure of the whole reference."""
        return float(np.average(self.parts, weights=self.sizes))

    def is_passed_by(self, share: float, n_values: int) -> bool:
        """Whether a batch's share of its values lies well above these shares."""
        if not could_be_high(share, n_values):
            return False
        angles = Usual(_angle(self.parts), self.sizes)
        high = angles.bounds(0.5)[1]
        noise = SURE * 0.5 * np.sqrt(1 / n_values + 1 / self.sizes.sum())
        swing = min(_SWINGS * (high - angles.mean()), (np.pi / 2 - high) / 2)
        return bool(_angle(share) - high > math.hypot(noise, _LEAST_ANGLE, swing))


def could_be_high(share: float, n_values: int, usual: float = 0) -> bool:
    """Whether a share is so far above a usual one that the parts are worth a look."""
    excess = _angle(share) - _angle(usual)
    return bool(excess > _LEAST_ANGLE and excess * np.sqrt(n_values) > SURE * 0.5)


def _angle(share: Any) -> Any:
    """Put shares on the scale on which one value's standard deviation is always 0.5."""
    return np.arcsin(np.sqrt(np.clip(share, 0, 1)))
