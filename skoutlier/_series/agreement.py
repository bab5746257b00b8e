"""Predicting each column of a series from the others, where they move together."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel

_MOST_ROWS = 2048
#: A regression is used if it leaves at most this share of the variance in later rows.
_MOST_UNEXPLAINED = 0.4


def fit_regressions(values: Array) -> Array:
    """Return each column's weights for the others and then its intercept, or NaN.

    ``values`` has a row for each column. Any two drifting series seem related for a
    while, so the weights come from the earlier rows, and must hold in the later ones.
    """
    values = values[:, -_MOST_ROWS:]
    weights = np.full((len(values), len(values) + 1), np.nan)
    used = np.flatnonzero(np.isnan(values).mean(axis=1) < 0.25)
    values = values[used][:, ~np.isnan(values[used]).any(axis=0)]
    if len(used) < 2 or values.shape[1] < 12 * len(used):
        return weights
    low, centre, high = np.quantile(values, [0.02, 0.5, 0.98], axis=1, keepdims=True)
    scale = np.where(high > low, high - low, np.inf)
    # Gross errors are clipped, or they would decide the weights.
    z = (values.clip(low - (high - low), high + (high - low)) - centre) / scale
    early, late = np.split(z, [2 * z.shape[1] // 3], axis=1)
    precision = np.linalg.inv(np.cov(early) + 1e-6 * np.eye(len(used)))
    slopes = np.eye(len(used)) - precision / precision.diagonal()[:, None]
    intercepts = (early - slopes @ early).mean(axis=1, keepdims=True)
    errors = late - slopes @ late - intercepts
    holds = np.abs(errors).mean(axis=1) ** 2 < _MOST_UNEXPLAINED * _spread(late) ** 2
    slopes = slopes[holds] * (scale[holds] / scale.T)
    intercepts = centre[holds] + scale[holds] * intercepts[holds] - slopes @ centre
    weights[used[holds]] = 0
    weights[np.ix_(used[holds], [*used, -1])] = np.hstack([slopes, intercepts])
    return weights


def _spread(z: Array) -> Array:
    return np.abs(z - np.median(z, axis=1, keepdims=True)).mean(axis=1)


@kernel
def predict_column(weights: Array, values: Array, start: int, stop: int) -> Array:
    """Apply one column's weights. A matrix product would round by the batch's size."""
    predicted = np.full(stop - start, weights[-1])
    for j in range(0 if np.isnan(weights[-1]) else len(values)):
        if weights[j]:
            for i in range(start, stop):
                predicted[i - start] += weights[j] * values[j, i]
    return predicted
