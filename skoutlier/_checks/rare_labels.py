"""Labels that are far rarer than all the regular ones, such as junk in a status column."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.labels import by_frequency
from skoutlier._checks.rule import MOST_BROKEN, SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table

#: The chance of a correct label falls with this power of the gap to the regular ones.
_STEEPNESS = 3
#: If new labels keep coming beside more regular ones than this, they are new customers.
_MOST_REGULAR = 20


@dataclass(frozen=True)
class RareLabels(Rule):
    """A column keeps to its regular labels."""

    check = "rare_labels"
    labels: pd.Index
    #: For each label, and last for a new one: its count, and the evidence against it.
    counts: Array
    evidence: Array
    n_rows: int

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        for j, column in enumerate(table.columns):
            if column.kind != "category" or column.calendar_parts:
                continue
            labels, counts = by_frequency(table, j)
            if not len(labels) or (
                column.is_open and np.sum(counts > 2) > _MOST_REGULAR
            ):
                continue
            # However rare, a label may be right, so it ranks below most wrong values.
            evidence = _evidence(np.append(counts, 1))
            evidence = np.minimum(evidence, SUSPECT + np.log1p(abs(evidence - SUSPECT)))
            # If nothing was new for a long while, something new is worth a look.
            if not column.is_open and counts[-1] > 2 and counts.sum() >= 100:
                evidence[-1] = max(evidence[-1], SUSPECT)
            written = table.original.labels(j).positions_in(labels)
            true_counts = np.append(
                np.bincount(written + 1, minlength=len(labels) + 1)[1:], 0
            )
            yield cls([j], labels, true_counts, evidence, len(table))

    def judge(self, table: Table) -> Array:
        labels = table.labels(self.columns[0])
        return labels.spread(self.evidence[labels.lookup(self.labels)])[:, None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        counts = self.counts[table.labels(j).positions_in(self.labels)[rows]].tolist()
        usual = Finding("rare_label", table.names[j], expected=self.labels[0])
        usual = usual._replace(n_usual=int(self.counts[0]), n_compared=self.n_rows)
        return [
            usual._replace(value=cell, details={"count": count})
            for cell, count in zip(table.cells(rows, j), counts, strict=True)
        ]


def _evidence(counts: Array) -> Array:
    """Return the evidence against labels, from their counts in falling order.

    A label is as likely as all that are as rare together (Good and Turing). Below a gap
    in the counts it is less likely, unless labels there recur: then they are minorities.
    """
    as_rare = counts[::-1].cumsum()[::-1]
    shares = as_rare[np.searchsorted(-counts, -counts)] / counts.sum()
    gaps = np.where(shares[1:] <= MOST_BROKEN, counts[:-1] / counts[1:] ** 2.0, 1)
    is_below = np.arange(len(counts)) > gaps.argmax()
    return _STEEPNESS * np.log(max(gaps.max(), 1)) * is_below - np.log(shares)
