"""Turning a deviation into a surprise: minus the logarithm of a tail probability."""

import math

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.tune import P


def fit_tail(ordered: Array, least_scale: float) -> tuple[float, float]:
    """Fit an exponential tail to deviations in rising order; return its origin and scale.

    A deviation ``d`` then has the surprise ``(d - origin) / scale``. The fit leaves
    out the top hundredth, or the top 20 values, where the errors would be.
    """
    n_values = len(ordered)
    if not n_values:
        return 0.0, math.inf
    share = min(max(P.tail, P.tailn / n_values), 0.1)
    inner_share = min(P.inner * share, 0.5)
    median, inner, outer = (
        ordered[int((1 - s) * (n_values - 1))] for s in (0.5, inner_share, share)
    )
    scale = max(P.est * (outer - inner) / math.log(inner_share / share), least_scale)
    return max(outer + scale * math.log(share), median), scale
