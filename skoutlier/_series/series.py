"""One series, which can also go back in time for rows that come late or again."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._series.readings import Details, Readings
from skoutlier._series.state import State


class Series(NamedTuple):
    """The latest batch of a series, with its states before and after that batch."""

    #: None if the batch starts the series.
    before: State | None
    batch: Readings
    after: State

    @property
    def remembered(self) -> Readings:
        """The latest batch, after the rows that are remembered from before it."""
        return self.before.history.join(self.batch) if self.before else self.batch

    def numbered(self, rows: Readings, *, learning: bool) -> Readings:
        """Number rows that have no times: they are the latest batch, or follow it."""
        if not learning and np.array_equal(rows.values, self.batch.values, True):
            return self.batch
        return rows._replace(times=self.after.n_rows + np.arange(len(rows.times) * 1.0))

    @property
    def n_before(self) -> int:
        """The rows of the series before its latest batch."""
        return self.before.n_rows if self.before else 0

    def receive(
        self, rows: Readings, *, learning: bool, details: list[Details] | None = None
    ) -> tuple["Series", Array, Array]:
        """Judge rows in order of time, each against the rows before it.

        Returns the series with these rows, its new batch's scores, and the positions of
        ``rows`` in that batch.
        """
        start, latest = rows.times[0], self.after.latest_time
        # A repeated time may span two batches. But a learnt row that is only scored
        # again must not follow itself.
        if start > latest or (learning and start == latest):
            before, positions = self.after, np.arange(len(rows.times))
        else:
            before, later = self._rewind(start)
            # A row replaces those that had its time.
            merged = rows.join(later.take(~np.isin(later.times, rows.times)))
            order = merged.times.argsort(kind="stable")
            positions, rows = order.argsort()[: len(rows.times)], merged.take(order)
        after, scores = before.advance(rows, details)
        if len(after.history.times) == len(rows.times) == after.n_rows:
            rows = after.history  # The same rows, kept once.
        return Series(before if before.n_rows else None, rows, after), scores, positions

    def _rewind(self, time: float) -> tuple[State, Readings]:
        """Return the state just before a time, and the remembered rows from then on."""
        state, rows = self.before, self.batch
        if state is None or time < state.latest_time:
            state, rows = self.after.blank(), self.remembered
        n_earlier = rows.times.searchsorted(time)
        if n_earlier:
            state = state.advance(rows.take(slice(n_earlier)))[0]
        return state, rows.take(slice(n_earlier, None))
