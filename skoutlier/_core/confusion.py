"""Setting a detector's results against true labels."""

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
    """Whether there are outliers and normal rows. If not, it warns.

    The scorers then return a constant. With an error or NaN in one fold, every candidate
    of a grid search would get NaN, and the first would win.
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


def matthews_score(y: Any, flagged: Array, sample_weight: Any) -> float:
    """Return the Matthews correlation over the rows whose label is known."""
    from sklearn.metrics import matthews_corrcoef

    if sample_weight is not None:
        _, sample_weight = labelled(y, np.asarray(sample_weight))
    truth, flagged = labelled(y, flagged)
    if not has_both_kinds(truth):
        return 0.0
    return float(matthews_corrcoef(truth, flagged, sample_weight=sample_weight))
