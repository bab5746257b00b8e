"""What ABOD and SOD share: both look at exactly k unique rows."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.k_distances import BLATANT, is_nearly_all, knn_distances
from skoutlier._detectors.neighbor_base import NeighborDetector
from skoutlier._neighbors import Neighbors
from skoutlier._neighbors.near_duplicates import CLOSENESS


class UniqueRowDetector(NeighborDetector):
    """A detector whose formula ignores duplicates, and weighs the nearest rows most.

    A few rows that lie close together would then score as inliers at any distance.
    So an *isolated* row, whose k-distance is blatantly greater than both its k-th
    neighbour's and the median one, scores at least what that distance implies.
    """

    @abstractmethod
    def _formula(
        self, points: Array, own: Array, nearest: Array, ks: list[int]
    ) -> Array:
        """Return a row of the points' published scores for each k.

        ``nearest`` is a table of their nearest unique rows, without ``own`` (or -1).
        """

    @abstractmethod
    def _score_of_distance(self, distances: Array) -> Array:
        """Return the least score of a row that is so far from all its neighbours."""

    def _fit_formula(self, nearest: Array, ks: list[int]) -> None:
        """Learn what the formula needs from the training rows' neighbours."""

    def _score_unique_rows(self, lists: Neighbors, ks: list[int]) -> Iterable[Array]:
        index, own = self._index, np.arange(len(self._index))
        n_rows = len(index.inverse)
        half = n_rows // 2
        nearest = self._table(lists, max(map(self._list_length, ks)), own=True)
        self._fit_formula(nearest, ks)
        published = self._formula(index.points, own, nearest, ks)
        for k, scores in zip(ks, published, strict=True):
            # Far rows must not set the others' k-distances, so k is at most half.
            self._guard_k = min(self._list_length(k), k, half)
            # Among duplicates a k-distance is zero, and the next row gives the scale.
            usual = np.maximum(self._k_distances(lists, own), lists.distance_at(0))
            lowest, commonest = scores.min(), index.counts.argmax()
            if len(own) == 2:  # The formula scores both alike, even if one is rare.
                lowest = self._score_of_distance(usual / BLATANT).min()
            elif len(own) > 2 and is_nearly_all(index.counts[commonest], n_rows, k):
                usual[commonest] /= BLATANT**2  # So all other rows are isolated.
                lowest = self._score_of_distance(usual).min()
            self._median_distance = np.partition(usual[index.inverse], half)[half]
            self._usual_distances = usual
            # A much repeated row, such as a machine's idle reading, is no outlier.
            is_common = index.counts > min(k, 20, half)
            guarded = self._guarded(scores, lists, nearest, own)
            yield np.where(is_common, lowest, guarded)

    def _score_points(self, points: Array, lists: Neighbors) -> Array:
        k, own = self.n_neighbors_, np.full(len(points), -1)
        nearest = self._table(lists, self._list_length(k), own=False)
        scores = self._formula(points, own, nearest, [k])[0]
        return self._guarded(scores, lists, nearest, own)

    def _match(self, points: Array, lists: Neighbors) -> Array:
        """Also match a point whose nearest row is far nearer than its k-th.

        Otherwise a training row that comes back rounded would be its own neighbour,
        and that one neighbour would decide its score.
        """
        place = max(0, min(self._guard_k, (len(self._index) - 1) // 2) - 1)
        is_near = lists.distance_at(0) <= CLOSENESS * lists.distance_at(place)
        is_near &= np.diff(lists.starts) > place
        nearest = lists.ids[lists.starts[:-1][is_near]]
        found = super()._match(points, lists)
        found[is_near] = nearest
        return found

    def _table(self, lists: Neighbors, length: int, *, own: bool) -> Array:
        n_others = len(self._index) - own
        return self._index.first_k(lists, min(length, n_others), self.n_jobs)

    def _n_duplicates(self, own: Array) -> Array:
        return np.where(own < 0, 0, self._index.counts[own] - 1)

    def _k_distances(self, lists: Neighbors, own: Array) -> Array:
        given = self._index.counts, self._n_duplicates(own), self._guard_k, self.n_jobs
        return knn_distances(lists, *given)

    def _guarded(
        self, scores: Array, lists: Neighbors, nearest: Array, own: Array
    ) -> Array:
        """Return the scores, with those of isolated rows raised."""
        k_distances = self._k_distances(lists, own)
        far = np.flatnonzero(k_distances / BLATANT > self._median_distance)
        if len(far) == 0:
            return scores
        n_rows = self._index.counts[nearest[far]].cumsum(axis=1)
        n_rows += self._n_duplicates(own[far])[:, None]
        kth = nearest[far, (n_rows >= self._guard_k).argmax(axis=1)]
        isolated = far[k_distances[far] / BLATANT > self._usual_distances[kth]]
        least, scores = self._score_of_distance(k_distances[isolated]), scores.copy()
        scores[isolated] = np.maximum(scores[isolated], least)
        return scores
