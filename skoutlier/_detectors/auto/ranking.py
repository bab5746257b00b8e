"""Combining the scores of whole rows into one distance."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, get_type_hints

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.auto.minorities import Minorities
from skoutlier._detectors.auto.scores import SCORES, RowScorer
from skoutlier._numba.threads import map_chunks

#: By ``novelty``, the weight of each score. ``benchmarks.fit_weights`` prints them.
WEIGHTS = {
    False: {"extremes": 0.06, "mahalanobis": 0.25, "neighbors": 0.69},
    True: {"extremes": 0.14, "neighbors": 0.33, "nearest": 0.43, "local": 0.1},
}

#: Added to a score before its logarithm is taken, so that tiny ones do not differ much.
_LEAST_SCORE = 0.05
#: The values that are scored at a time.
_BLOCK = 2**16
_FAR, _LOCAL = SCORES.index("far"), SCORES.index("local")


class Ranking(NamedTuple):
    """Judges rows by ``far``, ``local`` and ``distance``, a geometric mean of scores."""

    scorer: RowScorer
    minorities: Minorities
    #: Each score's power in the mean: its weight, over the spread of its logarithm.
    powers: Array

    @classmethod
    def learn(cls, sample: Array, label_columns: list[int], novelty: bool) -> Self:
        """Learn from rows in random order."""
        minorities = Minorities.of(sample, label_columns)
        sample = minorities.merged(sample)
        scorer = RowScorer.of(sample, novelty)
        logs = _in_blocks(lambda rows: log_scores(scorer, rows), sample, 1)
        minorities = minorities.with_allowances(sample, logs)
        weights = np.array([WEIGHTS[novelty].get(name, 0) for name in SCORES])
        powers = weights / spreads(minorities.allowed_for(sample, logs))
        return cls(scorer, minorities, powers / powers.sum())

    def scores(self, X: Array, n_jobs: int | None) -> Array:
        """Return ``far``, ``local`` and ``distance``, of shape (3, n_rows)."""

        def score(rows: Array) -> Array:
            rows = self.minorities.merged(rows)
            logs = self.minorities.allowed_for(rows, log_scores(self.scorer, rows))
            mean = np.einsum("ij,j->i", logs, self.powers)
            return np.exp(np.column_stack([logs[:, _FAR], logs[:, _LOCAL], mean]))

        return _in_blocks(score, X, n_jobs).T

    def contributions(self, X: Array, n_jobs: int | None) -> Array:
        """Return each value's part in its row's rank. Usual values get very little."""
        return _in_blocks(self.scorer.terms, self.minorities.merged(X), n_jobs) ** 2

    def definition(self) -> dict[str, Any]:
        """Return the fields by name, and likewise those of each part."""
        return _plain(self)

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Self:
        """Undo :meth:`definition`."""
        return _built(cls, definition)


def log_scores(scorer: RowScorer, X: Array) -> Array:
    """Return the logarithms of the rows' ``SCORES``."""
    return np.log(scorer(X) + _LEAST_SCORE)


def spreads(logs: Array) -> Array:
    """Return each score's standard deviation, which stays positive if all rows tie."""
    return logs.std(axis=0) + 0.01


def _plain(part: Any) -> Any:
    if not hasattr(part, "_asdict"):
        return part
    return {name: _plain(value) for name, value in part._asdict().items()}


def _built(kind: Any, plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    kinds = get_type_hints(kind)
    return kind(**{name: _built(kinds[name], value) for name, value in plain.items()})


def _in_blocks(work: Callable[[Array], Array], X: Array, n_jobs: int | None) -> Array:
    size = max(_BLOCK // max(X.shape[1], 8), 64)
    return np.concatenate(map_chunks(lambda a, b: work(X[a:b]), len(X), size, n_jobs))
