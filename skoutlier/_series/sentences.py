"""Saying what is wrong at one row of a series."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._findings.words import format_number
from skoutlier._series import signals, state
from skoutlier._series.series import Series
from skoutlier._series.state import Readings
from skoutlier._tables.dates import DAY

#: So many later rows tell a spike from a new level or from new unrest.
_AFTERMATH = 12


def describe(
    name: Any, series: Series, judged: Array, column: int, row: int
) -> tuple[float, str]:
    """Return the expected value and a sentence, for one value of the latest batch.

    ``judged`` is its column's judgement. Unlike the score, the sentence may tell what
    the batch's later rows show.
    """
    rows, is_dated = series.batch, series.after.is_dated
    values, when = rows.values[column], _moment(rows, row, is_dated)
    signal, centre = int(judged[state.SIGNAL, row]), judged[state.CENTRE, row]
    low, high, forecast = judged[[state.LOW, state.HIGH, state.FORECAST], row]
    if np.isnan(values[row]):
        return np.nan, f"{name} is missing{when}"
    write = _writer(values[row], low, high)
    stated = f"{name} is {write(values[row])}{when}"
    if flat := _flat_stretch(series, judged, column, row):
        return np.nan, f"{name} is {write(values[row])}, flat for {flat}"
    if np.isnan(low):
        return forecast, f"{stated}, too early in its series to be judged"
    is_mean = signals.SPANS[signal] > 1
    ends = (low, high) if is_mean else _possible(low, high, series, column)
    usual, size = _span(ends[0], ends[1], write), judged[state.OBSERVED, row]
    lately = f"over about {signals.SPANS[signal]} rows"
    if signal == signals.DISAGREEMENT:
        return centre, f"{stated}, where the other columns suggest {usual}"
    if signal in (signals.SEASONAL, signals.JUMP, signals.VALUE):
        # A forecast that lags behind a trend lies outside its own usual range.
        is_central = signal != signals.VALUE and low <= centre <= high
        expected = centre if is_central else (low + high) / 2
        after = _aftermath(series, judged, column, row, expected)
        return expected, f"{stated}, where {usual} is usual{after}"
    if signal == signals.SPREAD:
        size, low, high = size**2, low**2, high**2
    write = _writer(size, low, high)
    if signal == signals.SPREAD:
        changes = f"{lately} it varies by {write(size)} a row"
        return (
            forecast,
            f"{stated}; {changes}, where {_span(low, high, write)} is usual",
        )
    norm = "its usual level"
    if signal == signals.LONG_DISAGREEMENT:
        norm = "what the other columns suggest"
    side = f"{write(abs(size))} {'above' if size > 0 else 'below'}"
    return values[row] - size, f"{stated}; {lately} it has been {side} {norm}"


def _possible(low: float, high: float, series: Series, column: int) -> Array:
    """Keep a range to whole numbers, or from below 0, if the column's values are so."""
    seen = series.remembered.values[column]
    ends = np.array([low, high])
    if not (seen < 0).any():
        ends = ends.clip(0)
    return ends if (seen % 1 > 0).any() else ends.round()


def _span(low: float, high: float, write: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([write(low), write(high)]))


def _writer(*values: float) -> Callable[[float], str]:
    """Return a way to write numbers with enough digits to tell these apart."""
    spread = np.nanmax(values) - np.nanmin(values)
    size = np.nanmax(np.abs(values))
    n_digits = 3 + int(np.log10(size / spread) + 0.5) if spread else 6
    return lambda value: format_number(value, n_digits)


def _flat_stretch(series: Series, judged: Array, column: int, row: int) -> str | None:
    """Say how long the run of equal values around a row is, if it is too long."""
    _, rows, after = series
    run = _run_around(rows.values[column], row)
    is_flat = judged[state.SIGNAL, run] == signals.FLAT
    if not (is_flat & (judged[state.OWN, run] > after.threshold)).any():
        return None
    # The run may have begun in an earlier batch.
    rows, n_later = series.remembered, len(rows.times) - row
    run = _run_around(rows.values[column], len(rows.times) - n_later)
    if not after.is_dated:
        return f"{len(run):,} rows"
    seconds = rows.times[run[-1]] - rows.times[run[0]] + after.step
    return f"{_duration(seconds)}, starting{_moment(rows, run[0], True)}"


def _run_around(values: Array, row: int) -> Array:
    known = np.flatnonzero(~np.isnan(values))
    runs = np.cumsum(np.diff(values[known], prepend=np.nan) != 0)
    return known[runs == runs[known.searchsorted(row)]]


def _aftermath(
    series: Series, judged: Array, column: int, row: int, expected: float
) -> str:
    """Say whether the next rows keep the jump, or swing."""
    (times, _, values), period = series.batch, series.after.periods[column]
    later = slice(row + 1, row + 1 + _AFTERMATH)
    following, jump = values[column, later], values[column, row] - expected
    # The season or the trend would have moved them as it did some time before.
    span = (_AFTERMATH + 1) * series.after.step
    lag = np.ceil(span / period) * period if period else span
    known = series.remembered
    past = np.interp(times[row : later.stop] - lag, known.times, known.values[column])
    offsets = (following - expected - (past[1:] - past[0])) * np.sign(jump)
    if np.count_nonzero(offsets > abs(jump) / 2) >= 0.75 * _AFTERMATH:
        size = format_number(np.nanmedian(offsets), 2)
        return f", and then stays about {size} too {'high' if jump > 0 else 'low'}"
    n_below = np.count_nonzero(following < judged[state.BAND_LOW, later])
    n_above = np.count_nonzero(following > judged[state.BAND_HIGH, later])
    swings = min(n_below, n_above) >= _AFTERMATH // 4
    return ", and then keeps swinging" if swings else ""


def _moment(rows: Readings, row: int, is_dated: bool) -> str:
    if not is_dated:
        return ""
    local = rows.times[row] + rows.utc_offsets[row]
    moment = pd.Timestamp(np.datetime64(round(local), "s"))
    day = f"on {moment.day_name()} {moment.date()}"
    near = slice(max(row - 1, 0), row + 2)
    if not ((rows.times[near] + rows.utc_offsets[near]) % DAY).any():
        return f" {day}"
    return f" at {moment.time().isoformat().removesuffix(':00')} {day}"


def _duration(seconds: float) -> str:
    for unit, size, fewest in ("days", DAY, 5), ("hours", 3600, 2), ("minutes", 60, 2):
        if seconds >= fewest * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{format_number(seconds, 3)} seconds"
