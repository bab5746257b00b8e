"""Judging the first rows of a series by a scale that the other series lend it."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.robust import quantiles
from skoutlier._core.types import Array
from skoutlier._series.readings import Readings
from skoutlier._series.state import FIRST_REVIEW

#: The scale comes from the first rows of so many series: those that began first.
N_LENDERS = 64
#: A value's *change* is its distance from the nearest of a week of values before it.
_WEEK = 7
#: It may be this many times as large as all but 1% of the lenders' earlier changes, of
#: which there must be this many.
_MARGIN, _FEWEST_CHANGES = 2.5, 32
#: Until the lenders have been through a week, it may also be this many times the value.
_EARLY_FACTOR = 3.0


class Lent(NamedTuple):
    """How first rows were judged. The shapes are (n_series, n_columns, FIRST_REVIEW)."""

    #: Each change over its limit, or NaN if there is none.
    ratios: Array
    nearest: Array
    limits: Array


def judge_openings(openings: list[Readings], lenders: list[Readings]) -> Lent:
    """Compare each change with those that the lenders had at earlier times.

    Series may differ in size, so a change must be large as an amount and as a share.
    """
    times, changes, nearest = _changes(openings)
    lent_times, lent_changes, lent_nearest = _changes(lenders)
    series, rows = np.nonzero(np.isfinite(lent_times[:, 1:]))
    order = np.argsort(lent_times[series, rows + 1], kind="stable")
    series, rows = series[order], rows[order] + 1
    n_earlier = lent_times[series, rows].searchsorted(times)
    limits = np.full(changes.shape, np.nan)
    # Each doubling of the earlier changes gives new limits.
    for n in _FEWEST_CHANGES << np.arange(
        int(len(rows) // _FEWEST_CHANGES).bit_length()
    ):
        known = series[:n], slice(None), rows[:n]
        amount = _limit(lent_changes[known])
        share = _limit(lent_changes[known] / (abs(lent_nearest[known]) + amount))
        if rows[:n].max() < _WEEK:
            share = np.maximum(share, _EARLY_FACTOR)
        sizes = abs(nearest) + amount[:, None]
        limit = np.maximum(amount[:, None], share[:, None] * sizes)
        limits = np.where((n_earlier >= n)[:, None], limit, limits)
    return Lent(changes / limits, nearest, limits)


def _limit(changes: Array) -> Array:
    limits = _MARGIN * quantiles(np.sort(changes.T), 0.99)[0]
    return np.where(limits > 0, limits, np.nan)


def _changes(openings: list[Readings]) -> tuple[Array, Array, Array]:
    """Return the times, each value's change, and the earlier value that it is from."""
    times = np.full((len(openings), FIRST_REVIEW), np.inf)
    values = np.full((len(openings), len(openings[0].values), FIRST_REVIEW), np.nan)
    for k, (own_times, _, own_values) in enumerate(openings):
        times[k, : len(own_times)], values[k, :, : len(own_times)] = (
            own_times,
            own_values,
        )
    nearest = np.full(values.shape, np.nan)
    for lag in range(1, _WEEK + 1):
        later, earlier, best = values[..., lag:], values[..., :-lag], nearest[..., lag:]
        is_nearer = np.isnan(best) | (abs(later - earlier) < abs(later - best))
        best[is_nearer] = earlier[is_nearer]
    return times, abs(values - nearest), nearest
