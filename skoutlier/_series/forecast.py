"""Forecasting a value from the same point of earlier cycles.

Each earlier cycle is moved to the present level by an offset of its own, and the forecast
is their median. So neither a trend nor a fault in one cycle comes back as an echo. A
column with no season has one such cycle, of zeros.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._series.clock import (
    HOUR,
    WEEK,
    Clock,
    clocks_may_have_changed,
    row_before,
)
from skoutlier._tables.dates import DAY

N_CYCLES = 7
#: An offset is a moving average over this many rows, and a mean error over that many.
LEVEL_SPAN, _ERROR_SPAN = 32, 512
#: In mean errors: an error counts as at most the first, and beyond the second not at all.
LARGE, GROSS = 4.0, 8.0
#: So many large errors of one sign in a row are a new level.
NEW_LEVEL = 64
#: So many seconds early or late is still on time for a daily or weekly schedule.
LEEWAY = 1800.0
#: That excuses only an error of so many mean errors: a step, and no peak of the noise.
_STEP = 2 * GROSS
#: The usual error with one cycle, whose own noise nothing averages out.
_LONE_DOUBT = 1.4
#: A cycle has this many parts, each with a mean error of its own. So many rows' worth of
#: the whole cycle's are mixed into it.
_N_PARTS, _PRIOR_ROWS = 24, 4

#: What the forecasts of one column carry from row to row.
FORECASTER = np.dtype(
    [
        ("offsets", "f8", N_CYCLES),
        ("n_averaged", "f8", N_CYCLES),
        # Signed: the large errors in a row, above or below.
        ("n_large", "f8", N_CYCLES),
        # A count and a mean, for each part of the cycle and then for the whole.
        ("mean_errors", "f8", (_N_PARTS + 1, 2)),
        ("last_cycles", "f8", N_CYCLES),
        ("last_value", "f8"),
        ("last_time", "f8"),
        # When the cycle last moved against the clock, by how much, and by how much in all.
        ("clock_changed", "f8"),
        ("clock_shift", "f8"),
        ("clock_lag", "f8"),
        # The evidence that it has again, by the hours: 0, 1 and -1.
        ("clock_evidence", "f8", 3),
    ]
)
#: The fields of a forecast: the value; the same without the offsets; the last value, moved
#: as the cycles move; the mean error so far; that of this part of the cycle, over it; a
#: factor by which the cycles leave it less sure than usual; and the steps since a value.
EXPECTED, SEASONAL, STEPPED, MEAN_ERROR, PART_ERROR, DOUBT, N_STEPS = range(7)


@kernel
def forecast(
    clock: Clock, values: Array, rows: Array, periods: Array, states: Array, fair: bool
) -> Array:
    """Return the fields of the forecast for each column and some rows, and learn these.

    Of an even number of cycles the median is the middle one nearer to the value, so that
    one odd cycle of two raises no alarm. A ``fair`` forecast takes their mean.
    """
    fields = np.full((7, len(values), len(rows)), np.nan)
    cycles, ordered = np.zeros(N_CYCLES), np.empty(N_CYCLES)
    for j in range(len(values)):
        x, period, state = values[j], periods[j], states[j]
        n_cycles, means = N_CYCLES if period else 1, state.mean_errors
        has_hours = period > 0 and period % DAY == 0 and clock.step <= HOUR and not fair
        # The hour tells more about the noise than the part of the week does.
        parted = DAY if has_hours else period
        cycles[0] = 0
        for i in range(len(rows)):
            row = rows[i]
            value, time = x[row], clock.times[row]
            if np.isnan(value):
                continue
            usual = means[_N_PARTS, 1]
            # Only part of a leap counts, or one stray fault would vouch for the next.
            leap = min(max(value - state.last_value, -_STEP * usual), _STEP * usual)
            near = np.nan if fair else state.last_value + leap
            seasonal, move, part, relative = 0.0, 0.0, 0, 1.0
            if period:
                phase = (time + clock.utc_offsets[row] - state.clock_lag) / parted
                part = min(
                    int((phase - np.floor(phase)) * _N_PARTS + 1e-6), _N_PARTS - 1
                )
                if usual:
                    total = means[part, 0] * means[part, 1] / usual + _PRIOR_ROWS
                    relative = total / (means[part, 0] + _PRIOR_ROWS)
                if has_hours and usual and clocks_may_have_changed(time):
                    _watch_clock(clock, x, row, period, state, usual * max(relative, 1))
                _earlier_cycles(clock, x, row, period, state, 0.0, cycles)
                n = 0
                for k in range(N_CYCLES):
                    n = _insert(ordered, n, cycles[k])
                seasonal = _median(ordered, n, near)
                n = 0
                for k in range(N_CYCLES):
                    n = _insert(ordered, n, cycles[k] - state.last_cycles[k])
                    state.last_cycles[k] = cycles[k]
                move = _median(ordered, n, np.nan) if n else 0.0
            expected, spread, n = _moved(cycles, n_cycles, state, near, ordered)
            # A leap that one cycle alone foretells may be its fault.
            if n == 1 < n_cycles:
                spread = abs(expected - state.last_value) / 2
            doubt = 2 * spread / (usual * max(relative, 1) + 1e-300) - 4
            miss, raw_miss = abs(value - expected), abs(value - seasonal)
            has_failed, stepped = miss > LARGE * usual, state.last_value + move
            # A meter that is reset every night starts afresh, whatever the day before.
            is_reset = abs(move) > GROSS * usual and raw_miss <= LARGE * usual
            if is_reset and LARGE * raw_miss < miss and not fair:
                expected = stepped = seasonal
                state.n_averaged[:], state.offsets[:] = 0, 0
            elif has_hours and max(miss, raw_miss) > _STEP * usual:
                slack = max(miss, raw_miss) / 4
                untimely = _early_or_late(clock, x, row, period, state, slack, ordered)
                if not np.isnan(untimely):
                    expected = seasonal = untimely
            n_steps = max((time - state.last_time) / clock.step, 1.0)
            fields[EXPECTED, j, i], fields[SEASONAL, j, i] = expected, seasonal
            fields[MEAN_ERROR, j, i], fields[PART_ERROR, j, i] = usual, relative
            fields[DOUBT, j, i] = max(doubt, _LONE_DOUBT if n == 1 < n_cycles else 1.0)
            fields[STEPPED, j, i], fields[N_STEPS, j, i] = stepped, n_steps

            is_resumed = n_steps > LEVEL_SPAN and not fair
            for k in range(n_cycles):
                error = value - cycles[k] - state.offsets[k]
                if not np.isnan(error):
                    _follow(state, k, error, usual, has_failed, is_resumed)
            # Dry hours do not tell how large a shower may be.
            if value != state.last_value and not np.isnan(expected):
                size, cap = abs(value - expected), LARGE * usual if usual else np.inf
                _average(means, part, min(size, cap * relative), _ERROR_SPAN // 8)
                _average(means, _N_PARTS, min(size, cap), _ERROR_SPAN)
            state.last_value, state.last_time = value, time
    return fields


@inlined
def _follow(
    state: np.record,
    k: int,
    error: float,
    usual: float,
    has_failed: bool,
    is_resumed: bool,
) -> None:
    """Move a cycle's offset on. A fault does not move it, unless it lasts."""
    if is_resumed:  # After a missing stretch the old level says little.
        state.n_averaged[k] = min(state.n_averaged[k], 1)
    if abs(error) <= LARGE * usual or not usual or not state.n_averaged[k]:
        state.n_large[k] = 0
        state.n_averaged[k] += 1
        state.offsets[k] += error / min(state.n_averaged[k], LEVEL_SPAN)
        return
    sign, is_gross = np.sign(error), abs(error) > GROSS * usual
    state.n_large[k] = sign + state.n_large[k] * (state.n_large[k] * sign > 0)
    # If the other cycles are right, the change was in the past, and is followed at once.
    patience = NEW_LEVEL if has_failed else 2 if is_gross else 8
    if abs(state.n_large[k]) > min(state.n_averaged[k], patience):
        state.offsets[k] += error
        state.n_averaged[k], state.n_large[k] = 1, 0
    elif not is_gross:
        state.offsets[k] += sign * LARGE * usual / LEVEL_SPAN


@inlined
def _average(means: Array, which: int, value: float, span: int) -> None:
    means[which, 0] = min(means[which, 0] + 1, span)
    means[which, 1] += (value - means[which, 1]) / means[which, 0]


@inlined
def _earlier_cycles(
    clock: Clock,
    x: Array,
    row: int,
    period: float,
    state: np.record,
    shift: float,
    cycles: Array,
) -> None:
    for k in range(N_CYCLES):
        found = _cycle_row(clock, row, (k + 1) * period + shift, state)
        cycles[k] = x[found] if found >= 0 else np.nan


@inlined
def _cycle_row(clock: Clock, row: int, lag: float, state: np.record) -> int:
    if clock.times[row] - lag < state.clock_changed:
        lag += state.clock_shift
    return row_before(clock, row, lag)


@inlined
def _moved(
    cycles: Array, n_cycles: int, state: np.record, near: float, ordered: Array
) -> tuple[float, float, int]:
    """Return the median, spread and number of the cycles, moved to the present level."""
    n = 0
    for k in range(n_cycles):
        if state.n_averaged[k]:
            n = _insert(ordered, n, cycles[k] + state.offsets[k])
    n_outer = int(n > 3)
    spread = (ordered[n - 1 - n_outer] - ordered[n_outer]) / 2 if n else 0.0
    return _median(ordered, n, near), spread, n


@kernel
def _early_or_late(
    clock: Clock,
    x: Array,
    row: int,
    period: float,
    state: np.record,
    near: float,
    ordered: Array,
) -> float:
    """Return a value like the row's that most cycles had a little earlier or later.

    A machine starts a few minutes late, or a job takes longer. What has always been
    punctual is held to its time, and gets NaN.
    """
    n, n_cycles, least, most = 0, 0, np.inf, -np.inf
    for k in range(N_CYCLES):
        then = _cycle_row(clock, row, (k + 1) * period, state)
        n_cycles += then >= 0
        reach = int(min(LEEWAY / clock.step, row - 1 - then))
        for i in range(2 * reach + 1 if then >= 0 else 0):
            steps, side = (i + 1) // 2, 1 if i % 2 else -1
            at = max(then + side * steps, 0)
            # A brief peak that is far off its time may be one of many stray faults.
            beyond = min(max(at + side * (steps // 3), 0), row - 1)
            if abs(x[at] - x[row]) <= near and abs(x[beyond] - x[row]) <= near:
                n = _insert(ordered, n, x[at])
                least, most = min(least, steps), max(most, steps)
                break
    is_loose = n >= n_cycles - 1 and least < most
    return _median(ordered, n, x[row]) if is_loose else np.nan


@kernel
def _watch_clock(
    clock: Clock, x: Array, row: int, period: float, state: np.record, unit: float
) -> None:
    """Move the earlier cycles by an hour, once that gives far better forecasts.

    Times may be in UTC while people follow the local clock, or the reverse.
    """
    (cycles, ordered), misses = np.empty((2, N_CYCLES)), np.empty(3)
    for side in -1, 0, 1:
        _earlier_cycles(clock, x, row, period, state, side * HOUR, cycles)
        misses[side] = abs(x[row] - _moved(cycles, N_CYCLES, state, x[row], ordered)[0])
    time, evidence = clock.times[row], state.clock_evidence
    for side in -1, 1:
        evidence[side] = np.fmax(
            evidence[side] + (misses[0] - 3 * misses[side]) / unit, 0
        )
        if evidence[side] > GROSS:
            is_undone = (
                time - state.clock_changed < WEEK and state.clock_shift == -side * HOUR
            )
            state.clock_shift = 0 if is_undone else side * HOUR
            state.clock_lag += side * HOUR
            state.clock_changed, evidence[:] = time, 0
            return


@inlined
def _insert(ordered: Array, n: int, value: float) -> int:
    """Put a value among ``n`` in rising order, unless it is NaN. Return their number."""
    if np.isnan(value):
        return n
    for k in range(n):  # Without branches, which would be guessed wrong.
        ordered[k], value = min(ordered[k], value), max(ordered[k], value)
    ordered[n] = value
    return n + 1


@inlined
def _median(ordered: Array, n: int, near: float) -> float:
    if n == 0:
        return np.nan
    low, high = ordered[(n - 1) // 2], ordered[n // 2]
    if np.isnan(near):
        return (low + high) / 2
    return low if near - low < high - near else high
