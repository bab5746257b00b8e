"""The conformal scorer: one number for how little a row looks like the normal rows."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.calibration import conformal_p_values
from skoutlier._core.types import Array, Rows
from skoutlier._meta.features import fullest_columns
from skoutlier._meta.reducer.histograms import ColumnHistograms
from skoutlier._meta.reducer.local_statistics import LocalStatistics, NormalNeighbors
from skoutlier._meta.reducer.strictness import least_evidence
from skoutlier._neighbors import spread_sample
from skoutlier._numba.threads import map_chunks

#: So many calibrating rows fix the p-values well enough, and keep their guarantee. For a
#: small alpha there are more, so that the second number of them lie in the tail.
_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL = 10_000, 100
#: At most this many rows of each kind go into the histograms.
_HISTOGRAM_ROWS = 20_000
#: At most this many other rows, and as many of their alarms, set the strictness.
_MIXTURE_ROWS = 2000
#: Weights of the local distance, the rarest value, the excess of unlabelled rows, and the
#: detector's own score.
_WEIGHTS = np.array([1.0, 0.4, 2.5, 3.0])
#: Every alarm has a high score, so only a tail probability below this is evidence.
_DETECTOR_TAIL = 0.005
#: Ranks a row beyond every normal row's score ahead of any other evidence.
_BEYOND = 1000.0
#: The default ``alpha``, at which the alarms' bonus is set.
_USUAL_ALPHA = 0.1


class Cases(NamedTuple):
    """Rows to review."""

    rows: Rows
    #: The detector's scores.
    scores: Array
    #: The features that count for each row; None if all do.
    relevant: Array | None

    def take(self, at: Array | slice) -> "Cases":
        relevant = None if self.relevant is None else self.relevant[at]
        return Cases(self.rows[at], self.scores[at], relevant)


class ConformalScorer:
    """Sums minus the logarithms of a row's tail probabilities in four statistics.

    Calibrating rows are held out, and scored exactly as new rows would be. ``reference``
    lists the training rows that stand for the normal ones to come, and ``others`` the
    rest, both in an order that is random but set by the rows' values.
    """

    def __init__(
        self,
        training: Cases,
        neighbors: NormalNeighbors,
        is_neighbor: Array,
        reference: Array,
        others: Array,
        threshold: float,
        alpha: float,
        n_jobs: int | None,
    ) -> None:
        self.neighbors, self._threshold = neighbors, threshold
        self.highest = training.scores[reference].max()
        samples = [
            training.rows[thinned(at, _HISTOGRAM_ROWS)] for at in (reference, others)
        ]
        # Labels often cover one period, which says nothing about the dates of another.
        columns = np.setdiff1d(
            fullest_columns(samples[0]), neighbors.features.open_ended()
        )
        self._histograms = ColumnHistograms(samples[0], samples[1], columns)

        held = thinned(reference, max(_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL / alpha))
        cases = training.take(held)
        statistics = self._statistics(cases, n_jobs, 1 + is_neighbor[held])
        self._references = np.sort(statistics, axis=1)
        evidence = self._evidence(statistics, held_out=True)
        is_alarm = cases.scores > threshold

        self._bonus, alarms = 0.0, others[training.scores[others] > threshold]
        if len(alarms) and not is_alarm.all():
            others, alarms = (thinned(at, _MIXTURE_ROWS) for at in (others, alarms))
            both, places = np.unique(np.r_[others, alarms], return_inverse=True)
            found = self._evidence(self._statistics(training.take(both), n_jobs))
            of_others, of_alarms = np.split(found[places], [len(others)])
            level = least_evidence(evidence, of_others, evidence[is_alarm], of_alarms)
            self._bonus = _bonus(evidence, is_alarm, level)
        self._calibration_scores = np.sort(evidence + self._lift(cases.scores))

    def p_values(self, cases: Cases, n_jobs: int | None) -> Array:
        evidence = self._evidence(self._statistics(cases, n_jobs))
        evidence += self._lift(cases.scores)
        return conformal_p_values(self._calibration_scores, evidence)

    def _statistics(self, cases: Cases, n_jobs: int | None, held: Any = None) -> Array:
        """For calibrating rows, ``held`` says how many duplicates their search skips."""
        rows, _, relevant = cases
        columns = self._histograms.columns

        def distances(local: LocalStatistics, chunk: slice) -> Array:
            return local.squared_distances(relevant is None or relevant[chunk])

        def by_column(start: int, stop: int) -> Array:
            rarity, excess = self._histograms.compare(
                rows[start:stop], held is not None
            )
            counts = relevant is None or relevant[start:stop, columns]
            rarest = rarity.max(axis=1, where=counts, initial=-99)
            return np.array([rarest, excess])

        local = self.neighbors.summarise(rows, distances, n_jobs, held)
        chunks = map_chunks(by_column, len(local), 30_000 / (1 + len(columns)), n_jobs)
        return np.vstack([local, np.hstack(chunks), cases.scores])

    def _evidence(self, statistics: Array, held_out: bool = False) -> Array:
        tails = np.array([*map(conformal_p_values, self._references, statistics)])
        if held_out:  # Each was counted among the references.
            n_rows = tails.shape[1]
            tails = (tails * (n_rows + 1) - 1) / n_rows
        tails[-1] = np.minimum(tails[-1] / _DETECTOR_TAIL, 1)
        return -(_WEIGHTS[:, None] * np.log(tails)).sum(axis=0)

    def _lift(self, scores: Array) -> Array:
        """Return what being an alarm adds to the evidence."""
        beyond = np.add(scores >= self.highest, scores > self.highest, dtype=int)
        return (self._bonus + _BEYOND * beyond) * (scores > self._threshold)


def thinned(positions: Array, size: float) -> Array:
    return positions[spread_sample(len(positions), int(size))]


def _bonus(evidence: Array, is_alarm: Array, level: float) -> float:
    """Return what to add to an alarm's evidence, so that the usual alpha cuts at a level.

    The calibrating rows that raise no alarm fill the rest of the share alpha.
    """
    passed = np.sort(evidence[~is_alarm])
    room = int(_USUAL_ALPHA * (len(evidence) + 1)) - np.sum(evidence[is_alarm] >= level)
    return float(passed[-np.clip(room - 1, 1, len(passed))] - level)
