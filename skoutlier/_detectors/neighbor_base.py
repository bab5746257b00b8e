"""What the detectors that score a row by its neighbours have in common."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils import Tags

from skoutlier._core.calibration import fence_cut
from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice, check_count, check_number
from skoutlier._neighbors import (
    ALGORITHMS,
    Neighbors,
    Search,
    SearchOptions,
    Space,
    as_queries,
    choose_search,
    effective_metric,
)
from skoutlier._neighbors.locations import Locations
from skoutlier._neighbors.offsets import column_offsets
from skoutlier._numba.threads import take_rows
from skoutlier.base import ThresholdDetector


class NeighborDetector(ThresholdDetector):
    """Collapses repeated rows and finds neighbours; a subclass adds its formula."""

    n_neighbors: Any
    #: The automatic cut lies this many interquartile ranges above the third quartile.
    _fence_reach = 3.0
    #: The least such range on a lattice, for scores that have no unit.
    _lattice_spread = 0.0
    #: Whether one very near neighbour rules the score. Then a training row that has been
    #: rounded on its way back must be recognised, or it would vouch for itself.
    _is_swayed_by_a_twin = False

    @abstractmethod
    def _score_locations(self, neighbors: Neighbors, ks: list[int]) -> Iterable[Array]:
        """Score the locations for each of some rising k, and keep the last one's model."""

    @abstractmethod
    def _score_points(self, points: Rows, neighbors: Neighbors) -> Array:
        """Score new points from their lists."""

    def _explain_points(self, points: Rows, neighbors: Neighbors, own: Array) -> Rows:
        """Each column's part in the offsets from a point to its nearest other rows."""
        locations = self._locations
        known = locations.space, locations.search.rows, locations.counts
        return column_offsets(*known, points, neighbors, self.n_neighbors_, self.n_jobs)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_n_neighbors(self.n_neighbors)

    def _check_n_neighbors(self, n_neighbors: Any) -> None:
        check_count(n_neighbors, "n_neighbors")

    def _resolve_k(self, n_neighbors: Any, n_rows: int) -> int:
        if n_neighbors >= n_rows:
            warnings.warn(
                f"n_neighbors ({n_neighbors}) is not less than the number of samples "
                f"({n_rows}). n_neighbors will be set to (n_samples - 1) for estimation. "
                "A far row is then every row's neighbour, and may not stand out: choose "
                "at most half the rows.",
                stacklevel=2,
            )
        return int(min(n_neighbors, n_rows - 1))

    def _space(self, X: Rows) -> Space:
        return Space(X, "euclidean", {})

    def _build_search(self, points: Rows, space: Space, k: int) -> Search:
        return choose_search(points, space, k, SearchOptions(n_jobs=self.n_jobs))

    def _list_length(self, k: int) -> int:
        """The number of neighbours to search for."""
        return k

    def _fit_locations(self, X: Rows, k: int) -> Neighbors:
        space, length = self._space(X), self._list_length(k)
        self._locations = Locations(space)
        return self._locations.fit(
            X,
            length,
            lambda points: self._build_search(
                points, space, min(length, points.shape[0])
            ),
            self.n_jobs,
        )

    def _sweep(self, X: Rows, values: list[Any]) -> list[Array]:
        """Return the training scores for each ``n_neighbors``, from one search."""
        if X.shape[0] == 1:
            raise ValueError(
                "Expected n_neighbors < n_samples_fit, but n_neighbors = 1, "
                "n_samples_fit = 1, n_samples = 1: a single row has no neighbours."
            )
        ks = [self._resolve_k(value, X.shape[0]) for value in values]
        self.n_samples_fit_, self.n_neighbors_ = X.shape[0], max(ks)
        neighbors = self._fit_locations(X, max(ks, key=self._list_length))
        counts = self._locations.counts
        if len(counts) > 20 and counts.min() > max(ks):
            warnings.warn(
                f"Every row has at least n_neighbors ({max(ks)}) copies, so none can stand "
                "out. Drop the duplicates, or raise n_neighbors.",
                stacklevel=2,
            )
        rising = sorted(set(ks))
        scores = dict(
            zip(rising, self._score_locations(neighbors, rising), strict=True)
        )
        return [_finite(scores[k])[self._locations.of_row] for k in ks]

    def _fit_scores(self, X: Rows) -> Array:
        return self._sweep(X, [self.n_neighbors])[0]

    def _automatic_threshold(self) -> float:
        scores = self.outlier_scores_[self._locations.members]
        counts = self._locations.counts
        return fence_cut(scores, self._fence_reach, counts, self._lattice_spread)

    def _nearest(self, points: Rows, own: Array | None = None) -> Neighbors:
        length = self._list_length(self.n_neighbors_)
        return self._locations.nearest(points, length, self.n_jobs, own)

    def _score_rows(self, X: Rows) -> Array:
        prints = fingerprints(X, self.n_jobs)
        found = self._locations.find(prints)
        scores = self._training_scores_at(found)
        if len(new := np.flatnonzero(found < 0)):
            rows = X if len(new) == len(found) else take_rows(X, new, self.n_jobs)
            scores[new] = self._score_as_new(rows, prints[new], match_copies=True)
        return scores

    def _score_as_new(self, X: Rows, prints: Array, *, match_copies: bool) -> Array:
        """Score rows as new ones. A copy of a training row can get that one's score."""
        places: Array | slice = slice(None)
        # Logs repeat their rows, and each needs only one search. In a graph, though,
        # equal values do not make equal rows: a stored zero is an edge.
        if len(prints) > 100 and self._locations.space.metric != "precomputed":
            lookup, groups = RowLookup.of(prints)
            if len(lookup.rows) < 0.9 * len(prints):
                X, places = take_rows(X, lookup.rows, self.n_jobs), groups
        points = self._locations.space.points(as_queries(X), self.n_jobs)
        neighbors = self._nearest(points)
        scores = _finite(self._score_points(points, neighbors))
        if match_copies:
            found = self._find_copies(points, neighbors)
            scores = np.where(found < 0, scores, self._training_scores_at(found))
        return scores[places]

    def _find_copies(self, points: Rows, neighbors: Neighbors) -> Array:
        found = self._locations.find_copies(points, neighbors, self.n_jobs)
        if self._is_swayed_by_a_twin:
            return np.maximum(found, self._locations.find_twins(neighbors))
        return found

    def _training_scores_at(self, locations: Array) -> Array:
        return self.outlier_scores_[self._locations.members[locations]].astype(float)

    def _explain_rows(self, X: Rows) -> Rows:
        locations = self._locations
        if (
            not isinstance(locations.space.metric, str)
            or locations.space.metric == "precomputed"
        ):
            raise ValueError(
                f"explain needs a metric that is made of columns, and "
                f"metric={locations.space.metric!r} has none to speak of."
            )
        own = locations.find(fingerprints(X, self.n_jobs))
        points = locations.space.points(as_queries(X), self.n_jobs)
        neighbors = self._nearest(points, own)
        copies = self._find_copies(points, neighbors)
        if len(late := np.flatnonzero((copies >= 0) & (own < 0))):
            own[late] = copies[late]
            neighbors = neighbors.replace(late, self._nearest(points[late], own[late]))
        parts = self._explain_points(points, neighbors, own)
        # Points under the cosine distance have one more column, for rows of zeros.
        return parts if parts.shape == X.shape else parts[:, :-1]


class MetricDetector(NeighborDetector):
    """A neighbour detector whose metric and search the user chooses."""

    algorithm: str
    leaf_size: int
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        check_count(self.leaf_size, "leaf_size")
        if self.p is not None and self.p != np.inf:
            check_number(self.p, "p", min_val=0, include_boundaries="neither")
        if not isinstance(self.metric_params, dict | None):
            raise TypeError(
                f"metric_params must be a dict or None, got {self.metric_params!r}."
            )

    def _space(self, X: Rows) -> Space:
        self.effective_metric_, self.effective_metric_params_ = effective_metric(
            self.metric, self.p, self.metric_params
        )
        return Space(X, self.effective_metric_, self.effective_metric_params_)

    def _search_options(self) -> SearchOptions:
        return SearchOptions(
            self.algorithm, self.leaf_size, self.random_state, self.n_jobs
        )

    def _build_search(self, points: Rows, space: Space, k: int) -> Search:
        return choose_search(points, space, k, self._search_options())


def lower_dense(scores: Array, counts: Array, k: int, lowest: float) -> Array:
    """Give much repeated rows, such as a machine's idle reading, the lowest score.

    This is for methods that look at distinct rows only, and so cannot see copies.
    """
    return np.where(counts > min(k, 20), lowest, scores)


def _finite(scores: Array) -> Array:
    """Cap scores, so that their differences and the cut cannot overflow."""
    return np.minimum(scores, 1e307)
