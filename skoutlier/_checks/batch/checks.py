"""The list of the checks of a batch, and running them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skoutlier._checks.batch.blanks import blanks, first_blanks
from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.clocks import moved_on
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.date_order import date_order
from skoutlier._checks.batch.drift import drift
from skoutlier._checks.batch.errors import more_errors
from skoutlier._checks.batch.filled import filled
from skoutlier._checks.batch.header import Header
from skoutlier._checks.batch.keys import find_keys
from skoutlier._checks.batch.letter_case import letter_case
from skoutlier._checks.batch.reloaded import loaded_twice, old_rows
from skoutlier._checks.batch.repeats import (
    ROWS_FOR_CHANCE,
    empty_rows,
    repeated_keys,
    repeated_rows,
)
from skoutlier._checks.batch.same_time import same_time
from skoutlier._checks.batch.stale import stale_dates
from skoutlier._checks.batch.summary import Summariser, Summary, sample_size
from skoutlier._checks.batch.swapped import swapped_columns
from skoutlier._checks.batch.time_zone import time_zone
from skoutlier._checks.batch.unit import other_unit, partly_other_unit
from skoutlier._checks.batch.volume import few_rows
from skoutlier._checks.rulebook import Rulebook
from skoutlier._tables.table import Table

#: A column gets one cause, from the first check that finds one. So the checks that
#: explain most come first: swapped columns would also seem to be in another unit.
CHECKS: list[Callable[[Comparison], Iterator[Cause]]] = [
    old_rows,
    loaded_twice,
    swapped_columns,
    blanks,
    date_order,
    filled,
    letter_case,
    partly_other_unit,
    other_unit,
    stale_dates,
    same_time,
    few_rows,
    moved_on,
    more_errors,
    drift,
    time_zone,
    first_blanks,
]


class BatchChecks:
    """Sums up a batch in one pass, and finds its causes.

    ``sample`` is a uniform sample, in their order, of ``n_rows`` rows: those of the
    reference, or else those of the batch itself. ``key`` names a key that the user
    gave, which is no column of the Table. Only one that ``compares`` has ``all_causes``.
    """

    def __init__(
        self, sample: Table, n_rows: int, key: Any = None, *, compares: bool = True
    ) -> None:
        self._sample, self._n_rows = sample, n_rows
        self._size = sample_size(len(sample.columns)) if compares else ROWS_FOR_CHANCE
        self._keys = find_keys(sample, n_rows, not compares and len(sample) == n_rows)
        self._key_names = [sample.names[j] for j in self._keys]
        self._key_names += [key] * (key is not None)

    def start(self) -> Summariser:
        """Return an accumulator for the batch's chunks."""
        hashes = np.zeros((1 + len(self._key_names), 0), np.uint64)
        n_blank = np.zeros(len(self._sample.columns), int)
        no_rows = self._sample.frame[:0].set_axis(hashes[0])
        return Summariser(
            self._keys, self._size, Summary(hashes, n_blank, no_rows, n_blank[:0])
        )

    def row_causes(self, summary: Summary) -> list[Cause]:
        """Find empty rows, repeated rows and repeated keys. They need no reference."""
        return self._row_causes(summary, Table(summary.sample(), self._sample.schema))

    def all_causes(
        self,
        summary: Summary,
        header: Header,
        rulebook: Rulebook,
        n_wrong: int | None = None,
    ) -> list[Cause]:
        """Also find how the batch differs from the reference, which taught the rules.

        ``n_wrong``, the number of values that they call wrong, saves applying them again.
        """
        batch = Table(summary.sample(), self._sample.schema)
        pair = Comparison(
            self._sample, self._n_rows, self._keys, rulebook, batch, summary, n_wrong
        )
        pair.row_causes = self._row_causes(summary, batch)
        for cause in header.causes(summary.hashes.shape[1]):
            pair.add(cause)
        if len(header.missing) == len(batch.columns):
            return pair.causes
        for check in CHECKS if pair.n_rows else [few_rows]:
            for cause in check(pair):
                pair.add(cause)
        # A key that has filled with a default also repeats.
        explained = {c.finding.column for c in pair.causes if c.explains} - {None}
        return pair.causes + [
            c for c in pair.row_causes if c.finding.column not in explained
        ]

    def _row_causes(self, summary: Summary, batch: Table) -> list[Cause]:
        return [
            *empty_rows(summary),
            *repeated_rows(summary, batch, self._keys),
            *repeated_keys(summary, self._key_names, len(self._keys)),
        ]
