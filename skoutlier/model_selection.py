"""Tools for choosing a detector's parameters."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skoutlier._core.frames import as_table
from skoutlier._core.types import Array, TableLike
from skoutlier._detectors.neighbor_base import NeighborDetector

__all__ = ["neighbor_sweep"]


def neighbor_sweep(estimator: Any, X: TableLike, n_neighbors: Iterable[Any]) -> Array:
    """Return the training scores for many numbers of neighbours, from one search.

    Each row of the result equals the ``outlier_scores_`` of a fit with that number.
    An approximate search is the exception: its one search for the largest number may
    find neighbours that a search for a smaller one would miss.

    Parameters
    ----------
    estimator : detector or Pipeline
        A :class:`~skoutlier.LocalOutlierFactor`, :class:`~skoutlier.PINNLOF`,
        :class:`~skoutlier.KNNDetector`, :class:`~skoutlier.ABODDetector` or
        :class:`~skoutlier.SODDetector`, or a pipeline that ends in one. It is cloned.
    X : array-like of shape (n_samples, n_features)
        The training rows.
    n_neighbors : iterable
        The values of ``n_neighbors`` to try, in any order.

    Returns
    -------
    scores : ndarray of shape (len(n_neighbors), n_samples)
        The outlier scores: higher is more outlying.

    Examples
    --------
    >>> from skoutlier import KNNDetector
    >>> from skoutlier.model_selection import neighbor_sweep
    >>> neighbor_sweep(KNNDetector(), [[0], [1], [3], [10]], n_neighbors=[1, 2])
    array([[1., 1., 2., 7.],
           [3., 2., 3., 9.]])
    """
    detector = clone(estimator)
    while isinstance(detector, Pipeline):
        X = detector[:-1].fit_transform(X) if len(detector) > 1 else X
        detector = detector[-1]
    if not isinstance(detector, NeighborDetector):
        raise TypeError(
            "neighbor_sweep takes skoutlier's LocalOutlierFactor, PINNLOF, KNNDetector, "
            f"ABODDetector or SODDetector, not {type(detector)}."
        )
    values = list(n_neighbors) if isinstance(n_neighbors, Iterable) else []
    if not values:
        raise ValueError(
            f"n_neighbors must list one value or more, got {n_neighbors!r}."
        )
    for value in values:
        detector.n_neighbors = value
        detector._check_parameters()
    detector._fitted_params = SimpleNamespace(**detector.get_params(deep=False))
    return np.array(
        detector._sweep(detector._check_rows(as_table(X), reset=True), values)
    )
