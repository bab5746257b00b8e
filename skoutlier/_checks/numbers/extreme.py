"""A number or date that lies far out in its column: a wrong unit, sign or year."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from skoutlier._checks.exceptions import in_scope
from skoutlier._checks.numbers.ranges import column_ranges, outside
from skoutlier._checks.numbers.scales import (
    MOST_WRONG,
    Warp,
    are_idle,
    finite,
    float_noise,
    in_two_tails,
    measured,
    medians,
    n_known,
    tempered,
    two_tails,
    upper_tails,
)
from skoutlier._checks.numbers.scatter import are_scattered, minorities
from skoutlier._checks.rule import NEARLY_SUSPECT, SUSPECT, Rule
from skoutlier._core.robust import ParetoTail, quantiles, sorted_columns
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table

#: The least scale of a tail, in spreads, and that of the tail of small logarithms.
_LEAST_SCALE, _LEAST_LOG_SCALE = 0.2, 0.15
#: How much heavier than exponential a wide tail is taken to be.
_HEAVINESS = 0.15
#: The evidence against a rare sign, as a multiple of minus the logarithm of its share.
_SIGN_WEIGHT = 2.5
#: The tails are fitted to about this many evenly spaced values.
_MOST_ROWS = 20_000


class Margins(NamedTuple):
    """The distribution of each column on its own."""

    #: The fields of a ``Warp``.
    warp: Array
    #: The ``two_tails`` of the places, and the tail of minus the logarithms of the sizes.
    tails: Array
    small: Array
    #: The sign of most values, and the evidence against the other sign.
    sign: Array
    other_sign: Array
    #: Where 0 is an idle reading, the evidence against any other value; else 0.
    activity: Array

    @classmethod
    def of(cls, X: Array, may_trim: Array | bool = True) -> Self:
        """Fit columns that hold finite values and NaN."""
        n_values, n_zeros = n_known(X), np.count_nonzero(X == 0, axis=0)
        is_idle = are_idle(X)
        activity = is_idle * np.log((n_values + 1) / (n_values - n_zeros + 1))
        X = _thinned(np.where((X == 0) & is_idle, np.nan, X))
        some = X[:: len(X) // _MOST_ROWS + 1]
        warp = Warp.of(some)
        sign = np.where(warp.center < 0, -1.0, 1.0)
        X, some = X * sign, some * sign
        # The other sign is suspect if far more values lie just on this side of zero than
        # on that. Otherwise the column merely trails off across zero.
        n_other = np.count_nonzero(X < 0, axis=0)
        reach = -medians(np.where(X < 0, X, np.nan))
        n_mirrored = (
            np.count_nonzero((X >= 0) & ~(reach < X), axis=0) + is_idle * n_zeros
        )
        has_wall = n_mirrored >= 10 * n_other
        other_sign = has_wall * _SIGN_WEIGHT * np.log((n_values + 1) / (n_other + 1))
        # Among amounts of all sizes, many of the other sign are refunds and no errors.
        tenth, half = quantiles(
            sorted_columns(np.where(some > 0, some, np.nan)), [0.1, 0.5]
        )
        has_refunds = (n_other > 0) & (2 * tenth < half) & (sign == [[-1], [1]])
        # Where no size is small, as with ages, a mirror image is a slip of the sign.
        n_small = n_zeros + np.count_nonzero(
            abs(X) < np.fmax(tenth / 2, half / 4), axis=0
        )
        is_mirror = (tenth < half) & (tenth <= reach) & (reach <= 2 * half) & may_trim
        is_mirror &= (100 * n_small < n_other) & (n_other <= MOST_WRONG * n_values)
        other_sign = np.maximum(other_sign, SUSPECT * is_mirror)
        tails = two_tails(
            warp.places(some * sign), _LEAST_SCALE, _HEAVINESS, may_trim & ~has_refunds
        )
        smallness = -np.log(
            np.where((some > 0) & (20 * n_other < n_values), some, np.nan)
        )
        small = upper_tails(
            sorted_columns(smallness), _LEAST_LOG_SCALE, _HEAVINESS, may_trim
        )
        return cls(np.array(warp), tails, np.array(small), sign, other_sign, activity)

    def evidence(self, X: Array) -> Array:
        """Return the evidence against each value."""
        evidence = in_two_tails(Warp(*self.warp).places(X), self.tails)
        np.maximum(evidence, self.activity, out=evidence, where=X == X)
        X = X * self.sign
        zero = np.where((self.other_sign > 0) | (self.activity > 0), 0, np.nan)
        most_small = np.fmax(np.exp(-self.small[0]), zero)
        columns, rows = np.nonzero(most_small[:, None] >= X.T)
        x = X[rows, columns]
        small = ParetoTail(*self.small[:, columns]).surprises(
            -np.log(np.where(x > 0, x, np.nan))
        )
        highest = np.maximum(
            evidence[rows, columns], small + (x < 0) * self.other_sign[columns]
        )
        evidence[rows, columns] = highest * ((x != 0) | (self.activity[columns] == 0))
        return evidence


@dataclass(frozen=True)
class Extreme(Rule):
    """Every value gets evidence by how far it lies in a tail of its column."""

    check = "extreme"
    margins: Margins
    #: For a column in which some label's rows lie far out together: its place in
    #: ``columns``, the scope of the other rows, and the ``Margins`` of those.
    minorities: list[Any]
    #: The ``column_ranges`` of the values that are not suspect, and of those among them
    #: that have the usual sign, beside which a value too near zero is shown.
    ranges: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield one rule for all numbers, counters and dates."""
        if columns := measured(table, ("number", "counter", "date")):
            X = finite(table, columns)
            # Postcodes and the like come in clusters, none of which is an error.
            may_trim = np.array([not table.columns[j].is_code for j in columns])
            rule = cls(columns, Margins.of(X, may_trim), [], np.empty(0))
            evidence = rule.judge(table)
            is_far = evidence >= SUSPECT
            if not (is_scattered := are_scattered(table, is_far, columns)).all():
                rule = replace(rule, margins=Margins.of(X, may_trim & is_scattered))
                evidence = rule.judge(table)
            for place, scope in minorities(table, evidence >= NEARLY_SUSPECT, columns):
                own = Margins.of(X[~in_scope(scope, table), place, None])
                rule.minorities.append([place, scope, own])
            X[evidence >= SUSPECT] = np.nan
            raw, one_sided = finite(table.original, columns), X * rule.margins.sign > 0
            ranges = [
                column_ranges(x, raw) for x in (X, np.where(one_sided, X, np.nan))
            ]
            yield replace(rule, ranges=np.array(ranges))

    def judge(self, table: Table) -> Array:
        """A minority's value is far out only if it is so among that minority too."""
        X = finite(table, self.columns)
        evidence = Margins(*self.margins).evidence(X)
        for place, scope, margins in self.minorities:
            rows = np.flatnonzero(~in_scope(scope, table))
            own = Margins(*margins).evidence(X[rows, place, None])[:, 0]
            evidence[rows, place] = np.minimum(evidence[rows, place], own)
        for place, j in enumerate(self.columns):
            if table.columns[j].future:
                evidence[table.columns[j].has_moved_on(X[:, place]), place] = 0
        return tempered(evidence)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Set each value beside the column's usual range."""
        whole, one_sided = self.ranges[:, :, self.columns.index(j)]
        pairs = zip(table.values(rows, j), table.numbers(j)[rows], strict=True)
        return [
            outside(
                "extreme",
                table,
                j,
                value,
                one_sided if whole[0] <= x <= whole[2] and one_sided[3] else whole,
            )
            for value, x in pairs
        ]


def _thinned(X: Array) -> Array:
    """Sort each column, and keep no more ties at its median than it has other values."""
    X = sorted_columns(X).T
    middles = quantiles(X.T, 0.5)
    is_tie = abs(X / 2 - middles / 2) <= float_noise(middles)
    X = np.where(is_tie, middles, X)
    most = np.maximum(n_known(X) - is_tie.sum(axis=0), 20)
    X[is_tie & (is_tie.cumsum(axis=0) > most)] = np.nan
    return X
