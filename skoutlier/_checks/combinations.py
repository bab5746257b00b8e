"""Two common labels that hardly ever go together, such as a carrier and an airport."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self, TypedDict

import numpy as np
import pandas as pd

from skoutlier._checks.labels import by_frequency
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Condition, Finding
from skoutlier._tables.table import Table

#: So many columns are paired, each by so many of its commonest labels.
_MOST_COLUMNS, _MOST_LABELS = 25, 100
#: A pair is avoided if chance alone would give it this many times as many rows.
_AVOIDED = 10


class Pair(TypedDict):
    """Two columns, as positions in the rule's, and their labels' cross table."""

    first: int
    second: int
    #: The rows of each two labels, and the evidence against them. The last row and
    #: column are for all other labels.
    counts: Array
    evidence: Array


@dataclass(frozen=True)
class Combinations(Rule):
    """The rows of a label avoid some labels of another column."""

    check = "combinations"
    #: Each column's commonest labels.
    labels: list[pd.Index]
    #: In each, the first column is the one that the other tells more about.
    pairs: list[Pair]

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        columns = [
            j
            for j, column in enumerate(table.columns)
            if column.kind == "category" and not column.calendar_parts
        ][:_MOST_COLUMNS]
        labels = [by_frequency(table, j)[0][:_MOST_LABELS] for j in columns]
        rule, sizes = cls(columns, labels, []), [len(x) for x in labels]
        codes, written = rule._codes(table), rule._codes(table.original)
        for a, b in combinations(range(len(columns)), 2):
            counts = _cross(codes[a], codes[b], sizes[a], sizes[b])[:-1, :-1]
            evidence = np.pad(_evidence(counts), (0, 1))
            if evidence.max() >= SUSPECT:
                if counts.max(axis=0).sum() < counts.max(axis=1).sum():
                    a, b, evidence = b, a, evidence.T
                counts = _cross(written[a], written[b], sizes[a], sizes[b])
                rule.pairs.append(
                    Pair(first=a, second=b, counts=counts, evidence=evidence)
                )
        if rule.pairs:
            yield rule

    def judge(self, table: Table) -> Array:
        """Blame the value of a row that takes part in the most."""
        codes = self._codes(table)
        votes, highest = np.zeros((2, len(self.columns), len(table)))
        for pair in self.pairs:
            a, b = pair["first"], pair["second"]
            evidence = pair["evidence"][codes[a], codes[b]]
            rows = np.flatnonzero(evidence)
            for end, vote in (a, 1), (b, 0.9):
                votes[end, rows] += vote * evidence[rows]
                highest[end, rows] = np.maximum(highest[end, rows], evidence[rows])
        return (highest * (np.arange(len(votes))[:, None] == votes.argmax(axis=0))).T

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        own, codes, found = self.columns.index(j), self._codes(table.take(rows)), []
        sides = [
            (p["second"], p["counts"], p["evidence"])
            for p in self.pairs
            if p["first"] == own
        ]
        sides += [
            (p["first"], p["counts"].T, p["evidence"].T)
            for p in self.pairs
            if p["second"] == own
        ]
        best = np.argmax(
            [evidence[codes[own], codes[k]] for k, _, evidence in sides], axis=0
        )
        for i, cell in enumerate(table.cells(rows, j)):
            other, counts, _ = sides[best[i]]
            counts, label = (
                counts[:, codes[other][i]],
                self.labels[other][codes[other][i]],
            )
            finding = Finding(
                "combination",
                table.names[j],
                cell,
                self.labels[own][counts[:-1].argmax()],
                conditions=(Condition(table.names[self.columns[other]], label, label),),
                n_compared=int(counts.sum()),
                n_usual=int(counts[:-1].max()),
                details={"count": int(counts[codes[own][i]])},
            )
            found.append(finding)
        return found

    def _codes(self, table: Table) -> list[Array]:
        pairs = zip(self.columns, self.labels, strict=True)
        return [table.labels(j).positions_in(labels) for j, labels in pairs]


def _cross(first: Array, second: Array, n_first: int, n_second: int) -> Array:
    cells = first % (n_first + 1) * (n_second + 1) + second % (n_second + 1)
    return np.bincount(cells, minlength=(n_first + 1) * (n_second + 1)).reshape(
        n_first + 1, -1
    )


def _evidence(counts: Array) -> Array:
    """Return the evidence against each pair of labels.

    A pair is less likely the more rows chance would give it, unless it recurs, or many
    rows have some avoided pair: then the two columns are only loosely tied.
    """
    n_rows = max(counts.sum(), 1)
    by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / n_rows
    is_avoided = by_chance > _AVOIDED * np.maximum(counts, 1)
    share = max(counts[is_avoided].sum(), 1) / n_rows
    gaps = np.maximum(by_chance / np.maximum(counts, 1) ** 2.0, 1)
    return (2 * np.log(gaps) - np.log(share)) * is_avoided
