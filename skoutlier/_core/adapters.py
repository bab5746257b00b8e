"""Asking any detector for its scores, through its public methods alone.

It may be ours or scikit-learn's, with either ``novelty``, and may sit in a Pipeline, a
FrozenEstimator or a fitted search.
"""

import copy
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.frames import (
    count_rows,
    select_rows,
)
from skoutlier._core.types import Array, TableLike


def check_detector(estimator: Any) -> None:
    """Require an outlier detector that reads columns, or a Pipeline that ends in one."""
    is_estimator = hasattr(type(estimator), "__sklearn_tags__")
    if not (is_estimator and is_outlier_detector(estimator)):
        raise TypeError(
            "estimator must be an outlier detector with scikit-learn's API, or a "
            f"Pipeline that ends in one, got {estimator!r}."
        )
    if get_tags(unwrap(estimator)[1]).input_tags.pairwise:
        raise ValueError("estimator must read columns, not precomputed distances.")


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Return the transformers that rows go through, and the detector at the end."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [], estimator
    *steps, last = (step for _, step in estimator.steps)
    inner_steps, detector = unwrap(last)
    active = [s for s in steps if s not in (None, "passthrough") and not _is_sampler(s)]
    return active + inner_steps, detector


def detector_and_rows(estimator: Any, X: TableLike) -> tuple[Any, TableLike]:
    """Return the detector at the end of ``estimator``, and ``X`` as that sees it."""
    transformers, detector = unwrap(estimator)
    for transformer in transformers:
        X = transformer.transform(X)
    return detector, X


def transformed_names(estimator: Any, names: list[Any], n_out: int) -> list[Any]:
    """Follow the input's column ``names`` to the ``n_out`` that the detector sees."""
    for transformer in unwrap(estimator)[0]:
        if not hasattr(transformer, "get_feature_names_out"):
            continue  # Such as FunctionTransformer(np.log1p).
        seen = getattr(transformer, "feature_names_in_", [str(name) for name in names])
        try:
            out = list(transformer.get_feature_names_out(seen))
        except (AttributeError, ValueError):  # Some step changed columns unnamed.
            return list(range(n_out))
        names = names if out == [str(name) for name in names] else out
    return names if len(names) == n_out else list(range(n_out))


def outlier_scores(estimator: Any, X: TableLike) -> Array:
    """Score rows, whatever ``novelty`` is. Higher is more outlying."""
    detector, rows = detector_and_rows(estimator, X)
    if _is_sklearn_lof_on_its_training_rows(detector, rows):
        return training_scores(detector, rows)
    detector = _with_scoring_methods(detector)
    if hasattr(detector, "score_samples"):
        return -np.asarray(detector.score_samples(rows), dtype=float)
    flagged_rows(detector, rows)  # Refuses a library with the opposite signs.
    return -np.asarray(detector.decision_function(rows), dtype=float)


def flagged_rows(estimator: Any, X: TableLike) -> Array:
    """Return a mask of the rows that are outliers, whatever ``novelty`` is."""
    detector, rows = detector_and_rows(estimator, X)
    if _is_sklearn_lof_on_its_training_rows(detector, rows):
        return training_scores(detector, rows) > score_threshold(detector)
    labels = np.asarray(_with_scoring_methods(detector).predict(rows))
    if not np.isin(labels, [-1, 1]).all():
        raise ValueError(
            f"{type(detector).__name__} does not follow scikit-learn's API for outlier "
            "detectors: predict must give -1 for an outlier and 1 for a normal row."
        )
    return labels == -1


def score_threshold(estimator: Any) -> float:
    """Return the outlier score above which a row is flagged."""
    _, detector = unwrap(estimator)
    check_is_fitted(detector)
    if hasattr(_with_scoring_methods(detector), "score_samples"):
        return -np.asarray(detector.offset_, dtype=float).item()
    return 0.0  # Its scores come from decision_function.


def training_scores(estimator: Any, X: TableLike) -> Array:
    """Score ``X``, the training rows, without counting each as its own neighbour."""
    _, detector = unwrap(estimator)
    if not _saw_other_rows(estimator):
        if hasattr(detector, "outlier_scores_"):
            return np.asarray(detector.outlier_scores_, dtype=float)
        if hasattr(detector, "negative_outlier_factor_"):
            return -detector.negative_outlier_factor_.astype(float)
    return outlier_scores(estimator, X)


def _is_sampler(step: Any) -> bool:
    """imbalanced-learn's Pipeline lets such a step add or drop rows, only in ``fit``."""
    return hasattr(step, "fit_resample")


def _saw_other_rows(estimator: Any) -> bool:
    """Whether the detector was fitted to other rows than ``estimator`` was given."""
    if isinstance(estimator, Pipeline):
        *steps, last = (step for _, step in estimator.steps)
        return any(map(_is_sampler, steps)) or _saw_other_rows(last)
    return isinstance(estimator, FrozenEstimator)


def _with_scoring_methods(detector: Any) -> Any:
    """LOF hides its scoring methods unless ``novelty`` is on, so switch it on in a copy."""
    if hasattr(detector, "predict") or not hasattr(detector, "novelty"):
        return detector
    detector = copy.copy(detector)
    detector.novelty = True  # set_params takes longer than to score a few rows.
    return detector


def _is_sklearn_lof_on_its_training_rows(detector: Any, rows: TableLike) -> bool:
    """Tell by a sample whether scikit-learn's LOF is asked about the rows it has seen.

    Scored as new rows, each would be its own neighbour.
    """
    if hasattr(detector, "explain") or getattr(detector, "novelty", True):
        return False
    check_is_fitted(detector)
    n_rows = count_rows(rows)
    if n_rows != detector.n_samples_fit_:
        return False
    sample = np.linspace(0, n_rows - 1, min(n_rows, 50), dtype=int)
    distances, ids = detector.kneighbors(select_rows(rows, sample))
    return bool(np.all((ids == sample[:, None]).any(axis=1) | (distances[:, -1] == 0)))
