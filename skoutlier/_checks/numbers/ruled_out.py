"""A label that its row's numbers rule out: a hurricane with a wind of 30 knots."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.numbers.scales import finite, measured, n_known
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.robust import quantiles, sorted_columns
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table

#: So many columns of labels are tried against so many of numbers, in so many rows.
_MOST_COLUMNS, _SEARCH_ROWS = 25, 10_000
#: A label needs this many rows, and a number counts as a label with so few values.
_LEAST_ROWS, _FEW_VALUES, _MOST_LABELS = 30, 12, 30
#: A label's edge is measured between the values that these shares of its rows exceed.
_OUTER_SHARE, _INNER_SHARE, _N_OUTER = 0.005, 0.02, 5
_LEAST_SCALE, _LEAST_EXCLUDED, _MOST_PAIRS = 0.008, 0.03, 3


@dataclass(frozen=True)
class RuledOut(Rule):
    """Each label's rows keep to a range of a number, and stop sharply at its edge."""

    check = "ruled_out"
    number: int
    labels: pd.Index
    #: For each label and then for any other, in the last axis, and for the low side and
    #: the high one: the values at which the evidence is half of SUSPECT, and SUSPECT.
    limits: Array
    #: The number's least and greatest value that is not suspect, the rows in that range,
    #: and all rows, for each label.
    ranges: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield for each column of labels the few numbers that rule out most."""
        sample = table.take(table.sample(_SEARCH_ROWS))
        numbers = measured(table)[: 2 * _MOST_COLUMNS]
        is_few = [len(sample.labels(j).distinct) <= _FEW_VALUES for j in numbers]
        targets = measured(table, ("category",)) + [
            j for j, few in zip(numbers, is_few, strict=True) if few
        ]
        numbers = [j for j, few in zip(numbers, is_few, strict=True) if not few][
            :_MOST_COLUMNS
        ]
        if not numbers:
            return
        X = finite(sample, numbers)
        ordered = sorted_columns(X)
        for j in targets[:_MOST_COLUMNS]:
            codes, distinct = sample.labels(j)
            counts = sample.labels(j).counts()
            common = np.flatnonzero(counts >= max(_LEAST_ROWS, len(sample) / 200))
            if len(common) < 2 or len(common) > _MOST_LABELS:
                continue
            common = common[np.argsort(distinct[common])]
            found = [_limits(X[codes == code], ordered) for code in common]
            limits, excluded = (
                np.stack(part, axis=-1) for part in zip(*found, strict=True)
            )
            excluded = excluded @ counts[common] / len(sample)
            for place in np.argsort(-excluded, kind="stable")[:_MOST_PAIRS]:
                if excluded[place] >= _LEAST_EXCLUDED:
                    own = np.pad(
                        limits[:, :, place],
                        [(0, 0), (0, 0), (0, 1)],
                        constant_values=np.nan,
                    )
                    labels = pd.Index(distinct[common])
                    yield cls(
                        [j],
                        numbers[place],
                        labels,
                        own,
                        _ranges(table.original, j, numbers[place], labels, own),
                    )

    def judge(self, table: Table) -> Array:
        """The evidence grows with the number's distance beyond the edge."""
        codes = table.labels(self.columns[0]).positions_in(self.labels)
        x, evidence = finite(table, [self.number])[:, 0], np.zeros(len(table))
        for sign, (near, far) in zip((-1, 1), self.limits, strict=True):
            rows = np.flatnonzero(sign * x > (sign * near)[codes])
            near, far = near[codes[rows]], far[codes[rows]]
            beyond = (x[rows] - near) / (far - near)
            evidence[rows] = (
                SUSPECT
                / 2
                * (1 + np.minimum(beyond, 1.3 - 0.3 / np.maximum(beyond, 1)))
            )
        # If a value of the row was found already, the number may just follow from that.
        if len(rows := np.flatnonzero(evidence >= SUSPECT)):
            evidence[rows] *= ~_is_corrected(table.take(rows))
        return evidence[:, None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Give the range of the number in the label's other rows."""
        codes = table.take(rows).labels(j).positions_in(self.labels)
        pairs = zip(table.values(rows, j), table.values(rows, self.number), strict=True)
        return [
            Finding(
                "ruled_out",
                table.names[j],
                label,
                others=(table.names[self.number],),
                n_usual=int(n_usual),
                n_compared=int(n_compared),
                style=table.columns[j].style,
                details={
                    "numbers": (
                        number,
                        table.decode(self.number, low),
                        table.decode(self.number, high),
                    ),
                    "style": table.columns[self.number].style,
                },
            )
            for (label, number), (low, high, n_usual, n_compared) in zip(
                pairs, self.ranges.T[codes], strict=True
            )
        ]


def _is_corrected(table: Table) -> Array:
    columns = measured(table, ("number", "category"))[: 4 * _MOST_COLUMNS]
    is_known = [
        [t.labels(j).codes >= 0 for j in columns] for t in (table, table.original)
    ]
    return np.not_equal(*is_known).any(axis=0)


def _limits(own: Array, ordered: Array) -> tuple[Array, Array]:
    """Return one label's ``limits`` in each column, and the share of all rows beyond.

    Distances are in ranks among all rows, where a label that merely thins out has a long
    tail, and one that a threshold defines has none.
    """
    n_all, n_own, own = (
        np.maximum(n_known(ordered.T), 1),
        n_known(own),
        sorted_columns(own),
    )
    share = np.clip(_N_OUTER / np.maximum(n_own, 1), _OUTER_SHARE, 0.1)
    limits, excluded, each = np.empty((2, 2, len(own))), 0, np.arange(len(own))
    for side, sign in enumerate((-1, 1)):

        def at(columns: Array, n: Array, level: Array) -> Array:
            level = level if sign > 0 else 1 - level
            return columns[each, np.rint(level.clip(0, 1) * (n - 1)).astype(np.intp)]

        inner, outer = at(own, n_own, 1 - 4 * share), at(own, n_own, 1 - share)
        first = (
            np.array(
                [
                    c.searchsorted(v, "left" if sign > 0 else "right")
                    for c, v in zip(ordered, inner)
                ]
            )
            / n_all
        )
        last = (
            np.array(
                [
                    c.searchsorted(v, "right" if sign > 0 else "left")
                    for c, v in zip(ordered, outer)
                ]
            )
            / n_all
        )
        first, last = (first, last) if sign > 0 else (1 - first, 1 - last)
        scale = np.maximum((last - first) / np.log(4), _LEAST_SCALE)
        near, far = (last + scale * (e + np.log(share)) for e in (SUSPECT / 2, SUSPECT))
        is_open = (far < 1) & (n_own >= _LEAST_ROWS)
        near_value, far_value = at(ordered, n_all, near), at(ordered, n_all, far)
        far_value = far_value + sign * 1e-9 * (1 + abs(far_value))
        limits[side] = np.where(is_open, [near_value, far_value], np.nan)
        excluded = excluded + is_open * (1 - far) * n_all / ordered.shape[1]
    return limits, excluded


def _ranges(
    table: Table, j: int, number: int, labels: pd.Index, limits: Array
) -> Array:
    codes, x = table.labels(j).positions_in(labels), finite(table, [number])[:, 0]
    is_known = (codes >= 0) & (x == x)
    codes, x = codes[is_known], x[is_known]
    is_usual = ~((x < limits[0, 1, codes]) | (x > limits[1, 1, codes]))
    ranges = np.full((4, len(labels)), np.nan)
    np.fmin.at(ranges[0], codes[is_usual], x[is_usual])
    np.fmax.at(ranges[1], codes[is_usual], x[is_usual])
    ranges[2:] = (
        np.bincount(codes, is_usual, len(labels)),
        np.bincount(codes, None, len(labels)),
    )
    return ranges
