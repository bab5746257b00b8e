"""A value that does not fit its group, its customer's history, or its row's numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skoutlier._checks.exceptions import in_scope
from skoutlier._checks.numbers.extreme import outside
from skoutlier._checks.numbers.relations import Relations
from skoutlier._checks.numbers.scales import measured, tempered
from skoutlier._checks.numbers.scatter import minorities
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Condition, Finding
from skoutlier._tables.table import Table

#: The numbers of a wider table are related within runs of this many columns.
_MOST_COLUMNS = 400
_LEAST_ROWS = 30
#: From this evidence on, a relation counts as broken, and its columns as candidates.
_DOUBT = SUSPECT / 2
#: How much a relation says about its inputs, beside what it says about its target.
_INPUT_WEIGHT = 0.8
#: How much a relation that holds speaks for its columns, in units of log evidence.
_ALIBI, _LABEL_ALIBI = 0.3, 0.3
#: How much a number's distance from its column's middle speaks against it, per spread.
_FARNESS = 0.1


@dataclass(frozen=True)
class Group(Rule):
    """Relations between columns. A row that breaks some has one value blamed for them."""

    check = "group"
    relations: Relations
    #: For each cell, the ``ranges`` of its target, as in ``Extreme``.
    ranges: Array
    #: The places of columns, each with the scope outside which it is not judged: the
    #: amounts in a rare currency do not fit, but all in the same way.
    scopes: list[Any]

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield one rule for all numbers, unless they are very many."""
        numbers = measured(table) if len(table) >= _LEAST_ROWS else []
        for start in range(0, len(numbers), _MOST_COLUMNS):
            columns = numbers[start : start + _MOST_COLUMNS]
            is_allowed = np.arange(len(table.columns)) != np.array(columns)[:, None]
            relations = Relations.learn(table, columns, is_allowed)
            if len(relations.targets):
                inputs = (relations.inputs(r) for r in range(len(relations.targets)))
                involved = {columns[t] for t in relations.targets}.union(*inputs)
                rule = cls(sorted(involved), relations, np.empty(0), [])
                scopes = minorities(table, rule.judge(table) >= SUSPECT, rule.columns)
                yield replace(rule, ranges=rule._usual_ranges(table), scopes=scopes)

    def judge(self, table: Table) -> Array:
        """Give each relation's evidence to its target, unless an input is to blame."""
        evidence, blamed = self._blame(*self._relations.locate(table))
        found = np.zeros((len(table), len(self.columns)), order="F")
        rows, relations = np.nonzero(evidence > _DOUBT / 2)
        np.maximum.at(found, (rows, blamed[rows, relations]), evidence[rows, relations])
        for place, scope in self.scopes:
            found[:, place] *= in_scope(scope, table)
        return tempered(found)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Give the range of the value's group, or else the values that it does not fit."""
        table, relations = table.take(rows), self._relations
        places, cells = relations.locate(table)
        evidence, blamed = self._blame(places, cells)
        expected, place = relations.expected(places, cells), self.columns.index(j)
        is_own = self._targets == place
        evidence = np.where(blamed == place, evidence, -1)
        # A plain range convinces most, and a prediction of the value itself comes next.
        ranges = self.ranges[:, cells.T]
        numbers = table.numbers(j)[:, None] if is_own.any() else np.nan
        has_range = is_own & ((numbers < ranges[0]) | (numbers > ranges[2]))
        is_broken = evidence >= np.minimum(evidence.max(axis=1, keepdims=True), _DOUBT)
        n_keys = np.count_nonzero(relations.pairs, axis=0)
        best = (
            is_broken * (1 + is_own + has_range * (3 - n_keys)) * 1e6 + evidence
        ).argmax(1)
        findings = []
        for i, r in enumerate(best.tolist()):
            others = [
                k
                for k in [self.columns[self._targets[r]], *relations.inputs(r)]
                if k != j
            ]
            value, *shown = (table.values(np.array([i]), k)[0] for k in [j, *others])
            conditions = tuple(
                Condition(table.names[k], x, x, table.columns[k].style)
                for k, x in zip(others, shown, strict=True)
            )
            if has_range[i, r]:
                finding = outside("group", table, j, value, ranges[:, i, r])
            else:
                guess = table.decode(j, expected[i, r]) if is_own[r] else None
                finding = Finding("group", table.names[j], value, guess)
            style, names = table.columns[j].style, tuple(table.names[k] for k in others)
            findings.append(
                finding._replace(conditions=conditions, others=names, style=style)
            )
        return findings

    @cached_property
    def _relations(self) -> Relations:
        return Relations(*self.relations)

    @cached_property
    def _targets(self) -> Array:
        """The place of each relation's target in ``columns``."""
        return np.searchsorted(self.columns, self._relations.columns)[
            self._relations.targets
        ]

    @cached_property
    def _roles(self) -> Array:
        """How much each relation says about each column."""
        roles = np.zeros((len(self._targets), len(self.columns)))
        for r, target in enumerate(self._targets):
            roles[r, np.searchsorted(self.columns, self._relations.inputs(r))] = (
                _INPUT_WEIGHT
            )
            roles[r, target] = 1
        return roles

    def _blame(self, places: Array, cells: Array) -> tuple[Array, Array]:
        """Return each row's evidence against each relation, and the column blamed for it.

        The culprit takes part in many broken relations, and in few that hold. Those that
        it has no part in need another.
        """
        deviations = self._relations.deviations(places, cells)
        evidence = self._relations.evidence(deviations)
        blamed = np.tile(self._targets, (len(evidence), 1))
        rows = np.flatnonzero((evidence > _DOUBT).any(axis=1))
        left = evidence[rows]
        votes = np.where(np.isnan(deviations[rows]), 0, np.log(np.maximum(left, 1) / 3))
        alibis = np.einsum("nr,rc->nc", np.minimum(votes, 0), self._roles)
        votes = np.maximum(votes, 0)
        farness = np.zeros((len(rows), len(self.columns)))
        is_number = np.isin(self._relations.columns, self.columns)
        numbers = np.searchsorted(
            self.columns, np.array(self._relations.columns)[is_number]
        )
        farness[:, numbers] = _FARNESS * np.fmin(abs(places[rows][:, is_number]), 6)
        is_label = np.ones(len(self.columns), bool)
        is_label[numbers] = False
        farness += alibis * np.where(is_label, _LABEL_ALIBI, _ALIBI)
        for k, (j, _) in enumerate(self._relations.keys):
            if k and j not in self._relations.columns:
                is_cleared = ~self._relations.may_be_mislabelled(places[rows], k)
                farness[is_cleared, self.columns.index(j)] = -1e6
        while len(rows):
            is_candidate = self._roles[left.argmax(axis=1)] > 0
            suspicion = np.einsum("nr,rc->nc", votes, self._roles) + farness
            culprit = np.where(is_candidate, suspicion, -np.inf).argmax(axis=1)
            is_explained = (self._roles.T[culprit] > 0) & (left > 0)
            blamed[rows] = np.where(is_explained, culprit[:, None], blamed[rows])
            left, votes = left * ~is_explained, votes * ~is_explained
            goes_on = (left > _DOUBT).any(axis=1)
            rows, left, votes, farness = (
                a[goes_on] for a in (rows, left, votes, farness)
            )
        return evidence, blamed

    def _usual_ranges(self, table: Table) -> Array:
        """Measure the targets in the cells of labels, where no term moves them."""
        relations = self._relations
        places, cells = relations.locate(table)
        is_usual = relations.evidence(relations.deviations(places, cells)) < SUSPECT
        ranges = np.full((5, len(relations.middles)), np.nan)
        original = relations.locate(table.original)[1]
        for r, target in enumerate(relations.targets):
            keys = [relations.keys[k][1] for k in relations.pairs[:, r] if k]
            if relations.weights[:, r].any() or any(isinstance(k, int) for k in keys):
                continue
            j = relations.columns[target]
            rows = is_usual[:, r] & (cells[r] >= 0) & np.isfinite(places[:, target])
            np.fmin.at(ranges[0], cells[r, rows], table.numbers(j)[rows])
            np.fmax.at(ranges[2], cells[r, rows], table.numbers(j)[rows])
            own = np.unique(cells[r, rows])
            warp = relations.warp[:, target]
            ranges[1, own] = (
                np.sinh(relations.middles[own] * warp[2] + warp[1]) * warp[0]
            )
            values, at = table.original.numbers(j), original[r]
            is_inside = (values >= ranges[0, at]) & (values <= ranges[2, at])
            for row, counted in (3, is_inside), (4, np.isfinite(values)):
                ranges[row, own] = np.bincount(at + 1, counted, ranges.shape[1] + 1)[
                    own + 1
                ]
        return ranges
