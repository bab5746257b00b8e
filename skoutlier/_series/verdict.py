"""Judging a table of several series: each by its own past, and the rest by the others."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._series.gaps import mark_strays
from skoutlier._series.layout import Key, Layout, Observations
from skoutlier._series.lending import N_LENDERS, judge_openings
from skoutlier._series.readings import Details
from skoutlier._series.series import Series
from skoutlier._series.signals import LENT
from skoutlier._series.state import FIRST_REVIEW, State

#: The score, in thresholds, of a row with a value or a time that cannot be right.
_BROKEN_SCORE = 10.0


class Judged(NamedTuple):
    """One series of a table, after its rows there."""

    key: Key
    series: Series
    #: The rows' positions in the table, and in the series' latest batch.
    rows: Array
    positions: Array
    #: These run over that batch. The details are None unless they were asked for.
    scores: Array
    details: Details


class Verdict:
    """A table's rows, each judged against the earlier ones. Nothing is learnt in place."""

    def __init__(
        self,
        X: Observations,
        layout: Layout,
        known: Mapping[Key, Series],
        known_times: Array,
        threshold: float,
        *,
        learning: bool = False,
        detailed: bool = False,
    ) -> None:
        self.X, self.layout, self.known, self.threshold = X, layout, known, threshold
        self.has_time, self.known_times = ~np.isnan(X.readings.times), known_times
        if layout.is_dated:
            is_stray, self.known_times = mark_strays(X.readings.times, known_times)
            self.has_time &= ~is_stray
        self.parts = [
            self._judge(key, rows, learning, detailed)
            for key, rows in X.each_series(self.has_time)
        ]
        if layout.key_positions:
            self._lend_scales()
        self.is_broken = X.is_unreadable.any(axis=0) | ~self.has_time
        self.scores = np.zeros(len(X.frame))
        for part in self.parts:
            self.scores[part.rows] = part.scores[part.positions]
        self.scores = np.maximum(
            self.scores, self.is_broken * _BROKEN_SCORE * threshold
        )

    @property
    def series(self) -> dict[Key, Series]:
        """All series, with the table's rows."""
        return {**self.known, **{part.key: part.series for part in self.parts}}

    def gather(self, field: str) -> Array:
        """Return a field of ``Details`` for the table's values, NaN where there is none."""
        values = np.full(self.X.readings.values.shape, np.nan)
        for part in self.parts:
            values[:, part.rows] = getattr(part.details, field)[:, part.positions]
        return values

    def _judge(self, key: Key, rows: Array, learning: bool, detailed: bool) -> Judged:
        readings, layout = self.X.readings.take(rows), self.layout
        if (series := self.known.get(key)) is None:
            blank = State.new(len(readings.values), self.threshold, layout.is_dated)
            series = Series(None, blank.history, blank)
        if layout.time_position is None:
            readings = series.numbered(readings, learning=learning)
        parts: list[Details] = []
        series, scores, positions = series.receive(
            readings, learning=learning, details=parts if detailed else None
        )
        details = Details(*map(np.hstack, zip(*parts, strict=True))) if parts else None
        return Judged(key, series, rows, positions, scores, details)  # type: ignore[arg-type]

    def _lend_scales(self) -> None:
        """Raise the alarms that young series cannot raise yet."""
        young = [part for part in self.parts if part.series.n_before < FIRST_REVIEW]
        if not young or len(series := self.series) < 2:
            return
        keys = heapq.nsmallest(
            N_LENDERS,
            series,
            lambda key: (series[key].after.opening.times[0], str(key)),
        )
        lent = judge_openings(
            [part.series.after.opening for part in young],
            [series[key].after.opening for key in keys],
        )
        for part, *fields in zip(young, *lent, strict=True):
            first = part.series.n_before
            ratios, nearest, limits = (
                f[:, first : first + len(part.scores)] for f in fields
            )
            n, highest = ratios.shape[1], np.fmax.reduce(ratios, axis=0)
            is_alarm = (highest > self.threshold) & (part.scores[:n] <= self.threshold)
            part.scores[:n][is_alarm] = highest[is_alarm]
            if (found := part.details) is not None:
                ratios = ratios / self.threshold
                is_raised = is_alarm & (ratios > 1)
                at = np.nonzero(
                    is_raised | (np.isinf(found.ratio[:, :n]) & (ratios <= 1))
                )
                found.signal[at], found.ratio[at] = LENT, ratios[at]
                found.centre[at] = nearest[at]
                found.low[at], found.high[at] = nearest[at] + np.outer(
                    [-1, 1], limits[at]
                )
                found.incident[at] = is_raised[at] * (first + at[1] + 1)
