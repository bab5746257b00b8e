"""The conformal scorer: one number for how little a row looks like the normal rows."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.calibration import conformal_p_values
from skoutlier._core.types import Array, Rows
from skoutlier._meta.features import Features
from skoutlier._meta.reducer.histograms import ColumnHistograms
from skoutlier._meta.reducer.local_statistics import LocalStatistics, NormalNeighbors
from skoutlier._neighbors import spread_sample
from skoutlier._numba.threads import map_chunks

#: At most this many rows of each kind go into the histograms.
_HISTOGRAM_ROWS = 20_000
#: Weights of the local distance, the rarest value and the excess of unlabelled rows.
_WEIGHTS = np.array([1.0, 0.5, 1.2])
#: The detector's own score counts once its tail probability is below this, and by so much.
_DETECTOR_TAIL, _DETECTOR_WEIGHT = 0.005, 3.0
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


class Roles(NamedTuple):
    """Positions of training rows, in an order that is random but set by their values."""

    everyone: Array
    normal: Array
    #: The rows that are not known to be normal. Without labels there are none.
    others: Array
    #: The rows that stand for the normal ones to come, and a sample of them.
    reference: Array
    calibrating: Array


def thinned(positions: Array, size: float) -> Array:
    return (
        positions[spread_sample(len(positions), int(size))]
        if len(positions) > size
        else positions
    )


class ConformalScorer:
    """Sums minus the logarithms of a row's tail probabilities in several statistics.

    Calibrating rows are held out, and scored exactly as new rows would be.
    """

    def __init__(
        self,
        training: Cases,
        roles: Roles,
        features: Features,
        threshold: float,
        k: int,
        n_jobs: int | None,
    ) -> None:
        rows = training.rows
        sample = rows[thinned(roles.everyone, 1000)]
        self.neighbors = NormalNeighbors(
            rows[roles.normal], sample, features, k, n_jobs
        )
        self._histograms = ColumnHistograms(
            *(
                rows[thinned(group, _HISTOGRAM_ROWS)]
                for group in (roles.reference, roles.others)
            )
        )
        self._threshold, self._highest = (
            threshold,
            training.scores[roles.reference].max(),
        )

        cases = training.take(roles.calibrating)
        leave_out = 1 + np.isin(roles.calibrating, roles.normal)
        statistics = self._statistics(cases, n_jobs, leave_out)
        self._references = np.sort(statistics, axis=1)
        evidence, is_alarm = (
            self._combine(statistics, held_out=True),
            cases.scores > threshold,
        )

        self._bonus = 0.0
        others = thinned(roles.others, 10 * len(roles.calibrating))
        alarms = others[training.scores[others] > threshold]
        if len(alarms) and not is_alarm.all():
            of_alarms = self._combine(self._statistics(training.take(alarms), n_jobs))
            self._bonus = _bonus(
                evidence, is_alarm, of_alarms, len(others) - len(alarms)
            )
        self._calibration_scores = np.sort(evidence + self._bonus * is_alarm)

    def p_values(self, cases: Cases, n_jobs: int | None) -> Array:
        evidence = self._combine(self._statistics(cases, n_jobs))
        evidence += self._bonus * (cases.scores > self._threshold)
        return conformal_p_values(self._calibration_scores, evidence)

    def _statistics(
        self, cases: Cases, n_jobs: int | None, leave_out: Array | None = None
    ) -> Array:
        """``leave_out`` is given for calibrating rows: 2 for a neighbour, or else 1."""
        relevant, held_out = cases.relevant, leave_out is not None

        def distances(local: LocalStatistics, chunk: slice) -> Array:
            return local.squared_distances(relevant is None or relevant[chunk])

        def by_column(start: int, stop: int) -> Array:
            rarity, excess = self._histograms.compare(cases.rows[start:stop], held_out)
            counts = (
                True
                if relevant is None
                else relevant[start:stop, self._histograms.columns]
            )
            return np.array(
                [rarity.max(1, where=counts, initial=-9), excess.sum(1, where=counts)]
            )

        size = 30_000 / len(self._histograms.columns)
        return np.vstack(
            [
                self.neighbors.summarise(
                    cases.rows, distances, n_jobs, 1 if leave_out is None else leave_out
                ),
                np.hstack(map_chunks(by_column, len(cases.scores), size, n_jobs)),
                cases.scores,
            ]
        )

    def _combine(self, statistics: Array, held_out: bool = False) -> Array:
        *tails, of_score = map(conformal_p_values, self._references, statistics)
        if held_out:  # Each was counted among the references.
            n = len(of_score)
            *tails, of_score = ((p * (n + 1) - 1) / n for p in (*tails, of_score))
        scores = statistics[-1]
        beyond = np.add(scores >= self._highest, scores > self._highest, dtype=int)
        return (
            -sum(weight * np.log(p) for weight, p in zip(_WEIGHTS, tails, strict=True))
            + _DETECTOR_WEIGHT * np.log(np.maximum(_DETECTOR_TAIL / of_score, 1))
            + _BEYOND * beyond * (scores > self._threshold)
        )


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
