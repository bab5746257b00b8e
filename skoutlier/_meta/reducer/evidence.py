"""The conformal scorer: one number for how little a row looks like the normal rows."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.calibration import conformal_p_values
from skoutlier._core.types import Array, Rows
from skoutlier._meta.reducer.histograms import ColumnHistograms
from skoutlier._meta.reducer.local_statistics import LocalStatistics, NormalNeighbors
from skoutlier._neighbors import spread_sample
from skoutlier._numba.threads import map_chunks

#: So many calibrating rows fix the p-values well enough, and keep their guarantee. For a
#: small alpha there are more, so that the second number of them lie in the tail.
_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL = 10_000, 100
#: At most this many rows of each kind go into the histograms.
_HISTOGRAM_ROWS = 20_000
#: Weights of the local distance, the rarest value, the excess of unlabelled rows, and the
#: detector's own score.
_WEIGHTS = np.array([1.0, 0.5, 1.2, 3.0])
#: Every alarm has a high score, so only a tail probability below this is evidence.
_DETECTOR_TAIL = 0.005
#: Ranks a row beyond every normal row's score ahead of any other evidence.
_BEYOND = 1000.0
#: The default ``alpha``, at which the alarms' bonus is set.
_USUAL_ALPHA = 0.1
#: Alarms are kept down to this quantile of the normal rows' evidence, unless the true
#: ones show by this many standard errors that they stand higher.
_CAUTIOUS_QUANTILE, _SIGNIFICANT = 0.5, 2.0
#: What keeping all false alarms costs, where losing all true ones costs 1.
_FALSE_ALARM_COST = 0.7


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
        samples = (thinned(group, _HISTOGRAM_ROWS) for group in (reference, others))
        self._histograms = ColumnHistograms(*(training.rows[at] for at in samples))

        held = thinned(reference, max(_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL / alpha))
        cases = training.take(held)
        statistics = self._statistics(cases, n_jobs, 1 + is_neighbor[held])
        self._references = np.sort(statistics, axis=1)
        evidence = self._combine(statistics, cases.scores, held_out=True)
        is_alarm = cases.scores > threshold

        self._bonus, others = 0.0, thinned(others, 10 * len(held))
        alarms = training.take(others[training.scores[others] > threshold])
        if len(alarms.scores) and not is_alarm.all():
            found = self._combine(self._statistics(alarms, n_jobs), alarms.scores)
            self._bonus = _bonus(evidence, is_alarm, found, len(others) - len(found))
        self._calibration_scores = np.sort(evidence + self._bonus * is_alarm)

    def p_values(self, cases: Cases, n_jobs: int | None) -> Array:
        evidence = self._combine(self._statistics(cases, n_jobs), cases.scores)
        evidence += self._bonus * (cases.scores > self._threshold)
        return conformal_p_values(self._calibration_scores, evidence)

    def _statistics(self, cases: Cases, n_jobs: int | None, held: Any = None) -> Array:
        """For calibrating rows, ``held`` says how many duplicates their search skips."""
        rows, _, relevant = cases
        columns = self._histograms.columns
        # Labels often cover one period, which says nothing about the alarms of another.
        is_stable = ~np.isin(columns, self.neighbors.features.open_ended())

        def distances(local: LocalStatistics, chunk: slice) -> Array:
            return local.squared_distances(relevant is None or relevant[chunk])

        def by_column(start: int, stop: int) -> Array:
            rarity, excess = self._histograms.compare(
                rows[start:stop], held is not None
            )
            counts = relevant is None or relevant[start:stop, columns]
            rarest = rarity.max(axis=1, where=counts, initial=-99)
            return np.array([rarest, excess.sum(axis=1, where=is_stable)])

        local = self.neighbors.summarise(rows, distances, n_jobs, held)
        chunks = map_chunks(by_column, len(local), 30_000 / len(columns), n_jobs)
        return np.vstack([local, np.hstack(chunks), cases.scores])

    def _combine(
        self, statistics: Array, scores: Array, held_out: bool = False
    ) -> Array:
        tails = np.array([*map(conformal_p_values, self._references, statistics)])
        if held_out:  # Each was counted among the references.
            tails = (tails * (len(scores) + 1) - 1) / len(scores)
        tails[-1] = np.minimum(tails[-1] / _DETECTOR_TAIL, 1)
        beyond = np.add(scores >= self.highest, scores > self.highest, dtype=int)
        surprisal = -(_WEIGHTS[:, None] * np.log(tails)).sum(axis=0)
        return surprisal + _BEYOND * beyond * (scores > self._threshold)


def thinned(positions: Array, size: float) -> Array:
    return positions[spread_sample(len(positions), int(size))]


def _bonus(evidence: Array, is_alarm: Array, of_alarms: Array, n_passed: int) -> float:
    """Return what to add to an alarm's evidence, so that the usual alpha cuts well.

    ``evidence`` and ``is_alarm`` are of the calibrating rows. Of the rows that are not
    known to be normal, the alarms have the evidence ``of_alarms``, and ``n_passed`` raise
    none. Scaled to those, the calibrating alarms tell how many alarms above any level are
    false, and the rest are true.
    """
    false, passed, of_alarms = map(
        np.sort, (evidence[is_alarm], evidence[~is_alarm], of_alarms)
    )
    level = np.quantile(evidence, _CAUTIOUS_QUANTILE)
    levels = np.append(level, of_alarms[of_alarms > level])
    n_kept = len(of_alarms) - of_alarms.searchsorted(levels)
    n_false, ratio = len(false) - false.searchsorted(levels), n_passed / len(passed)
    n_true = n_kept - ratio * n_false
    if (n_true > _SIGNIFICANT * np.sqrt(n_kept + ratio**2 * n_false + 1)).any():
        costs = _FALSE_ALARM_COST * n_false / max(len(false), 1)
        level = levels[np.argmax(n_true / n_true.max() - costs)]
    room = int(_USUAL_ALPHA * (len(evidence) + 1)) - np.sum(false >= level)
    return float(passed[-np.clip(room - 1, 1, len(passed))] - level)
