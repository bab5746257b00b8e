"""What the detectors that learn from a sample have in common."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._core.validation import check_count
from skoutlier._detectors.sampled.sample import Sample
from skoutlier._detectors.sampled.scaling import Scaling, shaped
from skoutlier._numba.threads import map_rows, serial_blas, take_rows
from skoutlier.base import ThresholdDetector

_PARAMETERS = """\
max_samples : int, default=5000
    The most rows to learn from. Larger tables are sampled; every row is scored.
contamination : "auto" or float, default="auto"
    The share of training rows to flag, from 0 to 0.5. With "auto" the threshold
    follows the tail of the training scores.
threshold : float, default=None
    Flag scores above this value, in place of ``contamination``.
n_jobs : int, default=None
    The number of threads. ``None`` uses the available cores.
random_state : int, RandomState instance or None, default=None
    Seeds the sample.

Attributes
----------
outlier_scores_ : ndarray of shape (n_samples,)
    The training rows' scores. Higher is more outlying.
labels_ : ndarray of shape (n_samples,)
    -1 for an outlier, +1 otherwise.
offset_ : float
    Minus the threshold.
n_features_in_ : int
    The number of columns seen in :meth:`fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if all are strings."""


class SampledDetector(ThresholdDetector):
    """Draws a sample and standardises rows; a subclass adds its formula.

    Some formulas are damped or local, and could pass a gross value. So a row that holds
    one scores at least twice the highest leave-one-out score of the other rows.

    A subclass's docstring holds ``{shared}`` where the common parameters and the
    attributes belong.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{shared}", _PARAMETERS)

    def __init__(
        self,
        *,
        max_samples: int = 5000,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.max_samples = max_samples
        self.contamination = contamination
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    @abstractmethod
    def _learn(self, sample: Sample) -> tuple[Array, Array]:
        """Fit the formula. Return the sample's scores, and its leave-one-out scores."""

    @abstractmethod
    def _scores(self, rows: Array) -> Array:
        """Score standardised rows, each as if it came alone."""

    @abstractmethod
    def _contributions(self, rows: Array) -> Array:
        """Return each column's contribution to the scores of standardised rows."""

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.max_samples, "max_samples", minimum=2)

    def _fit_scores(self, X: Array) -> Array:
        with serial_blas():  # Threads would round differently on each machine.
            sample = Sample(X, self.max_samples, self.random_state, self.n_jobs)
            self._scaling = sample.scaling
            known, left_out = self._learn(sample)
        gross = self._scaling.gross_rows(sample.rows)
        self._highest_score = float(np.delete(left_out, gross).max(initial=1))
        self._scale = type(self)._scale._replace(sure=2 * self._highest_score)
        self._left_out = sample.positions, self._guarded(sample.rows, left_out)
        # The sample is scored already. To skip it, the other rows have to be copied.
        if len(X) > 10 * len(known):
            return self._score_rows(X)
        scores = np.full(len(X), np.nan)
        scores[sample.positions] = self._guarded(sample.rows, known)
        if len(rest := np.flatnonzero(np.isnan(scores))):
            scores[rest] = self._score_rows(take_rows(X, rest, self.n_jobs))
        return scores

    def _out_of_sample_scores(self) -> Array:
        scores, (positions, left_out) = self.outlier_scores_.copy(), self._left_out
        scores[positions] = left_out
        return scores

    def _definition(self) -> dict[str, Any]:
        """Return ``scaling`` and ``highest_score``.

        The first has an array for each field of ``Scaling``. The second is the highest
        leave-one-out score of a sampled row without a gross value, and at least 1.
        """
        return {
            "scaling": self._scaling._asdict(),
            "highest_score": self._highest_score,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        arrays = (definition["scaling"][field] for field in Scaling._fields)
        self._scaling = Scaling(*(shaped(a, self.n_features_in_) for a in arrays))
        self._highest_score = float(definition["highest_score"])

    def _score_rows(self, X: Array) -> Array:
        return self._map_rows(lambda rows: self._guarded(rows, self._scores(rows)), X)

    def _explain_rows(self, X: Array) -> Array:
        def explain(rows: Array) -> Array:
            contributions = self._contributions(rows)
            gross = self._scaling.gross_rows(rows)
            contributions[gross] = np.log1p(self._scaling.excesses(rows[gross]))
            return contributions

        return self._map_rows(explain, X)

    def _guarded(self, rows: Array, scores: Array) -> Array:
        """Raise the scores of rows with a gross value, in place."""
        if len(gross := self._scaling.gross_rows(rows)):
            factors = 2 + np.log1p(self._scaling.excesses(rows[gross])).sum(axis=1)
            scores[gross] = np.maximum(scores[gross], factors * self._highest_score)
        return scores

    def _map_rows(self, work: Callable[[Array], Array], X: Array) -> Array:
        """Stack ``work(block)`` for blocks of standardised rows."""
        standardise = self._scaling.standardise
        return map_rows(lambda block: work(standardise(block)), X, self.n_jobs)
