"""Learning every check's rules from a table, and judging a table by all of them."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NamedTuple, Self

import numpy as np

from skoutlier._checks import CHECKS
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table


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

    def apply(self, rule: Rule) -> None:
        """Judge the values that no earlier rule has found."""
        table, columns = self.cleaned, rule.columns
        evidence, before = rule.judge(table), self.evidence[:, columns]
        is_higher = (evidence > before) & (before < SUSPECT)
        self.evidence[:, columns] = np.where(is_higher, evidence, before)
        steps = self._step_of[:, columns]
        self._step_of[:, columns] = np.where(is_higher, len(self._steps), steps)
        self._steps.append((rule, table))
        is_found = is_higher & (evidence >= SUSPECT)
        for place in np.flatnonzero(is_found.any(axis=0)).tolist():
            rows, j = np.flatnonzero(is_found[:, place]), columns[place]
            self.cleaned = self.cleaned.corrected(rows, j, rule.repairs(table, rows, j))

    def highest(self) -> Array:
        """Return the evidence against each row's most suspect value."""
        return self.evidence.max(axis=1, initial=0)

    def shares(self) -> Array:
        """Return each value's part in its row's score. Weak evidence gets very little."""
        return self.evidence**4

    def suspects(self) -> tuple[Array, Array]:
        """Return the rows and the columns of all suspect values."""
        rows, columns = np.nonzero(self.evidence >= SUSPECT)
        return rows, columns

    def findings(self, rows: Array, columns: Array) -> list[Finding]:
        """Say what the rule with the highest evidence holds against each of some values."""
        found: dict[int, Finding] = {}
        for (step, j), places in _groups(self._step_of[rows, columns], columns):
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
                rules.append(rule)
                judgement.apply(rule)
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
    def from_definition(cls, definition: list[dict[str, Any]], n_sampled: int) -> Self:
        """Undo :meth:`definition`."""
        named: dict[str, Any] = {check.check: check for check in CHECKS}
        states = map(dict, definition)
        return cls([named[state.pop("check")](**state) for state in states], n_sampled)


def _groups(steps: Array, columns: Array) -> Iterator[tuple[list[int], Array]]:
    pairs, group = np.unique([steps, columns], axis=1, return_inverse=True)
    for number, pair in enumerate(pairs.T.tolist()):
        yield pair, np.flatnonzero(group.ravel() == number)
