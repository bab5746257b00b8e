"""A label that its row's numbers rule out: a hurricane with a wind of 30 knots."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.numbers.ranges import group_ranges, outside
from skoutlier._checks.numbers.scales import finite, measured, n_known
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.robust import quantiles, sorted_columns
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table

#: So many columns of labels are tried against so many of numbers, in so many rows.
_MOST_COLUMNS, _SEARCH_ROWS = 25, 10_000
#: A label needs this many rows. A column of numbers with so few values holds labels.
_LEAST_ROWS, _FEW_VALUES, _MOST_LABELS = 30, 12, 30
#: A label's edge is where this share of its rows, or this many, lie beyond.
_OUTER_SHARE, _N_OUTER = 0.005, 5
#: The least scale of the tail there, as a share of all rows.
_LEAST_SCALE = 0.008
#: There is no edge if a greater share of the label's rows lie far beyond it.
_MOST_BEYOND = 0.015
#: So many numbers judge a column, if each rules out this share of all pairings.
_MOST_NUMBERS, _LEAST_EXCLUDED = 2, 0.03
_GRID = np.linspace(0, 1, 501)


@dataclass(frozen=True)
class RuledOut(Rule):
    """Each label's rows keep to a range of a number, and stop sharply at its edges."""

    check = "ruled_out"
    number: int
    labels: pd.Index
    #: The values at which the evidence is half of ``SUSPECT``, and all of it: of the
    #: number and then of its negative, for each label and then for any other.
    limits: Array
    #: The number's ``ranges`` in the rows of each label.
    ranges: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield for each column of labels the numbers that rule out most."""
        sample = table.take(table.sample(_SEARCH_ROWS))
        numbers = measured(table)[: 2 * _MOST_COLUMNS]
        few = [j for j in numbers if len(sample.labels(j).distinct) <= _FEW_VALUES]
        numbers = [j for j in numbers if j not in few][:_MOST_COLUMNS]
        X = np.hstack([sign * finite(sample, numbers) for sign in (1, -1)])
        grid, shares = quantiles(sorted_columns(X), _GRID), n_known(X) / len(X)
        ranks = pd.DataFrame(grid).rank(pct=True).to_numpy(float)
        for j in (measured(table, ("category",)) + few)[
            : _MOST_COLUMNS * bool(numbers)
        ]:
            (codes, distinct), counts = sample.labels(j), sample.labels(j).counts()
            common = np.flatnonzero(counts >= max(_LEAST_ROWS, len(sample) / 200))
            if not 2 <= len(common) <= _MOST_LABELS:
                continue
            common = common[np.argsort(distinct[common])]
            found = np.stack(
                [_limits(X[codes == code], grid, ranks) for code in common], axis=-1
            )
            excluded = (
                (found[2] @ counts[common] * shares / len(X)).reshape(2, -1).sum(0)
            )
            for place in np.argsort(-excluded, kind="stable")[:_MOST_NUMBERS]:
                if excluded[place] >= _LEAST_EXCLUDED:
                    limits = found[:2, place :: len(numbers)]
                    limits = np.dstack([limits, np.full((2, 2), np.inf)])
                    labels, raw = pd.Index(distinct[common]), table.original
                    x = finite(raw, [numbers[place]])[:, 0]
                    at = raw.labels(j).positions_in(labels)
                    is_usual = (x <= limits[1, 0, at]) & (-x <= limits[1, 1, at])
                    ranges = group_ranges(x, at, is_usual, len(labels))
                    yield cls([j], numbers[place], labels, limits, ranges)

    def judge(self, table: Table) -> Array:
        """The evidence grows with the number's distance beyond the edge."""
        codes = table.labels(self.columns[0]).positions_in(self.labels)
        x, evidence = finite(table, [self.number])[:, 0], np.zeros(len(table))
        for signed, near, far in zip((x, -x), *self.limits, strict=True):
            if len(rows := np.flatnonzero(signed > near[codes])):
                beyond = (signed[rows] - near[codes[rows]]) / (
                    far - near.clip(max=1e300)
                )[codes[rows]]
                evidence[rows] = (
                    SUSPECT / 2 * (1 + np.minimum(beyond, 1.3 - 0.3 / beyond.clip(1)))
                )
        # If a value of the row was found already, the number may just follow from that.
        if len(rows := np.flatnonzero(evidence >= SUSPECT)):
            evidence[rows] *= ~_is_corrected(table.take(rows))
        return evidence[:, None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Give the range of the number in the label's other rows."""
        ranges = self.ranges.T[table.take(rows).labels(j).positions_in(self.labels)]
        numbers, labels = table.values(rows, self.number), table.values(rows, j)
        return [
            Finding(
                "ruled_out",
                table.names[j],
                label,
                others=(table.names[self.number],),
                style=table.columns[j].style,
                details={"number": outside("group", table, self.number, number, usual)},
            )
            for label, number, usual in zip(labels, numbers, ranges, strict=True)
        ]


def _limits(own: Array, grid: Array, grid_ranks: Array) -> Array:
    """Return one label's upper ``limits`` in each column, and the share of rows beyond.

    Distances are in ranks among all rows, where a label that merely thins out has a long
    tail, and one that a threshold defines has none.
    """
    n_own, each = n_known(own), np.arange(own.shape[1])
    share = np.clip(_N_OUTER / np.maximum(n_own, 1), _OUTER_SHARE, 0.1)
    places = np.rint((1 - np.outer([4, 1], share)) * (n_own - 1)).astype(np.intp)
    inner, outer = sorted_columns(own)[each, places]
    first, last = (grid < inner).mean(axis=0), (grid <= outer).mean(axis=0)
    scale = np.maximum((last - first) * (inner < outer) / np.log(4), _LEAST_SCALE)
    ranks = last + scale * (np.array([[SUSPECT / 2], [SUSPECT]]) + np.log(share))
    # A limit lies just before the first value whose rank is higher.
    values = grid[(grid_ranks[:-1] <= ranks[:, None]).sum(axis=1), each]
    limits = values - [[2e-9], [1e-9]] * (1 + abs(values))
    is_open = (ranks[1] < np.fmax.reduce(grid_ranks)) & (n_own >= _LEAST_ROWS)
    is_open &= (own > limits[1]).sum(axis=0) <= np.maximum(_MOST_BEYOND * n_own, 2)
    limits = np.where(is_open, limits, np.inf)
    return np.vstack([limits, is_open * (1 - ranks[1])])


def _is_corrected(table: Table) -> Array:
    columns = measured(table, ("number", "category"))[: 4 * _MOST_COLUMNS]
    now, before = (
        [t.labels(j).codes >= 0 for j in columns] for t in (table, table.original)
    )
    return np.not_equal(now, before).sum(axis=0) > 0
