"""The local outlier factor on projection-indexed nearest neighbours."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice, check_count
from skoutlier._detectors.lof.detector import LocalOutlierFactor
from skoutlier._neighbors import (
    PROJECTIONS,
    SQUARED,
    ApproximateSearch,
    Neighbors,
    Search,
    Space,
    Truth,
    projected_search,
)

#: The shares of the rows, highest factors first, whose lists are improved in turn.
_SECOND_LOOKS = 0.03, 0.015


class PINNLOF(LocalOutlierFactor):
    """The local outlier factor for many wide rows, such as embeddings.

    It finds candidate neighbours in a projection to a few columns, and keeps those
    that are nearest in all columns. By default it measures on a sample how many of the
    true neighbours that finds, and widens the projection until they are over 95%. Where
    projecting cannot pay, it searches exactly. See :doc:`/methods/pinn`.

    Parameters
    ----------
    n_neighbors, algorithm, leaf_size, metric, p, metric_params
        As in :class:`LocalOutlierFactor`. ``algorithm`` is how to search the
        projection. Only Euclidean and cosine distances are projected.
    contamination, novelty, n_jobs, threshold
        As in :class:`LocalOutlierFactor`.
    random_state : int, RandomState instance or None, default=None
        Seeds the projection.
    projection : {"pca", "sparse"}, default="pca"
        The principal axes of a sample, or the paper's random matrix of 1, 0 and -1,
        which needs several times as many columns for the same recall.
    n_components : int or "auto", default="auto"
        The number of columns to project to. A number is used whatever its recall.
    n_candidates : int or "auto", default="auto"
        The number of neighbours to find in the projection: three times ``n_neighbors``
        by default, and no fewer than ``n_neighbors``.

    Attributes
    ----------
    outlier_scores_, labels_, offset_, n_neighbors_
        As in :class:`LocalOutlierFactor`, like its other attributes.
    n_components_ : int
        The number of columns that were searched: all of them, if the search was exact.
    recall_ : float
        The share of the true neighbours that were found, for a sample of 256 rows.

    References
    ----------
    de Vries, Chawla and Houle (2010), "Finding local anomalies in very high dimensional
    space".

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import PINNLOF
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 5)) @ rng.normal(size=(5, 300))
    >>> X[7] += 3 * rng.normal(size=300)
    >>> detector = PINNLOF(n_components=10, random_state=0).fit(X)
    >>> int(detector.outlier_scores_.argmax()), detector.recall_ > 0.99
    (7, True)
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        threshold: float | None = None,
        random_state: Any = None,
        projection: str = "pca",
        n_components: int | str = "auto",
        n_candidates: int | str = "auto",
    ) -> None:
        super().__init__(
            n_neighbors,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric,
            p=p,
            metric_params=metric_params,
            contamination=contamination,
            novelty=novelty,
            n_jobs=n_jobs,
            threshold=threshold,
            random_state=random_state,
        )
        self.projection = projection
        self.n_components = n_components
        self.n_candidates = n_candidates

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.projection, "projection", PROJECTIONS)
        if self.n_components != "auto":
            check_count(self.n_components, "n_components")
        if self.n_candidates != "auto":
            check_count(self.n_candidates, "n_candidates", minimum=self.n_neighbors)

    def _fit_locations(self, X: Rows, k: int) -> Neighbors:
        self.n_components_, self.recall_ = X.shape[1], 1.0
        self._truth: Truth | None = None
        neighbors = super()._fit_locations(X, k)
        if (truth := self._truth) is not None:
            self._locations.space.to_distances(truth.lists.distances)
            self.recall_ = truth.recall(neighbors.take(truth.sample))
        del self._truth
        return neighbors

    def _score_locations(self, neighbors: Neighbors, ks: list[int]) -> Iterable[Array]:
        search, k = self._locations.search, ks[-1]
        if isinstance(search, ApproximateSearch) and self.n_components == "auto":
            # A missed neighbour raises a factor, so the errors gather at the top.
            for share in _SECOND_LOOKS:
                (factors,) = super()._score_locations(neighbors, [k])
                top = np.sort(factors.argsort()[-math.ceil(share * len(factors)) :])
                better = search.look_again(neighbors, top, k, self.n_jobs)
                self._locations.space.to_distances(better.distances)
                neighbors = neighbors.replace(top, better)
        return super()._score_locations(neighbors, ks)

    def _build_search(self, points: Rows, space: Space, k: int) -> Search:
        if space.norm != SQUARED:
            return super()._build_search(points, space, k)
        search, width, self._truth = projected_search(
            points,
            k,
            self.projection,
            None if isinstance(self.n_components, str) else self.n_components,
            3 * k if isinstance(self.n_candidates, str) else self.n_candidates,
            self._search_options(),
        )
        self.n_components_ = width or self.n_features_in_
        return search
