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
from skoutlier._tables.frames import is_frame


class WindowModel(NamedTuple):
    """Its scores are 0 for the median training row and 1 at the detector's threshold.

    So scores from before and after a refit can be compared.
    """

    estimator: Any
    rows: Table
    explainer: Explainer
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
        scaled = (scores - threshold) / scale + 1
        return cls(estimator, rows, explainer, threshold, scale, scaled)

    def score(self, X: Table) -> Array:
        """Score rows."""
        if is_frame(X):
            # A detector may warn that a batch has moved, as a stream is expected to.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                scores = outlier_scores(self.estimator, X)
        else:
            scores = outlier_scores(self.estimator, X)
        return (scores - self.threshold) / self.scale + 1
