"""Raising the limits where a series has more chances to pass them.

An allowance of 3 means that a ratio must reach 3 to count as 1. The incident suites of
benchmarks.time_series chose the constants.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._series.clock import WEEK, Clock
from skoutlier._series.peaks import score_sizes, size_rule

#: Rows that come more often than every so many seconds would raise more false alarms in
#: a day, and so would a series that has not yet shown a whole week. The allowance is the
#: root of the shortfall, up to this much.
_BUSY_STEP, _MOST_FOR_CLOCK = 300, 2.0
#: A waveform is judged by its shapes, since forecasts mistime its edges. It has no dates,
#: or less than this many seconds between its rows.
FOR_WAVEFORM, WAVEFORM_STEP = 20.0, 60
#: Among three columns or more, some column always goes far. Their allowance is this many
#: times the square of the usual peak of their highest ratio, or less with fewer
#: columns than this.
_CROWD, _FULL_CROWD = 1.5, 8
#: But a column gets at most this many times what it has lately reached itself, up to
#: this much. So noisy columns cannot silence a quiet one, or excuse a gross fault.
_OVER_RECORD, _HIGHEST_CEILING = 3.0, 30.0
_CROWD_RULE = size_rule(1, 3.0, True, 0.5)


def for_clock(clock: Clock) -> float:
    """Return the allowance of a dated series, by its step and its age."""
    age = clock.times[-1] - clock.times[0] + clock.step
    shortfall = max(_BUSY_STEP / clock.step, WEEK / age)
    return float(np.clip(np.sqrt(shortfall), 1, _MOST_FOR_CLOCK))


def for_crowd(ratios: Array, past: Array) -> Array:
    """Return each row's allowance, given its columns' ratios, and learn their highest."""
    if len(ratios) < 3:
        return np.ones(ratios.shape[1])
    highest, usual = ratios.max(axis=0), np.full((2, 1, 1, ratios.shape[1]), np.nan)
    score_sizes(
        np.where(np.isinf(highest), np.nan, highest)[None], _CROWD_RULE, past, usual
    )
    factor = _CROWD * min(len(ratios) / _FULL_CROWD, 1) ** 0.5
    return np.fmax(factor * np.maximum(usual[1, 0, 0], 0) ** 2, 1)


def ceilings(records: Array) -> Array:
    """Return the most that each column is allowed, given the columns' highest ratios."""
    # One column that goes far again and again is faulty, and no crowd.
    shared = np.minimum(records, np.sort(records)[-2:].min())
    # With heavy tails, one of many quiet columns goes this far by chance.
    by_chance = np.cbrt(len(records))
    return np.clip(_OVER_RECORD * shared, by_chance, _HIGHEST_CEILING)


def lowered(ratios: Array, allowances: Array) -> Array:
    """Return ratios less their allowances. A typical row has about -1, and keeps that."""
    return (ratios + 1) * (2 / (allowances + 1)) - 1
