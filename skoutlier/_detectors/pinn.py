"""The local outlier factor on projection-indexed nearest neighbours."""

from collections.abc import Iterable
from typing import Any

from skoutlier._core.types import Array
from skoutlier._core.validation import check_choice, check_count
from skoutlier._detectors.lof.detector import LocalOutlierFactor
from skoutlier._neighbors import (
    PROJECTIONS,
    Neighbors,
    ProjectionOptions,
    SearchOptions,
)


class PINNLOF(LocalOutlierFactor):
    """The local outlier factor for many wide rows, such as embeddings.

    It finds candidate neighbours in a projection to a few columns, and keeps those
    that are nearest in all columns. By default it measures on a sample how many of the
    true neighbours that finds, and widens the projection to keep them above 95%. Where
    projecting cannot pay, it searches exactly. See :doc:`/methods/pinn`.

    Parameters
    ----------
    n_neighbors, algorithm, leaf_size, metric, p, metric_params
        As in :class:`LocalOutlierFactor`. ``algorithm`` is how to search the
        projection. Only the metrics that are Euclidean after a transform, such as
        cosine, are projected.
    contamination, novelty, n_jobs, threshold
        As in :class:`LocalOutlierFactor`.
    random_state : int, RandomState instance or None, default=None
        Seeds ``projection="sparse"`` and ``algorithm="nndescent"``.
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

    def _search_options(self) -> SearchOptions:
        width, n_candidates = self.n_components, self.n_candidates
        projection = ProjectionOptions(
            self.projection,
            None if isinstance(width, str) else width,
            3 * self.n_neighbors_ if isinstance(n_candidates, str) else n_candidates,
        )
        return super()._search_options()._replace(projection=projection)

    def _score_unique_rows(self, lists: Neighbors, ks: list[int]) -> Iterable[Array]:
        search = self._index.search
        self.n_components_ = min(search.n_components, self.n_features_in_)
        self.recall_ = search.recall
        return super()._score_unique_rows(lists, ks)
