"""What is known about one series after some rows, and how further rows move it on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel
from skoutlier._series.agreement import fit_regressions, predict_column
from skoutlier._series.calendar_columns import N_MEANINGS, match_calendar
from skoutlier._series.incidents import INCIDENT, report_once
from skoutlier._series.peaks import MEMORY, PEAKS, resolution, score_signals
from skoutlier._series.seasons import (
    N_CYCLES,
    Clock,
    choose_period,
    usual_step,
)
from skoutlier._series.signals import (
    DISAGREEMENT,
    JUMP,
    LEVEL,
    N_SIGNALS,
    TRACKER,
    VALUE,
    compute_signals,
)

#: Seasons and regressions are chosen again whenever a series has grown by a third, but
#: at least this often and first after this many rows.
_LONGEST_WAIT, _FIRST_REVIEW = 1024, 32

#: The fields of a judgement, for each column and row.
OWN, JOINT, OF_JUMP, SUDDEN = range(4)  # The scores that report_once takes.
SIGNAL, OBSERVED, CENTRE, LOW, HIGH = range(4, 9)  # The signal that gives the reason.
FORECAST, BAND_LOW, BAND_HIGH = range(9, 12)
N_FIELDS = 12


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


@dataclass
class State:
    """A series after some rows. ``advance`` makes a new one, and leaves this as it is."""

    threshold: float
    is_dated: bool
    #: The latest rows, in order of time.
    history: Readings
    n_rows: int
    next_review: int
    step: float
    #: Scores are divided by this: among many columns, one goes further by chance.
    margin: float
    #: The meanings, such as the month, that all of a column's values have fitted so far.
    calendar: Array
    periods: Array
    resolutions: Array
    regressions: Array
    trackers: Array
    levels: Array
    pasts: Array
    incidents: Array

    @classmethod
    def new(cls, n_columns: int, threshold: float, is_dated: bool) -> "State":
        """Return the state before the first row."""
        return cls(
            threshold,
            is_dated,
            history=Readings(np.empty(0), np.empty(0), np.empty((n_columns, 0))),
            n_rows=0,
            next_review=_FIRST_REVIEW,
            step=np.inf,
            margin=_margin(n_columns),
            calendar=np.ones((n_columns, N_MEANINGS), bool),
            periods=np.zeros(n_columns),
            resolutions=np.zeros(n_columns),
            regressions=np.full((n_columns, n_columns + 1), np.nan),
            trackers=np.zeros((n_columns, 1), TRACKER),
            levels=np.zeros((n_columns, 1 + N_CYCLES), LEVEL),
            pasts=np.zeros((n_columns, N_SIGNALS), PEAKS),
            incidents=np.zeros(n_columns + 1, INCIDENT),
        )

    def blank(self) -> "State":
        """Return the state before the first row of a series like this one."""
        return State.new(len(self.periods), self.threshold, self.is_dated)

    @property
    def latest_time(self) -> float:
        """The time of the last row."""
        return self.history.times[-1] if self.n_rows else -np.inf

    def advance(
        self, rows: Readings, details: list[Array] | None = None
    ) -> tuple["State", Array, Array]:
        """Return the state after some rows, their scores, and the columns to blame.

        Judgements of consecutive rows are appended to ``details``. Reviews fall on fixed
        counts of rows, so nothing depends on how the rows are cut into batches.
        """
        arrays = {
            k: v.copy() for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        state = replace(self, **cast(Any, arrays))
        n_rows, start = len(rows.times), 0
        scores, blamed = np.empty(n_rows), np.empty(n_rows, int)
        while start < n_rows:
            part = slice(start, start + state.next_review - state.n_rows)
            judged = state._judge(rows.take(part))
            scores[part], blamed[part] = report_once(
                judged[:SIGNAL], state.threshold, state.incidents
            )
            if details is not None:
                details.append(judged)
            if state.n_rows == state.next_review:
                state._review()
            start = part.stop
        return state, scores, blamed

    def _judge(self, rows: Readings) -> Array:
        earlier, self.history = self.history, self.history.join(rows)
        judged = np.empty((N_FIELDS, *rows.values.shape))
        for j, x in enumerate(rows.values):
            judged[:, j] = self._judge_column(j, len(x))
            if self.calendar[j].any():
                # A column raises no alarm for as long as it only restates the time.
                previous = earlier.values[j, -1] if self.n_rows else np.nan
                fits = match_calendar(rows.times + rows.utc_offsets, x, previous)
                fits[1:] &= self.is_dated
                fits = np.logical_and.accumulate(fits, 1) & self.calendar[j, :, None]
                judged[:SIGNAL, j, fits.any(axis=0)] = 0
                self.calendar[j] = fits[:, -1]
        self.n_rows += len(rows.times)
        return judged

    def _judge_column(self, j: int, n_rows: int) -> Array:
        """Judge the last rows of the history in one column."""
        times, utc_offsets, values = self.history
        start = len(times) - n_rows
        signals, centres, units = compute_signals(
            Clock(times, utc_offsets, self.step),
            values[j],
            predict_column(self.regressions[j], values, start, len(times)),
            self.periods[j],
            self.trackers[j],
            self.levels[j],
        )
        scores, usual = score_signals(
            signals, self.pasts[j], self.resolutions[j], self.margin
        )
        return _summarise(signals, centres, units, scores, usual, self.threshold)

    def _review(self) -> None:
        self.next_review += min(self.n_rows // 3, _LONGEST_WAIT)
        self.history = self.history.take(slice(-MEMORY, None))
        times, utc_offsets, values = self.history
        values = np.where(self.calendar.any(axis=1, keepdims=True), np.nan, values)
        self.step = usual_step(times)
        self.resolutions = np.array([resolution(x) for x in values])
        if len(values) > 1:
            varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
            self.margin = _margin(varies.sum())
            self.regressions = fit_regressions(values)
        clock = Clock(times, utc_offsets, self.step)
        for j, x in enumerate(values):
            period = choose_period(clock, x, self.periods[j], self.is_dated)
            if period != self.periods[j]:
                # The signals now have other peaks, so they are learnt anew.
                self.periods[j] = period
                self.trackers[j] = self.levels[j] = self.pasts[j] = 0
                self._judge_column(j, len(times))


def _margin(n_columns: int) -> float:
    return float(max(1, n_columns / 3) ** 0.15)


@kernel
def _summarise(
    signals: Array,
    centres: Array,
    units: Array,
    scores: Array,
    usual: Array,
    threshold: float,
) -> Array:
    """Return the fields of a judgement, for some rows of one column."""
    judged = np.zeros((N_FIELDS, len(signals)))
    for i in range(len(signals)):
        s = 0
        for other in range(N_SIGNALS):
            field = OWN if other < DISAGREEMENT else JOINT
            judged[field, i] = max(judged[field, i], scores[i, other])
            if other == VALUE:
                judged[SUDDEN, i] = judged[OWN, i]
            if scores[i, s] <= threshold and scores[i, other] > scores[i, s]:
                s = other
        judged[OF_JUMP, i] = scores[i, JUMP]
        judged[SIGNAL, i], judged[CENTRE, i] = s, centres[i, s]
        judged[OBSERVED, i], judged[FORECAST, i] = signals[i, s], centres[i, JUMP]
        if np.isnan(signals[i, VALUE]):
            judged[FORECAST, i] = np.nan
        for end in range(2):
            judged[LOW + end, i] = centres[i, s] + units[i, s] * usual[i, s, end]
            band = centres[i, JUMP] + units[i, JUMP] * usual[i, JUMP, end]
            judged[BAND_LOW + end, i] = band
    return judged
