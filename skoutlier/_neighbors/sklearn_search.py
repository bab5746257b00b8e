"""Neighbours under the metrics that only scikit-learn knows."""

import numpy as np
from sklearn import config_context
from sklearn.neighbors import NearestNeighbors

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.lists import MOST_TIES, Neighbors, from_table, in_chunks
from skoutlier._neighbors.metric import Metric
from skoutlier._neighbors.search import Search
from skoutlier._neighbors.selection import SLACK, select_nearest


class SklearnSearch(Search):
    def __init__(
        self, rows: Rows, metric: Metric, algorithm: str, leaf_size: int
    ) -> None:
        self.rows = rows
        params = dict(metric.params)
        self._model = NearestNeighbors(
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric.name,
            p=params.pop("p") if metric.name == "minkowski" else None,
            metric_params=params,
        )
        self._model.fit(self._in_metric_dtype(rows))

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        def query_chunk(start: int, stop: int) -> Neighbors:
            return self._query_chunk(queries[start:stop], own[start:stop], k)

        # A user's function holds the GIL, and may not be thread-safe.
        if callable(self._model.metric):
            n_jobs = 1
        return in_chunks(query_chunk, len(own), 512, n_jobs)

    def _query_chunk(self, queries: Rows, own: Array, k: int) -> Neighbors:
        distances, ids = self._kneighbors(queries, k + 3)
        lists = select_nearest(from_table(ids, distances), own, k)
        tied = np.flatnonzero(distances[:, -1] <= lists.distance_at(k - 1) * SLACK)
        if len(tied) == 0 or ids.shape[1] == self.rows.shape[0]:
            return lists
        distances, ids = self._kneighbors(queries[tied], MOST_TIES * k + 1)
        return lists.replace(
            tied, select_nearest(from_table(ids, distances), own[tied], k)
        )

    def _in_metric_dtype(self, rows: Rows) -> Rows:
        """Validation has made floats of booleans, which scikit-learn would warn of."""
        return rows.astype(bool) if self._model.metric == "yule" else rows

    def _kneighbors(self, queries: Rows, count: int) -> tuple[Array, Array]:
        with config_context(working_memory=64):
            distances, ids = self._model.kneighbors(
                self._in_metric_dtype(queries), min(count, self.rows.shape[0])
            )
        if not np.isfinite(distances).all():
            raise ValueError(
                f"The metric {self._model.metric!r} is not finite between some rows, as "
                "happens with two rows that share no column under 'nan_euclidean'. Drop "
                "such rows, or choose another metric."
            )
        return np.maximum(distances, 0), ids
