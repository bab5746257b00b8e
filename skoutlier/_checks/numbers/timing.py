"""A date that its month contradicts, at an odd time, or oddly long after another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.numbers.extreme import Margins
from skoutlier._checks.numbers.ranges import column_ranges
from skoutlier._checks.numbers.scales import finite, measured
from skoutlier._checks.numbers.scatter import are_scattered
from skoutlier._checks.rule import BROKEN, SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.columns import Column
from skoutlier._tables.dates import (
    CYCLES,
    DAY,
    calendar_part,
    cycle_steps,
    is_calendar_part,
)
from skoutlier._tables.table import Table

#: The evidence against a rare step, as a multiple of minus the logarithm of its share.
_RARITY_WEIGHT = 2.2


@dataclass(frozen=True)
class CalendarPart(Rule):
    """A number that repeats a date's year, month or day, and so moves on with it."""

    check = "calendar_part"
    date: int
    #: Whether a number that disagrees is wrong.
    is_rule: bool
    n_kept: int
    n_compared: int

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield a rule for each such column."""
        for j in measured(table):
            column = table.columns[j]
            if column.calendar_parts and column.follows is not None:
                x, dates = finite(table.original, [j, column.follows]).T
                is_known, agrees = ~np.isnan(x + dates), _agree(column, x, dates)
                # It may be constant by chance, or belong to a date some days off.
                off, n_kept = is_known & ~agrees, int(agrees.sum())
                near = [_agree(column, x[off], dates[off] + d * DAY) for d in (-15, 15)]
                is_loose = np.any(near, axis=0).sum() > max(off.sum() / 4, 5)
                is_rule = not is_loose and len(np.unique(x[agrees])) > 1
                yield cls([j], column.follows, is_rule, n_kept, int(is_known.sum()))

    def judge(self, table: Table) -> Array:
        """Vouch for the numbers that their date confirms."""
        x, dates = finite(table, [self.columns[0], self.date]).T
        agrees = _agree(table.columns[self.columns[0]], x, dates)
        return (np.where(agrees, -1, BROKEN * self.is_rule) * ~np.isnan(x + dates))[
            :, None
        ]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """State it as a formula. Either value may be the wrong one."""
        part = table.columns[j].calendar_parts[0]
        local = (table.numbers(self.date) + table.offsets(self.date))[rows]
        return [
            Finding(
                "formula",
                table.names[j],
                value,
                table.decode(j, expected),
                WRONG,
                rule=f"the {part} of {{0}}",
                others=(table.names[self.date],),
                n_compared=self.n_compared,
                n_usual=self.n_kept,
                style=table.columns[j].style,
            )
            for value, expected in zip(
                table.values(rows, j), calendar_part(local, part), strict=True
            )
        ]


@dataclass(frozen=True)
class Cycle(Rule):
    """How often a date falls in each hour, or on each weekday."""

    check = "cycle"
    cycle: str
    counts: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield a rule for each cycle that a date has gone through often."""
        for j in measured(table, ("date",)):
            for cycle in table.columns[j].cycles:
                steps, size = _steps(table, j, cycle), len(CYCLES[cycle][1])
                yield cls([j], cycle, np.bincount(steps[steps >= 0], minlength=size))

    def judge(self, table: Table) -> Array:
        """A step is odd if few rows have one that is as rare."""
        counts = self.counts
        if self.cycle == "hour":  # Summer time moves habits by an hour.
            counts = np.max([np.roll(counts, shift) for shift in (-1, 0, 1)], axis=0)
        n_as_rare = (self.counts * (counts <= counts[:, None])).sum(axis=1)
        evidence = _RARITY_WEIGHT * np.log((self.counts.sum() + 1) / (n_as_rare + 1))
        evidence *= 10 * counts < self.counts.mean()
        return np.append(evidence, 0)[_steps(table, self.columns[0], self.cycle), None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Count the rows that share the hour or weekday."""
        steps, names = _steps(table.take(rows), j, self.cycle), CYCLES[self.cycle][1]
        return [
            Finding(
                "cycle",
                table.names[j],
                value,
                n_compared=int(self.counts.sum()),
                n_usual=int(self.counts.sum() - self.counts[step]),
                details={"cycle": self.cycle, "step": names[step]},
            )
            for value, step in zip(table.values(rows, j), steps, strict=True)
        ]


@dataclass(frozen=True)
class Lag(Rule):
    """The time from an earlier date to one that follows it closely."""

    check = "lag"
    earlier: int
    margins: Margins
    #: The lags' range and counts, as in ``Extreme``.
    usual: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield a rule for each date that follows another."""
        for j in measured(table, ("date",)):
            if (earlier := table.columns[j].follows) is not None:
                margins = Margins.of(lags := _lags(table, earlier, j))
                if not are_scattered(table, margins.evidence(lags) >= SUSPECT, [j])[0]:
                    margins = Margins.of(lags, may_trim=False)
                lags[margins.evidence(lags) >= SUSPECT] = np.nan
                usual = column_ranges(lags, _lags(table.original, earlier, j))
                yield cls([j], earlier, margins, usual[:, 0])

    def judge(self, table: Table) -> Array:
        """Judge the lag as any number."""
        return Margins(*self.margins).evidence(
            _lags(table, self.earlier, self.columns[0])
        )

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Set each lag beside the usual ones."""
        some = table.take(rows)
        lags, starts = _lags(some, self.earlier, j)[:, 0], some.numbers(self.earlier)
        low, middle, high, n_usual, n_compared = self.usual
        return [
            Finding(
                "lag",
                table.names[j],
                value,
                table.decode(j, start + middle),
                others=(table.names[self.earlier],),
                n_compared=int(n_compared),
                n_usual=int(n_usual),
                details={"seconds": (lag, low, high)},
            )
            for value, start, lag in zip(
                table.values(rows, j), starts, lags, strict=True
            )
        ]


def _agree(column: Column, x: Array, dates: Array) -> Array:
    parts = column.calendar_parts
    return np.any([is_calendar_part(x, dates, part) for part in parts], axis=0)


def _steps(table: Table, j: int, cycle: str) -> Array:
    """Return each row's hour or weekday as an integer, or -1 if it has no date."""
    return cycle_steps(table.numbers(j) + table.offsets(j), cycle)


def _lags(table: Table, earlier: int, later: int) -> Array:
    return np.diff(finite(table, [earlier, later]))
