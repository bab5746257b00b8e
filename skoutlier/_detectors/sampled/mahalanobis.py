"""A robust Mahalanobis distance."""

from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skoutlier._core.types import Array
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.sample import Sample
from skoutlier._detectors.sampled.whitening import (
    Whitening,
    beyond_usual,
    damp,
    damped_sums,
    squared_lengths,
)


class MahalanobisDetector(SampledDetector):
    """Score each row by its distance from the inliers, given their correlations.

    The mean and covariance come from the 65% of the rows that are most surely inliers,
    so that outliers cannot hide each other. The score is the squared Mahalanobis
    distance. It finds rows that lie far out, clumps of outliers, and rows that break a
    correlation. Columns need no scaling.

    Read more in :doc:`/methods/members`.

    Parameters
    ----------
    damped : bool, default=False
        Let each whitened value ``a`` add ``4 * log(1 + a**2 / 4)`` in place of
        ``a**2``. This ranks better where columns have long tails.
    {shared}

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import MahalanobisDetector
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    >>> X[0] = [1.0, -1.0, 0.0]  # Usual values, but not together.
    >>> MahalanobisDetector(random_state=0).fit_predict(X)[:3]
    array([-1,  1,  1])
    """

    def __init__(
        self,
        *,
        damped: bool = False,
        max_samples: int = 5000,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            max_samples=max_samples,
            contamination=contamination,
            threshold=threshold,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.damped = damped

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.damped, "damped", (bool, np.bool_))

    def _learn(self, sample: Sample) -> tuple[Array, Array]:
        self._whiten = sample.whitening(sample.rows, sample.support)
        whitened = np.ascontiguousarray(sample.map(self._whiten))
        scores = self._distances(whitened)
        factors = self._whiten.leave_one_out_factors(whitened)
        return scores, np.where(sample.support, factors * scores, scores)

    def _scores(self, rows: Array) -> Array:
        return self._distances(self._whiten(rows))

    def _distances(self, whitened: Array) -> Array:
        damped = self._fitted_params.damped
        return damped_sums(whitened) if damped else squared_lengths(whitened)

    def _contributions(self, rows: Array) -> Array:
        whitened = self._whiten(rows)
        terms = damp(whitened) if self._fitted_params.damped else whitened**2
        return beyond_usual(terms)

    def _definition(self) -> dict[str, Any]:
        """Add ``whitening``, the arrays of ``Whitening.definition``."""
        return super()._definition() | {"whitening": self._whiten.definition()}

    def _restore(self, definition: dict[str, Any]) -> None:
        super()._restore(definition)
        n_columns = self.n_features_in_
        self._whiten = Whitening.from_definition(definition["whitening"], n_columns)
