"""The scale, the range and the tails of columns, whatever their wildest values.

Everything takes an array of shape (n_rows, n_columns), measures all columns at once,
and passes over missing and infinite values.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from skoutlier._core.magnitude import ROUNDING
from skoutlier._core.types import Array

#: A *gross* value, such as -9999 for "unknown", lies beyond a gap that is this many times
#: as wide as the range of the column's other values.
GROSS_GAP = 5.0
#: The shares of the values beyond the three quantiles that a tail is fitted to.
BEYOND = np.array([0.3, 0.1, 0.1 / 3])
#: The surprise of a value at the start of a tail.
TAIL_START = -float(np.log(BEYOND[-1]))

# A normal distribution's median deviation, in standard deviations.
_MEDIAN_DEVIATION = 0.6745
# Sizes stop here, so that their differences and squares are finite.
_LARGEST, _LARGEST_Z = 1e307, 1e12


def sorted_columns(X: Array) -> Array:
    """Return a row for each column: its finite values in rising order, and then NaN."""
    columns = np.array(X.T, np.float64, order="C")
    columns[np.isinf(columns)] = np.nan
    columns.sort()
    return columns


def quantiles(columns: Array, levels: ArrayLike) -> Array:
    """Return order statistics of :func:`sorted_columns`, with a row for each level."""
    last = (columns == columns).sum(axis=1) - 1
    places = np.rint(last[:, None] * np.ravel(levels)).astype(np.intp)
    return columns[np.arange(len(columns))[:, None], places].T


class Scale(NamedTuple):
    """Each column's median, and a spread that for normal values is their deviation.

    The spread comes from the values that differ from the median, so a column of mostly
    zeros has one too. It is 0 for a constant column. An empty one has the centre NaN.
    """

    center: Array
    spread: Array

    @classmethod
    def of(cls, X: Array) -> Self:
        """Measure the columns of one row or more."""
        return cls.of_sorted(sorted_columns(X))

    @classmethod
    def of_sorted(cls, columns: Array) -> Self:
        """Measure :func:`sorted_columns`."""
        lower, upper = _middle_values(columns)
        center = np.where(abs(lower) < abs(upper), lower, upper)  # Alike for -X.
        deviations = _distances(columns, center[:, None])
        deviations[deviations <= ROUNDING * abs(center[:, None])] = np.nan
        deviations.sort()
        # Of two deviations the smaller counts, as the other may be a wild one.
        typical = np.nan_to_num(_middle_values(deviations)[0])
        return cls(center, typical / _MEDIAN_DEVIATION)

    def z_scores(self, X: Array) -> Array:
        """Return deviations in spreads. NaN stays; off a constant, any is vast."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            offsets = X - self.center
            z_scores = (offsets / self.spread).clip(-_LARGEST_Z, _LARGEST_Z)
        z_scores[abs(offsets) <= ROUNDING * abs(self.center)] = 0
        return z_scores


def range_without_gross(columns: Array) -> tuple[Array, Array]:
    """Return the least and greatest value that is not gross, of :func:`sorted_columns`.

    The middle of each column grows outwards until wide gaps stop it.
    """
    least, low, high, most = quantiles(columns, [0, 0.25, 0.75, 1]).copy()
    reach = np.maximum(_distances(least, low), _distances(most, high))
    for j in np.flatnonzero(reach / GROSS_GAP > _distances(low, high)):
        least[j], most[j] = _grown(columns[[j]], low[j], high[j])
    return least, most


def _grown(column: Array, low: float, high: float) -> tuple[float, float]:
    # If most values tie, the middle half has no width. So the nearer half of the other
    # values belongs to the middle too.
    center, spread = Scale.of_sorted(column)
    values = column[column == column]
    near = _distances(values, center) <= spread * (_MEDIAN_DEVIATION + ROUNDING)
    inside = values[near | ((values >= low) & (values <= high))]
    while True:
        widest = GROSS_GAP * (float(inside[-1]) - float(inside[0]))
        first = values.searchsorted(float(inside[0]) - widest)
        stop = values.searchsorted(float(inside[-1]) + widest, "right")
        if stop - first == len(inside):
            return inside[0], inside[-1]
        inside = values[first:stop]


class ParetoTail(NamedTuple):
    """Each column's upper tail. For the lower one, negate the values.

    A value's *surprise* is minus the logarithm of the chance of one so high.
    """

    #: The value that a thirtieth of the values exceed.
    start: Array
    scale: Array
    #: From nearly 0 for an exponential tail to 1 for Cauchy's.
    shape: Array

    @classmethod
    def of(cls, z_scores: Array, least_step: ArrayLike = 0.25) -> Self:
        """Fit standardised columns. Wild values have no part, up to a thirtieth."""
        return cls.through(quantiles(sorted_columns(z_scores), 1 - BEYOND), least_step)

    @classmethod
    def through(cls, points: Array, least_step: ArrayLike) -> Self:
        """Fit the three quantiles of ``BEYOND``, by Pickands' estimator.

        Quantiles of a column with few values may coincide, and say nothing of a tail.
        They are taken to be ``least_step`` apart.
        """
        inner, outer = np.maximum(np.diff(points, axis=0), least_step)
        shape = np.clip(np.log(outer / inner) / np.log(3), 1e-3, 1)
        return cls(points[2], shape * outer / (1 - 3**-shape), shape)

    def surprises(self, z_scores: Array) -> Array:
        """Return each value's surprise, or 0 if it is missing."""
        excess = (z_scores - self.start) / self.scale
        bent = np.log1p(self.shape * np.maximum(excess, 0)) / self.shape
        return np.fmax(TAIL_START + np.minimum(excess, bent), 0)

    def value_at(self, surprise: Array | float) -> Array:
        """Return the value that has a surprise of ``TAIL_START`` or more."""
        growth = np.expm1(self.shape * (surprise - TAIL_START)) / self.shape
        return self.start + self.scale * growth


def _middle_values(columns: Array) -> Array:
    counts = np.count_nonzero(columns == columns, axis=1)
    return columns[np.arange(len(columns)), [(counts - 1) // 2, counts // 2]]


def _distances(a: Array, b: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.minimum(abs(a - b), _LARGEST)
