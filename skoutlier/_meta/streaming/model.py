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
from skoutlier._core.sentences import Finding
from skoutlier._core.types import Array, Table
from skoutlier._numba.compiling import kernel

_PROJECTED = " (figures for other rows are expectations, from the recent trend)"


class WindowModel(NamedTuple):
    """Its scores are 0 for the median training row and 1 at the detector's threshold.

    So scores from before and after a refit can be compared.
    """

    estimator: Any
    rows: Table
    #: Whether these rows were moved along their trend, and so were never seen.
    is_projected: bool
    explainer: Explainer
    #: Whether it is one of our detectors, which needs no adapter.
    is_direct: bool
    threshold: float
    scale: float
    training_scores: Array

    @classmethod
    def of(cls, estimator: Any, rows: Table, is_projected: bool) -> "WindowModel":
        """Wrap a detector that has been fitted to ``rows``."""
        scores, threshold = training_scores(estimator, rows), score_threshold(estimator)
        scale = threshold - float(np.median(scores))
        if not scale > 1e-9 * abs(threshold):  # Most rows tie at the threshold.
            scale = abs(threshold) or 1.0
        explainer = Explainer(estimator, rows, scores <= threshold)
        scaled = _rescale(-scores, threshold, scale)
        is_direct = hasattr(estimator, "reasons") and hasattr(estimator, "predict")
        return cls(
            estimator,
            rows,
            is_projected,
            explainer,
            is_direct,
            threshold,
            scale,
            scaled,
        )

    def score(self, X: Table) -> Array:
        """Score rows."""
        if type(X) is np.ndarray and self.is_direct:
            inverted = self.estimator.score_samples(X)
        else:
            # A detector may warn that a batch has moved, as a stream is expected to.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                inverted = -outlier_scores(self.estimator, X)
        return _rescale(inverted, self.threshold, self.scale)

    def findings(self, X: Table) -> list[Finding]:
        """Say what is wrong with each row."""
        note = _PROJECTED * self.is_projected
        return [f._replace(reason=f.reason + note) for f in self.explainer.findings(X)]

    def definition(self) -> dict[str, Any]:
        """Return the arguments of :meth:`of`."""
        return {name: getattr(self, name) for name in self._fields[:3]}


@kernel
def _rescale(inverted: Array, threshold: float, scale: float) -> Array:
    """Rescale minus the outlier scores. On one row, NumPy takes five times as long."""
    return 1 - (inverted + threshold) / scale
