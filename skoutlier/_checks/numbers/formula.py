"""A row that breaks a sum, product, ratio or equality which the other rows keep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skoutlier._checks.exceptions import (
    Scope,
    conditions_of,
    explaining_condition,
    in_scope,
)
from skoutlier._checks.numbers.equations import SEARCH_ROWS, Equation, find_equations
from skoutlier._checks.numbers.extreme import Margins
from skoutlier._checks.numbers.habits import (
    is_capped,
    is_default,
    is_optional,
    lacks_a_term,
)
from skoutlier._checks.numbers.rates import as_factors, with_rates
from skoutlier._checks.numbers.relations import Relations
from skoutlier._checks.numbers.scales import (
    MOST_WRONG,
    finite,
    measured,
    rounding_steps,
)
from skoutlier._checks.numbers.scatter import is_scattered
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import UNUSUAL, WRONG, Finding
from skoutlier._findings.sentences.numbers import write_product, write_sum
from skoutlier._tables.table import Table

_LEAST_ROWS = 20
#: What is usual for each column is learnt from this many rows.
_BLAME_ROWS = 5000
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
    level: str


class Blame(NamedTuple):
    """The rows that break an identity, and for each the culprit and its mended value."""

    identity: int
    rows: Array
    places: Array
    mended: Array
    is_sure: Array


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
    #: What speaks for each column as a culprit, as it surely was one in training.
    record: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield one rule, if the table has equations."""
        candidates = measured(table, ("number", "date"))
        if len(candidates) < 2 or len(table) < _LEAST_ROWS:
            return
        X = finite(table.take(table.sample(SEARCH_ROWS)), candidates)
        steps, found = rounding_steps(X), []
        names = [table.names[j] for j in candidates]
        for places, equation in find_equations(X, steps, names):
            found += _tried(table, [candidates[place] for place in places], equation)
        columns = sorted({j for identity in found for j in identity.places})
        if not columns:
            return
        is_allowed = np.ones((len(columns), len(table.columns)), bool)
        for k, identity in enumerate(found):
            places = np.searchsorted(columns, identity.places).tolist()
            is_allowed[np.ix_(places, identity.places)] = False
            found[k] = identity._replace(places=places)
        steps, margins = (
            steps[np.searchsorted(candidates, columns)],
            Margins.of(finite(table, columns)),
        )
        relations = Relations.learn(
            table.take(table.sample(_BLAME_ROWS)), columns, is_allowed
        )
        rule = cls(columns, found, steps, margins, relations, np.zeros(len(columns)))
        n_sure = np.zeros(len(columns))
        for blame in rule._blames(table):
            np.add.at(n_sure, blame.places[blame.is_sure], 1)
        yield replace(rule, record=np.log1p(n_sure))

    def judge(self, table: Table) -> Array:
        """Vouch for the results that are computed, and blame one value for each miss."""
        misses = self._misses(table)
        evidence = np.zeros((len(table), len(self.columns)), order="F")
        for identity, some in zip(self._identities, misses, strict=True):
            evidence[:, identity.places[0]] -= some == some
        for k, rows, places, _, _ in self._blames(table, misses):
            evidence[rows, places] = BROKEN + np.log(misses[k, rows]) / 4
        return evidence

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """State the equation, solved for the value that is to blame."""
        values, found = table.values(rows, j), {}
        for blame in self._blames(table.take(rows)):
            places, equation, scope, n_kept, n_compared, level = self._identities[
                blame.identity
            ]
            columns = [self.columns[place] for place in places]
            if j not in columns:
                continue
            shared = Finding(
                "formula",
                table.names[j],
                level=level,
                rule=_written(table, columns, equation, columns.index(j)),
                others=tuple(table.names[other] for other in columns if other != j),
                conditions=conditions_of(scope, table),
                n_compared=n_compared,
                n_usual=n_kept,
                style=table.columns[j].style,
            )
            for i, place, mended, is_sure in zip(*blame[1:], strict=True):
                if self.columns[place] == j:
                    expected = table.decode(j, mended)
                    found[i] = shared._replace(
                        value=values[i], expected=expected, is_sure=bool(is_sure)
                    )
        return [found[i] for i in range(len(rows))]

    @cached_property
    def _identities(self) -> list[Identity]:
        return [Identity(p, Equation(*e), *rest) for p, e, *rest in self.identities]

    def _misses(self, table: Table) -> Array:
        X = finite(table, self.columns)
        return np.array(
            [
                np.where(in_scope(scope, table), equation.misses(X[:, places]), np.nan)
                for places, equation, scope, *_ in self._identities
            ]
        )

    def _blames(self, table: Table, misses: Array | None = None) -> Iterator[Blame]:
        """Find the value that broke each equation: the one whose mending helps most."""
        misses = self._misses(table) if misses is None else misses
        if not (is_open := misses > 1).any():
            return
        takes_part = np.zeros((len(misses), len(self.columns)), bool)
        for k, identity in enumerate(self._identities):
            takes_part[k, identity.places] = True
        for k, (places, equation, *_) in enumerate(self._identities):
            if len(rows := np.flatnonzero(is_open[k])):
                some, each = misses[:, rows].T, np.arange(len(rows))
                votes = ((some > 1) * 1.0 - (some <= 1)) @ takes_part[:, places]
                mended, gains = self._mendings(table.take(rows), places, equation)
                gains += _SECOND_EQUATION * votes
                gains[:, 0] += _AS_RESULT
                best = (gains + self.record[places]).argmax(axis=1)
                is_sure = gains[each, best] >= np.sort(gains)[:, -2] + _SURE_LEAD
                culprits = np.array(places)[best]
                is_open[:, rows] &= ~takes_part[:, culprits]
                yield Blame(k, rows, culprits, mended[each, best], is_sure)

    def _mendings(
        self, table: Table, places: list[int], equation: Equation
    ) -> tuple[Array, Array]:
        """Return each column's value that would mend a row, and how much likelier it is."""
        X = finite(table, self.columns)[:, places]
        mended, gains = np.empty((2, *X.shape))
        for t, place in enumerate(places):
            trial, step = X.copy(), self.steps[place]
            trial[:, t] = mended[:, t] = _on_grid(equation.solved(X, t), step)
            was_off = ~np.isclose(X[:, t], _on_grid(X[:, t], step))
            gains[:, t] = _OFF_GRID * (was_off * 1.0 - ~(equation.misses(trial) <= 1))
            gains[:, t] += self._oddness(table, place, X[:, t])
            gains[:, t] -= self._oddness(table, place, mended[:, t])
        return mended, np.where(np.isnan(mended), -np.inf, gains)

    def _oddness(self, table: Table, place: int, values: Array) -> Array:
        """Return the evidence against some values of a column, apart from equations."""
        table = table.corrected(np.arange(len(table)), self.columns[place], values)
        relations = Relations(*self.relations)
        evidence = relations.evidence(relations.deviations(*relations.locate(table)))
        alone = Margins(*self.margins).evidence(finite(table, self.columns))[:, place]
        return np.column_stack([alone, evidence[:, relations.targets == place]]).max(
            axis=1
        )


def _tried(table: Table, columns: list[int], equation: Equation) -> list[Identity]:
    """Try an equation on all rows, and keep it if it holds in most of some scope."""
    # Dates take part only as the time between them.
    is_date = np.array([table.columns[j].kind == "date" for j in columns])
    if is_date.any() and (
        equation.is_product or np.append(-1, equation.weights) @ is_date
    ):
        return []
    # What mostly happens on the same day may well take longer.
    if is_date.all() and len(columns) == 2 and not equation.constant:
        return []
    X = finite(table, columns)
    if is_capped(X, equation) or is_optional(X, equation):
        return []
    misses = equation.misses(X)
    scope = explaining_condition(table, misses > 1, misses == misses, columns)
    n_zeros = (as_factors(X[misses > 1], equation.rates) == 0).sum(axis=0)[1:]
    if not scope and n_zeros.max() >= max(0.8 * np.sum(misses > 1), _LEAST_ROWS):
        # A term's 0 then stands for a value that was not computed.
        j, signs = columns[1 + n_zeros.argmax()], pd.Index([-1.0, 1.0])
        scope = Scope(column=j, by_sign=True, labels=signs, with_missing=False)
    # Misses of one size that another column predicts are a rule: a clock wraps around.
    offsets = (X[:, 0] - equation.solved(X))[misses > 1].round(6)
    is_alike = (
        not scope and len(offsets) and np.mean(offsets == np.median(offsets)) > 0.9
    )
    if is_alike and not is_scattered(table, misses > 1, columns[:1]):
        return []
    if [*equation.weights] == [1] and is_default(X[in_scope(scope, table)], equation):
        return []
    misses = equation.misses(finite(table.original, columns))
    overall = np.sum(misses > 1) / max(np.sum(misses == misses), 1)
    misses = misses[in_scope(scope, table.original) & (misses == misses)]
    n_kept = int(np.count_nonzero(misses <= 1))
    # An equation that is often broken needs a condition that accounts for most of that.
    most = MOST_WRONG if overall <= MOST_WRONG else overall / 3
    if n_kept < max((1 - most) * len(misses), _LEAST_ROWS):
        return []
    level = UNUSUAL if lacks_a_term(table, columns, equation, scope) else WRONG
    return [Identity(columns, equation, scope, n_kept, len(misses), level)]


def _on_grid(values: Array, step: float) -> Array:
    values = np.where(abs(values) < 1e300, values, np.nan)
    return values.round(round(-np.log10(step))) if step else values


def _written(table: Table, columns: list[int], equation: Equation, place: int) -> str:
    """Write the equation solved for one column, with "{0}" for the first other one."""
    weights = np.append(-1, equation.weights)
    own, weights = -weights[place], np.delete(weights, place)
    if equation.is_product:
        product = write_product(weights / own, equation.constant ** (1 / own))
        return with_rates(
            product, np.delete(equation.rates, place), equation.rates[place]
        )
    is_date = [table.columns[j].kind == "date" for j in columns]
    return write_sum(
        weights / own, equation.constant / own, is_date.pop(place), is_date
    )
