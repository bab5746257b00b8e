"""Distances to the nearest of a fixed number of sampled rows."""

from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skoutlier._core.calibration import ScoreScale
from skoutlier._core.types import Array
from skoutlier._detectors.k_distances import BLATANT, knn_distances
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.sample import N_REFERENCES, Sample
from skoutlier._detectors.sampled.scaling import SAME, shaped
from skoutlier._neighbors import NeighborIndex, SearchOptions
from skoutlier._neighbors.offsets import neighbor_offsets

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

    # Where references are sparse, the draw makes distances erratic. On their roots, the
    # threshold keeps clear of that tail.
    _scale = ScoreScale(power=0.5)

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

    def _learn(self, sample: Sample) -> tuple[Array, Array]:
        span, columns = sample.scaling.span, sample.columns
        self._index_references(sample.rows[:N_REFERENCES] / span)
        scores = sample.map(self._scores)

        # Leaving out the row with a column's extreme would narrow that column's range to
        # the second most extreme value, and so stretch the row's offsets there.
        narrowed = sample.scaling._replace(
            low=columns.second_lowest - SAME, high=columns.second_highest + SAME
        )
        extreme = narrowed.gross_rows(sample.rows)
        range_left = 1 - narrowed.excesses(sample.rows[extreme])
        squares = self._contributions(sample.rows[extreme]) + SAME**2
        stretched = squares / np.where(range_left > 0.01, range_left, 1) ** 2
        left_out = scores.copy()
        left_out[extreme] *= np.sqrt(stretched.sum(axis=1) / squares.sum(axis=1))
        return scores, left_out

    def _index_references(self, references: Array) -> None:
        # In a tiny table, far rows must not be among everyone's neighbours.
        k = self._k = min(_FOR_RATIO, len(references) // 2)
        options = SearchOptions(n_jobs=1)
        index, lists = NeighborIndex.with_lists(references, k, None, options, "f4")
        # Each unique row counts once here. Among duplicates a distance would be zero,
        # and the ratios of the rows beside them huge.
        once = np.ones_like(index.counts)
        means = knn_distances(lists, once, once - 1, k, 1, mean=True)
        usual = np.average(means, weights=index.counts)
        self._index, self._least_distance = index, max(0.02 * usual, SAME)
        self._densities = 1 / (means + self._least_distance)
        self._isolation = BLATANT * np.maximum(means, usual)

    def _scores(self, rows: Array) -> Array:
        points = self._index.transform(rows / self._scaling.span)
        ids, distances = self._index.k_nearest(points, self._k, 1, leave_out=1)
        if self._fitted_params.relative:
            means = distances.mean(axis=1) + self._least_distance
            return means * self._densities[ids].mean(axis=1)
        # In single precision, equal distances tie whatever the columns' units.
        squares = (distances[:, :_FOR_DISTANCE] ** 2).astype(np.float32)
        scores = np.sqrt(squares, dtype=np.float64).mean(axis=1)
        # In a small group of outliers the first neighbours are near, but the last is not.
        is_isolated = distances[:, -1] > self._isolation[ids[:, -1]]
        return np.maximum(scores, is_isolated * distances[:, -1] / 2)

    def _contributions(self, rows: Array) -> Array:
        if len(rows) == 0:
            return rows
        index, k = self._index, self._k + 1
        points = index.transform(rows / self._scaling.span)
        return neighbor_offsets(index, points, index.query(points, k, 1), k, 1)

    def _definition(self) -> dict[str, Any]:
        """Add ``references``: standardised rows, divided by the columns' ranges."""
        references = self._index.rows[self._index.inverse]
        return super()._definition() | {"references": references}

    def _restore(self, definition: dict[str, Any]) -> None:
        super()._restore(definition)
        self._index_references(
            shaped(definition["references"], -1, self.n_features_in_)
        )
