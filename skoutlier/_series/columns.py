"""Judging each column of a series by its own past: its seasons, signals and limits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skoutlier._core.robust import quantiles
from skoutlier._core.types import Array
from skoutlier._series import signals
from skoutlier._series.clock import Clock
from skoutlier._series.forecast import EXPECTED, FORECASTER, SEASONAL, forecast
from skoutlier._series.peaks import PEAKS, score_signals
from skoutlier._series.seasons import choose_periods, repeating_lags, sorted_sample
from skoutlier._series.signals import (
    BURST,
    DEVIATION,
    JUMP,
    N_SIGNALS,
    REVERSAL,
    TRACKER,
)
from skoutlier._series.special_days import Precedents, correct_forecasts

#: So many values are judged at once, which keeps their signals in the cache.
_CHUNK = 2**15


class Ratios(NamedTuple):
    """Signals over their limits, -inf if there is none, of shape (n_columns, n_rows)."""

    highest: Array
    deviation: Array
    jump: Array
    burst: Array


@dataclass
class Columns:
    """What each column carries from row to row. Its methods change it in place."""

    #: A season, and another for what the first leaves. 0 is none.
    periods: Array
    #: For the remembered rows: the errors of the first season's forecasts, and with dates
    #: also what the second leaves of these, for the calendar to correct.
    errors: Array
    #: The values beyond which a seasonal forecast is of a rare peak.
    bounds: Array
    forecasters: Array
    trackers: Array
    rules: Array
    pasts: Array

    @classmethod
    def new(cls, n: int, is_dated: bool) -> "Columns":
        """Return ``n`` columns before their first row."""
        return cls(
            periods=np.zeros((2, n)),
            errors=np.empty((1 + is_dated, n, 0)),
            bounds=np.full((2, n, 1), np.nan),
            forecasters=np.zeros((2, n), FORECASTER),
            trackers=np.zeros(n, TRACKER),
            rules=signals.signal_rules(*np.zeros((3, n))),
            pasts=np.zeros((n, N_SIGNALS), PEAKS),
        )

    def copy(self) -> "Columns":
        """Return columns that can move on. The errors are copied when rows are added."""
        return Columns(
            **{k: v if k == "errors" else v.copy() for k, v in vars(self).items()}
        )

    def judge(
        self,
        clock: Clock,
        values: Array,
        precedents: Precedents | None,
        details: list[Array] | None,
    ) -> tuple[Ratios, Array]:
        """Judge and learn the rows that are new in ``values``, and mark the rare peaks."""
        first = self.errors.shape[2]
        shape = values[:, first:].shape
        to_come = np.empty((len(self.errors), *shape))
        self.errors = np.concatenate([self.errors, to_come], axis=2)
        ratios, is_rare = np.empty((len(Ratios._fields), *shape)), np.empty(shape, bool)
        n_together = max(1, _CHUNK // shape[1])
        for j in range(0, len(values), n_together):
            some = slice(j, j + n_together)
            each, is_rare[some] = self._judge(
                some, clock, values, first, precedents, details
            )
            ratios[:, some] = (
                each.max(axis=1),
                each[:, DEVIATION],
                np.maximum(each[:, JUMP], each[:, REVERSAL]),
                each[:, BURST],
            )
        return Ratios(*ratios), is_rare

    def _judge(
        self,
        some: slice,
        clock: Clock,
        values: Array,
        first: int,
        precedents: Precedents | None,
        details: list[Array] | None = None,
    ) -> tuple[Array, Array]:
        values, errors, left = values[some], self.errors[0, some], self.errors[-1, some]
        new = values[:, first:].copy()
        periods, forecasters = self.periods[:, some], self.forecasters[:, some]
        rows = np.arange(first, len(clock.times))
        fields = forecast(clock, values, rows, periods[0], forecasters[0], False)
        errors[:, first:] = new - fields[EXPECTED]
        for j in np.flatnonzero(periods[1]):
            one = slice(j, j + 1)
            second = forecast(
                clock, errors[one], rows, periods[1, one], forecasters[1, one], False
            )
            fields[: SEASONAL + 1, j] += np.nan_to_num(second[: SEASONAL + 1, 0])
        if len(self.errors) > 1:
            left[:, first:] = new - fields[EXPECTED]
        is_rare = np.zeros(new.shape, bool)
        if precedents:
            is_rare = correct_forecasts(clock, values, left, *precedents, fields)
        low, high = self.bounds[:, some]
        is_rare |= (fields[SEASONAL] < low) | (fields[SEASONAL] > high)
        sizes, runs, centres, units = signals.compute_signals(
            new, fields, is_rare, self.trackers[some]
        )
        usual = np.full((2 * (details is not None), *sizes.shape), np.nan)
        ratios = score_signals(
            sizes, new, runs, self.rules[some], self.pasts[some], usual
        )
        ratios[:, REVERSAL] = np.fmax(sizes[:, REVERSAL], -np.inf)
        # Runs are not learnt, so after a few steps up, standing still would be a jump.
        np.minimum(ratios[:, JUMP], 0, out=ratios[:, JUMP], where=runs > 1)
        if details is not None:
            details.append(
                signals.summarise(
                    ratios, sizes, centres, units, usual, new - fields[EXPECTED]
                )
            )
        return ratios, is_rare

    def review(
        self, clock: Clock, values: Array, is_dated: bool
    ) -> tuple[Array, Array]:
        """Choose the seasons again, given the rows that are still remembered.

        Returns the columns whose seasons have changed, and how badly each one repeats.
        """
        self.errors = np.ascontiguousarray(self.errors[..., -values.shape[1] :])
        first, second = before = self.periods.copy()
        lags, misfits = repeating_lags(clock, values)
        self.periods[0], self.periods[1] = (
            choose_periods(clock, values, first, lags, is_dated),
            0,
        )
        if (is_kept := (self.periods[0] == first) & (first > 0)).any():
            errors = self.errors[0, is_kept]
            lags = repeating_lags(clock, errors)[0]
            self.periods[1, is_kept] = choose_periods(
                clock, errors, second[is_kept], lags, is_dated
            )
        low, middle, high = quantiles(sorted_sample(values), [0.02, 0.5, 0.98])
        bounds = np.array([low - (high - low) / 2, high + (high - low) / 2])
        self.bounds = np.where(self.periods[0] > 0, bounds, np.nan)[..., None]
        negligible = np.nan_to_num(1e-6 * (high - low) + 1e-12 * abs(middle))
        self.rules = signals.signal_rules(
            signals.resolutions(values), negligible, self.periods[0]
        )
        return np.flatnonzero((self.periods != before).any(axis=0)), misfits

    def learn_again(
        self,
        j: int,
        clock: Clock,
        values: Array,
        first: int,
        precedents: Precedents | None,
    ) -> None:
        """Start a column afresh at a remembered row, as a new season gives other peaks."""
        self.forecasters[:, j] = self.trackers[j] = self.pasts[j] = 0
        self.errors[:, j] = np.nan
        self._judge(slice(j, j + 1), clock, values, first, precedents)
