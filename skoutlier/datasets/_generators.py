"""Synthetic data with known outliers."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skoutlier._core.types import Array
from skoutlier._core.validation import check_count, check_number

# Two segments in the unit square, as (start, end). The first is the longer.
_LINES = np.array([[[0.05, 0.15], [0.95, 0.55]], [[0.2, 0.9], [0.7, 0.7]]])
_CLEARANCE = 0.08


def make_planted_outlier(
    n_inliers: int = 500,
    n_features: int = 30,
    *,
    n_noisy_features: int = 5,
    noise_mean: float = 10.0,
    noise_std: float = 1.0,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Draw Gaussian rows, and one more with noise added in its first few columns.

    The columns' means and the covariance's eigenvalues are uniform between 1 and 10,
    and its axes point in random directions. With a fixed ``random_state`` the three
    noise parameters change the last row only, so their effect can be plotted.

    Parameters
    ----------
    n_inliers : int, default=500
        The number of normal rows.
    n_features : int, default=30
        The number of columns.
    n_noisy_features : int, default=5
        How many of the outlier's columns get noise.
    noise_mean : float, default=10.0
        The mean of the Gaussian noise.
    noise_std : float, default=1.0
        Its standard deviation.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data on every call.

    Returns
    -------
    X : ndarray of shape (n_inliers + 1, n_features)
        The rows, with the outlier last.
    y : ndarray of shape (n_inliers + 1,)
        1 for the outlier, 0 for the others.

    Examples
    --------
    >>> from skoutlier.datasets import make_planted_outlier
    >>> X, y = make_planted_outlier(random_state=0)
    >>> X.shape, y[-3:]
    ((501, 30), array([0, 0, 1]))
    """
    check_count(n_inliers, "n_inliers")
    check_count(n_features, "n_features")
    check_count(n_noisy_features, "n_noisy_features", minimum=0)
    check_number(n_noisy_features, "n_noisy_features", max_val=n_features)
    check_number(noise_mean, "noise_mean")
    check_number(noise_std, "noise_std", min_val=0)
    random = check_random_state(random_state)

    means, variances = random.uniform(1, 10, (2, n_features))
    axes = np.linalg.qr(random.standard_normal((n_features, n_features))).Q
    spread = random.standard_normal((n_inliers + 1, n_features)) * np.sqrt(variances)
    X = means + spread @ axes.T
    X[-1, :n_noisy_features] += random.normal(noise_mean, noise_std, n_noisy_features)
    return X, np.repeat([0, 1], [n_inliers, 1])


def make_two_lines(
    n_inliers: int = 200,
    n_outliers: int = 10,
    *,
    noise: float = 0.01,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Draw rows along two line segments in the unit square, and scattered outliers.

    Half of the normal rows lie on each segment, so the shorter one is denser. The
    outliers are uniform over what is more than 0.08 from both.

    Parameters
    ----------
    n_inliers : int, default=200
        The number of rows on the two lines together.
    n_outliers : int, default=10
        The number of scattered rows.
    noise : float, default=0.01
        The standard deviation of the Gaussian noise added to the rows on the lines.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data on every call.

    Returns
    -------
    X : ndarray of shape (n_inliers + n_outliers, 2)
        The rows, with the outliers last.
    y : ndarray of shape (n_inliers + n_outliers,)
        1 for an outlier, 0 for the others.

    Examples
    --------
    >>> from skoutlier.datasets import make_two_lines
    >>> X, y = make_two_lines(random_state=0)
    >>> X.shape, int(y.sum())
    ((210, 2), 10)
    """
    check_count(n_inliers, "n_inliers")
    check_count(n_outliers, "n_outliers", minimum=0)
    check_number(noise, "noise", min_val=0)
    random = check_random_state(random_state)

    starts, ends = _LINES[np.arange(n_inliers) % 2].swapaxes(0, 1)
    inliers = starts + random.uniform(size=(n_inliers, 1)) * (ends - starts)
    inliers += random.normal(0, noise, inliers.shape)
    outliers = np.empty((0, 2))
    while len(outliers) < n_outliers:
        drawn = random.uniform(size=(n_outliers, 2))
        clear = np.all([_distance(drawn, *line) > _CLEARANCE for line in _LINES], 0)
        outliers = np.vstack([outliers, drawn[clear]])
    X = np.vstack([inliers, outliers[:n_outliers]])
    return X, np.repeat([0, 1], [n_inliers, n_outliers])


def _distance(points: Array, start: Array, end: Array) -> Array:
    """Return the distance from each point to a line segment."""
    step = end - start
    along = np.clip((points - start) @ step / (step @ step), 0, 1)
    return np.linalg.norm(points - start - along[:, None] * step, axis=1)
