"""How far a row is from what its typical neighbours predict."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.references import References
from skoutlier._detectors.sampled.sample import N_REFERENCES, Sample
from skoutlier._detectors.sampled.whitening import (
    Whitening,
    beyond_usual,
    costs,
    total_costs,
)
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_rows

_N_NEIGHBORS = 5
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

    def _learn(self, sample: Sample) -> Array:
        among = sample.typical[:N_REFERENCES]
        self._references = References(sample, among, _N_NEIGHBORS)
        ids, _ = self._references.nearest_in(sample)
        residuals = self._residuals(sample.rows, ids)
        # Residuals are noisier than rows, so their correlations are shrunk.
        self._whitening = Whitening(
            residuals, sample.typical, sample.scaling, sample.n_jobs, shrinkage=0.2
        )
        whitened = map_rows(self._whitening, residuals, sample.n_jobs)
        self._weights = _emphasis(whitened, sample.n_jobs)
        return map_rows(self._weighted_totals, whitened, sample.n_jobs)

    def _whitened(self, rows: Array) -> Array:
        return self._whitening(self._residuals(rows, self._references.nearest(rows)[0]))

    def _residuals(self, rows: Array, ids: Array) -> Array:
        residuals = self._references.mean_offsets(rows, ids, squared=False)
        residuals *= self._references.span
        return residuals

    def _weigh(self, whitened: Array, parts: Array) -> Array:
        return _weigh(np.ascontiguousarray(whitened), self._weights, parts)

    def _weighted_totals(self, whitened: Array) -> Array:
        return np.einsum("ij->i", self._weigh(whitened, costs(whitened)))

    def _scores(self, rows: Array) -> Array:
        return self._weighted_totals(self._whitened(rows))

    def _parts(self, rows: Array) -> Array:
        whitened = self._whitened(rows)
        return self._weigh(whitened, beyond_usual(costs(whitened)))


def _emphasis(whitened: Array, n_jobs: int | None) -> Array:
    """Weigh each column, downwards and upwards, by how the worst rows deviate in it.

    A table's outliers tend to have causes in common. The root and the floor keep every
    column in play.
    """
    totals = map_rows(total_costs, whitened, n_jobs)
    worst = whitened[totals >= np.quantile(totals, 1 - _SUSPECTS)]
    cost, sides = costs(worst), (worst < 0, worst > 0)
    return np.sqrt([(cost * side).mean(axis=0) + 0.25 for side in sides])


@kernel
def _weigh(whitened: Array, weights: Array, parts: Array) -> Array:
    for i in range(len(parts)):
        for j in range(parts.shape[1]):
            downwards, upwards = weights[0, j], weights[1, j]
            parts[i, j] *= downwards if whitened[i, j] < 0 else upwards
    return parts
