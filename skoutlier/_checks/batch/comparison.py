"""A batch beside its reference: what every check of a batch is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._checks.batch.bins import Bins
from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.changes import changed_columns
from skoutlier._checks.batch.periods import cut_by_time, find_timeline, tells_the_time
from skoutlier._checks.batch.summary import Summary, hash_contents
from skoutlier._checks.batch.usual import Usual
from skoutlier._checks.rulebook import Rulebook
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table


@dataclass
class Comparison:
    """What the checks of a batch work on. Both tables are uniform samples."""

    reference: Table
    n_reference_rows: int
    #: The positions of the columns that identify a row.
    keys: list[int]
    rulebook: Rulebook
    batch: Table
    summary: Summary
    #: The number of wrong values in the whole batch, if it has been judged.
    n_wrong: int | None
    #: What has been found so far.
    causes: list[Cause] = field(default_factory=list)
    row_causes: list[Cause] = field(default_factory=list)
    _settled: set[Any] = field(default_factory=set)
    _bins: dict[int, Bins] = field(default_factory=dict)
    _distances: dict[int, float] = field(default_factory=dict)

    @cached_property
    def n_rows(self) -> int:
        """The batch's rows, without empty ones."""
        return int(np.count_nonzero(self.summary.hashes.any(axis=0)))

    @property
    def n_sampled(self) -> int:
        """The size of the batch's sample, or 0 if that is all of it."""
        return len(self.batch) * (len(self.batch) < self.n_rows)

    @property
    def coverage(self) -> float:
        """The share of the reference's rows that are in its sample."""
        return len(self.reference) / self.n_reference_rows

    @cached_property
    def timeline(self) -> int | None:
        """The position of the date column by which the batch is a period, or None."""
        return find_timeline(self.reference, self.batch)

    @cached_property
    def parts(self) -> Array:
        """The number of the part of the reference that each of its rows is in."""
        n_batches = self.n_reference_rows / self.n_rows
        return cut_by_time(self.reference, self.batch, self.timeline, n_batches)

    @cached_property
    def reference_hashes(self) -> Array:
        """The hash of each row of the reference, without its keys."""
        return hash_contents(self.reference, self.keys)[0]

    @cached_property
    def clocks(self) -> list[int]:
        """The columns that have changed as they were bound to, such as the month."""
        return [
            j for j in self._changed if tells_the_time(self.reference, self.batch, j)
        ]

    @cached_property
    def _changed(self) -> list[int]:
        return changed_columns(self.reference, self.batch)

    def bins(self, j: int) -> Bins:
        """Return the distribution of a column in each part of the reference."""
        if j not in self._bins:
            self._bins[j] = Bins.learn(self.reference, j, self.parts)
        return self._bins[j]

    def distance(self, j: int) -> float:
        """Return how far a column's distribution is from the reference's, up to 1."""
        if j not in self._distances:
            self._distances[j] = self.bins(j).distance(self.batch)
        return self._distances[j]

    def add(self, cause: Cause) -> None:
        """Note a cause, so that later checks pass over its columns."""
        finding = cause.finding
        if finding.usual and self.coverage < 1:
            finding = finding._replace(n_sampled=len(self.reference))
        self.causes.append(cause._replace(finding=finding))
        if finding.kind != "renamed_column":
            self._settled |= {finding.column, *finding.others}

    def has(self, kind: str) -> bool:
        """Whether a cause of some kind has been found."""
        return any(cause.finding.kind == kind for cause in self.causes)

    def is_settled(self, j: int) -> bool:
        """Whether a column has a cause already."""
        return self.reference.names[j] in self._settled

    def columns(self, *kinds: str) -> Iterator[int]:
        """Yield the changed columns of some kinds, or of any, that have no cause yet."""
        for j in self._changed:
            is_wanted = not kinds or self.reference.columns[j].kind in kinds
            if is_wanted and j not in self.clocks and not self.is_settled(j):
                yield j

    def is_in_other_parts(self, values: Array) -> Array:
        """Mark the reference's rows whose value some other part has too."""
        codes = pd.factorize(values)[0]
        one_part = np.zeros(len(codes), int)
        one_part[codes] = self.parts
        return np.bincount(codes, self.parts != one_part[codes])[codes] > 0

    def usual(self, values: Array, where: Array | None = None) -> Usual:
        """Average a value of the reference's rows, or of some, in each part."""
        parts = self.parts if where is None else self.parts[where]
        sizes = np.bincount(parts)
        sums = np.bincount(parts, values if where is None else values[where])
        return Usual(sums[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0])

    def n_known(self, j: int) -> int:
        """Return the number of the batch's values in a column that are not blank."""
        return self.summary.hashes.shape[1] - int(self.summary.n_blank[j])

    def share_cause(
        self,
        kind: str,
        j: int | None,
        share: float,
        usual: Usual,
        details: dict[str, Any],
    ) -> Cause:
        """Return a wrong cause about a share of the rows, which explains its column.

        The share is of the batch's sample, unless ``details`` has a "sample" of 0.
        """
        name = None if j is None else self.reference.names[j]
        bounds = float(usual.parts.min()), float(usual.parts.max())
        details = {"parts": usual.parts.tolist(), "sample": self.n_sampled} | details
        finding = Finding(
            kind, name, float(share), level=WRONG, usual=bounds, details=details
        )
        return Cause(finding, round(share * self.n_rows), () if j is None else (j,))
