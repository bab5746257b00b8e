"""What is known about one series after some rows, and how further rows move it on."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from skoutlier._core.types import Array
from skoutlier._series import allowances
from skoutlier._series.calendar_columns import CalendarColumns
from skoutlier._series.clock import Clock, usual_step
from skoutlier._series.columns import Columns
from skoutlier._series.incidents import CHANNEL, muted, report_once
from skoutlier._series.neighbor_signals import NeighborSignals
from skoutlier._series.peaks import PEAKS
from skoutlier._series.readings import Details, Readings
from skoutlier._series.seasons import CALENDAR
from skoutlier._series.special_days import Precedents, find_precedents

#: The rows that a series remembers: two weeks of minutes, or over two years of hours.
MEMORY = 20_480
#: Seasons and neighbours are chosen again whenever a series has grown by a third, but at
#: least this often, and first after this many rows.
_LONGEST_WAIT, FIRST_REVIEW = 4096, 32
#: A column whose season has changed learns its limits again from this many rows.
_N_RELEARNT = 8192


@dataclass
class State:
    """A series after some rows. ``advance`` makes a new one, and leaves this as it is."""

    threshold: float
    is_dated: bool
    n_rows: int
    next_review: int
    #: The latest rows in order of time, the usual time between them, and whether each may
    #: serve as a neighbour.
    history: Readings
    step: float
    is_usual: Array
    #: The rows up to the first review, less the values that restate the time.
    opening: Readings
    calendar: CalendarColumns
    columns: Columns
    neighbors: NeighborSignals
    #: Each column's allowance, and the past of the highest ratio among the columns.
    allowances: Array
    crowd: Array
    #: Each column's highest ratio since the last review, and the most that the crowd may
    #: allow it until the next.
    records: Array
    ceilings: Array
    #: The open incident of each column, and then that of the neighbours.
    channels: Array

    @classmethod
    def new(cls, n_columns: int, threshold: float, is_dated: bool) -> "State":
        """Return the state before the first row."""
        no_rows = Readings(np.empty(0), np.empty(0), np.empty((n_columns, 0)))
        return cls(
            threshold,
            is_dated,
            n_rows=0,
            next_review=FIRST_REVIEW,
            history=no_rows,
            step=np.inf,
            is_usual=np.empty(0, bool),
            opening=no_rows,
            calendar=CalendarColumns.new(n_columns, is_dated),
            columns=Columns.new(n_columns, is_dated),
            neighbors=NeighborSignals.new(n_columns),
            allowances=np.ones(n_columns),
            crowd=np.zeros((1, 1), PEAKS),
            records=np.zeros(n_columns),
            ceilings=allowances.ceilings(np.zeros(n_columns)),
            channels=np.zeros(n_columns + 1, CHANNEL),
        )

    def blank(self) -> "State":
        """Return the state before the first row of a series like this one."""
        return State.new(len(self.allowances), self.threshold, self.is_dated)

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
        parts = {k: v.copy() for k, v in vars(self).items() if hasattr(v, "copy")}
        state = replace(self, **cast(Any, parts))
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
        values = self.history.values
        fields: list[Array] = []
        raw, is_rare = self.columns.judge(
            self._clock,
            values,
            self._precedents(first),
            None if details is None else fields,
        )
        is_calendar = self.calendar.follow(self.history, first)
        if self.n_rows < FIRST_REVIEW:
            # The first value of any column could be a row's number.
            is_lent = ~is_calendar | (self.n_rows + np.arange(len(rows.times)) == 0)
            lent = rows._replace(values=np.where(is_lent, rows.values, np.nan))
            self.opening = self.opening.join(lent)
        own = np.where(is_calendar, -np.inf, raw)
        own_highest, crowd = own[0], allowances.for_crowd(own[0], self.crowd)
        self.records = np.maximum(self.records, own_highest.max(axis=1))
        crowd = np.minimum(crowd, self.ceilings.max())
        allowed = np.minimum(crowd, self.ceilings[:, None])
        allowed = np.maximum(allowed, self.allowances[:, None])
        highest, deviations, jumps, bursts = (
            allowances.lowered(own, allowed) / self.threshold
        )
        ordinary = np.where(is_rare, np.nan, rows.values)
        together = (
            self.neighbors.judge(ordinary, values, self.n_rows, crowd) / self.threshold
        )
        joint = together.max(axis=0)
        alarms, incidents = report_once(
            np.vstack([highest, joint]),
            jumps,
            deviations,
            rows.times,
            self.n_rows,
            self.channels,
        )
        # Neighbours choose the rows that they learn, once they can judge.
        is_usual = np.where(np.isinf(joint), highest.max(axis=0), joint) <= 1
        self.is_usual = np.append(self.is_usual, is_usual)
        self.n_rows += len(rows.times)
        if details is not None:
            summary = np.concatenate(fields, axis=1)
            found = Details(highest.copy(), incidents[:-1], *summary)
            found.band_low[is_calendar] = found.band_high[is_calendar] = np.nan
            self.neighbors.blame(found, own_highest, together, incidents[-1], ordinary)
            details.append(found)
        # What has lasted for a few rows ranks above a lone value that goes as far.
        ranks = np.maximum((highest + np.maximum(bursts, -1)).max(axis=0) / 2, joint)
        return self.threshold * np.where(alarms, alarms, muted(ranks))

    def _review(self) -> None:
        """Forget the oldest rows, and choose what depends on all the others."""
        self.next_review += min(self.n_rows // 3, _LONGEST_WAIT)
        self.history = self.history.take(slice(-MEMORY, None))
        self.is_usual, self.step = (
            self.is_usual[-MEMORY:],
            usual_step(self.history.times),
        )
        values = self.calendar.review(self.history.values)
        changed, misfits = self.columns.review(self._clock, values, self.is_dated)
        first = max(0, values.shape[1] - _N_RELEARNT)
        precedents = self._precedents(first) if len(changed) else None
        for j in changed:
            self.columns.learn_again(
                j, self._clock, self.history.values, first, precedents
            )
        # The calendar tells when a shape is due, which neighbours cannot.
        is_timed = np.isin(self.columns.periods[0], CALENDAR) & self.is_dated
        self.neighbors.review(values, self.is_usual, np.where(is_timed, 1, misfits))
        self.ceilings, self.records[:] = allowances.ceilings(self.records), 0
        self.allowances[:] = allowances.for_clock(self._clock) if self.is_dated else 1
        if not self.is_dated or self.step < allowances.WAVEFORM_STEP:
            waveforms = self.neighbors.waveforms(self.columns.errors[0])
            self.allowances[waveforms] = allowances.FOR_WAVEFORM

    @property
    def _clock(self) -> Clock:
        return Clock(self.history.times, self.history.utc_offsets, self.step)

    def _precedents(self, first: int) -> Precedents | None:
        if not self.is_dated:
            return None
        return find_precedents(
            self._clock, self.calendar.marks(self.history.values), first
        )
