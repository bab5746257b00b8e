"""Turning deviations into surprises: minus the logarithm of a tail probability."""

import math
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel

#: Surprises in nats: one that correct rows often reach, one that keeps a number out of
#: what is learnt, and one that only an error reaches.
USUAL, GROSS, CERTAIN = 5.0, 20.0, 30.0


def fit_tail(
    ordered: Array, least_scale: float, is_bounded: bool = False
) -> tuple[float, float]:
    """Fit an exponential tail to deviations in rising order; return its origin and scale.

    A deviation ``d`` then has the surprise ``(d - origin) / scale``. The fit leaves out
    the top hundredth, or the top dozen, where the errors would be. With ``is_bounded``,
    a rule that nine rows in ten keep exactly outlasts more errors than that.
    """
    n_values = len(ordered)
    if not n_values:
        return 0.0, math.inf
    share = min(max(0.01, 12 / n_values), 0.1)
    inner_share = min(8 * share, 0.5)
    median, inner, outer = (
        ordered[int((1 - s) * (n_values - 1))] for s in (0.5, inner_share, share)
    )
    if is_bounded:
        outer = min(outer, 3 * inner + 0.5)
    scale = max((outer - inner) / math.log(inner_share / share), least_scale)
    return max(outer + scale * math.log(share), median), scale


class Precedents(NamedTuple):
    """For each column, a run of the training values' high surprises, in rising order."""

    surprises: Array
    starts: Array
    #: More precedents than this begin to make a surprise a regular thing.
    n_allowed: float

    @classmethod
    def of(cls, surprises: Array) -> "Precedents":
        """Collect them from an array with a row for each column."""
        high = [np.sort(row[row > USUAL]) for row in surprises]
        starts = np.cumsum([0, *map(len, high)])
        return cls(np.concatenate(high), starts, max(15.0, surprises.shape[1] / 1000))


@kernel
def temper(surprises: Array, precedents: Precedents) -> None:
    """Lower the surprises that many training values share, and slow the highest down."""
    high = precedents.surprises
    for j in range(len(surprises)):
        start, stop = precedents.starts[j], precedents.starts[j + 1]
        for i in range(surprises.shape[1]):
            if surprises[j, i] > USUAL:
                excess = surprises[j, i] - USUAL
                below = last_up_to(high, start, stop - start, USUAL + excess / 2)
                n_alike = stop - 1 - below
                surprise = (
                    USUAL + excess * min(1, precedents.n_allowed / n_alike) ** 0.5
                )
                if surprise > CERTAIN:
                    surprise = CERTAIN + 5 * math.log1p((surprise - CERTAIN) / 5)
                surprises[j, i] = surprise


@inlined
def last_up_to(values: Array, start: int, size: int, value: float) -> int:
    """Return the last position in a sorted run with at most ``value``, or ``start - 1``."""
    while size > 1:
        half = size >> 1
        start += half * (values[np.uintp(start + half)] <= value)
        size -= half
    return start - (size == 0 or not values[np.uintp(start)] <= value)
