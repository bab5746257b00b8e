"""Two common labels that hardly ever go together, such as a carrier and an airport."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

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


@dataclass(frozen=True)
class Combinations(Rule):
    """The labels of one column that the rows of each label of another one avoid."""

    check = "combinations"
    other: int
    #: The labels of the column to blame, and of the other.
    labels: list[pd.Index]
    #: The rows of each pair, and the evidence against it. The last are for other labels.
    counts: Array
    evidence: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        columns = [j for j, c in enumerate(table.columns) if c.kind == "category"]
        columns = [j for j in columns if not table.columns[j].calendar_parts][
            :_MOST_COLUMNS
        ]
        labels = {j: by_frequency(table, j)[0][:_MOST_LABELS] for j in columns}
        codes = {j: table.labels(j).positions_in(labels[j]) for j in columns}
        for j, k in combinations(columns, 2):
            counts = _cross(codes[j], codes[k], len(labels[j]), len(labels[k]))
            evidence = _evidence(counts[:-1, :-1])
            if evidence.max(initial=0) < SUSPECT:
                continue
            # The column that the other tells more about is the one to blame.
            if counts.max(axis=0).sum() < counts.max(axis=1).sum():
                j, k, evidence = k, j, evidence.T
            written = [table.original.labels(x).positions_in(labels[x]) for x in (j, k)]
            counts = _cross(*written, len(labels[j]), len(labels[k]))
            yield cls([j], k, [labels[j], labels[k]], counts, np.pad(evidence, (0, 1)))

    def judge(self, table: Table) -> Array:
        return self.evidence[self._codes(table)][:, None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        found, (own, theirs) = [], self._codes(table)
        for cell, a, b in zip(
            table.cells(rows, j), own[rows], theirs[rows], strict=True
        ):
            counts, label = self.counts[:, b], self.labels[1][b]
            finding = Finding(
                "combination",
                table.names[j],
                cell,
                self.labels[0][counts[:-1].argmax()],
                conditions=(Condition(table.names[self.other], label, label),),
                n_compared=int(counts.sum()),
                n_usual=int(counts[:-1].max()),
                details={"count": int(counts[a])},
            )
            found.append(finding)
        return found

    def _codes(self, table: Table) -> tuple[Array, ...]:
        pairs = zip([*self.columns, self.other], self.labels, strict=True)
        return tuple(table.labels(j).positions_in(labels) for j, labels in pairs)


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
