"""Turning deviations into surprises: minus the logarithm of a tail probability."""

import math
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel

#: Surprises in nats: one that correct rows often reach, one that keeps a number out of
#: what is learnt, and one that only an error reaches.
USUAL, GROSS, CERTAIN = 5.0, 20.0, 30.0
#: That of an empty row or an unreadable value, which is flagged in any table.
UNREADABLE = 100.0
#: A tail is fitted below this top share, or this many values, where the errors would be.
_ERROR_SHARE, _N_ERRORS = 0.01, 12
#: A column may have this many surprises alike, or this share of its rows, at full weight.
_N_ALLOWED, _ALLOWED_SHARE = 15.0, 0.001


def fit_tail(
    ordered: Array, least_scale: float, is_bounded: bool = False
) -> tuple[float, float]:
    """Fit an exponential tail to deviations in rising order; return its origin and scale.

    A deviation ``d`` then has the surprise ``(d - origin) / scale``. The tail passes
    through an inner and an outer quantile. With ``is_bounded``, the outer one is capped
    by the inner one, so that many errors cannot hide a rule that most rows keep exactly.
    """
    n_values = len(ordered)
    if not n_values:
        return 0.0, math.inf
    share = min(max(_ERROR_SHARE, _N_ERRORS / n_values), 0.1)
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
    #: A surprise is lowered if it has more precedents than this.
    n_allowed: float

    @classmethod
    def of(cls, surprises: Array) -> "Precedents":
        """Collect them from an array with a row for each column."""
        high = [np.sort(row[row > USUAL]) for row in surprises]
        starts = np.cumsum([0, *map(len, high)])
        n_allowed = max(_N_ALLOWED, surprises.shape[1] * _ALLOWED_SHARE)
        return cls(np.concatenate(high), starts, n_allowed)


@kernel
def temper(surprises: Array, X: Array, precedents: Precedents) -> None:
    """Lower, in place, the surprises that many training values of the column share.

    A precedent is a surprise at least half as far above ``USUAL``. Beyond ``CERTAIN``,
    surprises grow only logarithmically. No precedent excuses an unreadable value.
    """
    high = precedents.surprises
    for j in range(len(surprises)):
        start, stop = precedents.starts[j], precedents.starts[j + 1]
        for i in range(surprises.shape[1]):
            if surprises[j, i] > USUAL and not math.isinf(X[i, j]):
                excess = surprises[j, i] - USUAL
                below = last_up_to(high, start, stop - start, USUAL + excess / 2)
                weight = min(1, precedents.n_allowed / (stop - 1 - below)) ** 0.5
                surprise = USUAL + excess * weight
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
