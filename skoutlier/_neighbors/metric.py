"""How a user's metric maps onto the searches.

It turns rows into *points*, on which it is a Minkowski distance, and turns a search's
reduced distances into its own. This is also the one place where values that are too
large to square are scaled or clipped.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.transforms import (
    LinearMap,
    from_sphere,
    linear_map,
    to_sphere,
    unit_rows,
)

EUCLIDEAN = 2.0
#: The metrics whose points have length 1.
_ANGLES = ("cosine", "correlation", "haversine")
_NORMS = {
    **dict.fromkeys(["euclidean", "l2", "sqeuclidean", *_ANGLES], EUCLIDEAN),
    **dict.fromkeys(["seuclidean", "mahalanobis"], EUCLIDEAN),
    **dict.fromkeys(["manhattan", "l1", "cityblock"], 1.0),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}
_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_PARAMETERS = {"minkowski": {"p", "w"}, "seuclidean": {"V"}, "mahalanobis": {"V", "VI"}}
#: Higher powers leave too little of float64's range to scale into.
_HIGHEST_P = 16


def effective_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """Resolve the three parameters to a metric and its own, as scikit-learn does."""
    params = dict(metric_params or {})
    if metric != "minkowski":
        return metric, params
    p, weights = params.pop("p", p), params.pop("w", None)
    if p is None or not p > 0:
        raise ValueError(
            "metric='minkowski' needs p above 0, as a parameter or in metric_params."
        )
    if weights is None and p in _MINKOWSKI:
        return _MINKOWSKI[p], params
    return metric, {**params, "p": p, "w": weights}


class Metric:
    """A metric, fitted to the format and the magnitude of the training rows."""

    def __init__(self, X: Rows, name: Any, params: dict[str, Any]) -> None:
        self.name, self.params = name, params
        #: The p of the Minkowski distance between points, or None if it is no such one.
        self.norm = _norm(name, params)
        self.is_sparse = sparse.issparse(X)
        if self.is_sparse and self.norm is not None:
            # Dense rows are much quicker, and here take little more memory.
            self.is_sparse = X.shape[1] > max(32, 4 * X.nnz / X.shape[0])
            if self.is_sparse and name not in (
                "euclidean",
                "l2",
                "sqeuclidean",
                "cosine",
            ):
                self.norm = None
        #: A power of two, by which points are larger than rows.
        self.scale, self._clips = 1.0, False
        self._map: LinearMap | None = None
        if self.norm is None or name in _ANGLES:
            return
        # The binary exponents below suit squares. Higher powers have less room.
        self._room = 2 / self.norm if 2 < self.norm < np.inf else 1
        if _needs_scaling(X, self._room):
            self.scale, self._clips = _scale_for(X, self._room), True
        if name in ("seuclidean", "mahalanobis") or params.get("w") is not None:
            dense = X.toarray() if sparse.issparse(X) else X
            rows = self.transform(dense, in_range=True)
            self._map = linear_map(name, params, rows, self.scale)

    @property
    def is_manhattan(self) -> bool:
        """Also where scikit-learn does the search, and ``norm`` is None."""
        return self.norm == 1 or self.name in ("manhattan", "l1", "cityblock")

    def transform(
        self, X: Rows, n_jobs: int | None = 1, *, in_range: bool = False
    ) -> Rows:
        """Return rows as points. This may be ``X`` itself.

        ``in_range`` says that they are training rows, whose size is known.
        """
        if self.name == "precomputed":
            return X
        if self.is_sparse:
            X = sparse.csr_array(X, dtype=np.float64)
        elif sparse.issparse(X):
            X = X.toarray()
        if self.norm is None:
            return X
        if self.name == "haversine":
            return to_sphere(X)
        if self.name in _ANGLES:
            return unit_rows(X, centred=self.name == "correlation")
        largest = 2.0 ** (460 * self._room)
        in_range = in_range or float(np.finfo(X.dtype).max) <= largest
        if self._clips or not (in_range or largest_size(X, n_jobs) <= largest):
            X = X.astype(np.float64)
            values = X.data if self.is_sparse else X
            limit = min(2.0 ** (480 * self._room) / self.scale, np.finfo(float).max)
            values[:] = values.clip(-limit, limit) * self.scale
        return X if self._map is None else self._map(X, n_jobs)

    def in_columns(self, points: Rows) -> Rows:
        """Return points with one column for each of the user's, to explain distances."""
        if self.norm is None or self.name not in _ANGLES:
            return points
        if self.name == "haversine":
            return from_sphere(points)
        return points[:, :-1].copy()

    def to_distances(self, reduced: Array) -> Array:
        """Turn a search's reduced distances into the metric's distances, in place."""
        if self.norm is None:
            return reduced
        if self.name in ("cosine", "correlation"):
            reduced /= 2
        elif self.norm not in (1, np.inf) and self.name != "sqeuclidean":
            reduced **= 1 / self.norm
        if self.name == "haversine":  # From the chord to the arc.
            reduced[:] = 2 * np.arcsin(np.minimum(reduced / 2, 1))
        unit = 1 / self.scale if self._map is None else self._map.unit
        for _ in range(0 if unit == 1 else 2 if self.name == "sqeuclidean" else 1):
            with np.errstate(over="ignore"):
                np.minimum(reduced * unit, 1e307, out=reduced)
        return reduced


def _norm(name: Any, params: dict[str, Any]) -> float | None:
    if not isinstance(name, str) or set(params) - _PARAMETERS.get(name, set()):
        return None
    if name == "minkowski":
        return None if _HIGHEST_P < params["p"] < np.inf else float(params["p"])
    return _NORMS.get(name)


def _needs_scaling(X: Rows, room: float) -> bool:
    """Whether the largest value is out of range, or a usual row far too small."""
    if not (largest := largest_size(X)):
        return False
    few = X.data[:: 1 + X.nnz // 4] if sparse.issparse(X) else X[len(X) // 2]
    in_range = 2.0 ** (-100 * room) <= largest <= 2.0 ** (460 * room)
    return not in_range or 0 < largest_size(few) < 2.0 ** (-332 * room)


def _scale_for(X: Rows, room: float) -> float:
    """Fit the largest value into the range, unless the usual ones would underflow.

    In that case the largest is a placeholder, such as 1e308 for "no data", and will be
    clipped. Values below 1e100 are never clipped.
    """
    values = X.data if sparse.issparse(X) else X
    sizes = np.sort(abs(values[values != 0])).astype(np.float64)
    usual, largest = np.frexp(sizes[[len(sizes) // 4, -1]])[1]
    exponent = max(460 * room - largest, min(-380 * room - usual, 127 * room))
    return 2.0 ** min(int(exponent), 1000)
