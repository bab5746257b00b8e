"""Following the distances to the nearest earlier rows and shapes, and scoring them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from skoutlier._core.types import Array
from skoutlier._series import neighbors
from skoutlier._series.allowances import lowered
from skoutlier._series.neighbors import GROUP_SIZE, RESOLUTIONS, SHAPE_STRIDE, Reference
from skoutlier._series.peaks import PEAKS, score_sizes, size_rule
from skoutlier._series.readings import Details
from skoutlier._series.signals import DISAGREEMENT, SHAPE

#: Shapes are compared in so many columns at most: those that repeat best, if their
#: misfit is under this.
_MOST_SHAPED, _MOST_MISFIT = 4, 0.7
#: The distances of rows are averaged over so many.
_SPAN = 4
#: Chosen on the incident suites of benchmarks.time_series.
ROW_MARGIN, SHAPE_MARGIN = 1.7, 1.2
#: Shapes recur closely if they differ by less than this share of their size.
_CLOSE = 0.28
#: A column takes part in an incident of the neighbours from this ratio.
_FAR = 1.3
#: A distance between rows that is always small, in standard deviations.
_NEAR = 0.5


@dataclass
class NeighborSignals:
    """A signal for each group of columns, and for each shaped column and resolution."""

    n_groups: int
    #: For each signal: what it searches, or None; its latest value; its peaks.
    references: list[Reference | None]
    latest: Array
    pasts: Array

    @classmethod
    def new(cls, n_columns: int) -> "NeighborSignals":
        """Return the signals before the first row."""
        n_groups = -(-n_columns // GROUP_SIZE) if n_columns > 1 else 0
        n = n_groups + min(n_columns, _MOST_SHAPED) * len(RESOLUTIONS)
        return cls(n_groups, [None] * n, np.full(n, np.nan), np.zeros((n, 1), PEAKS))

    def copy(self) -> "NeighborSignals":
        """Return signals that can move on, and leave these as they are."""
        return replace(self, latest=self.latest.copy(), pasts=self.pasts.copy())

    def review(self, values: Array, is_usual: Array, misfits: Array) -> None:
        """Choose the earlier rows and shapes again."""
        before, columns = self.references, np.arange(len(values))
        groups = np.array_split(columns, self.n_groups) if self.n_groups else []
        found = [neighbors.learn_rows(values, group, is_usual) for group in groups]
        # A switch or a rare count has steps, and no shapes.
        misfits = np.where(
            (np.diff(values[:, -1024:]) == 0).mean(axis=1) > 0.5, 1, misfits
        )
        for j in np.sort(np.argsort(misfits, kind="stable")[:_MOST_SHAPED]):
            for size in RESOLUTIONS:
                repeats = misfits[j] < _MOST_MISFIT
                shapes = repeats and neighbors.learn_shapes(
                    values[j], j, size, is_usual
                )
                old = before[len(found)]
                if not (old and shapes and old.columns[0] == j):
                    self.pasts[len(found)], self.latest[len(found)] = 0, np.nan
                found.append(shapes or None)
        self.references = found

    def waveforms(self, errors: Array) -> list[int]:
        """Return the columns whose shapes recur closely, and better than forecasts do."""
        found = []
        for shapes in filter(None, self.references[self.n_groups :: len(RESOLUTIONS)]):
            column, (fit, size) = shapes.columns[0], shapes.fit_and_size()
            misses = np.sort(abs(errors[column][~np.isnan(errors[column])]))
            # The largest are left out, as they may be faults.
            typical = misses[: len(misses) * 49 // 50].sum() / max(len(misses), 1)
            if fit < min(_CLOSE * size, typical):
                found.append(column)
        return found

    def judge(self, rows: Array, history: Array, n_before: int, crowd: Array) -> Array:
        """Return each signal's ratio for some rows, which end the history."""
        distances = np.full((len(self.references), rows.shape[1]), np.nan)
        if not any(self.references):
            return np.full(distances.shape, -np.inf)
        for s, reference in enumerate(self.references):
            if reference and s < self.n_groups:
                distances[s] = self._row_distances(s, reference, rows)
            elif reference:
                x = history[reference.columns[0]]
                distances[s] = self._shape_distances(
                    s, reference, x, rows.shape[1], n_before
                )
        self.latest = distances[:, -1].copy()
        rules = [
            size_rule(_SPAN, ROW_MARGIN, True, _NEAR)
            if s < self.n_groups
            else size_rule(
                16, SHAPE_MARGIN, False, found.scales[0] / 100 if found else 0
            )
            for s, found in enumerate(self.references)
        ]
        ratios = score_sizes(distances, np.vstack(rules), self.pasts)
        ratios[self.n_groups :] = lowered(ratios[self.n_groups :], crowd)
        return ratios

    def _row_distances(self, s: int, reference: Reference, rows: Array) -> Array:
        distances = neighbors.row_distances(reference, rows)
        start = distances[0] if np.isnan(self.latest[s]) else self.latest[s]
        kept = 1 - 1 / _SPAN
        return lfilter([1 / _SPAN], [1, -kept], distances, zi=[kept * start])[0]

    def _shape_distances(
        self, s: int, reference: Reference, x: Array, n_rows: int, n_before: int
    ) -> Array:
        """Measure a shape every few rows, and let its distance stand until the next."""
        resolution = RESOLUTIONS[(s - self.n_groups) % len(RESOLUTIONS)]
        is_measured = (n_before + np.arange(n_rows)) % SHAPE_STRIDE == 0
        ends = len(x) - n_rows + np.flatnonzero(is_measured)
        distances = neighbors.shape_distances(reference, x, ends, resolution)
        return np.append(self.latest[s], distances)[is_measured.cumsum()]

    def blame(
        self, found: Details, raw: Array, ratios: Array, incidents: Array, rows: Array
    ) -> None:
        """Give each row's highest ratio to one column, unless a column's own tells more.

        ``raw`` has the columns' own ratios before any allowance. Those that go far take
        part in the neighbours' incident, and keep their own, plainer reason.
        """
        highest, is_far = ratios.max(axis=0), raw > _FAR
        is_told = found.ratio.max(axis=0) >= np.minimum(highest, 1)
        found.incident[:] = np.where(found.incident, found.incident, is_far * incidents)
        for s, reference in enumerate(self.references):
            at = np.flatnonzero(~is_told & (ratios[s] == highest))
            if not reference or not len(at):
                continue
            if s < self.n_groups:
                sizes, suggested = neighbors.disagreements(reference, rows[:, at])
                # Two columns disagree equally. The one that is also odd alone is to blame.
                alone = raw[np.ix_(reference.columns, at)].clip(-1)
                worst = np.nan_to_num(sizes * (4 + alone)).argmax(axis=0)
                blamed, signal = reference.columns[worst], DISAGREEMENT
                field, value = found.centre, suggested[worst, np.arange(len(at))]
            else:
                blamed, signal = reference.columns.repeat(len(at)), SHAPE
                field = found.size
                value = np.full(len(at), neighbors.shape_length(s - self.n_groups))
            found.ratio[blamed, at], found.incident[blamed, at] = (
                highest[at],
                incidents[at],
            )
            is_theirs = ~is_far[blamed, at]
            cells = blamed[is_theirs], at[is_theirs]
            found.signal[cells], field[cells] = signal, value[is_theirs]
