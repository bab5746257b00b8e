"""A detector fitted to a window of the stream, and the scale of its scores."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skoutlier._core.adapters import (
    outlier_scores,
    score_threshold,
    training_scores,
)
from skoutlier._core.types import Array, TableLike
from skoutlier._findings.explainer import Explainer
from skoutlier._findings.finding import Finding
from skoutlier._meta.streaming.trend import Trend, move
from skoutlier._numba.compiling import kernel


class WindowModel(NamedTuple):
    """Its scores are 0 for the median training row and 1 at the detector's threshold.

    So scores from before and after a refit can be compared.
    """

    estimator: Any
    rows: TableLike
    #: If there is one, these rows were moved along it, and so were never seen.
    trend: Trend | None
    explainer: Explainer
    #: Whether it is one of our detectors, which needs no adapter.
    is_direct: bool
    threshold: float
    scale: float
    training_scores: Array

    @classmethod
    def of(cls, estimator: Any, rows: TableLike, trend: Trend | None) -> "WindowModel":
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
            trend,
            explainer,
            is_direct,
            threshold,
            scale,
            scaled,
        )

    def without_drift(self, X: TableLike) -> TableLike:
        """Return rows as they would have been at the time of the fit."""
        if not self.trend or X.ndim != 2:  # The detector refuses other shapes.
            return X
        return move(X, self.trend.columns, -self.trend.shifts)

    def score(self, X: TableLike) -> Array:
        """Score rows."""
        X = self.without_drift(X)
        if type(X) is np.ndarray and self.is_direct:
            inverted = self.estimator.score_samples(X)
        else:
            # A detector may warn that a batch has moved, as a stream is expected to.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                inverted = -outlier_scores(self.estimator, X)
        return _rescale(inverted, self.threshold, self.scale)

    def findings(self, X: TableLike) -> list[Finding]:
        """Say what is wrong with each row."""
        if not self.trend:
            return self.explainer.findings(X)
        # Reasons must quote the rows as they are, so here the training rows are moved.
        rows = move(self.rows, self.trend.columns, self.trend.shifts)
        found = WindowModel.of(clone(self.estimator).fit(rows), rows, None).findings(X)
        return [f._replace(remarks=(*f.remarks, "projected")) for f in found]

    def definition(self) -> dict[str, Any]:
        """Return the estimator, its rows and their trend, as plain values."""
        trend = self.trend and self.trend._asdict()
        return {"estimator": self.estimator, "rows": self.rows, "trend": trend}

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> "WindowModel":
        """Undo :meth:`definition`."""
        trend = definition["trend"] and Trend(**definition["trend"])
        return cls.of(definition["estimator"], definition["rows"], trend)


@kernel
def _rescale(inverted: Array, threshold: float, scale: float) -> Array:
    """Rescale minus the outlier scores. On one row, NumPy takes five times as long."""
    return 1 - (inverted + threshold) / scale
