"""A detector fitted to a window of the stream, and the scale of its scores."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.adapters import (
    Explainer,
    outlier_scores,
    score_threshold,
    training_scores,
)
from skoutlier._core.types import Array, Table
from skoutlier._numba.compiling import kernel


class WindowModel(NamedTuple):
    """Its scores are 0 for the median training row and 1 at the detector's threshold.

    So scores from before and after a refit can be compared.
    """

    estimator: Any
    rows: Table
    explainer: Explainer
    #: Whether it is one of our detectors, which needs no adapter.
    is_direct: bool
    threshold: float
    scale: float
    training_scores: Array

    @classmethod
    def of(cls, estimator: Any, rows: Table) -> "WindowModel":
        """Wrap a detector that has been fitted to ``rows``."""
        scores, threshold = training_scores(estimator, rows), score_threshold(estimator)
        scale = threshold - float(np.median(scores))
        if not scale > 1e-9 * abs(threshold):  # Most rows tie at the threshold.
            scale = abs(threshold) or 1.0
        explainer = Explainer(estimator, rows, scores <= threshold)
        scaled = _rescale(-scores, threshold, scale)
        is_direct = hasattr(estimator, "reasons") and hasattr(estimator, "predict")
        return cls(estimator, rows, explainer, is_direct, threshold, scale, scaled)

    def score(self, X: Table) -> Array:
        """Score rows."""
        if type(X) is np.ndarray and self.is_direct:
            inverted = self.estimator.score_samples(X)
        else:
            # A detector may warn that a batch has moved, as a stream is expected to.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                inverted = -outlier_scores(self.estimator, X)
        return _rescale(inverted, self.threshold, self.scale)


@kernel
def _rescale(inverted: Array, threshold: float, scale: float) -> Array:
    """Rescale minus the outlier scores. On one row, NumPy takes five times as long."""
    return 1 - (inverted + threshold) / scale
