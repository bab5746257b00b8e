"""Combining the scores of whole rows into one distance."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.auto.scores import SCORES, RowScorer
from skoutlier._numba.threads import map_chunks

#: By ``novelty``, the weight of each score. ``benchmarks.fit_weights`` prints them.
WEIGHTS = {
    False: {"extremes": 0.29, "mahalanobis": 0.16, "neighbors": 0.55},
    True: {"extremes": 0.16, "neighbors": 0.3, "nearest": 0.46, "local": 0.08},
}

#: Added to a score before its logarithm is taken, so that tiny ones do not differ much.
_LEAST_SCORE = 0.05
#: A label is regular if this share of the sample has it, and this many rows.
_REGULAR_SHARE, _FEWEST_REGULAR = 0.01, 10
#: The values that are scored at a time.
_BLOCK = 2**16
_FAR, _LOCAL = SCORES.index("far"), SCORES.index("local")


class Ranking(NamedTuple):
    """Judges rows by ``far``, ``local`` and ``distance``, a geometric mean of scores."""

    scorer: RowScorer
    #: The columns of labels, and for each by how much the logarithms of each label's rows
    #: exceed the usual ones, of shape (n_codes, n_scores). Trucks are not odd among cars.
    label_columns: list[int]
    allowances: list[Array]
    #: Each score's power in the mean: its weight, over the spread of its logarithm.
    powers: Array

    @classmethod
    def learn(cls, sample: Array, label_columns: list[int], novelty: bool) -> Self:
        """Learn from rows in random order."""
        sample = _without_unseen(sample, label_columns)
        scorer = RowScorer.of(sample, novelty)
        logs = _in_blocks(lambda rows: log_scores(scorer, rows), sample, 1)
        allowances = [_allowances(sample[:, j], logs) for j in label_columns]
        self = cls(scorer, label_columns, allowances, np.empty(0))
        weights = np.array([WEIGHTS[novelty].get(name, 0) for name in SCORES])
        powers = weights / spreads(self._allowed_for(sample, logs))
        return self._replace(powers=powers / powers.sum())

    def scores(self, X: Array, n_jobs: int | None) -> Array:
        """Return ``far``, ``local`` and ``distance``, of shape (3, n_rows)."""

        def score(rows: Array) -> Array:
            rows = _without_unseen(rows, self.label_columns)
            logs = self._allowed_for(rows, log_scores(self.scorer, rows))
            mean = np.einsum("ij,j->i", logs, self.powers)
            return np.exp(np.column_stack([logs[:, _FAR], logs[:, _LOCAL], mean]))

        return _in_blocks(score, X, n_jobs).T

    def contributions(self, X: Array, n_jobs: int | None) -> Array:
        """Return each value's part in its row's rank. Usual values get very little."""
        X = _without_unseen(X, self.label_columns)
        return _in_blocks(self.scorer.terms, X, n_jobs) ** 2

    def definition(self) -> dict[str, Any]:
        """Return the fields by name."""
        return self._asdict() | {"scorer": self.scorer.definition()}

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Self:
        """Undo :meth:`definition`."""
        scorer = RowScorer.from_definition(definition["scorer"])
        return cls(**definition | {"scorer": scorer})

    def _allowed_for(self, X: Array, logs: Array) -> Array:
        """Subtract the highest allowance of each row's labels."""
        highest = np.zeros(logs.shape)
        for j, allowance in zip(self.label_columns, self.allowances, strict=True):
            codes = np.fmin(X[:, j], len(allowance) - 1).astype(np.intp)
            np.maximum(highest, allowance.take(codes, axis=0), out=highest)
        return logs - highest


def log_scores(scorer: RowScorer, X: Array) -> Array:
    """Return the logarithms of the rows' ``SCORES``."""
    return np.log(scorer(X) + _LEAST_SCORE)


def spreads(logs: Array) -> Array:
    """Return each score's standard deviation, which stays positive if all rows tie."""
    return logs.std(axis=0) + 0.01


def _without_unseen(X: Array, label_columns: list[int]) -> Array:
    """A new label counts as missing. Whether it is wrong is for the checks to say."""
    rows, places = np.nonzero(X[:, label_columns] < 0)
    if len(rows):
        X = X.copy()
        X[rows, np.take(label_columns, places)] = np.nan
    return X


def _allowances(codes: Array, logs: Array) -> Array:
    labels, counts = np.unique(codes[np.isfinite(codes)], return_counts=True)
    is_regular = counts >= max(_REGULAR_SHARE * len(codes), _FEWEST_REGULAR)
    regular = labels[is_regular].astype(np.intp)
    allowances = np.zeros((regular.max(initial=0) + 2, logs.shape[1]))
    for label in regular:
        allowances[label] = np.median(logs[codes == label], axis=0)
    allowances[regular] -= np.median(logs, axis=0)
    return allowances


def _in_blocks(work: Callable[[Array], Array], X: Array, n_jobs: int | None) -> Array:
    size = max(_BLOCK // max(X.shape[1], 8), 64)
    return np.concatenate(map_chunks(lambda a, b: work(X[a:b]), len(X), size, n_jobs))
