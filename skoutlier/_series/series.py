"""One series, which can also go back in time for rows that come late or again."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._series.state import Readings, State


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

    def receive(
        self, rows: Readings, *, learning: bool, details: list[Array] | None = None
    ) -> tuple["Series", Array, Array, Array]:
        """Judge rows in order of time, each against the rows before it.

        Returns the series with these rows, its new batch's scores and columns to blame,
        and the positions of ``rows`` in that batch.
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
        after, scores, blamed = before.advance(rows, details)
        series = Series(before if before.n_rows else None, rows, after)
        return series, scores, blamed, positions

    def _rewind(self, time: float) -> tuple[State, Readings]:
        """Return the state just before a time, and the remembered rows from then on."""
        state, rows = self.before, self.batch
        if state is None or time < state.latest_time:
            state, rows = self.after.blank(), self.remembered
        n_earlier = rows.times.searchsorted(time)
        if n_earlier:
            state = state.advance(rows.take(slice(n_earlier)))[0]
        return state, rows.take(slice(n_earlier, None))

    def definition(self) -> dict[str, Any]:
        """Return the latest batch and the state before it, as plain values."""
        before = self.before and {
            name: _plain(value) for name, value in vars(self.before).items()
        }
        return {"before": before, "batch": self.batch._asdict()}

    @classmethod
    def from_definition(cls, definition: dict[str, Any], blank: State) -> "Series":
        """Rebuild a series by going through its latest batch again."""
        before, saved = blank, definition["before"]
        if saved is not None:
            before = State(
                *(_like(getattr(blank, f.name), saved[f.name]) for f in fields(State))
            )
            if not 0 < before.n_rows < before.next_review >= blank.next_review:
                raise ValueError("A series has an impossible count of rows.")
        batch = _like(blank.history, definition["batch"])
        return cls(before if saved else None, batch, before.advance(batch)[0])


def _plain(value: Any) -> Any:
    if isinstance(value, Readings):
        return value._asdict()
    names = isinstance(value, np.ndarray) and value.dtype.names
    return {name: value[name] for name in names} if names else value


def _like(template: Any, saved: Any) -> Any:
    """Undo ``_plain``. Arrays get the template's shape, which kernels rely on."""
    if isinstance(template, Readings):
        n_rows = len(saved["times"])
        empty = (np.empty((*array.shape[:-1], n_rows)) for array in template)
        return Readings(*map(_like, empty, (saved[key] for key in Readings._fields)))
    if not isinstance(template, np.ndarray):
        return type(template)(saved)
    array = np.empty_like(template)
    for name in template.dtype.names or [...]:
        array[name] = saved[name] if template.dtype.names else saved
    return array
