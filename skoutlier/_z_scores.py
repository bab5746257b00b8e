"""What FPReducer's two rules measure in a row's surroundings."""

import numpy as np

from skoutlier._normal_rows import Surroundings
from skoutlier._types import Array

# The neighbours' covariance is widened by these shares of their own variances, since q
# rows estimate correlations poorly, and of the overall ones, since they may all agree.
_LOCAL_SHARE, _OVERALL_SHARE = 0.2, 0.01


def squared_distances(around: Surroundings) -> Array:
    """Return the squared Mahalanobis distance of each row from its neighbours."""
    units = _inverse_root(
        _LOCAL_SHARE * around.local_variances
        + _OVERALL_SHARE * around.overall_variances
    )
    # In these units the covariance is B'B + I.
    z = (around.deviations * units)[:, :, None]
    B = around.spread * units[:, None]
    _, n_neighbors, n_columns = B.shape
    if n_columns <= n_neighbors:
        return _inverse_form(B.mT @ B, z)
    return (z * z).sum(axis=(1, 2)) - _inverse_form(B @ B.mT, B @ z)  # Woodbury.


def columns_beyond(around: Surroundings) -> Array:
    """Count each row's columns with |z| above 2, and those with |z| above 3."""
    squares = around.deviations**2
    return np.column_stack(
        [(squares > z * z * around.local_variances).sum(axis=1) for z in (2, 3)]
    )


def widened_z_scores(around: Surroundings) -> Array:
    """Return z-scores that stay finite where all the neighbours agree."""
    variances = around.local_variances + _OVERALL_SHARE * around.overall_variances
    return around.deviations * _inverse_root(variances)


def _inverse_root(variances: Array) -> Array:
    """A column with no variance has no deviation either, and counts for nothing."""
    return 1 / np.sqrt(np.where(variances > 0, variances, np.inf))


def _inverse_form(gram: Array, vectors: Array) -> Array:
    """Return v' (G + I)⁻¹ v for each matrix G and column vector v."""
    solved = np.linalg.solve(gram + np.eye(gram.shape[-1]), vectors)
    return (vectors * solved).sum(axis=(1, 2))
