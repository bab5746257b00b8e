"""Distances to the nearest of a fixed number of sampled rows."""

from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skoutlier._core.types import Array
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.references import References
from skoutlier._detectors.sampled.sample import N_REFERENCES, Sample
from skoutlier._detectors.sampled.scaling import SAME

# A distance averages this many neighbours. A ratio of two is noisier, and takes more.
_FOR_DISTANCE, _FOR_RATIO = 3, 15


class SampledKNNDetector(SampledDetector):
    """Score each row by its mean distance to the nearest of 1,024 sampled rows.

    This is :class:`~skoutlier.KNNDetector`, or with ``relative=True`` a form of
    :class:`~skoutlier.LocalOutlierFactor`, in time linear in the rows. Each column is
    measured in units of its range, so columns need no scaling.

    Read more in :doc:`/methods/members`.

    Parameters
    ----------
    relative : bool, default=False
        Divide the distance by that of the neighbours to their own neighbours. This
        finds a row just outside a dense cluster, when other clusters are sparse.
    {shared}

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import SampledKNNDetector
    >>> X = np.random.default_rng(0).normal(size=(600, 2))
    >>> X[:300] = 0.02 * X[:300] + 8
    >>> X[0] = [8.3, 8.0]  # Just outside the dense cluster.
    >>> detector = SampledKNNDetector(relative=True, random_state=0).fit(X)
    >>> int(detector.outlier_scores_.argmax())
    0
    """

    _fence_reach = 3.0

    def __init__(
        self,
        *,
        relative: bool = False,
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
        self.relative = relative

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.relative, "relative", (bool, np.bool_))

    def _learn(self, sample: Sample) -> Array:
        return self._learn_both(sample)[:, int(self.relative)]

    def _learn_both(self, sample: Sample) -> Array:
        distinct = sample.earlier_copies[:N_REFERENCES] == 0
        self._references = References(sample, np.ones_like(distinct), _FOR_RATIO)
        ids, distances = self._references.nearest_in(sample)
        apart = distances
        # Copies would give a reference no reach at all, and its neighbours huge ratios.
        if not distinct.all():
            _, apart = References(sample, distinct, _FOR_RATIO).nearest_in(sample)
        reaches = apart[:N_REFERENCES].mean(axis=1)
        self._usual_reach = reaches.mean()
        self._least_reach = max(0.02 * self._usual_reach, SAME)
        self._densities = 1 / (reaches + self._least_reach)
        return self._from_lists(ids, distances)

    def _both(self, rows: Array) -> Array:
        """Return a column of distances, and one of ratios."""
        return self._from_lists(*self._references.nearest(rows))

    def _from_lists(self, ids: Array, distances: Array) -> Array:
        reaches = distances.mean(axis=1) + self._least_reach
        ratios = reaches * self._densities[ids].mean(axis=1)
        return np.column_stack([distances[:, :_FOR_DISTANCE].mean(axis=1), ratios])

    def _scores(self, rows: Array) -> Array:
        return self._both(rows)[:, int(self.relative)]

    def _parts(self, rows: Array) -> Array:
        ids, _ = self._references.nearest(rows)
        return self._references.mean_offsets(rows, ids, squared=True)
