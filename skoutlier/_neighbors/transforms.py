"""Maps under which other metrics become Minkowski distances."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.pairs import Blocks
from skoutlier._neighbors.search import spread_sample
from skoutlier._numba.threads import map_rows


def unit_rows(X: Rows, *, centred: bool) -> Rows:
    """Half the squared distance between unit rows is their cosine distance.

    Between centred ones it is the correlation distance. A row of zeros points along one
    more column, so it is at 1 from all other rows.
    """
    # Dividing by the largest value first keeps the squares in range.
    if sparse.issparse(X):
        largest = abs(X).max(axis=1).toarray().ravel()
        X = sparse.hstack([X, sparse.csr_array(largest[:, None] == 0)], format="csr")
        sizes = np.diff(X.indptr)
        X.data /= np.repeat(largest + (largest == 0), sizes)
        X.data /= np.repeat(np.sqrt(X.multiply(X).sum(axis=1)), sizes)
        return X
    low, high = X.min(axis=1), X.max(axis=1)
    if centred and (low == high).any():
        raise ValueError(
            "The metric 'correlation' is not finite for a row whose values are all "
            "equal. Drop such rows, or choose another metric."
        )
    largest = np.maximum(high, -low).astype(np.float64)
    units = np.empty((len(X), X.shape[1] + 1))
    units[:, -1] = largest == 0
    np.divide(X, (largest + units[:, -1])[:, None], out=units[:, :-1])
    if centred:
        units[:, :-1] -= units[:, :-1].mean(axis=1, keepdims=True)
    units /= np.sqrt(np.vecdot(units, units))[:, None]
    return units


def to_sphere(X: Array) -> Array:
    """Place latitudes and longitudes on the unit sphere, where chords order as arcs do."""
    if X.shape[1] != 2:
        raise ValueError(
            "metric='haversine' needs two columns, latitude and longitude, but X has "
            f"{X.shape[1]}."
        )
    latitudes, longitudes = X.T.astype(np.float64, order="C")
    for name, angles, limit, text in (
        ("latitude", latitudes, np.pi / 2, "pi/2"),
        ("longitude", longitudes, 2 * np.pi, "2 pi"),
    ):
        if abs(angles).max() > limit * (1 + 1e-6):  # float32 rounds pi upwards.
            raise ValueError(
                "metric='haversine' takes latitude and longitude in radians, but a "
                f"{name} of {angles[abs(angles).argmax()]:g} is beyond {text}. Convert "
                "degrees with numpy.radians, and put the latitude first."
            )
    radii = np.cos(latitudes)
    return np.column_stack(
        [radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)]
    )


def from_sphere(points: Array) -> Array:
    x, y, z = points.T
    return np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


class LinearMap(NamedTuple):
    """Weights for the columns, and maybe a matrix that decorrelates them."""

    #: Subtracted first, so that an offset does not eat the digits of the products.
    origin: Array
    #: At most 1, so that values stay in range.
    weights: Array
    matrix: Blocks | None
    #: The distance that a length of 1 between the images stands for.
    unit: float

    def __call__(self, X: Array, n_jobs: int | None) -> Array:
        def map_block(rows: Array) -> Array:
            rows = (rows - self.origin) * self.weights
            # Unlike BLAS's, these products do not depend on the other rows.
            return rows if self.matrix is None else self.matrix.products(rows).copy()

        return map_rows(map_block, X, n_jobs)


def linear_map(name: str, params: dict[str, Any], X: Array, scale: float) -> LinearMap:
    """Return the map for "seuclidean", "mahalanobis" or a weighted "minkowski".

    ``X`` holds the training rows, times ``scale``. Their variances are the default.
    """
    n_columns, matrix = X.shape[1], None
    is_given = any(value is not None for value in params.values())
    if name == "minkowski":
        weights = _parameter(params, "w", (n_columns,))
        weights = weights ** (1 / params["p"]) * (weights > 0)
    elif name == "seuclidean":
        variances = (
            _parameter(params, "V", (n_columns,))
            if is_given
            else X.var(axis=0, ddof=1, dtype=np.float64)
        )
        weights = _inverse_root(variances)
    else:
        key = "V" if params.get("VI") is None else "VI"
        square = (
            _parameter(params, key, (n_columns, n_columns))
            if is_given
            else np.atleast_2d(np.cov(X.T))
        )
        weights, matrix = _whitening(square, key)
    origin = np.median(X[spread_sample(len(X), 15)].astype(np.float64), axis=0)
    largest = weights.max() or 1.0
    return LinearMap(origin, weights / largest, matrix, largest / scale**is_given)


def _whitening(square: Array, key: str) -> tuple[Array, Blocks]:
    """Split a covariance ("V") or its inverse ("VI") into weights and a symmetric root.

    A symmetric root changes each column least, so ``explain`` can still name columns.
    """
    diagonal = np.diag(square)
    scales = _inverse_root(diagonal)
    values, axes = np.linalg.eigh((square + square.T) / 2 * scales[:, None] * scales)
    if values[0] < -1e-6 * values[-1]:
        raise ValueError(f"metric_params[{key!r}] must be positive semi-definite.")
    values[values < 1e-14 * values[-1]] = 0
    if key == "V":
        return scales, Blocks(axes * _inverse_root(values) @ axes.T)
    return np.sqrt(diagonal), Blocks(axes * np.sqrt(values) @ axes.T)


def _inverse_root(variances: Array) -> Array:
    """A direction in which nothing varies gets no weight, as in a pseudo-inverse."""
    return np.where(variances > 0, variances, np.inf) ** -0.5


def _parameter(params: dict[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    value = np.asarray(params[key], np.float64)
    if value.shape != shape:
        raise ValueError(
            f"metric_params[{key!r}] must have the shape {shape}, got {value.shape}."
        )
    if not np.isfinite(value).all() or (np.diag(value) < 0).any():
        raise ValueError(f"metric_params[{key!r}] must be finite, and not negative.")
    return value
