"""Setting a detector's results against true labels."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skoutlier._core.labels import read_labels
from skoutlier._core.types import Array


def labelled(y: Any, values: Array) -> tuple[Array, Array]:
    """Return the outlier mask and the values of the rows whose label is known."""
    labels = read_labels(y, len(values))
    return labels.outlier[labels.known], values[labels.known]


def has_both_kinds(truth: Array) -> bool:
    """Warn of labels that cannot tell a good model from a bad one.

    An error or NaN would void the mean of every candidate, and a search would then
    pick the first.
    """
    if truth.any() and not truth.all():
        return True
    lacking = "normal rows" if truth.any() else "outliers (all ones count as normal)"
    warnings.warn(
        f"This fold or test set has no {lacking}, so every model gets the same "
        "placeholder score on it, which lowers a mean over folds. Rows may be sorted "
        "by label: use cv=StratifiedKFold(shuffle=True), with no more folds than "
        "outliers.",
        UndefinedMetricWarning,
        stacklevel=3,
    )
    return False


def confusion(truth: Array, flagged: Array, weights: Array | None = None) -> Array:
    """Return the counts, with the truth in rows and normal before outlier."""
    return np.bincount(2 * truth + flagged, weights, minlength=4).reshape(2, 2)


def matthews(counts: Array) -> float:
    """The correlation of a confusion matrix; 0 if one of its margins is empty."""
    (passed, false), (missed, true) = counts.tolist()
    margins = math.prod([*counts.sum(0).tolist(), *counts.sum(1).tolist()])
    return (true * passed - false * missed) / math.sqrt(margins or 1)


def matthews_score(y: Any, flagged: Array, sample_weight: Any) -> float:
    truth, flagged = labelled(y, flagged)
    if not has_both_kinds(truth):
        return 0.0
    weights = (
        None if sample_weight is None else labelled(y, np.asarray(sample_weight))[1]
    )
    return matthews(confusion(truth, flagged, weights))
