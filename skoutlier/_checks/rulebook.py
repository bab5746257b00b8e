"""Learning every check's rules from a table, and judging a table by all of them."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skoutlier._checks import CHECKS
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table

#: The suspects of a rule and column that has this many keep half of their evidence beyond
#: ``SUSPECT``, so that a large cause crowds out no other. From ``planted_errors.py``.
_CROWD = 8


class Judgement:
    """The evidence against each value of a table, which grows rule by rule."""

    def __init__(self, table: Table, n_sampled: int = 0) -> None:
        self.table, self._n_sampled = table, n_sampled
        #: The table without its suspect values.
        self.cleaned = table
        #: The highest evidence against each value, of shape (n_rows, n_columns).
        self.evidence = np.zeros((len(table), len(table.columns)), order="F")
        self._steps: list[tuple[Rule, Table]] = []
        self._step_of = np.full(self.evidence.shape, -1, np.int16, order="F")
        #: Marks the values that no rule has found, or vouched for.
        self._is_open = np.ones(self.evidence.shape, bool, order="F")
        self._vouched: list[tuple[list[int], Array]] = []

    def apply(self, rule: Rule, is_training: bool = False) -> Rule:
        """Judge the values that earlier rules have left open, and return the rule.

        In training, that is with its ``n_found``.
        """
        table, evidence = self.cleaned, rule.judge(self.cleaned)
        self._steps.append((rule, table))
        if not evidence.any():
            return rule
        at: Any = np.s_[:, rule.columns]
        if len(rule.columns) == 1:  # A view, where a list would copy.
            at = np.s_[:, rule.columns[0], None]
        before, steps, is_open = self.evidence[at], self._step_of[at], self._is_open[at]
        is_higher = is_open & (evidence > before)
        np.copyto(before, evidence, where=is_higher)
        np.copyto(steps, len(self._steps) - 1, where=is_higher)
        if evidence.min() < 0:
            before[is_open & (evidence < 0)] = 0
            is_open &= evidence >= 0
            self._vouched.append((rule.columns, evidence.min(axis=1) < 0))
        if evidence.max() >= SUSPECT:
            is_found = is_higher & (evidence >= SUSPECT)
            is_open &= ~is_found
            if is_training:
                rule = replace(rule, n_found=is_found.sum(axis=0))
            for place in np.flatnonzero(is_found.any(axis=0)).tolist():
                rows, j = np.flatnonzero(is_found[:, place]), rule.columns[place]
                if rule.n_found is not None:
                    crowding = 1 + (rule.n_found[place] / _CROWD) ** 2
                    before[rows, place] = (
                        SUSPECT + (before[rows, place] - SUSPECT) / crowding
                    )
                repairs = rule.repairs(table, rows, j)
                self.cleaned = self.cleaned.corrected(rows, j, repairs)
        self.evidence[at], self._step_of[at], self._is_open[at] = before, steps, is_open
        return rule

    def highest(self) -> Array:
        """Return the evidence against each row's most suspect value."""
        return self.evidence.max(axis=1, initial=0)

    def shares(self) -> Array:
        """Return each value's part in its row's score. Weak evidence gets very little."""
        return self.evidence**4

    def agreeing(self, rows: Array) -> Array:
        """Mark, in some rows, all columns of each rule that vouched for a value there."""
        is_agreeing = np.zeros((len(rows), self.evidence.shape[1]), bool)
        for columns, is_vouched in self._vouched:
            is_agreeing[:, columns] |= is_vouched[rows, None]
        return is_agreeing

    def suspects(self) -> tuple[Array, Array]:
        """Return the rows and the columns of all suspect values."""
        rows, columns = np.nonzero(self.evidence >= SUSPECT)
        return rows, columns

    def groups(self) -> Iterator[tuple[str, str, int, Array]]:
        """Yield the suspect values as their kind, level, column and rows."""
        rows, columns = self.suspects()
        for _, j, places in self._by_rule(rows, columns):
            [first] = self.findings(rows[places[:1]], columns[places[:1]])
            yield first.kind, first.level, j, rows[places]

    def findings(self, rows: Array, columns: Array) -> list[Finding]:
        """Say what the rule with the highest evidence holds against each of some values."""
        found: dict[int, Finding] = {}
        for step, j, places in self._by_rule(rows, columns):
            if step < 0:
                table = self.cleaned
                cells = table.cells(rows[places], j)
                some = [Finding("none", table.names[j], cell) for cell in cells]
            else:
                rule, table = self._steps[step]
                some = rule.findings(table, rows[places], j)
                if self._n_sampled:
                    some = [f._replace(n_sampled=self._n_sampled) for f in some]
            found.update(zip(places.tolist(), some, strict=True))
        return [found[place] for place in range(len(rows))]

    def _by_rule(self, rows: Array, columns: Array) -> Iterator[tuple[int, int, Array]]:
        """Yield each step and column, with the places of its values among these."""
        cells = pd.DataFrame({"step": self._step_of[rows, columns], "j": columns})
        for (step, j), places in sorted(cells.groupby(["step", "j"]).indices.items()):
            yield int(step), int(j), places


class Rulebook(NamedTuple):
    """The rules of one table, in the order in which they are applied."""

    rules: list[Rule]
    #: The size of the sample that they were learnt from, or 0 if that was all rows.
    n_sampled: int = 0

    @classmethod
    def learn(cls, table: Table) -> tuple[Self, Judgement]:
        """Return the rules, and what they say of the table itself."""
        rules, judgement = [], Judgement(table)
        for check in CHECKS:
            for rule in list(check.learn(judgement.cleaned)):
                rules.append(judgement.apply(rule, is_training=True))
        return cls(rules), judgement

    def judge(self, table: Table) -> Judgement:
        """Apply every rule to training rows or new ones."""
        judgement = Judgement(table, self.n_sampled)
        for rule in self.rules:
            judgement.apply(rule)
        return judgement

    def definition(self) -> list[dict[str, Any]]:
        """Return each rule's ``check`` and fields, for a model file."""
        return [
            {"check": rule.check}
            | {f.name: getattr(rule, f.name) for f in fields(rule)}
            for rule in self.rules
        ]

    @classmethod
    def from_definition(cls, definition: list[dict[str, Any]]) -> Self:
        """Undo :meth:`definition`."""
        named: dict[str, Any] = {check.check: check for check in CHECKS}
        states = map(dict, definition)
        return cls([named[state.pop("check")](**state) for state in states])
