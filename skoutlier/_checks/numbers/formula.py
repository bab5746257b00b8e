"""A row that breaks a sum, product, ratio or equality which the other rows keep."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from skoutlier._checks.exceptions import (
    Scope,
    conditions_of,
    explaining_condition,
    in_scope,
)
from skoutlier._checks.numbers.equations import Equation, find_equations
from skoutlier._checks.numbers.extreme import Margins
from skoutlier._checks.numbers.relations import Relations
from skoutlier._checks.numbers.scales import (
    MOST_WRONG,
    finite,
    measured,
    rounding_steps,
)
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table

#: Equations are looked for in this many rows, and in no fewer than this.
_SEARCH_ROWS, _LEAST_ROWS = 500, 20
#: What speaks for a culprit, in nats: that it is the result, and that another equation
#: in which it takes part is broken too. One that holds speaks against it as much.
_AS_RESULT, _SECOND_EQUATION = 2.5, 6.0
#: What speaks against a culprit that no value on its column's grid would mend.
_OFF_GRID = 10.0
#: A repair is sure if its column leads the next by this much.
_SURE_LEAD = 7.0


class Identity(NamedTuple):
    """An equation, the places of its columns among the rule's, and where it holds."""

    places: list[int]
    equation: Equation
    scope: Scope | None
    n_kept: int
    n_compared: int


@dataclass(frozen=True)
class Formula(Rule):
    """All equations of a table, since they tell together which value broke one."""

    check = "formula"
    identities: list[Any]
    #: For each column its rounding step, and what is usual for it: on its own, and
    #: beside the columns with which it shares no equation.
    steps: Array
    margins: Margins
    relations: Relations

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield one rule, if the table has equations."""
        candidates = measured(table, ("number", "date"))
        if len(candidates) < 2 or len(table) < _LEAST_ROWS:
            return
        X = finite(table.take(table.sample(_SEARCH_ROWS)), candidates)
        steps, found = rounding_steps(X), []
        for places, equation in find_equations(X, steps):
            columns = [candidates[place] for place in places]
            if _is_meaningful(table, columns, equation):
                found += _tried(table, columns, equation)
        columns = sorted({j for identity in found for j in identity.places})
        if not columns:
            return
        is_allowed = np.ones((len(columns), len(table.columns)), bool)
        for k, identity in enumerate(found):
            places = np.searchsorted(columns, identity.places)
            is_allowed[np.ix_(places, identity.places)] = False
            found[k] = identity._replace(places=places.tolist())
        yield cls(
            columns,
            found,
            steps[np.searchsorted(candidates, columns)],
            Margins.of(finite(table, columns)),
            Relations.learn(table, columns, is_allowed),
        )

    def judge(self, table: Table) -> Array:
        """Vouch for the results that hold, and blame one value for each that does not."""
        misses = self._misses(table)
        evidence = np.zeros((len(table), len(self.columns)), order="F")
        for identity, some in zip(self._identities(), misses, strict=True):
            evidence[:, identity.places[0]] -= some == some
        rows = np.flatnonzero((misses > 1).any(axis=0))
        if len(rows):
            for k, at, culprits, _, _ in self._culprits(table.take(rows)):
                evidence[rows[at], culprits] = BROKEN + np.log(misses[k, rows[at]]) / 4
        return evidence

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """State the equation, solved for the value that is to blame."""
        table, found = table.take(rows), {}
        values, identities = table.values(np.arange(len(rows)), j), self._identities()
        for k, at, culprits, mended, leads in self._culprits(table):
            places, equation, scope, n_kept, n_compared = identities[k]
            columns = [self.columns[place] for place in places]
            for i in np.flatnonzero(culprits == self.columns.index(j)).tolist():
                found[at[i]] = Finding(
                    "formula",
                    table.names[j],
                    values[at[i]],
                    table.decode(j, mended[i]),
                    WRONG,
                    is_sure=bool(leads[i] >= _SURE_LEAD),
                    rule=_written(table, columns, equation, columns.index(j)),
                    others=tuple(table.names[other] for other in columns if other != j),
                    conditions=conditions_of(scope, table),
                    n_compared=n_compared,
                    n_usual=n_kept,
                    style=table.columns[j].style,
                )
        return [found[i] for i in range(len(rows))]

    def _identities(self) -> list[Identity]:
        return [Identity(p, Equation(*e), *rest) for p, e, *rest in self.identities]

    def _misses(self, table: Table) -> Array:
        X = finite(table, self.columns)
        return np.array(
            [
                np.where(in_scope(scope, table), equation.misses(X[:, places]), np.nan)
                for places, equation, scope, _, _ in self._identities()
            ]
        )

    def _culprits(
        self, table: Table
    ) -> Iterator[tuple[int, Array, Array, Array, Array]]:
        """Find the value that broke each equation: the one whose mending helps most.

        Yield an equation's number and rows, and for each the culprit's place, its mended
        value, and its lead over the next column.
        """
        X, misses, identities = (
            finite(table, self.columns),
            self._misses(table),
            self._identities(),
        )
        takes_part = np.zeros((len(identities), len(self.columns)), bool)
        for k, identity in enumerate(identities):
            takes_part[k, identity.places] = True
        is_open = misses > 1
        votes = _SECOND_EQUATION * (is_open * 1.0 - (misses <= 1)).T @ takes_part
        for k, (places, equation, *_) in enumerate(identities):
            if not len(rows := np.flatnonzero(is_open[k])):
                continue
            some, own = table.take(rows), X[rows][:, places]
            mended, gains = np.empty_like(own), votes[rows][:, places]
            gains[:, 0] += _AS_RESULT
            for t, place in enumerate(places):
                trial = own.copy()
                trial[:, t] = mended[:, t] = _on_grid(
                    equation.solved(own, t), self.steps[place]
                )
                gains[:, t] -= _OFF_GRID * ~(equation.misses(trial) <= 1)
                gains[:, t] -= _OFF_GRID * np.isnan(mended[:, t]) * 100
                gains[:, t] += _OFF_GRID * ~np.isclose(
                    own[:, t], _on_grid(own[:, t], self.steps[place])
                )
                gains[:, t] += self._oddness(some, place, own[:, t])
                gains[:, t] -= self._oddness(some, place, mended[:, t])
            best, each = gains.argmax(axis=1), np.arange(len(rows))
            culprits = np.array(places)[best]
            is_open[:, rows] &= ~takes_part[:, culprits]
            yield (
                k,
                rows,
                culprits,
                mended[each, best],
                gains[each, best] - np.sort(gains)[:, -2],
            )

    def _oddness(self, table: Table, place: int, values: Array) -> Array:
        """Return the evidence against some values of a column, apart from equations."""
        table = table.corrected(np.arange(len(table)), self.columns[place], values)
        relations = Relations(*self.relations)
        evidence = relations.evidence(relations.deviations(*relations.locate(table)))
        alone = Margins(*self.margins).evidence(finite(table, self.columns))[:, place]
        return np.maximum(
            alone, evidence[:, relations.targets == place].max(1, initial=0)
        )


def _is_meaningful(table: Table, columns: list[int], equation: Equation) -> bool:
    """Dates take part only as the time between them."""
    is_date = np.array([table.columns[j].kind == "date" for j in columns])
    weights = np.append(-1, equation.weights)[is_date]
    return not is_date.any() or (not equation.is_product and weights.sum() == 0)


def _tried(table: Table, columns: list[int], equation: Equation) -> list[Identity]:
    """Try an equation on all rows, and keep it if it holds in most of some scope."""
    misses = equation.misses(finite(table, columns))
    scope = explaining_condition(table, misses > 1, misses == misses, columns)
    if [*equation.weights] == [1] and _is_mere_default(
        finite(table, columns)[in_scope(scope, table) & (misses == misses)], equation
    ):
        return []
    misses = equation.misses(finite(table.original, columns))
    overall = np.sum(misses > 1) / max(np.sum(misses == misses), 1)
    misses = misses[in_scope(scope, table.original) & (misses == misses)]
    n_kept = int(np.count_nonzero(misses <= 1))
    # An equation that is often broken needs a condition that accounts for most of that.
    most = MOST_WRONG if overall <= MOST_WRONG else overall / 3
    if n_kept < (1 - most) * len(misses) or n_kept < _LEAST_ROWS:
        return []
    return [Identity(columns, equation, scope, n_kept, len(misses))]


def _is_mere_default(X: Array, equation: Equation) -> bool:
    broken = X[equation.misses(X) > 1]
    if len(broken) <= max(0.02 * len(X), 2):
        return False
    higher = np.mean(broken[:, 0] > equation.solved(broken))
    shares = np.unique(X[:, 0], return_counts=True)[1] / len(X)
    return not 0.2 < higher < 0.8 or shares @ shares > 0.02


def _on_grid(values: Array, step: float) -> Array:
    values = np.where(abs(values) < 1e300, values, np.nan)
    return values.round(round(-np.log10(step))) if step else values


def _written(table: Table, columns: list[int], equation: Equation, place: int) -> str:
    """Write the equation solved for one column, with "{0}" for the first other one."""
    from skoutlier._findings.sentences.numbers import write_product, write_sum

    weights = np.append(-1, equation.weights)
    own, weights = -weights[place], np.delete(weights, place)
    if equation.is_product:
        return write_product(weights / own, equation.constant ** (1 / own))
    is_date = [table.columns[j].kind == "date" for j in columns]
    return write_sum(
        weights / own, equation.constant / own, is_date.pop(place), is_date
    )
