"""A value that does not fit its group, its customer's history, or its row's numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skoutlier._checks.exceptions import in_scope
from skoutlier._checks.numbers.equations import SEARCH_ROWS, find_equations
from skoutlier._checks.numbers.ranges import group_ranges, outside
from skoutlier._checks.numbers.relations import Relations, without_copies
from skoutlier._checks.numbers.scales import finite, measured, rounding_steps, tempered
from skoutlier._checks.numbers.scatter import minorities
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Condition, Finding
from skoutlier._tables.table import Table

#: The numbers of a wider table are related within runs of this many columns.
_MOST_COLUMNS, _LEAST_ROWS = 200, 30
#: Evidence from which a relation is reported at all, and from which it counts as broken.
_USUAL, _DOUBT = SUSPECT / 4, SUSPECT / 2
#: How much a relation says about its inputs, beside what it says about its target.
_INPUT_WEIGHT = 0.8
#: How much a relation that holds speaks for a value, beside one that is broken.
_ALIBI = 0.3
#: How much a number's distance from its column's middle speaks against it, per spread.
_FARNESS = 0.1
#: A column is computed if this share of the rows keeps its equation.
_KEPT = 0.75


@dataclass(frozen=True)
class Group(Rule):
    """Relations between columns. A row that breaks some has one value blamed for them."""

    check = "group"
    relations: Relations
    #: The ``range`` of each cell's target, if labels alone make the cell.
    ranges: Array
    #: The places of columns, each with the scope outside which it is not judged: the
    #: amounts in a rare currency do not fit, but their currency says why.
    scopes: list[Any]

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield one rule for all numbers, unless they are very many."""
        numbers = measured(table) if len(table) >= _LEAST_ROWS else []
        numbers = _without_results(table, numbers)
        distinct = without_copies(table, numbers) if numbers else table
        for start in range(0, len(numbers), _MOST_COLUMNS):
            columns = numbers[start : start + _MOST_COLUMNS]
            is_allowed = np.arange(len(table.columns)) != np.array(columns)[:, None]
            relations = Relations.learn(distinct, columns, is_allowed)
            if len(relations.targets):
                involved = sorted({*columns, *(j for j, _ in relations.keys[1:])})
                rule = cls(involved, relations, np.empty(0), [])
                places, cells = relations.locate(table)
                evidence, blamed = rule._blame(places, cells)
                is_far = rule._by_column(evidence, blamed) >= SUSPECT
                is_usual = (evidence < SUSPECT) & ~np.isnan(
                    places[:, relations.targets]
                )
                ranges = _ranges(table.original, relations, is_usual, cells)
                yield replace(
                    rule, ranges=ranges, scopes=minorities(table, is_far, involved)
                )

    def judge(self, table: Table) -> Array:
        """Give each relation's evidence to its target, unless an input is to blame."""
        found = self._by_column(*self._blame(*self._relations.locate(table)))
        for place, scope in self.scopes:
            found[:, place] *= in_scope(scope, table)
        return found

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Give the range of the value's group, or else the values that it does not fit."""
        table, relations = table.take(rows), self._relations
        places, cells = relations.locate(table)
        evidence, blamed = self._blame(places, cells)
        evidence = np.where(blamed == self.columns.index(j), evidence, -1)
        is_own, ranges = self._targets == self.columns.index(j), self.ranges[:, cells.T]
        ranges[1] = relations.expected(places, cells)
        x = table.numbers(j)[:, None] if is_own.any() else np.nan
        has_range = is_own & ((x < ranges[0]) | (x > ranges[2]))
        # The range of a plain group convinces most, and then a prediction of the value.
        plainness = 1 + is_own + has_range * (1 + (relations.pairs[1] == 0))
        is_broken = evidence >= np.minimum(evidence.max(axis=1, keepdims=True), _DOUBT)
        best = np.lexsort([evidence, is_broken * plainness])[:, -1]
        involved = {k for r in set(best.tolist()) for k in relations.involved(r)}
        findings, shown = [], {k: _as_judged(table, k) for k in involved}
        for i, r in enumerate(best.tolist()):
            if has_range[i, r]:
                finding = outside("group", table, j, shown[j][i], ranges[:, i, r])
            else:
                guess = table.decode(j, ranges[1, i, r]) if is_own[r] else None
                style = table.columns[j].style
                finding = Finding(
                    "group", table.names[j], shown[j][i], guess, style=style
                )
            conditions = tuple(
                Condition(
                    table.names[k], shown[k][i], shown[k][i], table.columns[k].style
                )
                for k in relations.involved(r)
                if k != j
            )
            others = tuple(condition.column for condition in conditions)
            findings.append(finding._replace(conditions=conditions, others=others))
        return findings

    @cached_property
    def _relations(self) -> Relations:
        return Relations(*self.relations)

    @cached_property
    def _numbers(self) -> Array:
        """The places of the relations' numbers in ``columns``."""
        return np.searchsorted(self.columns, self._relations.columns)

    @cached_property
    def _targets(self) -> Array:
        return self._numbers[self._relations.targets]

    @cached_property
    def _roles(self) -> Array:
        """How much each relation says about each column."""
        roles = np.zeros((len(self._targets), len(self.columns)))
        for r, row in enumerate(roles):
            row[np.searchsorted(self.columns, self._relations.involved(r))] = (
                _INPUT_WEIGHT
            )
            row[self._targets[r]] = 1
        return roles

    def _blame(self, places: Array, cells: Array) -> tuple[Array, Array]:
        """Return each row's evidence against each relation, and the column blamed for it.

        The culprit takes part in many broken relations, and in few that hold. Those that
        it has no part in need another.
        """
        relations = self._relations
        deviations = relations.deviations(places, cells)
        evidence = relations.evidence(deviations)
        blamed = np.tile(self._targets.astype(np.int16), (len(evidence), 1))
        if not len(rows := np.flatnonzero((evidence > _DOUBT).any(axis=1))):
            return evidence, blamed
        left = evidence[rows]
        votes = np.log(np.maximum(left, 1) / _USUAL) * ~np.isnan(deviations[rows])
        # Not BLAS, whose rounding would let a row's neighbours decide a tie.
        prior = _ALIBI * np.einsum("nr,rc->nc", np.minimum(votes, 0), self._roles)
        prior[:, self._numbers] += _FARNESS * np.minimum(
            np.fmax(abs(places[rows]), 0), 6
        )
        for k, (j, _) in enumerate(relations.keys):
            if k and j not in relations.columns:
                is_cleared = ~relations.fit_some_label(places[rows], k)
                prior[is_cleared, self.columns.index(j)] = -np.inf
        while len(rows):
            suspicion = prior + np.einsum(
                "nr,rc->nc", votes * (left > _USUAL), self._roles
            )
            suspicion[self._roles[left.argmax(axis=1)] == 0] = -np.inf
            culprits = suspicion.argmax(axis=1)
            is_explained = (self._roles.T[culprits] > 0) & (left > 0)
            blamed[rows] = np.where(is_explained, culprits[:, None], blamed[rows])
            left = left * ~is_explained
            goes_on = (left > _DOUBT).any(axis=1)
            rows, left, votes, prior = (x[goes_on] for x in (rows, left, votes, prior))
        return evidence, blamed

    def _by_column(self, evidence: Array, blamed: Array) -> Array:
        found = np.zeros((len(evidence), len(self.columns)), order="F")
        relations, rows = np.nonzero(evidence.T > _USUAL)
        highest = tempered(evidence[rows, relations])
        np.maximum.at(found, (rows, blamed[rows, relations]), highest)
        return found


def _without_results(table: Table, columns: list[int]) -> list[int]:
    """Leave out the columns that are computed from others. They would only echo those."""
    if not 2 <= len(columns) <= _MOST_COLUMNS:
        return columns
    X = finite(table.take(table.sample(SEARCH_ROWS)), columns)
    names = [table.names[j] for j in columns]
    results = {
        columns[places[0]]
        for places, equation in find_equations(X, rounding_steps(X), names)
        if np.mean(equation.misses(X[:, places]) <= 1) >= _KEPT
    }
    return [j for j in columns if j not in results]


def _ranges(raw: Table, relations: Relations, is_usual: Array, cells: Array) -> Array:
    """Count in the rows as they were given, and without what any check has found."""
    raw_cells, sizes = relations.locate(raw)[1], relations.n_cells()
    ranges = [np.full((5, size), np.nan) for size in [*sizes, 1]]
    for r, first in enumerate(sizes.cumsum() - sizes):
        if relations.is_plain(r):
            x, groups = raw.numbers(relations.involved(r)[0]), raw_cells[r] - first
            is_kept = is_usual[:, r] & (cells[r] == raw_cells[r])
            ranges[r] = group_ranges(x, groups, is_kept, sizes[r])
    return np.hstack(ranges)


def _as_judged(table: Table, j: int) -> list[Any]:
    """Return a column's values as earlier checks have corrected them."""
    codes, distinct = table.labels(j)
    return [table.decode(j, distinct[code]) if code >= 0 else None for code in codes]
