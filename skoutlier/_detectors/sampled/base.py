"""What the detectors that learn from a sample have in common."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from skoutlier._core.calibration import MOST_COPIES, fence_cut
from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array
from skoutlier._core.validation import check_count
from skoutlier._detectors.sampled.sample import Sample, draw_sample
from skoutlier._numba.threads import map_rows, serial_blas, take_rows
from skoutlier.base import ThresholdDetector

_PARAMETERS = """\
max_samples : int, default=5000
        The most rows to learn from. Larger tables are sampled; every row is scored.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. ``"auto"`` flags scores
        above Q3 + {reach} IQR of the training scores.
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
        Minus the cut.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings."""


class SampledDetector(ThresholdDetector):
    """Draws a sample and standardises rows; a subclass adds its formula.

    A subclass's docstring holds ``{shared}`` where the common parameters and the
    attributes belong.
    """

    #: The automatic cut lies this many interquartile ranges above the third quartile.
    _fence_reach = 2.0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            # Python 3.13 and later strip the indent of docstrings.
            indent = "\n    " if "\n    {shared}" in cls.__doc__ else "\n"
            shared = _PARAMETERS.format(reach=f"{cls._fence_reach:g}")
            shared = shared.replace("\n    ", indent)
            cls.__doc__ = cls.__doc__.replace("{shared}", shared)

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
    def _learn(self, sample: Sample) -> Array:
        """Learn what is usual, and return the scores of the sample's rows."""

    @abstractmethod
    def _scores(self, rows: Array) -> Array:
        """Score standardised rows, each as if it came alone."""

    @abstractmethod
    def _parts(self, rows: Array) -> Array:
        """Return each column's part in the scores of standardised rows."""

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.max_samples, "max_samples", minimum=2)

    def _sample(self, X: Array) -> Sample:
        sample = draw_sample(X, self.max_samples, self.random_state, self.n_jobs)
        self._scaling = sample.scaling
        return sample

    def _standardise(self, X: Array) -> Array:
        return self._scaling.standardise(X)

    def _fit_scores(self, X: Array) -> Array:
        with serial_blas():  # Threads would round differently on each machine.
            sample = self._sample(X)
            known = self._learn(sample)
        if len(X) > 10 * len(known):  # Not worth a copy of the other rows.
            scores = self._score_rows(X)
        else:
            scores = np.full(len(X), np.nan)
            scores[sample.positions] = known
            if len(rest := np.flatnonzero(np.isnan(scores))):
                scores[rest] = self._score_rows(take_rows(X, rest, self.n_jobs))
        self._fence = self._find_fence(X, scores)
        return scores

    def _find_fence(self, X: Array, scores: Array) -> float:
        ordered = np.sort(scores)
        if not (ordered[MOST_COPIES:] == ordered[:-MOST_COPIES]).any():
            return fence_cut(ordered, self._fence_reach)  # No row is much repeated.
        lookup, places = RowLookup.of(fingerprints(X, self.n_jobs))
        return fence_cut(scores[lookup.rows], self._fence_reach, np.bincount(places))

    def _automatic_threshold(self) -> float:
        return self._fence

    def _score_rows(self, X: Array) -> Array:
        return self._map_rows(self._scores, X)

    def _explain_rows(self, X: Array) -> Array:
        return self._map_rows(self._parts, X)

    def _map_rows(self, work: Callable[[Array], Array], X: Array) -> Array:
        """Stack ``work(block)`` for blocks of standardised rows."""
        return map_rows(lambda block: work(self._standardise(block)), X, self.n_jobs)
