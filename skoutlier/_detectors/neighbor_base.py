"""What the detectors that score a row by its neighbours have in common."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_random_state

from skoutlier._core.lookup import RowLookup, fingerprints, recall_or_score
from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice, check_count, check_number
from skoutlier._neighbors import (
    ALGORITHMS,
    Metric,
    NeighborIndex,
    Neighbors,
    SearchOptions,
    effective_metric,
)
from skoutlier._neighbors.offsets import neighbor_offsets
from skoutlier._numba.threads import take_rows
from skoutlier.base import ThresholdDetector

#: Scores are capped here, so that their differences and the threshold cannot overflow.
_HIGHEST_SCORE = 1e307


class NeighborDetector(ThresholdDetector):
    """Indexes the training rows and finds neighbours; a subclass adds its formula."""

    n_neighbors: Any

    @abstractmethod
    def _score_unique_rows(self, lists: Neighbors, ks: list[int]) -> Iterable[Array]:
        """Score the index's rows for each of some rising k; keep the last k's model."""

    @abstractmethod
    def _score_points(self, points: Rows, lists: Neighbors) -> Array:
        """Score new points from their neighbours."""

    def _explain_points(self, points: Rows, lists: Neighbors, own: Array) -> Rows:
        """Return each column's contribution. ``own`` is a point's unique row, or -1."""
        k = self.n_neighbors_
        return neighbor_offsets(self._index, points, lists, k, self.n_jobs)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_n_neighbors(self.n_neighbors)

    def _check_n_neighbors(self, n_neighbors: Any) -> None:
        check_count(n_neighbors, "n_neighbors")

    def _resolve_k(self, n_neighbors: Any, X: Rows) -> int:
        if n_neighbors >= (n_rows := X.shape[0]):
            warnings.warn(
                f"n_neighbors ({n_neighbors}) is not less than the number of samples "
                f"({n_rows}). n_neighbors will be set to (n_samples - 1) for estimation.",
                stacklevel=2,
            )
        return int(min(n_neighbors, n_rows - 1))

    def _list_length(self, k: int) -> int:
        """The number of neighbours to search for."""
        return k

    def _fit_metric(self, X: Rows) -> Metric:
        return Metric(X, "euclidean", {})

    def _search_options(self) -> SearchOptions:
        return SearchOptions(n_jobs=self.n_jobs)

    def _fit_scores(self, X: Rows) -> Array:
        return self._sweep(X, [self.n_neighbors])[0]

    def _sweep(
        self, X: Rows, values: list[Any], seed: int | None = None
    ) -> list[Array]:
        """Return the training scores for each ``n_neighbors``, from one search."""
        if X.shape[0] == 1:
            raise ValueError(
                "Expected n_neighbors < n_samples_fit, but n_neighbors = 1, "
                "n_samples_fit = 1, n_samples = 1: a single row has no neighbours."
            )
        ks = [self._resolve_k(value, X) for value in values]
        self.n_samples_fit_, self.n_neighbors_ = X.shape[0], max(ks)
        options = self._search_options()
        if seed is None and (options.algorithm == "nndescent" or options.projection):
            seed = int(check_random_state(options.random_state).randint(2**31 - 1))
        self._seed = seed
        self._index, lists = NeighborIndex.with_lists(
            X,
            max(map(self._list_length, ks)),
            self._fit_metric(X),
            options._replace(random_state=seed),
        )
        if len(self._index) > 20 and self._index.counts.min() > max(ks):
            warnings.warn(
                f"Every row has at least n_neighbors ({max(ks)}) duplicates, so none can "
                "stand out. Drop the duplicates, or raise n_neighbors.",
                stacklevel=2,
            )
        rising = sorted(set(ks))
        scores = dict(zip(rising, self._score_unique_rows(lists, rising), strict=True))
        self._radii = self._index.radii_of_copies(self.n_neighbors_)
        return [np.minimum(scores[k], _HIGHEST_SCORE)[self._index.inverse] for k in ks]

    def _definition(self) -> dict[str, Any]:
        """Return the training rows, from which loading fits the model again.

        ``rows`` holds the unique ones, and ``inverse`` each training row's place there.
        ``seed`` is that of an approximate search, or None.
        """
        index = self._index
        return {"rows": index.rows, "inverse": index.inverse, "seed": self._seed}

    def _restore(self, definition: dict[str, Any]) -> None:
        X = self._training_rows(definition)
        scores = self._sweep(X, [self.n_neighbors], definition["seed"])[0]
        # An approximate search may find other neighbours than it did.
        if not np.allclose(scores, self.outlier_scores_, rtol=1e-6):
            raise ValueError("The training rows do not get their saved scores.")

    def _learn_again(self, definition: dict[str, Any]) -> None:
        self._fit(X := self._training_rows(definition), None)
        self._inliers = self._sample_inliers(X)

    def _training_rows(self, definition: dict[str, Any]) -> Rows:
        X = definition["rows"][definition["inverse"]]
        with warnings.catch_warnings(action="ignore"):  # That columns lack their names.
            return self._check_rows(X, reset=False)

    def _score_rows(self, X: Rows) -> Array:
        def score_new(new: Array) -> Array:
            rows = X if len(new) == X.shape[0] else take_rows(X, new, self.n_jobs)
            return self._score_as_new(rows, match=True)

        known = self._index.lookup, self.outlier_scores_
        return recall_or_score(X, *known, score_new, self.n_jobs)

    def _score_as_new(self, X: Rows, *, match: bool) -> Array:
        """With ``match``, a near-duplicate of a training row gets that row's score."""
        inverse: Array | slice = slice(None)
        # Logs repeat their rows, and each needs only one search. In a graph, though,
        # equal values do not make equal rows: a stored zero is an edge.
        if X.shape[0] > 100 and self._index.metric.name != "precomputed":
            lookup, groups = RowLookup.of(fingerprints(X, self.n_jobs))
            if len(lookup.rows) < 0.9 * X.shape[0]:
                X, inverse = take_rows(X, lookup.rows, self.n_jobs), groups
        points = self._index.transform(X, self.n_jobs)
        lists = self._query(points)
        if self._radii is not None and X.dtype == np.float32:
            lists.distances[lists.distances <= self._radii[lists.ids]] = 0
        scores = np.minimum(self._score_points(points, lists), _HIGHEST_SCORE)
        if match:
            found = self._match(points, lists)
            known = self.outlier_scores_[self._index.positions[found]]
            scores = np.where(found < 0, scores, known)
        return scores[inverse]

    def _query(self, points: Rows, own: Array | None = None) -> Neighbors:
        length = self._list_length(self.n_neighbors_)
        return self._index.query(points, length, self.n_jobs, own)

    def _match(self, points: Rows, lists: Neighbors) -> Array:
        return self._index.match(points, lists, self.n_jobs)

    def _explain_rows(self, X: Rows) -> Rows:
        index = self._index
        if index.metric.name == "precomputed":
            raise ValueError(
                "explain and reasons need rows that are made of columns, and "
                "metric='precomputed' has only distances."
            )
        own = index.find(X, self.n_jobs)
        if own.min() >= 0 and 2 * len(own) > len(index):  # Quicker than any queries.
            lists = index.query_self(self._list_length(self.n_neighbors_), self.n_jobs)
            return self._explain_points(index.points, lists, np.arange(len(index)))[own]
        points = index.transform(X, self.n_jobs)
        lists = self._query(points, own)
        found = self._match(points, lists)
        if len(near := np.flatnonzero((found >= 0) & (own < 0))):
            own[near] = found[near]
            lists = lists.replace(near, self._query(points[near], own[near]))
        return self._explain_points(points, lists, own)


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

    def _fit_metric(self, X: Rows) -> Metric:
        self.effective_metric_, self.effective_metric_params_ = effective_metric(
            self.metric, self.p, self.metric_params
        )
        return Metric(X, self.effective_metric_, self.effective_metric_params_)

    def _search_options(self) -> SearchOptions:
        return SearchOptions(
            self.algorithm, self.leaf_size, self.random_state, self.n_jobs
        )
