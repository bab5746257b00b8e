"""How far a row is from what its typical neighbours predict."""

import numpy as np

from skoutlier._members._base import SampledDetector
from skoutlier._members._references import References
from skoutlier._members._sample import Sample
from skoutlier._members._whitening import Whitening, beyond_usual, costs
from skoutlier._types import Array

_N_REFERENCES, _N_NEIGHBORS = 1024, 5
# The share of rows, worst first, that shows where this table's outliers deviate.
_SUSPECTS = 0.1


class ResidualDetector(SampledDetector):
    """Score each row by how it differs from the mean of its nearest typical rows.

    The residual is measured against those of the typical rows, as
    :class:`~skoutlier.MahalanobisDetector` measures a distance. Since the neighbours
    follow the data, clusters and curves are fine; since only typical rows serve as
    neighbours, outliers cannot vouch for each other. Columns need no scaling.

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

    _fence_reach = 2.25

    def _learn(self, sample: Sample) -> None:
        references = sample.rows[sample.typical][:_N_REFERENCES]
        self._references = References(references, sample.scaling, _N_NEIGHBORS)
        residuals = self._residuals(sample.rows)
        # Residuals are noisier than rows, so their correlations are shrunk.
        self._whitening = Whitening(residuals[sample.typical], sample.scaling, 0.2)
        self._weights = _emphasis(self._whitening(residuals, np.matmul))

    def _residuals(self, rows: Array) -> Array:
        return (
            self._references.mean_offsets(rows, squared=False) * self._references.span
        )

    def _costs_and_weights(self, rows: Array) -> tuple[Array, Array]:
        whitened = self._whitening(self._residuals(rows))
        downwards, upwards = self._weights
        return costs(whitened), np.where(whitened < 0, downwards, upwards)

    def _scores(self, rows: Array) -> Array:
        return np.sum(np.multiply(*self._costs_and_weights(rows)), axis=1)

    def _parts(self, rows: Array) -> Array:
        unweighted, weights = self._costs_and_weights(rows)
        return beyond_usual(unweighted) * weights


def _emphasis(whitened: Array) -> Array:
    """Weigh each column, downwards and upwards, by how the worst rows deviate in it.

    A table's outliers tend to have causes in common. The root and the floor keep every
    column in play.
    """
    cost = costs(whitened)
    totals = cost.sum(axis=1)
    worst = totals >= np.quantile(totals, 1 - _SUSPECTS)
    sides = whitened[worst] < 0, whitened[worst] > 0
    return np.sqrt([(cost[worst] * side).mean(axis=0) + 0.25 for side in sides])
