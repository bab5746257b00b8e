"""Combining the scores of whole rows, and deciding which rows deserve an alarm."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from skoutlier._core.calibration import automatic_threshold, group_threshold
from skoutlier._core.types import Array
from skoutlier._detectors.auto.scores import SCORES, RowScorer
from skoutlier._numba.threads import map_chunks

#: By ``novelty``, the weight of each score. ``benchmarks.fit_weights`` fits them.
WEIGHTS = {
    False: {"extremes": 0.35, "mahalanobis": 0.2, "neighbors": 0.45},
    True: {"neighbors": 0.5, "nearest": 0.5},
}
#: The share of the training rows that may be flagged, besides a group.
MAX_SHARE = 0.01

#: Added to a length before its logarithm is taken, so that tiny ones do not differ much.
_LEAST_LENGTH = 0.05
#: A label is regular if this share of the sample has it, and this many rows.
_REGULAR_SHARE, _FEWEST_REGULAR = 0.01, 10
#: More rows than this beyond a gap are a regular minority, and no group of outliers.
_LARGEST_GROUP = 200
#: The values that are scored at a time.
_BLOCK = 2**16


class Ranking(NamedTuple):
    """A weighted mean of the scores' standardised logarithms, and where alarms begin."""

    scorer: RowScorer
    #: The columns of labels, and for each by how much each label's rows usually score
    #: higher than others, of shape (n_codes, n_scores). Trucks are not odd among cars.
    label_columns: list[int]
    allowances: list[Array]
    means: Array
    deviations: Array
    weights: Array
    threshold: float
    #: For each standardised score, a value in a wide gap below a group, or infinity.
    gaps: Array

    @classmethod
    def learn(
        cls,
        X: Array,
        drawn: Array,
        label_columns: list[int],
        novelty: bool,
        n_jobs: int | None,
    ) -> tuple[Self, Array]:
        """Learn from the ``drawn`` rows. Also return all rows' :meth:`standard_scores`."""
        sample = X[drawn]
        scorer = RowScorer.of(sample, novelty)
        logs = _in_blocks(lambda rows: _logs(scorer, rows), X, n_jobs)
        allowances = [_allowances(sample[:, j], logs[drawn]) for j in label_columns]
        logs = _allowed_for(X, logs, label_columns, allowances)
        means, deviations = logs[drawn].mean(axis=0), logs[drawn].std(axis=0) + 0.01
        scores = (logs - means) / deviations
        weights = np.array([WEIGHTS[novelty].get(name, 0) for name in SCORES])
        combined = np.sort(np.einsum("ij,j->i", scores, weights))
        threshold = automatic_threshold(combined, MAX_SHARE)
        gaps = np.full(len(SCORES), np.inf)
        if novelty:  # However far a group of clean rows lies out, it is normal.
            threshold = max(threshold, combined[-1 - int(MAX_SHARE * len(X))])
        else:
            gaps[:] = [_gap(column) for column in np.exp(logs.T)]
            gaps = (np.log(gaps) - means) / deviations
        parts = means, deviations, weights, threshold, gaps
        return cls(scorer, label_columns, allowances, *parts), scores

    def standard_scores(self, X: Array, n_jobs: int | None) -> Array:
        """Return each of the ``SCORES``, in standard deviations of its logarithm."""

        def score(rows: Array) -> Array:
            logs = _logs(self.scorer, rows)
            logs = _allowed_for(rows, logs, self.label_columns, self.allowances)
            return (logs - self.means) / self.deviations

        return _in_blocks(score, X, n_jobs)

    def verdicts(self, scores: Array) -> tuple[Array, Array]:
        """Return how far rows lie above the threshold, and whether they are in a group."""
        margins = np.einsum("ij,j->i", scores, self.weights) - self.threshold
        return margins, (scores > self.gaps).any(axis=1)

    def contributions(self, X: Array, n_jobs: int | None) -> Array:
        """Return each value's part in its row's rank. Usual values get very little."""
        return _in_blocks(self.scorer.terms, X, n_jobs) ** 2

    def definition(self) -> dict[str, Any]:
        """Return the fields by name."""
        return self._asdict() | {"scorer": self.scorer.definition()}

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Self:
        """Undo :meth:`definition`."""
        scorer = RowScorer.from_definition(definition["scorer"])
        return cls(**definition | {"scorer": scorer})


def _logs(scorer: RowScorer, X: Array) -> Array:
    return np.log(scorer(X) + _LEAST_LENGTH)


def _allowances(codes: Array, logs: Array) -> Array:
    labels, counts = np.unique(codes[np.isfinite(codes)], return_counts=True)
    regular = labels[counts >= max(_REGULAR_SHARE * len(codes), _FEWEST_REGULAR)]
    allowances = np.zeros((int(regular.max(initial=0)) + 2, logs.shape[1]))
    for label in regular:
        allowances[int(label)] = np.median(logs[codes == label], axis=0)
    allowances[regular.astype(int)] -= np.median(logs, axis=0)
    return allowances


def _allowed_for(
    X: Array, logs: Array, label_columns: list[int], allowances: list[Array]
) -> Array:
    highest = np.zeros(logs.shape)
    for j, allowance in zip(label_columns, allowances, strict=True):
        codes = np.fmin(X[:, j], len(allowance) - 1).astype(np.intp)
        np.maximum(highest, allowance.take(codes, axis=0), out=highest)
    return logs - highest


def _gap(lengths: Array) -> float:
    gap = group_threshold(np.sort(lengths))
    return gap if np.count_nonzero(lengths > gap) <= _LARGEST_GROUP else np.inf


def _in_blocks(work: Callable[[Array], Array], X: Array, n_jobs: int | None) -> Array:
    size = max(_BLOCK // max(X.shape[1], 8), 64)
    return np.concatenate(map_chunks(lambda a, b: work(X[a:b]), len(X), size, n_jobs))
