"""What the checks of numbers measure with: even scales, tails, and rounding steps.

Everything treats all columns at once, so that a wide table costs no loop.
"""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._checks.rule import SUSPECT
from skoutlier._core.robust import (
    TAIL_START,
    ParetoTail,
    Scale,
    quantiles,
    sorted_columns,
)
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: The greatest share of a column's values that may break a rule.
MOST_WRONG = 0.25
#: The shares of errors that a tail is tried without.
_SHARES = 0.22 * 0.75 ** np.arange(19)
#: A tail passes through the value that this share, or this many values, exceed.
_OUTER_SHARE, _N_OUTER = 0.002, 12
#: Errors are left out only if their evidence is then this high, and the middle half of
#: the other values is this wide: beside mere ties, any value would look far.
_APART, _LEAST_BULK = 20.0, 0.5
#: Among many columns, some have a second mode or a long tail by nature. So beyond this
#: many, a large share of errors needs more evidence: so much for each further column.
_FEW_COLUMNS, _PER_COLUMN = 10, 5.0
#: The knees to try, in units of the median size: from a straight line to a logarithm.
_KNEES = np.array([1e4, 1, 0.2, 0.03, 1e-3])
#: Some levels, and a normal distribution's quantiles there.
_LEVELS = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95])
_NORMAL = np.array([-1.645, -1.282, -0.842, -0.385, 0, 0.385, 0.842, 1.282, 1.645])
#: The median's level, and those between which a gap would change the values at these.
_FROM_MEDIAN = np.append(0, np.linspace(0.25, 0.46, 22))
#: The more values lie beyond a gap, the wider it must be, or they are a second group.
_WIDE = 1 + 25 * (0.5 - _FROM_MEDIAN[2:, None])
_IDLE_SHARE = 0.005
#: Ratios stop at the first, so that their squares are finite, and values at the second.
HUGE, _LARGEST = 1e150, 1e290


def measured(table: Table, kinds: tuple[str, ...] = ("number",)) -> list[int]:
    """Return the positions of the columns of some kinds."""
    return [j for j, column in enumerate(table.columns) if column.kind in kinds]


def finite(table: Table, columns: list[int]) -> Array:
    """Return some numeric columns, with NaN for what is missing or unreadable."""
    X = table.block(columns)
    if (is_huge := abs(X) > _LARGEST).any():
        X[is_huge] = np.where(np.isinf(X), np.nan, X.clip(-_LARGEST, _LARGEST))[is_huge]
    return X


def n_known(X: Array) -> Array:
    """Count each column's values."""
    return np.count_nonzero(X == X, axis=0)


def medians(X: Array) -> Array:
    """Return each column's median, or NaN."""
    return quantiles(sorted_columns(X), 0.5)[0]


def are_idle(X: Array) -> Array:
    """Mark the columns in which 0 is an idle reading: too common to be an outlier."""
    n_zeros, n_values = np.count_nonzero(X == 0, axis=0), n_known(X)
    return (n_zeros >= np.maximum(_IDLE_SHARE * n_values, 5)) & (n_zeros < n_values)


def float_noise(X: Array) -> Array:
    """Return how far storing may have moved values, of which small ones may be float32."""
    return np.where(abs(X) < 2**24, 2e-7, 1e-14) * abs(X)


def rounding_steps(X: Array) -> Array:
    """Return the power of ten that each column is rounded to, or 0 if there is none."""
    counts, is_round = [], np.zeros(X.shape, bool)
    for decimals in range(7):
        shifted = X * 10.0**decimals
        noise = np.minimum(2e-7 * abs(shifted), 0.01)  # That of float32.
        is_round |= (abs(shifted - np.rint(shifted)) <= noise) & (X != 0)
        counts.append(is_round.sum(axis=0))
    is_enough = np.array(counts) >= 0.97 * counts[-1]
    is_rounded = 2 * counts[-1] >= np.count_nonzero(abs(X) > 0, axis=0)
    return is_rounded * 0.1 ** is_enough.argmax(axis=0)


def tempered(evidence: Array) -> Array:
    """Let evidence beyond ``SUSPECT`` grow slowly, in place: a far tail is guesswork.

    So what is only unusual mostly ranks below what breaks a rule.
    """
    is_suspect = evidence > SUSPECT
    evidence[is_suspect] = SUSPECT + 4 * np.log1p((evidence[is_suspect] - SUSPECT) / 4)
    return evidence


class Warp(NamedTuple):
    """Each column's scale, between linear and logarithmic, on which it looks most normal.

    A value's *place* on it is ``(arcsinh(x / knee) - center) / spread``.
    """

    knee: Array
    center: Array
    spread: Array

    @classmethod
    def of(cls, X: Array) -> Self:
        """Choose the scales."""
        columns = sorted_columns(X)
        n_values = np.maximum(n_known(columns.T), 1)
        points = quantiles(_between_gaps(columns), _LEVELS)
        # Of a few values, a wild one must not choose a scale on which it looks usual.
        inner = quantiles(columns, [0.25, 0.75])
        points = np.where(n_values < 20, points.clip(*inner), points)
        size = np.nan_to_num(medians(np.where(points == 0, np.nan, abs(points))), nan=1)
        with np.errstate(over="ignore"):
            ratios = (points / size).clip(-HUGE, HUGE)
        warped = np.arcsinh(ratios / _KNEES[:, None, None])
        warped -= warped.mean(axis=1, keepdims=True)
        fits = _NORMAL @ warped / (np.linalg.norm(warped, axis=1) + 1e-300)
        fits /= np.linalg.norm(_NORMAL)
        fits[0] += 0.003 + (points[0] < 0) * 2 / n_values  # A line wins near ties.
        fits[-1] += 0.002
        knee = size.clip(1e-300, 1e300) * _KNEES[np.nan_to_num(fits).argmax(axis=0)]
        unscaled = cls(knee, np.zeros_like(knee), np.ones_like(knee))
        center, spread = Scale.of_sorted(unscaled.places(columns.T).T)
        # In a constant column, a change by a hundredth counts as usual.
        fallback = unscaled.places(1.01 * size) - unscaled.places(size)
        return cls(knee, center, np.where(spread > 1 / HUGE, spread, fallback))

    def places(self, X: Array) -> Array:
        """Return the places of values."""
        with np.errstate(over="ignore"):
            places = (X / self.knee).clip(-HUGE, HUGE)
        np.arcsinh(places, out=places)
        places -= self.center
        places /= self.spread
        return places

    def values(self, places: Array) -> Array:
        """Undo :meth:`places`."""
        with np.errstate(over="ignore"):
            return np.sinh(places * self.spread + self.center) * self.knee


def _between_gaps(columns: Array) -> Array:
    """Return ``sorted_columns`` without the many outer values that a wide gap sets apart.

    Errors beyond it must not choose a scale on which they look usual. A gap is measured
    by the way from the median to it, as a difference or as a ratio.
    """
    is_inside = np.ones(columns.shape, bool)
    for sign in -1, 1:
        points = quantiles(columns, 0.5 + sign * _FROM_MEDIAN)
        scales = np.stack([points, np.log(np.where(points > 0, points, np.nan))])
        reach = abs(scales[:, 1:] - scales[:, :1])
        has_spread = reach[:, :-1] > reach[:, :1]  # After ties, any step would be wide.
        is_gap = ((reach[:, 1:] / _WIDE > reach[:, :-1]) & has_spread).any(axis=0)
        ends = points[1 + is_gap.argmax(axis=0), np.arange(len(columns)), None]
        is_inside &= (sign * columns <= sign * ends) | ~is_gap.any(axis=0)[:, None]
    return columns if is_inside.all() else np.sort(np.where(is_inside, columns, np.nan))


def upper_tails(
    columns: Array, least_scale: float, heaviness: float, may_trim: Array | bool
) -> ParetoTail:
    """Fit the upper tail of each of ``sorted_columns``, whatever errors lie beyond it.

    It is fitted without the greatest share of the values, up to a good fifth, most of
    which it then finds suspect. So errors never raise the bar for each other.
    """
    n_values = n_known(columns.T)
    each = np.arange(len(columns))

    def at(n_below: Array) -> Array:
        return columns[each, (np.minimum(n_below, n_values) - 1).astype(np.intp)]

    n_left = np.ceil(np.append(1 - _SHARES, 1)[:, None] * n_values)
    share = np.clip(_N_OUTER / np.maximum(n_left, 1), _OUTER_SHARE, 0.1)
    inner_share = np.minimum(8 * share, 0.5)
    middle, inner, outer = (
        at(n_left * (1 - s) + 0.5) for s in (0.5, inner_share, share)
    )
    scale = np.fmax((outer - inner) / np.log(inner_share / share), least_scale)
    start = outer + scale * (TAIL_START + np.log(share))
    start = np.fmax(start, middle + scale * TAIL_START)
    # Too few values lie far out to fit the shape. But the more the scale exceeds that of
    # a normal distribution, the heavier the tail is.
    shape = np.clip(heaviness * (scale - 0.4), 0.01, heaviness / 2)
    tails = ParetoTail(start, scale, shape)
    n_further = max(len(columns) - _FEW_COLUMNS, 0)
    apart = _APART + _PER_COLUMN * min(n_further, 100) * np.append(_SHARES, 0)[:, None]
    is_apart = at(n_left + 1 + 0.3 * (n_values - n_left)) > tails.value_at(apart)
    is_apart &= at(0.99 * n_left) < tails.value_at(SUSPECT)
    is_apart &= at(0.75 * n_left) - at(0.25 * n_left) > _LEAST_BULK
    is_apart &= may_trim
    is_apart[-1] = True
    return ParetoTail(*(field[is_apart.argmax(axis=0), each] for field in tails))


def two_tails(
    Z: Array, least_scale: float, heaviness: float, may_trim: Array | bool
) -> Array:
    """Return the fields of standardised columns' upper tails, and of their lower ones."""
    sides = zip((Z, -Z), np.broadcast_to(may_trim, (2, Z.shape[1])), strict=True)
    return np.array(
        [
            upper_tails(sorted_columns(z), least_scale, heaviness, trim)
            for z, trim in sides
        ]
    )


def in_two_tails(Z: Array, tails: Array) -> Array:
    """Return the evidence against each value. It rises evenly until a tail starts."""
    slopes = TAIL_START / np.fmax(tails[:, 0], 0.1)
    evidence = np.fmax(np.maximum(Z * slopes[0], Z * -slopes[1]), 0)
    columns, rows = np.nonzero(evidence.T > TAIL_START)
    far = Z[rows, columns]
    tail = ParetoTail(*tails[(far < 0).astype(np.intp), :, columns].T)
    evidence[rows, columns] = tail.surprises(abs(far))
    return evidence
