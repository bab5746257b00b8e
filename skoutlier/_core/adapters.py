"""Asking any fitted detector for scores: ours, scikit-learn's, or one in a Pipeline."""

import copy
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.types import Array, Table
from skoutlier._tables.frames import select_rows
from skoutlier.base import BaseDetector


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
    return [s for s in steps if s not in (None, "passthrough")] + inner_steps, detector


def detector_and_rows(estimator: Any, X: Table) -> tuple[Any, Table]:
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


def as_numbers(detector: Any, rows: Table) -> Table:
    """Return the numbers that a detector judges: AutoDetector makes its own."""
    return detector._as_numbers(rows) if isinstance(detector, BaseDetector) else rows


def names_of_numbers(detector: Any, names: list[Any]) -> list[Any]:
    """Return for each column of ``as_numbers`` the name of the one it comes from."""
    is_ours = isinstance(detector, BaseDetector)
    return detector._names_of_numbers(names) if is_ours else names


def outlier_scores(estimator: Any, X: Table) -> Array:
    """Score rows, whatever ``novelty`` is. Higher is more outlying."""
    detector, rows = detector_and_rows(estimator, X)
    if isinstance(detector, BaseDetector):
        return detector._outlier_scores(rows)
    if _is_lof_on_its_training_rows(detector, rows):
        return training_scores(detector, rows)
    detector = _open_to_new_rows(detector)
    if hasattr(detector, "score_samples"):
        return -np.asarray(detector.score_samples(rows), dtype=float)
    flagged_rows(detector, rows)  # Refuses a library with the opposite signs.
    return -np.asarray(detector.decision_function(rows), dtype=float)


def flagged_rows(estimator: Any, X: Table) -> Array:
    """Return a mask of the rows that are outliers, whatever ``novelty`` is."""
    detector, rows = detector_and_rows(estimator, X)
    if isinstance(detector, BaseDetector):
        return detector._label(detector._outlier_scores(rows)) == -1
    if _is_lof_on_its_training_rows(detector, rows):
        return training_scores(detector, rows) > score_cut(detector)
    labels = np.asarray(_open_to_new_rows(detector).predict(rows))
    if not np.isin(labels, [-1, 1]).all():
        raise ValueError(
            f"{type(detector).__name__} does not follow scikit-learn's API for outlier "
            "detectors: predict must give -1 for an outlier and 1 for a normal row."
        )
    return labels == -1


def score_cut(estimator: Any) -> float:
    """Return the outlier score above which a row is flagged."""
    _, detector = unwrap(estimator)
    check_is_fitted(detector)
    if hasattr(_open_to_new_rows(detector), "score_samples"):
        return -np.asarray(detector.offset_, dtype=float).item()
    return 0.0  # Its scores come from decision_function.


def training_scores(estimator: Any, X: Table) -> Array:
    """Score ``X``, the training rows, without counting each as its own neighbour."""
    if _is_frozen(estimator):  # Then it has been fitted to other rows.
        return outlier_scores(estimator, X)
    _, detector = unwrap(estimator)
    if isinstance(detector, BaseDetector):
        return detector.outlier_scores_
    if hasattr(detector, "negative_outlier_factor_"):
        return -detector.negative_outlier_factor_.astype(float)
    return outlier_scores(estimator, X)


def _is_frozen(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return _is_frozen(estimator[-1])
    return isinstance(estimator, FrozenEstimator)


def _open_to_new_rows(detector: Any) -> Any:
    # scikit-learn's LOF fits alike with either novelty, which only hides methods.
    if getattr(detector, "novelty", True):
        return detector
    return copy.copy(detector).set_params(novelty=True)


def _is_lof_on_its_training_rows(detector: Any, rows: Table) -> bool:
    """Tell by a sample whether scikit-learn's LOF is asked about the rows it has seen.

    Scored as new rows, each would be its own neighbour.
    """
    if getattr(detector, "novelty", True):
        return False
    check_is_fitted(detector)
    n_rows = np.shape(rows)[0]
    if n_rows != detector.n_samples_fit_:
        return False
    sample = np.linspace(0, n_rows - 1, min(n_rows, 50), dtype=int)
    distances, ids = detector.kneighbors(select_rows(rows, sample))
    return bool(np.all((ids == sample[:, None]).any(axis=1) | (distances[:, -1] == 0)))
