"""The signals of one column: running statistics, each of which shows one kind of fault."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._meta.time_series.seasons import N_CYCLES, Clock, earlier_cycles, median
from skoutlier._numba.compiling import inlined, kernel

# Where several signals raise an alarm, the first in this order gives the reason.
FLAT = 0  # How many rows have had the same value.
SEASONAL = 1  # The value less the median of earlier cycles, or less the slow level.
JUMP = 2  # The error of the best one-step forecast.
VALUE = 3
SHIFT = 4  # A moving average of SEASONAL.
LEVEL = 5  # A moving average of VALUE.
SPREAD = 6  # A moving average of the size of JUMP.
DISAGREEMENT = 7  # The value less what the other columns predict.
LONG_DISAGREEMENT = 8  # A moving average of that.
N_SIGNALS = 9
#: About how many rows each signal averages over.
SPANS = np.array([1, 1, 1, 1, 16, 16, 16, 1, 16])
#: The forecasts follow the level at these rates, each with and without the season.
_RATES = np.array([1, 1 / 4, 1 / 32])
_LONG_SPAN = 2048
#: A forecast error of this many mean errors, as from a code for no data, would linger in
#: the averages. They start afresh instead.
_WILD = 30.0
#: A cycle has this many parts, each with its own spread. So many rows' worth of the
#: whole cycle's spread are mixed into it.
_N_PHASES, _PRIOR_ROWS = 24, 8

#: What the signals of a column carry from one row to the next.
TRACKER = np.dtype(
    [
        ("n_values", "f8"),
        ("last_time", "f8"),
        ("run", "f8"),
        ("n_since_reset", "f8"),
        ("levels", "f8", len(_RATES)),
        # How far the level lies above that of each earlier cycle.
        ("cycle_offsets", "f8", (len(_RATES), N_CYCLES)),
        ("forecast_errors", "f8", (2, len(_RATES))),
        # The sum of weights and the mean, for each moving average.
        ("phase_spreads", "f8", (_N_PHASES + 1, 2)),
        ("averages", "f8", (N_SIGNALS, 2)),
    ]
)


@kernel
def compute_signals(
    clock: Clock,
    x: Array,
    predicted: Array,
    period: float,
    has_trend: bool,
    trackers: Array,
) -> tuple[Array, Array, Array]:
    """Return the signals of the last ``len(predicted)`` rows, and move the tracker on.

    ``predicted`` is what the other columns say. With the signals come their centres and
    units: ``centre + unit * signal`` is in the column's own terms. NaN is no signal.
    """
    tracker, shape = trackers[0], (len(predicted), N_SIGNALS)
    signals, centres, units = np.full(shape, np.nan), np.zeros(shape), np.ones(shape)
    cycles, work, scratch = np.full((3, N_CYCLES), np.nan)
    forecasts = np.empty((2, len(_RATES)))
    for i in range(len(predicted)):
        row = len(x) - len(predicted) + i
        value, signal, centre, unit = x[row], signals[i], centres[i], units[i]
        if np.isnan(value):
            continue
        if tracker.n_values == 0:
            tracker.levels[:], tracker.last_time = value, clock.times[row]
            tracker.cycle_offsets[:] = np.nan
        tracker.n_values += 1
        tracker.run = tracker.run + 1 if value == tracker.levels[0] else 1
        # After a missing stretch the value may have moved further.
        n_steps = max(1.0, (clock.times[row] - tracker.last_time) / clock.step)
        tracker.last_time = clock.times[row]

        centre[SEASONAL] = tracker.levels[-1]
        for r in range(len(_RATES)):
            forecasts[0, r] = forecasts[1, r] = tracker.levels[r]
        if period:
            earlier_cycles(clock, x, row, period, cycles)
            for r in range(len(_RATES)):
                for k in range(N_CYCLES):
                    work[k] = cycles[k] + tracker.cycle_offsets[r, k]
                forecasts[1, r] = median(work, value, scratch)
            # A trend leaves earlier cycles behind, so they are moved to today's level.
            centre[SEASONAL] = (
                forecasts[1, -1] if has_trend else median(cycles, value, scratch)
            )
            phase = (clock.times[row] + clock.utc_offsets[row]) / period % 1
            unit[SEASONAL] = _relative_spread(tracker, phase, value - centre[SEASONAL])
        elif has_trend:
            centre[SEASONAL] = np.nan
        centre[JUMP], wild = _best_forecast(tracker, forecasts, value, n_steps)
        is_wild = abs(value - centre[JUMP]) > wild
        if is_wild:
            tracker.n_since_reset, tracker.averages[:] = 0, 0
        unit[JUMP] = n_steps
        centre[DISAGREEMENT] = predicted[i]
        _follow_levels(tracker, cycles, value, n_steps, wild)

        signal[FLAT] = tracker.run
        for s in SEASONAL, JUMP, VALUE, DISAGREEMENT:
            signal[s] = (value - centre[s]) / unit[s]
        for s, averaged in (
            (SHIFT, value - centre[SEASONAL]),
            (LEVEL, value),
            (SPREAD, abs(signal[JUMP])),
            (LONG_DISAGREEMENT, signal[DISAGREEMENT]),
        ):
            if not is_wild:
                signal[s] = _average(tracker.averages[s], averaged, SPANS[s])
    return signals, centres, units


@inlined
def _average(average: Array, value: float, span: int) -> float:
    """Move an exponential average on, and return it once it has seen its span of rows."""
    if np.isnan(value):
        return np.nan
    average[0] = min(average[0] + 1, span)
    average[1] += (value - average[1]) / average[0]
    return average[1] if average[0] == span else np.nan


@inlined
def _relative_spread(tracker: np.record, phase: float, deviation: float) -> float:
    """Return how much this part of the cycle varies against the whole, and learn a row."""
    part = tracker.phase_spreads[int(phase * _N_PHASES + 0.5) % _N_PHASES]
    whole = tracker.phase_spreads[_N_PHASES]
    relative = 1.0
    if whole[1] > 0:
        relative = (part[0] * part[1] / whole[1] + _PRIOR_ROWS) / (
            part[0] + _PRIOR_ROWS
        )
    size = abs(deviation)
    if 0 < 5 * relative * whole[1] < size:  # A fault must not widen its hour for long.
        size = 5 * relative * whole[1]
    _average(part, size, _LONG_SPAN // _N_PHASES)
    _average(whole, size, _LONG_SPAN)
    return relative


@inlined
def _best_forecast(
    tracker: np.record, forecasts: Array, value: float, n_steps: float
) -> tuple[float, float]:
    """Return the forecast with the least mean error so far, and count this row's.

    With it comes the error that would be wild.
    """
    errors = tracker.forecast_errors
    best, least = np.nan, np.inf
    for kind in range(2):
        for r in range(len(_RATES)):
            if errors[kind, r] < least:
                best, least = forecasts[kind, r], errors[kind, r]
    wild = _WILD * least * n_steps if least else np.inf
    weight = min(tracker.n_values, _LONG_SPAN)
    for kind in range(2):
        for r in range(len(_RATES)):
            forecast = forecasts[kind * (not np.isnan(forecasts[kind, r])), r]
            error = min(abs(value - forecast), wild) / n_steps
            errors[kind, r] += (error - errors[kind, r]) / weight
    return best, wild


@inlined
def _follow_levels(
    tracker: np.record, cycles: Array, value: float, n_steps: float, wild: float
) -> None:
    levels, offsets = tracker.levels, tracker.cycle_offsets
    tracker.n_since_reset += 1
    for r in range(len(_RATES)):
        rate = max(_RATES[r] * n_steps, 1 / tracker.n_since_reset)
        levels[r] = value if rate >= 1 else levels[r] + rate * (value - levels[r])
        for k in range(N_CYCLES):
            change = value - cycles[k] - offsets[r, k]
            if rate < 1 and abs(change) < wild:
                offsets[r, k] += rate * change
            else:
                offsets[r, k] = value - cycles[k]
