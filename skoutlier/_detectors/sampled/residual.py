"""How far a row is from what its nearest inliers predict."""

from typing import Any

import numpy as np

from skoutlier._core.calibration import ScoreScale
from skoutlier._core.types import Array
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.sample import Sample
from skoutlier._detectors.sampled.scaling import shaped
from skoutlier._detectors.sampled.whitening import Whitening, beyond_usual, damp
from skoutlier._neighbors import NeighborIndex, SearchOptions
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_rows

_N_NEIGHBORS = 5
# The share of rows, worst first, that shows where this table's outliers deviate.
_WORST_SHARE = 0.1


class ResidualDetector(SampledDetector):
    """Score each row by how it differs from the mean of its nearest inliers.

    The residual is measured against those of the inliers, as
    :class:`~skoutlier.MahalanobisDetector` measures a distance. Since the neighbours
    follow the data, clusters and curves are fine; since only sure inliers serve as
    neighbours, outliers cannot mask each other. Columns need no scaling.

    Read more in :doc:`/methods/members`.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import ResidualDetector
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[:25] = 0.1 * X[:25] + 5  # A tight clump of outliers.
    >>> ResidualDetector(random_state=0).fit_predict(X)[23:27]
    array([-1, -1,  1,  1])
    """

    # Damped sums have a lighter tail than lengths. A rare combination of common values,
    # such as two amounts in columns of mostly zeros, scores up to about 25.
    _scale = ScoreScale(power=2, clear=25)

    def _learn(self, sample: Sample) -> tuple[Array, Array]:
        self._index_references(sample.inlier_references() / sample.scaling.span)
        residuals = sample.map(self._residuals)
        # Residuals are noisier than rows, so their correlations are shrunk.
        self._whiten = sample.whitening(residuals, sample.support, shrinkage=0.2)
        whitened = np.ascontiguousarray(
            map_rows(self._whiten, residuals, sample.n_jobs)
        )
        terms = map_rows(damp, whitened, sample.n_jobs)

        # A table's outliers tend to have causes in common, so a column weighs more in
        # the direction in which the worst rows deviate. The floor keeps weights above 0.
        totals = terms.sum(axis=1)
        worst = totals >= np.quantile(totals, 1 - _WORST_SHARE)
        sides = whitened[worst] < 0, whitened[worst] > 0
        means = np.array([(terms[worst] * side).mean(axis=0) for side in sides])
        self._weights = np.sqrt(means + 0.25)
        scores = np.einsum("ij->i", _weigh(whitened, self._weights, terms))

        factors = self._whiten.leave_one_out_factors(whitened)
        return scores, np.where(sample.support, factors * scores, scores)

    def _index_references(self, references: Array) -> None:
        options = SearchOptions(n_jobs=1)
        self._index = NeighborIndex(references, _N_NEIGHBORS + 1, None, options, "f4")

    def _residuals(self, rows: Array) -> Array:
        """Subtract the mean of the nearest references, found with ranges as the units."""
        index, span = self._index, self._scaling.span
        points, k = rows / span, min(_N_NEIGHBORS, len(index.inverse) - 1)
        ids = index.k_nearest(index.transform(points), k, 1, leave_out=1).ids
        return _mean_offsets(points, index.rows, ids, span)

    def _scores(self, rows: Array) -> Array:
        whitened = np.ascontiguousarray(self._whiten(self._residuals(rows)))
        return np.einsum("ij->i", _weigh(whitened, self._weights, damp(whitened)))

    def _contributions(self, rows: Array) -> Array:
        whitened = np.ascontiguousarray(self._whiten(self._residuals(rows)))
        return _weigh(whitened, self._weights, beyond_usual(damp(whitened)))

    def _definition(self) -> dict[str, Any]:
        """Add ``references``, ``whitening`` and ``weights``.

        The references are standardised rows, divided by the columns' ranges. The weights
        have a row for negative residuals, and one for positive ones.
        """
        return super()._definition() | {
            "references": self._index.rows[self._index.inverse],
            "whitening": self._whiten.definition(),
            "weights": self._weights,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        super()._restore(definition)
        n_columns = self.n_features_in_
        self._index_references(shaped(definition["references"], -1, n_columns))
        self._whiten = Whitening.from_definition(definition["whitening"], n_columns)
        self._weights = shaped(definition["weights"], 2, n_columns)


@kernel
def _mean_offsets(points: Array, rows: Array, ids: Array, span: Array) -> Array:
    """Return ``(points - rows[ids].mean(axis=1)) * span``, without copying rows."""
    means = np.zeros(points.shape)
    weight = 1 / ids.shape[1]
    for i in range(len(points)):
        for neighbor in ids[i]:
            row = rows[neighbor]
            for j in range(points.shape[1]):
                means[i, j] += weight * (points[i, j] - row[j])
        for j in range(points.shape[1]):
            means[i, j] *= span[j]
    return means


@kernel
def _weigh(whitened: Array, weights: Array, terms: Array) -> Array:
    """Multiply each term, in place, by its column's weight for the residual's sign."""
    for i in range(len(terms)):
        for j in range(terms.shape[1]):
            downwards, upwards = weights[0, j], weights[1, j]
            terms[i, j] *= downwards if whitened[i, j] < 0 else upwards
    return terms
