"""A robust Mahalanobis distance, over the values that a row has."""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.auto.coordinates import KNOWN, POSITION, UNIT

#: Correlations are measured in tables of up to this many columns.
_MOST_COLUMNS = 200
#: No variance is taken for less: the rows may all agree, or keep to a formula.
_LEAST_VARIANCE = 0.01


class Correlations(NamedTuple):
    """Whitens positions without rotating them, so that each term is of one column."""

    center: Array
    #: The inverse root of the covariance. It is empty for a wide table.
    whitening: Array
    #: The weight of one of the rows that were measured.
    weight: float

    @classmethod
    def of(cls, points: Array) -> Self:
        """Measure some rows' coordinates."""
        positions, known = points[:, :, POSITION].astype(float), points[:, :, KNOWN]
        n_rows, n_columns = known.shape
        center = np.rint(positions.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
        if n_columns > _MOST_COLUMNS:
            return cls(center, np.empty((0, 0)), 0.0)
        offsets = (positions - center) * known / UNIT
        covariance = offsets.T @ offsets / np.maximum(known.T @ known, 1)
        scale = (np.diag(covariance) + _LEAST_VARIANCE) ** -0.5
        variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
        # Correlations of few rows are partly chance, and are shrunk.
        kept = 1 - (n_columns / (n_columns + n_rows)) ** 1.5
        variances = kept * np.maximum(variances, _LEAST_VARIANCE) + 1 - kept
        whitening = scale[:, None] * (axes / np.sqrt(variances)) @ axes.T
        return cls(center, np.rint(whitening * 1024) / 1024, kept / n_rows)

    def terms(self, points: Array, is_measured: Array) -> Array:
        """Return the terms of a Mahalanobis distance, damped as under Student's t."""
        known = points[:, :, KNOWN]
        offsets = (points[:, :, POSITION] - self.center) * known / UNIT
        if not self.whitening.size:
            return _damped(offsets**2)
        squares = np.square(offsets @ self.whitening)
        if not known.all():
            # A missing value stands at the centre, which errs by about one deviation.
            squares *= known / (1 + (1 - known) @ self.whitening**2)
        if is_measured.any():  # Sherman and Morrison's formula takes a row out again.
            leverages = self.weight * np.einsum("ij->i", squares[is_measured])
            squares[is_measured] /= np.maximum(1 - leverages, 0.1)[:, None]
        return _damped(squares)


def _damped(squares: Array) -> Array:
    return 4 * np.log1p(squares / 4)
