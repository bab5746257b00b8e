"""Asking any detector for scores and reasons, through its public methods alone.

It may be ours or scikit-learn's, with either ``novelty``, and may sit in a Pipeline, a
FrozenEstimator or a fitted search.
"""

import copy
import re
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_outlier_detector
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.reasons import InlierSample
from skoutlier._core.sentences import Finding
from skoutlier._core.types import Array, Rows, Table
from skoutlier._core.validation import as_floats
from skoutlier._tables.frames import (
    column_names,
    count_rows,
    is_frame,
    plain_numbers,
    select_rows,
    to_pandas,
)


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


def outlier_scores(estimator: Any, X: Table) -> Array:
    """Score rows, whatever ``novelty`` is. Higher is more outlying."""
    detector, rows = detector_and_rows(estimator, X)
    if _is_sklearn_lof_on_its_training_rows(detector, rows):
        return training_scores(detector, rows)
    detector = _with_scoring_methods(detector)
    if hasattr(detector, "score_samples"):
        return -np.asarray(detector.score_samples(rows), dtype=float)
    flagged_rows(detector, rows)  # Refuses a library with the opposite signs.
    return -np.asarray(detector.decision_function(rows), dtype=float)


def flagged_rows(estimator: Any, X: Table) -> Array:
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


def training_scores(estimator: Any, X: Table) -> Array:
    """Score ``X``, the training rows, without counting each as its own neighbour."""
    _, detector = unwrap(estimator)
    if not _is_frozen(estimator):  # A frozen one was fitted to other rows.
        if hasattr(detector, "outlier_scores_"):
            return np.asarray(detector.outlier_scores_, dtype=float)
        if hasattr(detector, "negative_outlier_factor_"):
            return -detector.negative_outlier_factor_.astype(float)
    return outlier_scores(estimator, X)


class Explainer:
    """Contributions and findings for any fitted detector.

    A detector's own ``explain`` and ``reasons`` are used where it has them. Otherwise
    rows are compared with a sample of the training inliers. So are those behind a
    Pipeline that keeps the columns, so that reasons quote the user's units.

    Parameters
    ----------
    estimator : fitted detector
    X, is_inlier : the training table, and a mask of its normal rows
        Not needed for one of our detectors on its own.
    """

    def __init__(self, estimator: Any, X: Table = None, is_inlier: Any = None) -> None:
        self._estimator = estimator
        self._inliers: InlierSample | None = None
        transformers, detector = unwrap(estimator)
        self._quotes_input = (
            bool(transformers)
            and plain_numbers(X) is not None
            and self.names(X) == column_names(X)
        )
        if self._quotes_input or not hasattr(detector, "reasons"):
            self._inliers = InlierSample.of(as_floats(self.table(X)), is_inlier)

    def definition(self) -> dict[str, Any]:
        """Return plain values for a model file.

        ``quotes_input`` says whether reasons describe the table before the Pipeline, and
        ``inliers`` holds the fields of the ``InlierSample``, or None.
        """
        inliers = self._inliers and self._inliers._asdict()
        return {"quotes_input": self._quotes_input, "inliers": inliers}

    @classmethod
    def from_definition(cls, estimator: Any, definition: dict[str, Any]) -> Self:
        """Rebuild an explainer from its detector and its :meth:`definition`."""
        self = cls.__new__(cls)
        self._estimator, self._quotes_input = estimator, definition["quotes_input"]
        self._inliers = definition["inliers"] and InlierSample(**definition["inliers"])
        return self

    def table(self, X: Table) -> Table:
        """Return the table that reasons describe: ``X``, or what a Pipeline makes of it."""
        return X if self._quotes_input else detector_and_rows(self._estimator, X)[1]

    def names(self, X: Table) -> list[Any]:
        """Return the names of the columns explained: a Pipeline may make new ones."""
        names = column_names(X)
        n_out = getattr(unwrap(self._estimator)[1], "n_features_in_", len(names))
        return transformed_names(self._estimator, names, n_out)

    def contributions(self, X: Table) -> Rows:
        """Return a new array of each explained column's part in each row's score."""
        detector, rows = detector_and_rows(self._estimator, X)
        if hasattr(detector, "explain"):
            shares = detector.explain(rows)
            return shares if sparse.issparse(shares) else np.array(shares, float)
        assert self._inliers is not None
        return _offsets_from_nearest(as_floats(self.table(X)), self._inliers)

    def findings(self, X: Table) -> list[Finding]:
        """Say what is wrong with each row, in the order of the rows."""
        names = self.names(X)
        if self._inliers is not None:
            shares = self.contributions(X)
            return self._inliers.findings(as_floats(self.table(X)), shares, names)
        detector, rows = detector_and_rows(self._estimator, X)
        if is_frame(rows):
            rows = to_pandas(rows).reset_index(drop=True)
        table = detector.reasons(rows, top=count_rows(rows)).sort_index()
        found = map(Finding._make, table[list(Finding._fields)].astype(object).values)
        if is_frame(rows):
            return list(found)
        # The detector saw an array, and calls its columns x0, x1 and so on.
        name_of = dict(zip(column_names(rows), names, strict=True))

        def rename(match: re.Match[str]) -> str:
            return str(name_of.get(match[0], match[0]))

        return [
            finding._replace(
                column=name_of.get(finding.column, finding.column),
                reason=re.sub(r"\bx\d+\b", rename, finding.reason),
            )
            for finding in found
        ]


def _offsets_from_nearest(rows: Rows, inliers: InlierSample) -> Rows:
    """Return squared offsets from the nearest sampled inlier, in units of the ranges."""
    from sklearn.metrics import pairwise_distances_argmin

    spans = inliers.high - inliers.low
    sample = inliers.rows
    if sparse.issparse(rows) != sparse.issparse(sample):
        rows = sparse.csr_array(rows) if sparse.issparse(sample) else rows.toarray()
    weights = 1 / np.where(spans > 0, spans, 1)

    def scaled(X: Rows) -> Rows:
        X = (X * weights).tocsr() if sparse.issparse(X) else X * weights
        np.nan_to_num(X.data if sparse.issparse(X) else X, copy=False)
        return X

    rows, sample = scaled(rows), scaled(sample)
    return (rows - sample[pairwise_distances_argmin(rows, sample)]) ** 2


def _is_frozen(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return _is_frozen(estimator[-1])
    return isinstance(estimator, FrozenEstimator)


def _with_scoring_methods(detector: Any) -> Any:
    """LOF hides its scoring methods unless ``novelty`` is on, so switch it on in a copy."""
    if hasattr(detector, "predict") or not hasattr(detector, "novelty"):
        return detector
    return copy.copy(detector).set_params(novelty=True)


def _is_sklearn_lof_on_its_training_rows(detector: Any, rows: Table) -> bool:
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
