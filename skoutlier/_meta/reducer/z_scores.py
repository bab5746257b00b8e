"""What FPReducer's two rules measure in a row's surroundings."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._meta.reducer.surroundings import Surroundings
from skoutlier._numba.compiling import inlined, kernel

# The neighbours' covariance is widened by these shares of their own variances, since q
# rows estimate correlations poorly, and of the overall ones, since they may all agree.
_LOCAL_SHARE, _OVERALL_SHARE = 0.2, 0.01
#: This many columns of the neighbours stay in the nearest cache.
_SLAB = 192


@kernel
def squared_distances(around: Surroundings) -> Array:
    """Return the squared Mahalanobis distance of each row from its neighbours.

    In units of the widening, the row is z and the covariance is B'B + I. With more
    columns than neighbours, Woodbury's identity puts BB' in its place.
    """
    n_rows, q, n_columns = around.spread.shape
    size = min(n_columns, q)
    distances = np.empty(n_rows)
    gram, part = np.empty((size + 1, size + 1)), np.empty((q + 1, q + 1))
    room, units = np.empty((q + 1) * max(_SLAB, size)), np.empty(max(_SLAB, size))
    for i in range(n_rows):
        gram[:] = 0
        if n_columns <= q:
            B = _in_units(around, i, 0, n_columns, units, room)
            for n in range(q):
                for a in range(size):
                    for b in range(a + 1):
                        gram[a, b] += B[n, a] * B[n, b]
            for a in range(size):
                gram[size, a] = B[q, a]
            distances[i] = _inverse_form(gram)
            continue
        for start in range(0, n_columns, _SLAB):
            B = _in_units(around, i, start, min(_SLAB, n_columns - start), units, room)
            np.dot(B, B.T, part)
            for a in range(q + 1):
                for b in range(q + 1):
                    gram[a, b] += part[a, b]
        distances[i] = gram[q, q] - _inverse_form(gram)
    return distances


def columns_beyond(around: Surroundings) -> Array:
    """Count each row's columns with |z| above 2, and those with |z| above 3."""
    squares = around.deviations**2
    return np.column_stack(
        [(squares > z * z * around.local_variances).sum(axis=1) for z in (2, 3)]
    )


def widened_z_scores(around: Surroundings) -> Array:
    """Return z-scores that stay finite where all the neighbours agree."""
    variances = around.local_variances + _OVERALL_SHARE * around.overall_variances
    return around.deviations / np.sqrt(np.where(variances > 0, variances, np.inf))


@inlined
def _in_units(
    around: Surroundings, i: int, start: int, width: int, units: Array, room: Array
) -> Array:
    """Return B for some columns, with z as one more row."""
    q = around.spread.shape[1]
    B = room[: (q + 1) * width].reshape(q + 1, width)
    local, overall = (
        around.local_variances[i, start:],
        around.overall_variances[i, start:],
    )
    for j in range(width):
        variance = _LOCAL_SHARE * local[j] + _OVERALL_SHARE * overall[j]
        # A column with no variance has no deviation either, and counts for nothing.
        units[j] = 1 / np.sqrt(variance) if variance > 0 else 0.0
    for n in range(q + 1):
        values = around.spread[i, n, start:] if n < q else around.deviations[i, start:]
        for j in range(width):
            B[n, j] = values[j] * units[j]
    return B


@inlined
def _inverse_form(gram: Array) -> float:
    """Return v' (G + I)⁻¹ v, by elimination. ``gram`` holds G's lower half, and v below."""
    last, total = len(gram) - 1, 0.0
    for pivot in range(last):
        inverse = 1 / (gram[pivot, pivot] + 1)
        total += gram[last, pivot] ** 2 * inverse
        for a in range(pivot + 1, last + 1):
            gram[pivot, a] = gram[a, pivot]
        for a in range(pivot + 1, last + 1):
            factor = gram[pivot, a] * inverse
            for b in range(np.uintp(pivot + 1), np.uintp(min(a + 1, last))):
                gram[a, b] -= factor * gram[pivot, b]
    return total
