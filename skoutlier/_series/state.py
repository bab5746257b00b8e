"""What is known about one series after some rows, and how further rows move it on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from skoutlier._core.robust import quantiles
from skoutlier._core.types import Array
from skoutlier._series import signals
from skoutlier._series.calendar_columns import MARK, N_MEANINGS, match_calendar
from skoutlier._series.clock import Clock, usual_step
from skoutlier._series.forecast import EXPECTED, FORECASTER, SEASONAL, forecast
from skoutlier._series.incidents import CHANNEL, muted, report_once
from skoutlier._series.neighbor_signals import NeighborSignals
from skoutlier._series.peaks import PEAKS, score_signals, score_sizes, size_rule
from skoutlier._series.seasons import CALENDAR, choose_periods, repeating_lags
from skoutlier._series.signals import (
    BURST,
    DEVIATION,
    JUMP,
    N_SIGNALS,
    REVERSAL,
    TRACKER,
)
from skoutlier._series.special_days import correct_forecasts, precedent_lags
from skoutlier._tables.dates import DAY

#: The rows that a series remembers: two weeks of minutes, or over two years of hours.
MEMORY = 20_480
#: Seasons and neighbours are chosen again whenever a series has grown by a third, but at
#: least this often, and first after this many rows.
_LONGEST_WAIT, FIRST_REVIEW = 4096, 32
#: A column whose season has changed learns its limits again from this many rows.
_N_RELEARNT = 8192
# The incident suites of benchmarks.time_series chose the next three.
#: Rows that come more often than every so many seconds would raise more false alarms in a
#: day. So limits grow with the cube root of their rate, up to this many times as often.
_BUSY_STEP, _MOST_OFTEN = 300, 5
#: A waveform is judged by its shapes. Forecasts mistime its edges, and get this margin.
_WAVEFORM_MARGIN = 4.0
#: Among three columns or more, one always goes far. Their ratios are divided by this many
#: times the square of the highest one's usual peak.
_CROWD = 3.0
#: So many values are judged at once, which keeps their signals in the cache.
_CHUNK = 2**15


class Readings(NamedTuple):
    """Rows of a series. The last axis of each array runs over the rows."""

    times: Array
    utc_offsets: Array
    values: Array

    def take(self, rows: Any) -> "Readings":
        """Return some rows."""
        return Readings(*(np.ascontiguousarray(array[..., rows]) for array in self))

    def join(self, later: "Readings") -> "Readings":
        """Return these rows followed by others."""
        return Readings(*(np.hstack(pair) for pair in zip(self, later, strict=True)))


class Details(NamedTuple):
    """How each value was judged. The shapes are (n_columns, n_rows)."""

    #: The signal that gives the reason, its ratio and its size.
    signal: Array
    ratio: Array
    size: Array
    #: What that signal expected, and its usual range.
    centre: Array
    low: Array
    high: Array
    #: The value less the seasonal forecast.
    error: Array
    #: The best forecast, and its usual range.
    forecast: Array
    band_low: Array
    band_high: Array
    #: The incident that the value is part of, or 0.
    incident: Array


@dataclass
class State:
    """A series after some rows. ``advance`` makes a new one, and leaves this as it is."""

    threshold: float
    is_dated: bool
    #: The latest rows in order of time, the errors of their first season's forecasts, and
    #: whether they were part of no incident.
    history: Readings
    errors: Array
    is_usual: Array
    #: The rows up to the first review, less the values that restate the time.
    opening: Readings
    n_rows: int
    next_review: int
    step: float
    #: The meanings, such as the month, that all of a column's values have fitted so far.
    calendar: Array
    #: For a column that marks days, the value of an unmarked day. For others, NaN.
    unmarked: Array
    #: For each column, a season, and another for what the first leaves. 0 is none.
    periods: Array
    #: For each column, the values beyond which a forecast is of a rare peak.
    bounds: Array
    forecasters: Array
    trackers: Array
    rules: Array
    pasts: Array
    neighbors: NeighborSignals
    #: The past of the highest ratio among all columns.
    crowd: Array
    channels: Array

    @classmethod
    def new(cls, n_columns: int, threshold: float, is_dated: bool) -> "State":
        """Return the state before the first row."""
        no_rows = Readings(np.empty(0), np.empty(0), np.empty((n_columns, 0)))
        return cls(
            threshold,
            is_dated,
            history=no_rows,
            opening=no_rows,
            errors=np.empty((n_columns, 0)),
            is_usual=np.empty(0, bool),
            n_rows=0,
            next_review=FIRST_REVIEW,
            step=np.inf,
            calendar=np.ones((n_columns, N_MEANINGS), bool),
            unmarked=np.full(n_columns, np.nan),
            periods=np.zeros((2, n_columns)),
            bounds=np.full((2, n_columns, 1), np.nan),
            forecasters=np.zeros((2, n_columns), FORECASTER),
            trackers=np.zeros(n_columns, TRACKER),
            rules=signals.signal_rules(*np.zeros((2, n_columns)), np.ones(n_columns)),
            pasts=np.zeros((n_columns, N_SIGNALS), PEAKS),
            neighbors=NeighborSignals.new(n_columns),
            crowd=np.zeros((1, 1), PEAKS),
            channels=np.zeros(n_columns + 1, CHANNEL),
        )

    def blank(self) -> "State":
        """Return the state before the first row of a series like this one."""
        return State.new(len(self.trackers), self.threshold, self.is_dated)

    @property
    def latest_time(self) -> float:
        """The time of the last row."""
        return self.history.times[-1] if self.n_rows else -np.inf

    def advance(
        self, rows: Readings, details: list[Details] | None = None
    ) -> tuple["State", Array]:
        """Return the state after some rows, and their scores.

        Details of consecutive rows are appended to ``details``. Reviews fall on fixed
        counts of rows, so nothing depends on how the rows are cut into batches.
        """
        arrays = {
            name: value.copy()
            for name, value in vars(self).items()
            if hasattr(value, "copy") and name != "errors"
        }
        state = replace(self, **cast(Any, arrays))
        scores, start = np.empty(len(rows.times)), 0
        while start < len(scores):
            part = slice(start, start + state.next_review - state.n_rows)
            scores[part] = state._judge(rows.take(part), details)
            if state.n_rows == state.next_review:
                state._review()
            start = part.stop
        return state, scores

    def _judge(self, rows: Readings, details: list[Details] | None) -> Array:
        first, self.history = len(self.history.times), self.history.join(rows)
        self.errors = np.hstack([self.errors, rows.values])
        # The last channel is that of the neighbours.
        ratios, jumps, deviations, bursts = np.full(
            (4, len(self.channels), len(rows.times)), -np.inf
        )
        ordinary, parts = rows.values.copy(), []  # type: ignore[var-annotated]
        precedents = self._precedents(first)
        n_together = max(1, _CHUNK // len(rows.times))
        for j in range(0, len(rows.values), n_together):
            some = slice(j, min(j + n_together, len(rows.values)))
            judged, is_rare = self._judge_columns(
                some, first, precedents, None if details is None else parts
            )
            ratios[some], jumps[some] = judged.max(axis=1), judged[:, JUMP]
            deviations[some], bursts[some] = judged[:, DEVIATION], judged[:, BURST]
            ordinary[some][is_rare] = np.nan
        is_calendar = self._follow_calendar(first)
        for array in ratios, jumps, deviations, bursts:
            array[:-1][is_calendar] = -np.inf
        if self.n_rows < FIRST_REVIEW:
            values = np.where(is_calendar, np.nan, rows.values)
            self.opening = self.opening.join(rows._replace(values=values))
        together = self.neighbors.judge(ordinary, self.history.values, self.n_rows)
        ratios[-1] = together.max(axis=0, initial=-np.inf)
        allowances = np.full(ratios.shape, self.threshold)
        allowances[:-1] *= self._allow_for_crowd(ratios[:-1].max(axis=0))
        ratios, jumps, deviations = (
            ratios / allowances,
            jumps / allowances,
            deviations / allowances,
        )
        alarms, incidents = report_once(
            ratios, jumps, deviations, rows.times, self.n_rows, self.channels
        )
        # Neighbours choose the rows that they learn, once they can judge.
        highest = np.where(np.isinf(ratios[-1]), ratios.max(axis=0), ratios[-1])
        self.is_usual = np.append(self.is_usual, highest <= 1)
        self.n_rows += len(rows.times)
        if details is not None:
            found = Details(*np.concatenate(parts, axis=1), incidents[:-1])
            found.ratio[:] = ratios[:-1]
            found.band_low[is_calendar] = found.band_high[is_calendar] = np.nan
            self.neighbors.blame(
                found, together / self.threshold, incidents[-1], ordinary
            )
            details.append(found)
        # What has lasted for a few rows ranks above a lone value that goes as far.
        ratios[:-1] = (ratios[:-1] + np.maximum(bursts[:-1] / allowances[:-1], -1)) / 2
        return self.threshold * np.where(alarms, alarms, muted(ratios.max(axis=0)))

    def _precedents(self, first: int) -> tuple[Array, Array] | None:
        """Find the earlier days that are like those from a row on, if there can be any."""
        times, utc_offsets, values = self.history
        if not self.is_dated or self.step > 1.5 * DAY:
            return None
        markers = np.flatnonzero(~np.isnan(self.unmarked))[:60]
        is_marked = values[markers] == 1 - self.unmarked[markers, None]
        marks = 2 ** np.arange(len(markers)) @ is_marked
        if times[-1] - times[0] < 50 * DAY and not marks.any():
            return None
        days = ((times + utc_offsets) // DAY).astype(int)
        return precedent_lags(days, marks, first)

    def _judge_columns(
        self,
        some: slice,
        first: int,
        precedents: tuple[Array, Array] | None,
        details: list[Array] | None = None,
    ) -> tuple[Array, Array]:
        """Return the ratios of each signal from a row on, and mark the rare peaks."""
        clock, values = self._clock(), self.history.values[some]
        rows, errors = np.arange(first, len(clock.times)), self.errors[some]
        new, periods = values[:, first:].copy(), self.periods[:, some]
        forecasters = self.forecasters[:, some]
        fields = forecast(clock, values, rows, periods[0], forecasters[0], False)
        errors[:, first:] = new - fields[EXPECTED]
        for j in np.flatnonzero(periods[1]):
            one = slice(j, j + 1)
            second = forecast(
                clock, errors[one], rows, periods[1, one], forecasters[1, one], False
            )
            fields[EXPECTED, j] += np.nan_to_num(second[EXPECTED, 0])
            fields[SEASONAL, j] += np.nan_to_num(second[SEASONAL, 0])
        low, high = self.bounds[:, some]
        is_rare = (fields[SEASONAL] < low) | (fields[SEASONAL] > high)
        if precedents:
            is_rare |= correct_forecasts(clock, values, errors, *precedents, fields)
        sizes, runs, centres, units = signals.compute_signals(
            new, fields, is_rare, self.trackers[some]
        )
        usual = np.full((2 * (details is not None), *sizes.shape), np.nan)
        ratios = score_signals(
            sizes, new, runs, self.rules[some], self.pasts[some], usual
        )
        ratios[:, REVERSAL] = np.fmax(sizes[:, REVERSAL], -np.inf)
        if details is not None:
            error = new - fields[EXPECTED]
            details.append(
                signals.summarise(
                    ratios / self.threshold, sizes, centres, units, usual, error
                )
            )
        return ratios, is_rare

    def _follow_calendar(self, first: int) -> Array:
        """Mark the values of columns that have so far only restated the time."""
        times, utc_offsets, values = self.history
        fits = np.zeros((len(values), len(times) - first), bool)
        rows = np.arange(first - 1, len(times)).clip(0)
        self.calendar[:, MARK:] &= self.is_dated
        self.calendar[:, MARK] &= len(values) > 1
        for j in np.flatnonzero(self.calendar.any(axis=1)):
            x = np.where(np.arange(first - 1, len(times)) < 0, np.nan, values[j, rows])
            found = match_calendar(times[rows] + utc_offsets[rows], x, self.calendar[j])
            fits[j], self.calendar[j] = found.any(axis=0), found[:, -1]
        return fits

    def _allow_for_crowd(self, highest: Array) -> Array:
        """Return what each row's ratios are divided by, as some column always goes far."""
        if len(self.trackers) < 3:
            return np.ones(len(highest))
        signal = np.where(np.isinf(highest), np.nan, highest)[None]
        usual = np.full((2, 1, *signal.shape), np.nan)
        score_sizes(signal, _CROWD_RULE, self.crowd, usual)
        return np.fmax(_CROWD * np.maximum(usual[1, 0, 0], 0) ** 2, 1)

    def _clock(self) -> Clock:
        return Clock(self.history.times, self.history.utc_offsets, self.step)

    def _review(self) -> None:
        """Forget the oldest rows, and choose what depends on all the others."""
        self.next_review += min(self.n_rows // 3, _LONGEST_WAIT)
        self.history = self.history.take(slice(-MEMORY, None))
        self.errors = np.ascontiguousarray(self.errors[:, -MEMORY:])
        self.is_usual = self.is_usual[-MEMORY:]
        self.step = usual_step(self.history.times)
        values = self.history.values
        sample = np.sort(values[:, :: len(self.is_usual) // 1024 | 1], axis=1)
        low, middle, high = quantiles(sample, [0.02, 0.5, 0.98])
        self.unmarked = np.where(self.calendar[:, MARK], middle, np.nan)
        if self.calendar.any():
            values = np.where(self.calendar.any(axis=1, keepdims=True), np.nan, values)
        misfits = self._choose_seasons(values)
        # The calendar tells when a rare peak or a shape is due, and neighbours cannot.
        is_timed = np.isin(self.periods[0], CALENDAR) & self.is_dated
        bounds = np.array([low - (high - low) / 2, high + (high - low) / 2])
        self.bounds = np.where(self.periods[0] > 0, bounds, np.nan)[..., None]
        self.neighbors.review(values, self.is_usual, np.where(is_timed, 1, misfits))
        often = _BUSY_STEP / self.step if self.is_dated else 1
        margins = np.full(len(values), np.clip(often, 1, _MOST_OFTEN) ** (1 / 3))
        margins[self.neighbors.waveforms()] = _WAVEFORM_MARGIN
        negligible = np.nan_to_num(1e-6 * (high - low) + 1e-12 * abs(middle))
        self.rules = signals.signal_rules(
            signals.resolutions(values), negligible, margins
        )

    def _choose_seasons(self, values: Array) -> Array:
        """Choose both seasons again, and return how badly each column repeats."""
        clock, (first, second) = self._clock(), self.periods.copy()
        lags, misfits = repeating_lags(clock, values)
        self.periods[0] = choose_periods(clock, values, first, lags, self.is_dated)
        is_kept = (self.periods[0] == first) & (first > 0)
        self.periods[1] = 0
        if is_kept.any():
            errors = self.errors[is_kept]
            lags = repeating_lags(clock, errors)[0]
            self.periods[1, is_kept] = choose_periods(
                clock, errors, second[is_kept], lags, self.is_dated
            )
        changed = np.flatnonzero((self.periods != [first, second]).any(axis=0))
        start = max(0, len(clock.times) - _N_RELEARNT)
        precedents = self._precedents(start) if len(changed) else None
        for j in changed:
            self.forecasters[:, j] = self.trackers[j] = self.pasts[j] = 0
            self.errors[j] = np.nan
            self._judge_columns(slice(j, j + 1), start, precedents)
        return misfits


_CROWD_RULE = size_rule(1, _CROWD, True, 0.5)
