"""The signals of one column: running statistics, each of which shows one kind of fault."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._series.seasons import N_CYCLES, Clock, earlier_cycles, median

# Where several signals raise an alarm, the first in this order gives the reason.
FLAT = 0  # How many rows have had the same value.
SEASONAL = 1  # The error of the slowest forecast, which knows the season.
JUMP = 2  # The error of the best one-step forecast.
VALUE = 3
SHIFT = 4  # A moving average of SEASONAL.
SPREAD = 5  # A moving average of the root of JUMP's size, which is about normal.
DISAGREEMENT = 6  # The value less what the other columns predict.
LONG_DISAGREEMENT = 7  # A moving average of that.
N_SIGNALS = 8
#: About how many rows each signal averages over.
SPANS = np.array([1, 1, 1, 1, 16, 16, 1, 16])
#: The forecasts follow the level at these rates, each with and without the season.
_RATES = np.array([1, 1 / 4, 1 / 32])
_LONG_SPAN = 2048
#: A change of ``_SPIKE`` mean forecast errors would linger in the slow levels, so they skip
#: it. After a wild one, as from a code for no data, all averages start afresh.
_SPIKE, _WILD = 10.0, 150.0
#: A cycle has this many parts, each with its own spread. So many rows' worth of the
#: whole cycle's spread are mixed into it.
_N_PHASES, _PRIOR_ROWS = 24, 8

#: Moving averages of the value, or of how far it lies above an earlier cycle.
LEVEL = np.dtype([("n_values", "f8"), ("means", "f8", len(_RATES))])
#: What the signals of a column carry from one row to the next.
TRACKER = np.dtype(
    [
        ("n_values", "f8"),
        ("last_time", "f8"),
        ("run", "f8"),
        ("n_changes", "f8"),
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
    trackers: Array,
    levels: Array,
) -> tuple[Array, Array, Array]:
    """Return the signals of the last ``len(predicted)`` rows, and move the tracker on.

    ``predicted`` is what the other columns say. With the signals come their centres and
    units: ``centre + unit * signal`` is in the column's own terms. NaN is no signal.
    """
    level, offsets = levels[0], levels[1:]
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
            level.means[:], tracker.last_time = value, clock.times[row]
        tracker.n_values += 1
        has_changed = value != level.means[0]
        tracker.n_changes += has_changed
        tracker.run = 1 if has_changed else tracker.run + 1
        # After a missing stretch the value may have moved further.
        n_steps = max(1.0, (clock.times[row] - tracker.last_time) / clock.step)
        tracker.last_time = clock.times[row]

        for r in range(len(_RATES)):
            forecasts[0, r] = forecasts[1, r] = level.means[r]
        centre[SEASONAL] = level.means[-1]
        if period:
            earlier_cycles(clock, x, row, period, cycles)
            for r in range(len(_RATES)):
                for k in range(N_CYCLES):
                    work[k] = (
                        cycles[k] + offsets[k].means[r]
                        if offsets[k].n_values
                        else np.nan
                    )
                forecasts[1, r] = median(work, value, scratch)
            centre[SEASONAL] = forecasts[1, -1]
            phase = (clock.times[row] + clock.utc_offsets[row]) / period % 1
            unit[SEASONAL] = _relative_spread(tracker, phase, value - centre[SEASONAL])
        centre[JUMP], wild = _best_forecast(tracker, forecasts, value, n_steps)
        is_wild = abs(value - centre[JUMP]) > wild
        if is_wild:
            tracker.averages[:] = 0
        unit[JUMP] = n_steps
        centre[DISAGREEMENT] = predicted[i]
        _follow_level(level, value, n_steps, wild)
        for k in range(N_CYCLES):
            _follow_level(offsets[k], value - cycles[k], n_steps, wild)

        if tracker.n_changes:  # A column that has never changed is not stuck.
            signal[FLAT] = tracker.run
        for s in SEASONAL, JUMP, VALUE, DISAGREEMENT:
            signal[s] = (value - centre[s]) / unit[s]
        for s, averaged in (
            (SHIFT, value - centre[SEASONAL]),
            (SPREAD, np.sqrt(abs(signal[JUMP]))),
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
    # The mean is over the rows that change, or any shower would be wild for rainfall.
    usual = least * tracker.n_values / tracker.n_changes
    wild = _WILD * usual * n_steps if least else np.inf
    weight = min(tracker.n_values, _LONG_SPAN)
    for kind in range(2):
        for r in range(len(_RATES)):
            forecast = forecasts[kind * (not np.isnan(forecasts[kind, r])), r]
            error = min(abs(value - forecast), wild) / n_steps
            errors[kind, r] += (error - errors[kind, r]) / weight
    return best, wild


@inlined
def _follow_level(level: np.record, value: float, n_steps: float, wild: float) -> None:
    """Move a level on at each rate. Over its first values it is their plain mean."""
    if np.isnan(value):
        return
    if level.n_values and abs(value - level.means[0]) > _SPIKE / _WILD * wild:
        level.means[0] = value
        return
    level.n_values = level.n_values + 1 if abs(value - level.means[-1]) < wild else 1
    for r in range(len(_RATES)):
        rate = max(_RATES[r] * n_steps, 1 / level.n_values)
        change = rate * (value - level.means[r])
        level.means[r] = value if rate >= 1 else level.means[r] + change
