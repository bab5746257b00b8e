"""Two columns in the wrong order: shipped before ordered, a minimum above the maximum."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.exceptions import (
    Scope,
    conditions_of,
    explaining_condition,
    in_scope,
)
from skoutlier._checks.numbers.scales import MOST_WRONG, finite, measured
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.robust import Scale
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table

#: Pairs are looked for in this many rows. A column is tried with so many that follow it.
_SEARCH_ROWS, _REACH = 1000, 12
_LEAST_ROWS, _MOST_PAIRS = 30, 30
#: An order would fail in this share more of the rows, if its values were paired at random.
_LEAST_BY_CHANCE = 0.1
#: How many times more rows must only just keep an order than only just break it: for
#: dates or bounds, and for other numbers, of which many pairs merely tend to an order.
_LOW_WALL, _HIGH_WALL = 8, 30
#: The share of the rows that may break an order of such other numbers.
_MOST_BROKEN = 0.01
#: The words by which the names of two bounds differ, and of two ends, which a price or a
#: weight may well have in either order.
_BOUNDS, _ENDS = (
    "min max,low high,low upp,lo hi",
    "start end,begin end,from to,first last",
)
#: The names of dates on which something begins, on which it goes on, and of mere plans.
_BEGINS = re.compile(
    "order|creat|start|begin|open|hire|birth|born|admi|issue|check.?in|purchas|placed"
    "|sign.?up|regist|submit|^date$"
)
_FOLLOWS = re.compile(
    r"ship|deliver|(?<![a-z])end|clos|finish|terminat|left|death|died|discharg|expir"
    "|resol|complet|updat|check.?out|dispatch|fulfil|return|approv|paid"
)
_PLANNED = re.compile("due|plan|sched|expect|promis|estimat|request|target|next")
#: A value this many spreads from its column's middle is the likelier culprit.
_FAR = 3.0


@dataclass(frozen=True)
class Order(Rule):
    """The first of two columns is never above the second."""

    check = "order"
    scope: Scope | None
    n_kept: int
    n_compared: int
    #: The fields of the two columns' ``Scale``.
    scale: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield the orders that neither chance nor a mere tendency accounts for."""
        sample = table.take(table.sample(_SEARCH_ROWS))
        for kind in "date", "number":
            for pair in _ordered_pairs(sample, measured(table, (kind,)))[:_MOST_PAIRS]:
                X = finite(table, pair)
                gaps = X[:, 1] - X[:, 0]
                names = [str(table.names[j]).lower() for j in pair]
                is_named = _differ_by(_BOUNDS, *names) or (
                    kind == "date" and _are_stages(*names)
                )
                if kind == "number":
                    gaps /= np.maximum(abs(X).sum(axis=1), 1e-300)
                    if not (
                        is_named or _differ_by(_ENDS, *names) or _has_high_wall(gaps, X)
                    ):
                        continue
                scope = explaining_condition(table, gaps < 0, gaps == gaps, pair)
                if _is_order(gaps[in_scope(scope, table)], is_named):
                    raw = table.original
                    low, high = finite(raw, pair)[in_scope(scope, raw)].T
                    n_kept, n_broken = int(np.sum(low <= high)), int(np.sum(low > high))
                    scale = np.array(Scale.of(X))
                    yield cls(pair, scope, n_kept, n_kept + n_broken, scale)

    def judge(self, table: Table) -> Array:
        """Blame the value that is far out in its column, or else the later column."""
        X = finite(table, self.columns)
        rows = np.flatnonzero((X[:, 0] > X[:, 1]) & in_scope(self.scope, table))
        evidence = np.zeros_like(X)
        if len(rows):
            farness = np.maximum(Scale(*self.scale).z_scores(X[rows]) * [1, -1], _FAR)
            farness[:, np.argmax(self.columns)] += 0.5
            evidence[rows, farness.argmax(axis=1)] = BROKEN
        return evidence

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Name the other column and its value."""
        is_low = j == self.columns[0]
        other, is_date = self.columns[is_low], table.columns[j].kind == "date"
        side = (("below", "above"), ("before", "after"))[is_date][is_low]
        pairs = zip(table.values(rows, j), table.values(rows, other), strict=True)
        return [
            Finding(
                "order",
                table.names[j],
                value,
                level=WRONG,
                rule=f"not {side} {{0}}",
                others=(table.names[other],),
                conditions=conditions_of(self.scope, table),
                n_compared=self.n_compared,
                n_usual=self.n_kept,
                style=table.columns[j].style,
                details={"side": side, "other": bound},
            )
            for value, bound in pairs
        ]


def _ordered_pairs(sample: Table, columns: list[int]) -> list[list[int]]:
    """Return the pairs that are in order far more often than by chance, the best first."""
    X, found = finite(sample, columns).T, list[tuple[int, list[int]]]()
    shuffled = np.roll(X, len(sample) // 2, axis=1)  # A sample comes in random order.
    for offset in range(1, min(_REACH + 1, len(columns))):
        later, earlier = slice(offset, None), slice(-offset)
        for low, high in (earlier, later), (later, earlier):
            n_kept, n_broken = (X[low] < X[high]).sum(1), (X[low] > X[high]).sum(1)
            n_by_chance = (shuffled[low] > X[high]).sum(axis=1)
            is_order = n_broken <= MOST_WRONG * (n_kept + n_broken)
            is_order &= n_by_chance > n_broken + _LEAST_BY_CHANCE * n_kept
            pairs = np.column_stack([columns[low], columns[high]])[is_order]
            found += zip(n_broken[is_order], pairs.tolist(), strict=True)
    return [pair for _, pair in sorted(found)]


def _differ_by(words: str, first: str, second: str) -> bool:
    return any(
        first.replace(a, b) == second for a, b in map(str.split, words.split(","))
    )


def _are_stages(first: str, second: str) -> bool:
    """Whether the names of two dates say that the second comes later."""
    is_begun = _BEGINS.search(first) and not _FOLLOWS.search(first)
    return bool(
        is_begun and _FOLLOWS.search(second) and not _PLANNED.search(first + second)
    )


def _has_wall(gaps: Array, height: float, reach: float = np.inf) -> bool:
    """Whether the gaps stop at zero, where a tendency would trail off across it."""
    kept, broken = gaps[gaps > 0], -gaps[gaps < 0]
    reach = min(reach, np.median(broken)) if len(broken) else reach
    return bool(np.sum(kept <= reach) >= height * (np.sum(broken <= reach) + 1))


def _is_order(gaps: Array, is_named: bool) -> bool:
    """Whether there is a wall, or the rows that break the order are no near misses.

    Many near misses look just like a tendency. Then only the columns' names can tell.
    """
    kept, broken = gaps[gaps > 0], -gaps[gaps < 0]
    if len(kept) < _LEAST_ROWS or len(broken) > MOST_WRONG * np.sum(gaps == gaps):
        return False
    return (
        is_named
        or _has_wall(gaps, _LOW_WALL)
        or np.median(broken) >= 0.7 * np.median(kept)
    )


def _has_high_wall(gaps: Array, X: Array) -> bool:
    """Whether the gaps between two measurements run up to zero, and hardly ever past it."""
    kept = gaps[gaps > 0]
    if np.sum(gaps < 0) > max(_MOST_BROKEN * len(kept), 1) or len(kept) < _LEAST_ROWS:
        return False
    near, middle = np.quantile(kept, [0.1, 0.5])
    is_fine = all(len(np.unique(x[x == x])) >= 10 for x in X.T)
    return is_fine and 2 * near < middle and _has_wall(gaps, _HIGH_WALL, near)
