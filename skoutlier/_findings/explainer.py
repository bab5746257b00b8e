"""Contributions and reasons from any detector, in the names of the user's columns."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from skoutlier._core.adapters import detector_and_rows, transformed_names, unwrap
from skoutlier._core.frames import (
    as_table,
    column_names,
    count_rows,
    is_frame,
    plain_numbers,
)
from skoutlier._core.types import Rows, TableLike
from skoutlier._core.validation import as_floats
from skoutlier._findings.finding import Finding
from skoutlier._findings.inliers import InlierSample


class Explainer:
    """Contributions and findings for any fitted detector.

    A detector's own ``explain`` and ``reasons`` are used where it has them. Otherwise
    rows are compared with a sample of the training inliers. So are those behind a
    Pipeline that keeps the columns, so that reasons quote the user's units.

    Parameters
    ----------
    estimator : fitted detector
    X, is_inlier : the training table, and a mask of its normal rows
        Not needed for one of our detectors on its own.
    """

    def __init__(
        self, estimator: Any, X: TableLike = None, is_inlier: Any = None
    ) -> None:
        self._estimator = estimator
        self._inliers: InlierSample | None = None
        transformers, detector = unwrap(estimator)
        self._quotes_input = (
            bool(transformers)
            and plain_numbers(X) is not None
            and self.names(X) == column_names(X)
        )
        if self._quotes_input or not hasattr(detector, "reasons"):
            rows = _compact(as_floats(self.table(X)))
            self._inliers = InlierSample.of(rows, is_inlier)

    def definition(self) -> dict[str, Any]:
        """Return plain values for a model file.

        ``quotes_input`` says whether reasons describe the table before the Pipeline, and
        ``inliers`` holds the fields of the ``InlierSample``, or None.
        """
        inliers = self._inliers and self._inliers._asdict()
        return {"quotes_input": self._quotes_input, "inliers": inliers}

    @classmethod
    def from_definition(cls, estimator: Any, definition: dict[str, Any]) -> Self:
        """Rebuild an explainer from its detector and its :meth:`definition`."""
        self = cls.__new__(cls)
        self._estimator, self._quotes_input = estimator, definition["quotes_input"]
        self._inliers = definition["inliers"] and InlierSample(**definition["inliers"])
        return self

    def table(self, X: TableLike) -> TableLike:
        """Return the table that reasons describe: ``X``, or what a Pipeline makes of it."""
        return X if self._quotes_input else detector_and_rows(self._estimator, X)[1]

    def names(self, X: TableLike) -> list[Any]:
        """Return the names of the columns explained: a Pipeline may make new ones."""
        names = column_names(X)
        n_out = getattr(unwrap(self._estimator)[1], "n_features_in_", len(names))
        return transformed_names(self._estimator, names, n_out)

    def contributions(self, X: TableLike) -> Rows:
        """Return a new array of each explained column's part in each row's score."""
        detector, rows = detector_and_rows(self._estimator, X)
        if hasattr(detector, "explain"):
            shares = detector.explain(rows)
            return shares if sparse.issparse(shares) else np.array(shares, float)
        assert self._inliers is not None
        return _offsets_from_nearest(as_floats(self.table(X)), self._inliers)

    def findings(self, X: TableLike) -> list[Finding]:
        """Say what is wrong with each row, in the order of the rows."""
        names = self.names(X)
        if self._inliers is not None:
            shares = self.contributions(X)
            return self._inliers.findings(as_floats(self.table(X)), shares, names)
        detector, rows = detector_and_rows(self._estimator, X)
        rows = as_table(rows, detector._column_labels)
        found = detector._findings_at(rows, np.arange(count_rows(rows)))
        if is_frame(rows):
            return found
        # The detector saw an array, and calls its columns x0, x1 and so on.
        name_of = dict(zip(column_names(rows), names, strict=True))
        return [finding.renamed(name_of) for finding in found]


def _offsets_from_nearest(rows: Rows, inliers: InlierSample) -> Rows:
    """Return squared offsets from the nearest sampled inlier, in units of the ranges."""
    from sklearn.metrics import pairwise_distances_argmin

    weights = inliers.weights()
    weights[weights == 0] = 1  # Any offset from a constant counts.

    def scaled(X: Rows) -> Rows:
        X = (X * weights).tocsr() if sparse.issparse(X) else X * weights
        np.nan_to_num(X.data if sparse.issparse(X) else X, copy=False)
        return X

    sample = scaled(inliers.rows)
    points = scaled(_stored(rows, sparse.issparse(sample)))
    offsets = points - sample[pairwise_distances_argmin(points, sample)]
    return _stored(offsets**2, sparse.issparse(rows))


def _compact(rows: Rows) -> Rows:
    """Make rows sparse if most values are zero, and dense otherwise.

    The sample's size depends on its storage, which must not depend on the user's.
    """
    n_filled = np.count_nonzero(rows.data if sparse.issparse(rows) else rows)
    return _stored(rows, is_sparse=2 * n_filled < rows.shape[0] * rows.shape[1])


def _stored(rows: Rows, is_sparse: bool) -> Rows:
    if sparse.issparse(rows) == is_sparse:
        return rows
    return sparse.csr_array(rows) if is_sparse else rows.toarray()
