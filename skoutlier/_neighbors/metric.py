"""How a user's metric maps onto the searches: rows to points, and keys to distances."""

from typing import Any

import numpy as np
from scipy import sparse

from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.kdtree.distances import CHEBYSHEV, MANHATTAN, SQUARED

_NORMS = {
    **dict.fromkeys(["euclidean", "l2", "sqeuclidean", "cosine"], SQUARED),
    **dict.fromkeys(["manhattan", "l1", "cityblock"], MANHATTAN),
    **dict.fromkeys(["chebyshev", "infinity"], CHEBYSHEV),
}
_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}

#: Points are scaled to stay below this, which leaves their squared distances room in
#: both directions.
_LARGEST = 2.0**460


def effective_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """Resolve the three parameters to a metric and its own, as scikit-learn does."""
    params = dict(metric_params or {})
    if metric != "minkowski":
        return metric, params
    p, weights = params.pop("p", p), params.pop("w", None)
    if p is None:
        raise ValueError(
            "metric='minkowski' needs p, as a parameter or in metric_params."
        )
    if weights is None and p in _MINKOWSKI:
        return _MINKOWSKI[p], params
    return metric, {**params, "p": p, "w": weights}


class Metric:
    """A metric, fitted to the format and the magnitude of the training rows."""

    def __init__(self, X: Rows, metric: Any, params: dict[str, Any]) -> None:
        self.name = self.metric = metric
        self.params = params
        #: The norm that the tuned searches use, or None if they do not apply.
        self.norm = (
            _NORMS.get(metric) if isinstance(metric, str) and not params else None
        )
        self.is_sparse = sparse.issparse(X)
        if self.is_sparse and self.norm is not None:
            # Dense rows are much quicker, and here take little more memory.
            self.is_sparse = X.shape[1] > max(32, 4 * X.nnz / X.shape[0])
            if self.is_sparse and self.norm != SQUARED:
                self.norm = None
        #: A power of two, by which points are larger than rows.
        self.scale, self._clips = 1.0, False
        if self.norm is not None and metric != "cosine" and _needs_scaling(X):
            self.scale, self._clips = _scale_for(X), True
        # float32 rounds once or twice on its way here; float64 has often been computed.
        self._rounding = 2.0**-22 if X.dtype == np.float32 else 2.0**-44
        #: The share of that rounding which changes only a value's last bits.
        self.last_bits = 1.0 if X.dtype == np.float32 else 2.0**-5

    @property
    def is_manhattan(self) -> bool:
        """Also where scikit-learn does the search, and ``norm`` is None."""
        return isinstance(self.metric, str) and _NORMS.get(self.metric) == MANHATTAN

    def transform(
        self, X: Rows, n_jobs: int | None = 1, *, in_range: bool = False
    ) -> Rows:
        """Return rows as the searches take them. This may be ``X`` itself.

        Values that are too large are clipped. Training rows are known to be ``in_range``
        unless they are scaled.
        """
        if self.metric == "precomputed":
            return X
        if self.is_sparse:
            X = sparse.csr_array(X, dtype=np.float64)
        elif sparse.issparse(X):
            X = X.toarray()
        if self.norm is None:
            return X
        if self.metric == "cosine":
            return _unit_rows(X)
        in_range = in_range or X.dtype == np.float32
        if self._clips or not (in_range or largest_size(X, n_jobs) <= _LARGEST):
            X = X.astype(np.float64)
            values = X.data if self.is_sparse else X
            limit = min(2.0**480 / self.scale, np.finfo(float).max)
            values[:] = values.clip(-limit, limit) * self.scale
        return X

    points = transform

    def in_columns(self, points: Rows) -> Rows:
        """Return points with one column for each of the user's, to explain distances."""
        if self.name != "cosine" or self.norm is None:
            return points
        return points[:, :-1] if self.is_sparse else points[:, :-1].copy()

    def to_distances(self, keys: Array) -> Array:
        """Turn a search's keys into the metric's distances, in place."""
        if self.norm is not None and self.metric == "cosine":
            keys /= 2
        elif self.norm == SQUARED and self.metric != "sqeuclidean":
            np.sqrt(keys, out=keys)
        if self.scale != 1:
            for _ in range(2 if self.metric == "sqeuclidean" else 1):
                with np.errstate(over="ignore"):
                    np.minimum(keys / self.scale, 1e307, out=keys)
        return keys

    def rounding(self, points: Rows) -> Array:
        """Return the distance by which rounding alone may have moved each point."""
        return self.lengths(abs(points).astype(np.float64) * self._rounding)

    def beyond_rounding(self, a: Rows, b: Rows) -> Array:
        """Return the distance between paired points that no column's rounding explains."""
        a = a.astype(np.float64)
        excess = abs(a - b) - abs(a) * self._rounding
        return self.lengths(excess * (excess > 0))

    def between(self, a: Rows, b: Rows) -> Array:
        """Return the distance between paired points."""
        return self.lengths(abs(a.astype(np.float64) - b))

    def usual_size(self, points: Rows) -> float:
        """Return the distance from zero to the median of the other values."""
        sizes = _sorted_sizes(points)
        return self.lengths(sizes[len(sizes) // 2 :][:1, None]).sum()

    def lengths(self, offsets: Rows) -> Array:
        keys = offsets * offsets if self.norm == SQUARED else offsets
        return self.to_distances(keys.sum(axis=1))


Space, EUCLIDEAN = Metric, SQUARED


def _needs_scaling(X: Rows) -> bool:
    if not (largest := largest_size(X)):
        return False
    few = X.data[:: 1 + X.nnz // 4] if sparse.issparse(X) else X[len(X) // 2]
    return not 1e-30 <= largest <= _LARGEST or 0 < largest_size(few) < 1e-100


def _scale_for(X: Rows) -> float:
    """Fit the largest value in, unless a "no data" of 1e308 would flatten the usual ones.

    Only a value above 1e100 is taken for that.
    """
    sizes = _sorted_sizes(X)
    usual, largest = (int(e) for e in np.frexp(sizes[[len(sizes) // 4, -1]])[1])
    return 2.0 ** min(max(460 - largest, min(-380 - usual, 127)), 1000)


def _sorted_sizes(X: Rows) -> Array:
    values = X.data if sparse.issparse(X) else X
    return np.sort(abs(values[values != 0])).astype(np.float64)


def _unit_rows(X: Rows) -> Rows:
    """Half the squared distance between unit rows is their cosine distance.

    A row of zeros points along one more column, so it is at 1 from all other rows.
    Dividing by the largest value first keeps the squares in range.
    """
    if sparse.issparse(X):
        largest = abs(X).max(axis=1).toarray().ravel()
        X = sparse.hstack([X, sparse.csr_array(largest[:, None] == 0)], format="csr")
        sizes = np.diff(X.indptr)
        X.data /= np.repeat(largest + (largest == 0), sizes)
        X.data /= np.repeat(np.sqrt(X.multiply(X).sum(axis=1)), sizes)
        return X
    largest = np.maximum(X.max(axis=1), -X.min(axis=1)).astype(np.float64)
    units = np.empty((len(X), X.shape[1] + 1))
    units[:, -1] = largest == 0
    np.divide(X, (largest + units[:, -1])[:, None], out=units[:, :-1])
    units /= np.sqrt(np.vecdot(units, units))[:, None]
    return units
