"""The classes to subclass for a new detector. See :doc:`/contributing`."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils.validation import check_is_fitted

import skoutlier
from skoutlier._core.calibration import (
    ScoreScale,
    conformal_p_values,
    contamination_threshold,
)
from skoutlier._core.confusion import matthews_score
from skoutlier._core.frames import (
    as_table,
    column_names,
    like,
    row_index,
    select_rows,
)
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._core.validation import (
    check_count,
    check_n_jobs,
    check_number,
    check_rows,
)
from skoutlier._findings.finding import Finding
from skoutlier._findings.inliers import InlierSample
from skoutlier._findings.sentences import sentence

__all__ = ["BaseDetector", "Finding", "ThresholdDetector"]

_LABELS = np.array([1, -1])
_REASON_COLUMNS = ["column", "value", "expected", "reason"]


class BaseDetector(OutlierMixin, BaseEstimator, metaclass=ABCMeta):
    """The public methods of a detector, on top of three private ones.

    A subclass writes ``_fit``, ``_score_rows`` and ``_explain_rows``. Each gets
    validated rows, and works with outlier scores: higher is more outlying. Most
    detectors subclass :class:`ThresholdDetector`, which writes ``_fit`` for them.
    """

    n_jobs: int | None = None
    outlier_scores_: Array
    labels_: Array
    offset_: float
    #: The parameters as they were at ``fit``. Scoring reads them here, so that
    #: ``set_params`` changes nothing until the next fit.
    _fitted_params: SimpleNamespace
    #: Out-of-sample scores of training rows, in rising order.
    _calibration_scores: Array
    _column_labels: list[Any] | None = None
    _inliers: InlierSample | None = None

    @abstractmethod
    def _fit(self, X: Rows, y: Any) -> None:
        """Set ``outlier_scores_``, ``_calibration_scores``, ``offset_`` and ``labels_``."""

    @abstractmethod
    def _score_rows(self, X: Rows) -> Array:
        """Return outlier scores; a training row gets its training score."""

    @abstractmethod
    def _explain_rows(self, X: Rows) -> Rows:
        """Return each column's non-negative contribution to each row's score."""

    def _findings(self, X: TableLike) -> list[Finding]:
        """Say what is wrong with each row of a user's table.

        By default the columns that contribute most are compared with a sample of
        normal rows. A detector with its own way overrides ``_sample_inliers`` too.
        """
        assert self._inliers is not None
        rows = self._check_rows(X, reset=False)
        names = self._column_labels or column_names(X)
        return self._inliers.findings(rows, self._explain_rows(rows), names)

    def _findings_at(self, X: TableLike, positions: Array) -> list[Finding]:
        """Override this in place of ``_findings`` if rows depend on earlier ones."""
        return self._findings(select_rows(X, positions))

    def _sample_inliers(self, X: Rows) -> InlierSample | None:
        return InlierSample.of(X, self.labels_ == 1)

    def _definition(self) -> dict[str, Any]:
        """Return what defines the fitted model, for :func:`skoutlier.save`.

        These are plain values, arrays, DataFrames and fitted estimators, never private
        objects: the keys and their meanings are part of the file format. The parameters,
        the columns, the training scores and the calibration are saved besides.
        """
        raise TypeError(f"{type(self).__name__} cannot be saved.")

    def _restore(self, definition: dict[str, Any]) -> None:
        """Rebuild the fitted model from its ``_definition``. The rest is already set."""
        raise TypeError(f"{type(self).__name__} cannot be loaded.")

    def _check_parameters(self) -> None:
        check_n_jobs(self.n_jobs)

    def _check_rows(self, X: TableLike, *, reset: bool) -> Rows:
        return check_rows(self, X, reset=reset)

    def fit(self, X: TableLike, y: Any = None) -> Self:
        """Score and label the training rows. A fit that fails changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Ignored, except by the estimators that learn from labels.

        Returns
        -------
        self : object
            The fitted detector.
        """
        with self._all_or_nothing():
            self._check_parameters()
            self._fitted_params = SimpleNamespace(**self.get_params(deep=False))
            rows = self._check_rows(as_table(X), reset=True)
            self._fit(rows, y)
            self._inliers = self._sample_inliers(rows)
        return self

    def fit_predict(self, X: TableLike, y: Any = None) -> Array:
        """Fit, and return the labels of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Passed on to :meth:`fit`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, +1 otherwise.
        """
        return self.fit(X, y).labels_.copy()

    def score_samples(self, X: TableLike) -> Array:
        """Return minus the outlier score of each row: lower is more outlying.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Minus the outlier scores.
        """
        return -self._outlier_scores(X)

    def decision_function(self, X: TableLike) -> Array:
        """Return ``score_samples(X) - offset_``, which is negative for an outlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            How far each row's outlier score lies below the threshold.
        """
        return -self._outlier_scores(X) - self.offset_

    def predict(self, X: TableLike) -> Array:
        """Label each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, +1 otherwise.
        """
        return self._label(self._outlier_scores(X))

    def score(self, X: TableLike, y: Any, sample_weight: Any = None) -> float:
        """Return the Matthews correlation between the predicted labels and ``y``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.
        y : array-like of shape (n_samples,)
            True labels: -1 for an outlier and 1 for a normal row, or 1 (True) for an
            outlier and 0 (False) for a normal row. Rows labelled NaN are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        correlation : float
            1 for perfect labels, about 0 for labels no better than chance. If ``y``
            lacks outliers or normal rows it is 0, with a warning that says so.
        """
        return matthews_score(
            y, self._label(self._outlier_scores(X)) == -1, sample_weight
        )

    def explain(self, X: TableLike) -> TableLike:
        """Return each column's share of each row's outlyingness.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        shares : ndarray, DataFrame or sparse array of shape (n_samples, n_features)
            Non-negative, and each row sums to 1. A DataFrame gives a DataFrame with
            the same index and columns, and sparse input gives a sparse array.
        """
        check_is_fitted(self)
        X = as_table(X, self._column_labels)
        shares = as_shares(self._explain_rows(self._check_rows(X, reset=False)))
        if sparse.issparse(X):
            return sparse.csr_array(shares)
        return like(X, shares.toarray() if sparse.issparse(shares) else shares)

    def p_values(self, X: TableLike) -> Array:
        """Return how likely a normal row is to score as high as each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        p_values : ndarray of shape (n_samples,)
            Conformal p-values among the training rows' out-of-sample scores. For a
            new row like those, the chance of a p-value up to ``a`` is at most ``a``.
            Ties count against the alarm, and ``n`` rows allow none below ``1 / (n + 1)``.
        """
        return self._p_values(self._outlier_scores(X))

    def reasons(self, X: TableLike, top: int | None = None) -> Any:
        """List the flagged rows, worst first, each with a sentence that says why.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.
        top : int, default=None
            List this many of the worst rows, flagged or not.

        Returns
        -------
        reasons : pandas.DataFrame
            Indexed like ``X``. Besides ``outlier_score`` and ``p_value``, it has the
            ``column`` that is most to blame, the row's ``value`` there, the
            ``expected`` one, and the ``reason``.
        """
        import pandas as pd

        if top is not None:
            check_count(top, "top", minimum=0)
        X = as_table(X, self._column_labels)
        scores = self._outlier_scores(X)
        n_listed = np.count_nonzero(self._label(scores) == -1) if top is None else top
        worst = np.argsort(-scores, kind="stable")[:n_listed]
        found = self._findings_at(X, worst) if len(worst) else []
        index = row_index(X)[worst]
        cells = [(f.column, f.value, f.expected, sentence(f)) for f in found]
        table = pd.DataFrame(cells, index, _REASON_COLUMNS, dtype=object)
        table.insert(0, "outlier_score", scores[worst])
        table.insert(1, "p_value", self._p_values_at(X, worst, scores[worst]))
        return table.infer_objects()

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn stamps its version only on its own classes.
        return {**super().__getstate__(), "_skoutlier_version": skoutlier.__version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_skoutlier_version", "0.1.0")
        if version != skoutlier.__version__:
            warnings.warn(
                _VersionWarning(
                    estimator_name=type(self).__name__,
                    current_sklearn_version=skoutlier.__version__,
                    original_sklearn_version=version,
                ),
                stacklevel=2,
            )
        super().__setstate__(state)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the attributes back if the block fails or is interrupted."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _outlier_scores(self, X: TableLike) -> Array:
        """Validate and score ``X``. Unlike ``score_samples``, LOF always has it."""
        if not hasattr(self, "offset_"):  # The check takes as long as a forest's walk.
            check_is_fitted(self)
        return self._score_rows(
            self._check_rows(as_table(X, self._column_labels), reset=False)
        )

    def _p_values(self, outlier_scores: Array) -> Array:
        return conformal_p_values(self._calibration_scores, outlier_scores)

    def _p_values_at(
        self, X: TableLike, positions: Array, outlier_scores: Array
    ) -> Array:
        """Override this if p-values do not follow from the outlier scores alone."""
        return self._p_values(outlier_scores)

    def _label(self, outlier_scores: Array) -> Array:
        return _LABELS.take(outlier_scores > -self.offset_)


class ThresholdDetector(BaseDetector):
    """A detector whose threshold is given, set by ``contamination``, or automatic.

    A subclass writes ``_fit_scores`` in place of ``_fit``.
    """

    contamination: float | str
    threshold: float | None
    #: What the automatic threshold must know of the scores. By default they are lengths.
    _scale = ScoreScale()

    @abstractmethod
    def _fit_scores(self, X: Rows) -> Array:
        """Learn from the training rows, and return their outlier scores."""

    def _out_of_sample_scores(self) -> Array:
        """Return scores of training rows that the model would give to new ones.

        Override this if a training row's own part in the model lowers its score.
        """
        return self.outlier_scores_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.contamination, str):
            if self.contamination != "auto":
                raise ValueError(
                    "contamination must be 'auto' or a number from 0 to 0.5, got "
                    f"{self.contamination!r}."
                )
        else:
            check_number(self.contamination, "contamination", min_val=0, max_val=0.5)
        if self.threshold is not None:
            check_number(self.threshold, "threshold")
            if self.contamination != "auto":
                raise ValueError(
                    "threshold and contamination each set the threshold: give only one."
                )

    def _fit(self, X: Rows, y: Any) -> None:
        self.outlier_scores_ = self._fit_scores(X)
        self._calibration_scores = np.sort(self._out_of_sample_scores())
        if self.threshold is not None:
            cut = self.threshold
        elif isinstance(self.contamination, str):
            cut = self._scale.threshold(self._calibration_scores)
        else:
            cut = contamination_threshold(self.outlier_scores_, self.contamination)
        self.offset_ = -float(cut)
        self.labels_ = self._label(self.outlier_scores_)


class _VersionWarning(InconsistentVersionWarning):
    def __str__(self) -> str:
        return (
            f"This {self.estimator_name} was pickled by skoutlier "
            f"{self.original_sklearn_version}, and may fail or score wrongly in "
            f"{self.current_sklearn_version}. Fit it again, and keep models across "
            "versions with skoutlier.save."
        )


def as_shares(parts: Rows) -> Rows:
    """Scale each row to sum to 1, in place. Where no column stands out, all share alike."""
    totals = np.asarray(parts.sum(axis=1)).reshape(-1, 1)
    blank = totals == 0
    if not sparse.issparse(parts):
        parts[blank[:, 0]], totals[blank] = 1, parts.shape[1]
        parts /= totals
        return np.ascontiguousarray(parts)
    shares = sparse.csr_array(parts)
    if blank.any():
        shares += sparse.csr_array(blank) @ sparse.csr_array(
            np.ones((1, parts.shape[1]))
        )
    from sklearn.preprocessing import normalize

    return normalize(shares, "l1", copy=False)
