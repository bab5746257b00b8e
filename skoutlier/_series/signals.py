"""The signals of a column: running statistics, each of which shows one kind of fault."""

import numpy as np

from skoutlier._core.robust import quantiles
from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._series.forecast import (
    DOUBT,
    EXPECTED,
    GROSS,
    LEVEL_SPAN,
    MEAN_ERROR,
    N_STEPS,
    PART_ERROR,
    STEPPED,
)
from skoutlier._series.peaks import FEWEST_BLOCKS, RULE

# Where several raise an alarm, the reason is REVERSAL, FLAT, or else the first of them.
DEVIATION = 0  # The forecast's error, over the mean one at that point of the cycle.
JUMP = 1  # The error of the best forecast that may also follow the last few rows.
VALUE = 2
FLAT = 3  # How many rows have had the same value.
BURST = 4  # A short moving average of the error's size.
SHIFT = 5  # A long moving average of the error.
UNREST = 6  # A long moving average of the root of JUMP's size, which is about normal.
REVERSAL = 7  # A move in a direction that the column never takes. It needs no limit.
N_SIGNALS = 8
#: These come from neighbours, and from other series.
DISAGREEMENT, SHAPE, LENT = 8, 9, 10
#: About how many rows each signal averages over.
SPANS = np.array([1, 1, 1, 1, 3, 16, 16, 1])
#: Chosen on NAB, the planted faults and the incident suites of benchmarks.time_series.
MARGINS = np.array([1.3, 1.0, 0.8, 1.0, 1.1, 1.2, 1.2, 1.0])
#: A column with too few changes to judge by is constant after this many equal values. It
#: is a meter after this many rises.
CONSTANT, _METER = 16, 200
#: The ratio of a change in the first, and of a fall in the second, which cannot be right.
_CHANGE_RATIO, _FALL_RATIO = 3.0, 10.0
#: The quick forecasts follow the last rows at these rates: the first two the values, the
#: third the cycles' moves, and the others the seasonal forecast's errors.
_RATES = np.array([1, 1 / 4, 1, 1 / 4, 0])
_LONG_SPAN = 2048
#: A seasonal value's peaks are taken over so many rows at least. In shorter blocks, each
#: day's high would be a rare one, and look like a fault.
_SEASON_SPAN = 64
#: Errors that change by less than this share from row to row wander, as a meter's do, and
#: have no bursts.
_WANDERING = 0.4

#: What the signals of a column carry from row to row.
TRACKER = np.dtype(
    [
        ("n_values", "f8"),
        ("run", "f8"),
        ("n_rises", "f8"),
        ("n_falls", "f8"),
        ("quick_levels", "f8", len(_RATES)),
        ("quick_errors", "f8", len(_RATES)),
        ("averages", "f8", N_SIGNALS),
    ]
)


def signal_rules(resolutions: Array, negligible: Array, periods: Array) -> Array:
    """Return how to judge each signal of each column: see ``RULE``."""
    rules = np.zeros((len(resolutions), N_SIGNALS), RULE)
    rules["span"], rules["margin"], rules["n_sides"] = SPANS, MARGINS, 2
    for name, sizes in ("resolution", resolutions), ("negligible", negligible):
        rules[name] = sizes[:, None] / SPANS
        rules[name][:, UNREST] = np.sqrt(sizes) / SPANS[UNREST]
    rules["span"][periods > 0, VALUE] = _SEASON_SPAN
    rules["n_sides"][:, [FLAT, BURST]] = 1
    # Where long runs are usual, their lengths are taken to vary as much as they can.
    runs = rules[:, FLAT]
    runs["learns_runs"], runs["resolution"], runs["negligible"] = True, np.inf, 2
    return rules


def resolutions(values: Array) -> Array:
    """Return the step of each column's changes: 1 for counts, and about 0 for measures."""
    changes = np.sort(np.diff(values[:, -2048:]), axis=1)
    gaps = np.diff(changes)
    gaps[gaps <= 1e-6 * abs(changes[:, 1:])] = np.nan  # Ties and rounding errors.
    return np.nan_to_num(quantiles(np.sort(gaps, axis=1), 0.5)[0])


@kernel
def compute_signals(
    values: Array, forecasts: Array, is_rare: Array, trackers: Array
) -> tuple[Array, Array, Array, Array]:
    """Return each column's signals and runs of equal values, and move the trackers on.

    NaN is no signal. Those before VALUE come with centres and units, such that ``centre +
    unit * signal`` is the value. The shapes are (n_columns, n_signals, n_rows).
    """
    n_columns, n_rows = values.shape
    signals = np.full((n_columns, N_SIGNALS, n_rows), np.nan)
    centres, units = np.full((2, n_columns, VALUE, n_rows), np.nan)
    runs = np.zeros(values.shape)
    for j in range(n_columns):
        tracker = trackers[j]
        for i in range(n_rows):
            value, expected = values[j, i], forecasts[EXPECTED, j, i]
            if np.isnan(value):
                continue
            change = value - tracker.quick_levels[0] if tracker.run else 0.0
            signals[j, REVERSAL, i] = _reversal(tracker, change)
            runs[j, i] = tracker.run = 1 if change else tracker.run + 1
            if tracker.n_rises or tracker.n_falls:  # Else it is constant, not stuck.
                signals[j, FLAT, i] = tracker.run
            if not is_rare[j, i]:
                signals[j, VALUE, i] = value
            if np.isnan(expected):
                tracker.quick_levels[0] = tracker.quick_levels[1] = value
                continue
            tracker.n_values += 1
            # Errors count for less where the cycles differ, and after a missing stretch.
            doubt, n_steps = forecasts[DOUBT, j, i], forecasts[N_STEPS, j, i]
            unit = doubt * (1 + (n_steps - 1) / LEVEL_SPAN)
            error, gross = (
                (value - expected) / unit,
                GROSS * forecasts[MEAN_ERROR, j, i],
            )
            stepped = forecasts[STEPPED, j, i]
            best = _quick_forecast(tracker, value, expected, stepped, gross, n_steps)
            centres[j, DEVIATION, i], centres[j, JUMP, i] = expected, best
            units[j, DEVIATION, i] = unit * forecasts[PART_ERROR, j, i]
            units[j, JUMP, i] = doubt * n_steps
            for s in DEVIATION, JUMP:
                signals[j, s, i] = (value - centres[j, s, i]) / units[j, s, i]
            # A spike must not linger in the averages for long.
            jump = min(abs(signals[j, JUMP, i]), gross)
            signals[j, BURST, i] = _average(tracker, BURST, min(abs(error), 4 * gross))
            signals[j, SHIFT, i] = _average(
                tracker, SHIFT, min(max(error, -gross), gross)
            )
            signals[j, UNREST, i] = _average(tracker, UNREST, np.sqrt(jump))
            if tracker.quick_errors[2] < _WANDERING * forecasts[MEAN_ERROR, j, i]:
                signals[j, BURST, i] = np.nan
    return signals, runs, centres, units


@inlined
def _quick_forecast(
    tracker: np.record,
    value: float,
    expected: float,
    stepped: float,
    gross: float,
    n_steps: float,
) -> float:
    """Return the forecast with the least mean error so far, and count this row's."""
    levels, errors = tracker.quick_levels, tracker.quick_errors
    best, least, weight = expected, np.inf, 1 / min(tracker.n_values, _LONG_SPAN)
    for r in range(len(_RATES)):
        quick = stepped if r == 2 else levels[r] + (expected if r > 2 else 0.0)
        # The season may make a rare leap, or a burst may end. Neither is a jump.
        leaps = abs(expected - quick) > gross and abs(value - expected) < abs(
            value - quick
        )
        if errors[r] < least and not leaps:
            best, least = quick, errors[r]
        miss = value - quick
        errors[r] += (min(abs(miss), gross) - errors[r]) * weight
        is_gross = abs(miss) > gross and _RATES[r] > 0
        levels[r] += miss * (1.0 if is_gross else min(_RATES[r] * n_steps, 1))
    levels[0] = value
    return best


@inlined
def _reversal(tracker: np.record, change: float) -> float:
    """Count a change, and return its ratio if the column is constant or only rises."""
    is_first = change and tracker.n_rises + tracker.n_falls < FEWEST_BLOCKS
    # A counter that is reset every day soon stops being a meter.
    is_fall = change < 0 and tracker.n_rises > _METER * (tracker.n_falls + 1) ** 2
    tracker.n_rises += change > 0
    tracker.n_falls += change < 0
    if is_fall:
        return _FALL_RATIO
    return _CHANGE_RATIO if is_first and tracker.run >= CONSTANT else np.nan


@inlined
def _average(tracker: np.record, s: int, value: float) -> float:
    """Move a signal's average on, and return it once it has seen its span of rows."""
    n, span = tracker.n_values, SPANS[s]
    tracker.averages[s] += (value - tracker.averages[s]) / min(n, span)
    return tracker.averages[s] if n >= span else np.nan


def summarise(
    ratios: Array,
    sizes: Array,
    centres: Array,
    units: Array,
    usual: Array,
    error: Array,
) -> Array:
    """Return the fields of ``Details`` from ``signal`` on."""
    is_alarm = ratios > np.maximum(ratios.max(axis=1, keepdims=True) / 8, 1)
    signal = np.where(
        is_alarm.any(axis=1), is_alarm.argmax(axis=1), ratios.argmax(axis=1)
    )
    signal[ratios[:, FLAT] > 1], signal[ratios[:, REVERSAL] > 1] = FLAT, REVERSAL
    ends, middles = usual.copy(), np.full(sizes.shape, np.nan)
    ends[:, :, :VALUE], middles[:, :VALUE] = (
        centres + units * usual[:, :, :VALUE],
        centres,
    )
    chosen = [
        np.take_along_axis(field, signal[:, None], axis=1)[:, 0]
        for field in (sizes, middles, *ends)
    ]
    return np.array([signal, *chosen, error, centres[:, JUMP], *ends[:, :, JUMP]])
